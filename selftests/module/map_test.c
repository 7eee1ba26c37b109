// SPDX-License-Identifier: GPL-2.0
/* MEMTUG_IOC_MAP: where a mapping lies, what it reaches, and what its holder cannot do with it. */
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

static int map_at(FIXTURE_DATA(region) *self, uint32_t flags, uint64_t address,
		  struct mapping *mapping)
{
	struct memtug_ioc_map request = map_request(flags, self->cookie, 0, AREA);

	request.map_address = address;
	return map_run(self->fd, request, mapping);
}

TEST_F(region, another_process_shares_the_owners_memory)
{
	struct child peer;

	in_child(&peer) {
		int fd = device_open();
		struct mapping map = map_make(fd, MEMTUG_MAP_WRITE, self->cookie, AREA);

		close(fd);
		close(self->fd);
		EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_OWNER, 0));
		child_step(&peer, 0);
		EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_LATER, 0));
		pattern_fill(map.mem, AREA, SEED_PEER, 0);
	}
	child_receive(&peer);
	pattern_fill(self->mem, AREA, SEED_LATER, 0);
	child_send(&peer, 0);
	EXPECT_EQ(0, child_wait(&peer));
	EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_PEER, 0));
}

TEST_F(region, atomics_of_the_owner_and_a_peer_lose_no_update)
{
	uint64_t *word = (uint64_t *)self->mem;
	const unsigned int count = 100000;
	struct child peer;

	*word = 0;
	in_child(&peer) {
		word = (uint64_t *)map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA).mem;
		child_send(&peer, 0);
		for (unsigned int i = 0; i < count; i++)
			__atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
	}
	child_receive(&peer);
	for (unsigned int i = 0; i < count; i++)
		__atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
	EXPECT_EQ(0, child_wait(&peer));
	EXPECT_EQ(2 * count, *word);
}

TEST_F(region, a_mapping_is_the_pages_that_hold_its_bytes)
{
	uint64_t cookie = region_make(self->fd, self->kind | RIGHTS_ALL, self->mem + 100, 6 * PAGE);
	struct mapping map;

	ASSERT_EQ(0, map_run(self->fd, map_request(0, cookie, 2 * PAGE - 101, PAGE + 2), &map));
	EXPECT_EQ(0, to_u64(map.start) % PAGE);
	EXPECT_EQ(3 * PAGE, map.size);
	EXPECT_EQ(map.start + PAGE - 1, map.mem);
	EXPECT_EQ(NULL, map.status);
	EXPECT_TRUE(pattern_holds(map.start, 3 * PAGE, SEED_OWNER, PAGE));
	EXPECT_EQ((long long)map.size, memory_smaps(map.start, "Size"));

	EXPECT_TRUE(usage_is(self->fd, 2, 1, CHARGE(AREA + 7 * PAGE)));
	map_remove(&map);
	EXPECT_TRUE(eventually(usage_is(self->fd, 2, 0, CHARGE(AREA + 7 * PAGE))));
}

TEST_F(region, a_mapping_joins_only_pinned_ranges_and_only_at_page_boundaries)
{
	const struct memtug_ioc_iovec iov[] = {
		range(self->mem + 4 * PAGE + 10, PAGE - 10),
		range(self->buf, PAGE + 5),
		range(self->mem, PAGE),
		range(self->mem + 2 * PAGE + 1, 10),
	};
	int64_t cookie = register_run(self->fd, register_request(self->kind | RIGHTS_ALL, iov, 4));
	struct mapping map;

	if (self->kind == MEMTUG_REGION_LIVE) {
		EXPECT_REFUSED(EXDEV, map_try(self->fd, 0, cookie, 0, 2 * PAGE - 5));
	} else {
		ASSERT_EQ(0, map_run(self->fd, map_request(0, cookie, 0, 2 * PAGE - 5), &map));
		EXPECT_TRUE(pattern_holds(map.mem, PAGE - 10, SEED_OWNER, 4 * PAGE + 10));
		EXPECT_TRUE(pattern_holds(map.mem + PAGE - 10, PAGE + 5, SEED_PEER, 0));
	}
	ASSERT_EQ(0, map_run(self->fd, map_request(0, cookie, 3 * PAGE - 5, 10), &map));
	EXPECT_TRUE(pattern_holds(map.mem, 10, SEED_OWNER, 2 * PAGE + 1));

	EXPECT_REFUSED(EXDEV, map_try(self->fd, 0, cookie, 2 * PAGE - 6, 2));
	EXPECT_REFUSED(EXDEV, map_try(self->fd, 0, cookie, 3 * PAGE - 6, 2));
}

