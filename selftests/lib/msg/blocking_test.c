// SPDX-License-Identifier: GPL-2.0
/* Tagged calls that block, and what is left when their time is up. */
#include <sys/time.h>

#include "harness.h"

FIXTURE(blocking)
{
	struct node *child, *node;
	struct memtug_peer *peer;
	unsigned char *buffer;
	struct memtug_request *request;
};

/* On the copy path a long message needs both sides, so either can hold it up. */
FIXTURE_SETUP(blocking)
{
	test_begin();
	self->child = node_spawn("paths=copy");
	self->node = node_open("paths=copy");
	self->peer = connected(self->node, self->child);
	self->buffer = scratch(MIB);
}

CHECKED_TEARDOWN(blocking)

static int send_within(FIXTURE_DATA(blocking) *self, uint64_t length, int timeout_ms,
		       struct memtug_request **request)
{
	return memtug_tag_send_wait(self->peer, 0, tag_op_payload(0, length, 0), length, NULL,
				    timeout_ms, request);
}

static int receive_within(FIXTURE_DATA(blocking) *self, uint64_t room, int timeout_ms,
			  struct memtug_request **request)
{
	return memtug_tag_receive_wait(self->node->endpoint, self->peer, 0, 0, self->buffer, room,
				       NULL, timeout_ms, request);
}

static void echo(struct node *node, void *count)
{
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found };
	void *buffer = scratch(MIB);

	for (intptr_t i = 0; i < (intptr_t)count; i++) {
		MUST(memtug_tag_receive_wait(node->endpoint, NULL, 0, ANY_TAG, buffer, MIB, &op,
					     MEMTUG_FOREVER, NULL));
		MUST(memtug_tag_send_wait(found.peer, found.tag, buffer, found.length, NULL,
					  MEMTUG_FOREVER, NULL));
		memset(buffer, 0, found.length);
	}
}

TEST_F(blocking, the_short_receive_returns_the_length)
{
	static const int64_t lengths[] = { 0, 1, 5000, MIB };

	node_post(self->child, echo, (void *)(ARRAY_SIZE(lengths) + 1));
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		const void *data = tag_op_payload(0, lengths[i], i);

		MUST(memtug_send(self->peer, i, data, lengths[i]));
		ASSERT_EQ(lengths[i], memtug_receive(self->peer, i, self->buffer, MIB));
		ASSERT_EQ(0, memcmp(data, self->buffer, lengths[i]));
	}
	MUST(memtug_send(self->peer, 9, "too long", 8));
	ASSERT_EQ(-EMSGSIZE, memtug_receive(self->peer, 9, self->buffer, 3));
	ASSERT_EQ(0, memcmp("too", self->buffer, 3));
	ASSERT_EQ(-EINVAL, memtug_receive(NULL, 9, self->buffer, 3));
	ASSERT_EQ(-EINVAL, memtug_send(NULL, 9, self->buffer, 3));
}

TEST_F(blocking, calls_return_how_the_operation_ended)
{
	node_post(self->child, echo, (void *)8);
	for_each_size(size) {
		for (uint64_t room = size - 1; room <= size; room++) {
			ASSERT_EQ(0, send_within(self, size, PATIENCE_MS, &self->request));
			EXPECT_EQ(room < size ? -EMSGSIZE : 0,
				  receive_within(self, room, PATIENCE_MS, &self->request));
			EXPECT_TRUE(same(tag_op_payload(0, size, 0), self->buffer, room));
			EXPECT_EQ(NULL, self->request);
		}
	}
}

TEST_F(blocking, a_receive_that_times_out_is_withdrawn_and_not_before_its_time)
{
	int64_t start = now_us();

	EXPECT_EQ(-ETIMEDOUT, receive_within(self, 8, 30, &self->request));
	EXPECT_GE(now_us() - start, 30000);
	EXPECT_EQ(-ETIMEDOUT, receive_within(self, 8, 0, NULL));
	EXPECT_EQ(NULL, self->request);
	SEND(self->child, self->node, .length = 8);
	settle(self->child, self->node);
	EXPECT_TRUE(all_zero(self->buffer, 8));
	EXPECT_EQ(0, receive_within(self, 8, 0, NULL));
	node_flush(self->node);
}

