// SPDX-License-Identifier: BSD-2-Clause
/* The benchmark's region, and the operations on it, by libmemtug. */
#include <errno.h>

#include "transport_memtug.h"

static void export_region(struct buffers *buffers, char *key)
{
	const struct rank *rank = buffers->rank;
	struct port *port = rank->port;

	port_check(rank,
		   memtug_region_register(port->endpoint, buffers->data,
					  buffers->size ? buffers->size : 1,
					  MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &port->region),
		   "register its memory");
	port_check(rank, memtug_region_key(port->region, key, MEMTUG_KEY_MAX), "make a key");
}

static int import_region(struct rank *rank, const char *key)
{
	struct port *port = rank->port;
	int err = memtug_remote_open(port->peers[OWNER], key, MEMTUG_KEY_MAX, &port->remote);
	void *pointer;

	if (err == -EOPNOTSUPP)
		return err;
	port_check(rank, err, "open the region");
	/* Another path stands in while a mapping is on its way, and is not the one to report. */
	while (memtug_remote_pointer(port->remote, &pointer) == -EAGAIN)
		port_progress(rank);
	return 0;
}

int port_register(struct buffers *buffers)
{
	struct rank *rank = buffers->rank;
	char key[MEMTUG_KEY_MAX] = "";
	int err = 0;

	if (rank->id == OWNER)
		export_region(buffers, key);
	rank_broadcast(rank, OWNER, key, sizeof(key));
	if (rank->id == ORIGIN)
		err = import_region(rank, key);
	rank_broadcast(rank, ORIGIN, &err, sizeof(err));
	return err;
}

void port_deregister(struct buffers *buffers)
{
	struct port *port = buffers->rank->port;

	memtug_remote_close(port->remote);
	port->remote = NULL;
	rank_barrier(buffers->rank, WAIT_PROGRESS);
	memtug_region_deregister(port->region);
	port->region = NULL;
}

static int start_operation(struct buffers *buffers, enum operation operation)
{
	static const struct memtug_update add = {
		.op = MEMTUG_ATOMIC_ADD,
		.operand = 1,
		.width = sizeof(uint64_t),
	};
	struct memtug_remote *remote = buffers->rank->port->remote;

	if (operation == GET)
		return memtug_get(remote, 0, buffers->data, buffers->size, NULL, NULL);
	if (operation == PUT)
		return memtug_put(remote, 0, buffers->data, buffers->size, NULL, NULL);
	return memtug_atomic(remote, &add, buffers->data, NULL, NULL);
}

void port_operate(struct buffers *buffers, enum operation operation)
{
	int err = start_operation(buffers, operation);

	if (!err)
		err = memtug_peer_flush(buffers->rank->port->peers[OWNER], MEMTUG_FOREVER);
	port_check(buffers->rank, err, "operate on the region");
}

const char *port_region_path(struct buffers *buffers, enum operation operation)
{
	struct memtug_remote *remote = buffers->rank->port->remote;
	unsigned int access = operation == GET ? MEMTUG_ACCESS_READ : MEMTUG_ACCESS_WRITE;
	int path = operation == FETCH_ADD ? memtug_remote_atomic_path(remote) :
					    memtug_remote_path(remote, access);

	return port_path_name(buffers->rank, port_check(buffers->rank, path, "find a path"));
}
