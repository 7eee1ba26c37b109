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

struct binding {
	hwloc_topology_t topology;
	hwloc_cpuset_t *share; /* rank r gets share r % shares */
	int shares;
};

static bool load_topology(struct binding *binding)
{
	hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
	bool loaded = allowed && !hwloc_topology_load(binding->topology) &&
		      !hwloc_get_cpubind(binding->topology, allowed, HWLOC_CPUBIND_THREAD) &&
		      !hwloc_topology_restrict(binding->topology, allowed,
					       HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);

	hwloc_bitmap_free(allowed);
	return loaded;
}

/*
 * hwloc_distrib() weighs by CPUs, which on unlike cores gives two ranks one core while another
 * idles. Counting the objects at one depth does not.
 */
static void divide_cpus(struct binding *binding, int depth, bool whole_share)
{
	int64_t objects = hwloc_get_nbobjs_by_depth(binding->topology, depth);

	for (int i = 0; i < binding->shares; i++) {
		int64_t first = i * objects / binding->shares;
		int64_t end = whole_share ? (i + 1) * objects / binding->shares : first + 1;

		binding->share[i] = hwloc_bitmap_alloc();
		if (!binding->share[i])
			run_die("cannot bind the ranks");
		for (int64_t at = first; at < end; at++)
			hwloc_bitmap_or(
				binding->share[i], binding->share[i],
				hwloc_get_obj_by_depth(binding->topology, depth, at)->cpuset);
	}
}

/* Returns false if the ranks are best left alone. */
static bool assign_cpus(struct binding *binding, const struct run *run)
{
	int depth = hwloc_get_type_or_below_depth(binding->topology, HWLOC_OBJ_CORE);
	int objects = (int)hwloc_get_nbobjs_by_depth(binding->topology, depth);

	if (run->bind == BIND_THREAD || (run->bind == BIND_AUTO && run->ranks > objects)) {
		depth = hwloc_get_type_depth(binding->topology, HWLOC_OBJ_PU);
		objects = (int)hwloc_get_nbobjs_by_depth(binding->topology, depth);
	}
	if (run->bind == BIND_AUTO && run->ranks > objects)
		return false;
	binding->shares = run->ranks < objects ? run->ranks : objects;
	binding->share = calloc(binding->shares, sizeof(hwloc_cpuset_t));
	if (!binding->share)
		run_die("cannot bind the ranks");
	divide_cpus(binding, depth, run->bind == BIND_AUTO);
	return true;
}

struct binding *binding_create(const struct run *run)
{
	struct binding *binding;

	if (run->bind == BIND_NONE)
		return NULL;
	binding = calloc(1, sizeof(*binding));
	if (!binding || hwloc_topology_init(&binding->topology))
		run_die("cannot bind the ranks");
	if (!load_topology(binding)) {
		if (run->bind != BIND_AUTO)
			run_die("hwloc cannot describe this node");
	} else if (assign_cpus(binding, run)) {
		return binding;
	}
	binding_free(binding);
	return NULL;
}

void binding_free(struct binding *binding)
{
	if (!binding)
		return;
	for (int i = 0; i < binding->shares; i++)
		hwloc_bitmap_free(binding->share[i]);
	hwloc_topology_destroy(binding->topology);
	free(binding->share);
	free(binding);
}

void binding_apply(const struct binding *binding, int rank)
{
	if (binding && hwloc_set_cpubind(binding->topology, binding->share[rank % binding->shares],
					 HWLOC_CPUBIND_THREAD))
		complain("warning: cannot bind rank %d: %s", rank, strerror(errno));
}

void binding_describe(const struct binding *binding, int rank, char *text, size_t size)
{
	int length = snprintf(text, size, binding ? "on CPUs " : "not bound");

	if (binding)
		hwloc_bitmap_list_snprintf(text + length, size - length,
					   binding->share[rank % binding->shares]);
}

#else

struct binding *binding_create(const struct run *run)
{
	if (run->bind != BIND_AUTO && run->bind != BIND_NONE)
		bad_usage("run", "this memtug was built without hwloc, and cannot bind");
	return NULL;
}

void binding_free(struct binding *binding)
{
}

void binding_apply(const struct binding *binding, int rank)
{
}

void binding_describe(const struct binding *binding, int rank, char *text, size_t size)
{
	snprintf(text, size, "not bound");
}

#endif
