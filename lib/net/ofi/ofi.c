// SPDX-License-Identifier: BSD-2-Clause
/* Opening a conduit on the best transport that will have it, and the driver's table. */
#include <stdio.h>
#include <stdlib.h>

#include "net/ofi/conduit.h"
#include "net/ofi/ofi.h"

static int need_transports(struct driver_setup *setup)
{
	if (!setup->state)
		setup->state = calloc(1, sizeof(struct transports));
	if (!setup->state)
		return fail(-ENOMEM, "no memory for the list of transports");
	return transports_list(setup->state);
}

static void release_driver(struct driver_setup *setup)
{
	if (setup->state)
		transports_release(setup->state);
	free(setup->state);
}

static int describe_transport(struct driver_setup *setup, unsigned int index,
			      struct memtug_transport_info *info)
{
	int err = need_transports(setup);
	const struct transports *transports = setup->state;

	if (err)
		return err;
	if (index >= transports->count)
		return fail(-ENOENT, "there are only %u transports", transports->count);
	*info = transports->all[index].about;
	return 0;
}

static void deregister_main_port(struct ofi_conduit *conduit)
{
	frames_deregister(conduit);
	ofi_mr_revoke_all(conduit, FI_REMOTE_READ);
}

static void close_conduit(struct memtug_conduit *base)
{
	struct ofi_conduit *conduit = ofi_conduit(base);

	rdma_stop(base);
	/* An endpoint that stays open may go on writing to its buffers, so they cannot be freed. */
	if (port_stop(conduit, &conduit->main, deregister_main_port))
		frames_close(conduit);
	ofi_mr_revoke_all(conduit, FI_REMOTE_READ);
	port_close(conduit, &conduit->main);
	av_close(conduit);
	libfabric_close(conduit->domain);
	libfabric_close(conduit->fabric);
	free(conduit);
}

static uint16_t short_hash(uint64_t seed, const char *name)
{
	uint64_t hash = hash_more(seed, name, strlen(name));

	return hash ^ hash >> 16 ^ hash >> 32 ^ hash >> 48;
}

/* opx takes the room for the name's length, and fills it with whatever follows the name. */
static int get_name(struct ofi_conduit *conduit, struct conduit_addr *addr)
{
	size_t length = min_u64(conduit->info->src_addrlen ?: SIZE_MAX, sizeof(addr->name));
	int err = fi_getname(&conduit->main.ep->fid, addr->name, &length);

	if (err == -FI_ETOOSMALL) {
		length = sizeof(addr->name);
		err = fi_getname(&conduit->main.ep->fid, addr->name, &length);
	}
	if (!err && length > sizeof(addr->name))
		err = -FI_ETOOSMALL;
	addr->length = length;
	return libfabric_check(err, "fi_getname");
}

/* A name on the loopback interface means something else on every other node. */
static int make_conduit_addr(struct ofi_conduit *conduit)
{
	const struct memtug_transport_info *about = &conduit->transport->about;
	uint64_t seed = about->kind == MEMTUG_TRANSPORT_LOCAL ? contact_netns_id() : HASH_START;
	struct conduit_addr *addr = &conduit->base.addr;

	addr->protocol = short_hash(seed ^ conduit->info->addr_format, about->provider);
	addr->network = short_hash(HASH_START, about->network);
	return get_name(conduit, addr);
}

