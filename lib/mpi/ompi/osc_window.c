// SPDX-License-Identifier: BSD-2-Clause
/*
 * Making and freeing windows, opening their targets' regions, and waiting for operations on those.
 *
 * The segment comes from Open MPI's shmem framework, as those of its own windows do. So it keeps
 * their limits: it is sparse, it takes one mapping and no descriptor, and fork() shares it.
 */
#include "mpi/ompi/osc_window.h"

#include <errno.h>
#include <unistd.h>

#include "ompi/runtime/params.h"
#include "opal/mca/base/mca_base_var.h"
#include "opal/util/output.h"
#include "opal/util/sys_limits.h"

#include "mpi/ompi/osc_accumulate.h"

/* What each rank brings to a new window. */
struct part {
	uint64_t size;
	int32_t disp_unit;
	int32_t failed;
};

int osc_error(int memtug_error)
{
	if (!memtug_error)
		return OMPI_SUCCESS;
	if (memtug_error == -EFAULT)
		return MPI_ERR_BUFFER;
	if (memtug_error == -ENOMEM)
		return OMPI_ERR_OUT_OF_RESOURCE;
	opal_output(0, "memtug: a one-sided operation failed: %s", memtug_last_error());
	return MPI_ERR_OTHER;
}

static void window_destroy(struct osc_window *window)
{
	if (!window)
		return;
	delegate_detach(window);
	for (int rank = 0; rank < window->size; rank++) {
		memtug_remote_close(window->targets[rank].remote);
		free(window->targets[rank].backlog);
		free(window->targets[rank].bounce);
		OBJ_DESTRUCT(&window->targets[rank].mutex);
	}
	memtug_region_deregister(window->region);
	members_release(&window->access);
	members_release(&window->exposure);
	if (window->segment)
		opal_shmem_segment_detach(window->shmem);
	free(window->shmem);
	free(window);
}

static struct osc_window *window_alloc(ompi_win_t *win, bool has_regions)
{
	int size = ompi_group_size(win->w_group);
	struct osc_window *window = calloc(1, sizeof(*window) + size * sizeof(*window->targets));

	if (!window)
		return NULL;
	window->group = win->w_group;
	window->rank = ompi_win_rank(win);
	window->size = size;
	window->has_regions = has_regions;
	window->index = -1;
	window->shmem = malloc(sizeof(*window->shmem));
	for (int rank = 0; rank < size; rank++)
		OBJ_CONSTRUCT(&window->targets[rank].mutex, opal_mutex_t);
	return window;
}

/* The window may be sparse, or have parts that are read-only or not mapped, but may not change. */
static bool window_expose(struct osc_window *window, void *base, size_t size)
{
	unsigned int access = MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE | MEMTUG_ACCESS_ON_DEMAND |
			      MEMTUG_ACCESS_STABLE;

	if (!window->has_regions || !size)
		return true;
	window->targets[window->rank].base = base;
	return !memtug_region_register(mpi_node.endpoint, base, size, access, &window->region) &&
	       delegate_attach(window);
}

static uint64_t pairs_offset(const struct osc_window *window)
{
	return sizeof(struct osc_segment) + window->size * sizeof(struct osc_rank_block);
}

/*
 * Returns the segment's length, or 0 if it would be too long. Once it is mapped, this also points
 * each target at its data. Long parts share no page, so that each lies on its first user's NUMA node.
 */
static uint64_t window_lay_out(struct osc_window *window)
{
	uint64_t page = opal_getpagesize(), end = pairs_offset(window);

	end += (uint64_t)window->size * window->size * sizeof(struct osc_pair_block);
	for (int rank = 0; rank < window->size && !window->has_regions; rank++) {
		struct osc_target *target = &window->targets[rank];

		end = align_up(end, target->size < page ? CACHE_LINE : page);
		if (window->segment)
			target->base = (char *)window->segment + end;
		if (!range_within(end, target->size, PTRDIFF_MAX))
			return 0;
		end += target->size;
	}
	return end;
}

/* Where Open MPI's own windows go, which the user may have set. */
static const char *backing_directory(void)
{
	int variable = mca_base_var_find("ompi", "osc", "rdma", "backing_directory");
	const char *const *value = NULL;

	if (variable >= 0 && !mca_base_var_get_value(variable, &value, NULL, NULL) && value &&
	    *value)
		return *value;
	return access("/dev/shm", W_OK) ? opal_process_info.proc_session_dir : "/dev/shm";
}

static bool segment_create(struct osc_window *window)
{
	static atomic_uint serial;
	uint64_t length = window_lay_out(window);
	char path[OPAL_PATH_MAX];

	snprintf(path, sizeof(path), "%s/osc_memtug.%s.%x.%u.%u", backing_directory(),
		 opal_process_info.nodename, OMPI_PROC_MY_NAME->jobid, OMPI_PROC_MY_NAME->vpid,
		 atomic_fetch_add(&serial, 1));
	return length &&
	       !opal_shmem_segment_create(window->shmem, path, length + opal_getpagesize());
}

/* Maps the segment, and fills in this rank's block. */
static bool segment_join(struct osc_window *window)
{
	char *start = opal_shmem_segment_attach(window->shmem);
	struct osc_rank_block *own;

	if (!start)
		return false;
	window->segment = (void *)(start + -(uintptr_t)start % opal_getpagesize());
	window->pairs = (void *)((char *)window->segment + pairs_offset(window));
	window_lay_out(window);
	if (!window->region)
		return true;
	own = &window->segment->ranks[window->rank];
	own->index = window->index;
	own->serial = window->serial;
	return memtug_region_key(window->region, own->key, sizeof(own->key)) > 0;
}

