// SPDX-License-Identifier: BSD-2-Clause
/* RMA reads, on the conduit's second endpoint. */
#include "net/ofi/conduit.h"
#include "util/clock.h"

#define PIECE_MAX (UINT64_C(8) << 20) /* so that a long read shows progress */

_Static_assert(sizeof(((struct net_read *)0)->context) >= sizeof(struct fi_context2),
	       "a read has room for the provider's context");

int rdma_open(struct ofi_conduit *conduit)
{
	int err = conduit->rdma.ep ? 0 : port_open(conduit, &conduit->rdma, false);

	if (err)
		conduit->base.rma = false;
	return err;
}

int rdma_read(struct memtug_conduit *base, const struct port_address *from, struct net_read *read)
{
	guard_private_sockets();
	struct ofi_conduit *conduit = ofi_conduit(base);
	uint64_t length = min_u64(min_u64(PIECE_MAX, conduit->info->ep_attr->max_msg_size),
				  read->span.length - read->moved);
	ssize_t err;

	/* It has been stopped since this read began, and took the read's registration with it. */
	if (!conduit->rdma.ep || (read->mr && !ofi_mr_desc(read->mr)))
		return -ECANCELED;
	conduit->rdma_polled = 0;
	err = fi_read(conduit->rdma.ep, (char *)read->span.start + read->moved, length,
		      ofi_mr_desc(read->mr), from->handle, read->rkey.address + read->moved,
		      read->rkey.key, read->context);
	if (err)
		return err == -FI_EAGAIN ? -EAGAIN : libfabric_check(err, "fi_read");
	read->posted = length;
	conduit->reads++;
	return 0;
}

static void read_completed(struct ofi_conduit *conduit, const struct fi_cq_data_entry *entry,
			   int err)
{
	conduit->reads--;
	net_read_piece_ended(container_of(entry->op_context, struct net_read, context), err);
}

/* Each look is a system call on some providers, which short messages should not pay for. */
int rdma_poll(struct ofi_conduit *conduit)
{
	uint64_t now;

	if (!conduit->rdma.ep)
		return 0;
	now = clock_coarse();
	if (!conduit->reads && now == conduit->rdma_polled)
		return 0;
	conduit->rdma_polled = now;
	return port_poll(conduit, &conduit->rdma, read_completed);
}

void rdma_stop(struct memtug_conduit *base)
{
	struct ofi_conduit *conduit = ofi_conduit(base);

	if (conduit->reads && hangup_needed(conduit->transport))
		hangup_reads(conduit);
	libfabric_close(conduit->rdma.ep);
	ofi_mr_revoke_all(conduit, FI_READ);
	port_close(conduit, &conduit->rdma);
	conduit->reads = 0;
}
