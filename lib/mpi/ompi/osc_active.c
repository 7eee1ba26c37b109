// SPDX-License-Identifier: BSD-2-Clause
/*
 * Active-target synchronisation: fence, and post, start, complete and wait.
 *
 * Each is a count in the window's segment, which is raised with release order once the operations
 * before it have ended. MPI lets only one thread at a time open or close such an epoch of a window.
 */
#include "mpi/ompi/osc_window.h"

static bool count_has_reached(const atomic_uint *count, unsigned int goal)
{
	return (int)(atomic_load_explicit(count, memory_order_acquire) - goal) >= 0;
}

static void count_await(const atomic_uint *count, unsigned int goal)
{
	for (unsigned int polls = 0; !count_has_reached(count, goal);)
		osc_poll(&polls);
}

/* For a count that no other rank writes. Returns its new value. */
static unsigned int count_raise(atomic_uint *count)
{
	unsigned int value = atomic_load_explicit(count, memory_order_relaxed) + 1;

	atomic_store_explicit(count, value, memory_order_release);
	return value;
}

/* A dissemination barrier. */
void window_barrier(struct osc_window *window)
{
	struct osc_rank_block *ranks = window->segment->ranks;

	for (int distance = 1; distance < window->size; distance *= 2) {
		int partner = (window->rank + distance) % window->size;

		count_await(&ranks[partner].barrier_steps,
			    count_raise(&ranks[window->rank].barrier_steps));
	}
}

int osc_fence(int assertions, ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	int err;

	if (window_is_locked(window) || window->exposure.open)
		return OMPI_ERR_RMA_SYNC;
	err = window_complete_all(window);
	window_barrier(window);
	window->epoch = assertions & MPI_MODE_NOSUCCEED ? 0 : EPOCH_FENCE;
	return err;
}

void members_release(struct osc_members *members)
{
	if (members->group)
		OBJ_RELEASE(members->group);
	free(members->ranks);
	*members = (struct osc_members){ 0 };
}

static int members_translate(struct osc_members *members, ompi_group_t *group, ompi_group_t *whole)
{
	int count = ompi_group_size(group);
	int *ranks = calloc(2 * (size_t)count + 1, sizeof(*ranks));

	if (!ranks)
		return OMPI_ERR_OUT_OF_RESOURCE;
	members->ranks = ranks;
	for (int i = 0; i < count; i++)
		ranks[count + i] = i;
	ompi_group_translate_ranks(group, count, ranks + count, whole, ranks);
	for (int i = 0; i < count; i++)
		if (ranks[i] == MPI_UNDEFINED)
			return MPI_ERR_GROUP;
	OBJ_RETAIN(group);
	members->group = group;
	members->count = count;
	return OMPI_SUCCESS;
}

/* Programs name the same group in each step, and to translate one takes quadratic time. */
static int members_open(struct osc_members *members, ompi_group_t *group, ompi_group_t *whole)
{
	int err = OMPI_SUCCESS;

	if (members->open)
		return OMPI_ERR_RMA_SYNC;
	if (members->group != group) {
		members_release(members);
		err = members_translate(members, group, whole);
	}
	members->open = !err;
	return err;
}

int osc_post(ompi_group_t *group, int assertions, ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	struct osc_members *origins = &window->exposure;
	int err = members_open(origins, group, window->group);

	if (err)
		return err;
	window->completes_due += origins->count;
	for (int i = 0; i < origins->count && !(assertions & MPI_MODE_NOCHECK); i++)
		count_raise(&window_pair(window, window->rank, origins->ranks[i])->posts);
	return OMPI_SUCCESS;
}

int osc_start(ompi_group_t *group, int assertions, ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	int err = window_is_locked(window) ? OMPI_ERR_RMA_SYNC :
					     members_open(&window->access, group, window->group);

	if (err)
		return err;
	window->epoch = 0;
	for (int i = 0; i < window->access.count; i++) {
		int rank = window->access.ranks[i];
		struct osc_target *target = &window->targets[rank];

		if (!(assertions & MPI_MODE_NOCHECK))
			count_await(&window_pair(window, rank, window->rank)->posts,
				    ++target->posts_taken);
		target->epoch = EPOCH_START;
	}
	return OMPI_SUCCESS;
}

int osc_complete(ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	int first = OMPI_SUCCESS;

	if (!window->access.open)
		return OMPI_ERR_RMA_SYNC;
	window->access.open = false;
	for (int i = 0; i < window->access.count; i++) {
		int rank = window->access.ranks[i], err = window_complete(window, rank);

		first = first ?: err;
		window->targets[rank].epoch = 0;
		atomic_fetch_add_explicit(&window->segment->ranks[rank].completes, 1,
					  memory_order_release);
	}
	return first;
}

int osc_wait(ompi_win_t *win)
{
	struct osc_window *window = window_of(win);

	if (!window->exposure.open)
		return OMPI_ERR_RMA_SYNC;
	count_await(&window->segment->ranks[window->rank].completes, window->completes_due);
	window->exposure.open = false;
	return OMPI_SUCCESS;
}

int osc_test(ompi_win_t *win, int *flag)
{
	struct osc_window *window = window_of(win);

	if (!window->exposure.open)
		return OMPI_ERR_RMA_SYNC;
	*flag = count_has_reached(&window->segment->ranks[window->rank].completes,
				  window->completes_due);
	if (*flag)
		window->exposure.open = false;
	else
		opal_progress();
	return OMPI_SUCCESS;
}
