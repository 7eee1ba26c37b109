/* SPDX-License-Identifier: BSD-2-Clause */
/* Waiting for a completion queue or a counter. */
#ifndef PROVIDER_WAIT_H
#define PROVIDER_WAIT_H

#include "domain.h"

/* A thread, or the program's event loop, that sleeps on the domain's descriptor and on @fd. */
struct sleeper {
	struct waitable *waitable; /* null unless it is among the domain's sleepers */
	int fd;

	LIST_ENTRY(sleeper) link;
};

/* What a completion queue and a counter have in common. */
struct waitable {
	struct domain *domain;
	unsigned int idle_polls; /* in a row */
	unsigned int users;
	enum fi_wait_obj kind;
	struct sleeper own;
	int fd; /* for FI_WAIT_FD, an epoll set of the domain's descriptor and own.fd */
	atomic_uint signals;
	unsigned int signals_seen;
};

static inline bool wait_is_supported(enum fi_wait_obj kind)
{
	return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD ||
	       kind == FI_WAIT_YIELD;
}

/* These four take the lock. */
int waitable_init(struct waitable *waitable, struct domain *domain, enum fi_wait_obj kind);
int waitable_destroy(struct waitable *waitable);
int waitable_signal(struct waitable *waitable);
int wait_try(struct fid_fabric *fabric, struct fid **fids, int count);

int waitable_control(struct waitable *waitable, int command, void *arg);

void waitable_wake(struct waitable *waitable);

static inline void waitable_changed(struct waitable *waitable)
{
	if (unlikely(!LIST_EMPTY(&waitable->domain->sleepers)))
		waitable_wake(waitable);
}

/* Drops the lock at the end of a poll. A run of idle ones gives up the core. */
static inline void waitable_end_poll(struct waitable *waitable, bool idle)
{
	struct domain *domain = waitable->domain;
	unsigned int polls = idle ? waitable->idle_polls + 1 : 0;

	waitable->idle_polls = polls;
	domain_end_poll(domain, polls);
}

/*
 * Makes progress until @done says so, dropping the lock meanwhile. Returns 0; -FI_ETIMEDOUT;
 * -FI_EINTR after waitable_signal() or a signal handler; or -FI_ENOSYS for FI_WAIT_NONE.
 */
int waitable_wait(struct waitable *waitable, int timeout_ms, bool (*done)(const void *arg),
		  const void *arg);

/* Puts a new endpoint in the domain's descriptor, if there is one. Closing it takes it out. */
int domain_epoll_add(struct domain *domain, struct memtug_endpoint *core);

/* A time for remaining_ms(). A negative @timeout_ms gives one that never comes. */
uint64_t deadline_after(int timeout_ms);

/* A time-out for poll(). */
int remaining_ms(uint64_t deadline);

/* -FI_EAGAIN if an event queue holds an event, and otherwise 0. */
int eq_try_wait(struct fid *fid);

#endif
