// SPDX-License-Identifier: GPL-2.0
/*
 * The wrappers of every allocating function that the library calls; tools/make/selftests.mk reads
 * their names from here. Any thread may call them. @lock covers the list of live blocks.
 */
#include <dirent.h>
#include <iconv.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "fault_inject.h"

#define BLOCKS_MAX 4096

/* Declares real_NAME(), and begins the definition of the function that takes its calls. */
#define WRAP(name, type, ...)                                   \
	type real_##name(__VA_ARGS__) __asm__("__real_" #name); \
	type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
	type wrap_##name(__VA_ARGS__)

#define SHOULD_FAIL() should_fail(__builtin_return_address(0))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks[BLOCKS_MAX];
static long block_count, countdown;
static bool injected;
static __thread bool exempt;

void fault_arm(long nth)
{
	STORE(injected, false);
	STORE(countdown, nth);
}

bool fault_injected(void)
{
	return LOAD(injected);
}

void fault_exempt_thread(void)
{
	exempt = true;
}

long fault_live_blocks(void)
{
	return block_count;
}

static bool should_fail(const char *caller)
{
	if (exempt || __atomic_sub_fetch(&countdown, 1, __ATOMIC_SEQ_CST))
		return false;
	STORE(injected, true);
	if (getenv("MEMTUG_TEST_VERBOSE"))
		fprintf(stderr, "# failing the allocation at %#tx\n", caller - 1 - program_start);
	errno = ENOMEM;
	return true;
}

static void *track(void *block)
{
	CHECK(block);
	pthread_mutex_lock(&lock);
	CHECK(block_count < BLOCKS_MAX);
	blocks[block_count++] = block;
	pthread_mutex_unlock(&lock);
	return block;
}

/* A block that libc allocated, as for getline(), is not listed. The sanitizer watches those. */
static void *untrack(void *block)
{
	pthread_mutex_lock(&lock);
	for (long i = block_count; i--;) {
		if (blocks[i] == block) {
			blocks[i] = blocks[--block_count];
			blocks[block_count] = NULL;
			break;
		}
	}
	pthread_mutex_unlock(&lock);
	return block;
}

WRAP(free, void, void *block)
{
	real_free(untrack(block));
}

WRAP(malloc, void *, size_t size)
{
	return SHOULD_FAIL() ? NULL : track(real_malloc(size));
}

WRAP(calloc, void *, size_t count, size_t size)
{
	return SHOULD_FAIL() ? NULL : track(real_calloc(count, size));
}

WRAP(aligned_alloc, void *, size_t alignment, size_t size)
{
	return SHOULD_FAIL() ? NULL : track(real_aligned_alloc(alignment, size));
}

WRAP(realloc, void *, void *block, size_t size)
{
	return SHOULD_FAIL() ? NULL : track(real_realloc(untrack(block), size));
}

WRAP(reallocarray, void *, void *block, size_t count, size_t size)
{
	return SHOULD_FAIL() ? NULL : track(real_reallocarray(untrack(block), count, size));
}

WRAP(strdup, char *, const char *string)
{
	return SHOULD_FAIL() ? NULL : track(real_strdup(string));
}

/* It allocates only for a key that is new. */
WRAP(tsearch, void *, const void *key, void **root, int (*compare)(const void *, const void *))
{
	return tfind(key, root, compare) ?: SHOULD_FAIL() ? NULL : real_tsearch(key, root, compare);
}

WRAP(open_memstream, FILE *, char **buffer, size_t *size)
{
	return SHOULD_FAIL() ? NULL : real_open_memstream(buffer, size);
}

WRAP(fopen, FILE *, const char *path, const char *mode)
{
	return SHOULD_FAIL() ? NULL : real_fopen(path, mode);
}

WRAP(opendir, DIR *, const char *path)
{
	return SHOULD_FAIL() ? NULL : real_opendir(path);
}

WRAP(iconv_open, iconv_t, const char *to, const char *from)
{
	return SHOULD_FAIL() ? (iconv_t)-1 : real_iconv_open(to, from);
}
