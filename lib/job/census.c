// SPDX-License-Identifier: BSD-2-Clause
/* Counting the ranks that a launcher still has. */
#include "util/clock.h"
#include "util/procfs.h"
#include "job/census.h"

#define SETTLED_NS (5000 * NS_PER_MS) /* a launcher that has started no rank for so long is done */

static bool has_ranks_variables(pid_t pid, const struct launcher *launcher)
{
	return procfs_contains(pid, "environ", '\0', launcher->rank_var) &&
	       procfs_contains(pid, "environ", '\0', launcher->marker_vars[0]);
}

/* A script above or below it may be named after it, but only it gives its child a rank's variables. */
static pid_t find_parent_of_ranks(const struct launcher *launcher)
{
	pid_t child = PROCFS_SELF, pid = procfs_parent(child);

	for (int i = 0;
	     i < PROCFS_GENERATIONS_MAX && pid > 0 && has_ranks_variables(child, launcher); i++) {
		if (!has_ranks_variables(pid, launcher))
			return procfs_contains(pid, "cmdline", '\0', launcher->parent) ? pid : -1;
		child = pid;
		pid = procfs_parent(pid);
	}
	return -1;
}

bool census_lacks_rank(struct census *census, const struct launcher *launcher, int ranks)
{
	uint64_t now = clock_now();
	int children;

	/* Most joins are over within a period, and never look. */
	if (!census->counted)
		census->counted = now;
	if (!launcher || !launcher->parent || now - census->counted < CENSUS_PERIOD_MS * NS_PER_MS)
		return false;
	census->counted = now;
	if (!census->parent)
		census->parent = find_parent_of_ranks(launcher);
	children = census->parent > 0 ? procfs_children(census->parent) : -1;
	if (children != census->children)
		census->changed = now;
	census->children = children;
	return children > 0 && children < ranks && now - census->changed >= SETTLED_NS;
}
