// SPDX-License-Identifier: GPL-2.0
/* Publishers and subscribers: what each side sees, whatever the other does. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "harness.h"

#define LENGTH (20 * KIB)
#define QUEUE 4
#define HELD 2

static const char *name;
static struct memtug_options settings = MEMTUG_INIT(settings);

FIXTURE(pubsub){};

FIXTURE_VARIANT(pubsub)
{
	bool in_directory;
};

FIXTURE_VARIANT_ADD(pubsub, abstract){ false };
FIXTURE_VARIANT_ADD(pubsub, directory){ true };

FIXTURE_SETUP(pubsub)
{
	static const char *list[2];

	test_begin();
	name = text("test %d/%jd", getpid(), (intmax_t)now_us());
	list[0] = variant->in_directory ? text("socket_dir=%s", temporary_directory()) : NULL;
	settings.settings = list;
}

CHECKED_TEARDOWN(pubsub)

static int try_publisher(uint32_t flags, struct memtug_publisher **publisher)
{
	struct memtug_publisher_options options =
		MEMTUG_INIT(options, .flags = flags,
			    .uid = flags & MEMTUG_ALLOW_USER ? FIRST_USER : 0,
			    .queue_length = QUEUE, .max_held = HELD, .max_subscribers = 3,
			    .settings = &settings);

	return memtug_publisher_open(name, LENGTH, &options, publisher);
}

static struct memtug_publisher *open_publisher(uint32_t flags)
{
	struct memtug_publisher *publisher;

	MUST(try_publisher(flags, &publisher));
	return publisher;
}

static struct memtug_subscriber *subscribe_to(uid_t uid)
{
	struct memtug_subscriber_options options = MEMTUG_INIT(options,
							       .flags = MEMTUG_SUBSCRIBER_USER,
							       .uid = uid, .settings = &settings);
	struct memtug_subscriber *subscriber;

	MUST(memtug_subscriber_open(name, &options, &subscriber));
	return subscriber;
}

static struct memtug_subscriber *subscribe(void)
{
	return subscribe_to(geteuid());
}

/* A sample has one value in every byte. */
static int publish(struct memtug_publisher *publisher, int value, int timeout_ms)
{
	void *buffer;
	int err = memtug_publisher_borrow(publisher, LENGTH, timeout_ms, &buffer);

	return err ? err :
		     memtug_publisher_publish(publisher, memset(buffer, value, LENGTH), LENGTH);
}

static int value_of(const struct memtug_sample *sample)
{
	const unsigned char *data = sample->data;

	CHECK(sample->length == LENGTH && !memcmp(data, data + 1, LENGTH - 1));
	return *data;
}

static const struct memtug_sample *hold(struct memtug_subscriber *subscriber)
{
	const struct memtug_sample *sample;

	MUST(memtug_subscriber_receive(subscriber, PATIENCE_MS, &sample));
	return sample;
}

/* Returns the next sample's value, or an error. */
static int take(struct memtug_subscriber *subscriber, int timeout_ms)
{
	const struct memtug_sample *sample = NULL;
	int result = memtug_subscriber_receive(subscriber, timeout_ms, &sample) ?: value_of(sample);

	memtug_sample_release(sample);
	return result;
}

static struct memtug_publisher_info query(struct memtug_publisher *publisher)
{
	struct memtug_publisher_info info = MEMTUG_INIT(info);

	MUST(memtug_publisher_query(publisher, &info));
	return info;
}

static bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms) == 1;
}

TEST_F(pubsub, nothing_is_missed_whichever_starts_first_and_a_successor_is_found)
{
	struct memtug_subscriber *early = subscribe(), *late;
	struct memtug_publisher *publisher = open_publisher(0), *second;

	EXPECT_EQ(-EADDRINUSE, try_publisher(0, &second));
	ASSERT_EQ(0, publish(publisher, 1, 0));
	late = subscribe();
	ASSERT_EQ(0, publish(publisher, 2, 0));
	EXPECT_EQ(2, memtug_publisher_wait(publisher, 0, 0));
	EXPECT_EQ(-ETIMEDOUT, memtug_publisher_wait(publisher, 3, 1));
	memtug_publisher_close(publisher);
	publisher = open_publisher(0);
	ASSERT_EQ(0, publish(publisher, 3, 0));
	EXPECT_EQ(1, take(early, 0));
	for (int i = 0; i < 2; i++) {
		struct memtug_subscriber *subscriber = i ? late : early;

		EXPECT_EQ(2, take(subscriber, 0));
		EXPECT_EQ(-ECONNRESET, take(subscriber, PATIENCE_MS));
		EXPECT_EQ(3, take(subscriber, 0));
		EXPECT_EQ(-ETIMEDOUT, take(subscriber, 2));
		memtug_subscriber_close(subscriber);
	}
	memtug_publisher_close(publisher);
	if (variant->in_directory)
		EXPECT_EQ(0, directory_entries(temporary_directory()));
}

