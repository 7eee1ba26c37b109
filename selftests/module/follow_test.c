// SPDX-License-Identifier: GPL-2.0
/*
 * Copies and mappings of a live region follow the owner through each change to its memory. Before
 * the change the peer has written every page through its mapping and read it with a get, so that a
 * stale entry would show, in its page tables or in the module's cache.
 */
#include <linux/falloc.h>

#include "fixture.h"
#include "peer.h"
#include "thp.h"

RUN_ON_LIVE_REGIONS;

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define READ_WRITE (PROT_READ | PROT_WRITE)

/* The peer and the memory of the running test. */
static struct peer peer;
static char *mem;

/* Offer @len bytes at @start, and have the peer fill them with SEED_OWNER through its mapping. */
static void watch(FIXTURE_DATA(region) *self, char *start, size_t len)
{
	mem = start;
	peer_hold(&peer, region_make(self->fd, self->kind | RIGHTS_ALL, mem, len), len);
	if (peer_does(&peer, STORES, 0, len, SEED_OWNER) || !pattern_holds(mem, len, SEED_OWNER, 0))
		die("the peer's first stores did not arrive");
	if (peer_does(&peer, GETS, 0, len, SEED_OWNER))
		die("the peer's first get failed");
}

static void watch_private_memory(FIXTURE_DATA(region) *self)
{
	peer_start(&peer);
	watch(self, memory_fresh(AREA), AREA);
}

static int watch_file(FIXTURE_DATA(region) *self, int file)
{
	peer_start(&peer);
	watch(self, memory_of_file(file, AREA, READ_WRITE, MAP_SHARED), AREA);
	return file;
}

#define EXPECT_PEER_READS(offset, len, seed)                              \
	do {                                                              \
		EXPECT_EQ(0, peer_does(&peer, LOADS, offset, len, seed)); \
		EXPECT_EQ(0, peer_does(&peer, GETS, offset, len, seed));  \
	} while (0)

/* Whether both ways of writing reach the owner. Leaves SEED_PEER there. */
static bool peer_writes(size_t offset, size_t len)
{
	return !peer_does(&peer, STORES, offset, len, SEED_OTHER) &&
	       pattern_holds(mem + offset, len, SEED_OTHER, offset) &&
	       !peer_does(&peer, PUTS, offset, len, SEED_PEER) &&
	       pattern_holds(mem + offset, len, SEED_PEER, offset);
}

#define EXPECT_PEER_CANNOT_WRITE(error, offset)                                    \
	do {                                                                       \
		EXPECT_EQ(SIGBUS, peer_does(&peer, STORES, offset, 8, SEED_PEER)); \
		EXPECT_EQ(-(error), peer_does(&peer, PUTS, offset, 8, SEED_PEER)); \
	} while (0)

#define EXPECT_HOLE(offset)                                                        \
	do {                                                                       \
		EXPECT_EQ(SIGBUS, peer_does(&peer, LOADS, offset, 8, SEED_OWNER)); \
		EXPECT_EQ(-ENXIO, peer_does(&peer, GETS, offset, 8, SEED_OWNER));  \
		EXPECT_PEER_CANNOT_WRITE(ENXIO, offset);                           \
	} while (0)

TEST_F(region, munmap_leaves_a_hole_and_mmap_fills_it)
{
	watch_private_memory(self);
	ASSERT_EQ(0, munmap(mem + PAGE, PAGE));
	EXPECT_HOLE(PAGE);
	EXPECT_PEER_READS(0, PAGE, SEED_OWNER);
	EXPECT_PEER_READS(2 * PAGE, AREA - 2 * PAGE, SEED_OWNER);

	memory_replace(mem + PAGE, PAGE, SEED_ZEROES);
	EXPECT_PEER_READS(PAGE, PAGE, SEED_ZEROES);
	EXPECT_TRUE(peer_writes(0, AREA));
}

