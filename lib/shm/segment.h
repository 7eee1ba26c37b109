/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shared memory: a sealed memfd that its owner maps whole, and the views that peers take of it.
 *
 * A segment has no name in any file system, so nothing outlives the processes that use it. It is
 * sealed against shrinking, and its owner backs each part before use, so no access raises SIGBUS.
 * Only the parts that it has backed go into a core dump, or are locked under mlockall().
 */
#ifndef SHM_SEGMENT_H
#define SHM_SEGMENT_H

#include <sys/types.h>

#include "util/list.h"

enum segment_flags {
	SEGMENT_PEERS_WRITE = 1 << 0, /* otherwise the kernel lets peers map it read-only */
	SEGMENT_INHERIT = 1 << 1, /* a forked child gets a copy, and otherwise nothing */
	SEGMENT_HUGE = 1 << 2,
	SEGMENT_TRY_HUGE = 1 << 3,
	SEGMENT_SPARSE =
		1 << 4, /* parts with no memory are inaccessible, so mlockall() skips them */
	SEGMENT_PLACED_LATER =
		1 << 5, /* huge pages are only reserved, until a NUMA policy is set */
};

/* Names a segment to a peer. */
struct segment_id {
	uint64_t inode; /* 0 for no segment */
	int32_t fd;
	uint32_t serial; /* descriptors and inodes are reused, but this is not */
};

/* All zeroes is a segment that does not exist. */
struct segment {
	char *base;
	uint64_t size;
	uint64_t page; /* the unit in which it is backed and mapped */
	uint64_t offset; /* of @base in the file */
	struct segment_id id;
	bool sparse;
	bool locked; /* the process locks its future mappings */
	struct list inherited; /* with SEGMENT_INHERIT; this and @copy are for shm/inherit.c */
	char *copy;
};

/* A mapping of part of a peer's segment. All zeroes is none. */
struct view {
	char *base;
	uint64_t offset;
	uint64_t size;
	bool huge;
};

int segment_create(struct segment *segment, const char *name, uint64_t size, unsigned int flags);
void segment_destroy(struct segment *segment);

/*
 * A file for several processes to write, which may grow but cannot shrink. Returns its descriptor.
 * If it is @huge, the pages for @size bytes are allocated.
 */
int segment_file_create(const char *name, uint64_t size, bool huge);
int segment_file_extend(int fd, uint64_t size);
uint64_t segment_file_page(int fd);

/* Makes a segment of whole pages of such a file. The descriptor stays the caller's. */
int segment_map(struct segment *segment, int fd, uint64_t offset, uint64_t size,
		unsigned int flags);

/* For a segment that no more peers will map. */
void segment_close_fd(struct segment *segment);

/* Gives a range its memory. */
int segment_populate(const struct segment *segment, uint64_t offset, uint64_t length);

/* Takes the memory of whole pages back; they read as zeroes after. Needs SEGMENT_PEERS_WRITE. */
void segment_discard(const struct segment *segment, uint64_t offset, uint64_t length);

/*
 * Opens another process's segment with no help from it, where /proc allows. Returns a descriptor.
 */
int segment_open_via_proc(pid_t pid, const struct segment_id *id);

static inline bool segment_id_equal(const struct segment_id *a, const struct segment_id *b)
{
	return a->inode == b->inode && a->serial == b->serial;
}

/*
 * For a descriptor from another user: -EPROTO unless it is ordinary shared memory, which cannot
 * shrink below @size. Huge pages can run out under a mapping, and that raises SIGBUS.
 */
int segment_check_plain(int fd, uint64_t size);

/* As the alignment of a view: all of the segment. */
#define VIEW_WHOLE (UINT64_C(1) << 62)

/*
 * Maps at least @length bytes at @offset, widened to multiples of @alignment within the segment.
 * @fd comes from a peer, so it is -EPROTO unless it is a sealed segment that holds the range.
 */
int view_map(struct view *view, int fd, uint64_t offset, uint64_t length, uint64_t alignment,
	     bool write);
void view_unmap(struct view *view);

/* Gives memory to a view whose owner may not have. */
int view_populate(const struct view *view);

static inline bool view_holds(const struct view *view, uint64_t offset, uint64_t length)
{
	return offset >= view->offset && range_within(offset - view->offset, length, view->size);
}

/* Moves the whole of a segment or a view, whose base is at @base, over the mapping at @to. */
int mapping_move(char **base, uint64_t size, void *to);

#endif
