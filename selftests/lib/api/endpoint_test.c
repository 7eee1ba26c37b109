// SPDX-License-Identifier: GPL-2.0
/* Opening and closing endpoints, and their addresses. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>

#include "harness.h"

#define THREADS 4

PLAIN_FIXTURE(endpoint)

TEST_F(endpoint, opens_with_no_options_and_is_idle)
{
	struct memtug_endpoint *endpoint;

	ASSERT_EQ(0, memtug_endpoint_open(NULL, &endpoint));
	for (int i = 0; i < 1000; i++)
		CHECK_EQ(0, memtug_endpoint_progress(endpoint));
	EXPECT_EQ(0, memtug_endpoint_flush(endpoint, MEMTUG_FOREVER));
	EXPECT_EQ(0, memtug_endpoint_close(endpoint));
}

TEST_F(endpoint, a_failed_open_says_why)
{
	struct node *node = node_local();

	EXPECT_EQ(-EINVAL, node_start(node, "credits=many"));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "credits"));
	EXPECT_EQ(-ENOENT, node_start(node, text("socket_dir=%s/missing", temporary_directory())));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "missing"));
	EXPECT_NULL(node->endpoint);
}

TEST_F(endpoint, the_address_is_small_constant_and_its_own)
{
	struct node *a = node_open(""), *b = node_open("");
	unsigned char bytes[MEMTUG_ADDRESS_MAX] = {};
	int size = (int)a->address.size;

	ASSERT_LT(size, 64);
	EXPECT_EQ(-ENOBUFS, memtug_endpoint_address(a->endpoint, bytes, size - 1));
	EXPECT_TRUE(all_zero(bytes, sizeof(bytes)));
	node_deliver(a, b, 8);
	EXPECT_EQ(size, memtug_endpoint_address(a->endpoint, bytes, size));
	EXPECT_TRUE(same(a->address.bytes, bytes, sizeof(bytes)));
	EXPECT_NE(0, memcmp(b->address.bytes, bytes, size));
}

TEST_F(endpoint, is_its_own_peer)
{
	struct node *node = node_open("");
	struct memtug_peer *peer = peer_of(node, node);

	stream_send(peer, 8);
	EXPECT_EQ(0, node->received);
	stream_send(peer, MIB);
	stream_send(peer, NOISE_MAX);
	EXPECT_EQ(0, memtug_peer_flush(peer, MEMTUG_FOREVER));
	WAIT_UNTIL(node->received == 3);
	EXPECT_EQ(peer, node->last_sender);
}

TEST_F(endpoint, every_descriptor_closes_on_exec)
{
	struct node *owner = node_spawn("");
	struct target *shareable = target_create(owner, FROM_ALLOCATOR, 100, READ_WRITE);
	struct target *private = target_create(owner, FROM_MALLOC, 100, READ_WRITE);
	int flags[256], found = 0;
	struct node *node;

	for (int fd = 0; fd < 256; fd++)
		flags[fd] = fcntl(fd, F_GETFD);
	node = node_open("");
	node_deliver(owner, node, 8);
	target_exercise(node, target_open(node, shareable), shareable);
	target_exercise(node, target_open(node, private), private);
	target_create(node, FROM_ALLOCATOR, 100, READ_WRITE);
	for (int fd = 0; fd < 256; fd++) {
		if (fcntl(fd, F_GETFD) == flags[fd])
			continue;
		EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
		found++;
	}
	EXPECT_GT(found, 0);
}

/* A daemon may have closed them, and then descriptor 0 is as good as any. */
static void close_standard_input(struct node *node, void *arg)
{
	close(0);
}

static void reopen_standard_input(struct node *node, void *arg)
{
	CHECK_EQ(0, open("/dev/null", O_RDONLY));
}

TEST_F(endpoint, works_with_descriptor_zero)
{
	struct node *child = node_fork(), *node = node_open("");

	SKIP_IF(fcntl(0, F_GETFD) < 0 ? "needs a standard input to close" : NULL);
	node_call(child, close_standard_input, NULL);
	ASSERT_EQ(0, node_start(child, ""));
	node_deliver(node, child, 64 * KIB);
	node_close(child);
	node_call(child, reopen_standard_input, NULL);
}

struct mess {
	struct memtug_request *requests[4];
	struct memtug_counter *counter;
	int cancelled;
	bool peer_closed; /* which the close may be the first to see */
};

