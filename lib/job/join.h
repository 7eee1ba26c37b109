/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ways to join a job.
 *
 * Each is given a job that has its endpoint, and fills in the rank, the size, the roster and, if
 * there are several, the nodes. After a failure the caller releases whatever is there.
 */
#ifndef JOB_JOIN_H
#define JOB_JOIN_H

#include "job/job.h"
#include "util/clock.h"

/* What a launcher's variables say. */
struct launch_id {
	uint64_t name; /* of the socket on which the ranks meet */
	uint64_t check; /* another digest of the job's identity, which is not public */
	int exit_fd; /* polls readable once any rank has ended; or -1. It is not ours to close. */
};

/* launcher.c: finds out what started this process, and joins in its way. */
int join_by_launcher(struct memtug_job *job);

/* meeting.c: for ranks on one node, whose rank and size are set. */
int bootstrap_join(struct memtug_job *job, const struct launch_id *launch);

/*
 * exchange.c: for ranks that have an allgather, and whose rank and size are set. If @err is not 0
 * this rank has failed already, and may have no endpoint: it only tells the others.
 */
int modex_join(struct memtug_job *job, memtug_allgather_fn allgather, void *arg, int err);

/* budget.c: may lower the fast_box_count and max_fragments of an endpoint that has just joined. */
void budget_apply(struct memtug_endpoint *endpoint, int local_ranks);

/* pmix.c */
int pmix_join(struct memtug_job *job);

/* job.c: when join_timeout_ms runs out if it starts now, by clock_now(); UINT64_MAX for never. */
uint64_t job_deadline(const struct memtug_job *job);

#endif
