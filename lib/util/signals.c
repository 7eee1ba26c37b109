// SPDX-License-Identifier: BSD-2-Clause
/* Telling the signals that should end a wait from those that should not. */
#include <errno.h>
#include <sys/signalfd.h>

#include "util/clock.h"
#include "util/fd.h"
#include "util/signals.h"

#define FRESH_NS (50 * NS_PER_MS) /* a look takes a system call for each signal */

/* A sleeping thread gets none of these. Runtimes and sanitizers handle them as they like. */
static bool is_synchronous(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
	       number == SIGTRAP || number == SIGSYS || number == SIGABRT || number == SIGPIPE;
}

/* Returns whether a restarting handler has come since the last look. */
static bool read_handlers(struct signal_filter *filter)
{
	sigset_t before = filter->restarting;
	bool more = false;

	sigemptyset(&filter->restarting);
	filter->any_restarting = filter->any_interrupting = false;
	filter->read_at = clock_coarse();
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (is_synchronous(number) || sigaction(number, NULL, &action) ||
		    action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
			continue;
		if (action.sa_flags & SA_RESTART) {
			sigaddset(&filter->restarting, number);
			filter->any_restarting = true;
			more |= !sigismember(&before, number);
		} else {
			filter->any_interrupting = true;
		}
	}
	return more;
}

/* Makes the mask for the poll, and has the signalfd watch what that adds to the thread's own. */
static bool hold_restarting(struct signal_filter *filter, sigset_t *mask)
{
	sigset_t added = filter->restarting;

	pthread_sigmask(SIG_BLOCK, NULL, mask);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(mask, number) == 1)
			sigdelset(&added, number);
	sigorset(mask, mask, &added);
	if (filter->fd >= 0)
		return signalfd(filter->fd, &added, 0) >= 0;
	fd_private_begin();
	filter->fd = fd_private_end(signalfd(-1, &added, SFD_CLOEXEC));
	return filter->fd >= 0;
}

int signal_filter_poll_fds(struct signal_filter *filter, struct pollfd *fds, int count,
			   int timeout_ms)
{
	struct timespec timeout = clock_timespec(timeout_ms * NS_PER_MS);
	bool held, interrupting;
	sigset_t mask;
	int ready;

	if (clock_coarse() - filter->read_at >= FRESH_NS)
		read_handlers(filter);
	held = filter->any_restarting && filter->any_interrupting && hold_restarting(filter, &mask);
	fds[count] = (struct pollfd){ filter->fd, POLLIN, 0 };
	/* Unlike epoll_wait(), this goes on after a stop or a debugger's visit. */
	ready = ppoll(fds, count + held, &timeout, held ? &mask : NULL);
	if (ready >= 0)
		return ready - !!fds[count].revents;
	if (errno != EINTR)
		return 0;
	/* A handler with SA_RESETHAND has gone by now. */
	interrupting = filter->any_interrupting;
	/* It was a restarting one, unless the other kind has come since the last look. */
	if (filter->any_restarting && !held) {
		read_handlers(filter);
		return !interrupting && filter->any_interrupting ? -EINTR : 0;
	}
	return !read_handlers(filter) && (interrupting || filter->any_interrupting) ? -EINTR : 0;
}

int signal_filter_poll(struct signal_filter *filter, int first, int second, int timeout_ms)
{
	struct pollfd fds[3] = { { first, POLLIN, 0 }, { second, POLLIN, 0 } };
	int ready = signal_filter_poll_fds(filter, fds, 2, timeout_ms);

	return ready < 0 ? ready : (fds[0].revents ? 1 : 0) | (fds[1].revents ? 2 : 0);
}

bool signal_was_interrupt(void)
{
	struct signal_filter filter = SIGNAL_FILTER_INIT;

	read_handlers(&filter);
	return !filter.any_restarting;
}

void signal_filter_destroy(struct signal_filter *filter)
{
	fd_close(&filter->fd);
}
