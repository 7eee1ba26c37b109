// SPDX-License-Identifier: GPL-2.0
/* One-sided operations with derived datatypes, and with every predefined operation and type. */
#include "window.h"

#define INTS 600 /* in each datatype */
#define ROOM 4096 /* ints that any of them lies within, from the middle */
#define SHAPES 9

static MPI_Datatype make_shape(int shape)
{
	int lengths[INTS / 2], places[INTS / 2];
	MPI_Datatype type, inner;

	for (int i = 0; i < INTS / 2; i++) {
		lengths[i] = i % 2 ? 3 : 1;
		places[i] = (i * 7 % (INTS / 2)) * 5 - 20;
	}
	MPI_Type_vector(2, 3, 5, MPI_INT, &inner);
	if (shape == 0)
		MPI_Type_contiguous(INTS, MPI_INT, &type);
	else if (shape == 1)
		MPI_Type_vector(INTS, 1, 3, MPI_INT, &type);
	else if (shape == 2)
		MPI_Type_vector(INTS / 100, 100, 130, MPI_INT, &type);
	else if (shape == 3)
		MPI_Type_vector(INTS / 2, 2, -3, MPI_INT, &type);
	else if (shape == 4)
		MPI_Type_indexed(INTS / 2, lengths, places, MPI_INT, &type);
	else if (shape == 5)
		MPI_Type_create_subarray(3, (int[]){ 12, 13, 9 }, (int[]){ 10, 12, 5 },
					 (int[]){ 1, 1, 2 }, MPI_ORDER_C, MPI_INT, &type);
	else if (shape == 6)
		MPI_Type_vector(INTS / 6, 1, 2, inner, &type);
	else if (shape == 7)
		MPI_Type_indexed(1, (int[]){ INTS }, (int[]){ 9 }, MPI_INT, &type);
	else
		MPI_Type_vector(INTS, 1, 2, MPI_INT, &type);
	MPI_Type_free(&inner);
	MPI_Type_commit(&type);
	return type;
}

/* Zeroes all the room, and spreads @factor * (@seed + i) over the datatype. */
static void spread(int *room, MPI_Datatype type, int seed, int factor)
{
	int values[INTS];

	for (int i = 0; i < INTS; i++)
		values[i] = factor * (seed + i);
	memset(room, 0, ROOM * sizeof(int));
	MPI_Sendrecv(values, INTS, MPI_INT, 0, 0, room + ROOM / 2, 1, type, 0, 0, MPI_COMM_SELF,
		     MPI_STATUS_IGNORE);
}

static bool is_spread(const void *room, MPI_Datatype type, int seed, int factor)
{
	int expected[ROOM];

	spread(expected, type, seed, factor);
	return !memcmp(room, expected, sizeof(expected));
}

static void move_between(struct window window, MPI_Datatype here, MPI_Datatype there)
{
	int sent[ROOM], got[ROOM] = { 0 }, fetched[ROOM] = { 0 };

	spread(sent, here, rank + 1, 1);
	memset(window.memory, 0, sizeof(sent));
	MPI_Win_fence(MPI_MODE_NOPRECEDE, window.handle);
	MPI_Put(sent + ROOM / 2, 1, here, right, ROOM / 2, 1, there, window.handle);
	MPI_Win_fence(0, window.handle);
	MPI_Accumulate(sent + ROOM / 2, 1, here, right, ROOM / 2, 1, there, MPI_SUM, window.handle);
	MPI_Get_accumulate(sent + ROOM / 2, 1, here, fetched + ROOM / 2, 1, here, right, ROOM / 2,
			   1, there, MPI_SUM, window.handle);
	MPI_Win_fence(0, window.handle);
	MPI_Get(got + ROOM / 2, 1, here, right, ROOM / 2, 1, there, window.handle);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
	CHECK(is_spread(window.memory, there, left + 1, 3));
	CHECK(is_spread(fetched, here, rank + 1, 2) && is_spread(got, here, rank + 1, 3));
}

static void move_all_shapes(struct window window)
{
	MPI_Datatype shapes[SHAPES];

	for (int i = 0; i < SHAPES; i++)
		shapes[i] = make_shape(i);
	for (int i = 0; i < SHAPES * SHAPES; i++)
		move_between(window, shapes[i / SHAPES], shapes[i % SHAPES]);
	for (int i = 0; i < SHAPES; i++)
		MPI_Type_free(&shapes[i]);
}

void check_window_datatypes(void)
{
	on_each_flavor(ROOM * sizeof(int), sizeof(int), move_all_shapes);
}

#define ELEMENTS_MAX 40000 /* enough to be taken in several chunks */

#define SET_AS(mpi_type, c_type, value) (type == (mpi_type) ? *(c_type *)at = (c_type)(value) : 0)

#define PAIR_SET_AS(mpi_type, c_type)     \
	if (type == (mpi_type)) {         \
		struct {                  \
			c_type value;     \
			int index;        \
		} *pair = at;             \
		pair->value = number % 3; \
		pair->index = number;     \
	}

