/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copies of users' data, to and from memory that other processes share.
 *
 * Use these in place of memcpy(), which is tuned for lines in the caller's own cache, and which on
 * some CPUs runs at a tenth of its speed for some pairs of addresses. As with memcpy(), the two
 * ranges may not overlap, and bytes are stored in no set order, some of them twice. Nothing outside
 * the ranges is touched. The pointers may be null if the length is 0.
 */
#ifndef MEM_COPY_H
#define MEM_COPY_H

#include "util/util.h"

#define COPY_SHORT_MAX 64

/* For at most COPY_SHORT_MAX bytes. A call would cost as much as the rest of such a message. */
static force_inline void copy_short(char *to, const char *from, size_t length)
{
	if (likely(length - 8 <= 8)) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else if (length > 32) {
		memcpy(to, from, 32);
		memcpy(to + length - 32, from + length - 32, 32);
	} else if (length > 16) {
		memcpy(to, from, 16);
		memcpy(to + length - 16, from + length - 16, 16);
	} else if (length >= 4) {
		memcpy(to, from, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	} else if (length) {
		to[0] = from[0];
		to[length / 2] = from[length / 2];
		to[length - 1] = from[length - 1];
	}
}

/* For more than COPY_SHORT_MAX bytes. It streams what is longer than the last-level cache. */
void copy_long(void *to, const void *from, size_t length);

static force_inline void copy_bytes(void *to, const void *from, size_t length)
{
	if (likely(length <= COPY_SHORT_MAX))
		copy_short(to, from, length);
	else
		copy_long(to, from, length);
}

/* As copy_long(), where @to is likely to be in another core's cache, at any offset. */
void copy_long_to_peer(void *to, const void *from, size_t length);

/* Whether copy_long() overwrites lines without first fetching them from the core that has them. */
bool copy_has_rep_movsb(void);

/* The length from which copy_long() streams. */
size_t copy_cache_size(void);

/* For any length, with non-temporal stores where the CPU has them. It ends with their fence. */
void copy_streaming(void *to, const void *from, size_t length);

#endif
