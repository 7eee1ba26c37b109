// SPDX-License-Identifier: GPL-2.0
/* Looking at tagged messages, claiming them, and cancelling sends and receives. */
#include "harness.h"

PAIR_FIXTURE(probe)

TEST_F(probe, describes_the_message_and_leaves_it)
{
	struct memtug_peer *source = peer_of(self->to, self->from);
	struct memtug_envelope found = { .size = sizeof(found) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &found, .space = 3 };

	for_each_size(size) {
		SEND(self->from, self->to, .tag = 0x51, .length = size, .immediate = 7, .space = 3);
		settle(self->from, self->to);
		EXPECT_FALSE(holds(self->to, 0, ANY_TAG));
		EXPECT_EQ(-ETIMEDOUT,
			  memtug_tag_probe(self->to->endpoint, peer_of(self->to, self->to), 0x51, 0,
					   &op, 0, NULL));
		for (int i = 0; i < 2; i++) {
			found = (struct memtug_envelope){ .size = sizeof(found), .received = 1 };
			ASSERT_EQ(0, memtug_tag_probe(self->to->endpoint, i ? source : NULL, 0x5f,
						      0xf, &op, 0, NULL));
			EXPECT_TRUE(found.peer == source && found.tag == 0x51);
			EXPECT_TRUE(found.length == size && found.received == 0);
			EXPECT_TRUE(found.immediate == 7 &&
				    found.flags == MEMTUG_ENVELOPE_IMMEDIATE);
		}
		EXPECT_EQ(7,
			  immediate_of(RECEIVE(self->to, .tag = 0x51, .length = size, .space = 3)));
		EXPECT_EQ(-ETIMEDOUT,
			  memtug_tag_probe(self->to->endpoint, NULL, 0, ANY_TAG, &op, 1, NULL));
	}
}

TEST_F(probe, does_not_see_a_message_that_has_matched)
{
	struct tag_op *receive = RECEIVE(self->to, .length = MIB);

	SEND(self->from, self->to, .length = MIB);
	WAIT_UNTIL(holds(self->to, 0, ANY_TAG) || receive->status != -EINPROGRESS);
	EXPECT_EQ(0, receive->status);
}

static void send_late(struct node *node, void *to)
{
	usleep(20000);
	SEND(node, to, .tag = 1);
	usleep(20000);
	SEND(node, to, .tag = 2, .length = 8);
}

TEST_F(probe, waits_past_messages_that_do_not_match)
{
	struct memtug_claim *claim;

	node_post(node_spawn(""), send_late, self->to);
	ASSERT_EQ(0, memtug_tag_probe(self->to->endpoint, NULL, 2, 0, NULL, PATIENCE_MS, &claim));
	EXPECT_EQ(0, outcome(RECEIVE(self->to, .claim = claim, .length = 8)));
	EXPECT_TRUE(holds(self->to, 1, 0));
}

TEST_F(probe, a_claimed_message_matches_nothing_else)
{
	for_each_size(size) {
		struct memtug_claim *claims[2];
		struct tag_op *receive;

		for (int i = 0; i < 2; i++) {
			SEND(self->from, self->to, .length = size, .immediate = i + 1);
			claims[i] = claim_next(self->to, 0, 0);
		}
		EXPECT_FALSE(holds(self->to, 0, ANY_TAG));
		receive = RECEIVE(self->to, .ignore = ANY_TAG, .length = size);
		EXPECT_TRUE(lingers(receive, self->from));
		SEND(self->from, self->to, .length = size, .immediate = 3);
		EXPECT_EQ(3, immediate_of(receive));
		EXPECT_EQ(2, immediate_of(RECEIVE(self->to, .claim = claims[1], .length = size,
						  .pieces = 5)));
		EXPECT_EQ(-EMSGSIZE,
			  outcome(RECEIVE(self->to, .claim = claims[0], .length = size - 1)));
	}
}

