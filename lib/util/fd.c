// SPDX-License-Identifier: BSD-2-Clause
/* Close-on-fork for descriptors. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/fd.h"
#include "util/util.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool *marked; /* by descriptor; freed when none is */
static size_t size;
static size_t count;
static unsigned int generation;

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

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

unsigned int fork_generation(void)
{
	return generation;
}

static void close_in_child(void)
{
	generation++;
	for (size_t fd = 0; fd < size; fd++)
		if (marked[fd])
			close_locked((int)fd);
	drop_lock();
}

static void install_handlers(void)
{
	pthread_atfork(take_lock, drop_lock, close_in_child);
}

void fd_private_begin(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handlers);
	take_lock();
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
	marked[fd] = true;
	count++;
	return fd;
}

int fd_private_end(int fd)
{
	int result = fd < 0 ? -errno : fd_mark_private(fd);

	drop_lock();
	return result;
}

void fd_close(int *fd)
{
	if (*fd >= 0) {
		take_lock();
		close_locked(*fd);
		drop_lock();
	}
	*fd = -1;
}
