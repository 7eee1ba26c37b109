// SPDX-License-Identifier: BSD-2-Clause
/* The get and put tests. A sample is one operation and its flush, while the owner is idle. */
#include "bench.h"

/* The first transfers fault in the mappings and grow the pools. */
#define WARM_UPS 2

static void measure(struct window *window, unsigned int access, struct samples *samples)
{
	const struct rank *rank = window->rank;
	int path;

	for (int i = 0; i < WARM_UPS; i++)
		window_transfer(window, access, WAIT_SERVING);
	path = window_path(window, access);
	samples->path = memtug_path_name(path);
	for (unsigned int i = 0; i < samples->count; i++) {
		samples->ns[i] = (double)window_transfer(window, access,
							 path == MEMTUG_PATH_COPY ? WAIT_SERVING :
										    WAIT_IDLE);
		if (rank->id == ORIGIN && memtug_remote_path(window->remote, access) != path)
			rank_fail(rank, STATUS_FAILED, "the %s path was given up during the test",
				  samples->path);
	}
}

void bench_get(struct window *window, struct samples *samples)
{
	measure(window, MEMTUG_ACCESS_READ, samples);
}

void bench_put(struct window *window, struct samples *samples)
{
	measure(window, MEMTUG_ACCESS_WRITE, samples);
}