TEST_F(region, bad_bounds_are_refused)
{
	EXPECT_REFUSED(EINVAL, map_try(self->fd, 0, self->cookie, 0, 0));
	EXPECT_REFUSED(ERANGE, map_try(self->fd, 0, self->cookie, 0, AREA + 1));
	EXPECT_REFUSED(ERANGE, map_try(self->fd, 0, self->cookie, AREA, 1));
	EXPECT_REFUSED(ERANGE, map_try(self->fd, 0, self->cookie, 0, UINT64_MAX));
	EXPECT_REFUSED(EOVERFLOW, map_try(self->fd, 0, self->cookie, 1, UINT64_MAX));
}

TEST_F(region, a_hint_is_taken_only_if_the_place_is_free)
{
	char *place = memory_fresh(AREA);
	struct mapping map;

	ASSERT_EQ(0, map_at(self, 0, to_u64(self->buf), &map));
	EXPECT_NE(self->buf, map.start);
	EXPECT_UNTOUCHED();
	ASSERT_EQ(0, munmap(place, AREA));
	ASSERT_EQ(0, map_at(self, 0, to_u64(place), &map));
	EXPECT_EQ(place, map.start);
}

TEST_F(region, a_fixed_mapping_replaces_what_was_there)
{
	struct mapping map;

	/* The second time it replaces a mapping of the module's own. */
	for (int i = 0; i < 2; i++) {
		ASSERT_EQ(0, map_at(self, MEMTUG_MAP_FIXED, to_u64(self->buf), &map));
		EXPECT_EQ(self->buf, map.start);
		EXPECT_TRUE(pattern_holds(self->buf, AREA, SEED_OWNER, 0));
	}
	EXPECT_TRUE(eventually(usage_is(self->fd, 1, 1, CHARGE(AREA))));
}

TEST_F(region, unusable_addresses_are_refused)
{
	EXPECT_REFUSED(EINVAL, map_at(self, 0, to_u64(self->buf + 1), NULL));
	EXPECT_REFUSED(EINVAL, map_at(self, MEMTUG_MAP_FIXED, to_u64(self->buf + 1), NULL));
	EXPECT_REFUSED(EINVAL, map_at(self, MEMTUG_MAP_FIXED, 0, NULL));
	EXPECT_REFUSED(EINVAL, map_at(self, MEMTUG_MAP_FIXED, KERNEL_ADDRESS, NULL));
}

TEST_F(region, a_refused_fixed_mapping_replaces_nothing)
{
	struct memtug_ioc_map request = map_request(MEMTUG_MAP_FIXED, self->cookie, 1, AREA);

	request.map_address = to_u64(self->buf);
	EXPECT_REFUSED(ERANGE, map_run(self->fd, request, NULL));
}

TEST_F(region, a_mapping_needs_address_space)
{
	const struct rlimit full = { PAGE, PAGE };

	ASSERT_EQ(0, setrlimit(RLIMIT_AS, &full));
	EXPECT_REFUSED(ENOMEM, map_try(self->fd, 0, self->cookie, 0, AREA));
}

TEST_F(region, a_read_only_mapping_cannot_be_made_writable)
{
	struct mapping map = map_make(self->fd, 0, self->cookie, AREA);
	int memory = open("/proc/self/mem", O_RDWR);

	EXPECT_EQ(SIGSEGV, try_write(map.mem, 0));
	EXPECT_EQ(-1, mprotect(map.start, map.size, PROT_READ | PROT_WRITE));
	EXPECT_EQ(EACCES, errno);
	EXPECT_EQ(0, try_read(map.mem));
	EXPECT_EQ(SIGSEGV, try_write(map.mem, 0));
	EXPECT_EQ(-EFAULT, region_get(self->fd, self->cookie, 1, map.mem, 8));
	ASSERT_LE(0, memory);
	EXPECT_EQ(-1, pwrite(memory, self->buf, 8, (off_t)to_u64(map.mem)));
	EXPECT_UNTOUCHED();
}

