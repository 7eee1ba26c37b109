// SPDX-License-Identifier: BSD-2-Clause
/*
 * The tests of collectives. The root of a broadcast moves on with each call, so that it cannot run
 * ahead of the others.
 */
#include <inttypes.h>

#include "bench.h"
#include "pattern.h"

/* Below this the barriers around one call would outweigh it, and writing and checking do not. */
#define BATCHED_BELOW KIB

enum {
	OUT,
	IN
};

struct calls {
	struct buffers *buffers;
	const struct transfer *transfer;
};

static void repeat_collective(void *arg, uint64_t count)
{
	const struct calls *calls = arg;

	while (count--) {
		calls->buffers->transfers++;
		calls->transfer->prepare(calls->buffers);
		calls->transfer->move(calls->buffers);
		calls->transfer->check(calls->buffers);
	}
}

static void measure_collective(struct buffers *buffers, const struct transfer *transfer,
			       struct samples *samples)
{
	struct calls calls = { buffers, transfer };

	if (buffers->size < BATCHED_BELOW)
		sample_batches(buffers->rank, repeat_collective, &calls, 1, samples);
	else
		sample_moves(buffers, transfer, samples);
	find_path(buffers->rank, &calls, repeat_collective, samples);
}

static void repeat_barrier(void *rank, uint64_t count)
{
	while (count--)
		transport.barrier(rank);
}

void bench_barrier(struct buffers *buffers, struct samples *samples)
{
	sample_batches(buffers->rank, repeat_barrier, buffers->rank, 1, samples);
	find_path(buffers->rank, buffers->rank, repeat_barrier, samples);
}

static unsigned int root_of(const struct buffers *buffers)
{
	return (unsigned int)buffers->transfers % buffers->rank->plan->ranks;
}

static void prepare_bcast(struct buffers *buffers)
{
	if (buffers->rank->id == root_of(buffers))
		pattern_write(buffers->data, buffers->size, buffers->transfers);
}

static void move_bcast(struct buffers *buffers)
{
	transport.bcast(buffers->rank, root_of(buffers), buffers->data, buffers->size);
}

static void check_bcast(struct buffers *buffers)
{
	if (!pattern_holds(buffers->data, buffers->size, buffers->transfers))
		rank_fail(buffers->rank, STATUS_FAILED,
			  "a broadcast of %" PRIu64 " bytes delivered wrong data", buffers->size);
}

void bench_bcast(struct buffers *buffers, struct samples *samples)
{
	static const struct transfer bcast = { prepare_bcast, move_bcast, check_bcast };

	measure_collective(buffers, &bcast, samples);
}

/* Whole numbers, whose sum is exact in any order. Each rank adds its id. */
static double sum_operand(const struct buffers *buffers, uint64_t index)
{
	return (int)((buffers->transfers + index) & 0xffffff);
}

static void prepare_sum(struct buffers *buffers)
{
	double *out = buffer_at(buffers, OUT), id = buffers->rank->id;

	for (uint64_t i = 0; i < buffers->size / sizeof(*out); i++)
		out[i] = sum_operand(buffers, i) + id;
}

static void move_sum(struct buffers *buffers)
{
	transport.allreduce(buffers->rank, buffer_at(buffers, OUT), buffer_at(buffers, IN),
			    buffers->size / sizeof(double));
}

static void check_sum(struct buffers *buffers)
{
	const double *sum = buffer_at(buffers, IN);
	double ranks = buffers->rank->plan->ranks, ids = ranks * (ranks - 1) / 2;

	for (uint64_t i = 0; i < buffers->size / sizeof(*sum); i++)
		if (sum[i] != ranks * sum_operand(buffers, i) + ids)
			rank_fail(buffers->rank, STATUS_FAILED,
				  "an allreduce of %" PRIu64 " bytes gave a wrong sum",
				  buffers->size);
}

void bench_allreduce(struct buffers *buffers, struct samples *samples)
{
	static const struct transfer sum = { prepare_sum, move_sum, check_sum };

	measure_collective(buffers, &sum, samples);
}
