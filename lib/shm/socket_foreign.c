// SPDX-License-Identifier: BSD-2-Clause
/* Reading, closing and asking about a socket whose other end may be a hostile user. */
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "shm/socket_foreign.h"
#include "util/system.h"

/* Returns as recv(), and sets *@control if the packet has any control data. */
static ssize_t peek_packet(int fd, void *data, size_t size, bool *control)
{
	struct iovec payload = { data, size };
	struct msghdr message = { .msg_iov = &payload, .msg_iovlen = 1 };
	ssize_t length;

	/* A reset is reported once, ahead of the packets that came before it. */
	do
		length = recvmsg(fd, &message, MSG_PEEK);
	while (length < 0 && errno == ECONNRESET);
	*control = length >= 0 && (message.msg_flags & MSG_CTRUNC);
	return length;
}

int socket_receive_plain(int fd, void *data, size_t size)
{
	bool has_fds;
	ssize_t length;

	memset(data, 0, size);
	length = peek_packet(fd, data, size, &has_fds);
	if (length < 0)
		return errno == EAGAIN || errno == ENOMEM ? -EAGAIN : -EPIPE;
	if (has_fds)
		return fail(-EPROTO, "the peer sent a descriptor");
	if (!length)
		return -EPIPE;
	while (recv(fd, NULL, 0, 0) < 0 && errno == ECONNRESET)
		;
	return (int)length;
}

/* An empty packet reads like the end of the stream, but only a packet comes with credentials. */
static bool has_unread_input(int fd)
{
	bool control;

	setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int));
	return peek_packet(fd, NULL, 0, &control) > 0 || control;
}

/* A socket that is in flight to itself is garbage, and so is whatever else is in flight to it. */
void socket_discard(int *fd)
{
	int pair[2] = { -1, -1 };

	if (*fd < 0)
		return;
	shutdown(*fd, SHUT_RDWR);
	if (has_unread_input(*fd) &&
	    !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair))
		socket_send(pair[0], "", 1, &(struct socket_fds){ 2, { *fd, pair[1] } });
	fd_close(fd);
	fd_close(&pair[1]);
	fd_close(&pair[0]);
}

bool socket_has_unread_output(int fd)
{
	int bytes = 0;

	return !ioctl(fd, SIOCOUTQ, &bytes) && bytes;
}

bool socket_peer_in_group(int fd, gid_t primary, gid_t group)
{
	bool found = primary == group;
	socklen_t size = 0;
	gid_t *groups;

	if (found || !getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) || errno != ERANGE)
		return found && group_is_certain(group);
	groups = malloc(size);
	if (groups && !getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		for (size_t i = 0; i < size / sizeof(*groups); i++)
			found |= groups[i] == group;
	free(groups);
	return found && group_is_certain(group);
}