static void set_element(void *at, MPI_Datatype type, int number)
{
	SET_AS(MPI_SIGNED_CHAR, signed char, number - 3);
	SET_AS(MPI_UNSIGNED_SHORT, unsigned short, number);
	SET_AS(MPI_INT, int, number - 3);
	SET_AS(MPI_UINT64_T, uint64_t, number);
	SET_AS(MPI_FLOAT, float, number - 2.5);
	SET_AS(MPI_DOUBLE, double, number - 2.5);
	SET_AS(MPI_LONG_DOUBLE, long double, number - 2.5);
	SET_AS(MPI_C_DOUBLE_COMPLEX, double _Complex, __builtin_complex(1. * number, 2.));
	PAIR_SET_AS(MPI_2INT, int)
	PAIR_SET_AS(MPI_SHORT_INT, short)
	PAIR_SET_AS(MPI_DOUBLE_INT, double)
	PAIR_SET_AS(MPI_LONG_DOUBLE_INT, long double)
}

struct array {
	MPI_Datatype type;
	int count;
	MPI_Aint extent;
};

static char *array_make(struct array array, int seed)
{
	char *elements = allocate(array.count * array.extent);

	for (int i = 0; i < array.count; i++)
		set_element(elements + i * array.extent, array.type, (seed + i) % 7);
	return elements;
}

static bool arrays_are_equal(struct array array, const void *a, const void *b)
{
	const long double *x = a, *y = b;

	/* On x86 some bytes of a long double mean nothing. */
	for (int i = 0; array.type == MPI_LONG_DOUBLE && i < array.count; i++)
		if (x[i] != y[i])
			return false;
	for (size_t i = 0; array.type == MPI_LONG_DOUBLE_INT && i < 2 * (size_t)array.count; i += 2)
		if (x[i] != y[i] || memcmp(&x[i + 1], &y[i + 1], sizeof(int)) != 0)
			return false;
	return array.type == MPI_LONG_DOUBLE || array.type == MPI_LONG_DOUBLE_INT ||
	       !memcmp(a, b, array.count * array.extent);
}

static void expect_operation(struct array array, const char *operand, char *expected, MPI_Op op)
{
	if (op == MPI_REPLACE)
		memcpy(expected, operand, array.count * array.extent);
	else if (op != MPI_NO_OP)
		MPI_Reduce_local(operand, expected, array.count, array.type, op);
}

/* The fetch comes after an accumulate that has not been flushed, and must see it. */
static void apply_twice(struct window window, int target, struct array array, MPI_Op op)
{
	char *expected = array_make(array, 1), *operand = array_make(array, 5);
	char *fetched = allocate(array.count * array.extent);
	int count = array.count;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.handle);
	MPI_Accumulate(expected, count, array.type, target, 0, count, array.type, MPI_REPLACE,
		       window.handle);
	MPI_Win_flush_local(target, window.handle);
	if (op != MPI_NO_OP)
		MPI_Accumulate(operand, count, array.type, target, 0, count, array.type, op,
			       window.handle);
	expect_operation(array, operand, expected, op);
	if (count == 1)
		MPI_Fetch_and_op(operand, fetched, array.type, target, 0, op, window.handle);
	else
		MPI_Get_accumulate(operand, count, array.type, fetched, count, array.type, target,
				   0, count, array.type, op, window.handle);
	MPI_Win_flush(target, window.handle);
	CHECK(arrays_are_equal(array, fetched, expected));
	expect_operation(array, operand, expected, op);
	MPI_Get(fetched, count, array.type, target, 0, count, array.type, window.handle);
	MPI_Win_unlock(target, window.handle);
	CHECK(arrays_are_equal(array, fetched, expected));
	free(expected);
	free(operand);
	free(fetched);
}

static void apply_each(struct window window, MPI_Datatype type, const MPI_Op *ops, int op_count)
{
	const int counts[] = { 1, 3, 300, ELEMENTS_MAX };
	struct array array = { .type = type };
	MPI_Aint lower;

	MPI_Type_get_extent(type, &lower, &array.extent);
	for (int i = 0; i < COUNT_OF(counts); i++) {
		bool is_long = counts[i] == ELEMENTS_MAX;

		array.count = counts[i];
		for (int k = 0; k < op_count && (!is_long || (!k && type == MPI_DOUBLE)); k++) {
			apply_twice(window, right, array, ops[k]);
			apply_twice(window, rank, array, ops[k]);
		}
	}
}

static void apply_all(struct window window)
{
	const MPI_Op ops[] = { MPI_SUM,	 MPI_PROD, MPI_REPLACE, MPI_NO_OP, MPI_MAX, MPI_MIN,
			       MPI_LAND, MPI_LOR,  MPI_LXOR,	MPI_BAND,  MPI_BOR, MPI_BXOR };
	const MPI_Op pair_ops[] = { MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP };
	const MPI_Datatype integers[] = { MPI_SIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_INT,
					  MPI_UINT64_T };
	const MPI_Datatype reals[] = { MPI_FLOAT, MPI_DOUBLE, MPI_LONG_DOUBLE };
	const MPI_Datatype pairs[] = { MPI_2INT, MPI_SHORT_INT, MPI_DOUBLE_INT,
				       MPI_LONG_DOUBLE_INT };

	for (int i = 0; i < COUNT_OF(integers); i++)
		apply_each(window, integers[i], ops, COUNT_OF(ops));
	for (int i = 0; i < COUNT_OF(reals); i++)
		apply_each(window, reals[i], ops, 6);
	apply_each(window, MPI_C_DOUBLE_COMPLEX, ops, 4);
	for (int i = 0; i < COUNT_OF(pairs); i++)
		apply_each(window, pairs[i], pair_ops, COUNT_OF(pair_ops));
}

void check_window_operations(void)
{
	on_each_flavor((size_t)ELEMENTS_MAX * sizeof(double), 1, apply_all);
}
