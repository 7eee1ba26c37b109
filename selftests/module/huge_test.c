// SPDX-License-Identifier: GPL-2.0
/*
 * Mappings of huge pages: when they get huge entries, and that those go when the region does. On a
 * kernel with no such entries the same accesses must work through small ones.
 */
#include <pthread.h>

#include "fixture.h"
#include "racer.h"
#include "thp.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

#define NR_THREADS 4
#define NO_THP "the kernel gave no transparent huge page"
#define NEED_PINS(len) SKIP_UNLESS(self->kind || thp_allow_pins(len), "needs to lock more memory")

#define ENTER(phase) ASSERT_TRUE(racer_enter(&racer, RACER_##phase))

static long long huge_faults(int fd)
{
	return file_number("memtug-huge-faults", "/proc/self/fdinfo/%d", fd);
}

/* What @count huge pages should add to that. */
static long long expected_of(const struct mapping *map, int count)
{
	return memory_has_flag(map->start, "hg") ? count : 0;
}

/* Whether loads and stores at both ends of a range of the mapping reach @mem. */
static bool ends_match(const struct mapping *map, char *mem, size_t offset, size_t len)
{
	for (size_t at = offset; at < offset + len; at += len - 1) {
		mem[at]++;
		if (map->mem[at] != mem[at] || try_write(map->mem + at, (char)(mem[at] + 1)) ||
		    map->mem[at] != mem[at])
			return false;
	}
	return true;
}

/* Like a block from malloc(), the region starts and ends in the middle of a huge page. */
TEST_F(region, only_whole_huge_pages_get_huge_entries)
{
	const size_t skip = 3 * PAGE + 16, len = 2 * THP_SIZE, head = THP_SIZE - skip;
	char *mem = thp_reserve(3 * THP_SIZE) + skip;
	long long node = file_number(NULL, "/sys/class/misc/memtug/huge_faults");
	struct mapping map;

	NEED_PINS(len);
	SKIP_UNLESS(thp_replace(mem - skip, 3 * THP_SIZE, true), NO_THP);
	map = map_make(self->fd, MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH,
		       region_make(self->fd, self->kind | RIGHTS_ALL, mem, len), len);
	EXPECT_TRUE(ends_match(&map, mem, head, THP_SIZE));
	EXPECT_TRUE(ends_match(&map, mem, 0, head));
	EXPECT_TRUE(ends_match(&map, mem, head + THP_SIZE, skip));
	EXPECT_TRUE(map_was_good(&map, 0));
	EXPECT_EQ(expected_of(&map, 1), huge_faults(self->fd));
	EXPECT_LE(node + expected_of(&map, 1),
		  file_number(NULL, "/sys/class/misc/memtug/huge_faults"));
}

TEST_F(region, a_fixed_mapping_has_huge_entries_only_if_it_is_aligned_like_the_owners)
{
	char *mem = thp_reserve(2 * THP_SIZE), *place = thp_reserve(3 * THP_SIZE);
	struct memtug_ioc_map request;
	struct mapping map;

	NEED_PINS(2 * THP_SIZE);
	SKIP_UNLESS(thp_replace(mem, 2 * THP_SIZE, true), NO_THP);
	request = map_request(MEMTUG_MAP_WRITE | MEMTUG_MAP_FIXED,
			      region_make(self->fd, self->kind | RIGHTS_ALL, mem, 2 * THP_SIZE), 0,
			      2 * THP_SIZE);
	for (int aligned = 0; aligned < 2; aligned++) {
		request.map_address = to_u64(place + (aligned ? 0 : PAGE));
		ASSERT_EQ(0, map_run(self->fd, request, &map));
		EXPECT_TRUE(ends_match(&map, mem, 0, THP_SIZE));
		EXPECT_TRUE(ends_match(&map, mem, THP_SIZE, THP_SIZE));
		EXPECT_EQ(expected_of(&map, 2 * aligned), huge_faults(self->fd));
		map_remove(&map);
	}
}