TEST_F(probe, a_claimed_message_can_be_dropped_and_its_send_succeeds)
{
	for_each_size(size) {
		for (unsigned int sync = 0; sync < 2; sync++) {
			struct tag_op *send = SEND(self->from, self->to, .length = size,
						   .flags = sync * MEMTUG_OP_SYNC);

			ASSERT_EQ(0, memtug_claim_receive(claim_next(self->to, 0, 0), NULL, 0, NULL,
							  NULL));
			EXPECT_EQ(0, outcome(send));
		}
	}
	EXPECT_FALSE(holds(self->to, 0, ANY_TAG));
	node_flush(self->to);
}

TEST_F(probe, a_claim_survives_a_call_that_is_refused)
{
	struct node *to = node_open("max_requests=1");
	struct tag_op *blocker = RECEIVE(to, .tag = 1);
	struct memtug_request *request;
	struct memtug_claim *claim;
	char buffer[8];

	SEND(self->from, to, .length = 8);
	claim = claim_next(to, 0, 0);
	EXPECT_EQ(-EAGAIN, memtug_claim_receive(claim, buffer, 8, NULL, &request));
	ASSERT_EQ(0, tag_op_cancel(blocker));
	EXPECT_EQ(-ECANCELED, outcome(blocker));
	EXPECT_EQ(-EINVAL, memtug_claim_receive(claim, buffer, 8, NULL, NULL));
	EXPECT_EQ(-EFAULT, memtug_claim_receive(claim, NULL, 8, NULL, &request));
	EXPECT_EQ(-EOVERFLOW, memtug_claim_receive(claim, buffer, UINT64_MAX, NULL, &request));
	EXPECT_EQ(-EFAULT, memtug_claim_receive_vector(claim, NULL, 1, NULL, &request));
	EXPECT_EQ(0, outcome(RECEIVE(to, .claim = claim, .length = 8)));
}

PAIR_FIXTURE(cancel)

TEST_F(cancel, a_receive_ends_within_the_call_and_its_message_goes_to_the_next)
{
	struct tag_op *receives[3];

	for (int i = 0; i < 3; i++)
		receives[i] = RECEIVE(self->to, .length = 8);
	receives[1]->envelope.tag = 99;
	ASSERT_EQ(0, tag_op_cancel(receives[1]));
	EXPECT_EQ(-ECANCELED, memtug_request_status(receives[1]->request));
	EXPECT_EQ(-EALREADY, tag_op_cancel(receives[1]));
	SEND(self->from, self->to, .length = 8, .immediate = 1);
	SEND(self->from, self->to, .length = 8, .immediate = 2);
	EXPECT_EQ(1, immediate_of(receives[0]));
	EXPECT_EQ(2, immediate_of(receives[2]));
	EXPECT_EQ(-ECANCELED, outcome(receives[1]));
	EXPECT_EQ(99, receives[1]->envelope.tag);
}

TEST_F(cancel, a_receive_that_has_matched_goes_on)
{
	struct node *from = node_open("paths=copy credits=1"), *to = node_open("paths=copy");
	struct tag_op *send = SEND(from, to, .length = MIB), *receive;

	settle(from, to);
	receive = RECEIVE(to, .length = MIB);
	EXPECT_EQ(-EALREADY, tag_op_cancel(receive));
	EXPECT_EQ(0, outcome(receive));
	EXPECT_EQ(0, outcome(send));
}

TEST_F(cancel, a_queued_send_ends_within_the_call_and_leaves_its_neighbours)
{
	for_each_size(size) {
		struct tag_op *sends[3];

		stream_fill(self->peer, 8);
		for (int i = 0; i < 3; i++)
			sends[i] = SEND(self->from, self->to, .length = size, .immediate = i + 1);
		ASSERT_EQ(0, tag_op_cancel(sends[1]));
		EXPECT_EQ(-ECANCELED, memtug_request_status(sends[1]->request));
		EXPECT_EQ(1, immediate_of(RECEIVE(self->to, .length = size)));
		EXPECT_EQ(3, immediate_of(RECEIVE(self->to, .length = size)));
		EXPECT_EQ(0, flush(self->peer));
	}
}

TEST_F(cancel, a_queued_active_message_is_never_delivered)
{
	struct memtug_request *request;

	stream_fill(self->peer, 8);
	ASSERT_EQ(0, memtug_am_send(self->peer, STREAM_ID, noise(1), 99, NULL, &request));
	ASSERT_EQ(0, memtug_request_cancel(request));
	EXPECT_EQ(-ECANCELED, memtug_request_status(request));
	memtug_request_free(request);
	EXPECT_EQ(0, flush(self->peer));
	node_deliver(self->from, self->to, 8);
}

