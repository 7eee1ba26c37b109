// SPDX-License-Identifier: BSD-2-Clause
/* Opening, binding, enabling and closing endpoints. */
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

#include "rma_common.h"
#include "av.h"
#include "control.h"
#include "launch.h"
#include "message.h"
#include "mpi/summary.h"
#include "mr.h"

/* How long closing waits for injected operations, since the program has no way to. */
#define LINGER_MS 2000
#define DRAIN_POLLS_MAX 64 /* a flood must not keep an endpoint open */

static void bind_context_cq(struct ep_context *ctx, struct cq *cq, uint64_t flags)
{
	ctx->cq = cq;
	ctx->forced = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	cq->wait.users++;
}

static int bind_cq(struct endpoint *endpoint, struct cq *cq, uint64_t flags)
{
	if (cq->wait.domain != endpoint->domain)
		return -FI_EDOMAIN;
	if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) ||
	    !(flags & (FI_TRANSMIT | FI_RECV)))
		return -FI_EBADFLAGS;
	if ((flags & FI_TRANSMIT && endpoint->tx.cq) || (flags & FI_RECV && endpoint->rx.cq))
		return -FI_EINVAL;
	if (flags & FI_TRANSMIT)
		bind_context_cq(&endpoint->tx, cq, flags);
	if (flags & FI_RECV)
		bind_context_cq(&endpoint->rx, cq, flags);
	return 0;
}

/* Peers' accesses count only with FI_RMA_EVENT, which is unsupported. Programs name them anyway. */
static int bind_counter(struct endpoint *endpoint, struct counter *counter, uint64_t flags)
{
	static const uint64_t bits[TRANSFER_KINDS] = { FI_SEND, FI_RECV, FI_READ, FI_WRITE };
	const uint64_t local = FI_SEND | FI_RECV | FI_READ | FI_WRITE;

	if (counter->wait.domain != endpoint->domain)
		return -FI_EDOMAIN;
	if (flags & ~(local | FI_REMOTE_READ | FI_REMOTE_WRITE))
		return -FI_EBADFLAGS;
	if (flags && !(flags & local))
		return -FI_ENOSYS;
	for (int i = 0; i < TRANSFER_KINDS; i++)
		if (flags & bits[i] && endpoint->counters[i])
			return -FI_EINVAL;
	for (int i = 0; i < TRANSFER_KINDS; i++) {
		if (flags & bits[i]) {
			endpoint->counters[i] = counter;
			counter->wait.users++;
		}
	}
	return 0;
}

static int bind_any(struct endpoint *endpoint, struct fid *other, uint64_t flags)
{
	if (endpoint->enabled)
		return -FI_EOPBADSTATE;
	switch (other->fclass) {
	case FI_CLASS_AV:
		return av_attach(other, endpoint);
	case FI_CLASS_CQ:
		return bind_cq(endpoint, (struct cq *)other, flags);
	case FI_CLASS_CNTR:
		return bind_counter(endpoint, (struct counter *)other, flags);
	case FI_CLASS_EQ:
		return 0;
	default:
		return -FI_ENOSYS;
	}
}

static int endpoint_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err;

	if (!other)
		return -FI_EINVAL;
	domain_lock(endpoint->domain);
	err = bind_any(endpoint, other, flags);
	domain_unlock(endpoint->domain);
	return err;
}

static int endpoint_enable(struct endpoint *endpoint)
{
	struct counter **counters = endpoint->counters;
	bool reports_tx = endpoint->tx.cq || counters[TRANSFER_SEND] || counters[TRANSFER_READ] ||
			  counters[TRANSFER_WRITE];
	bool reports_rx = endpoint->rx.cq || counters[TRANSFER_RECEIVE];

	if (!endpoint->av)
		return -FI_ENOAV;
	if ((endpoint->caps & (FI_SEND | FI_READ | FI_WRITE) && !reports_tx) ||
	    (endpoint->caps & FI_RECV && !reports_rx))
		return -FI_ENOCQ;
	endpoint->enabled = true;
	if (endpoint->caps & (FI_MSG | FI_TAGGED))
		summary_active("libfabric provider");
	return 0;
}

static int default_flags(struct endpoint *endpoint, bool set, uint64_t *flags)
{
	uint64_t direction = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
	struct ep_context *ctx = direction == FI_TRANSMIT ? &endpoint->tx : &endpoint->rx;

	if (direction != FI_TRANSMIT && direction != FI_RECV)
		return -FI_EINVAL;
	if (set && *flags & ~(direction | (direction == FI_TRANSMIT ? TX_FLAGS : RX_FLAGS)))
		return -FI_EBADFLAGS;
	if (set)
		ctx->flags = *flags & ~direction;
	else
		*flags = ctx->flags;
	return 0;
}

static int endpoint_control(struct fid *fid, int command, void *arg)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err = -FI_ENOSYS;

	domain_lock(endpoint->domain);
	if (command == FI_ENABLE)
		err = endpoint_enable(endpoint);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		err = default_flags(endpoint, command == FI_SETOPSFLAG, arg);
	domain_unlock_no_rearm(endpoint->domain);
	return err;
}

static int endpoint_getname(struct fid *fid, void *buffer, size_t *size)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	char name[MEMTUG_ADDRESS_MAX] = { 0 };
	size_t room = *size;

	domain_lock(endpoint->domain);
	memtug_endpoint_address(endpoint->core, name, sizeof(name));
	domain_unlock_no_rearm(endpoint->domain);
	*size = parameters.name_size;
	if (room)
		memcpy(buffer, name, room < *size ? room : *size);
	return room < *size ? -FI_ETOOSMALL : 0;
}

/*
 * A sender that wants delivery confirmed pings just behind its message, so what has arrived is
 * handled first. The target of an injected operation may be another endpoint of this domain.
 */
