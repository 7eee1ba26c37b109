// SPDX-License-Identifier: GPL-2.0
/*
 * Whatever backs the owner's memory, and whatever the kernel does with it, the owner and its peers
 * see the same bytes: copy-on-write, huge pages, reclaim and compaction.
 */
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include "fixture.h"
#include "thp.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

#define READ_ONLY (MEMTUG_REGION_READ | MEMTUG_REGION_MAP)

/*
 * NUMA balancing unmaps the pages of a process that has no policy, its stack and its code too, and
 * the faults that follow would count as the mapping's. A test inherits such entries from the
 * harness, so the policy must be there from the start.
 */
__attribute__((constructor)) static void stop_numa_balancing(void)
{
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
}

/* Register, let the peer look, fork, write: does the peer see the write, both ways it can look? */
static bool peer_follows_writes(int fd, uint32_t flags, char *mem, size_t len)
{
	uint64_t cookie = region_make(fd, flags, mem, len);
	struct mapping map = map_make(fd, 0, cookie, len);
	struct child child;
	bool follows = !try_read(map.mem);

	in_child(&child)
		child_idle();
	pattern_fill(mem, len, SEED_LATER, 0);
	follows = follows && region_holds(fd, cookie, 0, len, SEED_LATER, 0) &&
		  pattern_holds(map.mem, len, SEED_LATER, 0);
	child_kill(&child);
	map_remove(&map);
	return !region_deregister(fd, cookie) && follows;
}

#define EXPECT_PEER_FOLLOWS(mem, len)                                                          \
	do {                                                                                   \
		EXPECT_TRUE(peer_follows_writes(self->fd, self->kind | READ_ONLY, mem, len));  \
		EXPECT_TRUE(peer_follows_writes(self->fd, self->kind | RIGHTS_ALL, mem, len)); \
	} while (0)

TEST_F(region, peer_sees_writes_made_after_a_fork)
{
	EXPECT_PEER_FOLLOWS(memory_filled(AREA, SEED_OTHER), AREA);
}

TEST_F(region, peer_sees_writes_to_memory_never_touched_before)
{
	EXPECT_PEER_FOLLOWS(memory_fresh(AREA), AREA);
}

TEST_F(region, peer_sees_writes_to_memory_only_read_before)
{
	char *mem = memory_fresh(AREA);

	ASSERT_TRUE(pattern_holds(mem, AREA, SEED_ZEROES, 0));
	EXPECT_PEER_FOLLOWS(mem, AREA);
}

TEST_F(region, peer_sees_writes_to_memory_shared_by_an_earlier_fork)
{
	struct child child;

	in_child(&child)
		child_idle();
	EXPECT_TRUE(peer_follows_writes(self->fd, self->kind | READ_ONLY, self->buf, AREA));
	EXPECT_TRUE(child_kill(&child));
}

TEST_F(region, peer_sees_writes_to_a_private_file_mapping)
{
	int file = memory_file(AREA, SEED_OTHER);
	char *mem = mmap(NULL, AREA, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);

	ASSERT_NE(MAP_FAILED, mem);
	EXPECT_TRUE(peer_follows_writes(self->fd, self->kind | READ_ONLY, mem, AREA));
}

TEST_F(region, peer_sees_writes_to_shared_memory)
{
	EXPECT_PEER_FOLLOWS(memory_shared(AREA), AREA);
}

TEST_F(region, peer_sees_writes_to_the_stack)
{
	char stack[100] = { 0 };

	EXPECT_PEER_FOLLOWS(stack, sizeof(stack));
}

TEST_F(region, a_peers_writes_after_a_fork_reach_the_owner_alone)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);
	struct child child;

	pattern_fill(map.mem, AREA, SEED_OWNER, 0);
	in_child(&child) {
		child_receive(&child);
		EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_OWNER, 0));
		pattern_fill(self->mem, AREA, SEED_OTHER, 0);
	}
	ASSERT_EQ(0, region_put(self->fd, self->cookie, 0, self->buf, AREA / 2));
	pattern_fill(map.mem + AREA / 2, AREA / 2, SEED_PEER, AREA / 2);
	child_send(&child, 0);
	EXPECT_EQ(0, child_wait(&child));
	EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_PEER, 0));
	EXPECT_TRUE(region_holds(self->fd, self->cookie, 0, AREA, SEED_PEER, 0));
}

