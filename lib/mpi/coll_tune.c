// SPDX-License-Identifier: BSD-2-Clause
/*
 * Choosing between memtug and the MPI for very long calls that only move data.
 *
 * memtug copies such data twice, through buffers that stay in a cache. Most MPIs have the kernel copy
 * it once. Which is faster depends on the CPU, and on whether the program's buffers fit its caches. So
 * rank 0 times both, from the vote, at which all ranks meet, and casts its vote for the faster. The
 * result is the same either way.
 */
#include <stdlib.h>
#include <time.h>

#include "mpi/coll_comm.h"

#define TUNED_MIN (UINT64_C(256) << 10) /* bytes */
#define SIZE_CLASSES 8 /* each a power of two */
#define TRIAL_CALLS 2 /* in a row, since the first finds the other way's data in the caches */
#define TRIAL_PERIOD 64

#define VOTE_SLOWER (UINT32_C(1) << 31) /* the lower bits count the ranks that are not able */

enum way {
	WAY_MEMTUG,
	WAY_MPI,
	WAYS
};

struct tuned_class {
	uint64_t cost[WAYS]; /* nanoseconds for each MiB, or 0 */
	uint32_t calls;
	enum way faster; /* as of the last trial */
};

struct coll_tuner {
	struct tuned_class classes[MEMTUG_ALLTOALLV + 1][SIZE_CLASSES];
	/* Of the call that is being timed. */
	enum way way;
	uint64_t bytes;
	uint64_t started;
};

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

/* Null if this rank has no say in the call. */
static struct tuned_class *class_of(struct mpi_coll *coll, enum memtug_collective_kind kind,
				    uint64_t bytes)
{
	if (coll->rank || bytes < TUNED_MIN)
		return NULL;
	if (!coll->tuner)
		coll->tuner = calloc(1, sizeof(*coll->tuner));
	if (!coll->tuner)
		return NULL;
	return &coll->tuner->classes[kind][min_u64(63 - __builtin_clzll(bytes / TUNED_MIN),
						   SIZE_CLASSES - 1)];
}

/* In each period the slower way gets a trial, after which the two are compared again. */
static enum way choose_way(struct tuned_class *class)
{
	uint32_t turn = class->calls % TRIAL_PERIOD / TRIAL_CALLS;

	if (turn == 1)
		return !class->faster;
	if (class->cost[WAY_MPI])
		class->faster = class->cost[WAY_MPI] < class->cost[WAY_MEMTUG];
	return class->faster;
}

int coll_vote_tuned(struct mpi_coll *coll, enum memtug_collective_kind kind, bool able,
		    uint64_t bytes)
{
	struct tuned_class *class = class_of(coll, kind, bytes);
	enum way way = class ? choose_way(class) : WAY_MEMTUG;
	uint32_t votes = (able ? 0 : 1) | (way == WAY_MPI ? VOTE_SLOWER : 0);
	int err = memtug_allreduce(coll->group, &votes, &votes, 1, MEMTUG_UINT32, MEMTUG_SUM);

	if (err || votes & ~VOTE_SLOWER)
		return coll_status(coll, err) ?: coll_pass(kind, WHY_ODD_TYPE, bytes);
	if (class) {
		coll->timed = class;
		coll->tuner->way = way;
		coll->tuner->bytes = bytes;
		coll->tuner->started = now_ns();
	}
	return votes ? coll_pass(kind, "it is very long, and the MPI's own is timed too", bytes) :
		       0;
}

/* Interruptions only ever add time, so a cost falls at once and rises slowly. */
void coll_tune_record(struct mpi_coll *coll)
{
	const struct coll_tuner *tuner = coll->tuner;
	uint64_t cost = (now_ns() - tuner->started) * 1024 / (tuner->bytes / 1024) + 1;
	uint64_t *known = &coll->timed->cost[tuner->way];

	*known = *known ? min_u64(cost, *known + *known / 8) : cost;
	coll->timed->calls++;
	coll->timed = NULL;
}
