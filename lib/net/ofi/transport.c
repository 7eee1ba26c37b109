// SPDX-License-Identifier: BSD-2-Clause
/* Listing the transports, ranking them, and matching them against attributes. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include "net/ofi/transport.h"

#define API_VERSION FI_VERSION(1, 9)
#define RMA_CAPS (FI_RMA | FI_READ | FI_REMOTE_READ)

/* A provider gives only what is asked for, so ask for the most first. */
static const uint64_t wishes[] = {
	FI_MSG | RMA_CAPS | FI_MULTI_RECV,
	FI_MSG | RMA_CAPS,
	FI_MSG,
};

static const int priorities[] = {
	[MEMTUG_TRANSPORT_LOCAL] = 10,
	[MEMTUG_TRANSPORT_ETHERNET] = 30,
	[MEMTUG_TRANSPORT_FABRIC] = 50,
};

bool transport_uses(const struct transport *transport, const char *patterns)
{
	char layers[FI_NAME_MAX], *rest = layers;

	snprintf(layers, sizeof(layers), "%s", transport->about.provider);
	for (const char *layer; (layer = strsep(&rest, ";"));)
		if (attributes_match(patterns, layer))
			return true;
	return attributes_match(patterns, transport->about.provider);
}

static bool is_on(const struct transport *transport, const char *patterns)
{
	return attributes_match(patterns, transport->about.interface) ||
	       attributes_match(patterns, transport->about.network);
}

static bool is_among(const struct transport *transport, const char *patterns)
{
	return transport_uses(transport, patterns) || is_on(transport, patterns);
}

bool transport_matches(const struct transport *transport, const struct attributes *attributes)
{
	return (!attributes->kinds || (attributes->kinds & (1u << transport->about.kind))) &&
	       (!attributes->provider || transport_uses(transport, attributes->provider)) &&
	       (!attributes->interface || is_on(transport, attributes->interface)) &&
	       (!attributes->include || is_among(transport, attributes->include)) &&
	       (!attributes->exclude || !is_among(transport, attributes->exclude));
}

static const struct sockaddr_in *ipv4_of(const struct fi_info *info)
{
	return info->addr_format == FI_SOCKADDR_IN ? info->src_addr : NULL;
}

static const struct sockaddr_in6 *ipv6_of(const struct fi_info *info)
{
	return info->addr_format == FI_SOCKADDR_IN6 ? info->src_addr : NULL;
}

static enum memtug_transport_kind kind_of(const struct transport *transport)
{
	const struct sockaddr_in6 *ipv6 = ipv6_of(transport->info);
	const struct sockaddr_in *ipv4 = ipv4_of(transport->info);

	if ((ipv4 && ntohl(ipv4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) ||
	    (ipv6 && IN6_IS_ADDR_LOOPBACK(&ipv6->sin6_addr)))
		return MEMTUG_TRANSPORT_LOCAL;
	return transport_uses(transport, "tcp+net+udp+sockets") ? MEMTUG_TRANSPORT_ETHERNET :
								  MEMTUG_TRANSPORT_FABRIC;
}

/* These are for development, by their own manuals, or add reliability in software. */
static unsigned int rank_penalty_of(const struct transport *transport)
{
	if (transport_uses(transport, "sockets+ofi_rxd"))
		return 2;
	return transport_uses(transport, "net");
}

/*
 * Shared memory is this library's own job, and the providers that bundle others would do a net's. A
 * link-local address means nothing without an interface number, which differs between nodes. Providers
 * disagree on how to insert a name that is a string, and offer a binary one too.
 */
static bool is_usable(const struct transport *transport)
{
	const struct sockaddr_in6 *ipv6 = ipv6_of(transport->info);

	return !transport_uses(transport, "memtug+shm+sm2+ofi_mrail+lnx") &&
	       transport->info->addr_format != FI_ADDR_STR &&
	       !(ipv6 && IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr));
}

