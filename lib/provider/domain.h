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
	struct operation *spare;
	pthread_mutex_t lock;

	struct fabric *fabric;
	unsigned int users;
	void *mrs; /* a tsearch() tree, by key */
	int fd; /* an epoll set of the endpoints, or -1 until something can wait */

	LIST_ENTRY(domain) link;
};

/* Keeps the sleepers from missing work, after another caller has used the endpoints. */
void sleepers_tend(struct domain *domain);

static inline void domain_lock(struct domain *domain)
{
	if (domain->threaded)
		pthread_mutex_lock(&domain->lock);
}

/* For a caller that has not used the endpoints, or has armed them since. */
static inline void domain_unlock_quietly(struct domain *domain)
{
	if (domain->threaded)
		pthread_mutex_unlock(&domain->lock);
}

static inline void domain_unlock(struct domain *domain)
{
	if (unlikely(!LIST_EMPTY(&domain->sleepers)))
		sleepers_tend(domain);
	domain_unlock_quietly(domain);
}

int domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
		void *context);

/* Whether an open domain is this provider's, and safe enough for @threading. */
bool domain_suits(const struct fid_domain *fid, enum fi_threading threading);

/* Makes @info refer to it. */
void domain_describe(struct fid_domain *fid, struct fi_info *info);

/* Counts an object that has been opened. It takes the lock. */
void domain_hold(struct domain *domain);

/* Uncounts one, unless it has @users of its own, which gives -FI_EBUSY. It takes the lock. */
int domain_release(struct domain *domain, const unsigned int *users);

/* Not 1: programs read until a queue is empty, and the last such read is no sign of idleness. */
#define IDLE_STEP 8

/* After each IDLE_STEP @polls in a row that have found nothing. The caller holds no lock. */
void domain_idle(const struct domain *domain, unsigned int polls);

#endif
