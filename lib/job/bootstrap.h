/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The socket bootstrap: how the ranks of one machine exchange addresses with no help from their
 * launcher.
 *
 *   rank N                                     rank 0, the root
 *     connects to the socket named after the job
 *     request: rank, size, address     ---->   adds the address to the table
 *                                      <----   reply: the table, and a pipe's read end
 *     disconnects, and polls the pipe
 *                                              once all are in: commits the table,
 *     wakes, and reads the table       <----   stops listening, closes the pipe
 *
 * So rank 0 needs few descriptors, however large the job, and its death wakes everyone too. Since
 * it stops listening first, a rank's next join cannot reach this bootstrap. Each side checks the
 * other's user before it sends anything. All state belongs to the joining thread.
 *
 * A rank that has failed still takes part, with its error in place of an address, and rank 0 commits
 * that error. If rank 0 itself has failed, it answers each request with its error.
 *
 * The node setting may split such ranks into several nodes. They then start over with a modex,
 * which opens conduits, and run one bootstrap for each of its allgathers.
 */
#ifndef JOB_BOOTSTRAP_H
#define JOB_BOOTSTRAP_H

#include <poll.h>

#include "job/join.h"
#include "util/release.h"
#include "util/signals.h"

/*
 * So that ranks of two releases can refuse each other, the members up to @check and the whole of
 * the reply keep their places in every release.
 */
struct bootstrap_request {
	uint32_t release;
	int32_t rank;
	int32_t ranks;
	uint32_t length;
	uint64_t check;
	uint64_t id; /* of the endpoint */
	uint64_t node;
	int64_t error; /* if set, @address holds its text */
	char address[MEMTUG_ADDRESS_MAX];
};

/* Unless @error is set, the descriptors of enum reply_fd come with it. */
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
	struct signal_filter *signals;
	uint64_t deadline;
	int directory;
};

/*
 * poll(), for at most @limit_ms unless that is -1. @fds has room for one more than @count. Returns
 * how many are ready, -ETIMEDOUT or -EINTR.
 */
int bootstrap_poll(const struct bootstrap *bootstrap, struct pollfd *fds, int count, int limit_ms);

/* Returns @err, with a text that starts with @what and names the ranks that are missing. */
int bootstrap_fail_missing(const struct bootstrap *bootstrap, int err, const char *what);

/* How long a bootstrap that has failed goes on, so that ranks that come late learn the cause. */
#define BOOTSTRAP_LINGER_NS (5000 * NS_PER_MS)

#define BOOTSTRAP_TIMED_OUT "join_timeout_ms has passed"
#define BOOTSTRAP_RANK_ENDED "a rank ended during start-up"

/* bootstrap_root.c: rank 0's part. */
int bootstrap_root_run(const struct bootstrap *given);

/* bootstrap_root.c: answers @count ranks with rank 0's own error. Opens *@listener if it is -1. */
int bootstrap_root_refuse(const struct bootstrap *given, int *listener, int count, int err,
			  const char *reason);

#endif
