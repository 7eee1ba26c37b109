// SPDX-License-Identifier: GPL-2.0
/* Long queues of receives and of unexpected messages: what they cost in time and in memory. */
#include <sys/param.h>

#include "harness.h"

#define DEEP 10000
#define SHALLOW 50
#define SAMPLES 3

/* A search of the whole queue makes the deep run about a hundred times dearer. */
#define RATIO_MAX 10

FIXTURE(depth)
{
	struct node *from, *other, *to;
	struct memtug_request **sends, **receives;
};

FIXTURE_VARIANT(depth)
{
	unsigned int shift; /* where in the tag the messages differ */
	uint64_t ignore;
	bool any_source;
	uint32_t flags;
	uint64_t masks; /* if not 0, the receives take so many in turn, in the high bits */
};

FIXTURE_VARIANT_ADD(depth, exact){ .shift = 0 };
FIXTURE_VARIANT_ADD(depth, high_bits){ .shift = 50 };
FIXTURE_VARIANT_ADD(depth, any_source){ .any_source = true };
FIXTURE_VARIANT_ADD(depth, masked){ .shift = 32, .ignore = UINT32_MAX, .any_source = true };
FIXTURE_VARIANT_ADD(depth, synchronous){ .flags = MEMTUG_OP_SYNC };
FIXTURE_VARIANT_ADD(depth, many_masks){ .any_source = true, .masks = 40 };

FIXTURE_SETUP(depth)
{
	test_begin();
	self->from = node_open("");
	self->other = node_open("");
	self->to = node_open("");
	self->sends = scratch(2 * DEEP * sizeof(*self->sends));
	self->receives = scratch(2 * DEEP * sizeof(*self->receives));
}

CHECKED_TEARDOWN(depth)

struct run {
	FIXTURE_DATA(depth) *self;
	const FIXTURE_VARIANT(depth) * variant;
	uint64_t count;
};

static void send_nth(const struct run *run, struct node *from, uint64_t slot, uint64_t number)
{
	struct memtug_op op = { .size = sizeof(op), .flags = run->variant->flags };
	uint64_t tag = number << run->variant->shift | (slot & run->variant->ignore);

	MUST(memtug_tag_send(peer_of(from, run->self->to), tag, NULL, 0, &op,
			     &run->self->sends[slot]));
}

static void receive_nth(const struct run *run, struct node *from, uint64_t slot, uint64_t number)
{
	uint64_t masks = run->variant->masks;
	uint64_t ignore = masks ? slot % masks << 32 : run->variant->ignore;
	struct node *to = run->self->to;

	MUST(memtug_tag_receive(to->endpoint, from ? peer_of(to, from) : NULL,
				number << run->variant->shift, ignore, NULL, 0, NULL,
				&run->self->receives[slot]));
}

static struct node *source(const struct run *run)
{
	return run->variant->any_source ? NULL : run->self->from;
}

static void finish_all(const struct run *run, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		CHECK_EQ(0, finish(run->self->sends[i]));
		CHECK_EQ(0, finish(run->self->receives[i]));
	}
}

/* From the middle outwards, which is bad for a search from either end. */
static uint64_t adverse(const struct run *run, uint64_t i)
{
	return i % 2 ? run->count / 2 - 1 - i / 2 : run->count / 2 + i / 2;
}

static void posted(const struct run *run)
{
	for (uint64_t i = 0; i < run->count; i++)
		receive_nth(run, source(run), i, i);
	for (uint64_t i = 0; i < run->count; i++)
		send_nth(run, run->self->from, i, adverse(run, i));
	finish_all(run, run->count);
}

static void unexpected(const struct run *run)
{
	for (uint64_t i = 0; i < run->count; i++)
		send_nth(run, run->self->from, i, i);
	node_deliver(run->self->from, run->self->to, 0);
	for (uint64_t i = 0; i < run->count; i++) {
		CHECK(!holds(run->self->to, (run->count + i % 2) << run->variant->shift,
			     run->variant->ignore));
		receive_nth(run, source(run), i, adverse(run, i));
	}
	finish_all(run, run->count);
}

