// SPDX-License-Identifier: GPL-2.0
/* Active and tagged messages through a conduit. */
#include <poll.h>

#include "pair.h"
#include "tag_op.h"

PROVIDER_FIXTURE(message)

/* Both sides of what is injected, of a frame, of eager_threshold and of rma_threshold. */
static const uint64_t lengths[] = {
	0,	 1,	24,	  32,	 33,	 1000,		16336,
	16344,	 16345, 32 * KIB, 32769, 100000, 128 * KIB - 1, 128 * KIB,
	MIB + 1, 8,	NOISE_MAX
};

TEST_F(message, active_messages_of_every_length_arrive_in_order)
{
	struct memtug_conduit *conduit;

	START_PAIR("");
	EXPECT_EQ(-ENOTCONN, memtug_peer_conduit(self->peer, &conduit));
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		stream_send(self->peer, lengths[i]);
	ASSERT_EQ(0, flush(self->peer));
	WAIT_UNTIL(self->b->received == ARRAY_SIZE(lengths));
	node_deliver(self->b, self->a, 200000);
	ASSERT_EQ(0, memtug_peer_conduit(self->peer, &conduit));
	EXPECT_STREQ(variant->provider, transport_of(self->a, conduit).provider);
	EXPECT_EQ(MEMTUG_PEER_CONNECTED, peer_info(self->peer).flags);
	EXPECT_EQ(1, conduit_info(self->a, conduit).peers);
	EXPECT_EQ(128 * KIB + MIB + 1 + NOISE_MAX, conduit_info(self->b, NULL).rma_bytes);
}

TEST_F(message, a_record_may_be_longer_than_a_frame_and_than_the_window)
{
	START_PAIR("eager_threshold=2M conduit_window=4K");
	connected(self->a, self->b);
	for (int i = 0; i < 3; i++)
		WAIT_UNTIL(!stream_build(self->peer, 2 * MIB - i));
	WAIT_UNTIL(self->b->received == 3);
	EXPECT_EQ(3, conduit_info(self->b, NULL).received);
	EXPECT_EQ(0, conduit_info(self->b, NULL).rma_bytes);
}

static void send_tagged(struct node *node, void *to)
{
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		const struct memtug_op op = { .size = sizeof(op),
					      .flags = MEMTUG_OP_IMMEDIATE,
					      .immediate = ~i };

		MUST(memtug_tag_send(peer_of(node, to), i, noise(i), lengths[i], &op, NULL));
	}
}

/* Half the buffers are split in two, which RMA leaves to records. */
static void receive_tagged(struct node *node, size_t i)
{
	struct memtug_envelope envelope = { .size = sizeof(envelope) };
	const struct memtug_op op = { .size = sizeof(op), .envelope = &envelope };
	uint64_t first = i % 2 ? lengths[i] / 2 : lengths[i];
	char *buffer = scratch(lengths[i] + 1);
	const struct iovec iov[] = { { buffer, first }, { buffer + first, lengths[i] - first } };
	struct memtug_request *request;

	MUST(memtug_tag_receive_vector(node->endpoint, NULL, i, 0, iov, 2, &op, &request));
	MUST(finish(request));
	CHECK(same(noise(i), buffer, lengths[i]) && !buffer[lengths[i]]);
	CHECK(envelope.length == lengths[i] && envelope.immediate == ~i);
}

TEST_F(message, tagged_messages_are_received_in_any_order_even_past_the_bound)
{
	START_PAIR("unexpected_limit=16K");
	connected(self->a, self->b);
	node_call(self->b, send_tagged, self->a);
	for (size_t i = ARRAY_SIZE(lengths); i--;)
		receive_tagged(self->a, i);
	node_flush(self->b);
	EXPECT_EQ(MIB + 1 + NOISE_MAX, conduit_info(self->a, NULL).rma_bytes);
}

