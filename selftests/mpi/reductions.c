// SPDX-License-Identifier: GPL-2.0
/* Reductions: their results, and what else a program could notice of who did the arithmetic. */
#include <fenv.h>
#include <math.h>

#include "checks.h"

#define LONG_COUNT 9001
#define WIDTH_MAX 16
#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

enum form {
	SIGNED,
	UNSIGNED,
	REAL,
	COMPLEX,
	LOGICAL,
	PAIR
};

struct operand {
	MPI_Datatype type;
	enum form form;
	int width; /* its extent */
	MPI_Op op;
};

struct double_int {
	double value;
	int index;
};

/* Small numbers, so that no order of the operands rounds, and no sum overflows. */
static void make_element(const struct operand *operand, char *to, int owner, int index)
{
	int64_t value = (owner * 7 + index * 3 + index / 5) % 3 - (operand->form == SIGNED);

	if (operand->op == MPI_PROD && owner > 3)
		value = 1;
	if (operand->form == LOGICAL)
		value = !value;
	if (operand->form == PAIR)
		*(struct double_int *)to = (struct double_int){ (double)value, ranks - owner };
	else if (operand->form == COMPLEX)
		memcpy(to, (double[]){ (double)value, 1 }, operand->width);
	else if (operand->form == REAL && operand->width == sizeof(float))
		*(float *)to = (float)value;
	else if (operand->form == REAL)
		*(double *)to = (double)value;
	else
		memcpy(to, &value, operand->width);
}

static char *make_input(const struct operand *operand, int owner, int count)
{
	char *data = allocate((size_t)count * WIDTH_MAX);

	for (int i = 0; i < count; i++)
		make_element(operand, data + (size_t)i * operand->width, owner, i);
	return data;
}

/* Checks @count elements from @first of the combination of the lowest @owners ranks' inputs. */
static void check_result(const struct operand *operand, const char *got, int owners, int first,
			 int count)
{
	char *wanted = make_input(operand, 0, first + count + 1);
	size_t width = operand->width;
	int size;

	for (int owner = 1; owner < owners; owner++) {
		char *next = make_input(operand, owner, first + count + 1);

		MPI_Reduce_local(next, wanted, first + count, operand->type, operand->op);
		free(next);
	}
	MPI_Type_size(operand->type, &size);
	for (int i = 0; i < count; i++)
		CHECK(!memcmp(got + i * width, wanted + (first + i) * width, size));
	free(wanted);
}

/* In place, all that lies behind the @kept elements of the result is still the rank's input. */
static void check_rest(const struct operand *operand, const char *got, int count, int kept)
{
	char *input = make_input(operand, rank, count);
	size_t start = (size_t)kept * operand->width;

	CHECK(!memcmp(got + start, input + start, (size_t)count * operand->width - start));
	free(input);
}

static void try_reduce_scatters(const struct operand *operand, int count, bool in_place)
{
	int *counts = allocate(ranks * sizeof(*counts)), first = 0;

	for (int uneven = 0; uneven < 2; uneven++) {
		char *in = make_input(operand, rank, ranks * count);
		char *out = in_place ? in : make_input(operand, 0, count);

		for (int i = 0; uneven && i < ranks; i++) {
			counts[i] = i == 1 ? count / 2 : count;
			first += i < rank ? counts[i] : 0;
		}
		if (uneven)
			MPI_Reduce_scatter(in_place ? MPI_IN_PLACE : in, out, counts, operand->type,
					   operand->op, WORLD);
		else
			MPI_Reduce_scatter_block(in_place ? MPI_IN_PLACE : in, out, count,
						 operand->type, operand->op, WORLD);
		check_result(operand, out, ranks, uneven ? first : rank * count,
			     uneven ? counts[rank] : count);
		/* Among more ranks, some of Open MPI's own algorithms work in the rest. */
		if (ranks < 4)
			check_rest(operand, in, ranks * count, in_place ? count : 0);
		free(in);
		if (!in_place)
			free(out);
	}
	free(counts);
}

static void try_reductions(const struct operand *operand, int count, bool in_place)
{
	enum {
		ALLREDUCE,
		REDUCE,
		SCAN,
		EXSCAN,
		KINDS
	};
	/* MPICH 4.0 crashes in a long reduce in place, unless its root is 0. */
	const int root = in_place && count == LONG_COUNT ? 0 : count % ranks,
		  owners[] = { ranks, rank == root ? ranks : 0, rank + 1, rank };

	for (int kind = 0; kind < KINDS; kind++) {
		char *in = make_input(operand, rank, count),
		     *out = make_input(operand, rank, count);
		const void *send = in_place && (kind != REDUCE || rank == root) ? MPI_IN_PLACE : in;

		if (kind == ALLREDUCE)
			MPI_Allreduce(send, out, count, operand->type, operand->op, WORLD);
		else if (kind == REDUCE)
			MPI_Reduce(send, rank == root ? out : NULL, count, operand->type,
				   operand->op, root, WORLD);
		else if (kind == SCAN)
			MPI_Scan(send, out, count, operand->type, operand->op, WORLD);
		else
			MPI_Exscan(send, out, count, operand->type, operand->op, WORLD);
		if (owners[kind])
			check_result(operand, out, owners[kind], 0, count);
		free(in);
		free(out);
	}
	try_reduce_scatters(operand, count, in_place);
}

