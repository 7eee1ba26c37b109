// SPDX-License-Identifier: BSD-2-Clause
/* RMA reads, on the conduit's second endpoint. */
#include "net/ofi/conduit.h"
#include "util/clock.h"

#define PIECE_MAX (UINT64_C(8) << 20) /* so that a long read shows progress */

/*
 * Linux takes in acknowledgements after each 16 packets of one write, of up to 64 KiB each, and BBR
 * then stops counting the flow as limited by its application. If only a few bytes follow, as with
 * 1 MiB and a header, it takes their rate for that of the path, and paces the next reads at a
 * twentieth of their speed. So over TCP the end of a long piece is a read of its own, which is a new
 * write for the peer.
 */
#define TCP_SPLIT_MIN (UINT64_C(896) << 10)
#define TCP_TAIL (UINT64_C(32) << 10)

_Static_assert(sizeof(((struct net_read_op *)0)->context) >= sizeof(struct fi_context2),
	       "a read has room for the provider's context");

int rdma_open(struct ofi_conduit *conduit)
{
	int err = conduit->rdma.ep ? 0 : port_open(conduit, &conduit->rdma, false);

	if (err)
		conduit->base.rma = false;
	return err;
}

/* Adds @length bytes to the piece. Returns 0, -EAGAIN or an error. */
static int post_read_op(struct ofi_conduit *conduit, const struct port_address *from,
			struct net_read *read, uint64_t length)
{
	struct net_read_op *op = &read->ops[read->ops_pending];
	uint64_t offset = read->moved + read->posted;
	ssize_t err;

	op->read = read;
	err = fi_read(conduit->rdma.ep, (char *)read->span.start + offset, length,
		      ofi_mr_desc(read->mr), from->handle, read->rkey.address + offset,
		      read->rkey.key, op->context);
	if (err)
		return err == -FI_EAGAIN ? -EAGAIN : libfabric_check(err, "fi_read");
	read->posted += length;
	read->ops_pending++;
	conduit->reads++;
	return 0;
}

int rdma_read(struct memtug_conduit *base, const struct port_address *from, struct net_read *read)
{
	guard_private_sockets();
	struct ofi_conduit *conduit = ofi_conduit(base);
	uint64_t length = min_u64(min_u64(PIECE_MAX, conduit->info->ep_attr->max_msg_size),
				  read->span.length - read->moved);
	uint64_t tail = conduit->on_tcp && length >= TCP_SPLIT_MIN ? TCP_TAIL : 0;
	int err;

	/* It has been stopped since this read began, and took the read's registration with it. */
	if (!conduit->rdma.ep || (read->mr && !ofi_mr_desc(read->mr)))
		return -ECANCELED;
	conduit->rdma_polled = 0;
	read->ops_pending = 0;
	read->ops_status = 0;
	err = post_read_op(conduit, from, read, length - tail);
	/* If this one does not go, it is the next piece. */
	if (!err && tail)
		post_read_op(conduit, from, read, tail);
	return err;
}

static void read_completed(struct ofi_conduit *conduit, const struct fi_cq_data_entry *entry,
			   int err)
{
	struct net_read *read = container_of(entry->op_context, struct net_read_op, context)->read;

	conduit->reads--;
	read->ops_status = read->ops_status ?: err;
	if (!--read->ops_pending)
		net_read_piece_ended(read, read->ops_status);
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

static void deregister_destinations(struct ofi_conduit *conduit)
{
	ofi_mr_revoke_all(conduit, FI_READ);
}

void rdma_stop(struct memtug_conduit *base)
{
	struct ofi_conduit *conduit = ofi_conduit(base);

	if (conduit->reads && hangup_needed(conduit->transport))
		hangup_reads(conduit);
	port_stop(conduit, &conduit->rdma, deregister_destinations);
	deregister_destinations(conduit);
	port_close(conduit, &conduit->rdma);
	conduit->reads = 0;
}
