// SPDX-License-Identifier: GPL-2.0
/* Threads that sleep on a shared endpoint while others use it. */
#include <poll.h>
#include <pthread.h>

#include "harness.h"

#define THREADS 4

FIXTURE(asleep)
{
	struct node *node, *other;
};

FIXTURE_VARIANT(asleep)
{
	unsigned int flags;
};

FIXTURE_VARIANT_ADD(asleep, plain){ MEMTUG_ENDPOINT_SHARED };
FIXTURE_VARIANT_ADD(asleep, with_a_thread){ MEMTUG_ENDPOINT_PROGRESS_THREAD };

/* The node is paused, so that no tick hides a thread that is left asleep. */
FIXTURE_SETUP(asleep)
{
	test_begin();
	self->other = node_spawn("");
	self->node = node_with(node_local(), variant->flags, "");
	self->node->paused = true;
}

CHECKED_TEARDOWN(asleep)

struct waiter {
	pthread_t thread;
	struct node *node;
	struct memtug_request *request;
	pid_t id;
	int result;
	bool inside, released; /* of a handler */
};

static void *wait_for_request(void *arg)
{
	struct waiter *waiter = arg;

	STORE(waiter->id, gettid());
	waiter->result = memtug_request_wait(waiter->request, PATIENCE_MS);
	return NULL;
}

static void start_waiter(struct waiter *waiter, struct node *node, uint64_t tag)
{
	*waiter = (struct waiter){ .node = node };
	MUST(memtug_tag_receive(node->endpoint, NULL, tag, 0, NULL, 0, NULL, &waiter->request));
	CHECK(!pthread_create(&waiter->thread, NULL, wait_for_request, waiter));
	IDLE_UNTIL(LOAD(waiter->id) && is_asleep(waiter->id));
}

static int join_waiter(struct waiter *waiter)
{
	CHECK(!pthread_join(waiter->thread, NULL));
	memtug_request_free(waiter->request);
	return waiter->result;
}

/* Were any of these left to the housekeeping timer, the rounds would outlast the patience. */
TEST_F(asleep, sleeping_threads_are_woken_for_what_another_does)
{
	struct node *node = self->node, *other = self->other;
	struct memtug_peer *peer = peer_of(node, other);
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct waiter waiters[3];

	for (uint64_t round = scaled(120, 5); round; round--) {
		uint64_t total = stream_sent(peer) + 40;

		for (unsigned int i = 0; i < 3; i++)
			start_waiter(&waiters[i], node, (i + round) % 3);
		MUST(memtug_request_cancel(waiters[(3 - round % 3) % 3].request));
		ASSERT_EQ(-ECANCELED, join_waiter(&waiters[(3 - round % 3) % 3]));

		/* The sleepers have to move the queue on, though it was empty when they lay down. */
		node_send(node, other, 40, 2 * KIB);
		IDLE_UNTIL(LOAD(other->received) == total);

		MUST(memtug_tag_send(peer_of(node, node), 1, NULL, 0, NULL, NULL));
		ASSERT_EQ(0, join_waiter(&waiters[(4 - round % 3) % 3]));
		SEND(other, node, .tag = 2);
		ASSERT_EQ(0, join_waiter(&waiters[(5 - round % 3) % 3]));
		ASSERT_LT(now_ms(), deadline);
	}
}

static void block(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct waiter *waiter = arg;

	CHECK_EQ(-EDEADLK, memtug_endpoint_progress(waiter->node->endpoint));
	STORE(waiter->inside, true);
	IDLE_UNTIL(LOAD(waiter->released));
	CHECK(same(noise(0), data, length));
}

static void call_block(struct node *node, void *to)
{
	MUST(memtug_am_send(peer_of(node, to), 0, noise(0), 100, NULL, NULL));
	node_send(node, to, 30, 100);
}

TEST_F(asleep, a_running_handler_holds_no_lock_and_other_threads_are_not_inside_it)
{
	struct node *node = self->node, *other = self->other;
	struct tag_op *receive = RECEIVE(other, .length = 8);
	struct waiter waiter;

	start_waiter(&waiter, node, 0);
	MUST(memtug_am_set_handler(node->endpoint, 0, block, &waiter));
	node_call(other, call_block, node);
	IDLE_UNTIL(LOAD(waiter.inside));
	EXPECT_EQ(0,
		  memtug_tag_send(peer_of(node, other), 0, tag_op_payload(0, 8, 0), 8, NULL, NULL));
	EXPECT_EQ(0, outcome(receive));
	EXPECT_LE(0, memtug_endpoint_progress(node->endpoint));
	EXPECT_EQ(-ETIMEDOUT, memtug_tag_probe(node->endpoint, NULL, 5, 0, NULL, 10, NULL));
	EXPECT_EQ(0, node->received);
	STORE(waiter.released, true);
	SEND(other, node, .tag = 0);
	EXPECT_EQ(0, join_waiter(&waiter));
}