TEST_F(pubsub, a_slow_subscriber_loses_its_oldest_and_keeps_what_it_holds)
{
	struct memtug_publisher *publisher = open_publisher(0);
	struct memtug_subscriber *slow = subscribe(), *fast = subscribe();
	const struct memtug_sample *held[HELD], *sample;

	for (int i = 0; i < 100; i++) {
		ASSERT_EQ(0, publish(publisher, i, 0));
		ASSERT_EQ(i, take(fast, 0));
		if (i < HELD)
			held[i] = hold(slow);
	}
	EXPECT_EQ(HELD + QUEUE, query(publisher).buffers_in_use);
	EXPECT_EQ(-ENOBUFS, take(slow, 0));
	EXPECT_EQ(0, value_of(held[0]));
	memtug_sample_release(held[0]);
	sample = hold(slow);
	EXPECT_EQ(100 - QUEUE, value_of(sample));
	EXPECT_EQ(100 - QUEUE, sample->sequence);
	EXPECT_EQ(100 - QUEUE - HELD, sample->missed);
	memtug_sample_release(sample);
	memtug_subscriber_close(slow);
	for (int i = 0; i < 20; i++)
		ASSERT_EQ(0, publish(publisher, 0, 0));
	EXPECT_EQ(1, value_of(held[1]));
	memtug_sample_release(held[1]);
	memtug_subscriber_close(fast);
	EXPECT_EQ(0, query(publisher).buffers_in_use);
	memtug_publisher_close(publisher);
}

TEST_F(pubsub, descriptors_poll_readable_when_there_is_a_sample_or_room)
{
	struct memtug_publisher *publisher = open_publisher(MEMTUG_PUBLISHER_WAIT);
	struct memtug_subscriber *subscriber = subscribe();
	int samples = MUST(memtug_subscriber_fd(subscriber)),
	    room = MUST(memtug_publisher_fd(publisher));

	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < QUEUE; i++)
			ASSERT_EQ(0, publish(publisher, i, 0));
		EXPECT_EQ(-ETIMEDOUT, publish(publisher, 0, round));
		EXPECT_FALSE(is_readable(room, 0));
		for (int i = 0; i < QUEUE; i++) {
			ASSERT_TRUE(is_readable(samples, PATIENCE_MS));
			EXPECT_EQ(i, take(subscriber, 0));
			EXPECT_TRUE(is_readable(room, 0));
		}
		EXPECT_FALSE(is_readable(samples, 1));
	}
	memtug_publisher_close(publisher);
	ASSERT_TRUE(is_readable(samples, PATIENCE_MS));
	EXPECT_EQ(-ECONNRESET, take(subscriber, 0));
	memtug_subscriber_close(subscriber);
}

static void read_stream(struct node *node, void *arg)
{
	struct memtug_subscriber *subscriber = subscribe();
	const struct memtug_sample *sample;
	uint64_t next = 0;

	while (!memtug_subscriber_receive(subscriber, PATIENCE_MS, &sample)) {
		CHECK_EQ(next + sample->missed, sample->sequence);
		CHECK(!sample->missed || !arg);
		if (sample->sequence % 64 == 0)
			usleep(300);
		CHECK_EQ(sample->sequence % 251, value_of(sample));
		next = sample->sequence + 1;
		memtug_sample_release(sample);
	}
	CHECK_EQ(scaled(10000, 500), next);
	memtug_subscriber_close(subscriber);
}

