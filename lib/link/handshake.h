/* SPDX-License-Identifier: BSD-2-Clause */
/* The handshake and other traffic on a link's socket. For lib/link only. */
#ifndef LINK_HANDSHAKE_H
#define LINK_HANDSHAKE_H

#include "link/link.h"
#include "shm/socket.h"

/* Sends the link's pending packets, or puts it on the unsent list to try again. */
void handshake_flush(struct link *link);

/* Deals with a socket that the poller reported. Returns how many things happened. */
int handshake_handle_event(struct link *link);

/* Deals with a request for a descriptor, or a reply, that a rank sent on a connection of its own. */
void handshake_handle_packet(struct link *link, const struct packet *packet,
			     struct socket_fds *fds);

/* Takes the peer for gone if its process has exited. */
void handshake_check_process(struct link *link);

/* How long descriptors may be short before connections fail for it. */
#define SHORTAGE_NS (2000 * NS_PER_MS)

/* Notes in *@since, if that is 0, that a shortage has begun. Returns whether it has lasted. */
static inline bool shortage_has_lasted(uint64_t *since)
{
	uint64_t now = clock_coarse();

	if (!*since)
		*since = now;
	return now - *since >= SHORTAGE_NS;
}

static inline int fail_out_of_fds(void)
{
	return fail(-EMFILE, "no descriptors are left; see RLIMIT_NOFILE");
}

/* A refusal for @err, which memtug_last_error() explains. */
struct packet handshake_refusal(int err);

/* The error that a refusal stands for on the side that gets it. */
int handshake_refused(const struct packet *packet);

/* Checks that a packet is of this release, and that its sender knows our address. */
int handshake_check_sender(const struct link_host *host, const struct hello *hello);

/* Checks the parts of a hello that need no link. */
int handshake_check(const struct link_host *host, const struct packet *packet,
		    const struct socket_fds *fds);

/*
 * Connects a link through a socket on which its checked hello came. It takes @fd if it returns 0.
 */
int handshake_attach(struct link *link, int fd, pid_t pid, const struct packet *packet,
		     struct socket_fds *fds);

/*
 * Accepts up to @budget connections, and reads the hellos that have come. Returns how many links
 * that connected. *@thorough, unless null, says whether it is certain that no hello still waits.
 */
int handshake_accept(struct link_host *host, unsigned int budget, bool *thorough);
void handshake_drop_pending(struct link_host *host);

#endif
