// SPDX-License-Identifier: GPL-2.0
/* A wait for something that can no longer come fails, and one for something that can does not. */
#include "harness.h"
#include "team.h"

#define LONG_MS 1300 /* a sleeper wakes once in this, and asks whether anybody is left */

static uint64_t word;

static int receive_any(struct memtug_endpoint *endpoint, int timeout_ms)
{
	return memtug_tag_receive_wait(endpoint, NULL, 0, 0, &word, 8, NULL, timeout_ms, NULL);
}

PLAIN_FIXTURE(hopeless)

/* Rank 1 sends late and leaves, rank 2 dies and rank 3 leaves. Rank 0 has called none of them. */
static void outlive_the_others(struct team_member *me)
{
	struct memtug_peer *peer;
	int result;

	team_barrier(me, me->size);
	if (me->rank == 2)
		team_die(me);
	if (me->rank == 1) {
		usleep(400000);
		MUST(memtug_job_peer(me->job, 0, &peer));
		MUST(memtug_tag_send_wait(peer, 0, &word, 8, NULL, PATIENCE_MS, NULL));
	}
	if (me->rank)
		return;
	MUST(memtug_job_peer(me->job, 3, &peer));
	MUST(memtug_peer_remove(peer));
	CHECK_EQ(0, receive_any(me->endpoint, MEMTUG_FOREVER));
	CHECK_ERROR(-ECONNRESET, "has gone", receive_any(me->endpoint, PATIENCE_MS));
	CHECK_EQ(-ECONNRESET, receive_any(me->endpoint, MEMTUG_FOREVER));
	CHECK_EQ(-ECONNRESET,
		 memtug_tag_probe(me->endpoint, NULL, 0, 0, NULL, MEMTUG_FOREVER, NULL));
	do {
		result = memtug_endpoint_wait(me->endpoint, MEMTUG_FOREVER);
	} while (!result);
	CHECK_EQ(-ECONNRESET, result);
	CHECK_EQ(-ETIMEDOUT, receive_any(me->endpoint, 5));
}

TEST_F(hopeless, a_wait_for_any_rank_fails_once_all_others_have_gone)
{
	team_run(&(struct team){ .size = 4, .ungrouped = true }, outlive_the_others);
}

TEST_F(hopeless, so_does_one_on_a_shared_endpoint_in_a_program_with_one_thread)
{
	SKIP_IF(one_thread_skip_reason());
	team_run(&(struct team){ .size = 4,
				 .ungrouped = true,
				 .endpoint_flags = MEMTUG_ENDPOINT_PROGRESS_THREAD },
		 outlive_the_others);
}

TEST_F(hopeless, so_does_a_clients_unless_it_has_given_its_address_out)
{
	struct memtug_options options = { .size = sizeof(options), .settings_file = "" };
	struct node *server = node_spawn("");
	struct memtug_endpoint *client;
	struct memtug_peer *peer;
	struct blob address;

	MUST(memtug_endpoint_open(&options, &client));
	MUST(memtug_peer_add(client, server->address.bytes, server->address.size, &peer));
	MUST(memtug_peer_connect(peer, PATIENCE_MS));
	node_kill(server);
	EXPECT_EQ(-ECONNRESET, receive_any(client, PATIENCE_MS));
	MUST(memtug_endpoint_address(client, address.bytes, sizeof(address.bytes)));
	EXPECT_EQ(-ETIMEDOUT, receive_any(client, LONG_MS));
	EXPECT_EQ(0, memtug_endpoint_close(client));
}

static void send_late(struct node *node, void *to)
{
	usleep(LONG_MS * 1000);
	MUST(memtug_tag_send(peer_of(node, to), 0, &word, 8, NULL, NULL));
}

static void count_a_send(int status, void *arg)
{
	struct memtug_op *op = arg;

	MUST(memtug_tag_send(op->envelope->peer, 0, &word, 8, op, NULL));
}

TEST_F(hopeless, a_count_is_waited_for_only_while_something_can_add_to_it)
{
	struct node *sender = node_spawn(""), *node = node_open("");
	struct memtug_envelope envelope = { .size = sizeof(envelope) };
	struct memtug_op counted = { .size = sizeof(counted), .envelope = &envelope };
	struct memtug_op op = counted;

	op.done = count_a_send;
	op.arg = &counted;
	MUST(memtug_am_set_handler(node->endpoint, STREAM_ID, NULL, NULL));
	MUST(memtug_counter_create(node->endpoint, &counted.counter));
	MUST(memtug_tag_receive(node->endpoint, NULL, 0, 0, &word, 8, &op, NULL));
	node_post(sender, send_late, node);
	EXPECT_EQ(0, memtug_counter_wait(counted.counter, 1, MEMTUG_FOREVER));
	EXPECT_EQ(-EDEADLK, memtug_counter_wait(counted.counter, 2, MEMTUG_FOREVER));
	memtug_counter_destroy(counted.counter);
}

TEST_HARNESS_MAIN
