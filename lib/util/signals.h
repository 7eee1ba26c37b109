/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A poll that a signal ends as it would a read(): only if its handler lacks SA_RESTART.
 *
 * The kernel ends poll() after any handler, and does not say which ran. Where a program has both
 * kinds, the restarting signals are blocked for the poll, and a signalfd wakes it to let them in.
 */
#ifndef UTIL_SIGNALS_H
#define UTIL_SIGNALS_H

#include <poll.h>
#include <signal.h>

#include "util/util.h"

/* What the process's handlers were like at the last look. One thread at a time may use it. */
struct signal_filter {
	sigset_t restarting;
	bool any_restarting;
	bool any_interrupting;
	uint64_t read_at;
	int fd; /* the signalfd, or -1 until one is needed */
};

#define SIGNAL_FILTER_INIT ((struct signal_filter){ .fd = -1 })

void signal_filter_destroy(struct signal_filter *filter);

/*
 * Sleeps until one of two descriptors is readable, and returns a bit for each that is. It may also
 * return 0 early, or -EINTR.
 */
int signal_filter_poll(struct signal_filter *filter, int first, int second, int timeout_ms);

/* The same, but returns how many of @count are ready. @fds has room for one more. */
int signal_filter_poll_fds(struct signal_filter *filter, struct pollfd *fds, int count,
			   int timeout_ms);

/* After -EINTR from some other call: whether it is certain that the handler lacks SA_RESTART. */
bool signal_was_interrupt(void);

#endif