TEST_F(blocking, a_queued_send_that_times_out_is_never_sent)
{
	struct tag_op *receive = RECEIVE(self->child, .length = MIB);

	node_stop(self->child);
	while (stream_fill(self->peer, 8))
		tick_for(1);
	for_each_size(size) {
		EXPECT_EQ(-ETIMEDOUT, send_within(self, size, 2, &self->request));
		EXPECT_EQ(-ETIMEDOUT, send_within(self, size, 0, NULL));
	}
	node_continue(self->child);
	EXPECT_TRUE(lingers(receive, self->node));
	node_flush(self->node);
}

TEST_F(blocking, a_rendezvous_send_that_times_out_is_withdrawn_or_handed_back)
{
	struct tag_op *receive;

	EXPECT_EQ(-ETIMEDOUT, send_within(self, MIB, 5, NULL));
	receive = RECEIVE(self->child, .length = MIB);
	EXPECT_TRUE(lingers(receive, self->node));

	node_stop(self->child);
	ASSERT_EQ(-EINPROGRESS, send_within(self, MIB, 5, &self->request));
	EXPECT_EQ(-EINPROGRESS, memtug_request_status(self->request));
	node_continue(self->child);
	EXPECT_EQ(0, finish(self->request));
	EXPECT_EQ(0, outcome(receive));
}

TEST_F(blocking, a_send_that_is_handed_back_goes_on)
{
	node_stop(self->child);
	ASSERT_EQ(-EINPROGRESS, send_within(self, MIB, 1, &self->request));
	node_continue(self->child);
	settle(self->node, self->child);
	ASSERT_EQ(-EINPROGRESS, memtug_request_status(self->request));
	EXPECT_EQ(0, outcome(RECEIVE(self->child, .length = MIB)));
	EXPECT_EQ(0, finish(self->request));
}

static void dawdle(struct node *node, void *arg)
{
	usleep(50000);
}

TEST_F(blocking, a_receive_that_has_matched_is_handed_back_or_waited_for)
{
	for (int i = 0; i < 2; i++)
		SEND(self->child, self->node, .length = MIB);
	settle(self->child, self->node);
	node_stop(self->child);
	ASSERT_EQ(-EINPROGRESS, receive_within(self, MIB, 5, &self->request));
	node_continue(self->child);
	EXPECT_EQ(0, finish(self->request));
	EXPECT_TRUE(same(tag_op_payload(0, MIB, 0), self->buffer, MIB));

	memset(self->buffer, 0, MIB);
	node_post(self->child, dawdle, NULL);
	EXPECT_EQ(0, receive_within(self, MIB, 0, NULL));
	EXPECT_TRUE(same(tag_op_payload(0, MIB, 0), self->buffer, MIB));
}

TEST_F(blocking, a_stopped_peer_cannot_keep_a_send_that_has_no_request)
{
	unsigned char *data = memcpy(self->buffer, tag_op_payload(0, MIB, 0), MIB);
	struct tag_op *receive = RECEIVE(self->child, .length = MIB);

	node_stop(self->child);
	ASSERT_EQ(-EINPROGRESS, memtug_tag_send_wait(self->peer, 0, data, MIB, NULL, 1, NULL));
	memset(data, 0, MIB);
	node_continue(self->child);
	EXPECT_EQ(0, flush(self->peer));
	EXPECT_EQ(0, outcome(receive));
}

TEST_F(blocking, nor_a_receive_and_the_message_is_there_for_the_next)
{
	struct tag_op *send = SEND(self->child, self->node, .length = MIB);

	settle(self->child, self->node);
	node_stop(self->child);
	ASSERT_EQ(-ETIMEDOUT, receive_within(self, MIB, 1, NULL));
	node_continue(self->child);
	settle(self->child, self->node);
	EXPECT_TRUE(all_zero(self->buffer, MIB));
	EXPECT_EQ(0, outcome(RECEIVE(self->node, .length = MIB)));
	EXPECT_EQ(0, outcome(send));
}