TEST_F(pubsub, streams_to_other_processes_are_whole_under_both_policies)
{
	struct node *readers[] = { node_fork(), node_fork() };

	for (int waits = 0; waits < 2; waits++) {
		struct memtug_publisher *publisher = open_publisher(waits ? MEMTUG_PUBLISHER_WAIT :
									    0);

		for (int i = 0; i < 2; i++)
			node_post(readers[i], read_stream, waits ? readers : NULL);
		ASSERT_EQ(2, memtug_publisher_wait(publisher, 2, PATIENCE_MS));
		for (uint64_t i = 0; i < scaled(10000, 500); i++) {
			ASSERT_EQ(0, publish(publisher, i % 251, PATIENCE_MS));
			if (i % 100 == 0)
				usleep(300);
		}
		memtug_publisher_close(publisher);
		for (int i = 0; i < 2; i++)
			node_wait(readers[i]);
	}
}

/* This one runs no fork handlers, and so keeps the sockets. */
static pid_t leave_a_child(void)
{
	pid_t pid = (pid_t)SYS(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));

	if (!pid) {
		sleep(PATIENCE_MS / 1000);
		syscall(SYS_exit_group, 0);
	}
	return pid;
}

static void publish_two(struct node *node, void *child)
{
	struct memtug_publisher *publisher = open_publisher(0);

	MUST(publish(publisher, 1, 0));
	MUST(publish(publisher, 2, 0));
	*(pid_t *)child = leave_a_child();
}

static void subscribe_and_idle(struct node *node, void *child)
{
	subscribe();
	*(pid_t *)child = leave_a_child();
}

TEST_F(pubsub, either_side_may_die_and_leave_a_child)
{
	struct node *first = node_fork(), *reader = node_fork();
	struct memtug_subscriber *subscriber = subscribe();
	pid_t *children = shared(2 * sizeof(*children));
	struct memtug_publisher *publisher;
	const struct memtug_sample *held;

	node_call(first, publish_two, &children[0]);
	held = hold(subscriber);
	node_kill(first);
	publisher = open_publisher(MEMTUG_PUBLISHER_WAIT);
	node_call(reader, subscribe_and_idle, &children[1]);
	EXPECT_EQ(2, take(subscriber, 0));
	EXPECT_EQ(-ECONNRESET, take(subscriber, PATIENCE_MS));
	for (int i = 0; i < 2 * QUEUE; i++) {
		if (i == QUEUE) {
			EXPECT_EQ(-ETIMEDOUT, publish(publisher, i, 1));
			node_kill(reader);
		}
		ASSERT_EQ(0, publish(publisher, 10 + i, PATIENCE_MS));
		EXPECT_EQ(10 + i, take(subscriber, 0));
	}
	EXPECT_EQ(1, value_of(held));
	memtug_sample_release(held);
	memtug_subscriber_close(subscriber);
	memtug_publisher_close(publisher);
	kill(children[0], SIGKILL);
	kill(children[1], SIGKILL);
}

static void check_no_former_sample(const char *start, size_t size, const char *mode)
{
	CHECK(!memmem(start, size, "SSSSSSSSSSSSSSSS", 16));
}

/* Whatever it writes to the only memory that it can write. */
static void scribble(const char *start, size_t size, const char *mode)
{
	for (uint32_t i = 0; mode[1] == 'w' && i < 512; i++)
		((volatile uint32_t *)start)[i] = i % 5 + (uint32_t)now_us() % 7;
}

static struct memtug_subscriber *foreign;

static void subscribe_to_root(struct node *node, void *arg)
{
	foreign = subscribe_to(0);
}

static void try_everything(struct node *node, void *arg)
{
	const struct memtug_sample *sample = hold(foreign);
	void *page = (void *)sample->data;

	CHECK_EQ(8, sample->length);
	segments_visit(check_no_former_sample);
	CHECK(mprotect(page, 1, PROT_READ | PROT_WRITE) && errno == EACCES);
	CHECK(madvise(page, 1, MADV_REMOVE));
	memtug_sample_release(sample);
}

static void scribble_all(struct node *node, void *arg)
{
	segments_visit(scribble);
}

static void expect_refusal(struct node *node, void *arg)
{
	CHECK_EQ(-EACCES, take(foreign, PATIENCE_MS));
	memtug_subscriber_close(foreign);
	foreign = subscribe();
	CHECK_EQ(-ETIMEDOUT, take(foreign, 5));
	memtug_subscriber_close(foreign);
}

