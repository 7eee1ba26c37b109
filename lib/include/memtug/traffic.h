/* SPDX-License-Identifier: BSD-2-Clause */
/* Watching the traffic of any process from outside. Include <memtug.h>, not this file. */
#ifndef MEMTUG_TRAFFIC_H
#define MEMTUG_TRAFFIC_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * struct memtug_flow - How many bytes an endpoint has moved in one way.
 * @in: From the peer.
 * @out: To the peer.
 */
struct memtug_flow {
	uint64_t in;
	uint64_t out;
};

/**
 * struct memtug_traffic - What has passed between an endpoint and one of its peers.
 * @size: sizeof(struct memtug_traffic).
 * @flags: MEMTUG_PEER_* bits. Those of fast boxes may be a second of progress old.
 * @endpoint: Names the endpoint. It is random, and no secret.
 * @peer: The peer's @endpoint. One entry of each endpoint has 0 here, and sums the peers that have
 *        been removed and any beyond max_peers. So the sum of an endpoint's entries never falls.
 * @mapped: Gets, puts, atomics and long messages that this endpoint moved by the mapped path.
 * @device: The same by the device path.
 * @cma: The same by the cma path.
 * @copy: All that went through the two endpoints' rings and fragments: messages, the copy path and
 *        the library's own records. A ring's bytes are counted in whole cells of 64.
 * @conduit: Records that went through a conduit, and what this endpoint read by RMA.
 *
 * A single copy is counted by the side that makes it. Loads and stores through a pointer, as in a
 * group's shared segments, are not counted.
 */
struct memtug_traffic {
	uint32_t size;
	uint32_t flags;
	uint64_t endpoint;
	uint64_t peer;
	struct memtug_flow mapped;
	struct memtug_flow device;
	struct memtug_flow cma;
	struct memtug_flow copy;
	struct memtug_flow conduit;
};

/**
 * memtug_traffic_read() - Read the counters of every endpoint of a process.
 * @pid: The process, as /proc numbers it. It takes no part, and may be stopped.
 * @entries: Receives the entries; an endpoint's are together. Set the size member of the first,
 *           which is also taken as the distance between them. It may be null if @room is 0.
 * @room: How many fit.
 *
 * The caller needs the right to read the process's descriptors in /proc: that is root's, and its
 * own user's while it is dumpable. The figures are the process's own word. Whatever it has done to
 * them, this call takes bounded time and raises no signal; an endpoint that makes no sense is left out.
 *
 * Return: How many entries there are, which may be 0 or more than @room; -ESRCH if /proc shows no such
 * process; -EACCES; -EOVERFLOW if it claims more than 4,096 endpoints or 262,144 entries;
 * -EPROTONOSUPPORT if it runs another release of the library; -EINVAL; or the error of a resource
 * that ran out.
 */
MEMTUG_API int memtug_traffic_read(int pid, struct memtug_traffic *entries, size_t room);

#ifdef __cplusplus
}
#endif

#endif