static void swap_each_size(struct node *node, void *other)
{
	struct memtug_peer *peer = peer_of(node, other);
	void *buffer = scratch(MIB);

	for_each_size(size) {
		MUST(memtug_tag_send_receive(peer, size, tag_op_payload(size, size, 0), size, peer,
					     size, 0, buffer, MIB, NULL, PATIENCE_MS));
		CHECK(same(tag_op_payload(size, size, 0), buffer, size));
	}
}

TEST_F(blocking, two_sides_or_one_that_send_and_receive_at_once_do_not_deadlock)
{
	node_post(self->child, swap_each_size, self->node);
	swap_each_size(self->node, self->child);
	node_wait(self->child);
	swap_each_size(self->node, self->node);
}

TEST_F(blocking, a_send_to_oneself_finishes_or_fails)
{
	struct memtug_op sync = { .size = sizeof(sync), .flags = MEMTUG_OP_SYNC };

	self->peer = peer_of(self->node, self->node);
	for_each_size(size) {
		ASSERT_EQ(0, send_within(self, size, MEMTUG_FOREVER, NULL));
		EXPECT_EQ(0, outcome(RECEIVE(self->node, .length = size)));
	}
	EXPECT_EQ(-EDEADLK,
		  memtug_tag_send_wait(self->peer, 0, "", 1, &sync, MEMTUG_FOREVER, NULL));
	settle(self->node, self->node);
	EXPECT_FALSE(holds(self->node, 0, ANY_TAG));
}

TEST_F(blocking, no_flush_waits_for_a_send_to_oneself_that_has_returned)
{
	self->peer = peer_of(self->node, self->node);
	ASSERT_EQ(0, send_within(self, MIB, MEMTUG_FOREVER, NULL));
	EXPECT_EQ(0, memtug_peer_flush(self->peer, 0));
	EXPECT_EQ(0, memtug_endpoint_flush(self->node->endpoint, 0));
	EXPECT_EQ(0, outcome(RECEIVE(self->node, .length = MIB)));
	node_flush(self->node);
	SEND(self->node, self->node, .length = MIB);
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 0));
}

TEST_F(blocking, a_synchronous_send_to_oneself_finds_its_receive_behind_a_long_queue)
{
	struct memtug_op sync = { .size = sizeof(sync), .flags = MEMTUG_OP_SYNC };
	struct memtug_peer *own = peer_of(self->node, self->node);
	struct tag_op *receive = RECEIVE(self->node, .length = 8);

	for (int i = 0; i < 10000; i++)
		MUST(memtug_tag_send(own, 1, NULL, 0, NULL, NULL));
	ASSERT_EQ(0, memtug_tag_send_wait(own, 0, tag_op_payload(0, 8, 0), 8, &sync, MEMTUG_FOREVER,
					  NULL));
	EXPECT_EQ(0, outcome(receive));
}

TEST_F(blocking, a_send_and_receive_that_is_short_of_requests_takes_no_message)
{
	struct node *node = node_open("max_requests=2");

	SEND(self->node, node, .length = 8);
	WAIT_UNTIL(holds(node, 0, 0));
	RECEIVE(node, .tag = 1);
	EXPECT_EQ(-EAGAIN, memtug_tag_send_receive(peer_of(node, self->node), 0, "", 1, NULL, 0, 0,
						   self->buffer, 8, NULL, PATIENCE_MS));
	EXPECT_TRUE(holds(node, 0, 0));
}

TEST_F(blocking, an_interrupt_that_is_too_late_for_one_call_ends_the_next)
{
	int result;

	SEND(self->child, self->node, .length = MIB);
	settle(self->child, self->node);
	memtug_endpoint_interrupt(self->node->endpoint);
	result = receive_within(self, MIB, PATIENCE_MS, NULL);
	EXPECT_EQ(-EINTR, result ?: receive_within(self, 8, 1000, NULL));
}

TEST_F(blocking, the_peers_death_ends_either_call)
{
	node_end_soon(self->child, END_BY_SIGKILL);
	EXPECT_EQ(-ECONNRESET, send_within(self, MIB, MEMTUG_FOREVER, NULL));
	node_reap(self->child);

	self->child = node_spawn("");
	self->peer = connected(self->node, self->child);
	node_end_soon(self->child, END_BY_SIGKILL);
	EXPECT_EQ(-ECONNRESET, receive_within(self, MIB, MEMTUG_FOREVER, NULL));
	node_reap(self->child);
	node_flush(self->node);
}

