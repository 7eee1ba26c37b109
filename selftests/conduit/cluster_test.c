// SPDX-License-Identifier: GPL-2.0
/* A job on three nodes, with two ranks on each. */
#include <stdatomic.h>

#include "coll_case.h"
#include "lan.h"
#include "pair.h"

#define RANKS (2 * LAN_NODES)

struct meeting {
	const char *settings[3];
	atomic_int arrivals;
	char blocks[RANKS][MEMTUG_ADDRESS_MAX];
};

/* Each rank's own. */
static struct memtug_job *job;
static struct memtug_group *group;
static int rank;

FIXTURE(cluster)
{
	struct lan *lan;
	struct node *ranks[RANKS];
	struct meeting *meeting;
};

PROVIDER_VARIANTS(cluster);

static void meet(struct meeting *meeting)
{
	int goal = (meeting->arrivals++ / RANKS + 1) * RANKS;

	WAIT_UNTIL(meeting->arrivals >= goal);
}

static int allgather(const void *mine, void *all, size_t size, void *arg)
{
	struct meeting *meeting = arg;

	memcpy(meeting->blocks[rank], mine, size);
	meet(meeting);
	for (int i = 0; i < RANKS; i++)
		memcpy((char *)all + i * size, meeting->blocks[i], size);
	meet(meeting);
	return 0;
}

static void join(struct node *node, void *arg)
{
	struct meeting *meeting = arg;
	const struct memtug_options endpoint = { .size = sizeof(endpoint),
						 .settings = meeting->settings };
	const struct memtug_job_options options = {
		.size = sizeof(options),
		.endpoint = &endpoint,
		.allgather = allgather,
		.allgather_arg = meeting,
		.rank = rank,
		.ranks = RANKS,
	};

	MUST(memtug_job_join(&options, &job));
	node->endpoint = memtug_job_endpoint(job);
	node->address.size = MUST(memtug_endpoint_address(node->endpoint, node->address.bytes,
							  sizeof(node->address.bytes)));
	MUST(memtug_am_set_handler(node->endpoint, STREAM_ID, stream_receive, node));
	CHECK_EQ(LAN_NODES, memtug_job_nodes(job));
}

static void leave(struct node *node, void *arg)
{
	node->endpoint = NULL;
	MUST(memtug_job_leave(job));
}

static void on_all(FIXTURE_DATA(cluster) *self, node_fn *fn)
{
	for (int i = 0; i < RANKS; i++)
		if (self->ranks[i]->pid > 0)
			node_post(self->ranks[i], fn, self->meeting);
	for (int i = 0; i < RANKS; i++)
		if (self->ranks[i]->pid > 0)
			node_wait(self->ranks[i]);
}

/* TCP is what a job takes when it is told nothing. */
static void start(FIXTURE_DATA(cluster) *self, const char *provider, const char *timeout)
{
	self->meeting->settings[0] = timeout;
	if (strcmp(provider, "tcp;ofi_rxm") != 0)
		self->meeting->settings[1] = text("conduits=provider=%s", provider);
	on_all(self, join);
}

/* The ranks are slower than one process, since they share the CPUs. */
static const char *short_timeout(void)
{
	return text("conduit_timeout_ms=%d", short_timeout_ms() * 3 / 2);
}

FIXTURE_SETUP(cluster)
{
	test_begin();
	SKIP_IF(lan_skip_reason());
	SKIP_IF(provider_skip_reason(variant->provider));
	self->lan = lan_create();
	self->meeting = shared(sizeof(*self->meeting));
	for (rank = 0; rank < RANKS; rank++)
		self->ranks[rank] = lan_fork(self->lan, rank / 2);
}

FIXTURE_TEARDOWN(cluster)
{
	if (_metadata->exit_code != KSFT_PASS)
		return;
	on_all(self, leave);
	lan_destroy(self->lan);
	test_end();
}

static struct memtug_peer *peer_at(int other)
{
	struct memtug_peer *peer;

	MUST(memtug_job_peer(job, other, &peer));
	return peer;
}

static void connect_all_at_once(struct node *node, void *meeting)
{
	static const uint64_t lengths[] = { 8, 20000, 300000, 0, 70000, 8 };
	uint64_t goal = node->received + RANKS * ARRAY_SIZE(lengths);

	meet(meeting);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		for (int other = 0; other < RANKS; other++)
			stream_send(peer_at(other), lengths[i]);
	node_flush(node);
	WAIT_UNTIL(node->received == goal);
}

static void check_ways(struct node *node, void *arg)
{
	struct memtug_conduit *conduit;

	for (int other = 0; other < RANKS; other++) {
		MUST(memtug_peer_conduit(peer_at(other), &conduit));
		CHECK_EQ(other / 2 != rank / 2, !!conduit);
	}
	CHECK_EQ(RANKS - 2, conduit_info(node, NULL).peers);
	CHECK_EQ(0, conduit_info(node, NULL).dropped);
	CHECK_EQ(MEMTUG_TRANSPORT_ETHERNET, transport_of(node, NULL).kind);
	CHECK(node->address.size <= 64);
}