static void count_cancelled(int status, void *arg)
{
	struct mess *mess = arg;

	CHECK(status == -ECANCELED || (status == -ECONNRESET && mess->peer_closed));
	mess->cancelled++;
}

/* Leave a bit of everything open, with four operations that cannot end. */
static void make_a_mess(struct mess *mess, struct node *node, struct node *other)
{
	struct target *theirs = target_create(other, FROM_MALLOC, MIB, READ_WRITE);
	struct memtug_op op = { .size = sizeof(op), .done = count_cancelled, .arg = mess };
	struct memtug_peer *peer = connected(node, other);
	struct memtug_remote *remote = target_open(node, theirs);
	void *room;

	target_open(other, target_create(node, FROM_ALLOCATOR, 100, READ_WRITE));
	target_open(node, target_create(node, FROM_MALLOC, 100, READ_WRITE));
	MUST(memtug_counter_create(node->endpoint, &mess->counter));
	op.counter = mess->counter;
	MUST(memtug_get(remote, 0, scratch(MIB), MIB, &op, &mess->requests[0]));
	MUST(stream_post(peer, 4 * MIB, &op, &mess->requests[1]));
	MUST(memtug_peer_fence(peer));
	MUST(memtug_put(remote, 0, noise(0), MIB, &op, &mess->requests[2]));
	MUST(stream_post(peer, 8, &op, &mess->requests[3]));
	MUST(memtug_am_reserve(connected(node, node_open("")), 2 * KIB, &room));
}

TEST_F(endpoint, close_ends_every_open_operation)
{
	struct node *node = node_open("paths=copy"), *other = node_open("");
	struct mess mess = {};
	uint64_t ended, failed;

	connected(node, other);
	other->paused = true;
	make_a_mess(&mess, node, other);
	node_close(node);
	EXPECT_EQ(4, mess.cancelled);
	for (int i = 0; i < 4; i++) {
		EXPECT_EQ(-ECANCELED, memtug_request_status(mess.requests[i]));
		EXPECT_EQ(-ECANCELED, memtug_request_wait(mess.requests[i], MEMTUG_FOREVER));
		memtug_request_free(mess.requests[i]);
	}
	EXPECT_EQ(-ECANCELED, memtug_counter_read(mess.counter, &ended, &failed));
	EXPECT_TRUE(ended == 4 && failed == 4);
	EXPECT_EQ(-ECANCELED, memtug_counter_wait(mess.counter, 5, MEMTUG_FOREVER));
	memtug_counter_destroy(mess.counter);

	other->paused = false;
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(other, node)));
	EXPECT_EQ(0, other->received);
}

static void release(struct mess *mess, struct node *node, struct node *other, unsigned int what)
{
	mess->peer_closed |= what == 1;
	if (what == 0)
		node_close(node);
	else if (what == 1)
		node_close(other);
	else if (what == 2)
		memtug_counter_destroy(mess->counter);
	for (int i = 0; what == 3 && i < 4; i++)
		memtug_request_free(mess->requests[i]);
}

TEST_F(endpoint, things_are_released_in_any_order)
{
	for (unsigned int order = 0; order < 24; order++) {
		struct node *node = node_open("paths=copy"), *other = node_open("");
		unsigned int left[] = { 0, 1, 2, 3 }, rest = order;
		struct mess mess = {};

		connected(node, other);
		other->paused = true;
		make_a_mess(&mess, node, other);
		for (unsigned int count = 4; count; rest /= count--) {
			release(&mess, node, other, left[rest % count]);
			left[rest % count] = left[count - 1];
		}
		EXPECT_EQ(4, mess.cancelled);
	}
}

static void note_status(int status, void *arg)
{
	*(int *)arg = status;
}

TEST_F(endpoint, close_reports_an_operation_that_had_ended_as_it_ended)
{
	struct node *a = node_open(""), *b = node_open("");
	int status = 1;
	struct memtug_op op = { .size = sizeof(op), .done = note_status, .arg = &status };
	struct memtug_request *request;

	ASSERT_EQ(0, stream_post(connected(a, b), 8, &op, &request));
	ASSERT_EQ(0, memtug_request_status(request));
	node_close(a);
	EXPECT_EQ(0, status);
	EXPECT_EQ(0, finish(request));
}

