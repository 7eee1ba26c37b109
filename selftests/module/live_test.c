// SPDX-License-Identifier: GPL-2.0
/* What only live regions have: holes, whole address spaces, and owners that refuse or stall. */
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "fixture.h"
#include "peer.h"

RUN_ON_LIVE_REGIONS;

#define LIVE_ALL (MEMTUG_REGION_LIVE | RIGHTS_ALL)

static uint64_t whole_space(int fd)
{
	return region_make(fd, LIVE_ALL, NULL, MEMTUG_REGION_WHOLE_SPACE);
}

TEST_F(region, registration_pins_nothing_and_faults_nothing_in)
{
	const struct rlimit none = { 0, 0 };
	char *mem = memory_fresh(1024 * MIB);
	uint64_t cookie;

	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &none));
	cookie = region_make(self->fd, LIVE_ALL, mem, 1024 * MIB);
	EXPECT_EQ(0, memory_smaps(mem, "Rss"));
	EXPECT_EQ(0, region_put(self->fd, cookie, 0, self->buf, AREA));
	EXPECT_TRUE(
		pattern_holds(map_make(self->fd, 0, cookie, 1024 * MIB).mem, AREA, SEED_PEER, 0));
	EXPECT_TRUE(usage_is(self->fd, 2, 1, 0));
	EXPECT_EQ(0, file_number("VmPin", "/proc/self/status"));
	if (node_is_ours())
		EXPECT_TRUE(node_pins_return_to(self->node_pins));
}

TEST_F(region, in_a_whole_address_space_offsets_are_addresses)
{
	static char data[100];
	char stack[100];
	struct child owner;
	struct mapping map;
	uint64_t cookie;
	char *later;

	in_child(&owner) {
		child_step(&owner, whole_space(self->fd));
		pattern_fill(data, sizeof(data), SEED_OTHER, 0);
		pattern_fill(stack, sizeof(stack), SEED_OTHER, 0);
		child_step(&owner, to_u64(memory_filled(AREA, SEED_LATER)));
	}
	cookie = child_receive(&owner);
	later = to_pointer(child_step(&owner, 0));
	EXPECT_TRUE(region_holds(self->fd, cookie, to_u64(data), sizeof(data), SEED_OTHER, 0));
	EXPECT_TRUE(region_holds(self->fd, cookie, to_u64(stack), sizeof(stack), SEED_OTHER, 0));
	ASSERT_EQ(0, map_run(self->fd, map_request(0, cookie, to_u64(later) - PAGE, AREA + PAGE),
			     &map));
	EXPECT_EQ(SIGBUS, try_read(map.mem));
	EXPECT_TRUE(pattern_holds(map.mem + PAGE, AREA, SEED_LATER, 0));
	EXPECT_TRUE(child_kill(&owner));
}

TEST_F(region, a_whole_address_space_does_not_include_the_kernels)
{
	/* The last is the vsyscall page, which the kernel's page look-up treats as the user's. */
	const uint64_t outside[] = { KERNEL_ADDRESS, 1ULL << 63, 0xffffffffff600000ULL };
	uint64_t cookie = whole_space(self->fd);

	EXPECT_REFUSED(ENXIO, region_get(self->fd, cookie, 0, self->buf, 8));
	for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
		EXPECT_REFUSED(ENXIO, region_get(self->fd, cookie, outside[i], self->buf, 8));
		EXPECT_REFUSED(ENXIO, region_put(self->fd, cookie, outside[i], self->buf, 8));
		EXPECT_REFUSED(ENXIO, map_try(self->fd, 0, cookie, outside[i], 8));
	}
	EXPECT_REFUSED(ENXIO, map_try(self->fd, 0, cookie, 0, MEMTUG_REGION_WHOLE_SPACE));
}

TEST_F(region, a_peer_does_not_grow_the_owners_stack)
{
	uint64_t below = to_u64(memory_named("[stack]")) - 16 * PAGE;
	uint64_t cookie = whole_space(self->fd);

	EXPECT_REFUSED(ENXIO, region_put(self->fd, cookie, below, self->buf, 8));
}

