// SPDX-License-Identifier: GPL-2.0
/* What a peer outside the job can see of an endpoint, and what it costs that endpoint. */
#include <poll.h>

#include "harness.h"

#define DEFAULTS "trust=job"
#define CROWD 20

PLAIN_FIXTURE(isolation)

static const char secret[] = "meant for another peer";

static void check_no_secret(const char *start, size_t size, const char *mode)
{
	CHECK(*mode != 'r' || !memmem(start, size, secret, sizeof(secret)));
}

static void look_for_secret(struct node *node, void *arg)
{
	segments_visit(check_no_secret);
}

static void discard(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
}

/* It fills the lane, the fast box and the fragments. */
static void send_secrets(struct node *from, struct node *to)
{
	char *message = scratch(32 * KIB);

	memcpy(message, secret, sizeof(secret));
	MUST(memtug_am_set_handler(to->endpoint, STREAM_ID + 1, discard, NULL));
	for (int i = 0; i < 100; i++)
		MUST(memtug_am_send(peer_of(from, to), STREAM_ID + 1, message,
				    i % 2 ? sizeof(secret) : 32 * KIB, NULL, NULL));
	node_deliver(from, to, 8);
}

static void use_all_rings(struct node *a, struct node *b)
{
	node_send(a, b, 100, 32 * KIB);
	node_send(b, a, 100, 32 * KIB);
	node_deliver(a, b, 8);
	node_deliver(b, a, 8);
}

TEST_F(isolation, a_peer_maps_no_message_to_a_present_or_former_peer)
{
	struct node *curious = node_spawn(DEFAULTS), *server = node_open(DEFAULTS);
	struct node *former = node_open(DEFAULTS), *present = node_open(DEFAULTS);

	send_secrets(server, former);
	node_close(former);
	ASSERT_EQ(-ECONNRESET, failure_of(peer_of(server, former)));
	use_all_rings(server, curious);
	send_secrets(server, present);
	node_call(curious, look_for_secret, NULL);
}

TEST_F(isolation, a_peer_costs_one_descriptor_and_a_mebibyte_until_it_has_gone)
{
	struct node *client = node_spawn(DEFAULTS), *server = node_open(DEFAULTS);
	struct resources before = resources_count();
	uint64_t mapped = segments_size();

	use_all_rings(server, client);
	WAIT_UNTIL(resources_count().descriptors == before.descriptors + 1);
	EXPECT_LE(segments_size(), mapped + MIB);
	node_kill(client);
	ASSERT_EQ(-ECONNRESET, failure_of(peer_of(server, client)));
	tick();
	EXPECT_TRUE(resources_unchanged(&before));
}

TEST_F(isolation, a_trusted_peer_costs_at_most_a_mebibyte_too)
{
	struct node *client = node_spawn("trust=user"), *server = node_open("trust=user");
	uint64_t mapped = segments_size();

	use_all_rings(server, client);
	/* It also shows its doorbell. */
	EXPECT_LE(segments_size(), mapped + MIB + (page_size() > 16 * KIB ? page_size() : 0));
}

TEST_F(isolation, one_side_may_trust_the_other_alone)
{
	struct node *trusting = node_spawn("trust=user"), *wary = node_open(DEFAULTS);

	node_deliver(trusting, wary, 8);
	use_all_rings(trusting, wary);
}

/* Such peers have no doorbell, and only the first few stay polled. */
TEST_F(isolation, peers_that_have_long_been_quiet_wake_the_endpoint_and_are_heard)
{
	struct node *server = node_open(DEFAULTS), *clients[CROWD];
	struct pollfd readable = { MUST(memtug_endpoint_fd(server->endpoint)), POLLIN, 0 };

	for (int i = 0; i < CROWD; i++)
		connected(clients[i] = node_open(DEFAULTS), server);
	for (int period = 0; period < 4; period++)
		tick_for(110);
	for (int i = 0; i < CROWD; i++) {
		if (i % 2)
			WAIT_UNTIL(!memtug_endpoint_arm(server->endpoint));
		ASSERT_EQ(0, stream_try(peer_of(clients[i], server), 8));
		if (i % 2)
			EXPECT_EQ(1, poll(&readable, 1, 0));
		WAIT_UNTIL(server->received == i + 1u);
	}
}

TEST_HARNESS_MAIN
