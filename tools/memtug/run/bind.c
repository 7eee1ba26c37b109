// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which CPUs each rank gets, by hwloc. Only those that the launcher itself may use are handed out,
 * so taskset and cgroups confine the job. Neighbouring ranks get neighbouring CPUs.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "run.h"

#ifdef HAVE_HWLOC

#include <hwloc.h>

struct plan {
	hwloc_topology_t topology;
	hwloc_cpuset_t *share; /* rank r gets share r % shares */
	int shares;
};

static bool load_topology(struct plan *plan)
{
	hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
	bool loaded = allowed && !hwloc_topology_load(plan->topology) &&
		      !hwloc_get_cpubind(plan->topology, allowed, HWLOC_CPUBIND_THREAD) &&
		      !hwloc_topology_restrict(plan->topology, allowed,
					       HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);

	hwloc_bitmap_free(allowed);
	return loaded;
}

/*
 * hwloc_distrib() weighs by CPUs, which on unlike cores gives two ranks one core while another
 * idles. Counting the objects at one depth does not.
 */
static void divide(struct plan *plan, int depth, bool whole_share)
{
	int64_t objects = hwloc_get_nbobjs_by_depth(plan->topology, depth);

	for (int i = 0; i < plan->shares; i++) {
		int64_t first = i * objects / plan->shares;
		int64_t end = whole_share ? (i + 1) * objects / plan->shares : first + 1;

		plan->share[i] = hwloc_bitmap_alloc();
		if (!plan->share[i])
			run_die("cannot bind the ranks");
		for (int64_t at = first; at < end; at++)
			hwloc_bitmap_or(plan->share[i], plan->share[i],
					hwloc_get_obj_by_depth(plan->topology, depth, at)->cpuset);
	}
}

/* Returns false if the ranks are best left alone. */
static bool share_out(struct plan *plan, const struct run *run)
{
	int depth = hwloc_get_type_or_below_depth(plan->topology, HWLOC_OBJ_CORE);
	int objects = (int)hwloc_get_nbobjs_by_depth(plan->topology, depth);

	if (run->bind == BIND_THREAD || (run->bind == BIND_AUTO && run->ranks > objects)) {
		depth = hwloc_get_type_depth(plan->topology, HWLOC_OBJ_PU);
		objects = (int)hwloc_get_nbobjs_by_depth(plan->topology, depth);
	}
	if (run->bind == BIND_AUTO && run->ranks > objects)
		return false;
	plan->shares = run->ranks < objects ? run->ranks : objects;
	plan->share = calloc(plan->shares, sizeof(hwloc_cpuset_t));
	if (!plan->share)
		run_die("cannot bind the ranks");
	divide(plan, depth, run->bind == BIND_AUTO);
	return true;
}

struct plan *plan_make(const struct run *run)
{
	struct plan *plan;

	if (run->bind == BIND_NONE)
		return NULL;
	plan = calloc(1, sizeof(*plan));
	if (!plan || hwloc_topology_init(&plan->topology))
		run_die("cannot bind the ranks");
	if (!load_topology(plan)) {
		if (run->bind != BIND_AUTO)
			run_die("hwloc cannot describe this node");
	} else if (share_out(plan, run)) {
		return plan;
	}
	plan_free(plan);
	return NULL;
}

void plan_free(struct plan *plan)
{
	if (!plan)
		return;
	for (int i = 0; i < plan->shares; i++)
		hwloc_bitmap_free(plan->share[i]);
	hwloc_topology_destroy(plan->topology);
	free(plan->share);
	free(plan);
}

void plan_apply(const struct plan *plan, int rank)
{
	if (plan && hwloc_set_cpubind(plan->topology, plan->share[rank % plan->shares],
				      HWLOC_CPUBIND_THREAD))
		complain("warning: cannot bind rank %d: %s", rank, strerror(errno));
}

void plan_describe(const struct plan *plan, int rank, char *text, size_t size)
{
	int length = snprintf(text, size, plan ? "on CPUs " : "not bound");

	if (plan)
		hwloc_bitmap_list_snprintf(text + length, size - length,
					   plan->share[rank % plan->shares]);
}

#else

struct plan *plan_make(const struct run *run)
{
	if (run->bind != BIND_AUTO && run->bind != BIND_NONE)
		bad_usage("run", "this memtug was built without hwloc, and cannot bind");
	return NULL;
}

void plan_free(struct plan *plan)
{
}

void plan_apply(const struct plan *plan, int rank)
{
}

void plan_describe(const struct plan *plan, int rank, char *text, size_t size)
{
	snprintf(text, size, "not bound");
}

#endif
