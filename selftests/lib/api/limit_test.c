// SPDX-License-Identifier: GPL-2.0
/*
 * Running out of descriptors, address space or heap at every point of a short job. Each call must
 * work or give an error, the job must never hang or crash, and nothing may be left behind.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "harness.h"

#define LENGTH (100 * KIB)

/* While positive, counts allocations down. The one that takes it to zero fails. */
static long alloc_countdown;

#ifdef __SANITIZE_ADDRESS__
#define NEXT(name) __asm__("__interceptor_" #name)
#else
#define NEXT(name) __asm__("__libc_" #name)
#endif

void *next_malloc(size_t size) NEXT(malloc);
void *next_calloc(size_t count, size_t size) NEXT(calloc);
void *next_memalign(size_t alignment, size_t size) NEXT(memalign);
void *next_realloc(void *old, size_t size) NEXT(realloc);

/* The sanitizer allocates before it is ready to check anything. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

static UNCHECKED bool alloc_should_fail(void)
{
	if (alloc_countdown <= 0 || --alloc_countdown)
		return false;
	errno = ENOMEM;
	return true;
}

UNCHECKED void *malloc(size_t size)
{
	return alloc_should_fail() ? NULL : next_malloc(size);
}

UNCHECKED void *calloc(size_t nmemb, size_t size)
{
	return alloc_should_fail() ? NULL : next_calloc(nmemb, size);
}

UNCHECKED void *aligned_alloc(size_t alignment, size_t size)
{
	return alloc_should_fail() ? NULL : next_memalign(alignment, size);
}

UNCHECKED void *realloc(void *ptr, size_t size)
{
	return alloc_should_fail() ? NULL : next_realloc(ptr, size);
}

FIXTURE(limit)
{
	struct node *node; /* the one that runs short */
	struct node *other;
	struct target *targets[2];
	unsigned char *buffer;
	const char *settings;
	int64_t relief; /* when to lift the limit, if the job is still waiting */
	int resource;
	uint64_t plenty;
};

FIXTURE_SETUP(limit)
{
	test_begin();
	self->node = node_local();
	self->other = node_spawn("single_copy_threshold=64K");
	self->targets[0] = target_create(self->other, FROM_MALLOC, LENGTH, READ_WRITE);
	self->targets[1] = target_create(self->other, FROM_ALLOCATOR, LENGTH, READ_WRITE);
	self->buffer = scratch(LENGTH);
	self->settings = "single_copy_threshold=64K max_peers=8 max_fragments=8 max_regions=64";
}

CHECKED_TEARDOWN(limit)

static void relieve(FIXTURE_DATA(limit) *self)
{
	if (self->plenty)
		set_limit(self->resource, self->plenty);
}

/* The library may wait for a resource to come back, so after a while it does. */
static bool settled(FIXTURE_DATA(limit) *self, bool done)
{
	if (now_ms() > self->relief)
		relieve(self);
	return done;
}

static int await_flush(FIXTURE_DATA(limit) *self, struct memtug_peer *peer)
{
	int result;

	WAIT_UNTIL(settled(self, (result = memtug_peer_flush(peer, 0)) != -ETIMEDOUT));
	return result;
}

static int transfer(FIXTURE_DATA(limit) *self, struct memtug_peer *peer, struct target *target)
{
	struct memtug_piece pieces[] = { { self->buffer, 0, 8 },
					 { self->buffer + 8, 8, LENGTH - 8 } };
	struct memtug_piece block = { target->model, 0, LENGTH / 4 };
	struct memtug_stride stride = { 2, LENGTH / 2, LENGTH / 2 };
	struct memtug_remote *remote;
	int err;

	memset(self->buffer, 0, LENGTH);
	err = memtug_remote_open(peer, target->key.bytes, target->key.size, &remote);
	err = err ?: memtug_get_vector(remote, pieces, 2, NULL, NULL);
	err = err ?: memtug_peer_fence(peer);
	err = err ?: memtug_put_strided(remote, &block, &stride, 1, NULL, NULL);
	err = err ?: await_flush(self, peer);
	CHECK(err || same(target->model, self->buffer, LENGTH));
	return err;
}

