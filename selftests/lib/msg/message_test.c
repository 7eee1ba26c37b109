// SPDX-License-Identifier: GPL-2.0
/* Messages arrive once, whole and in order, at every size and however small the rings are. */
#include "harness.h"

#define TINY                                                                                \
	"inline_threshold=64 eager_threshold=1K single_copy_threshold=8K fast_box_size=4K " \
	"fast_box_threshold=1 credits=1"

FIXTURE(message)
{
	struct node *sender;
	struct node *receiver;
	struct memtug_peer *peer;
};

FIXTURE_VARIANT(message)
{
	const char *sender;
	const char *receiver;
	bool own;
};

FIXTURE_VARIANT_ADD(message, defaults){ "", "", false };
FIXTURE_VARIANT_ADD(message, tiny){ TINY, TINY, false };
FIXTURE_VARIANT_ADD(message, lanes_only){ "fast_box_count=0 single_copy_threshold=never", "",
					  false };
FIXTURE_VARIANT_ADD(message, unlike){ "eager_threshold=100K credits=3", TINY " paths=copy", false };
FIXTURE_VARIANT_ADD(message, own){ "single_copy_threshold=64K", "", true };

FIXTURE_SETUP(message)
{
	test_begin();
	self->sender = node_open(variant->sender);
	self->receiver = variant->own ? self->sender : node_open(variant->receiver);
	self->peer = peer_of(self->sender, self->receiver);
}

CHECKED_TEARDOWN(message)

static void await_all(FIXTURE_DATA(message) *self)
{
	MUST(flush(self->peer));
	WAIT_UNTIL(self->receiver->received >= stream_sent(self->peer));
	tick_for(1);
	CHECK_EQ(stream_sent(self->peer), self->receiver->received);
}

TEST_F(message, every_short_length_arrives)
{
	for (uint64_t length = 0; length <= 2200; length++)
		stream_send(self->peer, length);
	await_all(self);
}

TEST_F(message, order_holds_across_every_threshold)
{
	uint64_t limit = memtug_endpoint_eager_limit(self->sender->endpoint);

	for (uint64_t edge = 64; edge <= 4 * MIB; edge *= edge < 64 * KIB ? 2 : 8) {
		for (uint64_t length = edge - 1; length <= edge + 1; length++) {
			stream_send(self->peer, length);
			stream_send(self->peer, 8);
		}
	}
	for (uint64_t length = limit - 1; length < 4 * limit; length += limit / 2 + 1)
		stream_send(self->peer, length);
	await_all(self);
}

TEST_F(message, order_holds_among_the_three_ways_to_send)
{
	uint64_t limit = memtug_endpoint_eager_limit(self->sender->endpoint), state = 1;

	for (uint64_t i = scaled(10000, 500); i; i--) {
		uint64_t choice = random_next(&state);
		uint64_t length = random_next(&state) % (choice & 12 ? 200 : limit + 1);

		if (choice % 3 == 0)
			stream_send(self->peer, choice & 0xf0 ? length : 3 * length);
		else if (choice % 3 == 1)
			WAIT_UNTIL(!stream_try(self->peer, length));
		else
			WAIT_UNTIL(!stream_build(self->peer, length));
	}
	await_all(self);
}

TEST_F(message, both_sides_flood_before_either_receives)
{
	uint64_t count = scaled(3000, 300);
	struct memtug_peer *back = peer_of(self->receiver, self->sender);

	for (uint64_t i = 0; i < count; i++) {
		MUST(stream_post(self->peer, i % 50 ? i % 300 : 70 * KIB, NULL, NULL));
		MUST(stream_post(back, i % 70 ? i % 1500 : 70 * KIB, NULL, NULL));
	}
	EXPECT_EQ(0, self->sender->received + self->receiver->received);
	await_all(self);
	WAIT_UNTIL(self->sender->received == stream_sent(back));
}

TEST_F(message, the_buffer_is_free_once_the_send_has_ended)
{
	unsigned char *buffer = scratch(NOISE_MAX);
	struct memtug_request *request;

	for (uint64_t length = 5; length <= NOISE_MAX; length *= 4) {
		memcpy(buffer, stream_payload(self->peer, length), length);
		ASSERT_EQ(0, memtug_am_send(self->peer, STREAM_ID, buffer, length, NULL, &request));
		stream_count(self->peer);
		ASSERT_EQ(0, finish(request));
		memset(buffer, 0, length);
	}
	await_all(self);
}

