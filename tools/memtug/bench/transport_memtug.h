/* SPDX-License-Identifier: BSD-2-Clause */
/* What a rank holds of libmemtug, for the code that uses it directly. */
#ifndef TRANSPORT_MEMTUG_H
#define TRANSPORT_MEMTUG_H

#include "bench.h"

struct port {
	struct memtug_job *job;
	struct memtug_endpoint *endpoint;
	struct memtug_group *group; /* of all ranks, once a test has needed it */
	uint64_t inject_limit; /* the longest message that can go without a request */
	uint64_t started; /* operations that name the counter */
	struct memtug_op counted;
	struct memtug_op watched;
	const struct memtug_op *blocking; /* null, or @watched */
	struct memtug_envelope envelope;
	uint64_t mapped; /* the count of mapped collectives at watch_path() */
	unsigned int idle_calls;
	struct {
		uint64_t sent, received, expected;
	} active; /* counts of active messages */
	struct memtug_region *region; /* in the owner */
	struct memtug_remote *remote; /* in the origin */
	struct memtug_peer *peers[]; /* by rank; null for those that it does not talk to */
};

_Noreturn void port_fail(const struct rank *rank, int err, const char *doing);
void port_idle(struct rank *rank);

/* Passes on the result of a library call, or ends the run if it is an error. */
static inline int port_check(const struct rank *rank, int result, const char *doing)
{
	if (result < 0)
		port_fail(rank, result, doing);
	return result;
}

static inline void port_progress(struct rank *rank)
{
	if (memtug_endpoint_progress(rank->port->endpoint) <= 0)
		port_idle(rank);
}

/* What to call @path between the first two ranks. */
const char *port_path_name(const struct rank *rank, int path);

/* These are as in struct transport. */
void port_prepare(struct bench *bench);
void port_register(const struct buffers *buffers);
void port_deregister(const struct buffers *buffers);
void port_get(struct rank *rank, void *data, uint64_t offset, uint64_t size);
void port_put(struct rank *rank, void *data, uint64_t offset, uint64_t size);
void port_put_strided(struct rank *rank, void *data, uint64_t offset, const struct blocks *blocks);
void port_fetch_increment(struct rank *rank, uint64_t *old, uint64_t offset);
void port_flush(struct rank *rank);
const char *port_region_path(struct rank *rank, unsigned int access);

#endif
