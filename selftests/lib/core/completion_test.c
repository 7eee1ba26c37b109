// SPDX-License-Identifier: GPL-2.0
/* Requests, counters, callbacks and flush: each operation ends once, and is reported once. */
#include <sys/time.h>

#include "harness.h"

/* More than the credits cover, so the send cannot end until the receiver makes progress. */
#define LONG (2 * MIB)

FIXTURE(completion)
{
	struct node *a;
	struct node *b;
	struct memtug_peer *peer;
	struct memtug_op op; /* has the counter and the callback */
	struct memtug_request *request;
	unsigned int calls;
	int status;
};

static void note_end(int status, void *arg)
{
	FIXTURE_DATA(completion) *self = arg;

	self->calls++;
	self->status = status;
}

FIXTURE_SETUP(completion)
{
	test_begin();
	self->a = node_open("paths=copy");
	self->b = node_open("");
	self->peer = connected(self->a, self->b);
	self->op = (struct memtug_op){ .size = sizeof(self->op), .done = note_end, .arg = self };
	ASSERT_EQ(0, memtug_counter_create(self->a->endpoint, &self->op.counter));
}

FIXTURE_TEARDOWN(completion)
{
	if (_metadata->exit_code != KSFT_PASS)
		return;
	memtug_counter_destroy(self->op.counter);
	test_end();
}

static uint64_t ended(const struct memtug_counter *counter)
{
	uint64_t count;

	memtug_counter_read(counter, &count, NULL);
	return count;
}

/* Start a get that ends with -ESTALE once the owner makes progress. */
static void start_stale_get(struct node *from, struct node *owner, const struct memtug_op *op,
			    struct memtug_request **request)
{
	struct target *target = target_create(owner, FROM_MALLOC, 100, READ_WRITE);
	struct memtug_remote *remote = target_open(from, target);

	MUST(memtug_get(remote, 0, scratch(100), 100, op, request));
	target_deregister(target);
}

TEST_F(completion, every_mix_of_reports_hears_of_each_end_once)
{
	uint64_t counted = 0, called = 0;

	for (unsigned int mix = 0; mix < 16; mix++) {
		struct memtug_op op = self->op;
		struct memtug_request *request = NULL;

		op.counter = mix & 1 ? op.counter : NULL;
		op.done = mix & 2 ? op.done : NULL;
		ASSERT_EQ(0, stream_post(self->peer, mix & 8 ? LONG : 8, &op,
					 mix & 4 ? &request : NULL));
		memset(&op, 0xff, sizeof(op));
		EXPECT_EQ(called, self->calls);
		counted += !!(mix & 1);
		called += !!(mix & 2);
		ASSERT_EQ(0, flush(self->peer));
		EXPECT_EQ(counted, ended(self->op.counter));
		EXPECT_EQ(called, self->calls);
		EXPECT_EQ(0, self->status);
		CHECK(!(mix & 4) || !memtug_request_status(request));
		memtug_request_free(request);
	}
}

TEST_F(completion, looking_makes_no_progress_and_a_time_out_leaves_it_running)
{
	int64_t start = now_ms();

	ASSERT_EQ(0, stream_post(self->peer, LONG, &self->op, &self->request));
	ASSERT_EQ(0, stream_try(peer_of(self->b, self->a), 8));
	EXPECT_EQ(-EINPROGRESS, memtug_request_status(self->request));
	EXPECT_EQ(0, memtug_counter_read(self->op.counter, NULL, NULL));
	EXPECT_EQ(0, self->a->received);
	EXPECT_EQ(-ETIMEDOUT, memtug_request_wait(self->request, 0));
	EXPECT_EQ(1, self->a->received);

	EXPECT_EQ(-ETIMEDOUT, memtug_request_wait(self->request, 20));
	EXPECT_EQ(-ETIMEDOUT, memtug_counter_wait(self->op.counter, 1, 20));
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 20));
	EXPECT_EQ(-ETIMEDOUT, memtug_endpoint_flush(self->a->endpoint, 20));
	EXPECT_GE(now_ms() - start, 80);
	EXPECT_EQ(0, finish(self->request));
	WAIT_UNTIL(self->b->received);
}

