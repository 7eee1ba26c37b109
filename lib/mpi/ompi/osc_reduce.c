// SPDX-License-Identifier: BSD-2-Clause
/* Applying an accumulate to a target's memory, with Open MPI's own functions for the arithmetic. */
#include "mpi/ompi/osc_accumulate.h"

#include "mpi/ompi/osc_transfer.h"

#define CHUNK_SIZE (128 << 10) /* stays in the cache between its get and its put */
#define STACK_CHUNK_SIZE 4096

static force_inline void reduce_array(ompi_op_t *op, const void *operand, void *data,
				      uint64_t count, ompi_datatype_t *element)
{
	ompi_osc_base_sndrcv_op(operand, (int)count, element, data, (int)count, element, op);
}

void accumulate_lock(struct osc_window *window, int rank)
{
	const atomic_uint *lock = &window->segment->ranks[rank].accumulate_lock;

	for (unsigned int polls = 0; !accumulate_trylock(window, rank);) {
		do
			osc_poll(&polls);
		while (atomic_load_explicit(lock, memory_order_relaxed));
	}
}

static force_inline bool accumulate_change(const struct accumulate *acc, char *data)
{
	uint64_t length = accumulate_length(acc);

	if (acc->op == MPI_NO_OP || (acc->compare && memcmp(data, acc->compare, length) != 0))
		return false;
	if (acc->op == MPI_REPLACE)
		memtug_copy(data, acc->operand, length);
	else
		reduce_array(acc->op, acc->operand, data, acc->count, acc->type);
	return true;
}

/* Programs do pass one word as both the result and an operand, though MPI forbids it. */
bool accumulate_apply(const struct accumulate *acc, char *data)
{
	uint64_t length = accumulate_length(acc), old;
	bool changed;

	if (!acc->result)
		return accumulate_change(acc, data);
	if (length > sizeof(old)) {
		memtug_copy(acc->result, data, length);
		return accumulate_change(acc, data);
	}
	memtug_copy(&old, data, length);
	changed = accumulate_change(acc, data);
	memtug_copy(acc->result, &old, length);
	return changed;
}

/* Moves the bytes that @acc covers, between the target and @buffer. */
static int chunk_move(struct osc_target *target, bool write, const struct accumulate *acc,
		      const char *buffer)
{
	struct osc_data local = { (char *)buffer, (int)acc->count, acc->type };
	struct osc_data remote = { (char *)(uintptr_t)acc->offset, local.count, acc->type };

	return transfer_and_wait(target, write, local, remote);
}

static int chunks_apply(struct osc_target *target, struct accumulate chunk, char *buffer,
			uint64_t room)
{
	uint64_t most = room / chunk.type->super.size;
	int err = OMPI_SUCCESS;

	for (uint64_t left = chunk.count; left && !err; left -= chunk.count) {
		chunk.count = min_u64(left, most);
		err = chunk_move(target, false, &chunk, buffer);
		if (!err && accumulate_apply(&chunk, buffer))
			err = chunk_move(target, true, &chunk, buffer);
		chunk.offset += accumulate_length(&chunk);
		chunk.operand += accumulate_length(&chunk);
		if (chunk.result)
			chunk.result += accumulate_length(&chunk);
	}
	return err;
}

int accumulate_on_region(struct osc_target *target, const struct accumulate *acc)
{
	own_line char stack[STACK_CHUNK_SIZE];
	uint64_t room = accumulate_length(acc);
	char *buffer;
	int err;

	if (acc->op == MPI_NO_OP)
		return chunk_move(target, false, acc, acc->result);
	if (acc->op == MPI_REPLACE && !acc->result)
		return chunk_move(target, true, acc, acc->operand);
	if (room <= sizeof(stack))
		return chunks_apply(target, *acc, stack, sizeof(stack));
	/* There each chunk waits twice for the target's progress. */
	if (target->path != MEMTUG_PATH_COPY)
		room = min_u64(room, CHUNK_SIZE);
	buffer = malloc(room);
	err = buffer ? chunks_apply(target, *acc, buffer, room) : OMPI_ERR_OUT_OF_RESOURCE;
	free(buffer);
	return err;
}

/* Brings both operands into arrays of @element. Only the target's own bytes are written back. */
static int reduce_staged(struct osc_target *target, struct osc_data origin, struct osc_data remote,
			 ompi_datatype_t *element, ompi_op_t *op)
{
	uint64_t count = data_length(remote) / element->super.size;
	uint64_t length = align_up(count * (element->super.ub - element->super.lb), CACHE_LINE);
	struct osc_data values = { count <= INT_MAX ? malloc(2 * length) : NULL, (int)count,
				   element };
	int err;

	if (!values.at)
		return OMPI_ERR_OUT_OF_RESOURCE;
	err = transfer_and_wait(&(struct osc_target){ .base = values.at + length }, true, origin,
				(struct osc_data){ NULL, values.count, element });
	err = err ?: transfer_and_wait(target, false, values, remote);
	if (!err) {
		reduce_array(op, values.at + length, values.at,
			     data_length(origin) / element->super.size, element);
		err = transfer_and_wait(target, true, values, remote);
	}
	free(values.at);
	return err;
}

/* Open MPI's walk over both datatypes calls the operation once for each run, and knows no padding. */
static bool suits_walk(const struct osc_target *target, struct osc_data remote,
		       const ompi_datatype_t *element)
{
	struct strided_layout layout;

	return target->base && (element->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS) &&
	       !(layout_find_strided(&layout, remote, remote) && layout.block.length < 256);
}

int accumulate_derived(struct osc_target *target, struct osc_data origin,
		       const struct osc_data *result, struct osc_data remote, ompi_op_t *op)
{
	int err = result ? transfer_and_wait(target, false, *result, remote) : OMPI_SUCCESS;
	ompi_datatype_t *element;

	if (err || op == MPI_NO_OP)
		return err;
	if (op == MPI_REPLACE)
		return transfer_and_wait(target, true, origin, remote);
	element = ompi_datatype_get_single_predefined_type_from_args(remote.type);
	if (!element)
		return MPI_ERR_TYPE;
	if (!suits_walk(target, remote, element))
		return reduce_staged(target, origin, remote, element, op);
	return ompi_osc_base_sndrcv_op(origin.at, origin.count, origin.type,
				       target->base + (intptr_t)remote.at, remote.count,
				       remote.type, op);
}
