// SPDX-License-Identifier: GPL-2.0
/* Fences order the operations on a peer, whatever paths they take. */
#include <sys/syscall.h>

#include "harness.h"

/* More than the credits cover, so a put by the copy path takes several turns. */
#define LENGTH MIB
#define NOTICE_ID 1

/* Both endpoints are local, so the test decides who makes progress when. */
FIXTURE(fence)
{
	struct node *initiator;
	struct node *owner;
	struct memtug_peer *peer;
	struct target *slow; /* by the copy path */
	struct target *quick; /* by the mapped path */
	struct memtug_remote *to_slow;
	struct memtug_remote *to_quick;
	uint64_t notices;
};

/* The message is the seed of the noise that must be in place. */
static void check_notice(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	FIXTURE_DATA(fence) *self = arg;

	CHECK(same(noise(*(const uint64_t *)data), self->slow->bytes, LENGTH));
	self->notices++;
}

FIXTURE_SETUP(fence)
{
	void *pointer;

	test_begin();
	self->initiator = node_open("paths=mapped,copy");
	/* This also keeps the module, where it is loaded, from making malloc memory mappable. */
	self->owner = node_open("paths=copy");
	self->peer = connected(self->initiator, self->owner);
	self->slow = target_create(self->owner, FROM_MALLOC, LENGTH, READ_WRITE);
	self->quick = target_create(self->owner, FROM_ALLOCATOR, LENGTH, READ_WRITE);
	self->to_slow = target_open(self->initiator, self->slow);
	self->to_quick = target_open(self->initiator, self->quick);
	WAIT_UNTIL(!memtug_remote_pointer(self->to_quick, &pointer));
	ASSERT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(self->to_slow, MEMTUG_ACCESS_WRITE));
	MUST(memtug_am_set_handler(self->owner->endpoint, NOTICE_ID, check_notice, self));
}

CHECKED_TEARDOWN(fence)

TEST_F(fence, a_flag_put_by_a_quick_path_follows_data_put_by_a_slow_one)
{
	for (uint64_t length = 8; length <= LENGTH; length *= 2) {
		MUST(memtug_put(self->to_slow, 0, noise(length), length, NULL, NULL));
		MUST(memtug_peer_fence(self->peer));
		MUST(memtug_put(self->to_quick, 0, &length, sizeof(length), NULL, NULL));
		WAIT_UNTIL(!memcmp(self->quick->bytes, &length, sizeof(length)));
		ASSERT_TRUE(same(noise(length), self->slow->bytes, length));
		ASSERT_EQ(0, flush(self->peer));
	}
}

TEST_F(fence, without_one_a_quick_path_does_not_wait_for_a_slow_one)
{
	struct memtug_request *request;

	self->owner->paused = true;
	MUST(memtug_put(self->to_slow, 0, noise(1), LENGTH, NULL, NULL));
	stream_send(self->peer, 4 * MIB);
	MUST(memtug_put(self->to_quick, 0, noise(2), LENGTH, NULL, &request));
	EXPECT_EQ(0, finish(request));
	EXPECT_TRUE(same(noise(2), self->quick->bytes, LENGTH));
}

TEST_F(fence, a_message_by_any_call_finds_the_data_in_place)
{
	for (uint64_t seed = 0; seed < 6; seed++) {
		void *room;

		MUST(memtug_put(self->to_slow, 0, noise(seed), LENGTH, NULL, NULL));
		MUST(memtug_peer_fence(self->peer));
		if (seed % 3 == 0) {
			MUST(memtug_am_send(self->peer, NOTICE_ID, &seed, 8, NULL, NULL));
		} else if (seed % 3 == 1) {
			WAIT_UNTIL(!memtug_am_try_send(self->peer, NOTICE_ID, &seed, 8));
		} else {
			WAIT_UNTIL(!memtug_am_reserve(self->peer, 8, &room));
			memcpy(room, &seed, 8);
			MUST(memtug_am_commit(self->peer, NOTICE_ID, 8));
		}
		WAIT_UNTIL(self->notices > seed);
	}
}

