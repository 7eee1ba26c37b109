/* SPDX-License-Identifier: GPL-2.0 */
/* What the tests of DMA offload share. */
#ifndef SELFTESTS_MODULE_DMA_H
#define SELFTESTS_MODULE_DMA_H

#include "fixture.h"

#define DMA_GET (MEMTUG_COPY_GET | MEMTUG_COPY_DMA)
#define DMA_PUT (MEMTUG_COPY_PUT | MEMTUG_COPY_DMA)

/* Far more than the least that the module offloads, and whole pages of any size. */
#define BLOCK (128 * KIB)
/* The most that the module gives an engine at once. */
#define STEP MIB

#define NEED_ENGINE() SKIP_UNLESS(engine_provide(), "needs a DMA engine, or the mock")
#define NEED_MOCK(parameters) \
	SKIP_UNLESS(mock_load(parameters), "needs the mock DMA engine, and no other")

/* A region of @len bytes of SEED_OWNER, and a buffer of SEED_PEER. */
struct ends {
	char *mem;
	char *buf;
	size_t len;
	uint64_t cookie;
};

static inline struct ends ends_make(FIXTURE_DATA(region) *self, size_t len)
{
	char *mem = memory_filled(len, SEED_OWNER);

	return (struct ends){ mem, memory_filled(len, SEED_PEER), len,
			      region_make(self->fd, self->kind | RIGHTS_RW, mem, len) };
}

/*
 * Gets @len bytes from @offset in the region to @at in the buffer, and then restores the buffer.
 * Returns how many of them an engine moved, or SIZE_MAX unless exactly those bytes arrived.
 */
static inline size_t ends_get(int fd, const struct ends *ends, size_t offset, size_t at, size_t len)
{
	struct memtug_ioc_copy copy = copy_request(DMA_GET, ends->cookie, offset,
						   to_u64(ends->buf + at), len);
	size_t before = offloaded_bytes(fd);
	bool right = !copy_run(fd, &copy) &&
		     pattern_holds(ends->buf + at, len, SEED_OWNER, offset) &&
		     pattern_holds_around(ends->buf, ends->len, SEED_PEER, at, len);

	pattern_fill(ends->buf + at, len, SEED_PEER, at);
	return right ? offloaded_bytes(fd) - before : SIZE_MAX;
}

static inline size_t ends_get_all(int fd, const struct ends *ends)
{
	return ends_get(fd, ends, 0, 0, ends->len);
}

#endif
