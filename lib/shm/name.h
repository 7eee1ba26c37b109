/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Names: how one process finds another's listening socket, given some text and a user.
 *
 * Anybody can bind any socket name, so no single one can stand for a name. A holder binds one that
 * is a hash of the text and a suffix. Others list the sockets that have the hash, and believe only
 * the kernel about whose each is. So a squatter neither fools nor blocks anybody. The suffix is
 * random; but an abstract socket first tries its user's id, which spares most clients the list.
 * In a directory no file's name comes back, so anybody may remove one whose socket has closed.
 *
 * To claim a name, a process looks for a holder, listens, and looks again. Of two that race, at
 * least one sees the other the second time, and starts over. Only the first look makes one give up,
 * and the socket that it saw will win or start over. So there is exactly one winner.
 */
#ifndef SHM_NAME_H
#define SHM_NAME_H

#include "shm/name_label.h"
#include "shm/socket.h"

struct name {
	int directory; /* or SOCKET_ABSTRACT; it stays the caller's */
	enum name_kind kind;
	uid_t user; /* whose name it is */
	char text[MEMTUG_NAME_MAX + 1];
};

/* A socket that listens under a name. */
struct name_socket {
	int fd;
	int label; /* see shm/name_label.h */
	uint64_t suffix;
};

#define NAME_SOCKET_INIT ((struct name_socket){ .fd = -1, .label = -1 })

/* The first packet each way: the caller's request, and the holder's answer. */
struct name_packet {
	uint32_t release; /* every release looks for it here */
	int32_t error; /* of an answer that refuses */
	uint64_t id; /* of the sender's endpoint, or the suffix of a subscriber */
	uint64_t size; /* of the segment that a client would like, or is lent */
	char text[208]; /* the name, or the reason for @error */
};

_Static_assert(sizeof(struct name_packet) == 232, "a packet has no padding");

/* Returns -EINVAL or -ENAMETOOLONG if @text is no name. */
int name_init(struct name *name, int directory, enum name_kind kind, const char *text, uid_t user);

/* Listens as the name's only holder, or returns -EADDRINUSE. Release with name_release(). */
int name_claim(const struct name *name, struct name_socket *socket);

/* Listens as one of any number, who need not be the name's user. Release with name_release(). */
int name_join(const struct name *name, struct name_socket *socket);

void name_release(const struct name *name, struct name_socket *socket);

/*
 * Connects to each socket that name_join() has made, of whatever user, and gives @visit the
 * descriptor to keep or close.
 */
void name_connect_all(const struct name *name, void (*visit)(int fd, uint64_t suffix, void *arg),
		      void *arg);

/*
 * Connects to the holder and sends it a request. Returns the socket; -ENOENT if there is no holder;
 * -EAGAIN if its backlog is full; or the error of a resource.
 */
int name_call(const struct name *name, uint64_t id, uint64_t size);

struct name_packet name_packet(const struct name *name, uint64_t id, uint64_t size);

/* Checks the release and the name of a packet that is no refusal. */
int name_check_packet(const struct name *name, const struct name_packet *packet);

/* Answers with @err, which memtug_last_error() explains. */
void name_refuse(int fd, int err);

/*
 * Returns 0 with the holder's answer and its descriptors; -EAGAIN if none has come yet; -EPIPE if
 * none will; or what the holder refused with.
 */
int name_read_answer(const struct name *name, int fd, struct name_packet *answer,
		     struct socket_fds *fds);

#endif
