// SPDX-License-Identifier: BSD-2-Clause
/* The tests of collectives. Every rank writes what it gives, and reads all that it gets. */
#include <sys/param.h>

#include "bench.h"

uint64_t step_barrier(struct buffers *buffers)
{
	buffers->rank->transport->barrier(buffers->rank);
	return 1;
}

/* The root is not the origin, since only a reader can tell the path. */
uint64_t step_bcast(struct buffers *buffers)
{
	uint64_t number = take_numbers(buffers, 1), size = buffers->blocks.size;
	struct rank *rank = buffers->rank;

	if (rank->id == OWNER) {
		rank->transport->bcast(rank, OWNER, write_block(buffers, 0, number), size);
	} else {
		rank->transport->bcast(rank, OWNER, buffers->in, size);
		check_block(buffers, 0, number);
	}
	return 1;
}

uint64_t step_allgather(struct buffers *buffers)
{
	uint64_t first = take_numbers(buffers, buffers->blocks.count);
	struct rank *rank = buffers->rank;

	write_block(buffers, 0, first + rank->id);
	rank->transport->allgather(rank, buffers->out, buffers->in, buffers->blocks.size);
	check_blocks(buffers, first);
	return 1;
}

uint64_t step_alltoall(struct buffers *buffers)
{
	uint64_t first = take_numbers(buffers, buffers->blocks.count);
	struct rank *rank = buffers->rank;

	for (unsigned int to = 0; to < buffers->blocks.count; to++)
		write_block(buffers, to, number_from(first, to) + rank->id);
	rank->transport->alltoall(rank, buffers->out, buffers->in, buffers->blocks.size);
	check_blocks(buffers, number_from(first, rank->id));
	return 1;
}

/* The bits of a double. It is a whole number, so that sums are exact in any order. */
static uint64_t sum_word(uint64_t number, uint64_t at, int64_t times, int64_t plus)
{
	double value = (double)((int64_t)((number + at / PATTERN_BLOCK) & 0xffffff) * times + plus);
	uint64_t word;

	memcpy(&word, &value, sizeof(word));
	return word;
}

/* Each rank adds its id to the same operands. */
static void write_operands(const struct buffers *buffers, unsigned int block, uint64_t number)
{
	uint64_t size = buffers->bare ? 0 : buffers->blocks.size;

	for (uint64_t at = 0; at < size; at += PATTERN_BLOCK)
		words_write(out_block(buffers, block) + at, MIN(size - at, PATTERN_BLOCK),
			    sum_word(number, at, 1, buffers->rank->id));
}

static void check_sums(const struct buffers *buffers, uint64_t number)
{
	uint64_t size = buffers->bare ? 0 : buffers->blocks.size;
	int64_t ranks = buffers->rank->plan->ranks;

	for (uint64_t at = 0; at < size; at += PATTERN_BLOCK)
		if (!words_hold(buffers->in + at, MIN(size - at, PATTERN_BLOCK),
				sum_word(number, at, ranks, ranks * (ranks - 1) / 2)))
			buffers_fail(buffers);
}

uint64_t step_allreduce(struct buffers *buffers)
{
	uint64_t number = take_numbers(buffers, 1);
	struct rank *rank = buffers->rank;

	write_operands(buffers, 0, number);
	rank->transport->allreduce(rank, buffers->out, buffers->in, buffers->blocks.size);
	check_sums(buffers, number);
	return 1;
}

uint64_t step_reduce_scatter(struct buffers *buffers)
{
	uint64_t first = take_numbers(buffers, buffers->blocks.count);
	struct rank *rank = buffers->rank;

	for (unsigned int to = 0; to < buffers->blocks.count; to++)
		write_operands(buffers, to, first + to);
	rank->transport->reduce_scatter(rank, buffers->out, buffers->in, buffers->blocks.size);
	check_sums(buffers, first + rank->id);
	return 1;
}
