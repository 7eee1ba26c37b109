/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Telling a forked child from its parent.
 *
 * A pid cannot, since a child in a new pid namespace may have its parent's, and nor can a fork
 * handler, which clone() and _Fork() do not run. So each process numbers itself, in a page that the
 * kernel clears in a child. An object keeps the number of the process that made it.
 */
#ifndef UTIL_FORK_H
#define UTIL_FORK_H

#include <stdatomic.h>

#include "util/error.h"

#if defined(__x86_64__) || defined(__i386__)
#define PAGE_SIZE_MAX 4096
#else
#define PAGE_SIZE_MAX 65536
#endif

/* Padded so that the page of @generation holds nothing else, wherever the loader puts it. */
struct fork_page {
	char before[PAGE_SIZE_MAX];
	atomic_uint generation; /* 0 until this process calls fork_generation() */
	char after[PAGE_SIZE_MAX];
};

extern struct fork_page fork_page __attribute__((__visibility__("hidden")));

/* This process's number: never 0 or GENERATION_NONE, and never that of an ancestor. */
unsigned int fork_generation(void);

#define GENERATION_NONE (~0u)

/* Whether fork_generation() returned @generation in this process, and not in an ancestor. */
static force_inline bool generation_is_current(unsigned int generation)
{
	return generation == atomic_load_explicit(&fork_page.generation, memory_order_relaxed);
}

/*
 * Holds fork() off, once fork_generation() has been called. The lock is recursive and the
 * innermost, and no path that moves data takes it.
 */
void fork_lock(void);
void fork_unlock(void);

#define INHERITED_TEXT "a forked child cannot use its parent's handles"

static inline int fail_inherited(void)
{
	return fail(-EBADF, INHERITED_TEXT);
}

#endif
