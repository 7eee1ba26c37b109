// SPDX-License-Identifier: BSD-2-Clause
/* The get, put and atomic tests. A sample is one operation and its flush, the owner being idle. */
#include <string.h>

#include "bench.h"

static const char *path_now(struct window *window, enum operation operation)
{
	if (window->rank->id != ORIGIN || !transport.region_path)
		return NULL;
	return transport.region_path(window, operation);
}

static bool needs_owner(const char *path)
{
	return !path || !strcmp(path, "copy") || !strcmp(path, "conduit");
}

static void measure(struct window *window, enum operation operation, struct samples *samples)
{
	struct rank *rank = window->rank;
	uint64_t start = now_ns();
	enum waiting owner;

	for (unsigned int i = 0; !is_warm(window, i, start); i++)
		window_transfer(window, operation, WAIT_SERVING);
	samples->path = path_now(window, operation);
	owner = needs_owner(samples->path) ? WAIT_SERVING : WAIT_IDLE;
	rank_broadcast(rank, ORIGIN, &owner, sizeof(owner));
	for (unsigned int i = 0; i < samples->count; i++) {
		samples->ns[i] = (double)window_transfer(window, operation, owner);
		if (samples->path && strcmp(path_now(window, operation), samples->path))
			rank_fail(rank, STATUS_FAILED, "the %s path was given up during the test",
				  samples->path);
	}
}

void bench_get(struct window *window, struct samples *samples)
{
	measure(window, GET, samples);
}

void bench_put(struct window *window, struct samples *samples)
{
	measure(window, PUT, samples);
}

void bench_atomic(struct window *window, struct samples *samples)
{
	measure(window, FETCH_ADD, samples);
}
