// SPDX-License-Identifier: GPL-2.0
/* Which receive takes which tagged message, and what it then reports. */
#include "harness.h"

/* Each rule holds whether the receives or the messages come first. */
FIXTURE(match)
{
	struct node *from, *other, *to;
	struct tag_op plans[70];
	struct tag_op *receives[70];
	unsigned int count;
	bool posted;
};

FIXTURE_VARIANT(match)
{
	bool posted;
};

FIXTURE_VARIANT_ADD(match, posted){ true };
FIXTURE_VARIANT_ADD(match, unexpected){ false };

FIXTURE_SETUP(match)
{
	test_begin();
	self->from = node_open("");
	self->other = node_open("");
	self->to = node_open("");
	self->posted = variant->posted;
}

CHECKED_TEARDOWN(match)

#define EXPECTING(...) expect(self, (struct tag_op){ .node = self->to, __VA_ARGS__ })

static void expect(FIXTURE_DATA(match) *self, struct tag_op plan)
{
	CHECK(self->count < ARRAY_SIZE(self->plans));
	self->plans[self->count] = plan;
	self->receives[self->count++] = self->posted ? tag_op_receive(&plan) : NULL;
}

/* Let the messages arrive, and post the receives if that is still to do. */
static void meet(FIXTURE_DATA(match) *self)
{
	settle(self->from, self->to);
	settle(self->other, self->to);
	for (unsigned int i = 0; i < self->count; i++)
		if (!self->receives[i])
			self->receives[i] = tag_op_receive(&self->plans[i]);
}

TEST_F(match, every_bit_of_the_tag_counts)
{
	for (unsigned int bit = 0; bit < 64; bit++)
		EXPECTING(.tag = UINT64_C(1) << bit);
	EXPECTING(.tag = 0);
	EXPECTING(.tag = UINT64_MAX);
	SEND(self->from, self->to, .tag = UINT64_MAX, .immediate = 66);
	SEND(self->from, self->to, .tag = 0, .immediate = 65);
	for (unsigned int bit = 64; bit--;)
		SEND(self->from, self->to, .tag = UINT64_C(1) << bit, .immediate = bit + 1);
	meet(self);
	for (unsigned int i = 0; i < self->count; i++)
		EXPECT_EQ(i + 1, immediate_of(self->receives[i]));
}

TEST_F(match, each_bit_can_be_ignored_on_its_own)
{
	const uint64_t base = 0x0123456789abcdef;

	for (unsigned int bit = 0; bit < 64; bit++)
		EXPECTING(.tag = base, .ignore = UINT64_C(1) << bit);
	for (unsigned int bit = 64; bit--;)
		SEND(self->from, self->to, .tag = base ^ UINT64_C(1) << bit);
	meet(self);
	for (unsigned int bit = 0; bit < 64; bit++) {
		ASSERT_EQ(0, outcome(self->receives[bit]));
		EXPECT_EQ(base ^ UINT64_C(1) << bit, self->receives[bit]->envelope.tag);
	}
}

TEST_F(match, the_oldest_receive_wins_whatever_its_mask_and_source)
{
	EXPECTING(.tag = 0x1ff, .ignore = 0xff);
	EXPECTING(.tag = 0x105, .peer = self->from);
	EXPECTING(.ignore = ANY_TAG);
	EXPECTING(.tag = 0x105);
	EXPECTING(.ignore = ANY_TAG, .peer = self->from);
	EXPECTING(.tag = 0x105, .peer = self->from);
	EXPECTING(.tag = 0x005, .ignore = 0xf00);
	for (unsigned int i = 0; i < self->count; i++)
		SEND(self->from, self->to, .tag = 0x105, .immediate = i + 1);
	meet(self);
	for (unsigned int i = 0; i < self->count; i++)
		EXPECT_EQ(i + 1, immediate_of(self->receives[i]));
}

