/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A domain: the unit of locking and of progress.
 *
 * Each libfabric endpoint is one unshared memtug endpoint. The domain's lock covers those and every
 * object opened from the domain; with FI_THREAD_DOMAIN the program does the locking instead. Handlers
 * and callbacks run under the lock, which is safe since none of them calls the program.
 *
 * Lock order: the list of domains, then a domain.
 */
#ifndef PROVIDER_DOMAIN_H
#define PROVIDER_DOMAIN_H

#include <pthread.h>

#include "provider.h"

struct domain {
	struct fid_domain fid;
	bool threaded;
	LIST_HEAD(, endpoint) endpoints;
	LIST_HEAD(, sleeper) sleepers;
	struct operation *free_operations;
	pthread_mutex_t lock;

	struct spin_policy spin;
	struct fabric *fabric;
	unsigned int users;
	void *mrs; /* a tsearch() tree, by key */
	int fd; /* an epoll set of the endpoints, or -1 until something can wait */

	LIST_ENTRY(domain) link;
};

/*
 * Rearms the endpoints, or wakes the sleeping threads, after another caller has used the endpoints.
 */
void domain_rearm_sleepers(struct domain *domain);

static inline void domain_lock(struct domain *domain)
{
	if (domain->threaded)
		pthread_mutex_lock(&domain->lock);
}

/* For a caller that has not used the endpoints, or has armed them since. */
static inline void domain_unlock_no_rearm(struct domain *domain)
{
	if (domain->threaded)
		pthread_mutex_unlock(&domain->lock);
}

static inline void domain_unlock(struct domain *domain)
{
	if (unlikely(!LIST_EMPTY(&domain->sleepers)))
		domain_rearm_sleepers(domain);
	domain_unlock_no_rearm(domain);
}

int domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
		void *context);

/* Whether an open domain is this provider's, and safe enough for @threading. */
bool domain_supports_threading(const struct fid_domain *fid, enum fi_threading threading);

/* Makes @info refer to it. */
void domain_describe(struct fid_domain *fid, struct fi_info *info);

/* Takes a reference for an object that has been opened. It takes the lock. */
void domain_hold(struct domain *domain);

/* Drops that reference, or returns -FI_EBUSY if the object has @users. It takes the lock. */
int domain_release(struct domain *domain, const unsigned int *users);

/* Drops the lock and perhaps yields, after a multiple of SPIN_STEP empty @polls in a row. */
void domain_unlock_idle(struct domain *domain, unsigned int polls);

/* Drops the lock after a poll. @polls counts the empty ones in a row, so it is 0 if this found work. */
static inline void domain_end_poll(struct domain *domain, unsigned int polls)
{
	if (unlikely(polls && polls % SPIN_STEP == 0))
		domain_unlock_idle(domain, polls);
	else
		domain_unlock(domain);
}

#endif
