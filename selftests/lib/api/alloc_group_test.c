// SPDX-License-Identifier: GPL-2.0
/*
 * Each allocation of one rank fails in turn while a job joins, makes groups and segments, and runs
 * collectives. The ranks are threads. One that meets an error leaves, and no other may then hang.
 */
#include <pthread.h>

#include "harness.h"

#include "fault_inject.h"
#include "fault_sweep.h"

#define RANKS 2
#define COUNT (20 * KIB) /* enough for the buffers to be mapped */

FIXTURE(alloc){};

FIXTURE_VARIANT(alloc)
{
	int victim;
	bool two_nodes; /* by a made-up topology, so that the ranks exchange messages */
	bool apart; /* two nodes with a conduit on loopback, which is slow, so they only join */
	bool from_start; /* or else the faults begin when the endpoint is open */
};

FIXTURE_VARIANT_ADD(alloc, leader){ .victim = 0, .from_start = true };
FIXTURE_VARIANT_ADD(alloc, follower){ .victim = 1 };
FIXTURE_VARIANT_ADD(alloc, two_nodes){ .victim = 1, .two_nodes = true };
FIXTURE_VARIANT_ADD(alloc, apart){ .victim = 0, .apart = true };

FIXTURE_SETUP(alloc)
{
	test_begin();
	SKIP_IF(variant->apart ? conduit_skip_reason() : NULL);
}

CHECKED_TEARDOWN(alloc)

struct rank {
	const FIXTURE_VARIANT(alloc) * variant;
	struct rank *all;
	int index;
	long nth; /* the allocation that fails, if this is the victim */
	pthread_t thread;
	const void *contribution;
	unsigned int steps; /* how many barriers it has entered */
	bool left;
	int result;
	int32_t send[COUNT], receive[COUNT];
};

/* Fails if a rank has left without entering. */
static int thread_barrier(struct rank *rank)
{
	unsigned int step = INCREMENT(rank->steps);

	for (struct rank *other = rank->all; other < rank->all + RANKS; other++) {
		IDLE_UNTIL(LOAD(other->steps) >= step || LOAD(other->left));
		if (LOAD(other->steps) < step)
			return -ECONNRESET;
	}
	return 0;
}

static int allgather(const void *mine, void *all, size_t size, void *arg)
{
	struct rank *rank = arg;

	if (!rank->steps && rank->index == rank->variant->victim && !rank->variant->from_start)
		fault_arm(rank->nth);
	rank->contribution = mine;
	if (thread_barrier(rank))
		return -ECONNRESET;
	for (int i = 0; i < RANKS; i++)
		memcpy((char *)all + i * size, rank->all[i].contribution, size);
	return thread_barrier(rank);
}

static int run_collectives(struct rank *rank, struct memtug_group *group)
{
	const struct memtug_collective alltoall = {
		.size = sizeof(alltoall),
		.kind = MEMTUG_ALLTOALL,
		.send = rank->send,
		.receive = rank->receive,
		.count = sizeof(int32_t),
	};
	struct memtug_request *request;
	uint64_t lengths[RANKS];
	int err;

	for (size_t i = 0; i < COUNT; i++)
		rank->send[i] = (int32_t)i + rank->index;
	TRY(memtug_allreduce(group, rank->send, rank->receive, COUNT, MEMTUG_INT32, MEMTUG_SUM));
	for (size_t i = 0; i < COUNT; i++)
		CHECK_EQ(RANKS * i + RANKS * (RANKS - 1) / 2, rank->receive[i]);
	TRY(memtug_reduce_scatter(group, rank->send, rank->receive, 1, MEMTUG_INT32, MEMTUG_MAX));
	CHECK_EQ(rank->index + RANKS - 1, rank->receive[0]);
	TRY(memtug_collective_start(group, &alltoall, NULL, &request));
	err = CHECKED(memtug_request_wait(request, PATIENCE_MS));
	memtug_request_free(request);
	if (err)
		return err;
	for (int i = 0; i < RANKS; i++)
		CHECK_EQ(rank->index + i, rank->receive[i]);
	for (int i = 0; i < RANKS; i++)
		lengths[i] = sizeof(int32_t);
	TRY(memtug_alltoallv(group, rank->send, lengths, NULL, rank->send, lengths, NULL));
	for (int i = 0; i < RANKS; i++)
		CHECK_EQ(rank->index + i, rank->send[i]);
	return 0;
}

