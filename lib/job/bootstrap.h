/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How the ranks of one node meet, with no help from their launcher.
 *
 * Rank 0 listens on a socket named after the job. Each other rank calls, hands in its address, gets
 * the roster and the read end of a pipe, and hangs up. So rank 0 needs few descriptors, however
 * large the job. It closes the roster and then the pipe, which wakes everyone; so does its death.
 *
 * Rank 0 stops listening before it wakes anyone. So a rank's next join, or its next program's,
 * cannot reach this meeting. Both sides check the other's user before they say anything.
 *
 * Ranks that can meet may still count as different nodes, by the node setting. They then start over
 * as exchange.c has it, with one meeting for each allgather.
 */
#ifndef JOB_BOOTSTRAP_H
#define JOB_BOOTSTRAP_H

#include <poll.h>

#include "job/join.h"

#define MEETING_FORMAT 1

/* Its first member, and all of struct bootstrap_reply, are the same in every format. */
struct bootstrap_request {
	uint32_t format;
	int32_t rank;
	int32_t ranks;
	uint32_t length;
	uint64_t check;
	uint64_t id; /* of the endpoint */
	uint64_t node;
	char address[MEMTUG_ADDRESS_MAX];
};

/* Carries enum reply_fd, unless it is a refusal. */
struct bootstrap_reply {
	int32_t error;
	char reason[252];
};

enum reply_fd {
	REPLY_FD_TABLE,
	REPLY_FD_PIPE,
	REPLY_FDS,
};

struct bootstrap {
	struct addr_table *addr_table;
	const struct launch_id *launch;
	struct bootstrap_request self;
	uint64_t deadline;
	int directory;
};

/* poll(), for at most @limit_ms unless that is -1. Returns its count, 0 or -ETIMEDOUT. */
int bootstrap_poll(const struct bootstrap *bootstrap, struct pollfd *fds, int count, int limit_ms);

/* Yields @err, with a text that starts with @what and names those whom the roster lacks. */
int bootstrap_fail_missing(const struct bootstrap *bootstrap, int err, const char *what);

#define BOOTSTRAP_TIMED_OUT "join_timeout_ms has passed"
#define BOOTSTRAP_RANK_ENDED "a rank ended during start-up"

/* gather.c: rank 0's part. */
int bootstrap_root_run(const struct bootstrap *bootstrap);

#endif
