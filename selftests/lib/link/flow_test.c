// SPDX-License-Identifier: GPL-2.0
/* Flow control: credits, the queue, the pools and their caps, and fair, bounded progress. */
#include "harness.h"

/* Far more than a fair call gives one peer, and far less than the rings below hold. */
#define BOUND 2048

PLAIN_FIXTURE(flow)

TEST_F(flow, a_full_ring_refuses_and_then_recovers)
{
	struct node *a = node_open("fast_box_count=0"), *b = node_open("");
	struct memtug_peer *peer = connected(a, b);
	void *room;

	for (int lap = 0; lap < 50; lap++) {
		EXPECT_GT(stream_fill(peer, 8), 0);
		EXPECT_EQ(-EAGAIN, memtug_am_reserve(peer, 8, &room));
		WAIT_UNTIL(b->received == stream_sent(peer));
		tick();
	}
}

TEST_F(flow, credits_cap_the_fragments_in_flight_to_each_peer)
{
	struct node *a = node_open("credits=3"), *b = node_open(""), *c = node_open("");
	struct memtug_peer *slow = connected(a, b), *other = connected(a, c);

	b->paused = true;
	EXPECT_EQ(3, stream_fill(slow, 32 * KIB));
	EXPECT_EQ(0, stream_try(slow, 8));
	node_deliver(a, c, MIB);
	EXPECT_EQ(3, stream_fill(other, 32 * KIB));
	b->paused = false;
	WAIT_UNTIL(b->received == 4);
	EXPECT_EQ(3, stream_fill(slow, 32 * KIB));
}

TEST_F(flow, max_fragments_caps_them_for_all_peers)
{
	struct node *a = node_open("credits=4 max_fragments=6");
	struct node *b = node_open(""), *c = node_open("");
	struct memtug_peer *first = connected(a, b), *second = connected(a, c);

	EXPECT_EQ(4, stream_fill(first, 32 * KIB));
	EXPECT_EQ(2, stream_fill(second, 32 * KIB));
	stream_send(second, MIB);
	stream_send(first, MIB);
	WAIT_UNTIL(b->received == 5 && c->received == 3);
}

TEST_F(flow, fragments_come_back_from_peers_that_have_gone_quiet)
{
	struct node *a = node_open("credits=4 max_fragments=4");

	for (int i = 0; i < 5; i++) {
		struct node *next = node_open("");
		struct memtug_peer *peer = connected(a, next);

		for (int count = 0; count < 4; count++)
			WAIT_UNTIL(!stream_try(peer, 32 * KIB));
		WAIT_UNTIL(next->received == 4);
	}
}

TEST_F(flow, a_stopped_peer_that_holds_every_fragment_stops_no_other)
{
	struct node *a = node_open("credits=4 max_fragments=4"), *b = node_open("paths=copy");
	struct node *stopped = node_open("");
	struct memtug_peer *peer = connected(a, stopped);

	stopped->paused = true;
	EXPECT_EQ(4, stream_fill(peer, 32 * KIB));
	node_deliver(a, b, 20 * KIB);
	node_deliver(a, b, 100 * KIB);
	node_exercise(b, target_create(a, FROM_MALLOC, 100 * KIB, READ_WRITE));
}

TEST_F(flow, a_busy_peer_does_not_keep_the_last_fragments_to_itself)
{
	struct node *a = node_open("credits=4 max_fragments=4");
	struct node *b = node_open(""), *c = node_open("");

	connected(a, b);
	connected(a, c);
	node_send(a, b, 2000, 32 * KIB);
	node_send(a, c, 10, 32 * KIB);
	WAIT_UNTIL(c->received == 10);
	EXPECT_LT(b->received, 1000);
}

TEST_F(flow, an_immediate_send_never_overtakes_the_queue)
{
	struct node *a = node_open("credits=1"), *b = node_open("");
	struct memtug_peer *peer = connected(a, b);
	void *room;

	stream_send(peer, 32 * KIB);
	stream_send(peer, 32 * KIB);
	EXPECT_EQ(-EAGAIN, stream_try(peer, 8));
	EXPECT_EQ(-EAGAIN, memtug_am_reserve(peer, 8, &room));
	WAIT_UNTIL(!stream_try(peer, 8));
	WAIT_UNTIL(b->received == 3);
}

TEST_F(flow, past_max_requests_a_send_does_nothing)
{
	struct node *a = node_open("max_requests=100"), *b = node_open("");
	struct memtug_peer *peer = connected(a, b), *other = connected(a, a);
	struct memtug_request *request = NULL;
	struct memtug_op op = { .size = sizeof(op) };
	uint64_t ended;

	ASSERT_EQ(0, memtug_counter_create(a->endpoint, &op.counter));
	stream_fill(peer, 100);
	for (int i = 0; i < 100; i++)
		MUST(stream_post(peer, 100, &op, NULL));
	EXPECT_EQ(-EAGAIN, stream_post(peer, 100, &op, &request));
	EXPECT_NULL(request);
	EXPECT_EQ(0, stream_try(other, 8));

	ASSERT_EQ(0, flush(peer));
	EXPECT_EQ(0, memtug_counter_read(op.counter, &ended, NULL));
	EXPECT_EQ(100, ended);
	node_deliver(a, b, 8);
	memtug_counter_destroy(op.counter);
}