TEST_F(region, a_copy_stops_at_a_hole_and_says_how_far_it_got)
{
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_GET, self->cookie, 9,
						   to_u64(self->buf), 6 * PAGE);

	ASSERT_EQ(0, munmap(self->mem + 3 * PAGE, PAGE));
	EXPECT_EQ(-ENXIO, copy_run(self->fd, &copy));
	ASSERT_EQ(3 * PAGE - 9, copy.copied);
	EXPECT_TRUE(pattern_holds(self->buf, copy.copied, SEED_OWNER, 9));
	EXPECT_TRUE(pattern_holds_around(self->buf, AREA, SEED_PEER, 0, copy.copied));
}

TEST_F(region, a_hole_is_a_counted_scratch_page_until_the_owner_fills_it)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH, self->cookie,
				      AREA);
	uint64_t begun;

	for (int with_reset = 0; with_reset < 2; with_reset++) {
		ASSERT_EQ(0, munmap(self->mem + PAGE, PAGE));
		begun = map_begin(&map);
		EXPECT_EQ(0, try_write(map.mem + PAGE, 1));
		EXPECT_FALSE(map_was_good(&map, begun));
		EXPECT_EQ(0, map.status->revoked);
		EXPECT_TRUE(pattern_holds_around(map.mem, AREA, SEED_OWNER, PAGE, PAGE));

		memory_replace(self->mem + PAGE, PAGE, SEED_LATER);
		if (with_reset)
			EXPECT_EQ(0, map_reset(self->fd, map.mem));
		EXPECT_TRUE(with_reset || eventually(map_was_good(&map, map_begin(&map))));
		begun = map_begin(&map);
		EXPECT_TRUE(pattern_holds(map.mem + PAGE, PAGE, SEED_LATER, 0));
		EXPECT_TRUE(map_was_good(&map, begun));
	}
}

TEST_F(region, a_store_to_a_read_only_page_goes_to_a_scratch_page)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH, self->cookie,
				      AREA);

	ASSERT_EQ(0, mprotect(self->mem, PAGE, PROT_READ));
	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_OWNER, 0));
	EXPECT_TRUE(map_was_good(&map, 0));
	pattern_fill(map.mem, PAGE, SEED_PEER, 0);
	EXPECT_FALSE(map_was_good(&map, 0));
	EXPECT_UNTOUCHED();
}

/* A holder's mprotect() must not turn entries that were found for reading into writable ones. */
TEST_F(region, a_holder_cannot_write_a_page_that_the_owner_only_reads)
{
	int file = memory_file(AREA, SEED_OTHER);
	char *mem = memory_of_file(file, AREA, PROT_READ, MAP_SHARED);
	uint64_t cookie = region_make(self->fd, LIVE_ALL, mem, AREA);
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, cookie, AREA);

	EXPECT_TRUE(pattern_holds(map.mem, AREA, SEED_OTHER, 0));
	ASSERT_EQ(0, mprotect(map.start, map.size, PROT_READ));
	ASSERT_EQ(0, mprotect(map.start, map.size, PROT_READ | PROT_WRITE));
	EXPECT_EQ(SIGBUS, try_write(map.mem, 0));
	EXPECT_REFUSED(EROFS, region_put(self->fd, cookie, 0, self->buf, AREA));
	EXPECT_REFUSED(EFAULT, region_get(self->fd, self->cookie, 0, map.mem, AREA));
	EXPECT_TRUE(pattern_holds(mem, AREA, SEED_OTHER, 0));
}

TEST_F(region, device_memory_and_other_mappings_are_out_of_reach)
{
	const char *const places[] = { map_make(self->fd, 0, self->cookie, AREA).mem,
				       memory_of_device() };
	uint64_t cookie = whole_space(self->fd);
	struct mapping map;

	for (size_t i = 0; i < ARRAY_SIZE(places) && places[i]; i++) {
		ASSERT_EQ(0, try_read(places[i]));
		EXPECT_REFUSED(EMEDIUMTYPE,
			       region_get(self->fd, cookie, to_u64(places[i]), self->buf, 8));
		ASSERT_EQ(0, map_run(self->fd, map_request(0, cookie, to_u64(places[i]), 8), &map));
		EXPECT_EQ(SIGBUS, try_read(map.mem));
	}
}

