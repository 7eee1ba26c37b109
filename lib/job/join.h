/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ways to join a job.
 *
 * Each is given a job that has its endpoint, and fills in the rank, the size, the address table
 * and, if there are several, the nodes. After a failure the caller releases whatever is there.
 */
#ifndef JOB_JOIN_H
#define JOB_JOIN_H

#include "job/job.h"
#include "util/clock.h"

/* The identity of a job, as two digests of its launcher's variables. */
struct launch_id {
	uint64_t name; /* of rank 0's bootstrap socket, which anyone can list */
	uint64_t check; /* is not public, and tells apart two jobs with one name */
	int exit_fd; /* polls readable once any rank has ended; or -1. It is not ours to close. */
};

/* join.c: finds out which launcher started this process, and joins in its way. */
int join_by_launcher(struct memtug_job *job);

/* bootstrap.c: for ranks on one machine, whose rank and size are set. */
int bootstrap_join(struct memtug_job *job, const struct launch_id *launch);

/*
 * modex.c: for ranks that have an allgather, and whose rank and size are set. If @err is not 0 this
 * rank has failed already, and may have no endpoint: it only tells the others.
 */
int modex_join(struct memtug_job *job, memtug_allgather_fn allgather, void *arg, int err);

/* budget.c: may lower the fast_box_count and max_fragments of an endpoint that has just joined. */
void budget_apply(struct memtug_endpoint *endpoint, int local_ranks);

/* pmix.c */
int pmix_join(struct memtug_job *job);

/* job.c: -EPROTONOSUPPORT, with a text that names both releases, unless @release is ours. */
int job_check_release(uint32_t release, int rank);

/* job.c: when join_timeout_ms runs out if it starts now, by clock_now(); UINT64_MAX for never. */
uint64_t job_deadline(const struct memtug_job *job);

#endif
