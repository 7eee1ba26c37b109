/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A library under test. The tests are written against this table alone, so all libraries do the same
 * work: memtug's is here, and those of MPI, UCX and libfabric are in tools/bench. A call that fails
 * ends the run. A null member leaves out the tests that need it.
 */
#ifndef TRANSPORT_H
#define TRANSPORT_H

#include "buffers.h"

struct bench;

struct transport {
	const char *name;
	bool takes_conduit;

	/* Optional. Sees the options before any rank starts, and exits if one is bad. */
	void (*prepare)(struct bench *bench);
	/* In place of ranks_run(), for a library whose launcher has started the ranks. */
	enum status (*run)(const struct plan *plan);

	/* If set, this library runs alone, and each sample waits here while another job takes one. */
	void (*take_turn)(unsigned int rank);

	/* All ranks call these together. */
	void (*open)(struct rank *rank, const char *const *settings);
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

	/* All the blocks as one message or put. */
	void (*send_strided)(struct rank *rank, unsigned int to, void *data,
			     const struct blocks *blocks);
	void (*receive_strided)(struct rank *rank, unsigned int from, void *data,
				const struct blocks *blocks);
	void (*put_strided)(struct rank *rank, void *data, uint64_t offset,
			    const struct blocks *blocks);

	/* The path of the last message received, or collective, between these two calls. Optional. */
	void (*watch_path)(struct rank *rank);
	const char *(*watched_path)(struct rank *rank);

	/* A receive that goes to sleep, and how long it may spin first (optional). */
	void (*receive_asleep)(struct rank *rank, unsigned int from, void *data, uint64_t size);
	uint64_t (*spin_ns)(struct rank *rank);

	/* Opens the owner's first allocation to the origin. Both ranks call these together. */
	void (*register_region)(const struct buffers *buffers);
	void (*deregister_region)(const struct buffers *buffers);
	/* These start an operation on the region. A flush completes them, at most BURST at once. */
	void (*get)(struct rank *rank, void *data, uint64_t offset, uint64_t size);
	void (*put)(struct rank *rank, void *data, uint64_t offset, uint64_t size);
	void (*fetch_increment)(struct rank *rank, uint64_t *old, uint64_t offset);
	void (*flush)(struct rank *rank);
	/* Optional. @access is MEMTUG_ACCESS_READ or MEMTUG_ACCESS_WRITE, or both for an atomic. */
	const char *(*region_path)(struct rank *rank, unsigned int access);

	/* Among all ranks. The first, which is optional, comes before each run of the others. */
	void (*join)(struct rank *rank);
	void (*barrier)(struct rank *rank);
	void (*bcast)(struct rank *rank, unsigned int root, void *data, uint64_t size);
	/* @size is that of one rank's block. The reductions add doubles. */
	void (*allreduce)(struct rank *rank, const void *out, void *in, uint64_t size);
	void (*reduce_scatter)(struct rank *rank, const void *out, void *in, uint64_t size);
	void (*allgather)(struct rank *rank, const void *out, void *in, uint64_t size);
	void (*alltoall)(struct rank *rank, const void *out, void *in, uint64_t size);
};

/* How many transfers a rank has under way in a test of rate. */
#define BURST 64

#define STARTED_MAX(rank) (BURST * (rank)->plan->measuring)

extern const struct transport memtug_transport;

/* Defined by each program in tools/bench/peers. */
extern const struct transport peer_transport;

#endif
