// SPDX-License-Identifier: BSD-2-Clause
/*
 * A way round a fault in the TCP providers before libfabric 1.18. If an endpoint closes while the
 * data of a read is half in, they free the read twice and crash. They do end it properly when its
 * connection breaks. So break the connections first: they are the sockets under the queue's
 * descriptor.
 */
#include <sys/socket.h>

#include "net/ofi/conduit.h"

#define POLLS_MAX 4096 /* a read whose request never went is not reported */

bool hangup_needed(const struct transport *transport)
{
	return libfabric_before(1, 18) && transport_uses(transport, "tcp+net");
}

/*
 * The sockets of the provider named net are all under one descriptor, whichever endpoint has them.
 */
bool hangup_possible(const struct transport *transport)
{
	return transport_uses(transport, "tcp") && epoll_walk_possible();
}

static void hang_up_socket(const struct epoll_member *member, int family, void *arg)
{
	if (family != AF_UNIX)
		shutdown(member->fd, SHUT_RDWR);
}

static void discard_completion(struct ofi_conduit *conduit, const struct fi_cq_data_entry *entry,
			       int err)
{
	conduit->reads--;
}

void hangup_reads(struct ofi_conduit *conduit)
{
	epoll_walk_sockets(conduit->rdma.fd, hang_up_socket, NULL);
	for (int i = 0; i < POLLS_MAX && conduit->reads; i++)
		port_poll(conduit, &conduit->rdma, discard_completion);
}
