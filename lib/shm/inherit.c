// SPDX-License-Identifier: BSD-2-Clause
/* The fork handlers that copy segments. fork_lock() covers the list, and is held across a fork. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "shm/inherit.h"
#include "util/fork.h"
#include "util/system.h"

#define segment_of(entry) container_of(entry, struct segment, inherited)

static struct list segments = { &segments, &segments };

/* The child of a clone() may have closed the descriptor, and given its number to another file. */
static bool is_readable(const struct segment *segment)
{
	struct stat status;

	if (segment->id.fd < 0)
		return true;
	return !fstat(segment->id.fd, &status) && status.st_ino == segment->id.inode;
}

/* Through the descriptor, so that holes take no memory and the program's mprotect() is no matter. */
static void read_data(const struct segment *segment, char *to)
{
	int fd = segment->id.fd;
	off_t at = 0;

	while ((at = lseek(fd, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(fd, at, SEEK_HOLE);

		do {
			ssize_t length = end > at ? pread(fd, to + at, end - at, at) : 0;

			if (length <= 0)
				return;
			at += length;
		} while (at < end);
	}
}

/* Over @address, unless that is null. Returns null if there is no room. */
static char *copy_segment(const struct segment *segment, void *address)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
	char *copy = mmap(address, segment->size, PROT_READ | PROT_WRITE, flags, -1, 0);

	if (copy == MAP_FAILED)
		return NULL;
	/* Only a part of a group's segment gives its descriptor up, and that has no holes. */
	if (segment->id.fd < 0)
		memcpy(copy, segment->base, segment->size);
	else
		read_data(segment, copy);
	return copy;
}

static void before_fork(void)
{
	int saved = errno;

	fork_lock();
	list_for_each(node, &segments) {
		struct segment *segment = segment_of(node);

		segment->copy = is_readable(segment) ? copy_segment(segment, NULL) : NULL;
	}
	errno = saved;
}

static void in_parent(void)
{
	list_for_each(node, &segments)
		if (segment_of(node)->copy)
			munmap(segment_of(node)->copy, segment_of(node)->size);
	fork_unlock();
}

/* If the parent had no addresses for a copy, one made now is the next best. */
static void in_child(void)
{
	while (!list_empty(&segments)) {
		struct segment *segment = segment_of(list_pop(&segments));

		if (!is_readable(segment))
			continue;
		if (!segment->copy && segment->id.fd < 0)
			segment->copy = copy_segment(segment, NULL);
		if ((!segment->copy ||
		     mapping_move(&segment->copy, segment->size, segment->base)) &&
		    segment->id.fd >= 0)
			copy_segment(segment, segment->base);
		segment_close_fd(segment);
	}
	fork_unlock();
}

static void install_handlers(void)
{
	fork_generation();
	pthread_atfork(before_fork, in_parent, in_child);
}

void inherit_add(struct segment *segment)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handlers);
	list_init(&segment->inherited);
	fork_lock();
	list_append(&segments, &segment->inherited);
	fork_unlock();
}

void inherit_remove(struct segment *segment)
{
	if (!segment->inherited.next)
		return;
	fork_lock();
	list_remove(&segment->inherited);
	fork_unlock();
}
