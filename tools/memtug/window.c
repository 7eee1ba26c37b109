// SPDX-License-Identifier: BSD-2-Clause
/* Sets up a region between the two ranks, and moves checked data through it. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "pattern.h"
#include "window.h"

const char *const memory_names[MEMORY_KINDS] = { "malloc", "shared" };

static void allocate(struct window *window, uint64_t length)
{
	const struct rank *rank = window->rank;

	if (window->memory == MEMORY_SHARED)
		rank_check(rank, memtug_memory_alloc(rank->endpoint, length, 0, &window->data),
			   "allocate shared memory");
	else if (posix_memalign(&window->data, sysconf(_SC_PAGESIZE), length))
		rank_fail(rank, STATUS_FAILED, "rank %u cannot allocate %" PRIu64 " bytes",
			  rank->id, length);
	memset(window->data, 0xff, length);
}

static void offer(struct window *window, uint64_t length, char *key)
{
	const struct rank *rank = window->rank;

	rank_check(rank,
		   memtug_region_register(rank->endpoint, window->data, length,
					  MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE,
					  &window->region),
		   "register its memory");
	rank_check(rank, memtug_region_key(window->region, key, MEMTUG_KEY_MAX), "make a key");
}

static int reach(struct window *window, const char *key)
{
	struct rank *rank = window->rank;
	int err = memtug_remote_open(rank->peer, key, MEMTUG_KEY_MAX, &window->remote);
	void *pointer;

	if (err == -EOPNOTSUPP)
		return err;
	rank_check(rank, err, "open the region");
	/* Another path stands in while a mapping is on its way, and is not the one to report. */
	while (memtug_remote_pointer(window->remote, &pointer) == -EAGAIN)
		rank_progress(rank);
	return 0;
}

int window_open(struct window *window, struct rank *rank, enum memory memory, uint64_t size)
{
	uint64_t length = size ? size : 1;
	char key[MEMTUG_KEY_MAX] = "";
	int err = 0;

	*window = (struct window){ .rank = rank, .memory = memory, .size = size };
	allocate(window, length);
	if (rank->id == OWNER)
		offer(window, length, key);
	rank_broadcast(rank, OWNER, key, sizeof(key));
	if (rank->id == ORIGIN)
		err = reach(window, key);
	rank_broadcast(rank, ORIGIN, &err, sizeof(err));
	return err;
}

void window_withdraw(struct window *window)
{
	memtug_remote_close(window->remote);
	window->remote = NULL;
	rank_barrier(window->rank, WAIT_SERVING);
	memtug_region_deregister(window->region);
	window->region = NULL;
}

void window_close(struct window *window)
{
	const struct rank *rank = window->rank;

	window_withdraw(window);
	if (window->memory == MEMORY_SHARED)
		rank_check(rank, memtug_memory_free(rank->endpoint, window->data),
			   "free shared memory");
	else
		free(window->data);
}

int window_path(struct window *window, unsigned int access)
{
	struct rank *rank = window->rank;
	int path = 0;

	if (rank->id == ORIGIN)
		path = rank_check(rank, memtug_remote_path(window->remote, access), "find a path");
	rank_broadcast(rank, ORIGIN, &path, sizeof(path));
	return path;
}

static uint64_t move(struct window *window, bool get)
{
	struct rank *rank = window->rank;
	uint64_t start = now_ns(), end;
	int err = get ? memtug_get(window->remote, 0, window->data, window->size, NULL, NULL) :
			memtug_put(window->remote, 0, window->data, window->size, NULL, NULL);

	if (!err)
		err = memtug_peer_flush(rank->peer, MEMTUG_FOREVER);
	end = now_ns();
	rank_check(rank, err, get ? "get" : "put");
	return end - start;
}

uint64_t window_transfer(struct window *window, unsigned int access, enum waiting owner)
{
	struct rank *rank = window->rank;
	bool get = access == MEMTUG_ACCESS_READ;
	bool is_source = rank->id == (get ? OWNER : ORIGIN);
	uint64_t number = ++window->transfers, took = 0;

	if (is_source)
		pattern_write(window->data, window->size, number);
	rank_barrier(rank, WAIT_IDLE);
	if (rank->id == ORIGIN)
		took = move(window, get);
	rank_barrier(rank, owner);
	if (!is_source && !pattern_holds(window->data, window->size, number))
		rank_fail(rank, STATUS_FAILED, "a %s of %" PRIu64 " bytes delivered wrong data",
			  get ? "get" : "put", window->size);
	rank_barrier(rank, WAIT_IDLE);
	return took;
}