static int share_segment(struct rank *rank, struct memtug_group *group, struct memtug_group *copy)
{
	struct memtug_part part = { .size = sizeof(part) };
	struct memtug_segment *segment, *again;
	int seen;

	TRY(memtug_segment_create(group, KIB, NULL, &segment));
	TRY(memtug_segment_part(segment, rank->index, &part));
	*(int *)part.data = 100 + rank->index;
	TRY(memtug_segment_share(copy, segment, &again));
	if (!rank->variant->two_nodes)
		TRY(memtug_segment_part(again, !rank->index, &part));
	seen = *(int *)part.data;
	TRY(memtug_barrier(group));
	CHECK_EQ(100 + (rank->variant->two_nodes ? rank->index : !rank->index), seen);
	return 0;
}

/* Threads cannot both map a part at one address, so this takes a group of one. */
static int move_segment(struct rank *rank, struct memtug_group *group)
{
	const struct memtug_segment_options options = {
		.size = sizeof(options),
		.flags = MEMTUG_SEGMENT_SAME_ADDRESS,
	};
	struct memtug_segment *segment;
	struct memtug_group *alone;

	TRY(memtug_group_split(group, rank->index, 0, &alone));
	return CHECKED(memtug_segment_create(alone, KIB, &options, &segment));
}

static int use_groups(struct rank *rank, struct memtug_job *job)
{
	const struct memtug_place place = { .node = rank->index };
	const struct memtug_group_options options = {
		.size = sizeof(options),
		.place = rank->variant->two_nodes ? &place : NULL,
		.timeout_ms = PATIENCE_MS,
	};
	struct memtug_group *group, *copy, *survivors;

	TRY(memtug_group_create(job, NULL, 0, &options, &group));
	TRY(run_collectives(rank, group));
	TRY(memtug_group_duplicate(group, &copy));
	TRY(share_segment(rank, group, copy));
	TRY(move_segment(rank, group));
	TRY(memtug_barrier(group));
	TRY(memtug_group_shrink(copy, &survivors));
	return CHECKED(memtug_barrier(survivors));
}

static void *run_rank(void *arg)
{
	struct rank *rank = arg;
	static const char *const local[] = { "spin_us=0", "group_buffer_size=64K", NULL };
	static const char *const apart[] = { "node=alone", LOOPBACK_CONDUIT, NULL };
	const struct memtug_options endpoint = {
		.size = sizeof(endpoint),
		.settings = rank->variant->apart ? apart : local,
	};
	const struct memtug_job_options options = {
		.size = sizeof(options),
		.endpoint = &endpoint,
		.allgather = allgather,
		.allgather_arg = rank,
		.rank = rank->index,
		.ranks = RANKS,
	};
	struct memtug_job *job;

	if (rank->index != rank->variant->victim)
		fault_exempt_thread();
	else if (rank->variant->from_start)
		fault_arm(rank->nth);
	rank->result = CHECKED(memtug_job_join(&options, &job));
	if (!rank->result) {
		rank->result = rank->variant->apart ? 0 : use_groups(rank, job);
		CHECKED(memtug_job_leave(job));
	}
	CHECK(rank->result != -ETIMEDOUT);
	STORE(rank->left, true);
	return NULL;
}

static int run_job(const void *variant, long nth)
{
	static struct rank ranks[RANKS];
	int err = 0;

	for (int i = 0; i < RANKS; i++)
		ranks[i] =
			(struct rank){ .variant = variant, .all = ranks, .index = i, .nth = nth };
	for (int i = 0; i < RANKS; i++)
		CHECK_EQ(0, pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]));
	for (int i = 0; i < RANKS; i++) {
		CHECK_EQ(0, pthread_join(ranks[i].thread, NULL));
		err = err ?: ranks[i].result;
	}
	return err;
}

TEST_F(alloc, a_job_with_groups_collectives_and_segments)
{
	fault_sweep(run_job, variant);
}

TEST_HARNESS_MAIN