static void try_predefined(void)
{
	const struct operand operands[] = {
		{ MPI_DOUBLE, REAL, 8, MPI_SUM },
		{ MPI_DOUBLE, REAL, 8, MPI_MAX },
		{ MPI_FLOAT, REAL, 4, MPI_MIN },
		{ MPI_FLOAT, REAL, 4, MPI_PROD },
		{ MPI_INT, SIGNED, 4, MPI_MIN },
		{ MPI_LONG_LONG, SIGNED, 8, MPI_MAX },
		{ MPI_SHORT, SIGNED, 2, MPI_PROD },
		{ MPI_SIGNED_CHAR, SIGNED, 1, MPI_MIN },
		{ MPI_UINT8_T, UNSIGNED, 1, MPI_SUM },
		{ MPI_UNSIGNED, UNSIGNED, 4, MPI_BXOR },
		{ MPI_BYTE, UNSIGNED, 1, MPI_BAND },
		{ MPI_UINT16_T, UNSIGNED, 2, MPI_BOR },
		{ MPI_INT, SIGNED, 4, MPI_LAND },
		{ MPI_UINT64_T, UNSIGNED, 8, MPI_LXOR },
		{ MPI_C_BOOL, LOGICAL, 1, MPI_LOR },
		{ MPI_DOUBLE_INT, PAIR, 16, MPI_MINLOC },
		{ MPI_DOUBLE_INT, PAIR, 16, MPI_MAXLOC },
		{ MPI_C_DOUBLE_COMPLEX, COMPLEX, 16, MPI_SUM },
	};

	for (size_t i = 0; i < COUNT_OF(operands); i++) {
		try_reductions(&operands[i], 1, i % 2);
		try_reductions(&operands[i], 37, !(i % 2));
		if (i < 3 || i == COUNT_OF(operands) - 1)
			try_reductions(&operands[i], LONG_COUNT, i % 2);
	}
}

/* Appends the digits of @in_out to those of @in, in base 16. The count of digits comes second. */
static void append(void *in, void *in_out, int *count, MPI_Datatype *type)
{
	const int *lower = in;
	int *upper = in_out;

	upper[0] = (int)((unsigned int)lower[0] << 4 * (upper[1] % 8) | upper[0]);
	upper[1] += lower[1];
}

static void try_a_users_operation(void)
{
	int mine[] = { rank, 1 }, all[2], wanted = 0;
	MPI_Op op;

	MPI_Op_create(append, false, &op);
	MPI_Allreduce(mine, all, 1, MPI_2INT, op, WORLD);
	for (int i = 0; i < ranks; i++)
		wanted = wanted << 4 | i;
	CHECK(ranks > 7 || all[0] == wanted);
	MPI_Op_free(&op);
}

/* A new communicator's first collective is the MPI's own. */
static void compare_with_the_mpi(double *data, int count, MPI_Datatype type, MPI_Op op)
{
	size_t size = LONG_COUNT * sizeof(double);
	double *copy = memcpy(allocate(size), data, size);
	MPI_Comm fresh;

	MPI_Comm_dup(WORLD, &fresh);
	MPI_Allreduce(MPI_IN_PLACE, copy, count, type, op, fresh);
	MPI_Allreduce(MPI_IN_PLACE, data, count, type, op, WORLD);
#ifndef MPICH /* MPICH 5 changes its own algorithm as a communicator is used */
	CHECK(!memcmp((void *)data, (void *)copy, size));
#endif
	MPI_Comm_free(&fresh);
	free(copy);
}

static void try_nans(void)
{
	const uint64_t marked = UINT64_C(0xfff80000000007a2);
	double *data = allocate(LONG_COUNT * sizeof(*data));

	for (int count = 1; count <= LONG_COUNT; count += LONG_COUNT - 1) {
		for (int owner = 0; owner < ranks; owner++) {
			data[count - 1] = rank == owner ? NAN : (double)rank;
			compare_with_the_mpi(data, count, MPI_DOUBLE,
					     owner % 2 ? MPI_MIN : MPI_MAX);
			data[0] = rank == owner ? NAN : (double)rank;
			compare_with_the_mpi(data, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC);
			data[0] = data[count - 1] = 0;
		}
		if (rank == 1)
			memcpy(&data[count - 1], &marked, sizeof(marked));
		MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_DOUBLE, MPI_SUM, WORLD);
		CHECK(!memcmp((void *)&data[count - 1], &marked, sizeof(marked)));
		data[count - 1] = 0;
	}
	free(data);
}

static void try_modes_and_flags(void)
{
	double data[37], mine = rank ? 0x1p-80 : 1, sum;

	fesetround(FE_UPWARD);
	MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
	fesetround(FE_TONEAREST);
	CHECK(sum > 1);

	for (size_t i = 0; i < COUNT_OF(data); i++)
		data[i] = rank ? 0 : 0x1.8p1023;
	feclearexcept(FE_ALL_EXCEPT);
	MPI_Allreduce(MPI_IN_PLACE, data, COUNT_OF(data), MPI_DOUBLE, MPI_SUM, WORLD);
	CHECK(!fetestexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO));
}

/* Each order of these operands gives another sum. */
static void try_the_same_sum_again(void)
{
	double mine = rank == 0 ? 1e16 :
		      rank == 1 ? 1 :
		      rank % 2	? -1e16 :
				  1.5,
	       first[2] = { 0 }, later[2] = { 0 };
	MPI_Comm comm;

	MPI_Comm_split(WORLD, 0, (rank + 1) % ranks, &comm);
	for (int turn = 0; turn < 2; turn++) {
		double *sums = turn ? later : first;

		MPI_Reduce(&mine, &sums[0], 1, MPI_DOUBLE, MPI_SUM, 0, comm);
		MPI_Allreduce(&mine, &sums[1], 1, MPI_DOUBLE, MPI_SUM, comm);
		warm_up(comm);
	}
	CHECK(first[0] == later[0] && first[1] == later[1]);
	MPI_Comm_free(&comm);
}

void check_reductions(void)
{
	warm_up(WORLD);
	try_predefined();
	try_a_users_operation();
	try_nans();
	try_modes_and_flags();
	try_the_same_sum_again();
}