struct replies {
	struct node *to;
	int status;
};

/* One is fragmented. The other goes by rendezvous, and its sender hears if there is no room. */
static void reply_twice(struct node *node, void *arg)
{
	struct replies *replies = arg;
	struct memtug_peer *peer = peer_of(node, replies->to);
	int err = stream_post(peer, 60 * KIB, NULL, NULL);

	err = err ?: stream_post(peer, LENGTH, NULL, NULL);
	replies->status = err ?: flush(peer);
}

static int exchange_active(FIXTURE_DATA(limit) *self, struct memtug_peer *peer)
{
	struct replies *replies = shared(sizeof(*replies));
	int err = stream_post(peer, LENGTH, NULL, NULL);

	err = err ?: await_flush(self, peer);
	if (err)
		return err;
	*replies = (struct replies){ self->node, -EINPROGRESS };
	node_post(self->other, reply_twice, replies);
	WAIT_UNTIL(settled(self, replies->status != -EINPROGRESS));
	if (!replies->status)
		WAIT_UNTIL(stream_received(peer) == 2 || memtug_peer_status(peer));
	return memtug_peer_status(peer) ?: replies->status;
}

struct tagged_sender {
	struct node *to;
	bool sent;
};

static void send_tagged(struct node *node, void *arg)
{
	struct tagged_sender *tagged_sender = arg;
	struct memtug_peer *peer = peer_of(node, tagged_sender->to);
	struct memtug_request *request;

	for (uint64_t length = 100; length <= LENGTH; length *= 32)
		if (!memtug_tag_send(peer, length, noise(length), length, NULL, &request))
			memtug_request_free(request);
	if (!memtug_tag_receive(node->endpoint, peer, 0, 0, scratch(LENGTH), LENGTH, NULL,
				&request))
		memtug_request_free(request);
	tagged_sender->sent = true;
}

static int await_request(FIXTURE_DATA(limit) *self, struct memtug_request *request)
{
	WAIT_UNTIL(settled(self, memtug_request_status(request) != -EINPROGRESS));
	return finish(request);
}

/* The last is received first, so that the others are unexpected. Each mask is new. */
static int exchange_tagged(FIXTURE_DATA(limit) *self, struct memtug_peer *peer)
{
	struct tagged_sender *tagged_sender = shared(sizeof(*tagged_sender));
	struct iovec iov[] = { { self->buffer, 8 }, { self->buffer + 8, LENGTH - 8 } };
	struct memtug_request *request;
	int err = 0;

	tagged_sender->to = self->node;
	node_post(self->other, send_tagged, tagged_sender);
	WAIT_UNTIL(settled(self, tagged_sender->sent));
	for (uint64_t length = LENGTH; length >= 100 && !err; length /= 32) {
		err = memtug_tag_receive_vector(self->node->endpoint, peer, length, length << 32,
						iov, 2, NULL, &request);
		err = err ?: await_request(self, request);
		CHECK(err || same(noise(length), self->buffer, length));
	}
	err = err ?: memtug_tag_send_vector(peer, 0, iov, 2, NULL, &request);
	return err ?: await_request(self, request);
}

static int register_memory(struct memtug_endpoint *endpoint, void *buffer)
{
	struct memtug_counter *counter = NULL;
	struct memtug_region *region;
	void *block;
	int err;

	err = memtug_memory_alloc(endpoint, LENGTH, NULL, &block);
	err = err ?: memtug_region_register(endpoint, block, LENGTH, READ_WRITE, &region);
	err = err ?: memtug_region_register(endpoint, buffer, LENGTH, READ_WRITE, &region);
	err = err ?: memtug_counter_create(endpoint, &counter);
	memtug_counter_destroy(counter);
	return err;
}

/* Returns the job's first error, having checked that it is @error. */
static int run_job(FIXTURE_DATA(limit) *self, int error)
{
	const struct blob *address = &self->other->address;
	struct memtug_peer *peer;
	int err;

	self->relief = now_ms() + 40;
	err = node_start(self->node, self->settings);
	err = err ?: register_memory(self->node->endpoint, self->buffer);
	err = err ?: memtug_peer_add(self->node->endpoint, address->bytes, address->size, &peer);
	err = err ?: transfer(self, peer, self->targets[0]);
	err = err ?: transfer(self, peer, self->targets[1]);
	err = err ?: exchange_active(self, peer);
	err = err ?: exchange_tagged(self, peer);
	if (err)
		CHECK_EQ(error, err);
	node_close(self->node);
	relieve(self);
	return err;
}