TEST_F(region, a_mapping_laid_over_its_own_region_finds_nothing)
{
	struct memtug_ioc_map request = map_request(MEMTUG_MAP_FIXED, self->cookie, 0, AREA);
	struct mapping map;

	request.map_address = to_u64(self->mem);
	ASSERT_EQ(0, map_run(self->fd, request, &map));
	EXPECT_EQ(SIGBUS, try_read(map.mem));
	map_remove(&map);
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
}

TEST_F(region, the_kernel_can_fault_through_a_mapping)
{
	char *mem = memory_fresh(2 * AREA);
	uint64_t cookie = region_make(self->fd, LIVE_ALL, mem, 2 * AREA);
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, cookie, 2 * AREA);

	EXPECT_EQ((ssize_t)AREA, pread(memory_file(AREA, SEED_OTHER), map.mem, AREA, 0));
	EXPECT_TRUE(pattern_holds(mem, AREA, SEED_OTHER, 0));
	ASSERT_EQ(0, madvise(mem + AREA, AREA, MADV_DONTNEED));
	EXPECT_EQ(0, region_get(self->fd, self->cookie, 0, map.mem + AREA, AREA));
	EXPECT_TRUE(pattern_holds(mem + AREA, AREA, SEED_OWNER, 0));
}

TEST_F(region, a_repeated_transfer_takes_no_fault_and_no_system_call)
{
	struct child peer;

	in_child(&peer) {
		struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH,
					      self->cookie, AREA);
		long faults = 0;

		/* Reclaim or compaction on a busy node may spoil a round. */
		allow_only_syscall(SYS_getrusage);
		for (int round = 0; round < 10 && (!round || faults); round++) {
			faults = faults_taken();
			memcpy(self->buf, map.mem, AREA);
			memcpy(map.mem, self->buf, AREA);
			EXPECT_TRUE(map_was_good(&map, map_begin(&map)));
			faults = faults_taken() - faults;
		}
		EXPECT_EQ(0, faults);
	}
	EXPECT_EQ(0, child_wait(&peer));
}

TEST_F(region, an_owner_that_is_not_dumpable_is_closed_to_copies_and_faults)
{
	uint64_t pinned = region_make(self->fd, RIGHTS_RW, self->buf, AREA);
	struct peer peer;

	peer_start(&peer);
	peer_hold(&peer, self->cookie, AREA);
	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 0));
	EXPECT_REFUSED(ECONNREFUSED, peer_does(&peer, GETS, 0, 1, SEED_OWNER));
	EXPECT_REFUSED(ECONNREFUSED, peer_does(&peer, PUTS, 0, AREA, SEED_PEER));
	EXPECT_REFUSED(ECONNREFUSED, region_to_region(self->fd, pinned, self->cookie, AREA));
	EXPECT_EQ(SIGBUS, peer_does(&peer, LOADS, 0, 1, SEED_OWNER));
	EXPECT_EQ(SIGBUS, peer_does(&peer, STORES, 0, 8, SEED_PEER));
	EXPECT_EQ(0, peer_does(&peer, GETS, 0, 0, SEED_OWNER));
	EXPECT_TRUE(region_holds(self->fd, pinned, 0, AREA, SEED_PEER, 0));

	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 1));
	EXPECT_EQ(0, peer_does(&peer, GETS, 0, AREA, SEED_OWNER));
	EXPECT_EQ(0, peer_does(&peer, LOADS, 0, AREA, SEED_OWNER));

	/* A mapping keeps the pages that it has, but does not follow the owner to new ones. */
	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 0));
	memory_replace(self->mem, AREA, SEED_LATER);
	EXPECT_EQ(SIGBUS, peer_does(&peer, LOADS, 0, 8, SEED_LATER));
}

TEST_F(region, an_owner_that_changes_user_is_closed_to_its_old_user)
{
	struct child owner;
	uint64_t cookie;

	NEED_ROOT();
	SKIP_UNLESS(file_number(NULL, "/proc/sys/fs/suid_dumpable") != 1, "fs.suid_dumpable is 1");
	in_child(&owner) {
		cookie = whole_space(self->fd);
		capabilities_enable(true);
		ASSERT_EQ(0, setuid(user_id(STRANGER)));
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		child_step(&owner, cookie);
	}
	cookie = child_receive(&owner);
	EXPECT_REFUSED(ECONNREFUSED, region_get(self->fd, cookie, to_u64(self->mem), self->buf, 8));
	EXPECT_TRUE(child_kill(&owner));
}