/* One tag throughout, and the other peer's receives and then its messages are in the way. */
static void behind_another_peer(const struct run *run)
{
	struct node *from = run->self->from, *other = run->self->other, *to = run->self->to;
	uint64_t count = run->count;

	for (uint64_t i = 0; i < 2 * count; i++)
		receive_nth(run, i < count ? other : from, i, 1);
	for (uint64_t i = 0; i < 2 * count; i++) {
		if (i == count)
			node_deliver(from, to, 0);
		send_nth(run, i < count ? from : other, i, 1);
	}
	finish_all(run, 2 * count);
	for (uint64_t i = 0; i < 2 * count; i++) {
		send_nth(run, i < count ? other : from, i, 1);
		if (i % count == count - 1)
			node_deliver(i < count ? other : from, to, 0);
	}
	for (uint64_t i = 0; i < 2 * count; i++)
		receive_nth(run, i < count ? from : other, i, 1);
	finish_all(run, 2 * count);
}

static void cancel_all(const struct run *run, struct memtug_request **requests)
{
	for (uint64_t i = 0; i < run->count; i++)
		CHECK_EQ(0, memtug_request_cancel(requests[adverse(run, i)]));
	for (uint64_t i = 0; i < run->count; i++)
		CHECK_EQ(-ECANCELED, finish(requests[i]));
}

static void cancelled(const struct run *run)
{
	for (uint64_t i = 0; i < run->count; i++)
		receive_nth(run, source(run), i, 1);
	cancel_all(run, run->self->receives);
	if (!(run->variant->flags & MEMTUG_OP_SYNC))
		return;
	for (uint64_t i = 0; i < run->count; i++)
		send_nth(run, run->self->from, i, 1);
	node_deliver(run->self->from, run->self->to, 0);
	cancel_all(run, run->self->sends);
}

static int64_t cost(struct run *run, void (*pattern)(const struct run *), uint64_t depth)
{
	int64_t start = cpu_us();

	run->count = depth;
	for (uint64_t done = 0; done < DEEP; done += depth)
		pattern(run);
	return cpu_us() - start;
}

/* The same number of messages either way. Noise only adds time, so the least sample is the cost. */
static bool stays_fast(struct run *run, void (*pattern)(const struct run *))
{
	int64_t shallow = INT64_MAX, deep = INT64_MAX;

	for (int i = 0; i < SAMPLES; i++) {
		int64_t shallow_sample = cost(run, pattern, SHALLOW);
		int64_t deep_sample = cost(run, pattern, DEEP);

		shallow = MIN(shallow, shallow_sample);
		deep = MIN(deep, deep_sample);
	}
	if (deep < RATIO_MAX * shallow)
		return true;
	fprintf(stderr, "# %jd us of CPU when deep, and %jd when shallow\n", deep, shallow);
	return false;
}

TEST_F(depth, matching_stays_fast_with_ten_thousand_posted_or_unexpected)
{
	struct run run = { .self = self, .variant = variant };

	EXPECT_TRUE(stays_fast(&run, posted));
	EXPECT_TRUE(stays_fast(&run, unexpected));
	EXPECT_TRUE(stays_fast(&run, cancelled));
	if (!variant->any_source && !variant->shift)
		EXPECT_TRUE(stays_fast(&run, behind_another_peer));
}

PAIR_FIXTURE(masks)

TEST_F(masks, a_thousand_of_them_share_one_index_of_the_unexpected_messages)
{
	int64_t before = heap_in_use(), kept;

	SKIP_IF(heap_skip_reason());
	for (uint64_t tag = 0; tag < DEEP; tag++)
		WAIT_UNTIL(!memtug_tag_try_send(self->peer, tag, NULL, 0, NULL));
	node_deliver(self->from, self->to, 0);
	kept = heap_in_use() - before;
	for (uint64_t mask = 0; mask < 1000; mask++)
		ASSERT_TRUE(holds(self->to, DEEP - 1 - mask, mask << 32));
	EXPECT_LE(heap_in_use() - before, 2 * kept);
}

#define LIMIT MIB

/* What is already on its way when the limit is reached: a ring, and a peer's credits. */
#define OVERSHOOT (64 * KIB + 17 * 32 * KIB + 100 * KIB)

FIXTURE(limit)
{
	struct node *from, *to;
	struct memtug_peer *peer;
};

FIXTURE_SETUP(limit)
{
	test_begin();
	self->from = node_open("");
	self->to = node_open("unexpected_limit=1M");
	self->peer = connected(self->from, self->to);
}

CHECKED_TEARDOWN(limit)