TEST_F(region, a_huge_page_with_one_page_replaced_gets_small_entries)
{
	char *mem = thp_reserve(THP_SIZE);
	struct mapping map;

	NEED_PINS(THP_SIZE);
	SKIP_UNLESS(thp_replace(mem, THP_SIZE, true), NO_THP);
	ASSERT_EQ(0, madvise(mem + THP_SIZE - PAGE, PAGE, MADV_DONTNEED));
	mem[THP_SIZE - 1] = 7;
	map = map_make(self->fd, MEMTUG_MAP_WRITE,
		       region_make(self->fd, self->kind | RIGHTS_ALL, mem, THP_SIZE), THP_SIZE);
	EXPECT_TRUE(ends_match(&map, mem, 0, THP_SIZE));
	EXPECT_EQ(0, huge_faults(self->fd));
}

TEST_F(region, a_read_only_mapping_of_a_huge_page_stays_so)
{
	char *mem = thp_reserve(THP_SIZE);
	struct mapping map;

	NEED_PINS(THP_SIZE);
	SKIP_UNLESS(thp_replace(mem, THP_SIZE, true), NO_THP);
	map = map_make(self->fd, 0, region_make(self->fd, self->kind | RIGHTS_ALL, mem, THP_SIZE),
		       THP_SIZE);
	EXPECT_EQ(1, map.mem[PAGE - 1]);
	EXPECT_EQ(expected_of(&map, 1), huge_faults(self->fd));
	EXPECT_EQ(SIGSEGV, try_write(map.mem, 1));
	EXPECT_EQ(-1, mprotect(map.start, map.size, PROT_READ | PROT_WRITE));
	/* The kernel must not take the page for the holder's own. */
	EXPECT_EQ(0, memory_smaps(map.start, "Rss"));
	EXPECT_EQ(-EMEDIUMTYPE, region_register(self->fd, MEMTUG_REGION_READ, map.mem, PAGE));
}

/* A store cancels MADV_FREE, so the owner's page must know of it. */
TEST_F(region, a_store_through_a_huge_entry_survives_reclaim)
{
	char *mem = thp_reserve(THP_SIZE);
	struct mapping map;

	NEED_PINS(THP_SIZE);
	SKIP_UNLESS(thp_replace(mem, THP_SIZE, true), NO_THP);
	map = map_make(self->fd, MEMTUG_MAP_WRITE,
		       region_make(self->fd, self->kind | RIGHTS_ALL, mem, THP_SIZE), THP_SIZE);
	ASSERT_EQ(0, try_write(map.mem, 5));
	ASSERT_EQ(0, madvise(mem, THP_SIZE, MADV_FREE));
	ASSERT_EQ(0, try_write(map.mem, 6));
	EXPECT_LE(expected_of(&map, 1), huge_faults(self->fd));
	ASSERT_EQ(0, madvise(mem, THP_SIZE, MADV_PAGEOUT));
	EXPECT_EQ(6, mem[0]);
}

struct toucher {
	pthread_t thread;
	pthread_barrier_t *start;
	char *byte;
};

static void *touch(void *arg)
{
	struct toucher *toucher = arg;

	pthread_barrier_wait(toucher->start);
	++*toucher->byte;
	return NULL;
}

