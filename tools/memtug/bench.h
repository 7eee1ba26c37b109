/* SPDX-License-Identifier: BSD-2-Clause */
/* What a test of memtug bench is given, and what it hands back. */
#ifndef BENCH_H
#define BENCH_H

#include "window.h"

#define SAMPLES 101

/* The origin's copy is the one reported. */
struct samples {
	const char *path;
	unsigned int count; /* how many to take, at most SAMPLES */
	double ns[SAMPLES]; /* the time of one operation */
};

/* Both ranks call a test, once for each size, with a new window of that size. */
typedef void bench_fn(struct window *window, struct samples *samples);

bench_fn bench_fifo_latency, bench_fifo_rate, bench_get, bench_put;

#endif
