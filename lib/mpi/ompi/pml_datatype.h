/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A message's buffer as MPI gives it, in the three forms that memtug takes: contiguous, strided, or
 * packed by a function. A struct pml_buffer belongs to one operation at a time, and has no lock.
 */
#ifndef MPI_OMPI_PML_DATATYPE_H
#define MPI_OMPI_PML_DATATYPE_H

#include "ompi_config.h"

#include "ompi/datatype/ompi_datatype.h"

#include <memtug.h>

#include "util/util.h"

#define PML_CURSORS 4

struct pml_buffer {
	char *base;
	size_t length; /* when packed */
	const opal_datatype_t *type; /* null if it is contiguous from @base */
	size_t count;
	/* For each depth of the type's loops: the item that the last part began in. */
	struct pml_cursor {
		const dt_elem_desc_t *list;
		const dt_elem_desc_t *item;
		size_t start; /* its packed offset in the list */
	} cursors[PML_CURSORS];
};

/* The arguments of a strided call. */
struct pml_strides {
	char *first;
	uint64_t block;
	size_t count;
	struct memtug_stride strides[MEMTUG_STRIDES_MAX];
};

static force_inline bool pml_is_contiguous(const ompi_datatype_t *type, size_t count)
{
	return likely(type->super.flags & OPAL_DATATYPE_FLAG_NO_GAPS) || !count ||
	       !type->super.size ||
	       (count == 1 && (type->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS));
}

/* Adds as integers, since @base may be MPI_BOTTOM. */
static force_inline char *pml_address(const void *base, ptrdiff_t offset)
{
	return (char *)((uintptr_t)base + (uintptr_t)offset);
}

static force_inline void pml_buffer_init(struct pml_buffer *buffer, const void *base, size_t count,
					 const ompi_datatype_t *type)
{
	buffer->length = count * type->super.size;
	if (likely(pml_is_contiguous(type, count))) {
		/* memtug's fastest paths want an address even for no bytes. */
		buffer->base = buffer->length ? pml_address(base, type->super.true_lb) :
						(char *)type;
		buffer->type = NULL;
		return;
	}
	buffer->base = (char *)base;
	buffer->type = &type->super;
	buffer->count = count;
	for (int depth = 0; depth < PML_CURSORS; depth++)
		buffer->cursors[depth].list = NULL;
}

/* For a buffer that is not contiguous: whether it is evenly spaced blocks. Fills in @strides if so. */
bool pml_buffer_strides(const struct pml_buffer *buffer, struct pml_strides *strides);

/* Each is a memtug_pack_fn, whose argument is a struct pml_buffer that is not contiguous. */
void pml_pack(void *packed, uint64_t offset, uint64_t length, void *buffer);
void pml_unpack(void *packed, uint64_t offset, uint64_t length, void *buffer);

#endif