TEST_F(flow, requests_that_are_not_freed_count_against_the_cap)
{
	struct node *a = node_open("max_requests=16"), *b = node_open("");
	struct memtug_peer *peer = connected(a, b);
	struct memtug_request *requests[17];

	for (int i = 0; i < 16; i++)
		MUST(stream_post(peer, 8, NULL, &requests[i]));
	ASSERT_EQ(0, flush(peer));
	EXPECT_EQ(-EAGAIN, stream_post(peer, 8, NULL, &requests[16]));
	memtug_request_free(requests[0]);
	EXPECT_EQ(0, stream_post(peer, 8, NULL, &requests[16]));
	for (int i = 1; i < 17; i++)
		CHECK_EQ(0, finish(requests[i]));
}

TEST_F(flow, an_endpoint_with_no_request_left_still_serves_its_peers)
{
	struct node *a = node_open("max_requests=16"), *stuck = node_open("");
	struct node *b = node_open("paths=copy single_copy_threshold=64K");
	struct target *target = target_create(a, FROM_MALLOC, MIB, READ_WRITE);
	struct memtug_peer *peer = connected(a, stuck);
	int result;

	stuck->paused = true;
	do {
		result = stream_post(peer, 100, NULL, NULL);
	} while (!result);
	ASSERT_EQ(-EAGAIN, result);
	target_exercise(b, target_open(b, target), target);
	node_deliver(b, a, MIB);
	node_deliver(node_open("single_copy_threshold=64K"), a, MIB);
}

TEST_F(flow, a_hundred_thousand_sends_queue_and_the_last_is_awaited_first)
{
	struct node *b = node_spawn(""), *a = node_open("");
	struct memtug_peer *peer = peer_of(a, b);
	uint64_t count = scaled(100000, 10000);
	struct memtug_request *last;

	node_pause(b);
	for (uint64_t i = 1; i < count; i++)
		MUST(stream_post(peer, i % 1000 ? i % 60 : 40 * KIB, NULL, NULL));
	ASSERT_EQ(0, stream_post(peer, 8, NULL, &last));
	b->paused = false;
	EXPECT_EQ(0, memtug_request_wait(last, MEMTUG_FOREVER));
	memtug_request_free(last);
	WAIT_UNTIL(b->received == count);
}

TEST_F(flow, one_progress_call_does_bounded_work_on_both_sides)
{
	struct node *a = node_open("fast_box_size=4M"), *b = node_open("");
	struct memtug_peer *peer = peer_of(a, b);
	uint64_t before;

	stream_promote(a, b);
	node_deliver(a, b, 8);
	ASSERT_GT(stream_fill(peer, 8), 10 * BOUND);
	node_send(a, b, 10 * BOUND, 8);
	while (b->received < stream_sent(peer) - 10 * BOUND) {
		before = b->received;
		MUST(memtug_endpoint_progress(b->endpoint));
		CHECK(b->received - before <= BOUND);
	}
	EXPECT_GT(memtug_endpoint_progress(a->endpoint), 0);
	EXPECT_GE(peer_info(peer).pending, 9 * BOUND);
}

TEST_F(flow, a_flood_from_one_peer_does_not_starve_the_others)
{
	struct node *loud = node_open("fast_box_size=4M"), *hub = node_open(""), *quiet[20];
	uint64_t flood;

	for (size_t i = 0; i < ARRAY_SIZE(quiet); i++)
		connected(quiet[i] = node_open(""), hub);
	stream_promote(loud, hub);
	flood = stream_fill(peer_of(loud, hub), 8);
	for (size_t i = 0; i < ARRAY_SIZE(quiet); i++)
		MUST(stream_try(peer_of(quiet[i], hub), 8));
	for (size_t i = 0; i < ARRAY_SIZE(quiet); i++)
		WAIT_UNTIL(stream_received(peer_of(hub, quiet[i])));
	EXPECT_LT(hub->received, flood / 2);
}

/* Every ring is topped up before each call, so the order of service alone decides the shares. */
TEST_F(flow, peers_that_all_flood_are_all_served)
{
	struct node *hub = node_open("fast_box_count=4"), *senders[70];

	for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
		connected(senders[i] = node_open(""), hub);
	for (int call = 0; call < 100; call++) {
		for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
			stream_fill(peer_of(senders[i], hub), 8);
		EXPECT_GT(memtug_endpoint_progress(hub->endpoint), 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
		CHECK(stream_received(peer_of(hub, senders[i])) >= 50);
}

TEST_F(flow, a_new_peer_is_accepted_during_a_flood)
{
	struct node *loud = node_open(""), *hub = node_open(""), *late = node_open("");
	struct memtug_peer *flooded = connected(loud, hub);

	stream_promote(loud, hub);
	stream_send(peer_of(late, hub), 8);
	WAIT_UNTIL((stream_fill(flooded, 8), stream_received(peer_of(hub, late))));
	EXPECT_EQ(0, memtug_peer_status(flooded));
}

TEST_F(flow, progress_reports_work_and_then_none)
{
	struct node *a = node_open(""), *b = node_open("");

	node_deliver(a, b, 100 * KIB);
	tick_for(20);
	ASSERT_EQ(0, stream_try(peer_of(a, b), 8));
	EXPECT_EQ(1, memtug_endpoint_progress(b->endpoint));
	EXPECT_EQ(2, b->received);
	EXPECT_EQ(0, memtug_endpoint_progress(b->endpoint));

	/* A send that is stuck is not work. */
	stream_send(peer_of(a, b), 4 * MIB);
	b->paused = true;
	tick_for(20);
	EXPECT_EQ(0, memtug_endpoint_progress(a->endpoint));
}

TEST_HARNESS_MAIN
