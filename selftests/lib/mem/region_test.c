// SPDX-License-Identifier: GPL-2.0
/* Registering and withdrawing regions, and their keys. */
#include <fcntl.h>

#include "harness.h"

FIXTURE(region)
{
	struct node *owner;
	struct node *initiator;
	struct memtug_region *region;
	size_t page;
};

FIXTURE_SETUP(region)
{
	test_begin();
	self->owner = node_open("max_regions=3000");
	self->initiator = node_open("");
	self->page = page_size();
}

CHECKED_TEARDOWN(region)

static int enrol(FIXTURE_DATA(region) *self, const void *address, uint64_t length,
		 unsigned int access)
{
	self->region = NULL;
	return memtug_region_register(self->owner->endpoint, (void *)address, length, access,
				      &self->region);
}

static struct memtug_remote *reach(struct node *from, struct node *owner,
				   const struct memtug_region *region)
{
	struct target target = { .owner = owner, .key = key_of(region) };

	return target_open(from, &target);
}

/* Whether a get of the whole region finds @expected. */
static bool region_holds(FIXTURE_DATA(region) *self, struct memtug_region *region,
			 const void *expected)
{
	struct memtug_remote *remote = reach(self->initiator, self->owner, region);
	struct target target = { .model = (void *)expected };
	int result = target_get(remote, &target, 0, memtug_remote_length(remote));

	memtug_remote_close(remote);
	return !result;
}

TEST_F(region, bad_arguments_get_specific_errors_and_leave_nothing)
{
	char *pages = map_pages(4 * self->page, PROT_READ | PROT_WRITE);
	struct resources before;

	ASSERT_EQ(0, enrol(self, scratch(1), 1, READ_WRITE));
	before = resources_count();
	EXPECT_EQ(-EINVAL, enrol(self, pages, 0, READ_WRITE));
	EXPECT_EQ(-EINVAL, enrol(self, pages, 1, 0));
	EXPECT_EQ(-EINVAL, enrol(self, pages, 1, READ_WRITE | 4));
	EXPECT_EQ(-EOVERFLOW, enrol(self, pages, UINT64_MAX, READ_WRITE));
	EXPECT_EQ(-EOVERFLOW, enrol(self, (void *)-8L, 9, READ_WRITE));
	EXPECT_EQ(-EFAULT, enrol(self, (void *)-8L, 4, MEMTUG_ACCESS_READ));
	EXPECT_EQ(-EFAULT, enrol(self, (void *)-65536L, 4, MEMTUG_ACCESS_READ));

	SYS(munmap(pages + 2 * self->page, self->page));
	EXPECT_EQ(-EFAULT, enrol(self, pages, 4 * self->page, MEMTUG_ACCESS_READ));
	EXPECT_EQ(-EFAULT, enrol(self, pages + 1, 2 * self->page, READ_WRITE));
	EXPECT_EQ(-EFAULT, enrol(self, pages, UINT64_C(1) << 62, READ_WRITE));
	SYS(mprotect(pages + self->page, self->page, PROT_READ));
	EXPECT_EQ(-EFAULT, enrol(self, pages, self->page + 1, MEMTUG_ACCESS_WRITE));
	SYS(mprotect(pages + self->page, self->page, PROT_NONE));
	EXPECT_EQ(-EFAULT, enrol(self, pages, self->page + 1, MEMTUG_ACCESS_READ));
	EXPECT_NULL(self->region);
	EXPECT_TRUE(resources_unchanged(&before));
	EXPECT_EQ(0, enrol(self, pages, self->page, READ_WRITE));
}

TEST_F(region, allocator_memory_is_checked_like_any_other)
{
	void *block;

	ASSERT_EQ(0, memtug_memory_alloc(self->owner->endpoint, self->page, NULL, &block));
	SYS(mprotect(block, self->page, PROT_READ));
	EXPECT_EQ(-EFAULT, enrol(self, block, 1, READ_WRITE));
}

