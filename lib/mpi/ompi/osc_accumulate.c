// SPDX-License-Identifier: BSD-2-Clause
/*
 * MPI's accumulate calls: checking them, and choosing who applies them.
 *
 * Each is locally complete when it returns, so the forms with a request need none.
 */
#include "mpi/ompi/osc_accumulate.h"

#include "ompi/request/request.h"

#include "mpi/ompi/osc_transfer.h"
#include "mpi/summary.h"

static force_inline int accumulate_array(struct osc_window *window, int rank,
					 const struct accumulate *acc)
{
	char *base = window->targets[rank].base;

	if (!base)
		return delegate_or_apply(window, rank, acc);
	if (unlikely(!accumulate_trylock(window, rank)))
		accumulate_lock(window, rank);
	accumulate_apply(acc, base + acc->offset);
	accumulate_unlock(window, rank);
	return OMPI_SUCCESS;
}

static noinline int accumulate_any(struct osc_window *window, int rank, struct osc_data origin,
				   const struct osc_data *result, struct osc_data remote,
				   ompi_op_t *op)
{
	struct osc_target *target = &window->targets[rank];
	int err = delegate_flush(window, rank);

	if (err)
		return err;
	accumulate_lock(window, rank);
	err = accumulate_derived(target, origin, result, remote, op);
	accumulate_unlock(window, rank);
	return err;
}

/* If the data is an array of a predefined type with no padding, returns that type. */
static force_inline ompi_datatype_t *array_element(struct osc_data data)
{
	ompi_datatype_t *element = data.type;

	if (unlikely(!ompi_datatype_is_predefined(element))) {
		if (!data_is_contiguous(data) || data_length(data) > INT_MAX)
			return NULL;
		element = ompi_datatype_get_single_predefined_type_from_args(element);
	}
	return element && (element->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS) ? element : NULL;
}

static force_inline int accumulate(ompi_win_t *win, struct osc_data origin,
				   const struct osc_data *result, int rank, ptrdiff_t disp,
				   struct osc_data remote, ompi_op_t *op)
{
	struct osc_window *window = window_of(win);
	uint64_t length = data_length(remote);
	struct accumulate acc = { .op = op };
	int err;

	if (result && op == MPI_NO_OP)
		origin = *result;
	else if (unlikely(data_length(origin) > length && length))
		return MPI_ERR_TRUNCATE;
	if (unlikely(!length || (!result && !data_length(origin))))
		return OMPI_SUCCESS;
	if (unlikely(result && data_length(*result) < length))
		return MPI_ERR_TRUNCATE;
	err = target_admit(window, rank, disp, &remote);
	if (unlikely(err))
		return err;
	summary_through("MPI_Accumulate and its like", target_way(&window->targets[rank]), length);
	acc.type = array_element(remote);
	if (unlikely(!acc.type || data_length(origin) != length || !data_is_contiguous(origin) ||
		     (result && !data_is_contiguous(*result))))
		return accumulate_any(window, rank, origin, result, remote,
				      data_length(origin) ? op : MPI_NO_OP);
	acc.operand = data_start(origin);
	acc.result = result ? data_start(*result) : NULL;
	acc.offset = (uintptr_t)data_start(remote);
	acc.count = acc.type == remote.type ? (uint64_t)remote.count :
					      length / acc.type->super.size;
	return accumulate_array(window, rank, &acc);
}

int osc_accumulate(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
		   int target_count, ompi_datatype_t *target_type, ompi_op_t *op, ompi_win_t *win)
{
	return accumulate(win, (struct osc_data){ (char *)origin, count, type }, NULL, rank, disp,
			  (struct osc_data){ NULL, target_count, target_type }, op);
}

int osc_get_accumulate(const void *origin, int count, ompi_datatype_t *type, void *result,
		       int result_count, ompi_datatype_t *result_type, int rank, ptrdiff_t disp,
		       int target_count, ompi_datatype_t *target_type, ompi_op_t *op,
		       ompi_win_t *win)
{
	if (unlikely(!result_count || !result_type->super.size))
		return op == MPI_NO_OP ? OMPI_SUCCESS :
					 osc_accumulate(origin, count, type, rank, disp,
							target_count, target_type, op, win);
	return accumulate(win, (struct osc_data){ (char *)origin, count, type },
			  &(struct osc_data){ result, result_count, result_type }, rank, disp,
			  (struct osc_data){ NULL, target_count, target_type }, op);
}

int osc_fetch_and_op(const void *origin, void *result, ompi_datatype_t *type, int rank,
		     ptrdiff_t disp, ompi_op_t *op, ompi_win_t *win)
{
	return accumulate(win, (struct osc_data){ (char *)origin, 1, type },
			  &(struct osc_data){ result, 1, type }, rank, disp,
			  (struct osc_data){ NULL, 1, type }, op);
}

int osc_compare_and_swap(const void *origin, const void *compare, void *result,
			 ompi_datatype_t *type, int rank, ptrdiff_t disp, ompi_win_t *win)
{
	struct osc_window *window = window_of(win);
	struct osc_data remote = { NULL, 1, type };
	struct accumulate acc = { origin,	    compare,  result,	  0,
				  type->super.size, MPI_BYTE, MPI_REPLACE };
	int err;

	if (unlikely(!acc.count || acc.count > OSC_FETCH_MAX || !data_is_contiguous(remote) ||
		     type->super.true_lb))
		return MPI_ERR_TYPE;
	err = target_admit(window, rank, disp, &remote);
	if (unlikely(err))
		return err;
	summary_through("MPI_Compare_and_swap", target_way(&window->targets[rank]), acc.count);
	acc.offset = (uintptr_t)remote.at;
	return accumulate_array(window, rank, &acc);
}

int osc_raccumulate(const void *origin, int count, ompi_datatype_t *type, int rank, ptrdiff_t disp,
		    int target_count, ompi_datatype_t *target_type, ompi_op_t *op, ompi_win_t *win,
		    ompi_request_t **request)
{
	*request = &ompi_request_empty;
	return osc_accumulate(origin, count, type, rank, disp, target_count, target_type, op, win);
}

int osc_rget_accumulate(const void *origin, int count, ompi_datatype_t *type, void *result,
			int result_count, ompi_datatype_t *result_type, int rank, ptrdiff_t disp,
			int target_count, ompi_datatype_t *target_type, ompi_op_t *op,
			ompi_win_t *win, ompi_request_t **request)
{
	*request = &ompi_request_empty;
	return osc_get_accumulate(origin, count, type, result, result_count, result_type, rank,
				  disp, target_count, target_type, op, win);
}
