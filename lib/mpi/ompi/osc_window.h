/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An MPI window whose ranks all run on this node.
 *
 * The ranks share one segment. It holds the words by which they synchronise and, for
 * MPI_Win_allocate, the data too. The memory of MPI_Win_create is a memtug region instead, which
 * the others open when they first use it. No lock or epoch needs anything of its target.
 *
 * Locking: under MPI_THREAD_MULTIPLE a target's mutex guards the opening of its region, its
 * bounce buffer and its delegated accumulates. The accumulate lock in the segment comes after it. Both may be held around
 * opal_progress(), whose handlers take no such mutex and only try that lock.
 */
#ifndef MPI_OMPI_OSC_WINDOW_H
#define MPI_OMPI_OSC_WINDOW_H

#include "mpi/ompi/base.h"

#include <sched.h>
#include <stdatomic.h>

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/win/win.h"
#include "opal/mca/shmem/base/base.h"
#include "opal/runtime/opal_progress.h"

#include "util/util.h"

#define own_line _Alignas(CACHE_LINE)

#define OSC_FETCH_MAX 48 /* bytes that a delegated accumulate may fetch */

/* In the segment, for each rank. */
struct osc_rank_block {
	own_line atomic_uint lock; /* of MPI_Win_lock: see osc_passive.c */
	own_line atomic_uint accumulate_lock;
	own_line atomic_uint barrier_steps; /* how many this rank has taken */
	own_line atomic_uint completes; /* calls of MPI_Win_complete that have named this rank */
	own_line uint32_t serial; /* this and the rest are constant once the window is made */
	int32_t index; /* with @serial, how this rank's handler finds the window */
	char key[MEMTUG_KEY_MAX];
};

/* In the segment: what one target tells one origin. All counts run freely. */
struct osc_pair_block {
	own_line atomic_uint posts; /* calls of MPI_Win_post that have named the origin */
	atomic_uint seen; /* the last delegated accumulate that the target has looked at */
	atomic_uint done; /* the last that either side has applied; under the accumulate lock */

	_Alignas(16) char fetched[OSC_FETCH_MAX];
};

/* The start of the segment. The pairs' blocks follow, and then any data. */
struct osc_segment {
	own_line atomic_uint lock_alls; /* how many ranks hold MPI_Win_lock_all */
	struct osc_rank_block ranks[];
};

/* The access epochs that cover one target, or all. */
enum osc_epoch {
	EPOCH_FENCE = 1 << 0,
	EPOCH_START = 1 << 1,
	EPOCH_SHARED = 1 << 2,
	EPOCH_EXCLUSIVE = 1 << 3,
	EPOCH_NOCHECK = 1 << 4, /* a lock that was not really taken */
	EPOCH_PASSIVE = EPOCH_SHARED | EPOCH_EXCLUSIVE | EPOCH_NOCHECK,
};

/* This process's view of one rank's part. */
struct osc_target {
	char *base; /* if this process can load and store there; or null, and @remote serves */
	uint64_t size;
	int disp_unit;
	unsigned int epoch;
	struct memtug_remote *_Atomic remote; /* once it has been used */
	struct memtug_peer *peer; /* this and @path are set before @remote */
	enum memtug_path path;
	atomic_bool unflushed; /* it may have operations that have not ended */
	unsigned int posts_taken;
	unsigned int bounce_used;
	char *bounce; /* copies of the buffers of short puts */
	struct osc_backlog *backlog; /* see osc_delegate.c */
	opal_mutex_t mutex;
};

/* The group of the last MPI_Win_start or MPI_Win_post, as ranks of the window. */
struct osc_members {
	ompi_group_t *group; /* retained */
	int *ranks;
	int count;
	bool open; /* its epoch has not ended */
};

struct osc_window {
	ompi_osc_base_module_t module;
	unsigned int epoch;
	int rank;
	int size;
	atomic_int locks; /* held by MPI_Win_lock */
	atomic_uint_least64_t progressed; /* the tick of its last progress call */
	atomic_uint calls; /* that could have made one */
	unsigned int completes_due;
	struct osc_members access;
	struct osc_members exposure;
	ompi_group_t *group; /* the window's own, which outlives this */
	struct osc_segment *segment;
	struct osc_pair_block *pairs;
	opal_shmem_ds_t *shmem; /* the mapping of @segment */
	bool has_regions; /* it is from MPI_Win_create */
	struct memtug_region *region;
	int index; /* among the windows that take delegated accumulates, or -1 */
	uint32_t serial; /* tells it from earlier windows of that index */
	struct osc_target targets[];
};

/* Some elements at an address, or at an offset in a target's part. */
struct osc_data {
	char *at;
	int count;
	ompi_datatype_t *type;
};

static force_inline struct osc_window *window_of(ompi_win_t *win)
{
	return container_of(win->w_osc_module, struct osc_window, module);
}

static inline struct osc_pair_block *window_pair(const struct osc_window *window, int target,
						 int origin)
{
	return &window->pairs[(size_t)target * window->size + origin];
}

#define POLLS_PER_YIELD 512

/*
 * One turn of a wait; start *@polls at 0. Open MPI yields by itself only if it knows that ranks
 * share CPUs, and a cpuset or another job can hide that from it.
 */
static inline void osc_poll(unsigned int *polls)
{
	opal_progress();
	if (++*polls % POLLS_PER_YIELD == 0)
		sched_yield();
}

/* osc_window.c. Collective. Returns null, or why no rank has made the window. */
const char *window_create(ompi_win_t *win, void **base, size_t size, int disp_unit,
			  ompi_communicator_t *comm, int flavor, struct osc_window **result);
int osc_free(ompi_win_t *win);

/* These return Open MPI's codes, as does all else here. */
int osc_error(int memtug_error);
int target_open(struct osc_window *window, int rank);

/* Waits for the gets and puts on a target that is open. */
int target_wait(struct osc_target *target);

/* Waits until all of this process's operations have ended, at one target or at each. */
int window_complete(struct osc_window *window, int rank);
int window_complete_all(struct osc_window *window);

/* osc_active.c */
void window_barrier(struct osc_window *window);
void members_release(struct osc_members *members);
int osc_fence(int assertions, ompi_win_t *win);
int osc_post(ompi_group_t *group, int assertions, ompi_win_t *win);
int osc_start(ompi_group_t *group, int assertions, ompi_win_t *win);
int osc_complete(ompi_win_t *win);
int osc_wait(ompi_win_t *win);
int osc_test(ompi_win_t *win, int *flag);

/* osc_passive.c */
int osc_lock(int type, int rank, int assertions, ompi_win_t *win);
int osc_unlock(int rank, ompi_win_t *win);
int osc_lock_all(int assertions, ompi_win_t *win);
int osc_unlock_all(ompi_win_t *win);
int osc_sync(ompi_win_t *win);
int osc_flush(int rank, ompi_win_t *win);
int osc_flush_all(ompi_win_t *win);

static inline bool window_is_locked(const struct osc_window *window)
{
	return (window->epoch & EPOCH_PASSIVE) ||
	       atomic_load_explicit(&window->locks, memory_order_relaxed);
}

#endif
