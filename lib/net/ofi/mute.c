// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sparing a port that is polled the cost of waking nobody, on the tcp provider before libfabric 1.18.
 *
 * For each completion that provider writes a byte to a socket pair, unless one is there already. Its
 * next poll finds the pair readable in its epoll set, and takes the byte out again: two system calls
 * for each frame, beside the three that move it. While the set does not report the pair, the byte
 * stays and both calls go.
 *
 * Only a sleeper needs the pair. So it is muted just while the port's descriptor is out of the
 * poller, and fi_trywait(), which takes the byte out itself, finds the sets as the provider made them.
 */
#include <sys/socket.h>

#include "net/ofi/conduit.h"

bool mute_needed(const struct transport *transport)
{
	return libfabric_before(1, 18) && transport_uses(transport, "tcp");
}

static void add_signal(const struct epoll_member *member, int family, void *arg)
{
	struct port *port = arg;

	if (family == AF_UNIX && member->set != port->fd && port->signal_count < SIGNALS_MAX)
		port->signals[port->signal_count++] = *member;
}

void port_find_signals(const struct ofi_conduit *conduit, struct port *port)
{
	if (port->fd < 0 || !mute_needed(conduit->transport))
		return;
	epoll_walk_sockets(port->fd, add_signal, port);
	port_mute_signals(port, true);
}

/* Changing a member allocates nothing, so it cannot fail. */
void port_mute_signals(const struct port *port, bool mute)
{
	for (unsigned int i = 0; i < port->signal_count; i++) {
		const struct epoll_member *signal = &port->signals[i];
		struct epoll_event event = signal->event;

		if (mute)
			event.events = 0;
		epoll_ctl(signal->set, EPOLL_CTL_MOD, signal->fd, &event);
	}
}
