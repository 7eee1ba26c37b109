/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding that a rank has ended before it joined, under a launcher that does not say so.
 *
 * The ranks of one machine are children of one process of the launcher's. If that has fewer children
 * than the job has ranks, and starts no more, some rank will never come. Where /proc does not show
 * such a process, nothing is found. A census belongs to the joining thread.
 */
#ifndef JOB_CENSUS_H
#define JOB_CENSUS_H

#include <sys/types.h>

#include "util/util.h"
#include "job/launcher.h"

#define CENSUS_PERIOD_MS 500 /* between counts */

/* All zeroes is a new one. */
struct census {
	pid_t parent; /* of the ranks; 0 until it has been looked for, and -1 if there is none */
	int children;
	uint64_t counted; /* by clock_now() */
	uint64_t changed; /* when @children last did */
};

/* Call it at least once a period while waiting. @launcher may be null. */
bool census_lacks_rank(struct census *census, const struct launcher *launcher, int ranks);

#endif
