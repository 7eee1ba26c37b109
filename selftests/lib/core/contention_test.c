// SPDX-License-Identifier: GPL-2.0
/* Two things that want one resource: neither may be starved, overtaken or reported as lost. */
#include <sys/resource.h>

#include "harness.h"

PLAIN_FIXTURE(contention)

TEST_F(contention, a_flood_of_gets_does_not_starve_the_owners_messages)
{
	struct node *owner = node_open(""), *getter = node_open("paths=copy");
	struct target *target = target_create(owner, FROM_MALLOC, MIB, READ_WRITE);
	struct memtug_peer *to_owner = connected(getter, owner);
	struct memtug_remote *remote = target_open(getter, target);
	void *buffer = scratch(MIB);

	for (int round = 0; round < 1000 && !getter->received; round++) {
		while (peer_info(to_owner).pending < 4)
			MUST(memtug_get(remote, 0, buffer, MIB, NULL, NULL));
		memtug_endpoint_progress(owner->endpoint);
		if (round == 10)
			stream_send(peer_of(owner, getter), 2 * KIB);
		memtug_endpoint_progress(getter->endpoint);
	}
	EXPECT_EQ(1, getter->received);
}

TEST_F(contention, flush_and_close_leave_no_delivered_message_unanswered)
{
	struct node *a = node_open("single_copy_threshold=64K"), *b = node_open("fast_box_count=0");
	struct memtug_peer *to_b = connected(a, b), *to_a = connected(b, a);
	struct memtug_request *request;

	SKIP_IF(cma_skip_reason());
	EXPECT_GT(stream_fill(to_a, 8), 0);
	a->paused = true;
	MUST(stream_post(to_b, 100 * KIB, NULL, &request));
	WAIT_UNTIL(b->received == 1);
	EXPECT_EQ(-ETIMEDOUT, memtug_endpoint_flush(b->endpoint, 0));
	a->paused = false;
	while (memtug_endpoint_flush(b->endpoint, 0))
		memtug_endpoint_progress(a->endpoint);
	node_close(b);
	EXPECT_EQ(0, finish(request));
}

TEST_F(contention, a_death_is_seen_while_no_descriptor_is_free)
{
	struct node *a = node_open(""), *b = node_spawn("");
	struct memtug_peer *peer = peer_of(a, b);
	uint64_t plenty;
	int status;

	node_pause(b);
	stream_send(peer, 8);
	node_kill(b);
	plenty = set_limit(RLIMIT_NOFILE, 3);
	status = failure_of(peer);
	set_limit(RLIMIT_NOFILE, plenty);
	EXPECT_EQ(-ECONNRESET, status);
}

TEST_F(contention, a_call_that_cannot_be_made_uses_the_one_that_waits)
{
	struct node *a = node_open(text("socket_dir=%s", temporary_directory())),
		    *b = node_open("");

	stream_send(peer_of(a, b), 8);
	stream_send(peer_of(b, a), 8);
	WAIT_UNTIL(a->received == 1 && b->received == 1);
}

TEST_F(contention, a_reserved_message_cannot_overtake_a_fence)
{
	struct node *a = node_open(""), *b = node_open("");
	struct memtug_peer *peer = connected(a, b);
	void *room;

	MUST(memtug_am_reserve(peer, 8, &room));
	EXPECT_EQ(-EBUSY, memtug_peer_fence(peer));
	memtug_am_abort(peer);
	EXPECT_EQ(0, memtug_peer_fence(peer));
}

TEST_F(contention, stopped_peers_leave_fragments_for_immediate_sends)
{
	struct node *a = node_open("max_fragments=64");

	for (int i = 0; i < 8; i++) {
		struct node *stopped = node_open("");
		struct memtug_peer *peer = connected(a, stopped);

		stopped->paused = true;
		EXPECT_GT(stream_fill(peer, 32 * KIB), 0);
	}
}

TEST_HARNESS_MAIN