static void try_to_block(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	FIXTURE_DATA(blocking) *self = arg;
	struct memtug_endpoint *endpoint = self->node->endpoint;
	uint64_t word = 0, value = 0;

	CHECK_EQ(-EDEADLK, send_within(self, MIB, MEMTUG_FOREVER, NULL));
	CHECK_EQ(-EDEADLK, receive_within(self, 8, MEMTUG_FOREVER, NULL));
	CHECK_EQ(-EDEADLK, memtug_tag_probe(endpoint, NULL, 0, 0, NULL, MEMTUG_FOREVER, NULL));
	CHECK_EQ(-EDEADLK, memtug_endpoint_wait(endpoint, MEMTUG_FOREVER));
	CHECK_EQ(-EDEADLK, memtug_endpoint_arm(endpoint));
	CHECK_EQ(-EDEADLK, memtug_word_wait(endpoint, &word, 8, &value, MEMTUG_FOREVER));
	word = 1;
	CHECK_EQ(0, memtug_word_wait(endpoint, &word, 8, &value, MEMTUG_FOREVER));
	CHECK_EQ(0, memtug_tag_probe(endpoint, NULL, 1, 0, NULL, MEMTUG_FOREVER, NULL));
	MUST(memtug_tag_receive(endpoint, peer, 1, 0, self->buffer, MIB, NULL, &self->request));
}

static void call_handler(struct node *node, void *to)
{
	MUST(memtug_am_send(peer_of(node, to), 0, NULL, 0, NULL, NULL));
}

TEST_F(blocking, a_handler_may_probe_and_receive_but_not_wait)
{
	struct tag_op *stray = RECEIVE(self->child, .length = MIB);

	ASSERT_EQ(0, memtug_am_set_handler(self->node->endpoint, 0, try_to_block, self));
	SEND(self->child, self->node, .tag = 1, .length = MIB);
	node_call(self->child, call_handler, self->node);
	WAIT_UNTIL(self->request);
	EXPECT_EQ(0, finish(self->request));
	EXPECT_TRUE(same(tag_op_payload(1, MIB, 0), self->buffer, MIB));
	SEND(self->child, self->node, .length = 8);
	EXPECT_TRUE(lingers(stray, self->node));
	EXPECT_TRUE(holds(self->node, 0, 0));
}

static void take_signal(int number)
{
}

TEST_F(blocking, restarting_signals_neither_cut_a_call_short_nor_make_it_endless)
{
	struct sigaction action = { .sa_handler = take_signal, .sa_flags = SA_RESTART };
	struct itimerval often = { { 0, 2000 }, { 0, 2000 } }, never = {};
	int64_t start = now_us();

	SYS(sigaction(SIGALRM, &action, NULL));
	SYS(setitimer(ITIMER_REAL, &often, NULL));
	EXPECT_EQ(-ETIMEDOUT, receive_within(self, 8, 30, NULL));
	EXPECT_EQ(-ETIMEDOUT, memtug_tag_probe(self->node->endpoint, NULL, 0, 0, NULL, 30, NULL));
	EXPECT_GE(now_us() - start, 60000);
	WAIT_UNTIL(memtug_endpoint_wait(self->node->endpoint, 30) == -ETIMEDOUT);
	SYS(setitimer(ITIMER_REAL, &never, NULL));
}

static void send_another(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	MUST(memtug_am_send(peer, 0, NULL, 0, NULL, NULL));
}

TEST_F(blocking, other_traffic_does_not_make_a_call_endless)
{
	ASSERT_EQ(0, memtug_am_set_handler(self->node->endpoint, 0, send_another, NULL));
	call_handler(self->node, self->node);
	EXPECT_EQ(-ETIMEDOUT, receive_within(self, 8, 10, NULL));
	EXPECT_EQ(-ETIMEDOUT, memtug_tag_probe(self->node->endpoint, NULL, 0, 0, NULL, 10, NULL));
}

TEST_HARNESS_MAIN