TEST_F(fence, a_get_has_its_data_before_a_later_put_sends_it_on)
{
	unsigned char *buffer = scratch(LENGTH);

	MUST(memtug_get(self->to_slow, 0, buffer, LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(self->peer));
	MUST(memtug_put(self->to_quick, 0, buffer, LENGTH, NULL, NULL));
	MUST(memtug_put(self->to_slow, 0, noise(1), LENGTH, NULL, NULL));
	ASSERT_EQ(0, flush(self->peer));
	EXPECT_TRUE(same(self->slow->model, self->quick->bytes, LENGTH));
	EXPECT_TRUE(same(noise(1), self->slow->bytes, LENGTH));
}

TEST_F(fence, many_in_a_row_each_keep_their_place)
{
	uint64_t count = scaled(1000, 100), *seen = scratch(2 * count * sizeof(*seen));

	for (uint64_t i = 0; i < 2 * count; i++) {
		struct memtug_remote *remote = i % 2 ? self->to_quick : self->to_slow;

		MUST(memtug_put(remote, 0, noise(i), 8, NULL, NULL));
		MUST(memtug_peer_fence(self->peer));
		MUST(memtug_peer_fence(self->peer));
		MUST(memtug_get(remote, 0, &seen[i], 8, NULL, NULL));
		MUST(memtug_peer_fence(self->peer));
	}
	ASSERT_EQ(0, flush(self->peer));
	for (uint64_t i = 0; i < 2 * count; i++)
		CHECK(same(noise(i), &seen[i], 8));
}

TEST_F(fence, holds_back_one_peer_only_and_not_the_service_to_that_peer)
{
	struct node *third = node_open("");
	struct target *mine = target_create(self->initiator, FROM_MALLOC, LENGTH, READ_WRITE);
	struct memtug_peer *back = peer_of(self->owner, self->initiator);
	struct memtug_remote *to_mine = target_open(self->owner, mine);

	self->owner->paused = true;
	MUST(memtug_put(self->to_slow, 0, noise(1), LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(self->peer));
	stream_send(self->peer, 8);
	node_deliver(self->initiator, third, 100 * KIB);

	MUST(memtug_get(to_mine, 0, scratch(LENGTH), LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(back));
	stream_send(back, 8);
	self->owner->paused = false;
	WAIT_UNTIL(self->owner->received && self->initiator->received);
}

TEST_F(fence, a_failure_before_it_does_not_block_what_follows)
{
	struct memtug_request *request;

	MUST(memtug_put(self->to_slow, 0, noise(1), LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(self->peer));
	MUST(memtug_put(self->to_quick, 0, noise(2), LENGTH, NULL, &request));
	target_deregister(self->slow);
	EXPECT_EQ(0, finish(request));
	EXPECT_EQ(-ESTALE, flush(self->peer));
	EXPECT_TRUE(target_intact(self->slow));
}

TEST_F(fence, what_waits_behind_it_ends_when_the_peer_fails)
{
	struct memtug_request *put, *send;

	MUST(memtug_put(self->to_slow, 0, noise(1), LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(self->peer));
	MUST(memtug_put(self->to_quick, 0, noise(2), LENGTH, NULL, &put));
	MUST(stream_post(self->peer, 8, NULL, &send));
	memtug_remote_close(self->to_quick);
	node_close(self->owner);
	EXPECT_EQ(-ECONNRESET, finish(put));
	EXPECT_EQ(-ECONNRESET, finish(send));
}

TEST_F(fence, past_max_requests_it_does_nothing)
{
	struct node *node = node_open("paths=copy max_requests=2");
	struct memtug_remote *remote = target_open(node, self->slow);
	struct memtug_peer *peer = peer_of(node, self->owner);

	MUST(memtug_put(remote, 0, noise(1), LENGTH / 2, NULL, NULL));
	MUST(memtug_put(remote, LENGTH / 2, noise(1) + LENGTH / 2, LENGTH / 2, NULL, NULL));
	EXPECT_EQ(-EAGAIN, memtug_peer_fence(peer));
	EXPECT_EQ(-EAGAIN, memtug_put(remote, 0, noise(2), LENGTH, NULL, NULL));
	EXPECT_EQ(-EAGAIN, memtug_get(remote, 0, scratch(8), 8, NULL, NULL));
	ASSERT_EQ(0, flush(peer));
	EXPECT_TRUE(same(noise(1), self->slow->bytes, LENGTH));
}

TEST_F(fence, holds_when_a_path_is_given_up_between_two_operations)
{
	struct node *node = node_open("paths=cma,copy");
	struct memtug_remote *remote = target_open(node, self->slow);
	struct memtug_peer *peer = connected(node, self->owner);
	unsigned char *buffer = scratch(LENGTH);

	SKIP_IF(cma_skip_reason());
	MUST(memtug_put(remote, 0, noise(1), LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(peer));
	node_deny(node, SYS_process_vm_writev, EPERM);
	MUST(memtug_put(remote, 0, noise(2), LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(peer));
	MUST(memtug_get(remote, 0, buffer, LENGTH, NULL, NULL));
	ASSERT_EQ(0, flush(peer));
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, MEMTUG_ACCESS_WRITE));
	EXPECT_EQ(MEMTUG_PATH_CMA, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	EXPECT_TRUE(same(noise(2), buffer, LENGTH));
}

TEST_F(fence, holds_when_the_path_of_an_operation_behind_it_is_given_up)
{
	struct node *node = node_open("paths=cma,copy");
	struct memtug_remote *remote = target_open(node, self->slow);
	struct memtug_peer *peer = connected(node, self->owner);
	unsigned char *buffer = scratch(LENGTH);

	SKIP_IF(cma_skip_reason());
	node_deny(node, SYS_process_vm_writev, EPERM);
	MUST(memtug_put(remote, 0, noise(1), LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(peer));
	MUST(memtug_get(remote, 0, buffer, LENGTH, NULL, NULL));
	MUST(memtug_peer_fence(peer));
	MUST(memtug_put(remote, 0, noise(2), LENGTH, NULL, NULL));
	node_deny(node, SYS_process_vm_readv, EPERM);
	ASSERT_EQ(0, flush(peer));
	EXPECT_TRUE(same(noise(1), buffer, LENGTH));
	EXPECT_TRUE(same(noise(2), self->slow->bytes, LENGTH));
}

TEST_F(fence, a_close_neither_waits_for_one_nor_counts_it_as_lost)
{
	struct node *node = node_open("paths=copy close_timeout_ms=3600000");
	struct memtug_remote *remote = target_open(node, self->slow);
	struct memtug_peer *peer = connected(node, self->owner);
	struct memtug_request *request;

	MUST(memtug_put(remote, 0, noise(1), LENGTH, NULL, &request));
	MUST(memtug_peer_fence(peer));
	ASSERT_EQ(2, peer_info(peer).pending);
	node_close(node);
	EXPECT_EQ(0, node->closed_with);
	EXPECT_EQ(-ECANCELED, finish(request));
}

TEST_HARNESS_MAIN