/* Send eight times the limit, with tags from 0. Returns how many of the sends then have ended. */
static uint64_t overfill(struct node *from, struct node *to, uint64_t length)
{
	uint64_t count = 8 * LIMIT / length, ended;
	struct memtug_op op = { .size = sizeof(op) };

	MUST(memtug_counter_create(from->endpoint, &op.counter));
	for (uint64_t tag = 0; tag < count; tag++)
		MUST(memtug_tag_send(peer_of(from, to), tag, tag_op_payload(tag, length, 0), length,
				     &op, NULL));
	settle(from, to);
	MUST(memtug_counter_read(op.counter, &ended, NULL));
	memtug_counter_destroy(op.counter);
	return ended;
}

static void drain_backwards(struct node *from, struct node *to, uint64_t length)
{
	for (uint64_t tag = 8 * LIMIT / length; tag--;)
		CHECK_EQ(0, outcome(RECEIVE(to, .peer = from, .tag = tag, .length = length)));
	MUST(flush(peer_of(from, to)));
}

TEST_F(limit, past_it_the_data_stays_with_the_sender_until_there_is_room_again)
{
	static const uint64_t lengths[] = { 1000, 20 * KIB, 100 * KIB, 20 * KIB };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		int64_t before = heap_in_use();
		uint64_t kept = lengths[i] * overfill(self->from, self->to, lengths[i]);

		EXPECT_GE(kept, LIMIT / 2);
		EXPECT_LE(kept, LIMIT + OVERSHOOT);
		if (lengths[i] > KIB)
			EXPECT_LE(heap_in_use() - before, (int64_t)(2 * LIMIT + OVERSHOOT));
		drain_backwards(self->from, self->to, lengths[i]);
		settle(self->from, self->to);
	}
}

TEST_F(limit, it_binds_only_messages_that_are_not_exempt)
{
	struct node *from = node_open("unexpected_exempt=4K");
	struct node *to = node_open("unexpected_exempt=4K unexpected_limit=1M");

	EXPECT_EQ(8 * LIMIT / (4 * KIB), overfill(from, to, 4 * KIB));
	drain_backwards(from, to, 4 * KIB);
	EXPECT_LE(20 * KIB * overfill(from, to, 20 * KIB), LIMIT + OVERSHOOT);
	drain_backwards(from, to, 20 * KIB);
}

TEST_F(limit, it_is_one_for_all_peers_and_binds_those_that_come_later)
{
	struct node *late = node_open("");

	overfill(self->from, self->to, 20 * KIB);
	EXPECT_LE(20 * KIB * overfill(late, self->to, 20 * KIB), OVERSHOOT);
	drain_backwards(self->from, self->to, 20 * KIB);
	drain_backwards(late, self->to, 20 * KIB);
	settle(late, self->to);
	EXPECT_FALSE(lingers(SEND(late, self->to, .length = 20 * KIB), self->to));
}

TEST_F(limit, past_it_expected_and_active_messages_still_flow)
{
	overfill(self->from, self->to, 20 * KIB);
	for_each_size(size) {
		node_tell(self->from, self->to, size, FROM_MALLOC);
		node_tell(self->to, self->from, size, FROM_MALLOC);
		node_deliver(self->from, self->to, size);
	}
}

TEST_F(limit, past_it_an_immediate_send_waits_for_receives)
{
	overfill(self->from, self->to, 20 * KIB);
	EXPECT_EQ(-ENOBUFS, memtug_tag_try_send(self->peer, 0, noise(0), KIB, NULL));
	drain_backwards(self->from, self->to, 20 * KIB);
	WAIT_UNTIL(memtug_tag_try_send(self->peer, 0, noise(0), KIB, NULL) == 0);
}

TEST_F(limit, short_messages_count_towards_it)
{
	uint64_t count = 0;

	for (int refusals = 0; refusals < 10; count++) {
		ASSERT_LE(8 * count, LIMIT + OVERSHOOT);
		if (memtug_tag_try_send(self->peer, 0, noise(0), 8, NULL)) {
			settle(self->from, self->to);
			refusals++;
		} else {
			refusals = 0;
		}
	}
}

TEST_F(limit, a_removed_peers_messages_hold_nobody_up_and_can_all_be_received)
{
	struct node *gone = node_open("");
	uint64_t kept = overfill(gone, self->to, 20 * KIB);

	node_close(gone);
	ASSERT_EQ(-ECONNRESET, failure_of(peer_of(self->to, gone)));
	ASSERT_EQ(0, memtug_peer_remove(peer_of(self->to, gone)));
	EXPECT_FALSE(lingers(SEND(self->from, self->to, .tag = kept, .length = 8), self->to));
	for (uint64_t tag = 0; tag <= kept; tag++)
		ASSERT_EQ(0, outcome(RECEIVE(self->to, .tag = tag, .length = 20 * KIB)));
	settle(self->from, self->to);
	EXPECT_GE(20 * KIB * overfill(self->from, self->to, 20 * KIB), LIMIT / 2);
}

