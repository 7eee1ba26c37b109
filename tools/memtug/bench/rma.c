// SPDX-License-Identifier: BSD-2-Clause
/* The get, put and atomic tests. A sample is one operation and its flush, the owner being idle. */
#include <string.h>

#include "bench.h"

static const char *path_now(struct buffers *buffers, enum operation operation)
{
	if (buffers->rank->id != ORIGIN || !transport.region_path)
		return NULL;
	return transport.region_path(buffers, operation);
}

static bool needs_owner(const char *path)
{
	return !path || !strcmp(path, "copy") || !strcmp(path, "conduit");
}

static void measure_rma(struct buffers *buffers, enum operation operation, struct samples *samples)
{
	struct rank *rank = buffers->rank;
	uint64_t start = now_ns();
	enum waiting owner;

	for (unsigned int i = 0; !is_warm(buffers, i, start); i++)
		buffers_transfer(buffers, operation, WAIT_PROGRESS);
	samples->path = path_now(buffers, operation);
	owner = needs_owner(samples->path) ? WAIT_PROGRESS : WAIT_IDLE;
	rank_broadcast(rank, ORIGIN, &owner, sizeof(owner));
	for (unsigned int i = 0; i < samples->count; i++) {
		samples->ns[i] = (double)buffers_transfer(buffers, operation, owner);
		if (samples->path && strcmp(path_now(buffers, operation), samples->path))
			rank_fail(rank, STATUS_FAILED, "the %s path was given up during the test",
				  samples->path);
	}
}

void bench_get(struct buffers *buffers, struct samples *samples)
{
	measure_rma(buffers, GET, samples);
}

void bench_put(struct buffers *buffers, struct samples *samples)
{
	measure_rma(buffers, PUT, samples);
}

void bench_atomic(struct buffers *buffers, struct samples *samples)
{
	measure_rma(buffers, FETCH_ADD, samples);
}