TEST_F(region, a_mapping_can_drop_its_rights_and_take_them_back_but_never_execute)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);

	ASSERT_EQ(0, try_write(map.mem, 0));
	EXPECT_EQ(-1, mprotect(map.start, map.size, PROT_READ | PROT_EXEC));
	ASSERT_EQ(0, mprotect(map.start, map.size, PROT_NONE));
	EXPECT_EQ(SIGSEGV, try_read(map.mem));
	ASSERT_EQ(0, mprotect(map.start, map.size, PROT_READ | PROT_WRITE));
	pattern_fill(map.mem, AREA, SEED_PEER, 0);
	EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_PEER, 0));
}

/* After what its holder tried, the mapping must still work, and still be revoked. */
#define EXPECT_WHOLE_AND_REVOCABLE(map)                                     \
	do {                                                                \
		EXPECT_TRUE(pattern_holds((map).mem, AREA, SEED_OWNER, 0)); \
		EXPECT_EQ(0, region_deregister(self->fd, self->cookie));    \
		for (size_t at = 0; at < AREA; at += PAGE)                  \
			EXPECT_EQ(SIGBUS, try_read((map).mem + at));        \
	} while (0)

TEST_F(region, a_mapping_cannot_be_split)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);

	ASSERT_EQ(0, try_read(map.mem));
	EXPECT_EQ(-1, munmap(map.start, PAGE));
	EXPECT_EQ(-1, munmap(map.start + PAGE, PAGE));
	EXPECT_EQ(-1, mprotect(map.start + PAGE, PAGE, PROT_READ));
	EXPECT_EQ(MAP_FAILED, mremap(map.start, AREA, PAGE, 0));
	EXPECT_EQ(MAP_FAILED, mmap(map.start + PAGE, PAGE, PROT_READ,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	EXPECT_WHOLE_AND_REVOCABLE(map);
}

TEST_F(region, a_mapping_cannot_be_moved_grown_or_duplicated)
{
	struct mapping map = map_make(self->fd, 0, self->cookie, AREA);

	ASSERT_EQ(0, try_read(map.mem));
	EXPECT_EQ(MAP_FAILED,
		  mremap(map.start, AREA, AREA, MREMAP_MAYMOVE | MREMAP_FIXED, self->buf));
	EXPECT_EQ(MAP_FAILED,
		  mremap(map.start, AREA, AREA, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL));
	EXPECT_EQ(MAP_FAILED, mremap(map.start, AREA, 2 * AREA, MREMAP_MAYMOVE));
	EXPECT_EQ(MAP_FAILED, mremap(map.start, 0, AREA, MREMAP_MAYMOVE));
	EXPECT_WHOLE_AND_REVOCABLE(map);
}

/* The kernel unmaps the old pages before it asks the driver, so the mapping may be lost. */
TEST_F(region, a_mapping_cannot_be_pointed_at_other_pages)
{
	struct mapping map = map_make(self->fd, 0, self->cookie, PAGE);

	EXPECT_EQ(-1, remap_file_pages(map.start, PAGE, 0, 1, 0));
	EXPECT_TRUE(try_read(map.mem) || pattern_holds(map.mem, PAGE, SEED_OWNER, 0));
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_NE(0, try_read(map.mem));
}

TEST_F(region, the_file_behind_a_mapping_cannot_be_mapped_again)
{
	struct mapping map = map_make(self->fd, 0, self->cookie, AREA);
	char path[80];
	int file = -1;

	NEED_ROOT();
	snprintf(path, sizeof(path), "/proc/self/map_files/%lx-%lx", (unsigned long)map.start,
		 (unsigned long)(map.start + map.size));
	as_root()
		file = open(path, O_RDONLY);
	EXPECT_EQ(MAP_FAILED, mmap(NULL, PAGE, PROT_READ, MAP_SHARED, file, 0));
	EXPECT_WHOLE_AND_REVOCABLE(map);
}

TEST_F(region, a_forked_child_does_not_inherit_a_mapping)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);
	struct child child;

	ASSERT_EQ(0, try_read(map.mem));
	EXPECT_EQ(-1, madvise(map.start, map.size, MADV_DOFORK));
	in_child(&child)
		EXPECT_EQ(SIGSEGV, try_read(map.mem));
	EXPECT_EQ(0, child_wait(&child));
	EXPECT_WHOLE_AND_REVOCABLE(map);
}

