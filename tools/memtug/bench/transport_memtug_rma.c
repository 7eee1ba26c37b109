// SPDX-License-Identifier: BSD-2-Clause
/* The benchmark's region, and the operations on it, by libmemtug. */
#include <errno.h>
#include <inttypes.h>

#include "transport_memtug.h"

static void export_region(const struct buffers *buffers, char *key)
{
	const struct rank *rank = buffers->rank;
	struct port *port = rank->port;
	unsigned int hint = rank->plan->stable ? MEMTUG_ACCESS_STABLE : 0;

	port_check(rank,
		   memtug_region_register(port->endpoint, buffers->start[0], buffers->length,
					  MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE | hint,
					  &port->region),
		   "register its memory");
	port_check(rank, memtug_region_key(port->region, key, MEMTUG_KEY_MAX), "make a key");
}

static void import_region(const struct buffers *buffers, const char *key)
{
	struct rank *rank = buffers->rank;
	struct port *port = rank->port;
	int err = memtug_remote_open(port->peers[OWNER], key, MEMTUG_KEY_MAX, &port->remote);
	void *pointer;

	if (err == -EOPNOTSUPP)
		rank_fail(rank, STATUS_UNAVAILABLE, "%" PRIu64 " bytes of %s memory: %s",
			  buffers->length, memory_names[buffers->memory], memtug_last_error());
	port_check(rank, err, "open the region");
	/* Another path stands in while a mapping is on its way, and is not the one to report. */
	while (memtug_remote_pointer(port->remote, &pointer) == -EAGAIN)
		port_progress(rank);
}

void port_register(const struct buffers *buffers)
{
	struct rank *rank = buffers->rank;
	char key[MEMTUG_KEY_MAX] = "";

	if (rank->id == OWNER)
		export_region(buffers, key);
	rank_broadcast(rank, OWNER, key, sizeof(key));
	if (rank->id == ORIGIN)
		import_region(buffers, key);
	rank_barrier(rank, WAIT_PROGRESS);
}

void port_deregister(const struct buffers *buffers)
{
	struct port *port = buffers->rank->port;

	memtug_remote_close(port->remote);
	port->remote = NULL;
	rank_barrier(buffers->rank, WAIT_PROGRESS);
	memtug_region_deregister(port->region);
	port->region = NULL;
}

void port_get(struct rank *rank, void *data, uint64_t offset, uint64_t size)
{
	port_check(rank, memtug_get(rank->port->remote, offset, data, size, NULL, NULL), "get");
}

void port_put(struct rank *rank, void *data, uint64_t offset, uint64_t size)
{
	port_check(rank, memtug_put(rank->port->remote, offset, data, size, NULL, NULL), "put");
}

void port_put_strided(struct rank *rank, void *data, uint64_t offset, const struct blocks *blocks)
{
	struct memtug_stride stride = { blocks->count, blocks->stride, blocks->stride };
	struct memtug_piece first = { data, offset, blocks->size };

	port_check(rank, memtug_put_strided(rank->port->remote, &first, &stride, 1, NULL, NULL),
		   "put");
}

void port_fetch_increment(struct rank *rank, uint64_t *old, uint64_t offset)
{
	struct memtug_update add = {
		.offset = offset,
		.op = MEMTUG_ATOMIC_ADD,
		.operand = 1,
		.width = sizeof(*old),
	};

	port_check(rank, memtug_atomic(rank->port->remote, &add, old, NULL, NULL), "add");
}

void port_flush(struct rank *rank)
{
	port_check(rank, memtug_peer_flush(rank->port->peers[OWNER], MEMTUG_FOREVER),
		   "operate on the region");
}

const char *port_region_path(struct rank *rank, unsigned int access)
{
	struct memtug_remote *remote = rank->port->remote;
	int path = access == (MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE) ?
			   memtug_remote_atomic_path(remote) :
			   memtug_remote_path(remote, access);

	return port_path_name(rank, port_check(rank, path, "find a path"));
}
