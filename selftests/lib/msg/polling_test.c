// SPDX-License-Identifier: GPL-2.0
/* Tagged messages for a program that polls in a loop of its own, or does not poll at all. */
#include "harness.h"

#define WARM 40 /* messages that earn a fast box */

FIXTURE(polling)
{
	struct node *from, *to;
};

FIXTURE_VARIANT(polling)
{
	unsigned int flags;
	int spin;
};

FIXTURE_VARIANT_ADD(polling, plain){ 0, false };
FIXTURE_VARIANT_ADD(polling, spinning){ 0, true };
FIXTURE_VARIANT_ADD(polling, shared){ MEMTUG_ENDPOINT_NO_CANCEL, false };
FIXTURE_VARIANT_ADD(polling, shared_spinning){ MEMTUG_ENDPOINT_NO_CANCEL, true };

FIXTURE_SETUP(polling)
{
	test_begin();
	self->from = node_with(node_local(), variant->flags, "");
	self->to = node_with(node_local(), variant->flags, "");
}

CHECKED_TEARDOWN(polling)

static void poll_both(FIXTURE_DATA(polling) *self, int spin)
{
	CHECK(memtug_endpoint_poll(self->from->endpoint, spin) >= 0);
	CHECK(memtug_endpoint_poll(self->to->endpoint, spin) >= 0);
}

TEST_F(polling, polls_alone_connect_deliver_and_see_a_peer_go)
{
	for (int round = 0; round < WARM / 4; round++) {
		for_each_size(size) {
			struct tag_op *receive = RECEIVE(self->to, .length = size);
			struct tag_op *send = SEND(self->from, self->to, .length = size);

			WAIT_WITH(poll_both(self, variant->spin),
				  receive->status != -EINPROGRESS && send->status != -EINPROGRESS);
			ASSERT_EQ(0, receive->status | send->status);
		}
	}
	peer_of(self->to, self->from);
	node_close(self->from);
	WAIT_WITH(memtug_endpoint_poll(self->to->endpoint, variant->spin),
		  memtug_peer_status(peer_of(self->to, self->from)) == -ECONNRESET);
	EXPECT_EQ(-EINVAL, memtug_endpoint_poll(NULL, variant->spin));
}

TEST_F(polling, a_try_takes_only_the_message_that_a_receive_would)
{
	struct memtug_peer *peer = connected(self->from, self->to);
	int taken = 0;

	for (uint64_t i = 0; i < WARM; i++) {
		struct memtug_endpoint *to = self->to->endpoint;
		uint64_t value = UINT64_MAX;

		MUST(memtug_tag_try_send(peer, i, &i, sizeof(i), NULL));
		EXPECT_EQ(-EAGAIN, memtug_tag_try_receive(to, NULL, i + 1, 0, &value, 8, NULL));
		EXPECT_EQ(-EAGAIN, memtug_tag_try_receive(to, NULL, i, 0, &value, 7, NULL));
		EXPECT_EQ(UINT64_MAX, value);
		if (memtug_tag_try_receive(to, NULL, i, 0, &value, 8, NULL))
			MUST(memtug_tag_receive_wait(to, NULL, i, 0, &value, 8, NULL,
						     MEMTUG_FOREVER, NULL));
		else
			taken++;
		EXPECT_EQ(i, value);
	}
	settle(self->from, self->to);
	MUST(memtug_tag_try_send(peer, 0, NULL, 0, NULL));
	settle(self->from, self->to);
	taken += !memtug_tag_try_receive(self->to->endpoint, NULL, 0, 0, NULL, 0, NULL);
	EXPECT_TRUE(taken || variant->flags);
}

/* They are far more than the ring and the fragments hold. */
TEST_F(polling, background_sends_arrive_while_their_sender_makes_no_progress)
{
	struct tag_op *sends[12];

	SKIP_IF(cma_skip_reason());
	for (int i = 0; i < WARM; i++)
		node_tell(self->from, self->to, 8, FROM_MALLOC);
	for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
		sends[i] = SEND(self->from, self->to, .tag = i, .length = 200 * KIB,
				.flags = MEMTUG_OP_BACKGROUND);
	node_pause(self->from);
	for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
		EXPECT_EQ(0, outcome(RECEIVE(self->to, .tag = i, .length = 200 * KIB)));
	self->from->paused = false;
	for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
		EXPECT_EQ(0, outcome(sends[i]));
}

/* Short messages move the point in the ring at which a long one finds it nearly full. */
TEST_F(polling, a_stream_of_background_sends_arrives_wherever_the_ring_ends)
{
	SKIP_IF(cma_skip_reason());
	for (int i = 0; i < WARM; i++)
		node_tell(self->from, self->to, 8, FROM_MALLOC);
	for (uint64_t length = 20 * KIB; length < 60 * KIB; length += 499) {
		struct tag_op *sends[16];

		for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
			sends[i] = SEND(self->from, self->to, .tag = i,
					.length = i < 7 ? 7 * KIB + length % 1000 * 8 : length,
					.flags = MEMTUG_OP_BACKGROUND);
		node_pause(self->from);
		for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
			ASSERT_EQ(0, outcome(RECEIVE(self->to, .tag = i, .length = 60 * KIB)));
		self->from->paused = false;
		for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
			EXPECT_EQ(0, outcome(sends[i]));
	}
}

/* Where the pipeline wins, the receiver lets its sender go without a rendezvous. */
TEST_F(polling, long_sends_still_need_no_sender_and_synchronous_ones_a_receive)
{
	SKIP_IF(cma_skip_reason());
	for (int round = 0; round < 4; round++) {
		struct tag_op *sends[3];

		for (int i = 0; i < 5; i++) {
			struct tag_op *receive = RECEIVE(self->to, .length = 256 * KIB);

			ASSERT_EQ(0, outcome(SEND(self->from, self->to, .length = 256 * KIB)) ?:
					     outcome(receive));
		}
		for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
			sends[i] = SEND(self->from, self->to, .tag = i,
					.length = i ? MIB : 256 * KIB,
					.flags = i ? 0 : MEMTUG_OP_SYNC);
		EXPECT_EQ(-EINPROGRESS, sends[0]->status);
		node_pause(self->from);
		for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
			ASSERT_EQ(0, outcome(RECEIVE(self->to, .tag = i, .length = MIB)));
		self->from->paused = false;
		for (size_t i = 0; i < ARRAY_SIZE(sends); i++)
			EXPECT_EQ(0, outcome(sends[i]));
	}
}

TEST_HARNESS_MAIN
