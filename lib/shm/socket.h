/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The Unix sockets over which peers pass segments and wake each other. All are non-blocking and keep packet bounds.
 *
 * An endpoint listens under a name made from its id: an abstract one, which leaves nothing behind,
 * or a file in a directory, which crosses network namespaces.
 */
#ifndef SHM_SOCKET_H
#define SHM_SOCKET_H

#include <sys/socket.h>
#include <sys/types.h>

#include "util/error.h"

#define SOCKET_ABSTRACT (-1) /* in place of a directory's descriptor */
#define SOCKET_FDS_MAX 3
#define SOCKET_PREFIX "memtug-" /* of every socket's name */

struct socket_name {
	char text[48];
};

struct socket_fds {
	unsigned int count;
	int fd[SOCKET_FDS_MAX];
};

/* Opens a directory for sockets, and clears it of those whose processes have died. */
int socket_open_directory(const char *path);

/* These three return a descriptor. The last two return -EAGAIN to be called again later. */
int socket_listen(int directory, uint64_t id);
int socket_connect(int directory, uint64_t id);
int socket_accept(int listener);

/* Refuses new and waiting connections and closes *@listener, even if a forked child shares it. */
void socket_unlisten(int *listener, int directory, uint64_t id);

/*
 * The same for any name, with no error text. Every user can connect to such a socket, and in a
 * directory its name must never be used again.
 */
int socket_listen_as(int directory, const char *name);
int socket_connect_to(int directory, const char *name);
void socket_unlisten_as(int *listener, int directory, const char *name);
void socket_remove_if_closed(int directory, const char *name);

/* Datagram sockets: one with a name, which socket_unbind() closes, and one with none. */
int socket_bind_datagram(int directory, uint64_t id);
void socket_unbind(int *fd, int directory, uint64_t id);
int socket_datagram(void);

/* Uses the nameless @fd to make the socket with that name readable. Returns whether it now is. */
bool socket_poke(int fd, int directory, uint64_t id);

/* Uses the nameless @fd to see if a datagram socket has that name. Returns 0 or connect()'s error. */
int socket_probe(int fd, int directory, uint64_t id);

/* Ends the connection and closes *@fd, even if a forked child shares it. */
void socket_close(int *fd);

/* Those of the other end, when it connected or began to listen. */
int socket_credentials(int fd, struct ucred *peer);

/* The pid of the other end, or 0 if it is not visible here; -EACCES if it is another user. */
pid_t socket_peer(int fd);

/*
 * The same for a socket that has connected. The kernel names the user that began to listen, and root
 * may have become our user since. If it has not, it refuses us.
 */
pid_t socket_listening_peer(int fd);

/* A pidfd of the process at the other end, @pid or 0; or -1. */
int socket_peer_pidfd(int fd, pid_t pid);

/* Whether the process at the other end, @pid or 0, has exited, even if a child keeps that open. */
bool socket_peer_has_exited(int fd, pid_t pid);

/* Returns 0, -EPIPE, or -EAGAIN if the kernel lacks room for now; errno then says for what. */
int socket_send(int fd, const void *data, size_t size, const struct socket_fds *fds);

/* For an ETOOMANYREFS that has lasted. */
static inline int fail_in_flight(void)
{
	return fail(-ETOOMANYREFS, "this user has RLIMIT_NOFILE descriptors in flight, %s",
		    "sent to processes that do not take them");
}

/*
 * Returns the packet's length, with the rest of @data zeroed; -EAGAIN if there is none; -EMFILE,
 * leaving the packet, if its descriptors do not fit for now; or -EPIPE once all has been read.
 */
int socket_receive(int fd, void *data, size_t size, struct socket_fds *fds);

void socket_fds_close(struct socket_fds *fds);

#endif