/* The rest need no more than one choice of settings. */
PLAIN_FIXTURE(send)

TEST_F(send, an_empty_message_needs_no_buffer)
{
	struct node *a = node_open(""), *b = node_open("");

	EXPECT_EQ(0, memtug_am_send(peer_of(a, b), STREAM_ID, NULL, 0, NULL, NULL));
	WAIT_UNTIL(!memtug_am_try_send(peer_of(a, b), STREAM_ID, NULL, 0));
	WAIT_UNTIL(b->received == 2);
}

TEST_F(send, bad_input_sends_nothing)
{
	struct node *a = node_open("eager_threshold=2K"), *b = node_open("");
	struct memtug_peer *peer = connected(a, b);
	struct memtug_request *request = NULL;

	ASSERT_EQ(2 * KIB, memtug_endpoint_eager_limit(a->endpoint));
	EXPECT_EQ(-EINVAL, memtug_am_send(peer, MEMTUG_AM_IDS, noise(0), 8, NULL, &request));
	EXPECT_EQ(-EINVAL, memtug_am_send(peer, ~0u, noise(0), 8, NULL, &request));
	EXPECT_EQ(-EOVERFLOW,
		  memtug_am_send(peer, STREAM_ID, noise(0), UINT64_MAX, NULL, &request));
	EXPECT_NULL(request);
	EXPECT_EQ(-EINVAL, memtug_am_try_send(peer, MEMTUG_AM_IDS + STREAM_ID, noise(0), 8));
	EXPECT_EQ(-EMSGSIZE, stream_try(peer, 2 * KIB + 1));
	EXPECT_EQ(-EMSGSIZE, memtug_am_try_send(peer, STREAM_ID, noise(0), 4 * GIB + 8));
	EXPECT_EQ(-EMSGSIZE, memtug_am_try_send(peer, STREAM_ID, noise(0), UINT64_MAX));
	EXPECT_EQ(0, stream_try(peer, 2 * KIB));
	node_deliver(a, b, 8);
	EXPECT_EQ(2, b->received);
}

TEST_F(send, a_long_message_from_a_bad_address_fails_alone)
{
	struct node *a = node_open("single_copy_threshold=64K"), *b = node_open("");
	char *pages = map_pages(MIB, PROT_READ);
	struct memtug_peer *peer = connected(a, b);
	struct memtug_request *request;

	SYS(mprotect(pages + MIB / 2, page_size(), PROT_NONE));
	stream_send(peer, MIB);
	ASSERT_EQ(0, memtug_am_send(peer, STREAM_ID, pages, MIB, NULL, &request));
	stream_send(peer, MIB);
	EXPECT_EQ(-EFAULT, finish(request));
	node_deliver(a, b, 8);
	EXPECT_EQ(3, b->received);
}

TEST_F(send, a_message_over_the_single_copy_threshold_needs_no_progress_by_its_sender)
{
	struct node *a = node_open("single_copy_threshold=1M"), *b = node_open("");
	struct memtug_peer *peer = connected(a, b);

	SKIP_IF(cma_skip_reason());
	a->paused = true;
	stream_send(peer, MIB);
	WAIT_UNTIL(b->received);
	EXPECT_EQ(0, flush(peer));
	stream_send(peer, MIB - 1);
	tick_for(20);
	EXPECT_EQ(1, b->received);
}

TEST_F(send, two_processes_stream_to_each_other)
{
	struct node *other = node_spawn(TINY), *node = node_open("");
	uint64_t count = scaled(20000, 500);

	node_send(other, node, count, 24);
	node_send(node, other, count, 24);
	node_send(other, node, count / 100, 3000);
	node_send(node, other, count / 100, 50000);
	node_deliver(other, node, MIB);
	node_deliver(node, other, NOISE_MAX);
	EXPECT_EQ(count + count / 100 + 1, node->received);
	EXPECT_EQ(count + count / 100 + 1, other->received);
}

TEST_HARNESS_MAIN
