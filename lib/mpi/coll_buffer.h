/* SPDX-License-Identifier: BSD-2-Clause */
/* A collective's buffer as MPI describes it, and copying it to and from plain bytes. */
#ifndef MPI_COLL_BUFFER_H
#define MPI_COLL_BUFFER_H

#include "mpi/coll_comm.h"

/* One block of @count elements. Others may follow it. */
struct coll_buffer {
	char *base;
	int64_t count;
	uint64_t length; /* in bytes, when packed */
	struct coll_type type;
};

/* What stands for a buffer that this rank has no use for. */
#define BUFFER_UNUSED ((struct coll_buffer){ .type = { .dense = true } })

static force_inline int type_describe(struct mpi_coll *coll, MPI_Datatype handle,
				      struct coll_type *type)
{
	struct coll_type derived;
	int err;

	*type = *coll_type_find(handle);
	if (likely(type->size))
		return 0;
	if (!handle || handle == MPI_DATATYPE_NULL)
		return COLL_PASS;
	/* By way of a copy, so that the caller's can stay in registers. */
	derived = (struct coll_type){ .handle = handle };
	err = host_inspect_type(coll, handle, &derived);
	*type = derived;
	return err;
}

/* Returns 0, an error, or COLL_PASS for arguments that the MPI is to refuse. */
static force_inline int buffer_describe(struct mpi_coll *coll, struct coll_buffer *buffer,
					const void *base, int64_t count, MPI_Datatype type)
{
	int err;

	/* Some MPIs look at nothing else then. */
	if (unlikely(!count)) {
		*buffer = BUFFER_UNUSED;
		return 0;
	}
	err = type_describe(coll, type, &buffer->type);
	buffer->base = (char *)base;
	buffer->count = count;
	buffer->length = count * buffer->type.size;
	if (unlikely(err || count < 0 || base == MPI_IN_PLACE))
		return err ?: COLL_PASS;
	return unlikely(!base) && !buffer->type.start && buffer->length ? COLL_PASS : 0;
}

/* The @count elements that start with element @first. The base may be MPI_BOTTOM, which is null. */
static force_inline struct coll_buffer buffer_part(const struct coll_buffer *buffer, int64_t first,
						   int64_t count)
{
	return (struct coll_buffer){
		.base = (char *)((uintptr_t)buffer->base + first * buffer->type.extent),
		.count = count,
		.length = count * buffer->type.size,
		.type = buffer->type,
	};
}

static force_inline struct coll_buffer buffer_block(const struct coll_buffer *buffer, int index)
{
	return buffer_part(buffer, index * buffer->count, buffer->count);
}

/* The first byte, if the type is dense. */
static force_inline char *buffer_data(const struct coll_buffer *buffer)
{
	return (char *)((uintptr_t)buffer->base + buffer->type.start);
}

/* Whether two blocks are described alike, which an MPI may refuse in place of MPI_IN_PLACE. */
static force_inline bool buffer_aliases(struct coll_buffer a, struct coll_buffer b)
{
	return a.base == b.base && a.type.handle == b.type.handle && a.count == b.count &&
	       a.type.dense && a.length;
}

static force_inline int buffer_pack(struct mpi_coll *coll, struct coll_buffer buffer, void *packed)
{
	if (!buffer.length)
		return 0;
	if (!buffer.type.dense)
		return host_pack(coll, buffer.base, (int)buffer.count, buffer.type.handle, packed,
				 (int)buffer.length);
	memcpy(packed, buffer_data(&buffer), buffer.length);
	return 0;
}

/* As for a message, @length may be less than the buffer's, and more is an error. */
static force_inline int buffer_unpack(struct mpi_coll *coll, struct coll_buffer buffer,
				      const void *packed, uint64_t length)
{
	if (unlikely(length > buffer.length))
		return host_error(coll, MPI_ERR_TRUNCATE);
	if (!length)
		return 0;
	if (!buffer.type.dense)
		return host_unpack(coll, buffer.base, (int)(length / buffer.type.size),
				   buffer.type.handle, packed, (int)length);
	memcpy(buffer_data(&buffer), packed, length);
	return 0;
}

#endif