static int start_conduit(struct ofi_conduit *conduit)
{
	guard_stdio();
	struct fi_info *info = conduit->info;
	struct fi_av_attr attr = { .type = info->domain_attr->av_type };
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	int err = libfabric_check(libfabric.fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");

	if (err)
		return err;
	conduit->fabric = fabric;
	err = libfabric_check(fi_domain(fabric, info, &domain, NULL), "fi_domain");
	if (err)
		return err;
	conduit->domain = domain;
	err = libfabric_check(fi_av_open(domain, &attr, &av, NULL), "fi_av_open");
	if (err)
		return err;
	conduit->av = av;
	err = port_open(conduit, &conduit->main, info->caps & FI_MULTI_RECV);
	if (!err)
		err = frames_open(conduit);
	return err ? err : make_conduit_addr(conduit);
}

static bool sends_in_place(const struct fi_info *info)
{
	return !(info->domain_attr->mr_mode & FI_MR_LOCAL) && info->tx_attr->iov_limit >= 2;
}

static int open_on(struct driver_setup *setup, const struct transport *transport,
		   struct memtug_conduit **result)
{
	const struct transports *transports = setup->state;
	struct ofi_conduit *conduit = malloc(sizeof(*conduit));
	int err;

	if (!conduit)
		return fail(-ENOMEM, "no memory for a conduit");
	*conduit = (struct ofi_conduit){
		.base.info.transport = transport - transports->all,
		.base.info.priority = transport->about.priority,
		.base.frame_max = min_u64(FRAME_MAX, transport->info->ep_attr->max_msg_size),
		.base.rma = transport->about.flags & MEMTUG_TRANSPORT_RMA,
		.base.sends_in_place = sends_in_place(transport->info),
		.setup = setup,
		.transport = transport,
		.info = transport->info,
		.main.fd = -1,
		.rdma.fd = -1,
		.on_tcp = transport_uses(transport, "tcp+net"),
	};
	list_init(&conduit->posted);
	list_init(&conduit->draining);
	list_init(&conduit->unposted);
	list_init(&conduit->idle_sends);
	list_init(&conduit->busy_sends);
	list_init(&conduit->cached);
	list_init(&conduit->mrs);
	err = start_conduit(conduit);
	if (err)
		close_conduit(&conduit->base);
	else
		*result = &conduit->base;
	return err;
}

static void record_open_failure(struct driver_setup *setup, struct transport *transport)
{
	snprintf(transport->obstacle, sizeof(transport->obstacle), "%s", memtug_last_error());
	transport->about.obstacle = transport->obstacle;
	log_print(&setup->config->log, MEMTUG_LOG_INFO, "skipping %s on %s: %s",
		  transport->about.provider, transport->about.interface, transport->obstacle);
}

/*
 * These connect inside the first send to a peer. If it has died, they wait for seconds and then call
 * abort(), which no error handling of ours can undo.
 */
static int check_may_choose(const struct transport *transport, const struct attributes *attributes)
{
	if (!transport_uses(transport, "psm+psm2+psm3") || attributes->provider ||
	    (attributes->include && transport_uses(transport, attributes->include)))
		return 0;
	return fail(-ENODEV,
		    "it aborts the process if a peer does not answer, so it must be named");
}

static int open_conduit(struct driver_setup *setup, const struct attributes *attributes,
			struct memtug_conduit **conduit)
{
	int err = need_transports(setup);
	const struct transports *transports = setup->state;
	const struct transport *first = NULL;

	if (err)
		return err;
	for (unsigned int i = 0; i < transports->count; i++) {
		struct transport *transport = &transports->all[i];

		if (!transport_matches(transport, attributes))
			continue;
		transport->about.obstacle = NULL;
		if (!check_may_choose(transport, attributes) && !open_on(setup, transport, conduit))
			return 0;
		record_open_failure(setup, transport);
		first = first ? first : transport;
	}
	if (first)
		error_set(0, "no transport with those attributes opens; %s on %s: %s",
			  first->about.provider, first->about.interface, first->obstacle);
	else
		error_set(0, "none of libfabric's %u transports has those attributes",
			  transports->count);
	error_blame_any_limit();
	return -ENODEV;
}

static int poll_conduit(struct memtug_conduit *base)
{
	/* Frames last: a peer that gave up during a read has said so by the time that ends. */
	int count = rdma_poll(ofi_conduit(base));

	return count + frames_poll(ofi_conduit(base));
}

static uint64_t arm_conduit(struct memtug_conduit *base)
{
	struct ofi_conduit *conduit = ofi_conduit(base);

	conduit->rdma_polled = 0;
	return min_u64(port_arm(conduit, &conduit->main), port_arm(conduit, &conduit->rdma));
}

const struct driver ofi_driver = {
	.transport = describe_transport,
	.open = open_conduit,
	.close = close_conduit,
	.release = release_driver,
	.resolve = av_resolve,
	.unresolve = av_unresolve,
	.send = frames_send,
	.send_in_place = frames_send_in_place,
	.poll = poll_conduit,
	.arm = arm_conduit,
	.mr_reg = ofi_mr_get,
	.mr_dereg = ofi_mr_put,
	.mr_invalidate = ofi_mr_invalidate,
	.read = rdma_read,
	.stop_reads = rdma_stop,
};