TEST_F(pubsub, another_user_reads_only_if_allowed_and_can_spoil_nothing)
{
	struct node *allowed, *stranger;
	struct memtug_publisher *publisher;
	struct memtug_subscriber *own;
	void *buffer;

	SKIP_IF(users_skip_reason());
	node_become(allowed = node_fork(), FIRST_USER);
	node_become(stranger = node_fork(), SECOND_USER);
	node_call(stranger, subscribe_to_root, NULL);
	publisher = open_publisher(MEMTUG_ALLOW_USER);
	node_call(stranger, expect_refusal, NULL);
	for (int i = 0; i < 10; i++)
		ASSERT_EQ(0, publish(publisher, 'S', 0));
	node_call(allowed, subscribe_to_root, NULL);
	ASSERT_EQ(0, memtug_publisher_borrow(publisher, 8, 0, &buffer));
	ASSERT_EQ(0, memtug_publisher_publish(publisher, memset(buffer, 1, 8), 8));
	node_call(allowed, try_everything, NULL);
	own = subscribe();
	for (int i = 0; i < 100; i++) {
		node_call(allowed, scribble_all, NULL);
		ASSERT_EQ(0, publish(publisher, i, 0));
		ASSERT_EQ(i, take(own, 0));
		ASSERT_LE(query(publisher).buffers_in_use, QUEUE + HELD);
	}
	node_kill(allowed);
	memtug_subscriber_close(own);
	memtug_publisher_close(publisher);
}

static void ignore(int number)
{
}

static void *release(void *sample)
{
	memtug_sample_release(sample);
	return NULL;
}

TEST_F(pubsub, misuse_gets_a_clear_error)
{
	struct memtug_publisher *publisher = open_publisher(0), *other;
	struct memtug_subscriber *subscribers[4];
	void *buffers[QUEUE + 1];
	bool *woken = shared(sizeof(*woken));
	pthread_t thread;

	EXPECT_EQ(-EINVAL, memtug_publisher_open("", 1, NULL, &other));
	EXPECT_EQ(-EINVAL, memtug_publisher_open("x", 0, NULL, &other));
	EXPECT_EQ(-ENOMEM, memtug_publisher_open("x", UINT64_MAX, NULL, &other));
	EXPECT_EQ(-EINVAL, memtug_subscriber_open("\n", NULL, subscribers));
	for (int i = 0; i < 4; i++)
		subscribers[i] = subscribe();
	EXPECT_EQ(-EMSGSIZE, memtug_publisher_borrow(publisher, LENGTH + 1, 0, buffers));
	for (int i = 0; i <= QUEUE; i++)
		EXPECT_EQ(i < QUEUE ? 0 : -ENOBUFS,
			  memtug_publisher_borrow(publisher, 8, 0, &buffers[i]));
	EXPECT_EQ(-EMSGSIZE, memtug_publisher_publish(publisher, buffers[0], 9));
	EXPECT_EQ(-EINVAL, memtug_publisher_publish(publisher, (char *)buffers[0] + 1, 1));
	EXPECT_EQ(0, memtug_publisher_publish(publisher, buffers[0], 0));
	EXPECT_EQ(-EINVAL, memtug_publisher_publish(publisher, buffers[0], 0));
	EXPECT_EQ(0, memtug_publisher_discard(publisher, buffers[1]));
	EXPECT_EQ(-EINVAL, memtug_publisher_discard(publisher, buffers[1]));
	EXPECT_EQ(-EUSERS, take(subscribers[3], PATIENCE_MS));
	ASSERT_EQ(0, pthread_create(&thread, NULL, release, (void *)hold(subscribers[0])));
	memtug_subscriber_close(subscribers[0]);
	pthread_join(thread, NULL);

	SYS(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL));
	memtug_sample_release(hold(subscribers[1]));
	if (!SYS(fork())) {
		CHECK_EQ(-EBADF, publish(publisher, 0, 0));
		CHECK_EQ(-EBADF, take(subscribers[1], 0));
		memtug_publisher_close(publisher);
		for (; !LOAD(*woken); usleep(5000))
			kill(getppid(), SIGUSR1);
		_exit(0);
	}
	EXPECT_EQ(-EINTR, take(subscribers[1], PATIENCE_MS));
	STORE(*woken, true);
	WAIT_WITH((void)0, wait(NULL) > 0);

	memtug_publisher_shutdown(publisher);
	memset(buffers[2], 0, 8);
	EXPECT_EQ(-ECANCELED, memtug_publisher_publish(publisher, buffers[2], 8));
	memtug_publisher_close(publisher);
	for (int i = 1; i < 4; i++)
		memtug_subscriber_close(subscribers[i]);
}

TEST_HARNESS_MAIN
