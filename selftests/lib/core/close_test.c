// SPDX-License-Identifier: GPL-2.0
/* Closing with no flush: what was sent is delivered, or the close says that it was not. */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include "harness.h"

#define COUNT 500

FIXTURE(closing)
{
	struct node *from, *to;
	struct memtug_peer *peer;
};

FIXTURE_SETUP(closing)
{
	test_begin();
	self->to = node_spawn("");
	self->from = node_open(text("close_timeout_ms=%d", PATIENCE_MS));
	self->peer = peer_of(self->from, self->to);
}

CHECKED_TEARDOWN(closing)

TEST_F(closing, queued_messages_of_every_size_are_delivered)
{
	for (uint64_t i = 0; i < COUNT; i++)
		stream_send(self->peer, i % 100 ? i * 7 : MIB);
	node_close(self->from);
	EXPECT_EQ(0, self->from->closed_with);
	IDLE_UNTIL(LOAD(self->to->received) == COUNT);
}

TEST_F(closing, a_long_tagged_message_is_delivered)
{
	struct tag_op *receive = RECEIVE(self->to, .length = MIB);

	MUST(memtug_tag_send(self->peer, 0, tag_op_payload(0, MIB, 0), MIB, NULL, NULL));
	node_close(self->from);
	EXPECT_EQ(0, self->from->closed_with);
	EXPECT_EQ(0, outcome(receive));
}

TEST_F(closing, a_message_that_nobody_takes_in_time_is_reported)
{
	struct node *hasty = node_open("close_timeout_ms=20");

	MUST(memtug_tag_send(peer_of(hasty, self->to), 0, noise(0), MIB, NULL, NULL));
	node_close(hasty);
	EXPECT_EQ(-ECANCELED, hasty->closed_with);
	EXPECT_NE(NULL, strstr(memtug_last_error(), "close_timeout_ms"));
}

TEST_F(closing, so_is_one_whose_receiver_dies)
{
	connected(self->from, self->to);
	MUST(memtug_tag_send(self->peer, 0, noise(0), MIB, NULL, NULL));
	node_kill(self->to);
	node_close(self->from);
	EXPECT_EQ(-ECONNRESET, self->from->closed_with);
}

TEST_F(closing, but_not_if_the_program_has_seen_that_death)
{
	connected(self->from, self->to);
	MUST(memtug_tag_send(self->peer, 0, noise(0), MIB, NULL, NULL));
	node_kill(self->to);
	ASSERT_EQ(-ECONNRESET, failure_of(self->peer));
	node_close(self->from);
	EXPECT_EQ(0, self->from->closed_with);
}

TEST_F(closing, what_has_a_request_is_not_waited_for_or_reported_twice)
{
	struct memtug_request *request;

	MUST(memtug_tag_send(self->peer, 0, noise(0), MIB, NULL, &request));
	node_close(self->from);
	EXPECT_EQ(0, self->from->closed_with);
	EXPECT_EQ(-ECANCELED, finish(request));
}

static void take_signal(int number)
{
}

static void dawdle(struct node *node, void *arg)
{
	usleep(200000);
}

TEST_F(closing, a_signal_does_not_cut_it_short)
{
	struct itimerval often = { { 0, 5000 }, { 0, 5000 } }, never = {};

	node_post(self->to, dawdle, NULL);
	for (uint64_t i = 0; i < COUNT; i++)
		stream_send(self->peer, 4 * KIB);
	SYS(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = take_signal }, NULL));
	SYS(setitimer(ITIMER_REAL, &often, NULL));
	node_close(self->from);
	SYS(setitimer(ITIMER_REAL, &never, NULL));
	ASSERT_EQ(0, self->from->closed_with);
	IDLE_UNTIL(LOAD(self->to->received) == COUNT);
}

static void flush_fails(struct node *node, void *to)
{
	CHECK_EQ(-ECONNRESET, flush(peer_of(node, to)));
}

TEST_F(closing, a_long_message_that_it_drops_fails_its_send)
{
	struct node *hasty = node_open("close_timeout_ms=200"), *sender = node_spawn("");
	struct memtug_peer *peer = connected(hasty, sender);

	node_pause(hasty);
	node_send(sender, hasty, 1, MIB);
	MUST(memtug_tag_send(peer, 0, noise(0), MIB, NULL, NULL));
	node_close(hasty);
	EXPECT_EQ(0, hasty->received);
	node_call(sender, flush_fails, hasty);
}

struct blocked_thread {
	struct memtug_counter *counter;
	pthread_t thread;
	pid_t id;
};

static void *wait_for_count(void *arg)
{
	struct blocked_thread *blocked = arg;

	STORE(blocked->id, gettid());
	CHECK_EQ(-ECANCELED, memtug_counter_wait(blocked->counter, 1, PATIENCE_MS));
	return NULL;
}

TEST_F(closing, it_ends_the_waits_of_other_threads)
{
	struct node *node = node_with(node_local(), MEMTUG_ENDPOINT_SHARED, "");
	struct blocked_thread threads[3] = {};

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		MUST(memtug_counter_create(node->endpoint, &threads[i].counter));
		ASSERT_EQ(0, pthread_create(&threads[i].thread, NULL, wait_for_count, &threads[i]));
		IDLE_UNTIL(LOAD(threads[i].id) && is_asleep(threads[i].id));
	}
	node_close(node);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		ASSERT_EQ(0, pthread_join(threads[i].thread, NULL));
		memtug_counter_destroy(threads[i].counter);
	}
}

TEST_HARNESS_MAIN