TEST_F(region, a_range_past_the_end_of_a_file_is_an_error_and_no_signal)
{
	int fd = memfd_create("short", 0);
	void *pages = mmap(NULL, 2 * self->page, PROT_READ, MAP_SHARED, fd, 0);

	SYS(ftruncate(fd, self->page));
	EXPECT_EQ(-EFAULT, enrol(self, pages, 2 * self->page, MEMTUG_ACCESS_READ));
	munmap(pages, 2 * self->page);
	close(fd);
}

/* These are not faulted in, so other means have to find what is wrong with them. */
TEST_F(region, a_long_range_is_checked_all_along)
{
	char *pages = map_pages(16 * MIB, PROT_READ | PROT_WRITE);
	int fd = memfd_create("short", 0);

	SYS(mprotect(pages + 2 * MIB, self->page, PROT_READ));
	EXPECT_EQ(-EFAULT, enrol(self, pages, 4 * MIB, READ_WRITE));
	EXPECT_EQ(0, enrol(self, pages + 1, 4 * MIB, MEMTUG_ACCESS_READ));
	EXPECT_EQ(0, enrol(self, pages, 2 * MIB, READ_WRITE));
	SYS(mprotect(pages + 6 * MIB, self->page, PROT_NONE));
	EXPECT_EQ(-EFAULT, enrol(self, pages + 4 * MIB, 4 * MIB, MEMTUG_ACCESS_READ));
	SYS(munmap(pages + 10 * MIB, self->page));
	EXPECT_EQ(-EFAULT, enrol(self, pages + 8 * MIB, 4 * MIB, MEMTUG_ACCESS_READ));

	SYS(ftruncate(fd, MIB));
	SYS(mmap(pages + 12 * MIB, 2 * MIB, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0));
	EXPECT_EQ(-EFAULT, enrol(self, pages + 12 * MIB, 4 * MIB, MEMTUG_ACCESS_READ));
	munmap(pages + 12 * MIB, 2 * MIB);
	close(fd);
}

TEST_F(region, any_memory_will_do)
{
	static const char constant[] = "read-only data of the program's file";
	static unsigned char data[] = "writable data of the program's file";
	char stack[] = "on the stack";
	void *untouched = map_pages(MIB, PROT_READ | PROT_WRITE);
	unsigned char resident = 0;

	ASSERT_EQ(0, enrol(self, constant, sizeof(constant), MEMTUG_ACCESS_READ));
	EXPECT_TRUE(region_holds(self, self->region, constant));
	ASSERT_EQ(0, enrol(self, data, sizeof(data), READ_WRITE));
	EXPECT_TRUE(region_holds(self, self->region, data));
	ASSERT_EQ(0, enrol(self, stack, sizeof(stack), READ_WRITE));
	EXPECT_TRUE(region_holds(self, self->region, stack));
	ASSERT_EQ(0, enrol(self, self->owner->last_log, 100, READ_WRITE));
	EXPECT_TRUE(region_holds(self, self->region, self->owner->last_log));

	ASSERT_EQ(0, enrol(self, untouched, MIB, MEMTUG_ACCESS_READ));
	SYS(mincore((char *)untouched + MIB / 2, 1, &resident));
	/* Linux before 5.14 cannot be asked to fault pages in. */
	EXPECT_TRUE((resident & 1) || madvise(untouched, 0, MADV_POPULATE_READ));
	memcpy(untouched, noise(1), MIB);
	EXPECT_TRUE(region_holds(self, self->region, noise(1)));
}