static void flood(struct node *node, void *to)
{
	struct memtug_peer *peer = peer_of(node, to);

	for (uint64_t tag = 0; tag < 10000; tag++)
		MUST(memtug_tag_send(peer, tag, noise(tag), 8, NULL, NULL));
}

TEST_F(limit, it_binds_any_number_of_senders_of_short_messages_and_loses_none)
{
	struct memtug_endpoint *endpoint = self->to->endpoint;
	struct node *senders[8];
	uint64_t word;
	int64_t before;

	SKIP_IF(heap_skip_reason());
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		senders[i] = node_spawn("");
		connected(self->to, senders[i]);
	}
	MUST(memtug_am_set_handler(endpoint, STREAM_ID, NULL, NULL));
	before = heap_in_use();
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
		node_call(senders[i], flood, self->to);
	while (memtug_endpoint_wait(endpoint, 200) != -ETIMEDOUT)
		;
	EXPECT_LE(heap_in_use() - before, (int64_t)(LIMIT + LIMIT / 4));
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		for (uint64_t tag = 0; tag < 10000; tag++) {
			MUST(memtug_tag_receive_wait(endpoint, peer_of(self->to, senders[i]), tag,
						     0, &word, 8, NULL, PATIENCE_MS, NULL));
			ASSERT_TRUE(same(noise(tag), &word, 8));
		}
	}
}

TEST_F(limit, it_still_binds_while_a_flood_is_received)
{
	struct memtug_request *request;
	char buffer[256];
	int64_t full;

	SKIP_IF(heap_skip_reason());
	MUST(memtug_am_set_handler(self->to->endpoint, STREAM_ID, NULL, NULL));
	for (uint64_t tag = 0; tag < 8 * LIMIT / sizeof(buffer); tag++)
		MUST(memtug_tag_send(self->peer, tag, noise(tag), sizeof(buffer), NULL, NULL));
	/* With no handler, settle() would never hear its answer. */
	while (MUST(memtug_endpoint_progress(self->from->endpoint)) +
	       MUST(memtug_endpoint_progress(self->to->endpoint)))
		;
	full = heap_in_use();
	for (uint64_t tag = 0; tag < 8 * LIMIT / sizeof(buffer); tag++) {
		MUST(memtug_tag_receive(self->to->endpoint, NULL, tag, 0, buffer, sizeof(buffer),
					NULL, &request));
		ASSERT_EQ(0, finish(request));
		if (tag % 512 == 0)
			ASSERT_LE(heap_in_use() - full, (int64_t)(LIMIT / 4));
	}
}

TEST_F(limit, both_sides_send_far_more_than_it_before_either_receives)
{
	struct node *a = node_open("unexpected_limit=64K credits=2");
	struct node *b = node_open("unexpected_limit=64K paths=copy");
	uint64_t count = scaled(2000, 200);

	for (uint64_t i = 1; i <= count; i++) {
		SEND(a, b, .length = i * i % (40 * KIB), .immediate = i);
		SEND(b, a, .length = i * i % (40 * KIB), .immediate = i);
	}
	settle(a, b);
	for (uint64_t i = 1; i <= 2 * count; i++)
		ASSERT_EQ((i - 1) % count + 1,
			  immediate_of(RECEIVE(i > count ? a : b, .length = 40 * KIB)));
}

TEST_F(limit, a_hundred_thousand_sends_are_posted_and_the_last_is_received_first)
{
	uint64_t count = scaled(100000, 10000);
	struct memtug_request *request;
	char buffer[300];

	for (uint64_t tag = 0; tag < count; tag++)
		MUST(memtug_tag_send(self->peer, tag, noise(tag), sizeof(buffer), NULL, NULL));
	for (uint64_t tag = count; tag--;) {
		MUST(memtug_tag_receive(self->to->endpoint, NULL, tag, 0, buffer, sizeof(buffer),
					NULL, &request));
		ASSERT_EQ(0, finish(request));
		ASSERT_TRUE(same(noise(tag), buffer, sizeof(buffer)));
	}
	EXPECT_EQ(0, flush(self->peer));
}

