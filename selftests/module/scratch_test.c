// SPDX-License-Identifier: GPL-2.0
/* Scratch pages and the status page: an owner that goes away cannot kill its peers. */
#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

static struct mapping scratch_mapping(FIXTURE_DATA(region) *self, uint32_t flags)
{
	return map_make(self->fd, MEMTUG_MAP_SCRATCH | flags, self->cookie, AREA);
}

TEST_F(region, the_status_page_follows_the_data_and_starts_clear)
{
	struct mapping map = scratch_mapping(self, MEMTUG_MAP_WRITE);

	EXPECT_EQ(AREA + PAGE, map.size);
	EXPECT_EQ(to_u64(map.start + AREA), to_u64(map.status));
	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_OWNER, 0));
	pattern_fill(map.mem, AREA, SEED_PEER, 0);
	EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_PEER, 0));
	/* Nor does the rest of the page show anything of the kernel's. */
	EXPECT_TRUE(pattern_holds(map.status, PAGE, SEED_ZEROES, 0));
}

TEST_F(region, the_status_page_is_read_only)
{
	struct mapping map = scratch_mapping(self, MEMTUG_MAP_WRITE);
	char *status = (char *)map.status;

	EXPECT_NE(0, try_write(status, 1));
	EXPECT_EQ(0, try_read(status));
	EXPECT_NE(0, try_write(status, 1));
	ASSERT_EQ(0, mprotect(map.start, map.size, PROT_READ));
	ASSERT_EQ(0, mprotect(map.start, map.size, PROT_READ | PROT_WRITE));
	EXPECT_NE(0, try_write(status, 1));
	EXPECT_EQ(-EFAULT, region_get(self->fd, self->cookie, 0, status, 8));
	EXPECT_EQ(0, map.status->faults);
}

TEST_F(region, a_revoked_mapping_reads_zeroes_and_counts_it)
{
	struct mapping map = scratch_mapping(self, 0);
	uint64_t begun = map_begin(&map), faults;

	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_OWNER, 0));
	ASSERT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_EQ(1, map.status->revoked);
	EXPECT_TRUE(map_was_good(&map, begun));

	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_ZEROES, 0));
	EXPECT_FALSE(map_was_good(&map, begun));
	EXPECT_EQ(SIGSEGV, try_write(map.mem, 1));

	/* The second time there is no fault, and the recipe still says that all is not well. */
	faults = map.status->faults;
	begun = map_begin(&map);
	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_ZEROES, 0));
	EXPECT_EQ(faults, map.status->faults);
	EXPECT_FALSE(map_was_good(&map, begun));
}

TEST_F(region, stores_to_scratch_pages_reach_nobody_else)
{
	struct mapping writer = scratch_mapping(self, MEMTUG_MAP_WRITE);
	struct mapping reader = scratch_mapping(self, MEMTUG_MAP_WRITE);

	pattern_fill(writer.mem, AREA, SEED_OWNER, 0);
	ASSERT_EQ(0, region_deregister(self->fd, self->cookie));
	pattern_fill(writer.mem, AREA, SEED_OTHER, 0);
	EXPECT_FALSE(map_was_good(&writer, 0));
	EXPECT_TRUE(map_was_good(&reader, 0));
	EXPECT_EQ(0, writer.status->cleared);
	EXPECT_TRUE(pattern_holds(reader.mem, AREA, SEED_ZEROES, 0));
	EXPECT_TRUE(pattern_holds(memory_fresh(PAGE), PAGE, SEED_ZEROES, 0));
	EXPECT_UNTOUCHED();
}

TEST_F(region, a_peer_outlives_its_owner_and_learns_of_it_with_no_system_call)
{
	struct child owner, peer;
	uint64_t cookie;

	in_child(&owner)
		child_step(&owner, region_make(self->fd, self->kind | RIGHTS_ALL, self->mem, AREA));
	cookie = child_receive(&owner);

	in_child(&peer) {
		struct mapping map = map_make(self->fd, MEMTUG_MAP_SCRATCH, cookie, AREA);
		bool right, good;

		child_send(&peer, pattern_holds(map.mem, AREA, SEED_OWNER, 0));
		allow_only_syscall(NO_SYSCALL);
		do {
			uint64_t begun = map_begin(&map);

			right = pattern_holds(map.mem, AREA, SEED_OWNER, 0);
			good = map_was_good(&map, begun);
		} while (right && good);
		_exit(good || !map.status->revoked);
	}
	EXPECT_TRUE(child_receive(&peer));
	EXPECT_TRUE(child_kill(&owner));
	EXPECT_EQ(0, child_wait(&peer));
}

TEST_F(region, a_reset_clears_the_count_until_the_next_scratch_page)
{
	struct mapping map = scratch_mapping(self, 0);
	uint64_t begun;

	EXPECT_EQ(0, map_reset(self->fd, map.mem));
	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_OWNER, 0));
	ASSERT_EQ(0, region_deregister(self->fd, self->cookie));
	ASSERT_EQ(0, try_read(map.mem));

	EXPECT_EQ(0, map_reset(device_open(), map.start + map.size - 1));
	begun = map_begin(&map);
	EXPECT_LT(0, begun);
	EXPECT_TRUE(map_was_good(&map, begun));
	EXPECT_EQ(0, try_read(map.mem));
	EXPECT_FALSE(map_was_good(&map, begun));
	EXPECT_EQ(1, map.status->revoked);
}

TEST_F(region, only_a_scratch_mapping_can_be_reset)
{
	struct mapping plain = map_make(self->fd, 0, self->cookie, AREA);
	struct mapping gone = scratch_mapping(self, 0);

	map_remove(&gone);
	EXPECT_REFUSED(EINVAL, map_reset(self->fd, gone.mem));
	EXPECT_REFUSED(EINVAL, map_reset(self->fd, plain.mem));
	EXPECT_REFUSED(EINVAL, map_reset(self->fd, self->buf));
	EXPECT_REFUSED(EINVAL, map_reset(self->fd, memory_shared(PAGE)));
	EXPECT_REFUSED(EINVAL, map_reset(self->fd, NULL));
	EXPECT_REFUSED(EINVAL, map_reset(self->fd, to_pointer(KERNEL_ADDRESS)));
}

TEST_HARNESS_MAIN
