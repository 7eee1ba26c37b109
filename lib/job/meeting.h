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
#ifndef JOB_MEETING_H
#define JOB_MEETING_H

#include <poll.h>

#include "job/join.h"

#define MEETING_FORMAT 1

/* Its first member, and all of struct welcome, are the same in every format. */
struct arrival {
	uint32_t format;
	int32_t rank;
	int32_t ranks;
	uint32_t length;
	uint64_t check;
	uint64_t id; /* of the endpoint */
	uint64_t node;
	char address[MEMTUG_ADDRESS_MAX];
};

/* Carries enum welcome_fd, unless it is a refusal. */
struct welcome {
	int32_t error;
	char reason[252];
};

enum welcome_fd {
	WELCOME_ROSTER,
	WELCOME_PIPE,
	WELCOME_FDS,
};

struct meeting {
	struct roster *roster;
	const struct launch *launch;
	struct arrival self;
	uint64_t deadline;
	int directory;
};

/* poll(), for at most @limit_ms unless that is -1. Returns its count, 0 or -ETIMEDOUT. */
int meeting_poll(const struct meeting *meeting, struct pollfd *fds, int count, int limit_ms);

/* Yields @err, with a text that starts with @what and names those whom the roster lacks. */
int meeting_fail_absent(const struct meeting *meeting, int err, const char *what);

#define MEETING_LATE "join_timeout_ms has passed"
#define MEETING_ENDED "a rank ended during start-up"

/* gather.c: rank 0's part. */
int meeting_gather(const struct meeting *meeting);

#endif
