// SPDX-License-Identifier: BSD-2-Clause
/*
 * fi_getinfo(): the provider's attributes, and whether they meet a program's hints.
 *
 * Nothing here opens an endpoint: a conduit asks libfabric for providers while one is being opened.
 */
#include <limits.h>

#include "domain.h"

#define MESSAGE_CAPS (FI_MSG | FI_TAGGED)
#define MEMORY_CAPS (FI_RMA | FI_ATOMIC)
#define MESSAGE_WAYS (FI_SEND | FI_RECV)
#define MEMORY_WAYS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS (MESSAGE_CAPS | MEMORY_CAPS | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS                                                                    \
	(MESSAGE_CAPS | MEMORY_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | \
	 FI_DIRECTED_RECV | FI_SOURCE | FI_MULTI_RECV)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

#define ORDERS                                                                            \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | \
	 FI_ORDER_ATOMIC_WAW)

/* Queues grow as needed. Programs size their own arrays by this, so it is modest. */
#define QUEUE_SIZE 1024

/* As with the queues, the real limits are memory and descriptors. */
#define OBJECTS 1024
#define REGIONS 65536

static const struct fi_tx_attr tx_offer = {
	.msg_order = ORDERS,
	.inject_size = INJECT_MAX,
	.size = QUEUE_SIZE,
	.iov_limit = IOV_LIMIT,
	.rma_iov_limit = 1,
};

static const struct fi_rx_attr rx_offer = {
	.msg_order = ORDERS,
	.size = QUEUE_SIZE,
	.iov_limit = IOV_LIMIT,
};

static const struct fi_ep_attr ep_offer = {
	.type = FI_EP_RDM,
	.protocol = FI_PROTO_UNSPEC,
	.protocol_version = 1,
	.max_msg_size = SSIZE_MAX,
	.max_order_raw_size = INJECT_MAX,
	.max_order_war_size = INJECT_MAX,
	.max_order_waw_size = INJECT_MAX,
	.mem_tag_format = UINT64_C(0xaaaaaaaaaaaaaaaa), /* 64 fields of one bit */
	.tx_ctx_cnt = 1,
	.rx_ctx_cnt = 1,
};

static const struct fi_domain_attr domain_offer = {
	.threading = FI_THREAD_SAFE,
	.control_progress = FI_PROGRESS_AUTO,
	.data_progress = FI_PROGRESS_MANUAL,
	.resource_mgmt = FI_RM_ENABLED,
	.av_type = FI_AV_TABLE,
	.mr_key_size = sizeof(uint64_t),
	.cq_data_size = sizeof(uint64_t),
	.cq_cnt = OBJECTS,
	.ep_cnt = OBJECTS,
	.tx_ctx_cnt = OBJECTS,
	.rx_ctx_cnt = OBJECTS,
	.max_ep_tx_ctx = 1,
	.max_ep_rx_ctx = 1,
	.cntr_cnt = OBJECTS,
	.mr_iov_limit = 1,
	.caps = DOMAIN_CAPS,
	.mr_cnt = REGIONS,
};

/* Says in the log which hint could not be met. */
#define NEED(condition) check_hint(condition, #condition)

static bool check_hint(bool met, const char *condition)
{
	if (!met)
		FI_INFO(&provider, FI_LOG_CORE, "the hints fail the test %s\n", condition);
	return met;
}

static bool name_matches(const char *name)
{
	return !name || !strcmp(name, PROVIDER_NAME);
}

static bool tx_attr_matches(const struct fi_tx_attr *tx)
{
	return !tx || (NEED(!(tx->caps & ~ALL_CAPS)) && NEED(!(tx->op_flags & ~TX_FLAGS)) &&
		       NEED(!(tx->msg_order & ~ORDERS)) && NEED(!tx->comp_order) &&
		       NEED(tx->inject_size <= INJECT_MAX) && NEED(tx->iov_limit <= IOV_LIMIT) &&
		       NEED(tx->rma_iov_limit <= 1));
}