TEST_F(region, a_shared_file_mapping_takes_puts)
{
	int fd = open(text("%s/file", temporary_directory()), O_RDWR | O_CREAT, 0600);
	unsigned char *pages = mmap(NULL, 64 * KIB, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	SYS(ftruncate(fd, 64 * KIB));
	ASSERT_EQ(0, enrol(self, pages, 64 * KIB, READ_WRITE));
	ASSERT_EQ(0, memtug_put(reach(self->initiator, self->owner, self->region), 0, noise(1),
				64 * KIB, NULL, NULL));
	ASSERT_EQ(0, flush(peer_of(self->initiator, self->owner)));
	memtug_region_deregister(self->region);
	munmap(pages, 64 * KIB);
	pages = scratch(64 * KIB);
	EXPECT_EQ(64 * 1024, read(fd, pages, 64 * KIB));
	EXPECT_TRUE(same(noise(1), pages, 64 * KIB));
	close(fd);
}

/* The kernel can neither pin nor populate such a mapping of the module's. */
TEST_F(region, a_mapping_of_a_peers_region_can_be_registered_in_turn)
{
	struct target *target = target_create(node_spawn(""), FROM_MALLOC, 64 * KIB, READ_WRITE);
	struct memtug_remote *remote = target_open(self->owner, target);
	void *pointer;

	SKIP_IF(module_skip_reason());
	WAIT_UNTIL(memtug_remote_pointer(remote, &pointer) != -EAGAIN);
	ASSERT_EQ(0, memtug_remote_pointer(remote, &pointer));
	ASSERT_EQ(0, enrol(self, pointer, 64 * KIB, READ_WRITE));
	EXPECT_TRUE(region_holds(self, self->region, target->model));
	memtug_region_deregister(self->region);
}

TEST_F(region, overlapping_regions_are_independent)
{
	unsigned char *bytes = noise_copy(1, 64 * KIB);
	struct memtug_region *whole;

	ASSERT_EQ(0, enrol(self, bytes, 64 * KIB, READ_WRITE));
	whole = self->region;
	ASSERT_EQ(0, enrol(self, bytes, 64 * KIB, READ_WRITE));
	EXPECT_TRUE(region_holds(self, self->region, noise(1)));
	memtug_region_deregister(self->region);
	EXPECT_TRUE(region_holds(self, whole, noise(1)));
	ASSERT_EQ(0, enrol(self, bytes + 5000, 1, MEMTUG_ACCESS_READ));
	memtug_region_deregister(whole);
	EXPECT_TRUE(region_holds(self, self->region, noise(1) + 5000));
}

TEST_F(region, max_regions_is_a_cap_on_those_registered_now)
{
	struct memtug_region **regions = scratch(3000 * sizeof(*regions));
	unsigned char *bytes;

	ASSERT_EQ(0, memtug_memory_alloc(self->owner->endpoint, 4000, NULL, (void **)&bytes));
	memcpy(bytes, noise(1), 4000);
	for (int i = 0; i < 3000; i++) {
		MUST(enrol(self, bytes + i, 16, READ_WRITE));
		regions[i] = self->region;
	}
	EXPECT_EQ(-ENOSPC, enrol(self, bytes, 1, READ_WRITE));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "max_regions"));
	for (int i = 0; i < 3000; i += 111)
		CHECK(region_holds(self, regions[i], noise(1) + i));
	memtug_region_deregister(regions[1500]);
	EXPECT_EQ(0, enrol(self, bytes, 1, READ_WRITE));
}

TEST_F(region, a_key_needs_room)
{
	unsigned char bytes[MEMTUG_KEY_MAX] = {};
	struct blob key;

	ASSERT_EQ(0, enrol(self, scratch(1), 1, READ_WRITE));
	key = key_of(self->region);
	EXPECT_EQ(-ENOBUFS, memtug_region_key(self->region, bytes, key.size - 1));
	EXPECT_TRUE(all_zero(bytes, sizeof(bytes)));
	EXPECT_EQ((int)key.size, memtug_region_key(self->region, bytes, key.size));
	EXPECT_TRUE(same(key.bytes, bytes, sizeof(bytes)));
}

TEST_F(region, registration_succeeds_when_nothing_may_be_pinned)
{
	struct target *target;

	forbid_pins();
	target = target_create(node_spawn(""), FROM_MALLOC, MIB, READ_WRITE);
	target_exercise(self->initiator, target_open(self->initiator, target), target);
}

TEST_HARNESS_MAIN
