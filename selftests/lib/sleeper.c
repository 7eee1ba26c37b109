// SPDX-License-Identifier: GPL-2.0
/* Event loops around an endpoint's descriptor. Each is set up on first use, and then kept. */
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#ifdef HAVE_LIBURING
#include <liburing.h>
#endif

#include "sandbox.h"
#include "sleeper.h"
#include "stream.h"

static enum waiter_kind waiter_kind;
static int epoll_fd = -1;

#ifdef HAVE_LIBURING
static struct io_uring ring;
static bool polling;

static int try_uring(int unused)
{
	errno = -io_uring_queue_init(4, &ring, 0);
	return errno;
}

static void sleep_in_uring(int fd, int timeout_ms)
{
	struct __kernel_timespec limit = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	struct io_uring_cqe *cqe;
	int result;

	if (!ring.sq.ring_ptr)
		CHECK_EQ(0, try_uring(0));
	if (!polling) {
		io_uring_prep_poll_add(io_uring_get_sqe(&ring), fd, POLLIN);
		CHECK_EQ(1, io_uring_submit(&ring));
	}
	result = io_uring_wait_cqe_timeout(&ring, &cqe, &limit);
	polling = result;
	CHECK(result ? result == -ETIME || result == -EINTR : cqe->res == POLLIN);
	if (!result)
		io_uring_cqe_seen(&ring, cqe);
}

static void leave_uring(void)
{
	if (ring.sq.ring_ptr)
		io_uring_queue_exit(&ring);
}
#else
static int try_uring(int unused)
{
	errno = ENOSYS;
	return -1;
}

static void sleep_in_uring(int fd, int timeout_ms)
{
	FAIL("Built without liburing");
}

static void leave_uring(void)
{
}
#endif

static void sleep_in_epoll(int fd, int timeout_ms)
{
	struct epoll_event event = { .events = EPOLLIN |
					       (waiter_kind == SLEEP_IN_EPOLL_EDGE ? EPOLLET : 0) };

	if (epoll_fd < 0) {
		epoll_fd = (int)SYS(epoll_create1(EPOLL_CLOEXEC));
		SYS(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));
	}
	CHECK(epoll_wait(epoll_fd, &event, 1, timeout_ms) >= 0 || errno == EINTR);
}

void sleep_once(struct node *sleeper, int timeout_ms)
{
	struct memtug_endpoint *endpoint = sleeper->endpoint;
	int result;

	if (waiter_kind == SLEEP_IN_LIBRARY) {
		result = memtug_endpoint_wait(endpoint, timeout_ms);
		CHECK(!result || result == -ETIMEDOUT);
		return;
	}
	result = memtug_endpoint_arm(endpoint);
	CHECK(!result || result == -EAGAIN);
	if (!result)
		(waiter_kind == SLEEP_IN_URING ?
			 sleep_in_uring :
			 sleep_in_epoll)(MUST(memtug_endpoint_fd(endpoint)), timeout_ms);
	MUST(memtug_endpoint_progress(endpoint));
}

void sleeper_rise(struct node *sleeper, void *unused)
{
	if (epoll_fd >= 0)
		close(epoll_fd);
	leave_uring();
}

const char *sleep_mode_skip_reason(const struct sleep_mode *sleep_mode)
{
	return sleep_mode->waiter_kind == SLEEP_IN_URING ? try_in_child(try_uring, 0, "io_uring") :
							   NULL;
}

static void nap(struct node *node, void *arg)
{
	for (int i = 0; i < 10; i++)
		sleep_once(node, 1);
}

struct node *sleeper_spawn(const struct sleep_mode *sleep_mode, const char *settings,
			   struct node *waker)
{
	struct node *sleeper;

	waiter_kind = sleep_mode->waiter_kind;
	sleeper = node_fork();
	if (sleep_mode->barrier == BARRIER_DENIED)
		node_deny(sleeper, SYS_membarrier, EPERM);
	MUST(node_start(sleeper, settings));
	connected(waker, sleeper);
	if (sleep_mode->barrier == BARRIER_DENIED_LATE) {
		stream_promote(waker, sleeper);
		node_call(sleeper, nap, NULL);
		node_deny(sleeper, SYS_membarrier, EPERM);
	}
	return sleeper;
}
