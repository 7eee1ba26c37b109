// SPDX-License-Identifier: BSD-2-Clause
/*
 * A libfabric endpoint with its completion queue, and that queue's descriptor.
 *
 * Each epoll set that a descriptor is nested in adds to the latency of every frame. So it joins the
 * poller when somebody wants to sleep, and leaves again after a long run of traffic with no sleep.
 */
#include <sys/epoll.h>

#include "net/ofi/conduit.h"
#include "util/clock.h"

#define BLIND_SLEEP_NS NS_PER_MS /* on a provider that cannot wake us */
#define AWAKE_MAX 128 /* completions */

static bool wants_descriptor(const struct ofi_conduit *conduit, const struct port *port)
{
	/* Its fi_trywait() does nothing, so the descriptor stays readable. */
	if (libfabric_before(1, 18) && transport_uses(conduit->transport, "net"))
		return false;
	/* Even unused, one adds a little to the latency of a frame. */
	return conduit->setup->config->spin_us != UINT64_MAX || port == &conduit->rdma ||
	       mute_needed(conduit->transport);
}

static int open_queue(struct ofi_conduit *conduit, struct port *port)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD };

	if (wants_descriptor(conduit, port) &&
	    !fi_cq_open(conduit->domain, &attr, &port->cq, NULL)) {
		if (fi_control(&port->cq->fid, FI_GETWAIT, &port->fd))
			port->fd = -1;
		return 0;
	}
	attr.wait_obj = FI_WAIT_NONE;
	port->cq = NULL;
	return libfabric_check(fi_cq_open(conduit->domain, &attr, &port->cq, NULL), "fi_cq_open");
}

static void port_watch_fd(const struct ofi_conduit *conduit, struct port *port, bool on)
{
	struct epoll_event event = { .events = EPOLLIN };

	if (port->fd >= 0 && port->watched != on &&
	    !epoll_ctl(conduit->setup->poller, on ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, port->fd,
		       &event)) {
		port->watched = on;
		port_mute_signals(port, !on);
	}
	port->awake = 0;
}

static int open_endpoint(struct ofi_conduit *conduit, struct port *port, bool multi_receive)
{
	struct fid_ep *ep;
	size_t room = FRAME_MAX;
	int err = libfabric_check(fi_endpoint(conduit->domain, conduit->info, &ep, NULL),
				  "fi_endpoint");

	if (err)
		return err;
	port->ep = ep;
	err = libfabric_check(fi_ep_bind(ep, &conduit->av->fid, 0), "binding the addresses");
	if (!err)
		err = libfabric_check(fi_ep_bind(ep, &port->cq->fid, FI_TRANSMIT | FI_RECV),
				      "binding the completion queue");
	if (!err && multi_receive)
		conduit->multi_receive = !fi_setopt(&ep->fid, FI_OPT_ENDPOINT,
						    FI_OPT_MIN_MULTI_RECV, &room, sizeof(room));
	return err ? err : libfabric_check(fi_enable(ep), "fi_enable");
}

int port_open(struct ofi_conduit *conduit, struct port *port, bool multi_receive)
{
	guard_private_sockets();
	guard_stdio();
	int err = open_queue(conduit, port);

	if (!err)
		err = open_endpoint(conduit, port, multi_receive);
	if (err)
		port_close(conduit, port);
	else
		port_find_signals(conduit, port);
	return err;
}

bool port_stop(struct ofi_conduit *conduit, struct port *port,
	       void (*unbind)(struct ofi_conduit *conduit))
{
	int err = port->ep ? fi_close(&port->ep->fid) : 0;

	if (err == -FI_EBUSY) {
		unbind(conduit);
		err = fi_close(&port->ep->fid);
	}
	port->ep = NULL;
	if (err)
		log_print(&conduit->setup->config->log, MEMTUG_LOG_ERROR,
			  "%s will not close an endpoint: %s", conduit->transport->about.provider,
			  libfabric.strerror(-err));
	return !err;
}

void port_close(struct ofi_conduit *conduit, struct port *port)
{
	port->signal_count = 0;
	port_watch_fd(conduit, port, false);
	port->fd = -1;
	libfabric_close(port->ep);
	libfabric_close(port->cq);
}

uint64_t port_arm(const struct ofi_conduit *conduit, struct port *port)
{
	guard_private_sockets();
	struct fid *queue;
	int err;

	if (!port->cq)
		return UINT64_MAX;
	queue = &port->cq->fid;
	port_watch_fd(conduit, port, true);
	err = port->watched ? fi_trywait(conduit->fabric, &queue, 1) : -FI_ENOSYS;
	if (err == -FI_EAGAIN)
		return 0;
	return err ? BLIND_SLEEP_NS : UINT64_MAX;
}

static int take_error(struct ofi_conduit *conduit, const struct port *port, port_ended_fn ended)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_data_entry entry;

	if (fi_cq_readerr(port->cq, &error, 0) < 1)
		return 0;
	entry = (struct fi_cq_data_entry){ error.op_context, error.flags, error.len, error.buf, 0 };
	/* Some providers give the number a sign. */
	if (error.op_context)
		ended(conduit, &entry,
		      libfabric_check(error.err > 0 ? -error.err :
				      error.err	    ?:
						      -FI_EIO,
				      conduit->transport->about.provider));
	return 1;
}

int port_poll(struct ofi_conduit *conduit, struct port *port, port_ended_fn ended)
{
	guard_private_sockets();
	struct fi_cq_data_entry entries[COMPLETIONS_MAX];
	ssize_t count = fi_cq_read(port->cq, entries, COMPLETIONS_MAX);

	if (count == -FI_EAVAIL)
		return take_error(conduit, port, ended);
	if (count < 0)
		return 0;
	port->awake += count;
	if (port->awake > AWAKE_MAX)
		port_watch_fd(conduit, port, false);
	for (ssize_t i = 0; i < count; i++)
		if (entries[i].op_context)
			ended(conduit, &entries[i], 0);
	return (int)count;
}