/* While the owner's protection changes, some threads want a huge entry and some a page table. */
TEST_F(region, threads_fault_on_one_huge_page_at_once)
{
	char *mem = thp_reserve(THP_SIZE);
	struct toucher touchers[NR_THREADS];
	const unsigned int rounds = scaled(40);
	pthread_barrier_t start;
	uint64_t cookie;

	NEED_PINS(THP_SIZE);
	SKIP_UNLESS(thp_replace(mem, THP_SIZE, true), NO_THP);
	cookie = region_make(self->fd, self->kind | RIGHTS_ALL, mem, THP_SIZE);
	pthread_barrier_init(&start, NULL, NR_THREADS + 1);
	for (unsigned int round = 0; round < rounds; round++) {
		struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, cookie, THP_SIZE);

		for (int i = 0; i < NR_THREADS; i++) {
			touchers[i] = (struct toucher){ .start = &start,
							.byte = map.mem + i * PAGE };
			ASSERT_EQ(0,
				  pthread_create(&touchers[i].thread, NULL, touch, &touchers[i]));
		}
		pthread_barrier_wait(&start);
		mprotect(mem, THP_SIZE, PROT_READ | PROT_WRITE | (round % 2 ? 0 : PROT_EXEC));
		for (int i = 0; i < NR_THREADS; i++)
			pthread_join(touchers[i].thread, NULL);
		map_remove(&map);
	}
	for (int i = 0; i < NR_THREADS; i++)
		EXPECT_EQ((char)rounds, mem[i * PAGE]);
}

static struct racer racer;

/* Offer a huge page, and leave the racer busy with it and ready to lose it. */
static uint64_t offer_to_racer(struct __test_metadata *_metadata, FIXTURE_DATA(region) *self)
{
	uint64_t cookie;

	ENTER(PAUSED);
	if (!thp_replace(racer.mem, THP_SIZE, true))
		die(NO_THP);
	cookie = region_make(self->fd, self->kind | RIGHTS_ALL, racer.mem, THP_SIZE);
	racer_hold(&racer, cookie);
	ASSERT_TRUE(racer_advance(&racer));
	ASSERT_NE(0, racer_huge_faults(&racer));
	ENTER(UNSETTLED);
	return cookie;
}

static void start_racer(struct __test_metadata *_metadata, FIXTURE_DATA(region) *self,
			racer_action *action)
{
	NEED_PINS(THP_SIZE);
	SKIP_UNLESS(thp_replace(thp_reserve(THP_SIZE), THP_SIZE, true), NO_THP);
	racer_start(&racer, thp_reserve(THP_SIZE), THP_SIZE, action);
}

static void race_deregistration(struct __test_metadata *_metadata, FIXTURE_DATA(region) *self,
				racer_action *action)
{
	start_racer(_metadata, self, action);
	for (unsigned int round = 0; round < scaled(6); round++) {
		ASSERT_EQ(0, region_deregister(self->fd, offer_to_racer(_metadata, self)));
		racer_spoil(&racer, racer.mem);
		ENTER(SHUT_OUT);
		ASSERT_EQ(0, racer_count_answers(&racer, racer.mem, 1));
	}
	EXPECT_TRUE(child_kill(&racer.child));
}

TEST_F(region, deregistration_races_with_the_use_of_a_huge_page)
{
	race_deregistration(_metadata, self, NULL);
}

TEST_F(region, deregistration_races_with_the_holders_own_changes)
{
	race_deregistration(_metadata, self, racer_disturb_mapping);
}

TEST_F(region, exit_and_exec_race_with_the_use_of_a_huge_page)
{
	start_racer(_metadata, self, NULL);
	for (unsigned int round = 0; round < 2 * scaled(2); round++) {
		struct child owner;
		uint64_t cookie;

		in_child(&owner) {
			child_send(&owner, offer_to_racer(_metadata, self));
			if (round % 2)
				child_exec_idle(&owner, self->fd);
		}
		cookie = child_receive(&owner);
		if (round % 2)
			child_receive(&owner);
		else
			EXPECT_EQ(0, child_wait(&owner));
		/* If the racer was in a look-up just then, its mapping follows a little later. */
		ASSERT_TRUE(eventually(device_info(self->fd).user_regions == 1));
		EXPECT_EQ(-ENOENT, region_query(self->fd, cookie, NULL));
		ENTER(SHUT_OUT);
		if (round % 2)
			EXPECT_TRUE(child_kill(&owner));
	}
	EXPECT_TRUE(child_kill(&racer.child));
}

TEST_HARNESS_MAIN
