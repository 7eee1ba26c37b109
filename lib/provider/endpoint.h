/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint, and the queues and counters that it reports to. */
#ifndef PROVIDER_ENDPOINT_H
#define PROVIDER_ENDPOINT_H

#include "wait.h"

TAILQ_HEAD(operations, operation);
TAILQ_HEAD(held_receives, held_receive);

/* Its entries are the operations that have ended, so it never overflows and never allocates. */
struct cq {
	struct fid_cq fid;
	struct operations entries;
	size_t entry_size;
	bool skip_progress; /* the last read made progress, and gave entries */
	struct waitable wait;
};

struct counter {
	struct fid_cntr fid;
	uint64_t value;
	uint64_t errors;
	bool changed; /* since the program last looked */
	struct waitable wait;
};

enum transfer {
	TRANSFER_SEND,
	TRANSFER_RECEIVE,
	TRANSFER_READ,
	TRANSFER_WRITE,
	TRANSFER_KINDS,
};

/* The transmit or the receive context of an endpoint. */
struct ep_context {
	struct cq *cq;
	uint64_t flags; /* of the calls that take none */
	uint64_t forced; /* added to those of every call: FI_COMPLETION, unless it is selective */
};

struct endpoint {
	struct fid_ep fid;
	struct domain *domain;
	struct memtug_endpoint *core;
	bool enabled;
	uint64_t caps;
	struct conn **table; /* by fi_addr_t */
	size_t table_size;
	struct ep_context tx, rx;
	struct counter *counters[TRANSFER_KINDS];
	struct operations receives; /* those that fi_cancel() may find */
	bool holds_receives; /* a multi-receive buffer for any source is in use */
	struct held_receives held_receives;
	size_t min_multi_recv;

	LIST_ENTRY(endpoint) link;

	bool closing; /* operations end unreported */
	size_t injected; /* operations that the program takes for done, and that have not ended */
	struct av *av;
	LIST_HEAD(, conn) conns;
	LIST_HEAD(, mr_binding) mr_bindings;
};

/* Returns the number of events that it handled. */
static inline int domain_progress(struct domain *domain)
{
	struct endpoint *endpoint;
	int count = 0;

	LIST_FOREACH(endpoint, &domain->endpoints, link)
		count += memtug_endpoint_progress(endpoint->core);
	return count;
}

/* The flags of a call that takes none. */
static inline uint64_t tx_flags(const struct fid_ep *fid)
{
	const struct ep_context *ctx = &((const struct endpoint *)fid)->tx;

	return ctx->flags | ctx->forced;
}

static inline uint64_t rx_flags(const struct fid_ep *fid)
{
	const struct ep_context *ctx = &((const struct endpoint *)fid)->rx;

	return ctx->flags | ctx->forced;
}

static inline void counter_count(struct counter *counter, bool failed)
{
	if (!counter)
		return;
	++*(failed ? &counter->errors : &counter->value);
	counter->changed = true;
	waitable_changed(&counter->wait);
}

int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
		  void *context);
int cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result, void *context);
int counter_open(struct fid_domain *fid, struct fi_cntr_attr *attr, struct fid_cntr **result,
		 void *context);

bool cq_is_ready(struct fid *fid);
bool counter_is_ready(struct fid *fid);

#endif
