/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Ranges of an address space laid end to end, and cursors that walk them. A vector never holds an
 * empty range or one that wraps, and does not change once built, so it needs no lock.
 */
#ifndef MEMTUG_VEC_H
#define MEMTUG_VEC_H

#include <linux/mm.h>
#include <linux/overflow.h>
#include <linux/types.h>

#define MEMTUG_MAX_IOV 1024

struct memtug_segment {
	u64 address;
	u64 length;
	u64 offset; /* bytes in the segments before this one */
	u64 first_page; /* pages that the segments before this one touch */
};

struct memtug_vec {
	struct memtug_segment *segments;
	unsigned int nr_segments;
	u64 length;
	u64 nr_pages;
};

struct memtug_cursor {
	const struct memtug_segment *segment;
	u64 skip; /* always less than the segment's length, until the vector's end */
};

/* Checks that @length bytes at @offset lie within @size bytes. */
static inline int memtug_range_check(u64 offset, u64 length, u64 size)
{
	u64 end;

	if (check_add_overflow(offset, length, &end))
		return -EOVERFLOW;
	return end > size ? -ERANGE : 0;
}

/* How many pages a range touches. It must not be empty or wrap. */
static inline u64 memtug_range_pages(u64 address, u64 length)
{
	return ((address + length - 1) >> PAGE_SHIFT) - (address >> PAGE_SHIFT) + 1;
}

/* An address too wide for a 32-bit kernel becomes one that no access accepts. */
static inline void __user *memtug_user_ptr(u64 address)
{
	return (void __user *)(unsigned long)min_t(u64, address, ULONG_MAX);
}

static inline u64 memtug_cursor_address(const struct memtug_cursor *cursor)
{
	return cursor->segment->address + cursor->skip;
}

/* Bytes up to the end of the current segment. */
static inline u64 memtug_cursor_span(const struct memtug_cursor *cursor)
{
	return cursor->segment->length - cursor->skip;
}

/* The current page's position among all that the vector touches. */
static inline u64 memtug_cursor_page(const struct memtug_cursor *cursor)
{
	const struct memtug_segment *segment = cursor->segment;

	return segment->first_page + memtug_range_pages(segment->address, cursor->skip + 1) - 1;
}

/* @bytes is at most the span. */
static inline void memtug_cursor_advance(struct memtug_cursor *cursor, u64 bytes)
{
	cursor->skip += bytes;
	if (cursor->skip == cursor->segment->length) {
		cursor->segment++;
		cursor->skip = 0;
	}
}

int memtug_vec_append(struct memtug_vec *vec, u64 address, u64 length);
int memtug_vec_import(struct memtug_vec *vec, u64 iov, unsigned int nr_iov);
struct memtug_cursor memtug_vec_seek(const struct memtug_vec *vec, u64 offset);
bool memtug_cursor_is_seamless(struct memtug_cursor cursor, u64 length);

#endif