TEST_F(region, advice_on_a_mapping_does_not_harm_the_owner)
{
	static const int advice[] = { MADV_DONTNEED, MADV_REMOVE,   MADV_FREE,
				      MADV_PAGEOUT,  MADV_HUGEPAGE, MADV_POPULATE_WRITE };
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);

	for (size_t i = 0; i < ARRAY_SIZE(advice); i++) {
		madvise(map.start, map.size, advice[i]);
		EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_OWNER, 0));
	}
	EXPECT_UNTOUCHED();
	EXPECT_WHOLE_AND_REVOCABLE(map);
}

TEST_F(region, a_core_dump_omits_a_mapping)
{
	struct mapping map = map_make(self->fd, 0, self->cookie, AREA);

	EXPECT_EQ(-1, madvise(map.start, map.size, MADV_DODUMP));
	EXPECT_TRUE(memory_has_flag(map.start, "dd"));
}

/* A pin through the mapping would outlive its revocation. */
TEST_F(region, the_kernel_cannot_pin_a_mapping)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);
	struct iovec local = { self->buf, 8 }, remote = { map.mem, 8 };
	int ends[2];

	ASSERT_EQ(0, try_read(map.mem));
	ASSERT_EQ(0, pipe(ends));
	EXPECT_EQ(-1, vmsplice(ends[1], &remote, 1, 0));
	EXPECT_EQ(-1, process_vm_readv(getpid(), &local, 1, &remote, 1, 0));
	EXPECT_EQ(-1, syscall(SYS_futex, map.mem, FUTEX_WAKE, 1, NULL, NULL, 0));
	EXPECT_EQ(EFAULT, errno);
	EXPECT_EQ(8, write(ends[1], map.mem, 8));
}

TEST_F(region, a_revoked_mapping_raises_sigbus_and_spares_the_owner)
{
	struct mapping used = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);
	struct mapping unused = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);
	uint64_t other = region_make(self->fd, self->kind | RIGHTS_ALL, self->mem, AREA);
	struct mapping bystander = map_make(self->fd, 0, other, AREA);

	pattern_fill(used.mem, AREA, SEED_OWNER, 0);
	EXPECT_WHOLE_AND_REVOCABLE(used);
	EXPECT_EQ(SIGBUS, try_write(used.mem, 0));
	EXPECT_EQ(SIGBUS, try_write(unused.mem, 0));
	EXPECT_REFUSED(EFAULT, region_get(self->fd, other, 1, used.mem, 8));
	EXPECT_REFUSED(ENOENT, map_try(self->fd, 0, self->cookie, 0, AREA));
	EXPECT_TRUE(pattern_holds(bystander.mem, AREA, SEED_OWNER, 0));
}

TEST_F(region, a_query_finds_the_mapping_around_an_address)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_SCRATCH, self->cookie, AREA);
	struct memtug_ioc_map_query query = { .size = sizeof(query), .address = to_u64(self->mem) };

	EXPECT_EQ(-EINVAL, device_call(self->fd, MEMTUG_IOC_MAP_QUERY, &query));
	ASSERT_EQ(0, region_deregister(self->fd, self->cookie));
	query.address = to_u64(map.start + map.size - 1);
	ASSERT_EQ(0, device_call(self->fd, MEMTUG_IOC_MAP_QUERY, &query));
	EXPECT_EQ(to_u64(map.start), query.map_address);
	EXPECT_EQ(map.size, query.map_length);
	map_remove(&map);
	EXPECT_EQ(-EINVAL, device_call(self->fd, MEMTUG_IOC_MAP_QUERY, &query));
}

TEST_HARNESS_MAIN
