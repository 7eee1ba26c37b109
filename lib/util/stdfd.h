/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeping off descriptors 0 to 2, which a daemon may close at any time. If one of ours took such a
 * number, a stray printf() would write to it, and a later dup2() would close it.
 */
#ifndef UTIL_STDFD_H
#define UTIL_STDFD_H

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/*
 * Goes around every call that makes a descriptor to keep, and returns as that call does: the
 * descriptor, moved above 2 if need be, or -1 with errno set.
 */
static inline int fd_above_stdio(int fd)
{
	int moved;

	if (fd < 0 || fd > STDERR_FILENO)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(fd);
	if (moved < 0)
		errno = EMFILE;
	return moved;
}

/* Fills the gaps among 0 to 2, and returns them as a mask. Reads and writes still give EBADF. */
static inline unsigned int stdio_reserve(void)
{
	unsigned int taken = 0;
	int fd;

	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		taken |= 1u << fd;
	if (fd >= 0)
		close(fd);
	return taken;
}

/* Another thread may have put a file of its own there meanwhile, by dup2(). */
static inline void stdio_release(const unsigned int *taken)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if ((*taken & 1u << fd) && (fcntl(fd, F_GETFL) & O_PATH))
			close(fd);
}

/* For calls into other libraries: nothing opened before the end of the block gets 0 to 2. */
#define guard_stdio()                  \
	const unsigned int stdio_taken \
		__attribute__((cleanup(stdio_release), unused)) = stdio_reserve()

#endif