/* Collective. Returns whether every rank has the segment. */
static bool segment_share(struct osc_window *window, ompi_communicator_t *comm)
{
	mca_coll_base_comm_coll_t *coll = comm->c_coll;
	bool created = !window->rank && segment_create(window);
	int joined;

	if (!created)
		memset(window->shmem, 0, sizeof(*window->shmem));
	joined = !coll->coll_bcast(window->shmem, sizeof(*window->shmem), MPI_BYTE, 0, comm,
				   coll->coll_bcast_module) &&
		 OPAL_SHMEM_DS_IS_VALID(window->shmem) && segment_join(window);
	atomic_thread_fence(memory_order_release);
	if (coll->coll_allreduce(MPI_IN_PLACE, &joined, 1, MPI_INT, MPI_LAND, comm,
				 coll->coll_allreduce_module))
		joined = false;
	atomic_thread_fence(memory_order_acquire);
	if (created)
		opal_shmem_unlink(window->shmem);
	return joined;
}

/* Collective, even on a rank that has failed, and may have no @window. Returns whether none has. */
static bool parts_exchange(struct osc_window *window, struct part mine, ompi_communicator_t *comm)
{
	struct part *parts = __builtin_alloca(ompi_comm_size(comm) * sizeof(*parts));

	if (comm->c_coll->coll_allgather(&mine, sizeof(mine), MPI_BYTE, parts, sizeof(mine),
					 MPI_BYTE, comm, comm->c_coll->coll_allgather_module) ||
	    mine.failed)
		return false;
	for (int rank = 0; rank < window->size; rank++) {
		if (parts[rank].failed)
			return false;
		window->targets[rank].size = parts[rank].size;
		window->targets[rank].disp_unit = parts[rank].disp_unit;
	}
	return true;
}

const char *window_create(ompi_win_t *win, void **base, size_t size, int disp_unit,
			  ompi_communicator_t *comm, int flavor, struct osc_window **result)
{
	bool has_regions = flavor == MPI_WIN_FLAVOR_CREATE;
	struct osc_window *window = window_alloc(win, has_regions);
	struct part mine = { size, disp_unit, true };
	const char *obstacle = NULL;

	if (window && window->shmem)
		mine.failed = !window_expose(window, has_regions ? *base : NULL, size);
	if (!parts_exchange(window, mine, comm) || !window || !window->shmem)
		obstacle = "a rank could not register its memory";
	else if (!segment_share(window, comm))
		obstacle = "a rank could not map shared memory";
	if (obstacle) {
		window_destroy(window);
		return obstacle;
	}
	if (!has_regions)
		*base = window->targets[window->rank].base;
	*result = window;
	return NULL;
}

int osc_free(ompi_win_t *win)
{
	struct osc_window *window = window_of(win);

	/* No epoch is open in a correct program, and an error must not leave the others waiting. */
	window_complete_all(window);
	window_barrier(window);
	window_destroy(window);
	win->w_osc_module = NULL;
	return OMPI_SUCCESS;
}

static int target_open_remote(struct osc_window *window, int rank)
{
	const struct osc_rank_block *block = &window->segment->ranks[rank];
	struct osc_target *target = &window->targets[rank];
	struct memtug_remote *remote;
	unsigned int polls = 0;
	int err = memtug_job_peer(mpi_node.job, base_node_rank(window->group, rank), &target->peer);

	if (err)
		return err;
	while ((err = memtug_remote_open(target->peer, block->key, sizeof(block->key), &remote)) ==
	       -EAGAIN)
		osc_poll(&polls);
	if (err)
		return err;
	err = memtug_remote_path(remote, MEMTUG_ACCESS_WRITE);
	target->path = err < 0 ? MEMTUG_PATH_COPY : (enum memtug_path)err;
	atomic_store_explicit(&target->remote, remote, memory_order_release);
	return 0;
}

int target_open(struct osc_window *window, int rank)
{
	struct osc_target *target = &window->targets[rank];
	int err;

	OPAL_THREAD_LOCK(&target->mutex);
	err = target->remote ? 0 : target_open_remote(window, rank);
	OPAL_THREAD_UNLOCK(&target->mutex);
	return osc_error(err);
}

int target_wait(struct osc_target *target)
{
	unsigned int polls = 0;
	int err;

	while ((err = memtug_remote_test(target->remote)) == -EINPROGRESS)
		osc_poll(&polls);
	return likely(!err) ? OMPI_SUCCESS : osc_error(err);
}

int window_complete(struct osc_window *window, int rank)
{
	struct osc_target *target = &window->targets[rank];
	int err;

	/* Another thread may have cleared the flag, and still be waiting. */
	if (opal_using_threads() ? !target->remote :
				   !atomic_load_explicit(&target->unflushed, memory_order_relaxed))
		return OMPI_SUCCESS;
	atomic_store_explicit(&target->unflushed, false, memory_order_relaxed);
	err = delegate_flush(window, rank);
	return target_wait(target) ?: err;
}

int window_complete_all(struct osc_window *window)
{
	int first = OMPI_SUCCESS;

	for (int rank = 0; window->has_regions && rank < window->size; rank++) {
		int err = window_complete(window, rank);

		first = first ?: err;
	}
	return first;
}