TEST_F(match, the_oldest_message_wins_whatever_its_size_and_kind)
{
	static const uint64_t lengths[] = { MIB, 0, 100 * KIB, 8, 2 * MIB, 20 * KIB, 700 };

	for (unsigned int i = 0; i < 3 * ARRAY_SIZE(lengths); i++)
		EXPECTING(.ignore = ANY_TAG, .length = lengths[i % ARRAY_SIZE(lengths)]);
	for (unsigned int i = 0; i < self->count; i++)
		SEND(self->from, self->to, .tag = 100 - i, .length = self->plans[i].length,
		     .immediate = i + 1, .flags = i % 3 == 1 ? MEMTUG_OP_SYNC : 0,
		     .pieces = i % 3 == 2 ? 5 : 0);
	meet(self);
	for (unsigned int i = 0; i < self->count; i++)
		EXPECT_EQ(i + 1, immediate_of(self->receives[i]));
}

TEST_F(match, a_named_source_passes_over_the_others)
{
	EXPECTING(.tag = 1, .peer = self->from);
	EXPECTING(.ignore = ANY_TAG, .peer = self->from);
	EXPECTING(.tag = 1, .peer = self->to);
	EXPECTING(.tag = 1);
	SEND(self->other, self->to, .tag = 1, .immediate = 4);
	settle(self->other, self->to);
	SEND(self->to, self->to, .tag = 1, .immediate = 3);
	SEND(self->from, self->to, .tag = 1, .immediate = 1);
	SEND(self->from, self->to, .tag = 1, .immediate = 2);
	meet(self);
	for (unsigned int i = 0; i < self->count; i++)
		EXPECT_EQ(i + 1, immediate_of(self->receives[i]));
}

TEST_F(match, any_source_names_a_sender_that_was_never_added)
{
	struct tag_op *receive = variant->posted ? RECEIVE(self->to, .tag = 1) : NULL;
	struct memtug_peer *stranger;

	ASSERT_EQ(0, outcome(SEND(self->from, self->to, .tag = 1)));
	if (!receive) {
		WAIT_UNTIL(holds(self->to, 1, 0));
		receive = RECEIVE(self->to, .tag = 1);
	}
	ASSERT_EQ(0, outcome(receive));
	stranger = receive->envelope.peer;
	ASSERT_EQ(0, memtug_tag_send(stranger, 2, NULL, 0, NULL, NULL));
	EXPECT_EQ(0, outcome(RECEIVE(self->from, .tag = 2, .peer = self->to)));
	EXPECT_EQ(peer_of(self->to, self->from), stranger);
}

TEST_F(match, spaces_are_separate_even_for_a_wildcard)
{
	for (unsigned int space = 0; space < MEMTUG_TAG_SPACES; space++) {
		EXPECTING(.tag = 9, .space = space, .length = 300 * KIB);
		EXPECTING(.ignore = ANY_TAG, .space = space, .length = 300 * KIB);
	}
	for (unsigned int space = MEMTUG_TAG_SPACES; space--;) {
		SEND(self->from, self->to, .tag = 9, .space = space, .immediate = 2 * space + 1);
		SEND(self->from, self->to, .tag = 9, .space = space, .immediate = 2 * space + 2,
		     .length = space % 2 ? 300 * KIB : 50 * KIB);
	}
	meet(self);
	for (unsigned int i = 0; i < self->count; i++)
		EXPECT_EQ(i + 1, immediate_of(self->receives[i]));
}

TEST_F(match, immediate_data_is_flagged_and_keeps_all_its_bits)
{
	for_each_size(size) {
		self->count = 0;
		for (int i = 0; i < 3; i++)
			EXPECTING(.length = size);
		SEND(self->from, self->to, .length = size, .immediate = UINT64_MAX - size);
		SEND(self->from, self->to, .length = size, .flags = MEMTUG_OP_IMMEDIATE);
		SEND(self->from, self->to, .length = size);
		meet(self);
		for (int i = 0; i < 3; i++) {
			EXPECT_EQ(i ? 0 : UINT64_MAX - size, immediate_of(self->receives[i]));
			EXPECT_EQ(i < 2 ? MEMTUG_ENVELOPE_IMMEDIATE : 0,
				  self->receives[i]->envelope.flags);
		}
	}
}