static void ignore(int number)
{
}

TEST_F(completion, restarting_signals_neither_cut_a_wait_short_nor_make_it_endless)
{
	struct itimerval often = { .it_interval.tv_usec = 5000, .it_value.tv_usec = 5000 };
	struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	int64_t start = now_ms();

	SYS(sigaction(SIGALRM, &action, NULL));
	SYS(setitimer(ITIMER_REAL, &often, NULL));
	stream_send(self->peer, LONG);
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 100));
	EXPECT_GE(now_ms() - start, 100);
	node_deliver(node_open(""), self->a, LONG);
	SYS(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));
}

TEST_F(completion, each_wait_ends_when_another_process_has_done_its_part)
{
	struct memtug_peer *peer = peer_of(self->a, node_spawn(""));

	ASSERT_EQ(0, stream_post(peer, LONG, NULL, &self->request));
	EXPECT_EQ(0, memtug_request_wait(self->request, MEMTUG_FOREVER));
	memtug_request_free(self->request);
	ASSERT_EQ(0, stream_post(peer, LONG, &self->op, NULL));
	EXPECT_EQ(0, memtug_counter_wait(self->op.counter, 1, MEMTUG_FOREVER));
	ASSERT_EQ(0, stream_post(peer, LONG, &self->op, NULL));
	EXPECT_EQ(0, memtug_peer_flush(peer, MEMTUG_FOREVER));
	ASSERT_EQ(0, stream_post(peer, LONG, &self->op, NULL));
	EXPECT_EQ(0, memtug_endpoint_flush(self->a->endpoint, INT32_MAX));
	EXPECT_EQ(3, self->calls);
}

TEST_F(completion, a_peers_flush_does_not_wait_for_other_peers)
{
	struct memtug_peer *other = peer_of(self->a, node_spawn(""));

	stream_send(self->peer, LONG);
	stream_send(other, LONG);
	EXPECT_EQ(0, memtug_peer_flush(other, MEMTUG_FOREVER));
	EXPECT_EQ(-ETIMEDOUT, memtug_endpoint_flush(self->a->endpoint, 0));
}

TEST_F(completion, flush_runs_every_callback)
{
	for (int i = 0; i < 3000; i++)
		MUST(stream_post(self->peer, 8, &self->op, NULL));
	ASSERT_EQ(0, flush(self->peer));
	EXPECT_EQ(3000, self->calls);
}

TEST_F(completion, operations_go_on_without_their_request_or_counter)
{
	ASSERT_EQ(0, stream_post(self->peer, LONG, &self->op, &self->request));
	memtug_request_free(self->request);
	memtug_counter_destroy(self->op.counter);
	ASSERT_EQ(0, memtug_counter_create(self->a->endpoint, &self->op.counter));
	WAIT_UNTIL(self->b->received && self->calls);
	EXPECT_EQ(0, ended(self->op.counter));
}

TEST_F(completion, a_counter_of_another_endpoint_is_refused)
{
	EXPECT_EQ(-EINVAL, stream_post(peer_of(self->b, self->a), 8, &self->op, NULL));
	node_close(self->a);
	self->a = node_open("");
	EXPECT_EQ(-EINVAL, stream_post(peer_of(self->a, self->b), 8, &self->op, NULL));
	EXPECT_EQ(0, ended(self->op.counter));
}

TEST_F(completion, a_counter_keeps_the_first_error_and_counts_them_all)
{
	uint64_t count, failed;

	ASSERT_EQ(0, stream_post(self->peer, 8, &self->op, NULL));
	start_stale_get(self->a, self->b, &self->op, NULL);
	EXPECT_EQ(0, flush(self->peer));
	EXPECT_EQ(-ESTALE, self->status);
	ASSERT_EQ(0, stream_post(self->peer, LONG, &self->op, NULL));
	node_close(self->b);
	EXPECT_EQ(-ESTALE, memtug_counter_wait(self->op.counter, 3, MEMTUG_FOREVER));
	EXPECT_EQ(-ESTALE, memtug_counter_read(self->op.counter, &count, &failed));
	EXPECT_TRUE(count == 3 && failed == 2);
}

