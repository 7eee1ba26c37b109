/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Accumulates, fetch-and-op and compare-and-swap on a window.
 *
 * Whoever applies one holds its target's accumulate lock, so all are atomic among themselves, for
 * every operation and type. That is the origin, by loads and stores or by a get and a put, or else
 * the target, to which the origin has delegated it.
 */
#ifndef MPI_OMPI_OSC_ACCUMULATE_H
#define MPI_OMPI_OSC_ACCUMULATE_H

#include "mpi/ompi/osc_window.h"

typedef struct ompi_op_t ompi_op_t;

/* Open MPI's own. Its header, like ompi/op/op.h, needs another that Open MPI does not install. */
int ompi_osc_base_sndrcv_op(const void *origin, int32_t origin_count, ompi_datatype_t *origin_type,
			    void *target, int32_t target_count, ompi_datatype_t *target_type,
			    ompi_op_t *op);

/* An operation on an array of a predefined type, which has no padding. */
struct accumulate {
	const char *operand; /* unused by MPI_NO_OP */
	const char *compare; /* if not null, the operation is made only if the target equals this */
	char *result; /* or null */
	uint64_t offset;
	uint64_t count;
	ompi_datatype_t *type;
	ompi_op_t *op;
};

static force_inline uint64_t accumulate_length(const struct accumulate *acc)
{
	return acc->count * acc->type->super.size;
}

static force_inline bool accumulate_trylock(struct osc_window *window, int rank)
{
	return !atomic_exchange_explicit(&window->segment->ranks[rank].accumulate_lock, 1,
					 memory_order_acquire);
}

static force_inline void accumulate_unlock(struct osc_window *window, int rank)
{
	atomic_store_explicit(&window->segment->ranks[rank].accumulate_lock, 0,
			      memory_order_release);
}

/* osc_reduce.c */
void accumulate_lock(struct osc_window *window, int rank);

/* Applies it to the bytes at @data, and returns whether those may have changed. */
bool accumulate_apply(const struct accumulate *acc, char *data);

/* Applies it by gets and puts on the target's region. The caller holds the lock. */
int accumulate_on_region(struct osc_target *target, const struct accumulate *acc);

/* The same for any datatypes and any target. @origin's is unused by MPI_NO_OP; @result may be null. */
int accumulate_derived(struct osc_target *target, struct osc_data origin,
		       const struct osc_data *result, struct osc_data remote, ompi_op_t *op);

/* osc_delegate.c. Lets a window with a region take others' accumulates, until it is detached. */
bool delegate_attach(struct osc_window *window);
void delegate_detach(struct osc_window *window);

/* Applies it to a target that has a region, in the best way. It has ended if it fetches. */
int delegate_or_apply(struct osc_window *window, int rank, const struct accumulate *acc);

/* Ends all that have been delegated to the target. */
int delegate_flush(struct osc_window *window, int rank);

/* osc_accumulate.c */
int osc_accumulate(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
		   int target_count, ompi_datatype_t *target_type, ompi_op_t *op, ompi_win_t *win);
int osc_get_accumulate(const void *origin, int count, ompi_datatype_t *type, void *result,
		       int result_count, ompi_datatype_t *result_type, int rank, ptrdiff_t disp,
		       int target_count, ompi_datatype_t *target_type, ompi_op_t *op,
		       ompi_win_t *win);
int osc_fetch_and_op(const void *origin, void *result, ompi_datatype_t *type, int rank,
		     ptrdiff_t disp, ompi_op_t *op, ompi_win_t *win);
int osc_compare_and_swap(const void *origin, const void *compare, void *result,
			 ompi_datatype_t *type, int rank, ptrdiff_t disp, ompi_win_t *win);
int osc_raccumulate(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
		    int target_count, ompi_datatype_t *target_type, ompi_op_t *op, ompi_win_t *win,
		    ompi_request_t **request);
int osc_rget_accumulate(const void *origin, int count, ompi_datatype_t *type, void *result,
			int result_count, ompi_datatype_t *result_type, int rank, ptrdiff_t disp,
			int target_count, ompi_datatype_t *target_type, ompi_op_t *op,
			ompi_win_t *win, ompi_request_t **request);

#endif