static bool rx_attr_matches(const struct fi_rx_attr *rx)
{
	return !rx || (NEED(!(rx->caps & ~ALL_CAPS)) && NEED(!(rx->op_flags & ~RX_FLAGS)) &&
		       NEED(!(rx->msg_order & ~ORDERS)) && NEED(!rx->comp_order) &&
		       NEED(rx->iov_limit <= IOV_LIMIT));
}

static bool ep_attr_matches(const struct fi_ep_attr *ep)
{
	return !ep ||
	       (NEED(!ep->type || ep->type == FI_EP_RDM) && NEED(!ep->protocol) &&
		NEED(ep->max_msg_size <= SSIZE_MAX) && NEED(ep->max_order_raw_size <= INJECT_MAX) &&
		NEED(ep->max_order_war_size <= INJECT_MAX) &&
		NEED(ep->max_order_waw_size <= INJECT_MAX) && NEED(ep->tx_ctx_cnt <= 1) &&
		NEED(ep->rx_ctx_cnt <= 1) && NEED(!ep->auth_key_size));
}

static bool domain_attr_matches(const struct fi_domain_attr *domain, uint64_t caps)
{
	return !domain ||
	       (NEED(name_matches(domain->name)) &&
		NEED(domain->data_progress != FI_PROGRESS_AUTO) &&
		NEED(!(caps & MEMORY_CAPS) || domain->mr_mode & FI_MR_ALLOCATED) &&
		NEED(domain->cq_data_size <= sizeof(uint64_t)) && NEED(domain->mr_iov_limit <= 1) &&
		NEED(domain->max_ep_tx_ctx <= 1) && NEED(domain->max_ep_rx_ctx <= 1) &&
		NEED(!domain->max_ep_stx_ctx) && NEED(!domain->max_ep_srx_ctx) &&
		NEED(!(domain->caps & ~DOMAIN_CAPS)) && NEED(!domain->auth_key_size));
}

/* An endpoint has no name until it is opened. Programs size their buffers by this stand-in. */
static bool is_blank(const char *name, size_t length)
{
	return length == parameters.name_size && !*name && !memcmp(name, name + 1, length - 1);
}

bool info_is_supported(const struct fi_info *info)
{
	return NEED(!(info->caps & ~ALL_CAPS)) && NEED(info->addr_format == FI_FORMAT_UNSPEC) &&
	       NEED(!info->src_addr || is_blank(info->src_addr, info->src_addrlen)) &&
	       NEED(!info->dest_addr || info->dest_addrlen == parameters.name_size) &&
	       NEED(!info->fabric_attr || name_matches(info->fabric_attr->name)) &&
	       tx_attr_matches(info->tx_attr) && rx_attr_matches(info->rx_attr) &&
	       ep_attr_matches(info->ep_attr) && domain_attr_matches(info->domain_attr, info->caps);
}

uint64_t info_caps(const struct fi_info *hints)
{
	uint64_t caps = hints ? hints->caps : ALL_CAPS;

	if (!(caps & (MESSAGE_CAPS | MEMORY_CAPS))) {
		caps |= MESSAGE_CAPS;
		if (!hints->domain_attr || hints->domain_attr->mr_mode & FI_MR_ALLOCATED)
			caps |= MEMORY_CAPS;
	}
	if (caps & MESSAGE_CAPS && !(caps & MESSAGE_WAYS))
		caps |= MESSAGE_WAYS;
	if (caps & MEMORY_CAPS && !(caps & MEMORY_WAYS))
		caps |= MEMORY_WAYS;
	return caps | DOMAIN_CAPS;
}

