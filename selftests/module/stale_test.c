// SPDX-License-Identifier: GPL-2.0
/*
 * No change of the owner's memory leaves a stale page in reach, whether in the module's cache or
 * behind a mapping's small or huge entries. Each change races with a process that keeps using a
 * live region, and starts when that process has the pages cached and mapped.
 */
#include "fixture.h"
#include "racer.h"
#include "thp.h"

RUN_ON_LIVE_REGIONS;

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ROUNDS 4

/* The running test's racer, and the file behind its memory if there is one. */
static struct racer racer;
static int file = -1;

#define ENTER(phase) ASSERT_TRUE(racer_enter(&racer, RACER_##phase))
#define ADVANCE() ASSERT_TRUE(racer_advance(&racer))

typedef void change(struct __test_metadata *_metadata, char *mem, size_t len);
#define CHANGE(name) static void name(struct __test_metadata *_metadata, char *mem, size_t len)

enum pages {
	SMALL = 1,
	HUGE = 2,
	/* As many small ones as make a huge one. */
	COLLAPSIBLE = 4,
};

static bool replace_memory(bool huge)
{
	if (file < 0)
		return thp_replace(racer.mem, racer.len, huge);
	if (ftruncate(file, 0) || ftruncate(file, (off_t)racer.len) ||
	    mmap(racer.mem, racer.len, READ_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != racer.mem)
		die("cannot map the file");
	racer.mem[PAGE - 1] = 1;
	return !huge || thp_collapse(racer.mem, racer.len);
}

/* A mapping that has had small entries keeps them, so each round has a new one. */
static void run_round(struct __test_metadata *_metadata, uint64_t cookie, bool huge, change *run)
{
	long long huge_faults;

	ENTER(PAUSED);
	SKIP_UNLESS(replace_memory(huge), "the kernel gave no transparent huge page");
	racer_hold(&racer, cookie);
	huge_faults = racer_huge_faults(&racer);
	ADVANCE();
	if (huge && huge_faults >= 0)
		ASSERT_LT(huge_faults, racer_huge_faults(&racer));

	run(_metadata, racer.mem, racer.len);
	ADVANCE();
}

static void race(struct __test_metadata *_metadata, FIXTURE_DATA(region) *self, int kinds,
		 change *run, racer_action *action)
{
	for (enum pages pages = SMALL; pages <= COLLAPSIBLE; pages <<= 1) {
		size_t len = pages == SMALL ? AREA : THP_SIZE;
		uint64_t cookie;

		if (!(kinds & pages))
			continue;
		racer_start(&racer, thp_reserve(len), len, action);
		cookie = region_make(self->fd, self->kind | RIGHTS_ALL, racer.mem, len);
		for (unsigned int round = 0; round < scaled(ROUNDS); round++)
			run_round(_metadata, cookie, pages == HUGE, run);
		EXPECT_TRUE(child_kill(&racer.child));
	}
}

#define RACE(name, kinds)                                 \
	TEST_F(region, name)                              \
	{                                                 \
		race(_metadata, self, kinds, name, NULL); \
	}

/* The owner would otherwise get back the pages that it has just freed, and nothing would be stale. */
static void take_freed_pages(size_t len)
{
	char *other = thp_reserve(len);

	thp_replace(other, len, len == THP_SIZE);
	racer_spoil(&racer, other);
}

CHANGE(munmap_and_mmap)
{
	ENTER(UNSETTLED);
	ASSERT_EQ(0, munmap(mem, len));
	ENTER(SHUT_OUT);
	ENTER(UNSETTLED);
	memory_replace(mem, len, SEED_ZEROES);
}

RACE(munmap_and_mmap, SMALL | HUGE)

CHANGE(mremap_away_and_into_place)
{
	const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
	char *away = thp_reserve(len), *other = thp_reserve(len);

	thp_replace(other, len, len == THP_SIZE);
	ENTER(UNSETTLED);
	ASSERT_EQ(away, mremap(mem, len, len, flags, away));
	racer_spoil(&racer, away);
	ASSERT_EQ(mem, mremap(other, len, len, flags, mem));
	ADVANCE();
	EXPECT_EQ(0, racer_count_answers(&racer, away, 1));
	munmap(away, len);
}

RACE(mremap_away_and_into_place, SMALL | HUGE)

CHANGE(mprotect_to_less_and_back)
{
	ENTER(UNSETTLED);
	ASSERT_EQ(0, mprotect(mem, len, PROT_READ));
	ENTER(READ_ONLY);
	ENTER(UNSETTLED);
	ASSERT_EQ(0, mprotect(mem, len, PROT_NONE));
	ENTER(SHUT_OUT);
	ENTER(UNSETTLED);
	ASSERT_EQ(0, mprotect(mem, len, READ_WRITE));
}

RACE(mprotect_to_less_and_back, SMALL | HUGE)

CHANGE(madvise_dontneed)
{
	ENTER(UNSETTLED);
	ASSERT_EQ(0, madvise(mem, len, MADV_DONTNEED));
	take_freed_pages(len);
}

RACE(madvise_dontneed, SMALL | HUGE)

/* The racer reads the small or the huge zero page, which the owner's next store replaces. */
CHANGE(a_store_to_the_zero_page)
{
	ENTER(UNSETTLED_READING);
	ASSERT_EQ(0, madvise(mem, len, MADV_DONTNEED));
	take_freed_pages(len);
	ENTER(UNSETTLED_READING);
	ADVANCE();
	EXPECT_TRUE(pattern_holds(memory_fresh(PAGE), PAGE, SEED_ZEROES, 0));
}

RACE(a_store_to_the_zero_page, SMALL | HUGE)

/* Reclaim passes over pages in another CPU's batches. Any migration empties those. */
static int page_out(char *mem, size_t len)
{
	memory_migrate(memory_fresh(PAGE), PAGE, 0);
	return madvise(mem, len, MADV_PAGEOUT);
}

/* A fault in a writable mapping dirties the pages again, so the second time the racer pauses. */
CHANGE(madvise_free)
{
	for (int paused = 0; paused < 2; paused++) {
		ADVANCE();
		ASSERT_TRUE(racer_enter(&racer, paused ? RACER_PAUSED : RACER_UNSETTLED_READING));
		ASSERT_EQ(0, madvise(mem, len, MADV_FREE));
		ASSERT_EQ(0, page_out(mem, len));
		take_freed_pages(len);
	}
}

RACE(madvise_free, SMALL | HUGE)

/* A page stays in the swap cache while it is written out. Mapped again, it is then freed at once. */
static bool try_to_evict(char *mem, size_t len)
{
	unsigned char resident;

	for (size_t at = 0; at < len; at += PAGE)
		try_read(mem + at);
	return !page_out(mem, len) && !mincore(mem, PAGE, &resident) && !(resident & 1);
}

/* The racer brings pages back before they are freed, so for that it pauses, with its entries. */
CHANGE(swap)
{
	ASSERT_EQ(0, page_out(mem, len));
	ADVANCE();
	ENTER(PAUSED);
	for (int tries = 0; tries < 3 && !try_to_evict(mem, len); tries++)
		usleep(100000);
	take_freed_pages(len);
	EXPECT_TRUE(racer_has_answered(&racer));
}

TEST_F(region, swap)
{
	SKIP_UNLESS(file_number("SwapFree", "/proc/meminfo") > 1024, "the node has no swap");
	race(_metadata, self, SMALL | HUGE, swap, NULL);
}

CHANGE(madvise_collapse)
{
	SKIP_UNLESS(thp_collapse(mem, len), "the kernel cannot collapse pages");
}

RACE(madvise_collapse, COLLAPSIBLE)

/* Advice on a part splits the page. Protecting a part splits only the owner's entry. */
CHANGE(a_split_that_keeps_the_data)
{
	ASSERT_EQ(0, mprotect(mem + PAGE, PAGE, PROT_NONE));
	ADVANCE();
	ASSERT_EQ(0, mprotect(mem + PAGE, PAGE, READ_WRITE));
	ASSERT_EQ(0, madvise(mem, PAGE, MADV_COLD));
	ADVANCE();
	ENTER(UNSETTLED);
	ASSERT_EQ(0, madvise(mem + len - PAGE, PAGE, MADV_DONTNEED));
	thp_replace(thp_reserve(AREA), AREA, false);
}

RACE(a_split_that_keeps_the_data, HUGE)

CHANGE(a_split_that_replaces_one_page)
{
	ENTER(UNSETTLED);
	memory_replace(mem + len - PAGE, PAGE, SEED_ZEROES);
}

RACE(a_split_that_replaces_one_page, HUGE)

/* Whoever writes first gets the copy, and the other keeps the page that the racer had. */
static void fork_and_write(struct __test_metadata *_metadata, bool child_first)
{
	uint64_t next = racer_version(&racer) + 1;
	struct child child;

	in_child(&child) {
		if (child_first)
			racer_spoil(&racer, racer.mem);
		child_step(&child, 0);
		EXPECT_EQ(0, racer_count_answers(&racer, racer.mem, next));
		racer_spoil(&racer, racer.mem);
	}
	child_receive(&child);
	ADVANCE();
	child_send(&child, 0);
	EXPECT_EQ(0, child_wait(&child));
}

/* The racer's store breaks copy-on-write, or with none the owner's does. */
CHANGE(fork_and_the_owner_writes)
{
	fork_and_write(_metadata, false);
	ENTER(READING);
	fork_and_write(_metadata, false);
}

RACE(fork_and_the_owner_writes, SMALL | HUGE)

CHANGE(fork_and_the_child_writes)
{
	ENTER(READING);
	fork_and_write(_metadata, true);
	fork_and_write(_metadata, true);
}

RACE(fork_and_the_child_writes, SMALL | HUGE)

CHANGE(migration)
{
	ASSERT_TRUE(eventually(memory_migrate(mem, len, 1)));
	ADVANCE();
	ASSERT_TRUE(eventually(memory_migrate(mem, len, 0)));
}

TEST_F(region, migration)
{
	SKIP_UNLESS(memory_migrate(memory_fresh(PAGE), PAGE, 1), "needs two NUMA nodes");
	race(_metadata, self, SMALL | HUGE, migration, NULL);
}

CHANGE(compaction)
{
	node_compact();
}

/* Compaction leaves huge pages where they are. */
TEST_F(region, compaction)
{
	NEED_NODE();
	race(_metadata, self, SMALL, compaction, NULL);
}

CHANGE(merging)
{
	ENTER(READING);
	ASSERT_EQ(0, madvise(mem, len, MADV_MERGEABLE));
	ASSERT_TRUE(eventually(!memory_smaps(mem, "Private_Dirty")));
}

TEST_F(region, merging)
{
	NEED_NODE();
	SKIP_UNLESS(!node_set("/sys/kernel/mm/ksm/run", 1), "the kernel cannot merge pages");
	ASSERT_EQ(0, node_set("/sys/kernel/mm/ksm/pages_to_scan", THP_SIZE / PAGE));
	race(_metadata, self, SMALL | HUGE, merging, NULL);
}

CHANGE(truncation)
{
	ENTER(UNSETTLED);
	ASSERT_EQ(0, ftruncate(file, 0));
	ENTER(SHUT_OUT);
	ENTER(UNSETTLED);
	ASSERT_EQ(0, ftruncate(file, (off_t)len));
}

TEST_F(region, truncation)
{
	file = memory_file(PAGE, SEED_ZEROES);
	race(_metadata, self, SMALL | HUGE, truncation, NULL);
}

/* Only the racer dirties the pages between the two writebacks. */
CHANGE(writeback_and_eviction)
{
	ASSERT_EQ(0, fsync(file));
	ENTER(READING);
	racer_stamp(&racer);
	ASSERT_EQ(0, fsync(file));
	ENTER(WRITABLE);
	ENTER(READING);
	ASSERT_EQ(0, fsync(file));
	ASSERT_EQ(0, madvise(mem, len, MADV_DONTNEED));
	ASSERT_EQ(0, posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED));
	EXPECT_TRUE(racer_has_answered(&racer));
}

TEST_F(region, writeback_and_eviction)
{
	file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
	SKIP_UNLESS(file >= 0, "cannot make a file in /var/tmp");
	race(_metadata, self, SMALL, writeback_and_eviction, NULL);
}

CHANGE(mprotect_and_dontneed)
{
	mprotect_to_less_and_back(_metadata, mem, len);
	ADVANCE();
	madvise_dontneed(_metadata, mem, len);
}

/* Making its own mapping writable again must not give the racer a right that the owner lacks. */
TEST_F(region, changes_on_both_sides_at_once)
{
	race(_metadata, self, SMALL | HUGE, mprotect_and_dontneed, racer_disturb_mapping);
}

TEST_HARNESS_MAIN