TEST_F(message, either_side_of_a_tagged_message_may_be_strided)
{
	START_PAIR("");
	connected(self->a, self->b);
	for (uint64_t length = 96; length < MIB; length *= 50)
		for (unsigned int sides = 1; sides < 4; sides++) {
			struct tag_op *send = SEND(self->b, self->a, .length = length,
						   .block = sides & 1 ? 24 : 0);

			ASSERT_EQ(0, outcome(RECEIVE(self->a, .length = length,
						     .block = sides & 2 ? 32 : 0)));
			ASSERT_EQ(0, outcome(send));
		}
}

static void take_all_tagged(struct node *node, void *count)
{
	char buffer[1000];

	for (uint64_t i = 0; i < *(uint64_t *)count; i++)
		MUST(memtug_tag_receive_wait(node->endpoint, NULL, 1, 0, buffer, sizeof(buffer),
					     NULL, PATIENCE_MS, NULL));
}

static bool send_until_throttled(struct memtug_peer *peer, uint64_t *count)
{
	int result = memtug_tag_try_send(peer, 1, noise(0), 1000, NULL);

	*count += !result;
	return result == -ENOBUFS;
}

TEST_F(message, a_receiver_past_its_bound_throttles_the_sender_and_lets_go_again)
{
	uint64_t *count = shared(sizeof(*count));

	START_PAIR("unexpected_limit=16K");
	WAIT_UNTIL(send_until_throttled(self->peer, count));
	node_call(self->b, take_all_tagged, count);
	WAIT_UNTIL(!memtug_tag_try_send(self->peer, 1, "", 1, NULL));
}

static void send_long(struct node *node, void *to)
{
	MUST(memtug_tag_send_wait(peer_of(node, to), 1, noise(1), MIB, NULL, PATIENCE_MS, NULL));
}

TEST_F(message, a_long_message_is_truncated_to_its_receive)
{
	char *buffer = scratch(MIB);

	START_PAIR("");
	connected(self->a, self->b);
	node_post(self->b, send_long, self->a);
	EXPECT_EQ(-EMSGSIZE, memtug_tag_receive_wait(self->a->endpoint, self->peer, 1, 0, buffer,
						     300001, NULL, PATIENCE_MS, NULL));
	EXPECT_TRUE(same(noise(1), buffer, 300001));
	EXPECT_TRUE(all_zero(buffer + 300001, MIB - 300001));
	node_wait(self->b);
}

static void receive_noise(struct node *node, void *arg)
{
	char *buffer = scratch(MIB);

	MUST(memtug_tag_receive_wait(node->endpoint, NULL, 1, 0, buffer, MIB, NULL, PATIENCE_MS,
				     NULL));
	CHECK(same(noise(1), buffer, MIB));
}

TEST_F(message, an_interrupt_takes_a_buffer_back_from_rdma_while_the_receiver_computes)
{
	void *data;
	char byte;

	START_PAIR("");
	/* Its registration is cached, so only the revocation keeps the receiver from reading it. */
	MUST(memtug_memory_alloc(self->a->endpoint, MIB, NULL, &data));
	memcpy(data, noise(1), MIB);
	connected(self->a, self->b);
	node_pause(self->b);
	memtug_endpoint_interrupt(self->a->endpoint);
	EXPECT_EQ(-EINTR, memtug_tag_send_receive(self->peer, 1, data, MIB, self->peer, 2, 0, &byte,
						  1, NULL, MEMTUG_FOREVER));
	EXPECT_EQ(1, conduit_info(self->a, NULL).registrations);
	memset(data, 0, MIB);
	self->b->paused = false;
	node_call(self->b, receive_noise, NULL);
	EXPECT_EQ(0, flush(self->peer));
	EXPECT_EQ(0, conduit_info(self->b, NULL).rma_bytes);

	ASSERT_EQ(0, memtug_tag_send(self->peer, 1, noise(1), MIB, NULL, NULL));
	node_call(self->b, receive_noise, NULL);
	EXPECT_EQ(MIB, conduit_info(self->b, NULL).rma_bytes);
}

