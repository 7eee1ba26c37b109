// SPDX-License-Identifier: BSD-2-Clause
/* Opening and closing domains, and what a thread does while its polls find nothing. */
#include <sched.h>
#include <unistd.h>

#include "access.h"
#include "av.h"
#include "launch.h"
#include "mr.h"

#define HELP_AFTER 256 /* idle polls between looks at the other domains */

static pthread_mutex_t domains_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, domain) domains; /* the threaded ones */

/*
 * Open MPI opens one domain for messages and one for RMA, and its blocking send polls the first
 * alone. The receiver may first need this process to serve an atomic on the second.
 */
static void help_others(const struct domain *busy)
{
	struct domain *domain;

	if (pthread_mutex_trylock(&domains_lock))
		return;
	LIST_FOREACH(domain, &domains, link) {
		if (domain != busy && !pthread_mutex_trylock(&domain->lock)) {
			domain_progress(domain);
			domain_unlock(domain);
		}
	}
	pthread_mutex_unlock(&domains_lock);
}

void domain_idle(const struct domain *domain, unsigned int polls)
{
	if (polls % HELP_AFTER == 0)
		help_others(domain);
	if (launch.yield_after && polls % launch.yield_after < IDLE_STEP &&
	    polls >= launch.yield_after)
		sched_yield();
}

void domain_hold(struct domain *domain)
{
	domain_lock(domain);
	domain->users++;
	domain_unlock_quietly(domain);
}

int domain_release(struct domain *domain, const unsigned int *users)
{
	int err = -FI_EBUSY;

	domain_lock(domain);
	if (!*users) {
		domain->users--;
		err = 0;
	}
	domain_unlock_quietly(domain);
	return err;
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	if (domain->users)
		return -FI_EBUSY;
	if (domain->threaded) {
		pthread_mutex_lock(&domains_lock);
		LIST_REMOVE(domain, link);
		pthread_mutex_unlock(&domains_lock);
	}
	operations_free_spare(domain);
	if (domain->fd >= 0)
		close(domain->fd);
	pthread_mutex_destroy(&domain->lock);
	domain->fabric->users--;
	free(domain);
	return 0;
}

/* Every control operation is synchronous, so an event queue has nothing to report. */
static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (other->fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	return flags ? -FI_ENOSYS : 0;
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, domain_bind, REFUSE);

static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, query_collective) + sizeof(void *),
	.av_open = av_open,
	.cq_open = cq_open,
	.endpoint = endpoint_open,
	.scalable_ep = REFUSE,
	.cntr_open = counter_open,
	.poll_open = REFUSE,
	.stx_ctx = REFUSE,
	.srx_ctx = REFUSE,
	.query_atomic = atomic_query,
	.query_collective = REFUSE,
};

bool domain_suits(const struct fid_domain *fid, enum fi_threading threading)
{
	return fid->ops == &domain_ops && (((const struct domain *)fid)->threaded || !threading ||
					   threading == FI_THREAD_DOMAIN);
}

void domain_describe(struct fid_domain *fid, struct fi_info *info)
{
	struct domain *domain = (struct domain *)fid;

	info->fabric_attr->fabric = &domain->fabric->fid;
	info->domain_attr->domain = fid;
	if (!domain->threaded)
		info->domain_attr->threading = FI_THREAD_DOMAIN;
}

int domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
		void *context)
{
	struct domain *domain;

	if (!info || !info->domain_attr || !info_fits(info))
		return -FI_EINVAL;
	launch_survey();
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->fid.fid = (struct fid){ FI_CLASS_DOMAIN, context, &domain_fid_ops };
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &mr_ops;
	domain->threaded = info->domain_attr->threading != FI_THREAD_DOMAIN;
	domain->fd = -1;
	domain->fabric = (struct fabric *)fid;
	domain->fabric->users++;
	pthread_mutex_init(&domain->lock, NULL);
	if (domain->threaded) {
		pthread_mutex_lock(&domains_lock);
		LIST_INSERT_HEAD(&domains, domain, link);
		pthread_mutex_unlock(&domains_lock);
	}
	*result = &domain->fid;
	return 0;
}
