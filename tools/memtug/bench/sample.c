// SPDX-License-Identifier: BSD-2-Clause
/* The two ways to take a sample: a batch of short operations, or one long one between barriers. */
#include <stdlib.h>
#include <string.h>

#include "bench.h"

/* Long enough to hide the clock and the barrier, short enough that most see no interruption. */
#define SAMPLE_NS 500000

/* Enough for a library to touch every slot of its rings, grow its pools, and try its protocols. */
#define WARM_UP_BYTES (16 * MIB)
#define WARM_UPS_MIN 6
#define WARM_UPS_MAX 512

/* Only a busy or emulated machine takes this long over them. */
#define WARM_UP_LIMIT_NS 200000000

static int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

double percentile(const double *values, unsigned int count, unsigned int percent)
{
	double sorted[SAMPLES];

	memcpy(sorted, values, count * sizeof(*values));
	qsort(sorted, count, sizeof(*sorted), compare_doubles);
	return sorted[count * percent / 100];
}

bool is_warm(struct buffers *buffers, unsigned int transfers, uint64_t start)
{
	bool late;

	if (transfers < WARM_UPS_MIN)
		return false;
	if (transfers == WARM_UPS_MAX || transfers * buffers->size >= WARM_UP_BYTES)
		return true;
	/* The ranks have to agree, which takes barriers, so they look at each power of two. */
	if (transfers & (transfers - 1))
		return false;
	late = now_ns() - start > WARM_UP_LIMIT_NS;
	rank_broadcast(buffers->rank, ORIGIN, &late, sizeof(late));
	return late;
}

/* Every rank gets the origin's time. */
static uint64_t time_batch(struct rank *rank, batch_fn *batch, void *arg, uint64_t count)
{
	uint64_t start, took;

	/* The clock starts first, so that no message can have gone before it. */
	start = now_ns();
	rank_barrier(rank, WAIT_IDLE);
	batch(arg, count);
	took = now_ns() - start;
	rank_broadcast(rank, ORIGIN, &took, sizeof(took));
	return took;
}

/* This is also the warm-up. It takes several long batches in a row to rule out interruptions. */
static uint64_t choose_count(struct rank *rank, batch_fn *batch, void *arg)
{
	/* A barrier takes long among ranks that take turns. */
	uint64_t least = rank->shares_cpu ? SAMPLE_NS * rank->plan->measuring / PAIR : SAMPLE_NS;
	uint64_t count = 1;

	for (int long_ones = 0; long_ones < 3; long_ones++) {
		while (time_batch(rank, batch, arg, count) < least) {
			count *= 2;
			long_ones = 0;
		}
	}
	return count;
}

void sample_batches(struct rank *rank, batch_fn *batch, void *arg, unsigned int operations,
		    struct samples *samples)
{
	uint64_t count = choose_count(rank, batch, arg);

	for (unsigned int i = 0; i < samples->count; i++)
		samples->ns[i] = (double)time_batch(rank, batch, arg, count) / (double)count /
				 operations;
}

static void time_move(struct buffers *buffers, const struct transfer *transfer, double *moved,
		      double *checked)
{
	struct rank *rank = buffers->rank;
	uint64_t start;

	buffers->transfers++;
	transfer->prepare(buffers);
	rank_barrier(rank, WAIT_IDLE);
	start = now_ns();
	/* The origin may be the last to get a CPU, and find the work done. */
	if (rank->shares_cpu)
		rank_barrier(rank, WAIT_IDLE);
	transfer->move(buffers);
	rank_barrier(rank, WAIT_IDLE);
	*moved = (double)(now_ns() - start);
	transfer->check(buffers);
	*checked = (double)(now_ns() - start);
	rank_barrier(rank, WAIT_IDLE);
}

double sample_moves(struct buffers *buffers, const struct transfer *transfer,
		    struct samples *samples)
{
	uint64_t start = now_ns();
	double checked[SAMPLES];

	for (unsigned int i = 0; !is_warm(buffers, i, start); i++)
		time_move(buffers, transfer, samples->ns, checked);
	for (unsigned int i = 0; i < samples->count; i++)
		time_move(buffers, transfer, &samples->ns[i], &checked[i]);
	return percentile(checked, samples->count, 50);
}

void find_path(struct rank *rank, void *arg, batch_fn *batch, struct samples *samples)
{
	if (!transport.watch_path)
		return;
	transport.watch_path(rank);
	rank_barrier(rank, WAIT_PROGRESS);
	batch(arg, 1);
	samples->path = transport.watched_path(rank);
}
