// SPDX-License-Identifier: GPL-2.0
/* Strided tagged messages on each path, against every form on the other side. */
#include "harness.h"

#define UNIT (12 * KIB) /* every block's length divides it */
#define LONG (24 * UNIT) /* a rendezvous */

/* The sender is a child, and the receiver is local. */
FIXTURE(strided)
{
	struct ends ends;
	struct node *from, *to;
	enum memory memory;
};

ROUTE_VARIANTS(strided);
ROUTE_VARIANT(strided, untrusted, MEMTUG_PATH_COPY, FROM_MALLOC, ROUTE_UNTRUSTED);

FIXTURE_SETUP(strided)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	ends_open(&self->ends, &variant->route);
	self->from = self->ends.owner;
	self->to = self->ends.initiator;
	self->memory = variant->route.memory;
}

CHECKED_TEARDOWN(strided)

TEST_F(strided, each_form_is_received_by_each_other_early_or_late)
{
	static const struct {
		uint64_t block;
		unsigned int pieces;
	} forms[] = { { 0, 0 }, { 0, 7 }, { 48, 0 }, { 4 * KIB, 0 } };
	static const uint64_t lengths[] = { UNIT, 5 * UNIT, LONG };

	for (unsigned int i = 0; i < 16 * ARRAY_SIZE(lengths); i++) {
		unsigned int out = i % 4, in = i / 4 % 4;
		struct tag_op *send, *receive;

		if (!forms[out].block && !forms[in].block)
			continue;
		send = SEND(self->from, self->to, .length = lengths[i / 16], .memory = self->memory,
			    .block = forms[out].block, .pieces = forms[out].pieces);
		if (i % 3)
			settle(self->from, self->to);
		receive = RECEIVE(self->to, .length = lengths[i / 16], .block = forms[in].block,
				  .pieces = forms[in].pieces);
		ASSERT_EQ(0, outcome(receive));
		ASSERT_EQ(0, outcome(send));
	}
}

TEST_F(strided, a_message_may_end_within_a_block_or_be_truncated)
{
	for (uint64_t room = 96; room <= LONG; room *= 55)
		for (uint64_t length = room - 5; length <= room + 5; length += 10) {
			struct tag_op *receive = RECEIVE(self->to, .length = room, .block = 96);
			struct tag_op *send = SEND(self->from, self->to, .length = length,
						   .memory = self->memory);

			EXPECT_EQ(length > room ? -EMSGSIZE : 0, outcome(receive));
			EXPECT_EQ(0, outcome(send));
		}
}

TEST_F(strided, a_message_can_be_probed_and_claimed)
{
	for (uint64_t length = 96; length <= LONG; length *= 55) {
		struct tag_op *send = SEND(self->from, self->to, .length = length, .block = 32);

		EXPECT_EQ(0, outcome(RECEIVE(self->to, .length = length, .block = 48,
					     .claim = claim_next(self->to, 0, 0))));
		EXPECT_EQ(0, outcome(send));
	}
}

TEST_F(strided, either_side_can_be_cancelled_before_the_match)
{
	struct tag_op *send = SEND(self->from, self->to, .length = LONG, .block = 96);
	struct tag_op *receive = RECEIVE(self->to, .tag = 1, .length = UNIT, .block = 8);

	EXPECT_EQ(0, tag_op_cancel(receive));
	EXPECT_EQ(0, tag_op_cancel(send));
	EXPECT_EQ(-ECANCELED, outcome(receive));
	EXPECT_EQ(-ECANCELED, outcome(send));
	EXPECT_FALSE(holds(self->to, 0, ANY_TAG));
}

TEST_HARNESS_MAIN
