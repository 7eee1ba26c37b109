// SPDX-License-Identifier: GPL-2.0
/* An endpoint whose own thread serves it while the program makes no call. */
#include <pthread.h>

#include "harness.h"

struct call {
	struct node *node;
	pid_t thread;
	bool signals_blocked;
	bool linger;
	unsigned int entered, left;
};

/* On the copy path nothing moves without progress. The test's own ticks leave the node alone. */
FIXTURE(thread)
{
	struct node *other, *node;
	struct call call;
};

static void note_call(struct call *call)
{
	bool all = true;
	sigset_t blocked;

	CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &blocked));
	for (int number = 1; number <= SIGRTMAX; number++)
		if (number != SIGKILL && number != SIGSTOP && (number < 32 || number >= SIGRTMIN))
			all &= sigismember(&blocked, number);
	STORE(call->signals_blocked, all);
	STORE(call->thread, gettid());
	CHECK_EQ(-EDEADLK, memtug_endpoint_close(call->node->endpoint));
	INCREMENT(call->entered);
	if (LOAD(call->linger))
		usleep(50000);
	INCREMENT(call->left);
}

static void on_message(struct memtug_peer *peer, const void *data, uint64_t length, void *call)
{
	note_call(call);
}

static void on_end(int status, void *call)
{
	note_call(call);
}

static void on_failure(struct memtug_peer *peer, int status, void *call)
{
	note_call(call);
}

FIXTURE_SETUP(thread)
{
	test_begin();
	self->other = node_spawn("paths=copy");
	self->node = node_with(node_local(), MEMTUG_ENDPOINT_PROGRESS_THREAD, "paths=copy");
	self->node->paused = true;
	self->call.node = self->node;
	MUST(memtug_am_set_handler(self->node->endpoint, 0, on_message, &self->call));
}

CHECKED_TEARDOWN(thread)

static void add_one(struct node *node, void *arg)
{
	struct target *target = arg;
	struct memtug_update update = { target_word(target), 1, 0, MEMTUG_ATOMIC_ADD, 8 };

	MUST(memtug_atomic(target_open(node, target), &update, NULL, NULL, NULL));
	MUST(memtug_endpoint_flush(node->endpoint, PATIENCE_MS));
}

static void get_all(struct node *node, void *target)
{
	MUST(target_get(target_open(node, target), target, 0, MIB));
}

TEST_F(thread, serves_connections_gets_and_atomics)
{
	struct target *target = target_create(self->node, FROM_MALLOC, MIB, READ_WRITE);
	uint64_t *word = (uint64_t *)(target->bytes + target_word(target)), old = LOAD(*word);

	node_call(self->other, get_all, target);
	node_call(self->other, add_one, target);
	EXPECT_EQ(old + 1, LOAD(*word));
}

/* Were each round left to the housekeeping timer, they would outlast the patience. */
TEST_F(thread, finishes_what_the_program_starts_while_it_sleeps)
{
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct memtug_peer *peer = peer_of(self->node, self->other);
	unsigned char *buffer = scratch(MIB);
	struct memtug_request *request;

	for (uint64_t tag = scaled(120, 4); tag; tag--) {
		struct tag_op *receive = RECEIVE(self->other, .tag = tag, .length = 300 * KIB);
		struct tag_op *send = SEND(self->other, self->node, .tag = tag,
					   .length = 300 * KIB);

		usleep(2000);
		MUST(memtug_tag_receive(self->node->endpoint, peer, tag, 0, buffer, MIB, NULL,
					&request));
		ASSERT_EQ(0, outcome(send));
		ASSERT_EQ(0, finish(request));
		ASSERT_TRUE(same(tag_op_payload(tag, 300 * KIB, 0), buffer, 300 * KIB));
		MUST(memtug_tag_send(peer, tag, tag_op_payload(tag, 300 * KIB, 0), 300 * KIB, NULL,
				     NULL));
		ASSERT_EQ(0, outcome(receive));
		ASSERT_LT(now_ms(), deadline);
	}
}

static void call_handler(struct node *node, void *to)
{
	MUST(memtug_am_send(peer_of(node, to), 0, NULL, 0, NULL, NULL));
}

static bool is_called(struct call *call, unsigned int count)
{
	IDLE_UNTIL(LOAD(call->left) == count);
	return LOAD(call->thread) != gettid() && LOAD(call->signals_blocked);
}

TEST_F(thread, runs_handlers_and_callbacks_with_every_signal_blocked)
{
	struct memtug_op op = { .size = sizeof(op), .done = on_end, .arg = &self->call };
	sigset_t blocked;

	ASSERT_EQ(0, pthread_sigmask(SIG_BLOCK, NULL, &blocked));
	EXPECT_FALSE(sigismember(&blocked, SIGINT));
	MUST(memtug_endpoint_set_failure_handler(self->node->endpoint, on_failure, &self->call));
	node_call(self->other, call_handler, self->node);
	EXPECT_TRUE(is_called(&self->call, 1));
	MUST(memtug_tag_send(peer_of(self->node, self->other), 0, NULL, 0, &op, NULL));
	EXPECT_TRUE(is_called(&self->call, 2));
	node_kill(self->other);
	EXPECT_TRUE(is_called(&self->call, 3));
}

TEST_F(thread, takes_over_when_the_program_stops_making_progress)
{
	for (unsigned int round = 1; round <= 3; round++) {
		if (round == 1)
			MUST(memtug_endpoint_progress(self->node->endpoint));
		else if (round == 2)
			memtug_endpoint_wait(self->node->endpoint, 20);
		else
			memtug_endpoint_arm(self->node->endpoint);
		node_call(self->other, call_handler, self->node);
		EXPECT_TRUE(is_called(&self->call, round));
	}
}

TEST_F(thread, a_close_waits_for_its_handler_and_ends_it)
{
	pid_t thread;

	STORE(self->call.linger, true);
	node_call(self->other, call_handler, self->node);
	IDLE_UNTIL(LOAD(self->call.entered));
	thread = LOAD(self->call.thread);
	node_close(self->node);
	EXPECT_EQ(1, LOAD(self->call.left));
	IDLE_UNTIL(tgkill(getpid(), thread, 0));
}

TEST_F(thread, a_close_may_come_at_once)
{
	for (uint64_t i = scaled(50, 5); i; i--)
		node_close(node_with(node_local(), MEMTUG_ENDPOINT_PROGRESS_THREAD, ""));
}

static void flood(struct node *node, void *to)
{
	for (;;) {
		node_send(node, to, 100, 20 * KIB);
		node_flush(node);
	}
}

/* The child has no such thread, and may have been made while that held the lock. */
TEST_F(thread, a_forked_child_can_close_the_endpoint_and_harms_nothing)
{
	SKIP_IF(SANITIZED ? "the sanitizer's own locks do not survive a fork" : NULL);
	node_post(self->other, flood, self->node);
	for (uint64_t i = scaled(30, 5); i; i--) {
		uint64_t before = LOAD(self->node->received);
		pid_t pid = (pid_t)SYS(fork());
		int status;

		if (!pid) {
			alarm(PATIENCE_MS / 1000);
			_exit(memtug_endpoint_close(self->node->endpoint) != 0);
		}
		SYS(waitpid(pid, &status, 0));
		ASSERT_EQ(0, status);
		IDLE_UNTIL(LOAD(self->node->received) > before);
	}
	node_kill(self->other);
}

TEST_HARNESS_MAIN