struct encore {
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer;
	int calls;
};

static void send_again(int status, void *arg)
{
	struct encore *encore = arg;
	struct memtug_op op = { .size = sizeof(op), .done = send_again, .arg = arg };

	CHECK(++encore->calls < 100);
	CHECK_EQ(-EDEADLK, memtug_endpoint_close(encore->endpoint));
	CHECK(stream_post(encore->peer, 4 * MIB, &op, NULL) < 0);
}

TEST_F(endpoint, a_callback_cannot_start_an_operation_during_close)
{
	struct node *a = node_open(""), *b = node_open("");
	struct encore encore = { .endpoint = a->endpoint, .peer = connected(a, b) };
	struct memtug_op op = { .size = sizeof(op), .done = send_again, .arg = &encore };

	ASSERT_EQ(0, stream_post(encore.peer, 4 * MIB, &op, NULL));
	node_close(a);
	EXPECT_EQ(1, encore.calls);
}

static void live_briefly(void)
{
	struct node *a = node_open(""), *b = node_open("");
	struct target *target = target_create(b, FROM_ALLOCATOR, 64 * KIB, READ_WRITE);

	stream_promote(a, b);
	node_deliver(a, b, 100 * KIB);
	target_exercise(a, target_open(a, target), target);
	node_close(a);
	node_close(b);
}

/* Whether malloc keeps the free end of its heap depends on where its last chunk happens to lie. */
static long address_space_kib(void)
{
	return process_status("VmSize") - (long)(mallinfo2().fordblks / KIB);
}

/* resources_count() sees only mapped files. This sees anonymous and reserved ranges too. */
TEST_F(endpoint, many_lives_take_no_more_address_space_than_one)
{
	long before;

	SKIP_IF(SANITIZED ? "the sanitizer keeps address space for itself" : NULL);
	live_briefly();
	live_briefly();
	before = address_space_kib();
	for (uint64_t i = scaled(100, 10); i; i--)
		live_briefly();
	EXPECT_LE(address_space_kib(), before + 256);
}

struct worker {
	pthread_t thread;
	pthread_barrier_t *barrier;
	struct worker *all;
	struct blob address;
	uint64_t received;
};

static void count_message(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct worker *worker = arg;
	uintptr_t number = (uintptr_t)memtug_peer_context(peer);

	CHECK(same(noise(number), data, length));
	memtug_peer_set_context(peer, (void *)(number + 1));
	worker->received++;
}

static void *exchange_with_all(void *arg)
{
	struct worker *worker = arg;
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer;

	MUST(memtug_endpoint_open(NULL, &endpoint));
	MUST(memtug_endpoint_address(endpoint, worker->address.bytes, MEMTUG_ADDRESS_MAX));
	MUST(memtug_am_set_handler(endpoint, 0, count_message, worker));
	pthread_barrier_wait(worker->barrier);
	for (int to = 0; to < THREADS; to++) {
		MUST(memtug_peer_add(endpoint, worker->all[to].address.bytes, MEMTUG_ADDRESS_MAX,
				     &peer));
		for (uint64_t number = 0; number < 20; number++)
			MUST(memtug_am_send(peer, 0, noise(number), number * 200, NULL, NULL));
	}
	MUST(memtug_endpoint_flush(endpoint, PATIENCE_MS));
	while (worker->received < 20 * THREADS)
		if (!MUST(memtug_endpoint_progress(endpoint)))
			usleep(100);
	MUST(memtug_endpoint_close(endpoint));
	return NULL;
}

TEST_F(endpoint, endpoints_in_several_threads_connect_to_each_other_at_once)
{
	pthread_barrier_t barrier;

	pthread_barrier_init(&barrier, NULL, THREADS);
	for (uint64_t round = scaled(20, 2); round; round--) {
		struct worker all[THREADS] = {};

		for (struct worker *worker = all; worker < all + THREADS; worker++) {
			*worker = (struct worker){ .barrier = &barrier, .all = all };
			CHECK(!pthread_create(&worker->thread, NULL, exchange_with_all, worker));
		}
		for (struct worker *worker = all; worker < all + THREADS; worker++) {
			ASSERT_EQ(0, pthread_join(worker->thread, NULL));
			EXPECT_EQ(20 * THREADS, worker->received);
		}
	}
}

TEST_HARNESS_MAIN