/* Leave the peer asleep in a fault on the memory of this process. Returns the region. */
static uint64_t stick_in_owner(int fd, struct peer *peer, struct stall *stall, enum access access)
{
	uint64_t cookie;

	peer_start(peer);
	stall_start(stall, memory_fresh(AREA), AREA);
	cookie = region_make(fd, LIVE_ALL, stall->mem, AREA);
	peer_hold(peer, cookie, AREA);
	peer_begin(peer, access, 0, AREA,
		   access == GETS || access == LOADS ? SEED_ZEROES : SEED_PEER);
	stall_await(stall);
	return cookie;
}

TEST_F(region, a_peer_waits_for_the_owners_page_and_then_goes_on)
{
	struct stall stall;
	struct peer peer;

	NEED_STALLS();
	for (enum access access = GETS; access <= STORES; access++) {
		stick_in_owner(self->fd, &peer, &stall, access);
		stall_end(&stall);
		EXPECT_EQ(0, peer_finish(&peer));
		EXPECT_TRUE(child_kill(&peer.child));
	}
}

TEST_F(region, a_peer_stuck_on_the_owners_page_does_not_block_the_owner)
{
	struct stall stall;
	struct peer peer;

	NEED_STALLS();
	for (enum access access = GETS; access <= STORES; access++) {
		uint64_t cookie = stick_in_owner(self->fd, &peer, &stall, access);

		memory_replace(self->buf, AREA, SEED_PEER);
		EXPECT_EQ(0, region_deregister(self->fd, cookie));
		stall_end(&stall);
		EXPECT_EQ(access == GETS || access == PUTS ? -ENOENT : SIGBUS, peer_finish(&peer));
		EXPECT_TRUE(pattern_holds(stall.mem, AREA, SEED_ZEROES, 0));
		EXPECT_TRUE(child_kill(&peer.child));
	}
}

TEST_F(region, a_peer_stuck_on_the_owners_page_can_be_killed)
{
	struct stall stall;
	struct peer peer;

	NEED_STALLS();
	for (enum access access = GETS; access <= STORES; access++) {
		stick_in_owner(self->fd, &peer, &stall, access);
		EXPECT_TRUE(child_kill(&peer.child));
	}
}

TEST_F(region, a_peer_stuck_on_the_owners_page_is_freed_by_the_owners_death)
{
	struct child owner;
	struct stall stall;
	struct peer peer;

	NEED_STALLS();
	peer_start(&peer);
	in_child(&owner) {
		stall_start(&stall, memory_fresh(AREA), AREA);
		child_send(&owner, region_make(self->fd, LIVE_ALL, stall.mem, AREA));
		stall_await(&stall);
		child_step(&owner, 0);
	}
	peer_hold(&peer, child_receive(&owner), AREA);
	peer_begin(&peer, GETS, 0, AREA, SEED_ZEROES);
	child_receive(&owner);
	EXPECT_TRUE(child_kill(&owner));
	peer_finish(&peer);
	EXPECT_TRUE(eventually(usage_is(self->fd, 1, 1, 0)));
	EXPECT_EQ(-ENOENT, peer_does(&peer, GETS, 0, 1, SEED_ZEROES));
}

/* The sleeping peer keeps the dead owner's address space, which must not keep its regions. */
TEST_F(region, a_peer_stuck_on_the_owners_page_does_not_keep_its_regions_alive)
{
	struct mapping map;
	struct child owner;
	struct stall stall;
	struct peer peer;
	uint64_t pinned;

	NEED_STALLS();
	peer_start(&peer);
	in_child(&owner) {
		stall_start(&stall, memory_fresh(AREA), AREA);
		stall_send(&stall, &owner);
		child_send(&owner, region_make(self->fd, LIVE_ALL, stall.mem, AREA));
		child_step(&owner, region_make(self->fd, RIGHTS_ALL, self->mem, AREA));
	}
	stall_receive(&stall, &owner);
	peer_hold(&peer, child_receive(&owner), AREA);
	pinned = child_receive(&owner);
	map = map_make(self->fd, 0, pinned, AREA);
	ASSERT_EQ(0, try_read(map.mem));
	peer_begin(&peer, GETS, 0, AREA, SEED_ZEROES);
	stall_await(&stall);

	EXPECT_TRUE(child_kill(&owner));
	EXPECT_REFUSED(ENOENT, region_get(self->fd, pinned, 0, self->buf, AREA));
	EXPECT_TRUE(eventually(usage_is(self->fd, 1, 2, 0)));
	EXPECT_EQ(SIGBUS, try_read(map.mem));
	EXPECT_TRUE(child_kill(&peer.child));
}

