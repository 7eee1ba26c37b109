/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sockets whose other end may be a hostile user.
 *
 * No descriptor is ever taken from one. Closing a descriptor can block for as long as its sender
 * likes: it may be a FUSE file, or a socket that lingers. The last reference to one that was never
 * taken goes with its packet, so such a packet is not even dropped here.
 */
#ifndef SHM_SOCKET_FOREIGN_H
#define SHM_SOCKET_FOREIGN_H

#include "shm/socket.h"

/* As socket_receive(), but a packet with descriptors stays where it is, and gives -EPROTO. */
int socket_receive_plain(int fd, void *data, size_t size);

/* As socket_close(), but it leaves what has not been read to the kernel's garbage collector. */
void socket_discard(int *fd);

/* Whether the other end has yet to read something, which may count against this user's limits. */
bool socket_has_unread_output(int fd);

/* Whether the other end, whose primary group is @primary, is certainly in @group. */
bool socket_peer_in_group(int fd, gid_t primary, gid_t group);

#endif
