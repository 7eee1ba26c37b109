/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Descriptors that a forked child must not keep.
 *
 * Peers learn of an exec when the socket closes, and it would stay open in a child. Linux has no
 * close-on-fork, so a fork handler closes the descriptors marked here. fork_lock() covers the marks.
 */
#ifndef UTIL_FD_H
#define UTIL_FD_H

#include <stdbool.h>

#include "util/stdfd.h"

/* Holds fork() off. Open one descriptor, then call fd_private_end(). */
void fd_private_begin(void);

/* Takes the result of a system call. Returns the descriptor, marked and above 2, or -errno. */
int fd_private_end(int fd);

bool fd_is_private(int fd);

/* Closes *@fd, marked or not, unless it is negative, and sets it to -1. */
void fd_close(int *fd);

#endif