TEST_F(region, a_copy_that_wakes_after_deregistration_says_that_the_region_has_ended)
{
	struct stall stall;
	struct peer peer;

	NEED_STALLS();
	EXPECT_EQ(0, region_deregister(self->fd, stick_in_owner(self->fd, &peer, &stall, GETS)));
	ASSERT_EQ(0, mprotect(stall.mem, AREA, PROT_NONE));
	stall_end(&stall);
	EXPECT_EQ(-ENOENT, peer_finish(&peer));
}

TEST_F(region, a_copy_that_wakes_after_deregistration_faults_nothing_in)
{
	struct stall stall;
	struct child peer;

	NEED_STALLS();
	in_child(&peer) {
		stall_start(&stall, memory_fresh(AREA), AREA);
		stall_send(&stall, &peer);
		EXPECT_EQ(-ENOENT, region_put(self->fd, self->cookie, 0, stall.mem, AREA));
	}
	stall_receive(&stall, &peer);
	stall_await(&stall);
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	ASSERT_EQ(0, madvise(self->mem, AREA, MADV_DONTNEED));
	stall_end(&stall);
	EXPECT_EQ(0, child_wait(&peer));
	EXPECT_EQ(0, memory_smaps(self->mem, "Rss"));
}

TEST_F(region, an_owner_busy_with_other_pages_does_not_starve_a_fault)
{
	struct child owner;
	uint64_t cookie;

	in_child(&owner) {
		child_send(&owner, region_make(self->fd, LIVE_ALL, self->mem, AREA));
		for (;;)
			memory_replace(self->mem + PAGE, PAGE, SEED_ZEROES);
	}
	cookie = child_receive(&owner);
	for (unsigned int round = 0; round < scaled(200); round++) {
		struct mapping map = map_make(self->fd, 0, cookie, AREA);

		ASSERT_TRUE(pattern_holds_around(map.mem, AREA, SEED_OWNER, PAGE, PAGE));
		map_remove(&map);
	}
	EXPECT_TRUE(child_kill(&owner));
}

/*
 * The owner gives a page a new generation by replacing it, and then says so. A reader that saw an
 * older one afterwards would be reading a page that the owner has freed.
 */
TEST_F(region, a_mapping_never_shows_a_page_that_the_owner_has_replaced)
{
	uint64_t *published = memory_shared(sizeof(*published)), last = scaled(2000);
	struct child readers[2];

	*(uint64_t *)self->mem = 0;
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		in_child(&readers[i]) {
			const uint64_t *word =
				(void *)map_make(self->fd, 0, self->cookie, AREA).mem;
			uint64_t before = 0, seen = 0;

			for (child_send(&readers[i], 0); before < last;) {
				before = __atomic_load_n(published, __ATOMIC_ACQUIRE);
				seen = __atomic_load_n(word, __ATOMIC_ACQUIRE);
				/* Zero is the next page, before it has been stamped. */
				ASSERT_TRUE(!seen || (seen >= before && seen <= last));
			}
			EXPECT_EQ(last, seen);
		}
		child_receive(&readers[i]);
	}
	for (uint64_t generation = 1; generation <= last; generation++) {
		ASSERT_EQ(0, madvise(self->mem, PAGE, MADV_DONTNEED));
		*(uint64_t *)self->mem = generation;
		__atomic_store_n(published, generation, __ATOMIC_RELEASE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		EXPECT_EQ(0, child_wait(&readers[i]));
}

TEST_HARNESS_MAIN
