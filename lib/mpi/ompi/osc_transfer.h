/* SPDX-License-Identifier: BSD-2-Clause */
/* Gets and puts on a window. */
#ifndef MPI_OMPI_OSC_TRANSFER_H
#define MPI_OMPI_OSC_TRANSFER_H

#include "mpi/ompi/osc_layout.h"

static force_inline const char *target_way(const struct osc_target *target)
{
	return target->base ? "by loads and stores" : "on a region";
}

/* Whether all of @data, which is not empty, lies within the first @size bytes. */
static force_inline bool data_is_within(struct osc_data data, uint64_t size)
{
	const opal_datatype_t *type = &data.type->super;
	int64_t first, last, reach;

	return !__builtin_mul_overflow(data.count - 1, type->ub - type->lb, &reach) &&
	       !__builtin_add_overflow((intptr_t)data.at, type->true_lb, &first) &&
	       !__builtin_add_overflow(first, reach, &last) &&
	       range_within(first, type->true_ub - type->true_lb, size) &&
	       range_within(last, type->true_ub - type->true_lb, size);
}

/*
 * Checks an operation's epoch and range, and makes its target ready. @remote must not be empty, and
 * receives the offset of @disp.
 */
static force_inline int target_admit(struct osc_window *window, int rank, ptrdiff_t disp,
				     struct osc_data *remote)
{
	struct osc_target *target = &window->targets[rank];
	intptr_t offset;

	if (unlikely(!(window->epoch | target->epoch)))
		return OMPI_ERR_RMA_SYNC;
	if (unlikely(__builtin_mul_overflow(disp, target->disp_unit, &offset)))
		return OMPI_ERR_RMA_RANGE;
	remote->at = (char *)offset;
	if (unlikely(!data_is_within(*remote, target->size)))
		return OMPI_ERR_RMA_RANGE;
	if (target->base)
		return OMPI_SUCCESS;
	if (unlikely(!atomic_load_explicit(&target->remote, memory_order_acquire))) {
		int err = target_open(window, rank);

		if (err)
			return err;
	}
	atomic_store_explicit(&target->unflushed, true, memory_order_relaxed);
	return OMPI_SUCCESS;
}

/* Moves data that has been admitted, and waits for it. */
int transfer_and_wait(struct osc_target *target, bool write, struct osc_data local,
		      struct osc_data remote);

int osc_put(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
	    int target_count, ompi_datatype_t *target_type, ompi_win_t *win);
int osc_get(void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
	    int target_count, ompi_datatype_t *target_type, ompi_win_t *win);
int osc_rput(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
	     int target_count, ompi_datatype_t *target_type, ompi_win_t *win,
	     ompi_request_t **request);
int osc_rget(void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
	     int target_count, ompi_datatype_t *target_type, ompi_win_t *win,
	     ompi_request_t **request);

#endif
