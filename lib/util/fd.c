// SPDX-License-Identifier: BSD-2-Clause
/* Close-on-fork for descriptors. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/fd.h"
#include "util/fork.h"

static bool *marked; /* by descriptor; freed when none is */
static size_t size;
static size_t count;

static void close_locked(int fd)
{
	close(fd);
	if ((size_t)fd >= size || !marked[fd])
		return;
	marked[fd] = false;
	if (--count)
		return;
	free(marked);
	marked = NULL;
	size = 0;
}

static void close_in_child(void)
{
	for (size_t fd = 0; fd < size; fd++)
		if (marked[fd])
			close_locked((int)fd);
}

static void install_handlers(void)
{
	fork_generation();
	pthread_atfork(NULL, NULL, close_in_child);
}

void fd_private_begin(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handlers);
	fork_lock();
}

static int fd_mark_private(int fd)
{
	if ((size_t)fd >= size) {
		size_t wanted = 2 * (size_t)fd + 64;
		bool *larger = realloc(marked, wanted);

		if (!larger) {
			close(fd);
			return -ENOMEM;
		}
		memset(larger + size, 0, wanted - size);
		marked = larger;
		size = wanted;
	}
	count += !marked[fd];
	marked[fd] = true;
	return fd;
}

int fd_private_end(int fd)
{
	int result;

	fd = fd_above_stdio(fd);
	result = fd < 0 ? -errno : fd_mark_private(fd);
	fork_unlock();
	return result;
}

bool fd_is_private(int fd)
{
	bool result;

	fork_lock();
	result = (size_t)fd < size && marked[fd];
	fork_unlock();
	return result;
}

void fd_close(int *fd)
{
	if (*fd >= 0) {
		fork_lock();
		close_locked(*fd);
		fork_unlock();
	}
	*fd = -1;
}