static void form_group(struct node *node, void *arg)
{
	MUST(memtug_group_create(job, NULL, 0, NULL, &group));
	CHECK_EQ(LAN_NODES, group_info(group).nodes);
	CHECK_EQ(2, group_info(group).local_size);
}

static int run_one(struct memtug_group *members, enum memtug_collective_kind kind, uint64_t count)
{
	return coll_case_run(&(struct coll_case){ .group = members, .kind = kind, .count = count });
}

static void run_collectives(struct node *node, void *arg)
{
	struct memtug_part part = { .size = sizeof(part) };
	struct memtug_segment *segment;

	coll_case_run_all(group, 5, NULL);
	MUST(run_one(group, MEMTUG_ALLREDUCE, 100000));
	MUST(run_one(group, MEMTUG_BROADCAST, 100000));
	MUST(memtug_segment_create(group, KIB, NULL, &segment));
	for (int other = 0; other < RANKS; other++)
		CHECK_EQ(other / 2 == rank / 2, !memtug_segment_part(segment, other, &part));
}

static void exercise_across(FIXTURE_DATA(cluster) *self)
{
	struct target *target = target_create(self->ranks[5], FROM_MALLOC, 400000, READ_WRITE);

	CHECK_EQ(MEMTUG_PATH_COPY, node_exercise(self->ranks[0], target));
}

TEST_F(cluster, everybody_makes_first_contact_at_once_and_then_all_the_rest_works)
{
	start(self, variant->provider, "conduit_timeout_ms=never");
	EXPECT_EQ(0, self->lan->carried[0] + self->lan->carried[1]);
	on_all(self, connect_all_at_once);
	on_all(self, check_ways);
	EXPECT_LT(24 * 390000, self->lan->carried[0] + self->lan->carried[1]);
	exercise_across(self);
	on_all(self, form_group);
	on_all(self, run_collectives);
}

TEST_F(cluster, lost_packets_lose_nothing)
{
	start(self, variant->provider, "conduit_timeout_ms=never");
	self->lan->loss = 20;
	on_all(self, connect_all_at_once);
	exercise_across(self);
	EXPECT_LT(10, (uint64_t)self->lan->lost);
	self->lan->loss = 0;
}

static void carry_on_without_rank_3(struct node *node, void *arg)
{
	struct memtug_group *survivors;
	char byte;
	int err = run_one(group, MEMTUG_ALLREDUCE, 10);

	CHECK(err == -ECONNRESET || err == -EHOSTUNREACH);
	err = memtug_tag_receive_wait(node->endpoint, peer_at(3), 0, 0, &byte, 1, NULL, PATIENCE_MS,
				      NULL);
	CHECK(err == -ECONNRESET || (rank != 2 && err == -EHOSTUNREACH));
	MUST(memtug_group_shrink(group, &survivors));
	CHECK_EQ(RANKS - 1, memtug_group_size(survivors));
	MUST(run_one(survivors, MEMTUG_ALLREDUCE, 10));
	node_flush(node);
}

TEST_F(cluster, a_killed_rank_is_an_error_everywhere_and_the_others_go_on)
{
	start(self, variant->provider, short_timeout());
	on_all(self, connect_all_at_once);
	on_all(self, form_group);
	node_kill(self->ranks[3]);
	on_all(self, carry_on_without_rank_3);
}

static void meet_partition(struct node *node, void *arg)
{
	for (int other = 0; other < RANKS; other++)
		if ((other >= 4) != (rank >= 4))
			stream_send(peer_at(other), 8);
	for (int other = 0; other < RANKS; other++) {
		bool beyond = (other >= 4) != (rank >= 4);

		stream_post(peer_at(other), 200000, NULL, NULL);
		CHECK_EQ(beyond ? -EHOSTUNREACH : 0, flush(peer_at(other)));
		CHECK_EQ(beyond ? -EHOSTUNREACH : 0, memtug_peer_status(peer_at(other)));
	}
}

TEST_F(cluster, a_partition_is_an_error_on_both_sides_and_within_each_nothing_fails)
{
	start(self, variant->provider, short_timeout());
	on_all(self, connect_all_at_once);
	self->lan->cut_off[2] = true;
	on_all(self, meet_partition);
	self->lan->cut_off[2] = false;
	node_deliver(self->ranks[0], self->ranks[2], MIB);
	EXPECT_EQ(-EHOSTUNREACH, node_failure(self->ranks[0], self->ranks[4]));
}

TEST_HARNESS_MAIN
