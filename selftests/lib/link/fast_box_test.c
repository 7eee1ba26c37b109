// SPDX-License-Identifier: GPL-2.0
/* Promotion of busy peers to fast boxes, their demotion, and the order of messages meanwhile. */
#include "harness.h"

PLAIN_FIXTURE(fast_box)

static bool sends_fast(struct node *from, struct node *to)
{
	return peer_info(peer_of(from, to)).flags & MEMTUG_PEER_FAST_SEND;
}

static bool receives_fast(struct node *to, struct node *from)
{
	return peer_info(peer_of(to, from)).flags & MEMTUG_PEER_FAST_RECEIVE;
}

static void chatter(struct node *from, struct node *to, int count)
{
	node_send(from, to, count - 1, 8);
	node_deliver(from, to, 8);
}

TEST_F(fast_box, a_peer_is_promoted_past_the_threshold_in_that_direction_only)
{
	struct node *a = node_open("fast_box_threshold=40"), *b = node_open("");

	chatter(a, b, 30);
	EXPECT_FALSE(sends_fast(a, b) || receives_fast(b, a));
	stream_promote(a, b);
	node_deliver(a, b, 8);
	EXPECT_TRUE(receives_fast(b, a));
	EXPECT_FALSE(sends_fast(b, a) || receives_fast(a, b));
}

TEST_F(fast_box, its_size_is_the_setting)
{
	struct node *small = node_open("fast_box_size=4K"), *large = node_open("fast_box_size=1M");
	struct node *b = node_open("");

	stream_promote(small, b);
	stream_promote(large, b);
	node_deliver(small, b, 8);
	node_deliver(large, b, 8);
	EXPECT_LE(stream_fill(peer_of(small, b), 500), 4 * KIB / 500 + 16);
	EXPECT_GE(stream_fill(peer_of(large, b), 500), MIB / 1000);
}

TEST_F(fast_box, there_are_no_more_than_fast_box_count)
{
	struct node *none = node_open("fast_box_count=0"), *a = node_open("fast_box_count=2");
	struct node *peers[4];

	for (int i = 0; i < 4; i++)
		peers[i] = node_open("");
	for (int round = 0; round < 5; round++) {
		int fast = 0;

		for (int i = 0; i < 4; i++)
			chatter(a, peers[i], 50);
		for (int i = 0; i < 4; i++)
			fast += sends_fast(a, peers[i]);
		EXPECT_LE(fast, 2);
	}
	chatter(none, a, 500);
	EXPECT_FALSE(sends_fast(none, a));
}

TEST_F(fast_box, an_idle_peer_gives_its_box_to_a_busy_one)
{
	struct node *a = node_open("fast_box_count=1"), *b = node_open(""), *c = node_open("");

	stream_promote(a, b);
	chatter(a, b, 700);
	WAIT_UNTIL(!sends_fast(a, b) && !receives_fast(b, a));
	stream_promote(a, c);
	chatter(a, b, 30);
	chatter(a, c, 300);
	stream_promote(a, b);
	chatter(a, c, 30);
	chatter(a, b, 300);
}

TEST_F(fast_box, messages_left_in_it_survive_idleness_and_other_peers)
{
	struct node *a = node_open("fast_box_count=1"), *b = node_open(""), *c = node_open("");
	int64_t end;

	stream_promote(a, b);
	b->paused = true;
	node_send(a, b, 200, 100);
	for (end = now_ms() + 1200; now_ms() < end; tick_for(10))
		chatter(a, c, 40);
	node_send(a, b, 200, 100);
	b->paused = false;
	node_deliver(a, b, 8);
}

/* The receiver has read everything, but has not seen that it is to leave the box. */
TEST_F(fast_box, it_is_not_reused_while_the_old_receiver_may_still_look)
{
	struct node *a = node_open("fast_box_count=1"), *b = node_open(""), *c = node_open("");
	int64_t end;

	stream_promote(a, b);
	node_deliver(a, b, 8);
	b->paused = true;
	for (end = now_ms() + 1200; now_ms() < end; tick_for(10))
		chatter(a, c, 40);
	node_send(a, b, 100, 8);
	b->paused = false;
	node_deliver(a, b, 8);
	EXPECT_EQ(stream_sent(peer_of(a, b)), b->received);
}

TEST_F(fast_box, order_holds_when_promotion_falls_on_any_message)
{
	struct node *b = node_open("");

	for (int threshold = 1; threshold <= 24; threshold++) {
		struct node *a = node_open(text("fast_box_threshold=%d", threshold));
		struct memtug_peer *peer = connected(a, b);

		for (int i = 0; i < 60; i++)
			stream_send(peer, i % 7 == threshold % 7 ? 40 * KIB : (uint64_t)i * 5);
		node_deliver(a, b, 8);
		stream_promote(a, b);
		node_close(a);
	}
}

TEST_F(fast_box, what_it_holds_is_delivered_after_the_sender_closes)
{
	struct node *a = node_open(""), *b = node_open("");
	uint64_t sent;

	stream_promote(a, b);
	stream_fill(peer_of(a, b), 8);
	sent = stream_sent(peer_of(a, b));
	node_close(a);
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(b, a)));
	EXPECT_EQ(sent, b->received);
}

TEST_F(fast_box, rings_that_try_for_huge_pages_work_with_or_without)
{
	struct node *a = node_open("huge_rings=try"), *b = node_open("huge_rings=never");

	stream_promote(a, b);
	node_deliver(a, b, MIB);
}

TEST_F(fast_box, rings_that_insist_on_huge_pages_fail_where_there_are_none)
{
	int result = node_start(node_local(), "huge_rings=always");

	SKIP_IF(result ? NULL : "there are huge pages");
	EXPECT_EQ(-ENOMEM, result);
	EXPECT_NE(NULL, strstr(memtug_last_error(), "huge"));
}

TEST_F(fast_box, rings_that_insist_on_huge_pages_use_them)
{
	struct node *insists = node_local(), *b = node_open("huge_rings=never");
	int result = node_start(insists, "huge_rings=always");

	SKIP_IF(result == -ENOMEM ? "needs free huge pages" : NULL);
	ASSERT_EQ(0, result);
	stream_promote(insists, b);
	node_deliver(insists, b, 100 * KIB);
	EXPECT_GT(process_status("HugetlbPages"), 0);
}

TEST_HARNESS_MAIN
