// SPDX-License-Identifier: GPL-2.0
/* Pinned regions: which memory can be pinned, with which rights, and which pages stay pinned. */
#include <sys/mount.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;

TEST_F(region, a_hole_is_refused)
{
	char *mem = memory_filled(AREA, SEED_OTHER);

	ASSERT_EQ(0, munmap(mem + AREA - 2 * PAGE, PAGE));
	EXPECT_REFUSED(ENXIO, region_register(self->fd, MEMTUG_REGION_READ, mem, AREA));
	EXPECT_REFUSED(ENXIO, region_register(self->fd, RIGHTS_RW, mem, AREA - 2 * PAGE + 1));
	EXPECT_REFUSED(ENXIO, region_register(self->fd, RIGHTS_RW, NULL, 1));
}

TEST_F(region, kernel_memory_is_refused)
{
	const struct memtug_ioc_iovec iov = { KERNEL_ADDRESS, PAGE };

	EXPECT_REFUSED(ENXIO, register_run(self->fd, register_request(RIGHTS_RW, &iov, 1)));
}

TEST_F(region, a_bad_last_range_releases_the_others)
{
	const struct memtug_ioc_iovec iov[] = {
		range(self->mem, AREA),
		range(self->buf, AREA + 1),
	};

	EXPECT_REFUSED(ENXIO, register_run(self->fd, register_request(RIGHTS_RW, iov, 2)));
}

TEST_F(region, memory_the_owner_cannot_read_is_refused)
{
	char *mem = memory_filled(AREA, SEED_OTHER);

	ASSERT_EQ(0, mprotect(mem + PAGE, PAGE, PROT_NONE));
	EXPECT_REFUSED(ENXIO, region_register(self->fd, MEMTUG_REGION_READ, mem, AREA));
	EXPECT_REFUSED(ENXIO, region_register(self->fd, MEMTUG_REGION_WRITE, mem, AREA));
	ASSERT_EQ(0, mprotect(mem + PAGE, PAGE, PROT_WRITE));
	EXPECT_REFUSED(ENXIO, region_register(self->fd, MEMTUG_REGION_READ, mem, AREA));
}

TEST_F(region, memory_past_the_end_of_a_file_is_refused)
{
	char *mem = memory_of_file(memory_file(PAGE, SEED_OTHER), 2 * PAGE, PROT_READ, MAP_SHARED);

	EXPECT_REFUSED(ENXIO, region_register(self->fd, MEMTUG_REGION_READ, mem, PAGE + 1));
}

TEST_F(region, a_read_only_page_is_pinned_for_reading_alone)
{
	char *mem = memory_filled(AREA, SEED_OTHER);
	uint64_t cookie;

	ASSERT_EQ(0, mprotect(mem + AREA - PAGE, PAGE, PROT_READ));
	EXPECT_REFUSED(EROFS, region_register(self->fd, RIGHTS_RW, mem, AREA));
	EXPECT_REFUSED(EROFS, region_register(self->fd, MEMTUG_REGION_WRITE, mem, AREA));
	cookie = region_make(self->fd, MEMTUG_REGION_READ, mem, AREA);
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OTHER, 0));
}

TEST_F(region, a_sealed_file_is_pinned_for_reading_alone)
{
	int file = memory_file(AREA, SEED_OTHER);
	uint64_t cookie;
	char *mem;

	ASSERT_EQ(0, fcntl(file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
	mem = memory_of_file(file, AREA, PROT_READ, MAP_SHARED);
	EXPECT_REFUSED(EROFS, region_register(self->fd, RIGHTS_RW, mem, AREA));
	cookie = region_make(self->fd, MEMTUG_REGION_READ, mem, AREA);
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OTHER, 0));
}

TEST_F(region, a_device_mapping_is_refused)
{
	char *mem = memory_of_device();

	SKIP_UNLESS(mem, "this process can map no device memory");
	EXPECT_REFUSED(EMEDIUMTYPE, region_register(self->fd, MEMTUG_REGION_READ, mem, PAGE));
}

TEST_F(region, a_mapping_of_a_region_is_refused)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);

	EXPECT_REFUSED(EMEDIUMTYPE, region_register(self->fd, RIGHTS_RW, map.mem, AREA));
	ASSERT_EQ(0, try_write(map.mem, self->mem[0]));
	EXPECT_REFUSED(EMEDIUMTYPE, region_register(self->fd, MEMTUG_REGION_READ, map.mem, 1));
}

