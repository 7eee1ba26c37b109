// SPDX-License-Identifier: GPL-2.0
/* The cache of a live region's pages takes nothing from the owner, and gives no new rights. */
#include <sys/prctl.h>

#include "fixture.h"

RUN_ON_LIVE_REGIONS;

#define NR_WALKED 40

static uint64_t offer(FIXTURE_DATA(region) *self, char *mem, size_t len)
{
	return region_make(self->fd, self->kind | RIGHTS_ALL, mem, len);
}

static size_t resident_pages(char *mem, size_t len)
{
	unsigned char *resident = (unsigned char *)memory_fresh(len / PAGE);
	size_t count = 0;

	if (mincore(mem, len, resident))
		die("mincore");
	for (size_t i = 0; i < len / PAGE; i++)
		count += resident[i] & 1;
	return count;
}

/* Reading a hole in a memory file allocates its page, so reading ahead would show. */
TEST_F(region, gets_that_walk_through_sparse_memory_commit_only_what_they_touch)
{
	const size_t len = 256 * PAGE;
	int file = memory_file(PAGE, SEED_ZEROES);
	char *mem = memory_of_file(file, len, PROT_READ, MAP_SHARED);
	uint64_t cookie = offer(self, mem, len);

	ASSERT_EQ(0, ftruncate(file, (off_t)len));
	madvise(mem, len, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < NR_WALKED; i++) {
		/* Every other page is there already, so that the gets do have some cached. */
		if (i % 2)
			ASSERT_EQ(0, try_read(mem + i * PAGE));
		ASSERT_TRUE(region_holds(self->fd, cookie, i * PAGE, PAGE, SEED_ZEROES, 0));
	}
	EXPECT_EQ((size_t)NR_WALKED, resident_pages(mem, len));
}

TEST_F(region, reading_ahead_stops_where_the_owners_rights_do)
{
	char *mem = memory_filled((NR_WALKED + 1) * PAGE, SEED_OTHER);
	uint64_t cookie = offer(self, mem, (NR_WALKED + 1) * PAGE);

	ASSERT_EQ(0, mprotect(mem + NR_WALKED * PAGE, PAGE, PROT_NONE));
	for (int pass = 0; pass < 2; pass++) {
		for (size_t at = 5; at < (NR_WALKED - 1) * PAGE; at += PAGE)
			ASSERT_TRUE(region_holds(self->fd, cookie, at, PAGE, SEED_OTHER, at));
		EXPECT_EQ(-ENXIO, region_get(self->fd, cookie, NR_WALKED * PAGE - 1, self->buf, 2));
	}
}

TEST_F(region, a_cached_page_is_closed_once_the_owner_is_not_dumpable)
{
	ASSERT_TRUE(region_holds(self->fd, self->cookie, 0, AREA, SEED_OWNER, 0));
	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 0));
	EXPECT_REFUSED(ECONNREFUSED, region_get(self->fd, self->cookie, 0, self->buf, 8));
	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 1));
}

/* Addresses that are a large power of two apart compete for a place in the cache. */
TEST_F(region, pages_that_evict_each_other_are_told_apart)
{
	const size_t stride = 32768 * PAGE;
	char *mem = memory_fresh(stride + AREA);
	uint64_t cookie = offer(self, mem, stride + AREA);

	pattern_fill(mem, AREA, SEED_OTHER, 0);
	pattern_fill(mem + stride, AREA, SEED_LATER, 0);
	for (int pass = 0; pass < 2; pass++) {
		EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OTHER, 0));
		EXPECT_TRUE(region_holds(self->fd, cookie, stride, PAGE, SEED_LATER, 0));
		EXPECT_TRUE(region_holds(self->fd, cookie, stride, AREA, SEED_LATER, 0));
	}
}

TEST_HARNESS_MAIN
