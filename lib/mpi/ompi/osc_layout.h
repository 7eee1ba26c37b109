/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the bytes of MPI datatypes lie, in the terms of memtug's gets and puts. */
#ifndef MPI_OMPI_OSC_LAYOUT_H
#define MPI_OMPI_OSC_LAYOUT_H

#include "opal/datatype/opal_convertor.h"

#include "mpi/ompi/osc_window.h"

static force_inline uint64_t data_length(struct osc_data data)
{
	return data.count * data.type->super.size;
}

static force_inline bool data_is_contiguous(struct osc_data data)
{
	return opal_datatype_is_contiguous_memory_layout(&data.type->super, data.count);
}

/* The first byte of contiguous data. @at may be an offset, or MPI_BOTTOM. */
static force_inline char *data_start(struct osc_data data)
{
	return (char *)((uintptr_t)data.at + data.type->super.true_lb);
}

/* A transfer whose blocks are evenly spaced on both sides. */
struct strided_layout {
	struct memtug_piece block;
	struct memtug_stride strides[MEMTUG_STRIDES_MAX];
	size_t dimensions;
};

/* Returns whether the two, which are of one length and not both contiguous, make such a transfer. */
bool layout_find_strided(struct strided_layout *layout, struct osc_data local,
			 struct osc_data remote);

#define RUNS_MAX 128

/* Any datatype, as runs of contiguous bytes. */
struct run_iter {
	opal_convertor_t convertor;
	uint32_t next;
	uint32_t count;
	struct iovec runs[RUNS_MAX];
};

struct piece_iter {
	struct run_iter local;
	struct run_iter remote;
};

/* Release it with piece_iter_destroy(). */
void piece_iter_init(struct piece_iter *iter, struct osc_data local, struct osc_data remote);
void piece_iter_destroy(struct piece_iter *iter);

/* Fills in up to @room pieces, and returns how many: none once either side has ended. */
size_t piece_iter_next(struct piece_iter *iter, struct memtug_piece *pieces, size_t room);

#endif