/* A tag_op checks the status, the count and the bytes against the room that it gave. */
TEST_F(match, a_short_receive_holds_the_start_and_the_next_message_is_whole)
{
	for_each_size(size) {
		const uint64_t rooms[] = { 0, 1, size / 2 + 1, size - 1, size, size + 1 };
		struct tag_op *sends[2 * ARRAY_SIZE(rooms)];

		self->count = 0;
		for (unsigned int i = 0; i < ARRAY_SIZE(sends); i++)
			EXPECTING(.length = rooms[i / 2], .pieces = i % 2 * 6);
		for (unsigned int i = 0; i < ARRAY_SIZE(sends); i++)
			sends[i] = SEND(self->from, self->to, .length = size, .immediate = i + 1);
		meet(self);
		for (unsigned int i = 0; i < ARRAY_SIZE(sends); i++) {
			EXPECT_EQ(rooms[i / 2] < size ? -EMSGSIZE : 0, outcome(self->receives[i]));
			EXPECT_EQ(size, self->receives[i]->envelope.length);
			EXPECT_EQ(i + 1, self->receives[i]->envelope.immediate);
			EXPECT_EQ(0, outcome(sends[i]));
		}
	}
}

TEST_F(match, vectors_need_not_be_cut_alike)
{
	static const unsigned int cuts[] = { 0, 1, 2, 7, 2000 };

	for_each_size(size) {
		self->count = 0;
		for (unsigned int i = 0; i < 25; i++)
			EXPECTING(.length = size + i % 2 * 100, .pieces = cuts[i % 5]);
		for (unsigned int i = 0; i < 25; i++)
			SEND(self->from, self->to, .length = size, .pieces = cuts[i / 5],
			     .immediate = i + 1);
		meet(self);
		for (unsigned int i = 0; i < 25; i++)
			EXPECT_EQ(i + 1, immediate_of(self->receives[i]));
	}
}

/* The tag and the immediate data take room from the payload, which moves each threshold. */
TEST_F(match, every_length_around_a_threshold_arrives)
{
	static const uint64_t ends[] = { 70, 140, KIB + 6, 32 * KIB + 6, 64 * KIB + 6 };

	for (unsigned int i = 0; i < 4 * ARRAY_SIZE(ends); i++) {
		uint64_t first = ends[i / 2 % ARRAY_SIZE(ends)] - 70;

		if (i == 2 * ARRAY_SIZE(ends))
			stream_promote(self->from, self->to);
		self->count = 0;
		for (uint64_t length = first; length < first + 70; length++)
			EXPECTING(.tag = length, .length = length);
		for (uint64_t length = first; length < first + 70; length++)
			SEND(self->from, self->to, .tag = length, .length = length,
			     .immediate = i % 2);
		meet(self);
		for (unsigned int j = 0; j < 70; j++) {
			ASSERT_EQ(0, outcome(self->receives[j]));
			ASSERT_EQ(first + j, self->receives[j]->envelope.length);
		}
	}
}

PAIR_FIXTURE(tagged)

TEST_F(tagged, a_receive_may_come_while_its_message_is_half_way)
{
	static const uint64_t rooms[] = { 100 * KIB, 50 * KIB, KIB, 0 };
	struct node *from = node_open("eager_threshold=4K credits=1");

	connected(from, self->to);
	for (unsigned int i = 0; i < 2 * ARRAY_SIZE(rooms); i++) {
		struct tag_op *send = SEND(from, self->to, .length = 100 * KIB), *receive;
		struct memtug_claim *claim = NULL;

		from->paused = true;
		WAIT_UNTIL(holds(self->to, 0, 0));
		if (i % 2)
			claim = claim_next(self->to, 0, 0);
		receive = RECEIVE(self->to, .length = rooms[i / 2], .claim = claim, .pieces = i);
		EXPECT_EQ(-EALREADY, tag_op_cancel(receive));
		from->paused = false;
		EXPECT_EQ(i < 2 ? 0 : -EMSGSIZE, outcome(receive));
		EXPECT_EQ(0, outcome(send));
		settle(from, self->to);
	}
}