TEST_F(cancel, a_send_that_waits_for_its_receive_is_withdrawn_by_the_receiver)
{
	for_each_size(size) {
		struct tag_op *sends[3];

		for (int i = 0; i < 3; i++)
			sends[i] = SEND(self->from, self->to, .length = size, .immediate = i + 1,
					.flags = size < MIB ? MEMTUG_OP_SYNC : 0);
		if (size > 20 * KIB)
			settle(self->from, self->to);
		ASSERT_EQ(0, tag_op_cancel(sends[1]));
		tag_op_cancel(sends[1]);
		EXPECT_EQ(-ECANCELED, outcome(sends[1]));
		EXPECT_EQ(1, immediate_of(RECEIVE(self->to, .length = size)));
		EXPECT_EQ(3, immediate_of(RECEIVE(self->to, .length = size)));
		EXPECT_EQ(0, flush(self->peer));
		EXPECT_FALSE(holds(self->to, 0, ANY_TAG));
	}
}

TEST_F(cancel, a_withdrawal_gets_through_a_full_ring)
{
	struct tag_op *send = SEND(self->from, self->to, .length = MIB);

	settle(self->from, self->to);
	stream_fill(self->peer, 8);
	stream_fill(peer_of(self->to, self->from), 8);
	ASSERT_EQ(0, tag_op_cancel(send));
	EXPECT_EQ(-ECANCELED, outcome(send));
}

TEST_F(cancel, a_send_that_is_matched_or_claimed_first_succeeds)
{
	for (int claimed = 0; claimed < 2; claimed++) {
		struct tag_op *receive = claimed ? NULL : RECEIVE(self->to, .length = MIB);
		struct tag_op *send = SEND(self->from, self->to, .length = MIB);
		struct memtug_claim *claim = claimed ? claim_next(self->to, 0, 0) : NULL;
		int result = tag_op_cancel(send);

		EXPECT_TRUE(!result || result == -EALREADY);
		settle(self->from, self->to);
		EXPECT_EQ(0, outcome(receive ?: RECEIVE(self->to, .claim = claim, .length = MIB)));
		EXPECT_EQ(0, outcome(send));
	}
}

/* The first send's request is free again by the time the receiver reads its withdrawal. */
TEST_F(cancel, a_late_withdrawal_takes_no_later_send)
{
	struct tag_op *first = SEND(self->from, self->to, .flags = MEMTUG_OP_SYNC), *second;

	settle(self->from, self->to);
	self->from->paused = true;
	RECEIVE(self->to, .length = 8);
	tick_for(1);
	self->to->paused = true;
	self->from->paused = false;
	tag_op_cancel(first);
	tick_for(1);
	second = SEND(self->from, self->to, .flags = MEMTUG_OP_SYNC);
	self->to->paused = false;
	EXPECT_EQ(0, outcome(first));
	EXPECT_TRUE(lingers(second, self->to));
	EXPECT_TRUE(holds(self->to, 0, 0));
}

TEST_F(cancel, a_send_of_which_a_part_has_gone_goes_on)
{
	struct node *from = node_open("credits=1");
	struct tag_op *send;

	connected(from, self->to);
	send = SEND(from, self->to, .length = 100 * KIB);
	EXPECT_EQ(-EALREADY, tag_op_cancel(send));
	EXPECT_EQ(0, outcome(RECEIVE(self->to, .length = 100 * KIB)));
	EXPECT_EQ(0, outcome(send));
}

TEST_F(cancel, other_operations_cannot_be)
{
	struct node *from = node_open("paths=copy");
	struct target *target = target_create(self->to, FROM_MALLOC, 8, READ_WRITE);
	struct memtug_request *request;

	ASSERT_EQ(0, memtug_get(target_open(from, target), 0, scratch(8), 8, NULL, &request));
	EXPECT_EQ(-EOPNOTSUPP, memtug_request_cancel(request));
	EXPECT_EQ(0, finish(request));
}

TEST_HARNESS_MAIN