TEST_F(region, mmap_over_the_memory)
{
	watch_private_memory(self);
	memory_replace(mem, AREA, SEED_LATER);
	EXPECT_PEER_READS(0, AREA, SEED_LATER);
	EXPECT_TRUE(peer_writes(0, AREA));
}

TEST_F(region, mremap_away_and_into_place)
{
	const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
	char *away = memory_fresh(AREA);

	watch_private_memory(self);
	ASSERT_EQ(away, mremap(mem, AREA, AREA, flags, away));
	EXPECT_HOLE(0);
	EXPECT_HOLE(AREA - 8);

	ASSERT_EQ(mem, mremap(self->buf, AREA, AREA, flags, mem));
	EXPECT_PEER_READS(0, AREA, SEED_PEER);
	EXPECT_TRUE(peer_writes(0, AREA));
	EXPECT_TRUE(pattern_holds(away, AREA, SEED_OWNER, 0));
}

TEST_F(region, mremap_shrinks_and_grows)
{
	watch_private_memory(self);
	ASSERT_EQ(mem, mremap(mem, AREA, PAGE, 0));
	EXPECT_HOLE(PAGE);
	ASSERT_EQ(mem, mremap(mem, PAGE, AREA, 0));
	EXPECT_PEER_READS(PAGE, AREA - PAGE, SEED_ZEROES);
}

TEST_F(region, mprotect_takes_rights_away_and_gives_them_back)
{
	watch_private_memory(self);
	ASSERT_EQ(0, mprotect(mem + PAGE, PAGE, PROT_READ));
	EXPECT_PEER_CANNOT_WRITE(EROFS, PAGE);
	EXPECT_PEER_READS(0, AREA, SEED_OWNER);
	EXPECT_PEER_CANNOT_WRITE(EROFS, PAGE);

	ASSERT_EQ(0, mprotect(mem + PAGE, PAGE, PROT_NONE));
	EXPECT_HOLE(PAGE);
	ASSERT_EQ(0, mprotect(mem + PAGE, PAGE, READ_WRITE));
	EXPECT_PEER_READS(0, AREA, SEED_OWNER);
	EXPECT_TRUE(peer_writes(0, AREA));
}

TEST_F(region, madvise_discards_pages)
{
	watch_private_memory(self);
	ASSERT_EQ(0, madvise(mem, AREA, MADV_DONTNEED));
	EXPECT_PEER_READS(0, AREA, SEED_ZEROES);
	pattern_fill(mem, PAGE, SEED_LATER, 0);
	EXPECT_PEER_READS(0, PAGE, SEED_LATER);
	EXPECT_TRUE(peer_writes(0, AREA));
	/* The peer had been reading the kernel's zero page. */
	EXPECT_TRUE(pattern_holds(memory_fresh(PAGE), PAGE, SEED_ZEROES, 0));
}

/* A write cancels MADV_FREE, whoever makes it. */
TEST_F(region, a_peers_writes_to_freed_pages_survive_reclaim)
{
	watch_private_memory(self);
	ASSERT_EQ(0, madvise(mem, AREA, MADV_FREE));
	EXPECT_EQ(0, peer_does(&peer, STORES, 0, AREA / 2, SEED_PEER));
	EXPECT_EQ(0, peer_does(&peer, PUTS, AREA / 2, AREA / 2, SEED_PEER));
	ASSERT_EQ(0, madvise(mem, AREA, MADV_PAGEOUT));
	EXPECT_TRUE(pattern_holds(mem, AREA, SEED_PEER, 0));
}

TEST_F(region, fork_leaves_the_peer_with_the_owner)
{
	struct child child;

	watch_private_memory(self);
	in_child(&child) {
		child_receive(&child);
		EXPECT_TRUE(pattern_holds(mem, AREA, SEED_OWNER, 0));
	}
	EXPECT_PEER_READS(0, AREA, SEED_OWNER);
	pattern_fill(mem, PAGE, SEED_LATER, 0);
	EXPECT_PEER_READS(0, PAGE, SEED_LATER);
	EXPECT_EQ(0, peer_does(&peer, PUTS, PAGE, PAGE, SEED_LATER));
	EXPECT_TRUE(peer_writes(0, AREA));
	child_send(&child, 0);
	EXPECT_EQ(0, child_wait(&child));
}

