// SPDX-License-Identifier: BSD-2-Clause
/* Opening and closing domains, and what a thread does while its polls find nothing. */
#include <unistd.h>

#include "rma_common.h"
#include "av.h"
#include "launch.h"
#include "mr.h"

#define OTHER_DOMAINS_INTERVAL 256 /* idle polls between looks at the other domains */

static pthread_mutex_t domains_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, domain) domains; /* the threaded ones */

/*
 * Open MPI opens one domain for messages and one for RMA, and its blocking send polls the first
 * alone. The receiver may first need this process to serve an atomic on the second.
 */
static void progress_other_domains(const struct domain *busy)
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

static bool yield_is_due(const struct domain *domain, unsigned int polls)
{
	unsigned int interval = parameters.yield_after < 0 ? spin_program_polls(&domain->spin) :
							     (unsigned int)parameters.yield_after;

	return interval && polls >= interval && polls % interval < SPIN_STEP;
}

static void domain_yield(struct domain *domain)
{
	uint64_t took = spin_yield(clock_now());

	/* A quick yield does not disprove the launcher: the other ranks may only be asleep. */
	if (launch.oversubscribed)
		return;
	domain_lock(domain);
	spin_yielded(&domain->spin, took);
	domain_unlock_no_rearm(domain);
}

void domain_unlock_idle(struct domain *domain, unsigned int polls)
{
	bool yield = yield_is_due(domain, polls);

	domain_unlock(domain);
	if (polls % OTHER_DOMAINS_INTERVAL == 0)
		progress_other_domains(domain);
	if (yield)
		domain_yield(domain);
}

void domain_hold(struct domain *domain)
{
	domain_lock(domain);
	domain->users++;
	domain_unlock_no_rearm(domain);
}

int domain_release(struct domain *domain, const unsigned int *users)
{
	int err = -FI_EBUSY;

	domain_lock(domain);
	if (!*users) {
		domain->users--;
		err = 0;
	}
	domain_unlock_no_rearm(domain);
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
	operation_pool_destroy(domain);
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

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, domain_bind, OP_ENOSYS);

static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, query_collective) + sizeof(void *),
	.av_open = av_open,
	.cq_open = cq_open,
	.endpoint = endpoint_open,
	.scalable_ep = OP_ENOSYS,
	.cntr_open = counter_open,
	.poll_open = OP_ENOSYS,
	.stx_ctx = OP_ENOSYS,
	.srx_ctx = OP_ENOSYS,
	.query_atomic = atomic_query,
	.query_collective = OP_ENOSYS,
};

bool domain_supports_threading(const struct fid_domain *fid, enum fi_threading threading)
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

	if (!info || !info->domain_attr || !info_is_supported(info))
		return -FI_EINVAL;
	launch_init();
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return -FI_ENOMEM;
	domain->fid.fid = (struct fid){ FI_CLASS_DOMAIN, context, &domain_fid_ops };
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &mr_ops;
	domain->threaded = info->domain_attr->threading != FI_THREAD_DOMAIN;
	domain->fd = -1;
	launch_init_spin(&domain->spin, NULL);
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
