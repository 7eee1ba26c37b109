// SPDX-License-Identifier: BSD-2-Clause
/*
 * Blocking reads and fi_trywait().
 *
 * Whenever the lock is free and the domain has sleepers, its endpoints are armed. So work that
 * arrives wakes every sleeper through the domain's descriptor, and an entry that another thread's
 * progress adds wakes those that wait for it through their own.
 */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "endpoint.h"
#include "util/stdfd.h"

uint64_t deadline_after(int timeout_ms)
{
	return timeout_ms < 0 ? UINT64_MAX : clock_now() + timeout_ms * NS_PER_MS;
}

int remaining_ms(uint64_t deadline)
{
	uint64_t now;

	if (deadline == UINT64_MAX)
		return -1;
	now = clock_now();
	return deadline > now ? (int)((deadline - now + NS_PER_MS - 1) / NS_PER_MS) : 0;
}

static int add_fd(int set, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

int domain_epoll_add(struct domain *domain, struct memtug_endpoint *core)
{
	int fd;

	if (domain->fd < 0)
		return 0;
	fd = memtug_endpoint_fd(core);
	return fd < 0 ? fd : add_fd(domain->fd, fd);
}

static int need_domain_fd(struct domain *domain)
{
	struct endpoint *endpoint;

	if (domain->fd >= 0)
		return 0;
	domain->fd = fd_above_stdio(epoll_create1(EPOLL_CLOEXEC));
	if (domain->fd < 0)
		return -errno;
	LIST_FOREACH(endpoint, &domain->endpoints, link) {
		int err = domain_epoll_add(domain, endpoint->core);

		if (err) {
			close(domain->fd);
			domain->fd = -1;
			return err;
		}
	}
	return 0;
}

static int open_fds(struct waitable *waitable)
{
	int err = need_domain_fd(waitable->domain);

	if (err)
		return err;
	waitable->own.fd = fd_above_stdio(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (waitable->own.fd < 0)
		return -errno;
	if (waitable->kind != FI_WAIT_FD)
		return 0;
	waitable->fd = fd_above_stdio(epoll_create1(EPOLL_CLOEXEC));
	if (waitable->fd < 0)
		return -errno;
	return add_fd(waitable->fd, waitable->domain->fd) ?: add_fd(waitable->fd, waitable->own.fd);
}

static void close_fds(struct waitable *waitable)
{
	if (waitable->fd >= 0)
		close(waitable->fd);
	if (waitable->own.fd >= 0)
		close(waitable->own.fd);
}

int waitable_init(struct waitable *waitable, struct domain *domain, enum fi_wait_obj kind)
{
	int err = 0;

	if (!wait_is_supported(kind))
		return -FI_ENOSYS;
	waitable->domain = domain;
	waitable->kind = kind;
	waitable->own.fd = -1;
	waitable->fd = -1;
	domain_lock(domain);
	if (kind != FI_WAIT_NONE)
		err = open_fds(waitable);
	if (err)
		close_fds(waitable);
	else
		domain->users++;
	domain_unlock(domain);
	return err;
}

static void sleeper_remove(struct sleeper *sleeper)
{
	if (sleeper->waitable)
		LIST_REMOVE(sleeper, link);
	sleeper->waitable = NULL;
}

/* The caller then checks its condition once more, and arms the endpoints. */
static void sleeper_add(struct sleeper *sleeper, struct waitable *waitable)
{
	eventfd_t count;

	eventfd_read(sleeper->fd, &count);
	sleeper_remove(sleeper);
	sleeper->waitable = waitable;
	LIST_INSERT_HEAD(&waitable->domain->sleepers, sleeper, link);
}

int waitable_destroy(struct waitable *waitable)
{
	struct domain *domain = waitable->domain;
	int err = domain_release(domain, &waitable->users);

	if (err)
		return err;
	domain_lock(domain);
	sleeper_remove(&waitable->own);
	domain_unlock_no_rearm(domain);
	close_fds(waitable);
	return 0;
}

int waitable_control(struct waitable *waitable, int command, void *arg)
{
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!arg)
		return -FI_EINVAL;
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)arg = waitable->kind;
	else if (waitable->fd >= 0)
		*(int *)arg = waitable->fd;
	else
		return -FI_ENODATA;
	return 0;
}

/* A null @waitable stands for all. */
static void domain_wake_sleepers(struct domain *domain, const struct waitable *waitable)
{
	struct sleeper *sleeper, *next;

	for (sleeper = LIST_FIRST(&domain->sleepers); sleeper; sleeper = next) {
		next = LIST_NEXT(sleeper, link);
		if (!waitable || sleeper->waitable == waitable) {
			sleeper_remove(sleeper);
			eventfd_write(sleeper->fd, 1);
		}
	}
}

void waitable_wake(struct waitable *waitable)
{
	domain_wake_sleepers(waitable->domain, waitable);
}