/* Read through a new mapping of two huge pages' worth, and count the faults that takes. */
static long faults_to_read(int fd, uint32_t kind, char *mem)
{
	uint64_t cookie = region_make(fd, kind | RIGHTS_ALL, mem, 2 * HUGE_SIZE);
	struct mapping map = map_make(fd, 0, cookie, 2 * HUGE_SIZE);
	long faults;

	try_read(mem);
	faults = faults_taken();
	for (size_t at = 0; at < 2 * HUGE_SIZE; at += PAGE)
		if (try_read(map.mem + at))
			die("a fault on good memory");
	faults = faults_taken() - faults;
	map_remove(&map);
	region_deregister(fd, cookie);
	return faults;
}

/* Cross the boundary between two huge pages in each way, and take no more faults than the limit. */
static void check_huge_pages(struct __test_metadata *_metadata, FIXTURE_DATA(region) *self,
			     char *mem)
{
	const size_t edge = HUGE_SIZE - AREA / 2 - 3;
	uint64_t cookie = region_make(self->fd, self->kind | RIGHTS_ALL, mem + 3,
				      2 * HUGE_SIZE - 3);
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, cookie, 2 * HUGE_SIZE - 3);

	EXPECT_TRUE(region_holds(self->fd, cookie, 0, 2 * HUGE_SIZE - 3, SEED_OTHER, 3));
	EXPECT_EQ(0, region_put(self->fd, cookie, edge - 3, self->buf, AREA));
	EXPECT_TRUE(pattern_holds(map.mem + edge - 3, AREA, SEED_PEER, 0));
	pattern_fill(map.mem + edge - 3, AREA, SEED_LATER, 0);
	EXPECT_TRUE(pattern_holds(mem + edge, AREA, SEED_LATER, 0));
	EXPECT_TRUE(pattern_holds_around(mem, 2 * HUGE_SIZE, SEED_OTHER, edge, AREA));
	map_remove(&map);
	EXPECT_EQ(0, region_deregister(self->fd, cookie));

	EXPECT_GE(2 * (long)(2 * HUGE_SIZE / MIB), faults_to_read(self->fd, self->kind, mem));
	EXPECT_TRUE(peer_follows_writes(self->fd, self->kind | READ_ONLY, mem + edge, AREA));
}

TEST_F(region, transparent_huge_pages_work_and_stay_huge)
{
	char *pages = thp_reserve(2 * THP_SIZE);
	/* Where huge pages are longer, only the part around their boundary is used. */
	char *mem = pages + THP_SIZE - HUGE_SIZE;
	uint64_t cookie;

	SKIP_UNLESS(thp_replace(pages, 2 * THP_SIZE, true),
		    "the kernel gave no transparent huge pages");
	pattern_fill(mem, 2 * HUGE_SIZE, SEED_OTHER, 0);

	cookie = region_make(self->fd, self->kind | RIGHTS_RW, mem + PAGE, HUGE_SIZE);
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OTHER, PAGE));
	EXPECT_EQ((long long)(2 * THP_SIZE), memory_smaps(mem, "AnonHugePages"));
	EXPECT_EQ(0, region_deregister(self->fd, cookie));
	check_huge_pages(_metadata, self, mem);
}

TEST_F(region, hugetlb_pages_work)
{
	char *mem;

	NEED_NODE();
	mem = node_hugetlb_memory(2 * HUGE_SIZE);
	SKIP_UNLESS(mem, "the kernel gave no hugetlb pages of 2 MiB");
	pattern_fill(mem, 2 * HUGE_SIZE, SEED_OTHER, 0);
	check_huge_pages(_metadata, self, mem);
}

TEST_F(region, first_touch_takes_at_most_two_faults_a_mib)
{
	const size_t len = 4 * MIB;
	char *mem = memory_filled(len, SEED_OTHER);
	uint64_t cookie = region_make(self->fd, self->kind | RIGHTS_ALL, mem, len);

	try_read(mem);
	for (int way = 0; way < 4; way++) {
		struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, cookie, len);
		bool backwards = way & 1, writes = way & 2;
		long faults = faults_taken();

		for (size_t at = 0; at < len; at += PAGE) {
			char *byte = map.mem + (backwards ? len - 1 - at : at);

			ASSERT_EQ(0, writes ? try_write(byte, 0) : try_read(byte));
		}
		EXPECT_GE(2 * (long)(len / MIB), faults_taken() - faults)
		TH_LOG("backwards %d, writes %d", backwards, writes);
	}
}

TEST_HARNESS_MAIN