TEST_F(region, a_hole_punched_in_the_file)
{
	int file = watch_file(self, memory_file(AREA, SEED_OTHER));

	ASSERT_EQ(0, fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE, PAGE));
	ASSERT_EQ(0, madvise(mem + 2 * PAGE, PAGE, MADV_REMOVE));
	EXPECT_PEER_READS(PAGE, 2 * PAGE, SEED_ZEROES);
	EXPECT_PEER_READS(0, PAGE, SEED_OWNER);
	EXPECT_TRUE(peer_writes(0, AREA));
}

TEST_F(region, the_file_shrinks_and_grows)
{
	int file = watch_file(self, memory_file(AREA, SEED_OTHER));

	ASSERT_EQ(0, ftruncate(file, PAGE));
	EXPECT_HOLE(PAGE);
	ASSERT_EQ((ssize_t)AREA, pwrite(file, self->buf, AREA, 0));
	EXPECT_PEER_READS(0, AREA, SEED_PEER);
}

/* Each time the file is written back its pages become clean, and the peer must dirty them again. */
TEST_F(region, a_peers_writes_reach_a_file_on_disk)
{
	int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);

	SKIP_UNLESS(file >= 0, "cannot make a file in /var/tmp");
	ASSERT_EQ(0, ftruncate(file, AREA));
	watch_file(self, file);
	for (int round = 0; round < 4; round++) {
		ASSERT_EQ(0, fsync(file));
		EXPECT_EQ(0, peer_does(&peer, LOADS, 0, AREA,
				       round ? SEED_OTHER + round - 1 : SEED_OWNER));
		EXPECT_EQ(0,
			  peer_does(&peer, round % 2 ? PUTS : STORES, 0, AREA, SEED_OTHER + round));
		ASSERT_EQ(0, fsync(file));
		ASSERT_EQ(0, madvise(mem, AREA, MADV_DONTNEED));
		ASSERT_EQ(0, posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED));
		EXPECT_TRUE(pattern_holds(mem, AREA, SEED_OTHER + round, 0));
	}
}

TEST_F(region, huge_pages_collapse_and_split)
{
	peer_start(&peer);
	mem = thp_reserve(THP_SIZE);
	thp_replace(mem, THP_SIZE, false);
	watch(self, mem, THP_SIZE);
	madvise(mem, THP_SIZE, MADV_HUGEPAGE);
	for (int tries = 0; tries < 10 && madvise(mem, THP_SIZE, MADV_COLLAPSE); tries++)
		usleep(10000);
	SKIP_UNLESS(memory_smaps(mem, "AnonHugePages") == (long long)THP_SIZE,
		    "the kernel gave no transparent huge page");
	pattern_fill(mem, AREA, SEED_LATER, 0);
	EXPECT_PEER_READS(0, AREA, SEED_LATER);
	EXPECT_TRUE(peer_writes(0, 2 * AREA));

	/* Advice on part of a huge page splits it. */
	ASSERT_EQ(0, madvise(mem, PAGE, MADV_COLD));
	ASSERT_EQ(0, madvise(mem, PAGE, MADV_DONTNEED));
	EXPECT_EQ(0, memory_smaps(mem, "AnonHugePages"));
	EXPECT_PEER_READS(0, PAGE, SEED_ZEROES);
	EXPECT_PEER_READS(PAGE, AREA, SEED_PEER);
	EXPECT_TRUE(peer_writes(THP_SIZE - AREA, AREA));
}

