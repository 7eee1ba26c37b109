// SPDX-License-Identifier: GPL-2.0
/*
 * A forked child that uses and releases its parent's handles, with the parent's traffic under way.
 * Whatever it sent, took or closed would show in the parent's own checks.
 */
#include <string.h>
#include <sys/wait.h>

#include "resources.h"
#include "rank.h"

#define LENGTH (8 * KIB)

static void touch(struct peer_state *peer_state, char *memory)
{
	struct memtug_op op = { .size = sizeof(op), .space = STREAM_ANY };
	struct memtug_peer *peer = peer_state->peer;
	struct memtug_remote *remote = peer_state->open_regions[0].remote;

	expect_pattern("child's copy of allocator memory", self.id, memory, self.id, 0, LENGTH);
	memset(memory, 0, LENGTH);
	CHECK_EQ(-EBADF, memtug_endpoint_progress(self.endpoint));
	CHECK_EQ(-EBADF, memtug_am_try_send(peer, 0, memory, 8));
	CHECK_EQ(-EBADF, memtug_tag_send(peer, 0, memory, 8, &op, NULL));
	CHECK_EQ(-EBADF, memtug_tag_receive_wait(self.endpoint, NULL, 0, UINT64_MAX, memory, LENGTH,
						 &op, 1, NULL));
	CHECK_EQ(-EBADF, memtug_peer_flush(peer, 1));
	if (remote)
		CHECK_EQ(-EBADF, memtug_put(remote, 0, memory, 1, NULL, NULL));
	memtug_endpoint_interrupt(self.endpoint);
	memtug_remote_close(remote);
	MUST(memtug_peer_remove(peer));
	MUST(memtug_endpoint_close(self.endpoint));
}

void child_touch_handles(struct peer_state *peer_state)
{
	void *memory;
	int status;
	pid_t pid;

	/* A sanitizer's locks stay locked in the child, if another thread held them. */
	if (!one_in(16) || (SANITIZED && profile_has("progress thread")))
		return;
	MUST(memtug_memory_alloc(self.endpoint, LENGTH, NULL, &memory));
	pattern_fill(memory, self.id, 0, LENGTH);
	pid = (pid_t)SYS(fork());
	if (!pid) {
		touch(peer_state, memory);
		_exit(0);
	}
	SYS(waitpid(pid, &status, 0));
	CHECK_EQ(0, status);
	expect_pattern("parent's allocator memory", self.id, memory, self.id, 0, LENGTH);
	MUST(memtug_memory_free(self.endpoint, memory));
	stat_add(STAT_FORKS, 1);
}
