// SPDX-License-Identifier: GPL-2.0
/* Several conduits at once: naming them, their order and windows, and closing one. */
#include "pair.h"

FIXTURE(several)
{
	struct node *a;
	struct node *b;
	struct memtug_peer *peer;
	struct memtug_conduit *mine[2]; /* the second has the higher priority */
	struct memtug_conduit *theirs[2];
};

FIXTURE_VARIANT(several)
{
	const char *attributes[2];
};

FIXTURE_VARIANT_ADD(several, one_provider){ { TCP, TCP } };
FIXTURE_VARIANT_ADD(several, two_providers){ { UDP, TCP } };

FIXTURE_SETUP(several)
{
	test_begin();
	SKIP_IF(provider_skip_reason("tcp;ofi_rxm"));
	SKIP_IF(provider_skip_reason("udp;ofi_rxd"));
	self->b = node_spawn("node=alone");
	self->a = node_open("node=alone");
	for (int i = 0; i < 2; i++) {
		const char *attributes = text("%s,priority=%d,window=%dK", variant->attributes[i],
					      i, 16 << i);

		self->mine[i] = node_conduit(self->a, attributes);
		self->theirs[i] = node_conduit(self->b, attributes);
	}
	self->peer = peer_of(self->a, self->b);
}

CHECKED_TEARDOWN(several)

static void send_by(struct memtug_peer *peer, struct memtug_conduit *conduit, uint64_t length)
{
	const struct memtug_op op = { .size = sizeof(op), .conduit = conduit };

	MUST(stream_post(peer, length, &op, NULL));
}

static uint64_t sent_by(FIXTURE_DATA(several) *self, int index)
{
	return conduit_info(self->a, self->mine[index]).sent;
}

TEST_F(several, priority_decides_unless_a_send_names_its_conduit)
{
	const struct memtug_op op = { .size = sizeof(op), .conduit = self->mine[0] };
	struct memtug_conduit *first;

	ASSERT_EQ(0, memtug_endpoint_conduit(self->a->endpoint, 0, &first));
	EXPECT_EQ(self->mine[1], first);
	EXPECT_EQ(-ENOENT, memtug_endpoint_conduit(self->a->endpoint, 2, &first));
	node_deliver(self->a, self->b, 8);
	EXPECT_EQ(0, sent_by(self, 0));
	send_by(self->peer, self->mine[0], 8);
	send_by(self->peer, self->mine[0], 2 * 16344 + 1000);
	ASSERT_EQ(0, memtug_tag_send(self->peer, 1, "x", 1, &op, NULL));
	ASSERT_EQ(0, flush(self->peer));
	EXPECT_EQ(1 + 4 + 1, sent_by(self, 0));
	EXPECT_EQ(1, sent_by(self, 1));
	/* It means nothing to a peer on this node, and is refused by another endpoint. */
	send_by(peer_of(self->a, self->a), self->mine[0], 8);
	WAIT_UNTIL(self->a->received);
	EXPECT_EQ(-EINVAL, stream_post(peer_of(node_open(""), self->a), 8, &op, NULL));
}

TEST_F(several, messages_stay_in_order_whichever_they_name)
{
	uint64_t seed = 1;

	for (int i = 0; i < 2000; i++) {
		uint64_t random = random_next(&seed);

		send_by(self->peer, self->mine[random >> 40 & 1],
			i % 200 == 199 ? 200000 : random % (i % 10 ? 100 : 40000));
	}
	WAIT_UNTIL(self->b->received == 2000);
	EXPECT_LT(500, sent_by(self, 0));
	EXPECT_LT(500, sent_by(self, 1));
}

TEST_F(several, each_has_a_window_of_its_own)
{
	send_by(self->peer, self->mine[0], 8);
	node_deliver(self->a, self->b, 8);
	node_pause(self->b);
	WAIT_UNTIL(stream_fill(self->peer, 8 * KIB));
	ASSERT_EQ(0, flush(self->peer));
	stream_fill(self->peer, 8 * KIB);
	ASSERT_EQ(0, flush(self->peer));
	ASSERT_EQ(-EAGAIN, stream_try(self->peer, 8));
	send_by(self->peer, self->mine[0], 8 * KIB);
	ASSERT_EQ(0, flush(self->peer));
	EXPECT_EQ(2, sent_by(self, 0));
	EXPECT_EQ(2, self->b->received);
	self->b->paused = false;
	node_deliver(self->a, self->b, 8);
}

static void flood(struct node *node, void *to)
{
	for (int i = 0; i < 600; i++)
		stream_send(peer_of(node, to), i % 50 == 7 ? 300000 : 3000);
}

TEST_F(several, one_closes_in_the_midst_of_traffic_both_ways)
{
	struct memtug_conduit *taken;

	/*
	 * Reads connect first, since libfabric 1.17 leaks a socket that is half accepted at a
	 * close.
	 */
	node_tell(self->a, self->b, MIB, FROM_MALLOC);
	node_tell(self->b, self->a, MIB, FROM_MALLOC);
	node_call(self->b, flood, self->a);
	flood(self->a, self->b);
	send_by(self->peer, self->mine[1], 8);
	WAIT_UNTIL(self->a->received > 100 && self->b->received > 0);
	ASSERT_EQ(0, memtug_conduit_close(self->mine[1]));
	WAIT_UNTIL(self->a->received == 600 && self->b->received == 601);
	ASSERT_EQ(0, memtug_peer_conduit(self->peer, &taken));
	EXPECT_EQ(self->mine[0], taken);
	node_close_conduit(self->b, self->theirs[1]);
	node_deliver(self->b, self->a, MIB);
	node_deliver(self->a, self->b, MIB);
}

static void close_it(struct node *node, void *conduit)
{
	MUST(memtug_conduit_close(conduit));
}

TEST_F(several, both_sides_may_close_at_once)
{
	node_deliver(self->a, self->b, 8);
	node_post(self->b, close_it, self->theirs[1]);
	ASSERT_EQ(0, memtug_conduit_close(self->mine[1]));
	node_deliver(self->b, self->a, MIB);
	node_deliver(self->a, self->b, MIB);
}

TEST_F(several, closing_the_last_fails_the_peer_on_both_sides_after_what_was_sent)
{
	node_deliver(self->a, self->b, 8);
	ASSERT_EQ(0, memtug_conduit_close(self->mine[0]));
	WAIT_UNTIL(!stream_try(self->peer, 100));
	ASSERT_EQ(0, memtug_conduit_close(self->mine[1]));
	EXPECT_EQ(-ENETUNREACH, failure_of(self->peer));
	EXPECT_EQ(-ENETUNREACH, node_failure(self->b, self->a));
	EXPECT_EQ(2, self->b->received);
}

TEST_HARNESS_MAIN
