/* SPDX-License-Identifier: BSD-2-Clause */
/* Listing the sockets of a directory, or the abstract ones of this network namespace. */
#ifndef SHM_SOCKET_LIST_H
#define SHM_SOCKET_LIST_H

#include "shm/socket.h"

/*
 * Calls @visit for each socket whose name is @prefix and 16 hexadecimal digits, with their value,
 * until it returns false. Anybody may have made them. Returns 0, or the error of a resource.
 */
int socket_list(int directory, const char *prefix, bool (*visit)(uint64_t suffix, void *arg),
		void *arg);

/* Whether abstract sockets can be listed, which takes /proc. Otherwise the list is empty. */
bool socket_list_works(void);

/*
 * Like socket_list(), for the abstract sockets that @user listens on. This tells whose a socket is
 * when its backlog is too full to connect and ask. Returns false if the kernel has no unix_diag.
 */
bool socket_list_owned(uid_t user, const char *prefix, bool (*visit)(uint64_t suffix, void *arg),
		       void *arg);

#endif
