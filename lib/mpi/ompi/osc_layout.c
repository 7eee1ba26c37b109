// SPDX-License-Identifier: BSD-2-Clause
/* Matching the blocks of two datatypes. */
#include "mpi/ompi/osc_layout.h"

#include "mpi/ompi/pml_datatype.h"

/* One side's blocks. Dimensions run from the innermost, and each has gaps and several repeats. */
struct shape {
	uintptr_t start;
	uint64_t block;
	uint64_t span; /* from the first byte to the last, in the dimensions so far */
	size_t dimensions;
	struct {
		uint64_t count;
		uint64_t step;
	} repeats[MEMTUG_STRIDES_MAX];
};

/* Adds an outer dimension. Returns false for repeats that interleave. */
static bool shape_repeat(struct shape *shape, uint64_t count, uint64_t step)
{
	size_t last = shape->dimensions - 1;

	if (step < shape->span)
		return false;
	shape->span += (count - 1) * step;
	if (!shape->dimensions && step == shape->block) {
		shape->block *= count;
	} else if (shape->dimensions &&
		   step == shape->repeats[last].count * shape->repeats[last].step) {
		shape->repeats[last].count *= count;
	} else {
		shape->repeats[shape->dimensions].count = count;
		shape->repeats[shape->dimensions++].step = step;
	}
	return true;
}

static bool shape_find(struct shape *shape, struct osc_data data)
{
	struct pml_strides found;
	struct pml_buffer buffer;

	pml_buffer_init(&buffer, data.at, data.count, data.type);
	found.first = buffer.base;
	found.block = buffer.length;
	found.count = 0;
	if (buffer.type && !pml_buffer_strides(&buffer, &found))
		return false;
	shape->start = (uintptr_t)found.first;
	shape->block = shape->span = found.block;
	shape->dimensions = 0;
	for (size_t i = 0; i < found.count; i++)
		if (!shape_repeat(shape, found.strides[i].count, found.strides[i].local))
			return false;
	return true;
}

/* Cuts a contiguous shape into the blocks of another. */
static void shape_imitate(struct shape *shape, const struct shape *model)
{
	uint64_t step = model->block;

	shape->block = model->block;
	shape->dimensions = model->dimensions;
	for (size_t i = 0; i < model->dimensions; i++) {
		shape->repeats[i].count = model->repeats[i].count;
		shape->repeats[i].step = step;
		step *= model->repeats[i].count;
	}
}

bool layout_find_strided(struct strided_layout *layout, struct osc_data local,
			 struct osc_data remote)
{
	struct shape here, there;

	if (!shape_find(&here, local) || !shape_find(&there, remote))
		return false;
	if (!here.dimensions)
		shape_imitate(&here, &there);
	else if (!there.dimensions)
		shape_imitate(&there, &here);
	if (here.block != there.block || here.dimensions != there.dimensions)
		return false;
	layout->block = (struct memtug_piece){ (void *)here.start, there.start, here.block };
	layout->dimensions = here.dimensions;
	for (size_t i = 0; i < here.dimensions; i++) {
		if (here.repeats[i].count != there.repeats[i].count)
			return false;
		layout->strides[i] = (struct memtug_stride){ here.repeats[i].count,
							     here.repeats[i].step,
							     there.repeats[i].step };
	}
	return layout->dimensions;
}

static void run_iter_init(struct run_iter *iter, struct osc_data data)
{
	OBJ_CONSTRUCT(&iter->convertor, opal_convertor_t);
	opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &data.type->super,
						 data.count, data.at, 0, &iter->convertor);
	iter->next = iter->count = 0;
}

/* What is left of the present run, or null at the end. */
static struct iovec *run_iter_peek(struct run_iter *iter)
{
	for (;; iter->next++) {
		size_t length;

		if (iter->next == iter->count) {
			iter->next = 0;
			iter->count = RUNS_MAX;
			opal_convertor_raw(&iter->convertor, iter->runs, &iter->count, &length);
		}
		if (!iter->count)
			return NULL;
		if (iter->runs[iter->next].iov_len)
			return &iter->runs[iter->next];
	}
}

static void run_advance(struct iovec *run, size_t length)
{
	run->iov_base = (void *)((uintptr_t)run->iov_base + length);
	run->iov_len -= length;
}

void piece_iter_init(struct piece_iter *iter, struct osc_data local, struct osc_data remote)
{
	run_iter_init(&iter->local, local);
	run_iter_init(&iter->remote, remote);
}

void piece_iter_destroy(struct piece_iter *iter)
{
	OBJ_DESTRUCT(&iter->local.convertor);
	OBJ_DESTRUCT(&iter->remote.convertor);
}

size_t piece_iter_next(struct piece_iter *iter, struct memtug_piece *pieces, size_t room)
{
	struct iovec *local, *remote;
	size_t count = 0;

	while (count < room && (local = run_iter_peek(&iter->local)) &&
	       (remote = run_iter_peek(&iter->remote))) {
		size_t length = min_u64(local->iov_len, remote->iov_len);

		pieces[count++] = (struct memtug_piece){ local->iov_base,
							 (uintptr_t)remote->iov_base, length };
		run_advance(local, length);
		run_advance(remote, length);
	}
	return count;
}