static void endpoint_linger(struct endpoint *endpoint)
{
	uint64_t deadline = deadline_after(LINGER_MS);

	for (int i = 0; i < DRAIN_POLLS_MAX && memtug_endpoint_progress(endpoint->core) > 0; i++)
		;
	while (endpoint->injected && remaining_ms(deadline))
		if (!domain_progress(endpoint->domain))
			memtug_endpoint_wait(endpoint->core, 1);
}

static void unbind_all(struct endpoint *endpoint)
{
	av_detach(endpoint);
	if (endpoint->tx.cq)
		endpoint->tx.cq->wait.users--;
	if (endpoint->rx.cq)
		endpoint->rx.cq->wait.users--;
	for (int i = 0; i < TRANSFER_KINDS; i++)
		if (endpoint->counters[i])
			endpoint->counters[i]->wait.users--;
}

static int endpoint_close(struct fid *fid)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	struct domain *domain = endpoint->domain;
	struct conn *conn;

	domain_lock(domain);
	endpoint_linger(endpoint);
	endpoint->closing = true;
	LIST_REMOVE(endpoint, link);
	LIST_FOREACH(conn, &endpoint->conns, link)
		control_fail_requests(conn, -FI_ECANCELED);
	mr_unbind_endpoint(endpoint);
	memtug_endpoint_close(endpoint->core);
	multi_recv_drop_all(endpoint);
	conn_free_all(endpoint);
	unbind_all(endpoint);
	domain->users--;
	domain_unlock(domain);
	free(endpoint);
	return 0;
}

static int check_option(int level, int name, size_t size)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	return size < sizeof(size_t) ? -FI_ETOOSMALL : 0;
}

static int endpoint_getopt(struct fid *fid, int level, int name, void *value, size_t *size)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err = check_option(level, name, *size);

	if (err)
		return err;
	*size = sizeof(size_t);
	domain_lock(endpoint->domain);
	memcpy(value, &endpoint->min_multi_recv, sizeof(size_t));
	domain_unlock_no_rearm(endpoint->domain);
	return 0;
}

static int endpoint_setopt(struct fid *fid, int level, int name, const void *value, size_t size)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	int err = check_option(level, name, size);

	if (err)
		return err;
	domain_lock(endpoint->domain);
	memcpy(&endpoint->min_multi_recv, value, sizeof(size_t));
	domain_unlock_no_rearm(endpoint->domain);
	return 0;
}

static struct fi_ops endpoint_fid_ops = FID_OPS(endpoint_close, endpoint_bind, endpoint_control);

static struct fi_ops_ep endpoint_ops = {
	.size = sizeof(endpoint_ops),
	.cancel = message_cancel,
	.getopt = endpoint_getopt,
	.setopt = endpoint_setopt,
	.tx_ctx = OP_ENOSYS,
	.rx_ctx = OP_ENOSYS,
	.rx_size_left = OP_ENOSYS,
	.tx_size_left = OP_ENOSYS,
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = OP_ENOSYS,
	.getname = endpoint_getname,
	.getpeer = OP_ENOSYS,
	.connect = OP_ENOSYS,
	.listen = OP_ENOSYS,
	.accept = OP_ENOSYS,
	.reject = OP_ENOSYS,
	.shutdown = OP_ENOSYS,
	.join = OP_ENOSYS,
};

static struct fi_ops_collective collective_ops = {
	.size = offsetof(struct fi_ops_collective, msg) + sizeof(collective_ops.msg),
	.barrier = OP_ENOSYS,
	.broadcast = OP_ENOSYS,
	.alltoall = OP_ENOSYS,
	.allreduce = OP_ENOSYS,
	.allgather = OP_ENOSYS,
	.reduce_scatter = OP_ENOSYS,
	.reduce = OP_ENOSYS,
	.scatter = OP_ENOSYS,
	.gather = OP_ENOSYS,
	.msg = OP_ENOSYS,
};

static int join_domain(struct endpoint *endpoint)
{
	struct domain *domain = endpoint->domain;
	int err;

	domain_lock(domain);
	err = domain_epoll_add(domain, endpoint->core);
	if (!err) {
		launch_init_spin(&domain->spin, endpoint->core);
		LIST_INSERT_HEAD(&domain->endpoints, endpoint, link);
		domain->users++;
	}
	domain_unlock(domain);
	return err;
}

static int endpoint_open_core(struct endpoint *endpoint)
{
	int err = launch_open_endpoint(&endpoint->core);

	if (err)
		return err;
	err = control_init(endpoint) ?: join_domain(endpoint);
	if (err)
		memtug_endpoint_close(endpoint->core);
	return err;
}

int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
		  void *context)
{
	struct endpoint *endpoint;
	int err;

	if (!info || !info_is_supported(info))
		return -FI_EINVAL;
	endpoint = calloc(1, sizeof(*endpoint));
	if (!endpoint)
		return -FI_ENOMEM;
	endpoint->fid = (struct fid_ep){
		.fid = { FI_CLASS_EP, context, &endpoint_fid_ops },
		.ops = &endpoint_ops,
		.cm = &cm_ops,
		.msg = &msg_ops,
		.rma = &rma_ops,
		.tagged = &tagged_ops,
		.atomic = &atomic_ops,
		.collective = &collective_ops,
	};
	endpoint->domain = (struct domain *)fid;
	endpoint->caps = info_caps(info);
	endpoint->tx.flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	endpoint->rx.flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	endpoint->min_multi_recv = INJECT_MAX;
	TAILQ_INIT(&endpoint->receives);
	TAILQ_INIT(&endpoint->held_receives);
	err = endpoint_open_core(endpoint);
	if (err)
		free(endpoint);
	else
		*result = &endpoint->fid;
	return err;
}