TEST_F(tagged, a_send_that_waits_for_its_receive_holds_back_no_later_message)
{
	struct tag_op *first = SEND(self->from, self->to, .tag = 1, .length = MIB);

	for_each_size(size) {
		node_tell(self->from, self->to, size, FROM_MALLOC);
		node_deliver(self->from, self->to, size);
	}
	EXPECT_TRUE(lingers(first, self->to));
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(self->peer, 1));
	EXPECT_EQ(0, outcome(RECEIVE(self->to, .tag = 1, .length = MIB)));
	EXPECT_EQ(0, flush(self->peer));
	EXPECT_EQ(0, first->status);
}

TEST_F(tagged, only_a_synchronous_or_long_send_waits_for_its_receive)
{
	for_each_size(size) {
		struct tag_op *plain = SEND(self->from, self->to, .tag = 1, .length = size);
		struct tag_op *sync = SEND(self->from, self->to, .tag = 2, .length = size / 9,
					   .flags = MEMTUG_OP_SYNC);

		EXPECT_EQ(size == MIB, lingers(plain, self->to));
		EXPECT_TRUE(holds(self->to, 2, 0));
		EXPECT_TRUE(lingers(sync, self->to));
		EXPECT_EQ(0, outcome(RECEIVE(self->to, .tag = 2, .length = size)));
		EXPECT_EQ(0, outcome(sync));
		EXPECT_EQ(0, outcome(RECEIVE(self->to, .tag = 1, .length = size)));
	}
}

TEST_F(tagged, a_message_after_a_put_and_a_fence_finds_the_data_in_place)
{
	struct node *from = node_open("paths=copy credits=1");
	struct target *target = target_create(self->to, FROM_MALLOC, MIB, READ_WRITE);
	struct memtug_remote *remote = target_open(from, target);
	struct tag_op *receive = RECEIVE(self->to, .length = 8);

	ASSERT_EQ(0, memtug_put(remote, 0, noise(1), MIB, NULL, NULL));
	ASSERT_EQ(0, memtug_peer_fence(peer_of(from, self->to)));
	EXPECT_EQ(-EAGAIN, memtug_tag_try_send(peer_of(from, self->to), 0, NULL, 0, NULL));
	SEND(from, self->to, .length = 8);
	ASSERT_EQ(0, outcome(receive));
	EXPECT_TRUE(same(noise(1), target->bytes, MIB));
}

TEST_F(tagged, no_fence_waits_for_a_send_that_has_no_receive)
{
	struct target *target = target_create(self->to, FROM_MALLOC, KIB, READ_WRITE);
	struct tag_op *send = SEND(self->from, self->to, .flags = MEMTUG_OP_SYNC);

	ASSERT_EQ(0, memtug_peer_fence(self->peer));
	EXPECT_EQ(0, target_put(target_open(self->from, target), target, 0, KIB));
	EXPECT_TRUE(lingers(send, self->to));
}

TEST_F(tagged, no_flush_waits_for_a_receive)
{
	struct tag_op *receive = RECEIVE(self->to, .peer = self->from);

	EXPECT_EQ(0, flush(peer_of(self->to, self->from)));
	node_flush(self->to);
	EXPECT_EQ(-EINPROGRESS, receive->status);
}

#define MASKS 1000

/* The receive of each number ignores that number in the high bits, which its message has set. */
static void receive_masked(struct node *node, struct tag_op **receives)
{
	for (uint64_t i = 0; i < MASKS; i++)
		receives[i] = RECEIVE(node, .tag = i, .ignore = i << 32);
}

TEST_F(tagged, a_thousand_masks_each_find_their_own_message)
{
	struct tag_op *receives[MASKS];

	for (int posted = 0; posted < 2; posted++) {
		if (posted)
			receive_masked(self->to, receives);
		for (uint64_t i = MASKS; i--;)
			MUST(memtug_tag_send(self->peer, i << 32 | i, NULL, 0, NULL, NULL));
		node_deliver(self->from, self->to, 0);
		if (!posted)
			receive_masked(self->to, receives);
		for (uint64_t i = 0; i < MASKS; i++) {
			ASSERT_EQ(0, outcome(receives[i]));
			ASSERT_EQ(i << 32 | i, receives[i]->envelope.tag);
		}
	}
}

TEST_HARNESS_MAIN
