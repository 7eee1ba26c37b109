/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The library under test. The tests are written against this table alone, and each program links
 * one: memtug's here, and those of MPI, UCX and libfabric in tools/bench. So all do the same work.
 * A call that fails ends the run. A null member leaves out the tests that need it.
 */
#ifndef TRANSPORT_H
#define TRANSPORT_H

#include "buffers.h"

struct bench;
struct test;

struct transport {
	const struct test *own_tests; /* ends with a null name */
	bool has_paths; /* so --path and --conduit apply */

	/* Completes the benchmark's plan, starts the ranks and waits for them. */
	enum status (*run)(struct bench *bench);

	/* All ranks call these together. */
	void (*open)(struct rank *rank);
	void (*close)(struct rank *rank);

	/* One turn of a loop that waits for the library. */
	void (*progress)(struct rank *rank);

	/* The library's own kind of memory. The measuring ranks call these together. */
	void *(*allocate)(struct rank *rank, uint64_t length);
	void (*release)(struct rank *rank, void *memory);

	/* Tagged messages, in order, with one tag. */
	void (*send)(struct rank *rank, unsigned int to, const void *data, uint64_t size);
	void (*receive)(struct rank *rank, unsigned int from, void *data, uint64_t size);
	void (*start_send)(struct rank *rank, unsigned int to, const void *data, uint64_t size);
	void (*start_receive)(struct rank *rank, unsigned int from, void *data, uint64_t size);
	/* Waits for all that were started, which are at most STARTED_MAX(). */
	void (*finish)(struct rank *rank);

	/* The path of the last message received, or collective, between these two calls. Optional. */
	void (*watch_path)(struct rank *rank);
	const char *(*watched_path)(struct rank *rank);

	/* A receive that goes to sleep, and how long it may spin first (optional). */
	void (*receive_asleep)(struct rank *rank, unsigned int from, void *data, uint64_t size);
	uint64_t (*spin_ns)(struct rank *rank);

	/* Registers the owner's buffer for the origin. Returns as buffers_register(). */
	int (*register_region)(struct buffers *buffers);
	const char *(*last_error)(void); /* if that can fail */
	void (*deregister_region)(struct buffers *buffers);
	/* One operation on all of the buffer, complete on return. An atomic adds 1 and fetches. */
	void (*operate)(struct buffers *buffers, enum operation operation);
	/* Optional. The owner makes progress unless this names a path that needs none. */
	const char *(*region_path)(struct buffers *buffers, enum operation operation);

	/* Among all ranks. The first, which is optional, comes before each run of the others. */
	void (*join)(struct rank *rank);
	void (*barrier)(struct rank *rank);
	void (*bcast)(struct rank *rank, unsigned int root, void *data, uint64_t size);
	void (*allreduce)(struct rank *rank, const double *in, double *sum, uint64_t count);
};

/* How many messages a sender has under way in a test of rate. */
#define BURST 64

#define STARTED_MAX(rank) (BURST * (rank)->plan->measuring)

extern const struct transport transport;

#endif