TEST_F(limit, nothing_is_kept_of_strangers_that_go_before_their_long_messages_are_received)
{
	struct node *stranger = node_open("");

	connected(stranger, self->to);
	MUST(memtug_tag_send(peer_of(stranger, self->to), 0, noise(0), MIB, NULL, NULL));
	WAIT_UNTIL(!memtug_tag_probe(self->to->endpoint, NULL, 0, 0, NULL, 0, NULL));
	node_close(stranger);
	WAIT_UNTIL(memtug_tag_probe(self->to->endpoint, NULL, 0, 0, NULL, 0, NULL) == -ETIMEDOUT);
}

#define FLOOD 20000
#define LAST_TAG (UINT64_C(1) << 40)

static void progress_until_idle(struct node *a, struct node *b)
{
	while (MUST(memtug_endpoint_progress(a->endpoint)) +
	       MUST(memtug_endpoint_progress(b->endpoint)))
		;
}

/* The receiver has a handler, a region and a receive from any source, so it cannot stop reading. */
FIXTURE(holding)
{
	struct node *from, *to;
	struct memtug_peer *peer;
	struct target *target;
	struct tag_op *last;
};

FIXTURE_SETUP(holding)
{
	int64_t before;

	test_begin();
	self->from = node_open("paths=copy fast_box_size=16K");
	self->to = node_open("unexpected_limit=1M");
	self->peer = connected(self->from, self->to);
	self->target = target_create(self->to, FROM_MALLOC, 100, READ_WRITE);
	self->last = RECEIVE(self->to, .tag = LAST_TAG, .length = 8);
	for (uint64_t tag = 0; tag < FLOOD; tag++)
		MUST(memtug_tag_send(self->peer, tag, noise(tag), 8, NULL, NULL));
	before = heap_in_use();
	progress_until_idle(self->from, self->to);
	CHECK(heap_skip_reason() || heap_in_use() - before <= (int64_t)(LIMIT + LIMIT / 4));
}

CHECKED_TEARDOWN(holding)

TEST_F(holding, every_message_comes_when_it_is_asked_for)
{
	struct memtug_request *request;
	uint64_t word;

	for (uint64_t tag = 0; tag < FLOOD; tag++) {
		MUST(memtug_tag_receive(self->to->endpoint, NULL, 0, LAST_TAG - 1, &word, 8, NULL,
					&request));
		ASSERT_EQ(0, finish(request));
		ASSERT_TRUE(same(noise(tag), &word, 8));
	}
	SEND(self->from, self->to, .tag = LAST_TAG, .length = 8);
	EXPECT_EQ(0, outcome(self->last));
}

TEST_F(holding, a_message_for_the_posted_receive_gets_through)
{
	SEND(self->from, self->to, .tag = LAST_TAG, .length = 8);
	EXPECT_EQ(0, outcome(self->last));
}

TEST_F(holding, so_does_one_for_a_later_receive_or_for_probes_that_do_not_wait)
{
	struct memtug_request *request;
	uint64_t word;

	WAIT_UNTIL(holds(self->to, FLOOD / 2, 0));
	MUST(memtug_tag_receive(self->to->endpoint, peer_of(self->to, self->from), FLOOD - 1, 0,
				&word, 8, NULL, &request));
	EXPECT_EQ(0, finish(request));
}

TEST_F(holding, so_does_an_active_message_that_cannot_be_queued)
{
	WAIT_UNTIL(!stream_try(self->peer, 8));
	WAIT_UNTIL(self->to->received);
}

TEST_F(holding, so_does_a_put)
{
	struct memtug_request *request;

	MUST(memtug_put(target_open(self->from, self->target), 0, noise(0), 8, NULL, &request));
	EXPECT_EQ(0, finish(request));
}

TEST_F(limit, an_endpoint_that_is_past_it_does_not_sleep_on_a_message_from_itself)
{
	struct memtug_endpoint *endpoint = self->to->endpoint;
	struct memtug_peer *itself = connected(self->to, self->to);
	struct memtug_request *request;
	uint64_t word;

	for (uint64_t tag = 0; tag < FLOOD; tag++)
		MUST(memtug_tag_send(itself, tag, noise(tag), 8, NULL, NULL));
	progress_until_idle(self->from, self->to);
	MUST(memtug_tag_receive(endpoint, itself, FLOOD - 1, 0, &word, 8, NULL, &request));
	while (memtug_request_status(request) == -EINPROGRESS)
		ASSERT_EQ(-EAGAIN, memtug_endpoint_arm(endpoint));
	EXPECT_EQ(0, finish(request));
	EXPECT_TRUE(same(noise(FLOOD - 1), &word, 8));
}

TEST_HARNESS_MAIN