TEST_F(message, the_window_holds_a_sender_back_until_the_receiver_reads)
{
	uint64_t count;

	START_PAIR("conduit_window=64K");
	connected(self->a, self->b);
	node_pause(self->b);
	/* The receiver's async thread takes all this in, and acknowledges it. */
	for (int round = 0; round < 3; round++) {
		stream_fill(self->peer, 896);
		ASSERT_EQ(0, flush(self->peer));
	}
	WAIT_UNTIL((stream_fill(self->peer, 896), count = stream_sent(self->peer)) >= 64);
	EXPECT_EQ(64, count);
	EXPECT_EQ(0, self->b->received);
	self->b->paused = false;
	node_send(self->a, self->b, 5000, 896);
	WAIT_UNTIL(self->b->received == 5064);
}

static void send_later(struct node *node, void *to)
{
	usleep(100000);
	stream_send(peer_of(node, to), 8);
}

static long times_run(void)
{
	return proc_number("/proc/thread-self/status", "voluntary_ctxt_switches");
}

TEST_F(message, a_wait_sleeps_and_is_woken_by_another_node)
{
	long before;

	START_PAIR("");
	node_deliver(self->b, self->a, 8);
	before = times_run();
	node_post(self->b, send_later, self->a);
	while (self->a->received < 2)
		ASSERT_EQ(0, memtug_endpoint_wait(self->a->endpoint, PATIENCE_MS));
	EXPECT_LT(before, times_run());
	/* The other provider gives no descriptor, so it is polled once a millisecond. */
	if (!strcmp(variant->provider, "tcp;ofi_rxm"))
		EXPECT_GT(before + 50, times_run());
	node_wait(self->b);
}

#define THREAD_IO "/proc/thread-self/io"

/* Sockets are written by send(), which this does not count. */
static long writes_for_a_run_of_messages(struct node *from, struct node *to)
{
	long before = proc_number(THREAD_IO, "syscw");

	for (int i = 0; i < 32; i++) {
		uint64_t received = LOAD(to->received);

		stream_send(peer_of(from, to), 1000);
		MUST(memtug_endpoint_progress(from->endpoint));
		WAIT_WITH(MUST(memtug_endpoint_progress(from->endpoint)),
			  LOAD(to->received) > received);
	}
	return proc_number(THREAD_IO, "syscw") - before;
}

TEST_F(message, a_conduit_that_is_polled_stops_signalling_its_completions)
{
	SKIP_IF(access(THREAD_IO, R_OK) ? "the kernel does not count system calls" : NULL);
	START_PAIR("");
	connected(self->a, self->b);
	/* After a pause, the library's thread would make the conduit ready for a sleep again. */
	WAIT_WITH((void)0, writes_for_a_run_of_messages(self->a, self->b) < 4);
}

/* Housekeeping makes the descriptor readable once a second, which is too seldom for so many. */
TEST_F(message, the_descriptor_shows_messages_from_another_node)
{
	struct pollfd watch = { .events = POLLIN };
	int64_t end = now_ms() + PATIENCE_MS;

	START_PAIR("");
	watch.fd = MUST(memtug_endpoint_fd(self->a->endpoint));
	self->a->paused = true;
	for (uint64_t i = 1; i <= 2 * PATIENCE_MS / 1000; i++) {
		WAIT_UNTIL(!memtug_endpoint_arm(self->a->endpoint));
		node_send(self->b, self->a, 1, 8);
		while (self->a->received < i) {
			ASSERT_EQ(1, poll(&watch, 1, PATIENCE_MS));
			do
				MUST(memtug_endpoint_progress(self->a->endpoint));
			while (memtug_endpoint_arm(self->a->endpoint));
		}
		ASSERT_GT(end, now_ms());
	}
}

TEST_HARNESS_MAIN
