// SPDX-License-Identifier: GPL-2.0
/* The peer's loop. A word on the channel is a cookie to hold, or zero for the shared errand. */
#include <errno.h>
#include <unistd.h>

#include "device.h"
#include "memory.h"
#include "peer.h"

struct errand {
	enum access access;
	size_t offset;
	size_t len;
	uint64_t seed;
};

static int run_errand(const struct errand *errand, int fd, uint64_t cookie, char *mapped, char *buf)
{
	bool writes = errand->access == PUTS || errand->access == STORES;
	int ret;

	pattern_fill(buf, errand->len, errand->seed + !writes, errand->offset);
	if (errand->access == GETS)
		ret = region_get(fd, cookie, errand->offset, buf, errand->len);
	else if (errand->access == PUTS)
		ret = region_put(fd, cookie, errand->offset, buf, errand->len);
	else if (errand->access == LOADS)
		ret = try_copy(buf, mapped + errand->offset, errand->len);
	else
		ret = try_copy(mapped + errand->offset, buf, errand->len);
	return ret || pattern_holds(buf, errand->len, errand->seed, errand->offset) ? ret : -EILSEQ;
}

static void serve(const struct peer *peer)
{
	char *mapped = NULL, *buf = NULL;
	int fd = device_open();
	uint64_t cookie = 0;

	for (;;) {
		uint64_t word;
		int ret = 0;

		/* Most tests end without a word to their peer. */
		if (read(peer->child.channel, &word, sizeof(word)) != sizeof(word))
			return;
		if (word) {
			cookie = word;
			mapped = map_make(fd, MEMTUG_MAP_WRITE, cookie, peer->errand->len).mem;
			buf = memory_fresh(peer->errand->len);
		} else {
			ret = run_errand(peer->errand, fd, cookie, mapped, buf);
		}
		child_send(&peer->child, ret);
	}
}

void peer_start(struct peer *peer)
{
	peer->errand = memory_shared(sizeof(*peer->errand));
	in_child(&peer->child)
		serve(peer);
}

void peer_hold(const struct peer *peer, uint64_t cookie, size_t len)
{
	peer->errand->len = len;
	child_step(&peer->child, cookie);
}

void peer_begin(const struct peer *peer, enum access access, size_t offset, size_t len,
		uint64_t seed)
{
	*peer->errand = (struct errand){ access, offset, len, seed };
	child_send(&peer->child, 0);
}

int peer_finish(const struct peer *peer)
{
	return (int)child_receive(&peer->child);
}

int peer_does(const struct peer *peer, enum access access, size_t offset, size_t len, uint64_t seed)
{
	peer_begin(peer, access, offset, len, seed);
	return peer_finish(peer);
}
