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
	struct window *window;
	const struct transfer *transfer;
};

static void repeat(void *arg, uint64_t count)
{
	const struct calls *calls = arg;

	while (count--) {
		calls->window->transfers++;
		calls->transfer->prepare(calls->window);
		calls->transfer->move(calls->window);
		calls->transfer->check(calls->window);
	}
}

static void measure(struct window *window, const struct transfer *transfer, struct samples *samples)
{
	struct calls calls = { window, transfer };

	if (window->size < BATCHED_BELOW)
		sample_batches(window->rank, repeat, &calls, 1, samples);
	else
		sample_moves(window, transfer, samples);
	find_path(window->rank, &calls, repeat, samples);
}

static void barriers(void *rank, uint64_t count)
{
	while (count--)
		transport.barrier(rank);
}

void bench_barrier(struct window *window, struct samples *samples)
{
	sample_batches(window->rank, barriers, window->rank, 1, samples);
	find_path(window->rank, window->rank, barriers, samples);
}

static unsigned int root_of(const struct window *window)
{
	return (unsigned int)window->transfers % window->rank->plan->ranks;
}

static void prepare_bcast(struct window *window)
{
	if (window->rank->id == root_of(window))
		pattern_write(window->data, window->size, window->transfers);
}

static void move_bcast(struct window *window)
{
	transport.bcast(window->rank, root_of(window), window->data, window->size);
}

static void check_bcast(struct window *window)
{
	if (!pattern_holds(window->data, window->size, window->transfers))
		rank_fail(window->rank, STATUS_FAILED,
			  "a broadcast of %" PRIu64 " bytes delivered wrong data", window->size);
}

void bench_bcast(struct window *window, struct samples *samples)
{
	static const struct transfer bcast = { prepare_bcast, move_bcast, check_bcast };

	measure(window, &bcast, samples);
}

/* Whole numbers, whose sum is exact in any order. Each rank adds its id. */
static double term(const struct window *window, uint64_t index)
{
	return (int)((window->transfers + index) & 0xffffff);
}

static void prepare_sum(struct window *window)
{
	double *out = window_buffer(window, OUT), id = window->rank->id;

	for (uint64_t i = 0; i < window->size / sizeof(*out); i++)
		out[i] = term(window, i) + id;
}

static void move_sum(struct window *window)
{
	transport.allreduce(window->rank, window_buffer(window, OUT), window_buffer(window, IN),
			    window->size / sizeof(double));
}

static void check_sum(struct window *window)
{
	const double *sum = window_buffer(window, IN);
	double ranks = window->rank->plan->ranks, ids = ranks * (ranks - 1) / 2;

	for (uint64_t i = 0; i < window->size / sizeof(*sum); i++)
		if (sum[i] != ranks * term(window, i) + ids)
			rank_fail(window->rank, STATUS_FAILED,
				  "an allreduce of %" PRIu64 " bytes gave a wrong sum",
				  window->size);
}

void bench_allreduce(struct window *window, struct samples *samples)
{
	static const struct transfer sum = { prepare_sum, move_sum, check_sum };

	measure(window, &sum, samples);
}
