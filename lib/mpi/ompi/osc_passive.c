// SPDX-License-Identifier: BSD-2-Clause
/*
 * Passive-target synchronisation: locks and flushes.
 *
 * A rank's lock word holds LOCK_WRITER, or counts its shared holders. MPI_Win_lock_all only raises
 * one count for the whole window. It then reads every lock word, as an exclusive lock reads that
 * count once it has its word, so that one of the two sees the other and steps back.
 *
 * Nobody holds anything while waiting, so a shared lock never waits for a writer that is itself
 * waiting. Programs that run on Open MPI's own locks can depend on that.
 *
 * Each call that a program may spin on makes progress, since this rank may have others to serve.
 */
#include "mpi/ompi/osc_window.h"

#include "util/spin.h"

#define LOCK_WRITER (1u << 31)
#define PROGRESS_PERIOD 128 /* calls within a tick */

/*
 * A progress call costs as much as several short operations, so it is made only now and then. But a
 * rank that is @idle may be spinning on its own region, for a change that another has asked it to make.
 */
static force_inline void window_progress(struct osc_window *window, bool idle)
{
	if (!window->has_regions || !idle) {
		unsigned int calls = atomic_load_explicit(&window->calls, memory_order_relaxed) + 1;
		uint64_t tick = clock_coarse();

		atomic_store_explicit(&window->calls, calls, memory_order_relaxed);
		if (calls % PROGRESS_PERIOD &&
		    tick == atomic_load_explicit(&window->progressed, memory_order_relaxed))
			return;
		atomic_store_explicit(&window->progressed, tick, memory_order_relaxed);
	}
	opal_progress();
}

/* Stores to a part that this process can address may still be in the CPU's buffer. */
static force_inline void window_flush_stores(struct osc_window *window)
{
	window_progress(window, true);
	atomic_thread_fence(memory_order_seq_cst);
}

static void lock_shared(atomic_uint *lock)
{
	unsigned int polls = 0;

	while (atomic_fetch_add(lock, 1) & LOCK_WRITER) {
		atomic_fetch_sub(lock, 1);
		while (atomic_load(lock) & LOCK_WRITER)
			osc_poll(&polls);
	}
}

static void lock_exclusive(struct osc_segment *segment, atomic_uint *lock)
{
	for (unsigned int polls = 0;;) {
		unsigned int idle = 0;

		if (atomic_compare_exchange_strong(lock, &idle, LOCK_WRITER)) {
			if (!atomic_load(&segment->lock_alls))
				return;
			atomic_fetch_sub(lock, LOCK_WRITER);
		}
		do
			osc_poll(&polls);
		while (atomic_load(lock) || atomic_load(&segment->lock_alls));
	}
}

static bool has_writer(const struct osc_window *window)
{
	for (int rank = 0; rank < window->size; rank++)
		if (atomic_load(&window->segment->ranks[rank].lock) & LOCK_WRITER)
			return true;
	return false;
}

static void lock_all(struct osc_window *window)
{
	for (unsigned int polls = 0;;) {
		atomic_fetch_add(&window->segment->lock_alls, 1);
		if (!has_writer(window))
			return;
		atomic_fetch_sub(&window->segment->lock_alls, 1);
		do
			osc_poll(&polls);
		while (has_writer(window));
	}
}

static void locks_add(struct osc_window *window, int change)
{
	if (opal_using_threads())
		atomic_fetch_add_explicit(&window->locks, change, memory_order_relaxed);
	else
		atomic_store_explicit(&window->locks, window->locks + change, memory_order_relaxed);
}

int osc_lock(int type, int rank, int assertions, ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	struct osc_target *target;

	if (rank == MPI_PROC_NULL)
		return OMPI_SUCCESS;
	target = &window->targets[rank];
	if (target->epoch || (window->epoch & EPOCH_PASSIVE) || window->access.open)
		return OMPI_ERR_RMA_SYNC;
	if (assertions & MPI_MODE_NOCHECK) {
		target->epoch = EPOCH_NOCHECK;
	} else if (type == MPI_LOCK_EXCLUSIVE) {
		lock_exclusive(window->segment, &window->segment->ranks[rank].lock);
		target->epoch = EPOCH_EXCLUSIVE;
	} else {
		lock_shared(&window->segment->ranks[rank].lock);
		target->epoch = EPOCH_SHARED;
	}
	locks_add(window, 1);
	return OMPI_SUCCESS;
}

int osc_unlock(int rank, ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	unsigned int epoch;
	int err;

	if (rank == MPI_PROC_NULL)
		return OMPI_SUCCESS;
	epoch = window->targets[rank].epoch;
	if (!(epoch & EPOCH_PASSIVE))
		return OMPI_ERR_RMA_SYNC;
	err = window_complete(window, rank);
	window->targets[rank].epoch = 0;
	locks_add(window, -1);
	if (epoch == EPOCH_NOCHECK)
		atomic_thread_fence(memory_order_seq_cst);
	else
		atomic_fetch_sub(&window->segment->ranks[rank].lock,
				 epoch == EPOCH_EXCLUSIVE ? LOCK_WRITER : 1);
	window_progress(window, rank == window->rank);
	return err;
}

int osc_lock_all(int assertions, ompi_win_t *win)
{
	struct osc_window *window = window_of(win);

	if (window_is_locked(window) || window->access.open)
		return OMPI_ERR_RMA_SYNC;
	if (!(assertions & MPI_MODE_NOCHECK))
		lock_all(window);
	window->epoch = assertions & MPI_MODE_NOCHECK ? EPOCH_NOCHECK : EPOCH_SHARED;
	return OMPI_SUCCESS;
}

int osc_unlock_all(ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	int err;

	if (!(window->epoch & EPOCH_PASSIVE))
		return OMPI_ERR_RMA_SYNC;
	err = window_complete_all(window);
	if (window->epoch == EPOCH_SHARED)
		atomic_fetch_sub(&window->segment->lock_alls, 1);
	window->epoch = 0;
	window_flush_stores(window);
	return err;
}

int osc_sync(ompi_win_t *win)
{
	window_flush_stores(window_of(win));
	return OMPI_SUCCESS;
}

int osc_flush(int rank, ompi_win_t *win)
{
	struct osc_window *window = window_of(win);

	if (rank == MPI_PROC_NULL)
		return OMPI_SUCCESS;
	if (rank < 0 || rank >= window->size)
		return MPI_ERR_RANK;
	if (!((window->epoch | window->targets[rank].epoch) & EPOCH_PASSIVE))
		return OMPI_ERR_RMA_SYNC;
	if (window->targets[rank].base) {
		window_flush_stores(window);
		return OMPI_SUCCESS;
	}
	window_progress(window, !atomic_load_explicit(&window->targets[rank].unflushed,
						      memory_order_relaxed));
	return window_complete(window, rank);
}

int osc_flush_all(ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	int err;

	if (!window_is_locked(window))
		return OMPI_ERR_RMA_SYNC;
	err = window_complete_all(window);
	window_flush_stores(window);
	return err;
}