static bool is_listed(const struct transports *transports, const struct memtug_transport_info *new)
{
	for (unsigned int i = 0; i < transports->count; i++) {
		const struct memtug_transport_info *old = &transports->all[i].about;

		if (!strcmp(old->provider, new->provider) &&
		    !strcmp(old->interface, new->interface) && !strcmp(old->network, new->network))
			return true;
	}
	return false;
}

/*
 * A read is stopped by closing its endpoint. The address vector of opx goes on using a closed one, and
 * aborts the process once it has had too many.
 */
static bool can_stop_reads(const struct transport *transport)
{
	return !transport_uses(transport, "opx") &&
	       (!hangup_needed(transport) || hangup_possible(transport));
}

static struct transport describe_transport(struct fi_info *info)
{
	struct transport transport = { .info = info };

	transport.about = (struct memtug_transport_info){
		.flags = (info->caps & RMA_CAPS) == RMA_CAPS ? MEMTUG_TRANSPORT_RMA : 0,
		.provider = info->fabric_attr->prov_name ?: "",
		.interface = info->domain_attr->name ?: "",
		.network = info->fabric_attr->name ?: "",
	};
	if (!can_stop_reads(&transport))
		transport.about.flags = 0;
	transport.about.kind = kind_of(&transport);
	transport.about.priority = priorities[transport.about.kind];
	transport.handicap = rank_penalty_of(&transport);
	return transport;
}

static int add_transport(struct transports *transports, struct fi_info *info)
{
	struct transport *all, transport = describe_transport(info);

	if (!is_usable(&transport) || is_listed(transports, &transport.about))
		return 0;
	all = reallocarray(transports->all, transports->count + 1, sizeof(*all));
	if (!all)
		return -ENOMEM;
	transports->all = all;
	info = libfabric.dupinfo(info);
	if (!info)
		return -ENOMEM;
	transport = describe_transport(info);
	transport.order = transports->count;
	transport_locate(&transport);
	all[transports->count++] = transport;
	return 0;
}

static int query_providers(struct transports *transports, uint64_t caps)
{
	struct fi_info *found = NULL, *hints = libfabric.dupinfo(NULL);
	int err = 0;

	if (!hints)
		return -ENOMEM;
	hints->caps = caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	libfabric.getinfo(API_VERSION, NULL, NULL, 0, hints, &found);
	for (struct fi_info *info = found; info && !err; info = info->next)
		err = add_transport(transports, info);
	libfabric.freeinfo(found);
	libfabric.freeinfo(hints);
	return err;
}

static int compare_transports(const void *left, const void *right)
{
	const struct transport *a = left, *b = right;
	const int differences[] = {
		b->about.priority - a->about.priority,
		(int)(a->handicap - b->handicap),
		a->is_bridge - b->is_bridge,
		/* A NIC whose distance is unknown comes last. */
		(uint8_t)(a->about.distance - 1) - (uint8_t)(b->about.distance - 1),
		!!ipv6_of(a->info) - !!ipv6_of(b->info),
		(int)(a->order - b->order),
	};

	for (size_t i = 0; i < ARRAY_SIZE(differences); i++)
		if (differences[i])
			return differences[i];
	return 0;
}

int transports_list(struct transports *transports)
{
	guard_stdio();
	int err = libfabric_load();

	if (err || transports->listed)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(wishes) && !err; i++)
		err = query_providers(transports, wishes[i]);
	if (err) {
		transports_release(transports);
		return fail(err, "no memory for the list of transports");
	}
	if (transports->count)
		qsort(transports->all, transports->count, sizeof(*transports->all),
		      compare_transports);
	/* With no descriptor to spare, libfabric finds nothing and gives no reason. */
	transports->listed = transports->count;
	return 0;
}

void transports_release(struct transports *transports)
{
	for (unsigned int i = 0; i < transports->count; i++)
		libfabric.freeinfo(transports->all[i].info);
	free(transports->all);
	*transports = (struct transports){ 0 };
}