TEST_F(limit, any_one_allocation_may_fail)
{
	static const char *const paths[] = { "auto", "copy" };
	struct resources before = resources_count();
	unsigned int failures = 0;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		self->settings = text("%s paths=%s", self->settings, paths[i]);
		for (long nth = 1, left = 0; !left; nth++) {
			alloc_countdown = nth;
			failures += run_job(self, -ENOMEM) != 0;
			left = alloc_countdown;
			alloc_countdown = 0;
			ASSERT_TRUE(resources_unchanged(&before)) TH_LOG("At allocation %ld", nth);
		}
	}
	EXPECT_GT(failures, 10);
	EXPECT_TRUE(target_intact(self->targets[0]) && target_intact(self->targets[1]));
}

TEST_F(limit, descriptors_may_run_out_anywhere)
{
	int lowest = dup(STDERR_FILENO), result = 0;
	struct resources before;

	close(lowest);
	before = resources_count();
	self->resource = RLIMIT_NOFILE;
	for (int room = 0; room <= 20; room++) {
		self->plenty = set_limit(RLIMIT_NOFILE, lowest + room);
		result = run_job(self, -EMFILE);
		EXPECT_TRUE(room || result);
		ASSERT_TRUE(resources_unchanged(&before)) TH_LOG("With room for %d", room);
	}
	EXPECT_EQ(0, result);
}

TEST_F(limit, address_space_may_run_out_anywhere)
{
	struct resources before = resources_count();
	int result = 0;

	SKIP_IF(SANITIZED ? "the sanitizer cannot run short of address space" : NULL);
	self->resource = RLIMIT_AS;
	for (uint64_t room = 0; room < 4 * GIB; room += room / 4 + 512 * KIB) {
		self->plenty = set_limit(RLIMIT_AS, process_status("VmSize") * KIB + room);
		result = run_job(self, -ENOMEM);
		EXPECT_TRUE(room || result);
		ASSERT_TRUE(resources_unchanged(&before)) TH_LOG("With room for %ju", room);
	}
	EXPECT_EQ(0, result);
}

TEST_F(limit, a_limit_on_file_size_is_an_error_and_no_signal)
{
	struct node *node = node_open("");
	uint64_t plenty = set_limit(RLIMIT_FSIZE, 64 * KIB);
	void *block;
	int opened = node_start(self->node, "");
	int allocated = memtug_memory_alloc(node->endpoint, MIB, NULL, &block);

	set_limit(RLIMIT_FSIZE, plenty);
	EXPECT_EQ(-ENOMEM, opened);
	EXPECT_EQ(-ENOMEM, allocated);
	EXPECT_NE(NULL, strstr(memtug_last_error(), "RLIMIT_FSIZE"));
}

static bool blames(const char *limit)
{
	const char *blame = strstr(memtug_last_error(), "the limit is ");

	return blame && strstr(blame, limit);
}

TEST_F(limit, an_error_names_the_limit_of_descriptors)
{
	struct memtug_endpoint *endpoint;
	uint64_t plenty = set_limit(RLIMIT_NOFILE, 3);
	int opened = memtug_endpoint_open(NULL, &endpoint);

	set_limit(RLIMIT_NOFILE, plenty);
	EXPECT_EQ(-EMFILE, opened);
	EXPECT_TRUE(blames("RLIMIT_NOFILE (3)"));
}

TEST_F(limit, an_error_names_the_limit_on_addresses)
{
	struct memtug_endpoint *endpoint = node_open("")->endpoint;
	uint64_t plenty;
	void *block;
	int allocated;

	SKIP_IF(SANITIZED ? "the sanitizer cannot run short of address space" : NULL);
	plenty = set_limit(RLIMIT_AS, process_status("VmSize") * KIB + 8 * MIB);
	allocated = memtug_memory_alloc(endpoint, 12 * MIB, NULL, &block);
	set_limit(RLIMIT_AS, plenty);
	EXPECT_EQ(-ENOMEM, allocated);
	EXPECT_TRUE(blames("RLIMIT_AS"));
}

