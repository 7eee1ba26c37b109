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
#include "job/launcher.h"
#include "util/clock.h"

/* The identity of a job, as two digests of its launcher's variables. */
struct launch_id {
	uint64_t name; /* of rank 0's bootstrap socket, which anyone can list */
	uint64_t check; /* is not public, and tells apart two jobs with one name */
	int exit_fd; /* polls readable once any rank has ended; or -1. It is not ours to close. */
	const struct launcher *launcher; /* or null */
};

/*
 * join.c: joins by the name in @options, or else in the way of whichever launcher started this
 * process. If opening the endpoint has failed with @err, this only tells the others.
 */
int join_by_launcher(struct memtug_job *job, const struct memtug_job_options *options, int err);

/* join.c */
struct launch_id launch_id_read(const struct launcher *launcher);

/*
 * claim.c: -EADDRINUSE if another process is this rank. If the launcher setting has @named the
 * launcher, only one that has joined counts.
 */
int claim_check(const struct launcher *launcher, const struct launch_id *id, bool named);

/* claim.c: after a join. Returns a descriptor to keep until the leave, or a negative number. */
int claim_take(const struct launcher *launcher, const struct launch_id *id);

/* bootstrap.c: for ranks on one machine, whose rank and size are set. */
int bootstrap_join(struct memtug_job *job, const struct launch_id *launch);

/* bootstrap.c: fails if a bootstrap would run out of descriptors, too late to tell the others. */
int bootstrap_check_descriptors(int rank);

/* bootstrap.c: gives the others @err and its @reason. Returns -EMFILE if it lacks descriptors. */
int bootstrap_report_failure(const struct launch_id *launch, const char *socket_dir, int rank,
			     int ranks, int err, const char *reason);

/*
 * modex.c: for ranks that have an allgather, and whose rank and size are set. If @err is not 0 this
 * rank has failed already, and may have no endpoint: it only tells the others.
 */
int modex_join(struct memtug_job *job, memtug_allgather_fn allgather, void *arg, int err);

/* budget.c: may lower the fast_box_count and max_fragments of an endpoint that is joining. */
void budget_apply(struct memtug_endpoint *endpoint, int local_ranks);

/* pmix.c */
int pmix_join(struct memtug_job *job);

/* job.c: -EPROTONOSUPPORT, with a text that names both releases, unless @release is ours. */
int job_check_release(uint32_t release, int rank);

/* job.c: when join_timeout_ms runs out if it starts now, by clock_now(); UINT64_MAX for never. */
uint64_t job_deadline(const struct memtug_job *job);

#endif
