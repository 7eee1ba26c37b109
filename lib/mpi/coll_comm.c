// SPDX-License-Identifier: BSD-2-Clause
/*
 * Giving a communicator a group, once that will pay.
 *
 * A group takes about a millisecond to make and a few descriptors to keep, so a process has only a
 * few. The members count a communicator's traffic alike, and at the same call they vote, through the
 * MPI's own allreduce. Each asks for twice the traffic that its last group had to show, so that a
 * program which makes and frees communicators in a loop soon stops paying. Nothing here goes by the
 * clock, so each run of a program changes over at the same call.
 *
 * Among three or more ranks, memtug sums floats in another order than the MPI does. A program may
 * compare the bits of two sums, so the first such call of each kind settles who does all of them: it
 * brings the vote forward if it can, and otherwise pins its kind to the MPI.
 *
 * The table of groups is shared by threads, and is changed by atomics.
 */
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "mpi/coll_comm.h"

#define GROUPS_MAX 8
#define DESCRIPTORS_PER_GROUP 128 /* of the limit; a group holds a tenth of that */
#define GROUPS_FOR_SUMS 4 /* so many are made at the first sum of floats, whatever the traffic */
#define TRAFFIC_PER_RANK 16 /* before the first vote */
#define DOUBLINGS_MAX 11
#define TRAFFIC_BYTES 4096 /* count as one more call */
#define CROWDED_SHORT_TOTAL (UINT64_C(512) << 10)
#define SET_UP_MS 20000
#define NEVER INT64_MAX

#define KIND(name) (1u << MEMTUG_##name)
#define KINDS_AWAITING_ALL                                                          \
	(KIND(BARRIER) | KIND(ALLREDUCE) | KIND(REDUCE_SCATTER) | KIND(ALLGATHER) | \
	 KIND(ALLTOALL) | KIND(REDUCE_SCATTERV) | KIND(ALLGATHERV))

const char *const coll_names[] = {
	[MEMTUG_BARRIER] = "MPI_Barrier",
	[MEMTUG_BROADCAST] = "MPI_Bcast",
	[MEMTUG_REDUCE] = "MPI_Reduce",
	[MEMTUG_ALLREDUCE] = "MPI_Allreduce",
	[MEMTUG_REDUCE_SCATTER] = "MPI_Reduce_scatter_block",
	[MEMTUG_GATHER] = "MPI_Gather",
	[MEMTUG_ALLGATHER] = "MPI_Allgather",
	[MEMTUG_SCATTER] = "MPI_Scatter",
	[MEMTUG_ALLTOALL] = "MPI_Alltoall",
	[MEMTUG_SCAN] = "MPI_Scan",
	[MEMTUG_EXSCAN] = "MPI_Exscan",
	[MEMTUG_REDUCE_SCATTERV] = "MPI_Reduce_scatter",
	[MEMTUG_ALLGATHERV] = "MPI_Allgatherv",
	[MEMTUG_SCATTERV] = "MPI_Scatterv",
	[MEMTUG_ALLTOALLV] = "MPI_Alltoallv",
};

/* The communicators that have a group, or are voting on one. */
static struct mpi_coll *_Atomic holders[GROUPS_MAX];
static atomic_uint groups_made;

void coll_init(struct mpi_coll *coll, MPI_Comm comm, int rank, int size)
{
	*coll = (struct mpi_coll){ .comm = comm, .rank = rank, .size = size };
	coll->vote_at = comm == MPI_COMM_WORLD ? (uint64_t)size / 4 :
						 (uint64_t)size * TRAFFIC_PER_RANK;
}

static bool holders_add(struct mpi_coll *coll)
{
	struct rlimit limit = { 0 };
	uint64_t room;

	getrlimit(RLIMIT_NOFILE, &limit);
	room = min_u64(limit.rlim_cur / DESCRIPTORS_PER_GROUP, GROUPS_MAX);
	for (uint64_t i = 0; i < room; i++) {
		struct mpi_coll *none = NULL;

		if (atomic_compare_exchange_strong(&holders[i], &none, coll))
			return true;
	}
	return false;
}

static void holders_remove(const struct mpi_coll *coll)
{
	for (int i = 0; i < GROUPS_MAX; i++)
		if (holders[i] == coll)
			holders[i] = NULL;
}

void coll_close(struct mpi_coll *coll)
{
	if (coll->job)
		memtug_endpoint_set_wait_hook(memtug_job_endpoint(coll->job), NULL, NULL);
	memtug_job_leave(coll->job);
	free(coll->scratch[0]);
	free(coll->lengths);
	free(coll->tuner);
	holders_remove(coll);
	*coll = (struct mpi_coll){ .obstacle = "the communicator's group has been closed" };
}

void coll_close_all(void)
{
	for (int i = 0; i < GROUPS_MAX; i++)
		if (holders[i])
			coll_close(holders[i]);
}

static int is_gpu_runtime(struct dl_phdr_info *object, size_t size, void *arg)
{
	static const char *const names[] = { "/libcuda.so", "/libamdhip64.so", "/libze_loader.so" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strstr(object->dlpi_name, names[i]))
			return 1;
	return 0;
}

/* The traffic that this rank wants to see before it takes part in a group. */
static int64_t traffic_wanted(struct mpi_coll *coll, bool for_sums)
{
	unsigned int made = groups_made;
	uint64_t wanted = (uint64_t)coll->size * TRAFFIC_PER_RANK << min_u64(made, DOUBLINGS_MAX);

	if (made > (for_sums ? GROUPS_FOR_SUMS - 1 : 0) && coll->traffic < wanted)
		return (int64_t)wanted;
	/* An MPI that takes a GPU's memory has loaded its driver, and we cannot read that memory. */
	if (dl_iterate_phdr(is_gpu_runtime, NULL))
		return NEVER;
	return holders_add(coll) ? 0 : (int64_t)coll->traffic * 4;
}