TEST_F(region, an_ordinary_file_is_not_pinned_for_writing)
{
	uint64_t cookie;
	char *mem;
	int file;

	NEED_CONTAINERS();
	ASSERT_EQ(0, enter_container(0, CLONE_NEWNS));
	ASSERT_EQ(0, mount("none", "/tmp", "ramfs", 0, NULL));
	file = open("/tmp/file", O_RDWR | O_CREAT, 0600);
	ASSERT_EQ((ssize_t)AREA, write(file, self->mem, AREA));

	mem = memory_of_file(file, AREA, PROT_READ | PROT_WRITE, MAP_SHARED);
	EXPECT_REFUSED(EMEDIUMTYPE, region_register(self->fd, RIGHTS_RW, mem, AREA));
	cookie = region_make(self->fd, MEMTUG_REGION_READ, mem, AREA);
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OWNER, 0));
}

TEST_F(region, a_put_reaches_a_shared_file_and_spares_a_private_one)
{
	int file = memory_file(AREA, SEED_OTHER);
	char *shared = memory_of_file(file, AREA, PROT_READ | PROT_WRITE, MAP_SHARED);
	char *private = memory_of_file(file, AREA, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	uint64_t cookie = region_make(self->fd, RIGHTS_RW, private, AREA);

	ASSERT_EQ(0, region_put(self->fd, cookie, 0, self->buf, AREA));
	EXPECT_TRUE(pattern_holds(private, AREA, SEED_PEER, 0));
	EXPECT_TRUE(pattern_holds(shared, AREA, SEED_OTHER, 0));

	cookie = region_make(self->fd, RIGHTS_RW, shared, AREA);
	ASSERT_EQ(0, region_put(self->fd, cookie, 0, self->mem, AREA));
	ASSERT_EQ((ssize_t)AREA, pread(file, self->buf, AREA, 0));
	EXPECT_TRUE(pattern_holds(self->buf, AREA, SEED_OWNER, 0));
}

TEST_F(region, the_pages_outlast_the_owners_mapping)
{
	struct mapping map = map_make(self->fd, 0, self->cookie, AREA);

	ASSERT_EQ(0, mprotect(self->mem, AREA, PROT_NONE));
	EXPECT_TRUE(region_holds(self->fd, self->cookie, 0, AREA, SEED_OWNER, 0));
	memory_replace(self->mem, AREA, SEED_LATER);
	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_OWNER, 0));

	ASSERT_EQ(0, region_put(self->fd, self->cookie, 0, self->buf, AREA));
	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_PEER, 0));
	EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_LATER, 0));
}

TEST_F(region, the_pages_outlast_truncation_of_their_file)
{
	int file = memory_file(AREA, SEED_OTHER);
	char *mem = memory_of_file(file, AREA, PROT_READ | PROT_WRITE, MAP_SHARED);
	uint64_t cookie = region_make(self->fd, RIGHTS_RW, mem, AREA);

	ASSERT_EQ(0, ftruncate(file, 0));
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OTHER, 0));
	EXPECT_EQ(0, region_put(self->fd, cookie, 0, self->buf, AREA));
	EXPECT_EQ(0, region_deregister(self->fd, cookie));
}

/* Reclaim would drop a page that a put had filled, unless it was marked dirty. */
TEST_F(region, a_put_survives_reclaim_after_deregistration)
{
	int file = memfd_create("sparse", 0);
	uint64_t cookie;
	char *mem;

	ASSERT_EQ(0, ftruncate(file, AREA));
	mem = memory_of_file(file, AREA, PROT_READ | PROT_WRITE, MAP_SHARED);
	cookie = region_make(self->fd, RIGHTS_RW, mem, AREA);
	madvise(mem, AREA, MADV_PAGEOUT);
	ASSERT_EQ(0, region_put(self->fd, cookie, 0, self->buf, AREA));
	ASSERT_EQ(0, region_deregister(self->fd, cookie));
	madvise(mem, AREA, MADV_PAGEOUT);
	EXPECT_TRUE(pattern_holds(mem, AREA, SEED_PEER, 0));
}

TEST_HARNESS_MAIN
