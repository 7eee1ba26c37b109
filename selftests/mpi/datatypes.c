// SPDX-License-Identifier: GPL-2.0
/* Messages of derived datatypes, compared with what MPI_Pack and MPI_Unpack make of them. */
#include "checks.h"

#define SPAN (6 * MIB) /* the types lie within half of this on either side of their origin */

static MPI_Datatype resized(MPI_Datatype type, MPI_Aint extent)
{
	MPI_Datatype result;

	MPI_Type_create_resized(type, 0, extent, &result);
	MPI_Type_free(&type);
	return result;
}

static MPI_Datatype vector(int count, int length, int stride, MPI_Datatype of)
{
	MPI_Datatype type;

	MPI_Type_vector(count, length, stride, of, &type);
	return type;
}

static MPI_Datatype make_column(int size)
{
	return vector(size, 1, 3, MPI_DOUBLE);
}

static MPI_Datatype make_backward(int size)
{
	return vector(size, 3, -5, MPI_INT);
}

static MPI_Datatype make_face(int size)
{
	MPI_Datatype type;

	MPI_Type_create_subarray(3, (int[]){ size / 16 + 3, 9, 7 }, (int[]){ size / 16 + 1, 7, 3 },
				 (int[]){ 1, 1, 2 }, MPI_ORDER_C, MPI_FLOAT, &type);
	return type;
}

static MPI_Datatype make_irregular(int size)
{
	int *lengths = allocate(size * sizeof(int)), *places = allocate(size * sizeof(int));
	MPI_Datatype type;

	for (int i = 0; i < size; i++) {
		lengths[i] = i * i % 11 + (i % 97 ? 0 : 5);
		places[i] = (i ^ 1) * 16;
	}
	MPI_Type_indexed(size, lengths, places, MPI_SHORT, &type);
	free(lengths);
	free(places);
	return type;
}

/* Loops within loops, with other items before and after each. */
static MPI_Datatype make_nested(int size)
{
	MPI_Datatype type = vector(3, 1, 2, MPI_CHAR);

	for (int depth = 0; depth < 6; depth++) {
		MPI_Datatype parts[] = { MPI_SHORT, type, MPI_INT };
		int turns = depth == 5 ? size / 800 + 1 : 3;
		MPI_Aint low, extent;

		MPI_Type_get_extent(type, &low, &extent);
		MPI_Type_create_struct(3, (int[]){ 1, turns, 1 },
				       (MPI_Aint[]){ 0, 4, 8 + turns * extent }, parts, &type);
		MPI_Type_free(&parts[1]);
		type = resized(type, 16 + turns * extent);
	}
	return type;
}

static MPI_Datatype make_padded(int size)
{
	return resized(vector(1, size, 1, MPI_INT), 4 * size + 12);
}

/* The same layout at absolute addresses, for use with MPI_BOTTOM. */
static MPI_Datatype at_address(MPI_Datatype type, int count, void *origin)
{
	MPI_Aint address;

	MPI_Get_address(origin, &address);
	MPI_Type_create_hindexed(1, &count, &address, type, &type);
	MPI_Type_commit(&type);
	return type;
}

struct buffers {
	char *out, *in, *expected, *packed, *got;
};

static void exchange(const struct buffers *b, MPI_Datatype type, int count)
{
	char *out = b->out + SPAN / 2, *in = b->in + SPAN / 2;
	MPI_Datatype absolute = at_address(type, count, in);
	int length = 0, used = 0, part;
	MPI_Aint low, span, extent;
	MPI_Request request;

	MPI_Pack(out, count, type, b->packed, SPAN, &length, WORLD);
	MPI_Sendrecv(out, count, type, right, 0, b->got, SPAN, MPI_PACKED, left, 0, WORLD,
		     MPI_STATUS_IGNORE);
	CHECK(!memcmp(b->got, b->packed, length));

	MPI_Type_get_extent(type, &low, &extent);
	MPI_Type_get_true_extent(type, &low, &span);
	span += (count - 1) * extent;
	/* First the packed bytes of one element too few, and then the type itself. */
	for (part = count - 1; part <= count; part++, used = 0) {
		memset(in + low, 0, span + GUARD);
		memset(b->expected + SPAN / 2 + low, 0, span + GUARD);
		MPI_Unpack(b->packed, length, &used, b->expected + SPAN / 2, part, type, WORLD);
		MPI_Irecv(MPI_BOTTOM, 1, absolute, left, 0, WORLD, &request);
		if (part < count)
			MPI_Send(b->packed, used, MPI_PACKED, right, 0, WORLD);
		else
			MPI_Send(out, count, type, right, 0, WORLD);
		if (part == count)
			MPI_Type_free(&absolute);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
		CHECK(!memcmp(in + low, b->expected + SPAN / 2 + low, span + GUARD));
	}
}

void check_datatypes(void)
{
	static MPI_Datatype (*const makers[])(int) = { make_column,    make_backward, make_face,
						       make_irregular, make_nested,   make_padded };
	static const struct {
		int size, count;
	} shapes[] = { { 2, 1 }, { 40, 3 }, { 2000, 2 }, { 40000, 2 }, { 6, 400 } };
	struct buffers b = { allocate(SPAN + GUARD), allocate(SPAN), allocate(SPAN), allocate(SPAN),
			     allocate(SPAN) };

	fill(b.out, SPAN, 0);
	for (size_t i = 0; i < sizeof(makers) / sizeof(*makers); i++) {
		for (size_t j = 0; j < sizeof(shapes) / sizeof(*shapes); j++) {
			MPI_Datatype type = makers[i](shapes[j].size);

			MPI_Type_commit(&type);
			exchange(&b, type, shapes[j].count);
			MPI_Type_free(&type);
		}
	}
	free(b.out);
	free(b.in);
	free(b.expected);
	free(b.packed);
	free(b.got);
}
