// SPDX-License-Identifier: GPL-2.0
/* Building a message in place, in each kind of room: a lane, a fast box and a fragment. */
#include "harness.h"

FIXTURE(reserve)
{
	struct node *sender;
	struct node *receiver;
	struct memtug_peer *peer;
	void *room;
};

FIXTURE_VARIANT(reserve)
{
	uint64_t length;
	bool fast;
};

FIXTURE_VARIANT_ADD(reserve, lane){ 100, false };
FIXTURE_VARIANT_ADD(reserve, fast_box){ 900, true };
FIXTURE_VARIANT_ADD(reserve, fragment){ 32 * KIB, false };

FIXTURE_SETUP(reserve)
{
	test_begin();
	self->sender = node_open(variant->fast ? "" : "fast_box_count=0 max_fragments=24");
	self->receiver = node_open("");
	self->peer = connected(self->sender, self->receiver);
	if (variant->fast)
		stream_promote(self->sender, self->receiver);
	node_deliver(self->sender, self->receiver, 8);
	ASSERT_EQ(0, memtug_am_reserve(self->peer, variant->length, &self->room));
}

CHECKED_TEARDOWN(reserve)

static int commit(FIXTURE_DATA(reserve) *self, uint64_t length)
{
	memcpy(self->room, stream_payload(self->peer, length), length);
	stream_count(self->peer);
	return memtug_am_commit(self->peer, STREAM_ID, length);
}

static void reserve_and_scribble(FIXTURE_DATA(reserve) *self, uint64_t length, uint64_t seed)
{
	WAIT_UNTIL(!memtug_am_reserve(self->peer, length, &self->room));
	memcpy(self->room, noise(seed), length);
}

TEST_F(reserve, a_commit_may_be_shorter_and_the_rest_is_never_read)
{
	ASSERT_EQ(0, commit(self, variant->length));
	for (uint64_t i = 0; i < scaled(1000, 100); i++) {
		reserve_and_scribble(self, variant->length, i);
		ASSERT_EQ(0, commit(self, i % 97));
		tick();
	}
	node_deliver(self->sender, self->receiver, 8);
}

TEST_F(reserve, an_abort_sends_nothing_and_gives_the_room_back)
{
	for (uint64_t i = 0; i < scaled(1000, 100); i++) {
		memtug_am_abort(self->peer);
		memtug_am_abort(self->peer);
		if (i % 3)
			stream_send(self->peer, i % 200);
		reserve_and_scribble(self, variant->length, i);
		tick();
	}
	memtug_am_abort(self->peer);
	EXPECT_EQ(-EINVAL, memtug_am_commit(self->peer, STREAM_ID, 0));
	node_deliver(self->sender, self->receiver, 8);
}

TEST_F(reserve, a_bad_commit_leaves_the_reservation_open)
{
	EXPECT_EQ(-EINVAL, memtug_am_commit(self->peer, MEMTUG_AM_IDS, 8));
	EXPECT_EQ(-EMSGSIZE, memtug_am_commit(self->peer, STREAM_ID, variant->length + 1));
	EXPECT_EQ(-EMSGSIZE, memtug_am_commit(self->peer, STREAM_ID, 4 * GIB));
	EXPECT_EQ(0, commit(self, variant->length));
	EXPECT_EQ(-EINVAL, memtug_am_commit(self->peer, STREAM_ID, 8));
	EXPECT_EQ(-EMSGSIZE, memtug_am_reserve(self->peer, 32 * KIB + 1, &self->room));
	EXPECT_EQ(-EMSGSIZE, memtug_am_reserve(self->peer, UINT64_MAX, &self->room));
	node_deliver(self->sender, self->receiver, 8);
}

TEST_F(reserve, nothing_else_goes_to_that_peer_meanwhile)
{
	uint64_t before = self->receiver->received;
	struct memtug_request *request;
	void *second;

	EXPECT_EQ(-EBUSY, stream_try(self->peer, 8));
	EXPECT_EQ(-EBUSY, memtug_am_reserve(self->peer, 8, &second));
	memcpy(self->room, stream_payload(self->peer, variant->length), variant->length);
	stream_count(self->peer);
	ASSERT_EQ(0, stream_post(self->peer, 8, NULL, &request));
	node_deliver(self->sender, node_open(""), 100 * KIB);
	node_deliver(self->receiver, self->sender, 100 * KIB);
	EXPECT_EQ(-EINPROGRESS, memtug_request_status(request));
	EXPECT_EQ(before, self->receiver->received);

	EXPECT_EQ(0, memtug_am_commit(self->peer, STREAM_ID, variant->length));
	EXPECT_EQ(0, finish(request));
	WAIT_UNTIL(self->receiver->received == before + 2);
}

TEST_F(reserve, a_forgotten_one_holds_up_no_answer_and_no_send_for_good)
{
	node_tell(self->receiver, self->sender, MIB, FROM_MALLOC);
	node_deliver(self->receiver, self->sender, NOISE_MAX);
	node_deliver(self->sender, self->receiver, 8);
	EXPECT_EQ(0, commit(self, variant->length));
	node_deliver(self->sender, self->receiver, 8);
}

TEST_F(reserve, an_abort_lets_the_queue_go)
{
	stream_send(self->peer, 8);
	tick_for(2);
	memtug_am_abort(self->peer);
	EXPECT_EQ(0, flush(self->peer));
	WAIT_UNTIL(self->receiver->received == stream_sent(self->peer));
}

TEST_F(reserve, the_room_stays_put_while_the_connection_is_idle_or_serves_a_get)
{
	struct node *receiver = self->receiver;

	memcpy(self->room, stream_payload(self->peer, variant->length), variant->length);
	stream_count(self->peer);
	node_send(receiver, self->sender, 1, NOISE_MAX);
	node_send(receiver, self->sender, 200, 2 * KIB);
	tick_for(variant->fast ? 1200 : 20);
	EXPECT_EQ(0, memtug_am_commit(self->peer, STREAM_ID, variant->length));
	node_deliver(self->sender, receiver, 8);
	node_deliver(receiver, self->sender, 8);
}

TEST_F(reserve, the_room_outlasts_the_peer_and_the_commit_reports_it)
{
	node_close(self->receiver);
	ASSERT_EQ(-ECONNRESET, failure_of(self->peer));
	tick_for(5);
	EXPECT_EQ(-ECONNRESET, commit(self, variant->length));
	EXPECT_EQ(0, memtug_peer_remove(self->peer));
}

TEST_HARNESS_MAIN