static int domain_arm(struct domain *domain)
{
	struct endpoint *endpoint;

	LIST_FOREACH(endpoint, &domain->endpoints, link) {
		int err = memtug_endpoint_arm(endpoint->core);

		if (err)
			return err;
	}
	return 0;
}

/* With one thread, a caller shows that nobody sleeps now, and arming would be wasted. */
void domain_rearm_sleepers(struct domain *domain)
{
	if (!domain->threaded || domain_arm(domain))
		domain_wake_sleepers(domain, NULL);
}

/* A second thread may call this even on a domain that has no lock. */
int waitable_signal(struct waitable *waitable)
{
	if (waitable->kind == FI_WAIT_NONE)
		return -FI_ENOSYS;
	domain_lock(waitable->domain);
	waitable->signals++;
	eventfd_write(waitable->own.fd, 1);
	if (waitable->domain->threaded)
		waitable_wake(waitable);
	domain_unlock_no_rearm(waitable->domain);
	return 0;
}

struct wait {
	struct waitable *waitable;
	unsigned int signals;
	uint64_t deadline;
	bool (*done)(const void *arg);
	const void *arg;
};

static int wait_poll(const struct wait *wait)
{
	struct waitable *waitable = wait->waitable;

	domain_progress(waitable->domain);
	if (wait->done(wait->arg))
		return 0;
	if (waitable->signals != wait->signals) {
		waitable->signals_seen = waitable->signals;
		return -FI_EINTR;
	}
	return remaining_ms(wait->deadline) ? -FI_EAGAIN : -FI_ETIMEDOUT;
}

static int wait_sleep_once(const struct wait *wait, struct sleeper *sleeper)
{
	struct domain *domain = wait->waitable->domain;
	struct pollfd fds[] = { { domain->fd, POLLIN, 0 }, { sleeper->fd, POLLIN, 0 } };
	int err;

	sleeper_add(sleeper, wait->waitable);
	err = wait->waitable->signals != wait->signals ? -FI_EAGAIN : domain_arm(domain);
	if (err) {
		/* Under a flood that is not for this waitable, the others must still get their turn. */
		sleeper_remove(sleeper);
		domain_unlock(domain);
	} else {
		domain_unlock_no_rearm(domain);
		err = poll(fds, ARRAY_SIZE(fds), remaining_ms(wait->deadline)) < 0 ? -errno : 0;
	}
	domain_lock(domain);
	sleeper_remove(sleeper);
	return err && err != -FI_EAGAIN ? err : wait_poll(wait);
}

/* Threads that shared a descriptor could take each other's wake-ups, so each has its own. */
static int wait_sleep(const struct wait *wait)
{
	struct sleeper sleeper = { .fd = wait->waitable->own.fd };
	bool threaded = wait->waitable->domain->threaded;
	int err;

	if (threaded)
		sleeper.fd = fd_above_stdio(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (sleeper.fd < 0)
		return -errno;
	do
		err = wait_sleep_once(wait, &sleeper);
	while (err == -FI_EAGAIN);
	if (threaded)
		close(sleeper.fd);
	return err;
}

int waitable_wait(struct waitable *waitable, int timeout_ms, bool (*done)(const void *arg),
		  const void *arg)
{
	struct wait wait = { waitable, waitable->signals_seen, deadline_after(timeout_ms), done,
			     arg };
	struct domain *domain = waitable->domain;
	struct spin_wait spin = { 0 };
	int err;

	if (waitable->kind == FI_WAIT_NONE)
		return -FI_ENOSYS;
	for (unsigned int polls = 1; (err = wait_poll(&wait)) == -FI_EAGAIN; polls++) {
		if (polls % spin_program_polls(&domain->spin) == 0 &&
		    spin_should_sleep(&domain->spin, &spin, clock_now()))
			return wait_sleep(&wait);
		domain_end_poll(domain, polls);
		domain_lock(domain);
	}
	return err;
}

static int try_waitable(struct waitable *waitable, bool (*is_ready)(struct fid *fid),
			struct fid *fid)
{
	struct domain *domain = waitable->domain;
	int err;

	if (waitable->kind != FI_WAIT_FD)
		return -FI_EINVAL;
	domain_lock(domain);
	sleeper_add(&waitable->own, waitable);
	err = is_ready(fid) ? -FI_EAGAIN : domain_arm(domain);
	if (err) {
		sleeper_remove(&waitable->own);
		domain_unlock(domain);
	} else {
		domain_unlock_no_rearm(domain);
	}
	return err;
}

int wait_try(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int err = 0;

	for (int i = 0; i < count && !err; i++) {
		struct fid *fid = fids[i];

		if (fid->fclass == FI_CLASS_CQ)
			err = try_waitable(&((struct cq *)fid)->wait, cq_is_ready, fid);
		else if (fid->fclass == FI_CLASS_CNTR)
			err = try_waitable(&((struct counter *)fid)->wait, counter_is_ready, fid);
		else
			err = fid->fclass == FI_CLASS_EQ ? eq_try_wait(fid) : -FI_EINVAL;
	}
	return err;
}