TEST_F(limit, an_error_names_the_limit_on_mappings_though_addresses_have_one_too)
{
	struct memtug_endpoint *endpoint = node_open("")->endpoint;
	const size_t pages = 1 << 17;
	size_t page = 0;
	int allocated = 0;
	char *range;
	void *block;

	SKIP_IF(SANITIZED ? "the sanitizer cannot run short of mappings" : NULL);
	range = map_pages(pages * page_size(), PROT_NONE);
	while (page < pages && !mprotect(range + page * page_size(), page_size(), PROT_READ))
		page += 2;
	if (page < pages) {
		uint64_t plenty = set_limit(RLIMIT_AS, process_status("VmSize") * KIB + GIB);

		for (int i = 0; i < 4 && !allocated; i++)
			allocated = memtug_memory_alloc(endpoint, 17 * MIB, NULL, &block);
		set_limit(RLIMIT_AS, plenty);
	}
	SYS(munmap(range, pages * page_size()));
	SKIP_IF(page < pages ? NULL : "needs a vm.max_map_count below 131072");
	EXPECT_EQ(-ENOMEM, allocated);
	EXPECT_TRUE(blames("vm.max_map_count"));
}

static void open_with_no_task_to_spare(struct node *node, void *arg)
{
	const struct memtug_options options = { .size = sizeof(options),
						.flags = MEMTUG_ENDPOINT_PROGRESS_THREAD,
						.settings_file = "" };
	struct memtug_endpoint *endpoint;
	uint64_t plenty = set_limit(RLIMIT_NPROC, 1);

	CHECK_EQ(-EAGAIN, memtug_endpoint_open(&options, &endpoint));
	CHECK(blames("RLIMIT_NPROC"));
	set_limit(RLIMIT_NPROC, plenty);
}

TEST_F(limit, an_error_names_the_limit_on_tasks)
{
	struct node *node;

	SKIP_IF(users_skip_reason());
	node = node_fork();
	node_become(node, FIRST_USER);
	node_call(node, open_with_no_task_to_spare, NULL);
}

TEST_F(limit, a_caller_waits_while_the_receiver_has_no_descriptor_to_spare)
{
	struct node *node = node_open("");
	int lowest = dup(STDERR_FILENO);

	close(lowest);
	node_pause(node);
	node_send(self->other, node, 1, 8);
	node->paused = false;
	for (int room = 0; !node->received; room++) {
		uint64_t plenty = set_limit(RLIMIT_NOFILE, lowest + room);

		tick_for(25);
		set_limit(RLIMIT_NOFILE, plenty);
		ASSERT_LT(room, 100);
		EXPECT_TRUE(room || !node->received);
	}
	node_deliver(node, self->other, 8);
}

#define GREETED 60 /* each with two descriptors */

/* The kernel caps a user's descriptors in flight at the sender's RLIMIT_NOFILE. */
static void greet_all(struct node *node, void *arg)
{
	struct node **nodes = arg;

	drop_capabilities();
	set_limit(RLIMIT_NOFILE, 100);
	while (*nodes)
		stream_send(peer_of(node, *nodes++), 8);
}

TEST_F(limit, connections_wait_while_too_many_descriptors_are_in_flight)
{
	struct node **nodes = shared((GREETED + 1) * sizeof(*nodes));

	for (int i = 0; i < GREETED; i++) {
		nodes[i] = node_open("max_peers=8");
		nodes[i]->paused = true;
	}
	node_call(self->other, greet_all, nodes);
	for (int i = 0; i < GREETED; i++)
		nodes[i]->paused = false;
	for (int i = 0; i < GREETED; i++)
		WAIT_UNTIL(nodes[i]->received);
	node_flush(self->other);
	EXPECT_EQ(0, self->other->logged[MEMTUG_LOG_ERROR]);
}

TEST_HARNESS_MAIN