struct watcher {
	struct node *node;
	uint64_t *word;
	uint64_t seen;
	pid_t id;
};

static void *watch_word(void *arg)
{
	struct watcher *watcher = arg;
	uint64_t value = watcher->seen;

	STORE(watcher->id, gettid());
	MUST(memtug_word_wait(watcher->node->endpoint, watcher->word, 8, &value, PATIENCE_MS));
	STORE(watcher->seen, value);
	return NULL;
}

static void add_one(struct node *node, void *target)
{
	struct memtug_update update = { target_word(target), 1, 0, MEMTUG_ATOMIC_ADD, 8 };

	MUST(memtug_atomic(target_open(node, target), &update, NULL, NULL, NULL));
}

TEST_F(asleep, a_word_is_watched_while_another_thread_sleeps_on_something_else)
{
	struct node *node = self->node, *other = self->other;
	struct target *target = target_create(node, FROM_ALLOCATOR, 64, READ_WRITE);
	uint64_t *word = (uint64_t *)(target->bytes + target_word(target));
	struct waiter waiter;

	start_waiter(&waiter, node, 0);
	for (int who = 0; who < 3; who++) {
		struct watcher watcher = { .node = node, .word = word, .seen = LOAD(*word) };
		pthread_t thread;

		CHECK(!pthread_create(&thread, NULL, watch_word, &watcher));
		IDLE_UNTIL(LOAD(watcher.id) && is_asleep(watcher.id));
		if (who == 2)
			INCREMENT(*word);
		else
			node_call(who ? node : other, add_one, target);
		CHECK(!pthread_join(thread, NULL));
		EXPECT_EQ(LOAD(*word), watcher.seen);
	}
	SEND(other, node, .tag = 0);
	EXPECT_EQ(0, join_waiter(&waiter));
}

static void *run_event_loop(void *arg)
{
	struct waiter *waiter = arg;
	struct memtug_endpoint *endpoint = waiter->node->endpoint;
	struct pollfd fd = { .fd = MUST(memtug_endpoint_fd(endpoint)), .events = POLLIN };

	STORE(waiter->id, gettid());
	while (!LOAD(waiter->released)) {
		if (!memtug_endpoint_arm(endpoint) && !LOAD(waiter->released))
			SYS(poll(&fd, 1, PATIENCE_MS));
		MUST(memtug_endpoint_progress(endpoint));
	}
	return NULL;
}

TEST_F(asleep, an_event_loop_moves_on_what_other_threads_start_or_wait_for)
{
	struct node *node = self->node, *other = self->other;
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct waiter loop = { .node = node };

	CHECK(!pthread_create(&loop.thread, NULL, run_event_loop, &loop));
	for (uint64_t round = 1; round <= scaled(120, 5); round++) {
		IDLE_UNTIL(LOAD(loop.id) && is_asleep(loop.id));
		node_send(node, other, 40, 2 * KIB);
		IDLE_UNTIL(LOAD(other->received) == 40 * round);
		CHECK_EQ(-ETIMEDOUT, memtug_tag_probe(node->endpoint, NULL, 0, 0, NULL, 1, NULL));
		node_send(other, node, 1, 8);
		IDLE_UNTIL(LOAD(node->received) == round);
		CHECK(now_ms() < deadline);
	}
	STORE(loop.released, true);
	node_send(other, node, 1, 8);
	EXPECT_EQ(0, pthread_join(loop.thread, NULL));
}

TEST_F(asleep, a_death_ends_the_wait_of_every_thread)
{
	struct node *node = self->node, *other = self->other;
	struct memtug_peer *peer = connected(node, other);
	struct waiter waiters[THREADS] = {};

	for (struct waiter *waiter = waiters; waiter < waiters + THREADS; waiter++) {
		MUST(memtug_tag_receive(node->endpoint, peer, 0, 0, NULL, 0, NULL,
					&waiter->request));
		CHECK(!pthread_create(&waiter->thread, NULL, wait_for_request, waiter));
		IDLE_UNTIL(LOAD(waiter->id) && is_asleep(waiter->id));
	}
	node_kill(other);
	for (int i = 0; i < THREADS; i++)
		EXPECT_EQ(-ECONNRESET, join_waiter(&waiters[i]));
}

TEST_HARNESS_MAIN