static int join_allgather(const void *mine, void *all, size_t size, void *coll)
{
	return host_allgather(coll, mine, all, (int)size) ? -ECOMM : 0;
}

static int join_job(struct mpi_coll *coll)
{
	/*
	 * Nothing would wake a wait for the MPI's traffic, so it spins on, as the MPI's own do. With
	 * "forever" it would also yield to a busy thread on its CPU, a time slice for each call.
	 */
	static const char *const settings[] = { "conduits=", "spin_us=86400s",
						"join_timeout_ms=20000", NULL };
	const struct memtug_options endpoint = { .size = sizeof(endpoint), .settings = settings };
	const struct memtug_job_options options = {
		.size = sizeof(options),
		.flags = MEMTUG_JOB_ONE_NODE,
		.endpoint = &endpoint,
		.allgather = join_allgather,
		.allgather_arg = coll,
		.rank = coll->local_rank,
		.ranks = coll->local_size,
	};

	return memtug_job_join(&options, &coll->job) ?:
		       memtug_endpoint_set_wait_hook(memtug_job_endpoint(coll->job), host_progress,
						     coll);
}

static int create_group(struct mpi_coll *coll, struct memtug_group **group)
{
	const struct memtug_group_options options = {
		.size = sizeof(options),
		.flags = MEMTUG_GROUP_EAGER | MEMTUG_GROUP_NATIVE_FLOAT,
		.timeout_ms = SET_UP_MS,
	};

	return memtug_group_create(coll->job, NULL, 0, &options, group) ?:
		       memtug_group_set_timeout(*group, MEMTUG_FOREVER);
}

/* Where ranks outnumber CPUs, a vote costs each a turn on one, which is worth packing far more. */
static bool allocate_scratch(struct mpi_coll *coll, const struct memtug_group *group)
{
	struct memtug_group_info info = { .size = sizeof(info) };

	memtug_group_query(group, &info);
	coll->scratch_size = max_u64(info.flags & MEMTUG_GROUP_CROWDED ? CROWDED_SHORT_TOTAL :
									 SHORT_TOTAL,
				     SHORT_BLOCK * coll->local_size);
	coll->scratch[0] = aligned_alloc(CACHE_LINE, 2 * coll->scratch_size);
	coll->lengths = calloc(coll->local_size, 4 * sizeof(*coll->lengths));
	if (coll->scratch[0])
		coll->scratch[1] = coll->scratch[0] + coll->scratch_size;
	return coll->scratch[0] && coll->lengths;
}

/* Whether a step of the set-up has worked on every rank. */
static bool all_succeeded(struct mpi_coll *coll, int err)
{
	int64_t failed = err != 0;

	if (err)
		summary_declined("collectives", "%s", memtug_last_error());
	return !host_maximum(coll, &failed) && !failed;
}

static void open_group(struct mpi_coll *coll)
{
	struct memtug_group *group = NULL;
	const char *obstacle = host_find_locals(coll);

	groups_made++;
	if (!obstacle && all_succeeded(coll, join_job(coll)) &&
	    all_succeeded(coll, create_group(coll, &group) ?: !allocate_scratch(coll, group))) {
		coll->group = group;
		return;
	}
	coll_close(coll);
	coll->obstacle = obstacle ?: "the communicator's ranks could not share memory";
}

static void vote_on_group(struct mpi_coll *coll, bool for_sums)
{
	int64_t wanted;

	coll->obstacle = host_obstacle(coll);
	if (coll->obstacle)
		return;
	wanted = traffic_wanted(coll, for_sums);
	if (host_maximum(coll, &wanted))
		wanted = NEVER;
	if (!wanted) {
		open_group(coll);
		return;
	}
	holders_remove(coll);
	coll->vote_at = wanted;
	if (wanted == NEVER)
		coll->obstacle = "a rank may pass buffers on a GPU";
}

bool coll_consider(struct mpi_coll *coll, enum memtug_collective_kind kind, uint64_t bytes,
		   bool rounds)
{
	/* A vote waits for every rank, which a program may not expect of other calls. */
	bool may_vote = KINDS_AWAITING_ALL >> kind & 1;
	bool pinned = rounds && coll->pinned >> kind & 1, settles = rounds && !pinned;

	coll->traffic += 1 + bytes / TRAFFIC_BYTES;
	if (!coll->obstacle && may_vote && (settles || coll->traffic >= coll->vote_at))
		vote_on_group(coll, settles);
	if (coll->group && !pinned)
		return true;
	coll->pinned |= (unsigned int)rounds << kind;
	coll_pass(kind, coll->obstacle ?: "the communicator had too little traffic", bytes);
	return false;
}

int coll_failed(struct mpi_coll *coll, int err)
{
	/* The launcher is about to end the job, and to say why. An error here would only hide that. */
	if (err == -ECONNRESET)
		return COLL_PASS;
	fprintf(stderr, "memtug: a collective failed: %s\n", memtug_last_error());
	return host_error(coll, err == -EBADE ? MPI_ERR_TRUNCATE : MPI_ERR_OTHER);
}

int coll_vote(struct mpi_coll *coll, enum memtug_collective_kind kind, bool able, const char *why,
	      uint64_t bytes)
{
	uint32_t unable = !able;
	int err = memtug_allreduce(coll->group, &unable, &unable, 1, MEMTUG_UINT32, MEMTUG_SUM);

	return coll_status(coll, err) ?: unable ? coll_pass(kind, why, bytes) : 0;
}