static void follow_domain_hints(struct fi_domain_attr *domain, const struct fi_domain_attr *hints)
{
	domain->threading = hints->threading ?: domain->threading;
	domain->control_progress = hints->control_progress ?: domain->control_progress;
	domain->resource_mgmt = hints->resource_mgmt ?: domain->resource_mgmt;
	domain->av_type = hints->av_type ?: domain->av_type;
}

static int follow_hints(struct fi_info *info, const struct fi_info *hints)
{
	if (hints->tx_attr) {
		info->tx_attr->op_flags = hints->tx_attr->op_flags;
		if (hints->tx_attr->size > QUEUE_SIZE)
			info->tx_attr->size = hints->tx_attr->size;
	}
	if (hints->rx_attr) {
		info->rx_attr->op_flags = hints->rx_attr->op_flags;
		if (hints->rx_attr->size > QUEUE_SIZE)
			info->rx_attr->size = hints->rx_attr->size;
	}
	if (hints->ep_attr && hints->ep_attr->mem_tag_format)
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
	if (hints->domain_attr)
		follow_domain_hints(info->domain_attr, hints->domain_attr);
	if (hints->fabric_attr)
		info->fabric_attr->fabric = hints->fabric_attr->fabric;
	if (hints->domain_attr && hints->domain_attr->domain)
		domain_describe(hints->domain_attr->domain, info);
	if (hints->dest_addr) {
		info->dest_addr = malloc(hints->dest_addrlen);
		if (!info->dest_addr)
			return -FI_ENOMEM;
		info->dest_addrlen = hints->dest_addrlen;
		memcpy(info->dest_addr, hints->dest_addr, info->dest_addrlen);
	}
	return 0;
}

static int fill_info(struct fi_info *info, const struct fi_info *hints)
{
	*info->tx_attr = tx_offer;
	*info->rx_attr = rx_offer;
	*info->ep_attr = ep_offer;
	*info->domain_attr = domain_offer;
	info->caps = info_caps(hints);
	info->tx_attr->caps = info->caps & TX_CAPS;
	info->rx_attr->caps = info->caps & RX_CAPS;
	info->domain_attr->mr_mode = info->caps & MEMORY_CAPS ? FI_MR_ALLOCATED : 0;
	info->domain_attr->name = strdup(PROVIDER_NAME);
	info->fabric_attr->name = strdup(PROVIDER_NAME);
	info->src_addrlen = parameters.name_size;
	info->src_addr = calloc(1, info->src_addrlen);
	if (!info->domain_attr->name || !info->fabric_attr->name || !info->src_addr)
		return -FI_ENOMEM;
	return hints ? follow_hints(info, hints) : 0;
}

/* Open MPI 5 names the fabric and the domain that it has, so as to share them between its parts. */
static bool open_objects_match(const struct fi_info *hints)
{
	const struct fi_domain_attr *domain = hints->domain_attr;
	const struct fi_fabric_attr *fabric = hints->fabric_attr;

	return NEED(!fabric || !fabric->fabric || fabric_is_ours(fabric->fabric)) &&
	       NEED(!domain || !domain->domain ||
		    domain_supports_threading(domain->domain, domain->threading));
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **result)
{
	/*
	 * A name holds a secret, so none can be derived from a host and a port. A program that asks for
	 * this provider may know that, and gets no dest_addr. Any other should get one that can.
	 */
	bool chosen = hints && hints->fabric_attr && hints->fabric_attr->prov_name;
	bool needs_resolving = (node || service) && !(flags & FI_SOURCE) && !chosen;
	struct fi_info *info;
	int err;

	if (!NEED(version >= FI_VERSION(1, 5)) || !NEED(!needs_resolving) ||
	    !NEED(provider_is_wanted(hints)) ||
	    (hints && !(info_is_supported(hints) && open_objects_match(hints))))
		return -FI_ENODATA;
	info = fi_allocinfo();
	if (!info)
		return -FI_ENOMEM;
	err = fill_info(info, hints);
	if (err)
		fi_freeinfo(info);
	else
		*result = info;
	return err;
}