TEST_F(completion, a_counter_that_is_short_when_the_endpoint_closes_says_so)
{
	ASSERT_EQ(0, stream_post(self->peer, 8, &self->op, NULL));
	node_close(self->a);
	EXPECT_EQ(0, memtug_counter_wait(self->op.counter, 1, MEMTUG_FOREVER));
	EXPECT_EQ(-ECANCELED, memtug_counter_wait(self->op.counter, 2, MEMTUG_FOREVER));
}

TEST_F(completion, flush_reports_once_an_error_that_nothing_else_would)
{
	start_stale_get(self->a, self->b, NULL, &self->request);
	EXPECT_EQ(0, flush(self->peer));
	EXPECT_EQ(-ESTALE, finish(self->request));

	start_stale_get(self->a, self->b, NULL, NULL);
	start_stale_get(self->a, self->b, NULL, NULL);
	EXPECT_EQ(-ESTALE, flush(self->peer));
	EXPECT_STRNE("", memtug_last_error());
	EXPECT_EQ(0, flush(self->peer));

	start_stale_get(self->a, self->b, NULL, &self->request);
	memtug_request_free(self->request);
	EXPECT_EQ(-ESTALE, flush(self->peer));
}

TEST_F(completion, a_flush_that_times_out_keeps_the_error_for_the_next)
{
	start_stale_get(self->a, self->b, NULL, NULL);
	WAIT_UNTIL(!peer_info(self->peer).pending);
	stream_send(self->peer, LONG);
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 0));
	EXPECT_EQ(-ESTALE, flush(self->peer));
}

TEST_F(completion, each_flush_of_the_endpoint_takes_one_peers_error)
{
	struct node *c = node_open("");

	connected(self->a, c);
	start_stale_get(self->a, self->b, NULL, NULL);
	start_stale_get(self->a, c, NULL, NULL);
	WAIT_UNTIL(!peer_info(self->peer).pending && !peer_info(peer_of(self->a, c)).pending);
	EXPECT_EQ(-ESTALE, memtug_endpoint_flush(self->a->endpoint, MEMTUG_FOREVER));
	EXPECT_EQ(-ESTALE, memtug_endpoint_flush(self->a->endpoint, MEMTUG_FOREVER));
	EXPECT_EQ(0, memtug_endpoint_flush(self->a->endpoint, MEMTUG_FOREVER));
}

TEST_F(completion, an_error_from_the_call_is_reported_nowhere_else)
{
	struct node *gone = node_open("");

	node_close(gone);
	EXPECT_EQ(-ECONNREFUSED, stream_post(peer_of(self->a, gone), 8, &self->op, &self->request));
	EXPECT_EQ(-ECONNREFUSED, stream_post(peer_of(self->a, gone), 8, NULL, NULL));
	EXPECT_EQ(0, memtug_endpoint_flush(self->a->endpoint, MEMTUG_FOREVER));
	EXPECT_NULL(self->request);
	EXPECT_EQ(0, self->calls + ended(self->op.counter));
}

static void free_and_go_on(int status, void *arg)
{
	FIXTURE_DATA(completion) *self = arg;

	CHECK_EQ(status, memtug_request_status(self->request));
	CHECK_EQ(++self->calls, ended(self->op.counter));
	memtug_request_free(self->request);
	if (self->calls < 5000)
		MUST(stream_post(self->peer, 8, &self->op, &self->request));
}

TEST_F(completion, a_callback_may_free_its_request_and_start_the_next)
{
	self->op.done = free_and_go_on;
	ASSERT_EQ(0, stream_post(self->peer, 8, &self->op, &self->request));
	WAIT_UNTIL(self->calls == 5000 && self->b->received == 5000);
	EXPECT_EQ(0, peer_info(self->peer).pending);
}

TEST_HARNESS_MAIN
