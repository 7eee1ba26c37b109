/* SPDX-License-Identifier: BSD-2-Clause */
/* The handshake and other traffic on a link's socket. For lib/link only. */
#ifndef LINK_HANDSHAKE_H
#define LINK_HANDSHAKE_H

#include "link/link.h"
#include "shm/socket.h"

/* Sends the link's pending packets, or puts it on the unsent list to try again. */
void handshake_flush(struct link *link);

/* Deals with a descriptor that the poller reported. Returns how many things happened. */
int handshake_handle_event(struct link_watch *watch);

/* Checks the parts of a hello that need no link. */
int handshake_check(const struct link_host *host, const struct packet *packet,
		    const struct socket_fds *fds);

/*
 * Connects a link through a socket on which its checked hello came. It takes @fd if it returns 0.
 */
int handshake_attach(struct link *link, int fd, pid_t pid, const struct hello *hello,
		     struct socket_fds *fds);

/*
 * Accepts up to @budget connections, and reads the hellos that have come. Returns how many links
 * that connected. *@thorough, unless null, says whether it is certain that no hello still waits.
 */
int handshake_accept(struct link_host *host, unsigned int budget, bool *thorough);
void handshake_drop_pending(struct link_host *host);

#endif