/* Breaking copy-on-write would take a huge page from a pool that may have none to spare. */
TEST_F(region, a_peers_load_does_not_copy_a_forked_hugetlb_page)
{
	long long free_pages;
	struct child child;

	NEED_NODE();
	peer_start(&peer);
	mem = node_hugetlb_memory(HUGE_SIZE);
	SKIP_UNLESS(mem, "the kernel gave no hugetlb pages of 2 MiB");
	watch(self, mem, AREA);
	in_child(&child)
		child_idle();
	free_pages = file_number("HugePages_Free", "/proc/meminfo");
	EXPECT_PEER_READS(0, AREA, SEED_OWNER);
	EXPECT_EQ(free_pages, file_number("HugePages_Free", "/proc/meminfo"));
	EXPECT_TRUE(peer_writes(0, AREA));
	EXPECT_TRUE(child_kill(&child));
}

static bool try_swap_out(void)
{
	/* Reclaim passes over pages in another CPU's batches. Any migration empties those. */
	memory_migrate(memory_fresh(PAGE), PAGE, 0);
	return !madvise(mem, AREA, MADV_PAGEOUT) && !memory_smaps(mem, "Rss");
}

static bool swap_out(void)
{
	return eventually(try_swap_out());
}

static void check_swap(struct __test_metadata *_metadata)
{
	SKIP_UNLESS(file_number("SwapFree", "/proc/meminfo") > 1024, "the node has no swap");
	ASSERT_TRUE(swap_out());
	EXPECT_PEER_READS(0, AREA, SEED_OWNER);

	/* The pages now match their copies in swap, until the peer writes. */
	EXPECT_EQ(0, peer_does(&peer, STORES, 0, AREA / 2, SEED_PEER));
	EXPECT_EQ(0, peer_does(&peer, PUTS, AREA / 2, AREA / 2, SEED_PEER));
	ASSERT_TRUE(swap_out());
	EXPECT_TRUE(pattern_holds(mem, AREA, SEED_PEER, 0));

	ASSERT_TRUE(swap_out());
	pattern_fill(mem, AREA, SEED_LATER, 0);
	EXPECT_PEER_READS(0, AREA, SEED_LATER);
}

TEST_F(region, private_memory_is_swapped_out_and_in)
{
	watch_private_memory(self);
	check_swap(_metadata);
}

TEST_F(region, shared_memory_is_swapped_out_and_in)
{
	watch_file(self, memory_file(AREA, SEED_OTHER));
	check_swap(_metadata);
}

TEST_F(region, pages_migrate_between_nodes)
{
	SKIP_UNLESS(memory_migrate(memory_fresh(PAGE), PAGE, 1), "needs two NUMA nodes");
	watch_private_memory(self);
	for (int round = 0; round < 4; round++) {
		ASSERT_TRUE(eventually(memory_migrate(mem, AREA, round % 2)));
		pattern_fill(mem, AREA, SEED_LATER, 0);
		EXPECT_PEER_READS(0, AREA, SEED_LATER);
		EXPECT_TRUE(peer_writes(0, AREA));
	}
}

TEST_F(region, a_peers_write_to_a_merged_page_spares_its_twin)
{
	char *twin;

	NEED_NODE();
	SKIP_UNLESS(!node_set("/sys/kernel/mm/ksm/run", 1), "the kernel cannot merge pages");
	watch_private_memory(self);
	twin = memory_filled(AREA, SEED_OWNER);
	ASSERT_EQ(0, madvise(mem, AREA, MADV_MERGEABLE));
	ASSERT_EQ(0, madvise(twin, AREA, MADV_MERGEABLE));
	ASSERT_TRUE(eventually(memory_smaps(mem, "Pss") <= (long long)AREA / 2));

	EXPECT_PEER_READS(0, AREA, SEED_OWNER);
	EXPECT_TRUE(peer_writes(0, AREA));
	EXPECT_TRUE(pattern_holds(twin, AREA, SEED_OWNER, 0));
}

TEST_HARNESS_MAIN
