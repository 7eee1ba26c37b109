// SPDX-License-Identifier: GPL-2.0
/*
 * Races. Each call must finish or fail cleanly, data that arrives must be right, and the fixture
 * checks that nothing is left. The stock kernels find the races; the debug kernel checks the locks.
 */
#include <pthread.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

#define NR_RACERS 4

/* What the racers of one test share. */
struct race {
	FIXTURE_DATA(region) *self;
	uint64_t cookies[NR_RACERS];
	unsigned long successes;
	bool over;
};

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define COUNT(variable) __atomic_fetch_add(&(variable), 1, __ATOMIC_RELAXED)

static struct race *race_new(FIXTURE_DATA(region) *self)
{
	struct race *race = memory_shared(sizeof(*race));

	race->self = self;
	return race;
}

/* Wait until the racers have succeeded @count more times. */
static bool race_advances(struct race *race, unsigned long count)
{
	unsigned long goal = LOAD(race->successes) + count;

	return eventually(LOAD(race->successes) >= goal);
}

static void *open_register_close(void *arg)
{
	FIXTURE_DATA(region) *self = ((struct race *)arg)->self;
	struct race *race = arg;

	for (unsigned int i = 0;; i++) {
		int fd = device_open();
		uint64_t cookie = region_make(fd, self->kind | RIGHTS_ALL, self->mem, AREA);
		uint64_t rival = __atomic_exchange_n(race->cookies, cookie, __ATOMIC_RELAXED);
		int ret = i % 2 ? region_deregister(fd, rival) : map_try(fd, 0, rival, 0, AREA);

		if (ret && ret != -ENOENT && ret != -EPERM)
			die("a call on another thread's region");
		region_make(self->fd, self->kind | RIGHTS_RW | MEMTUG_REGION_SINGLE_USE, self->mem,
			    1);
		close(fd);
		COUNT(race->successes);
		if (i == 64)
			child_idle();
	}
}

TEST_F(region, open_register_close_and_exit_race_in_many_threads)
{
	struct race *race = race_new(self);

	for (unsigned int round = 0; round < scaled(20); round++) {
		struct child process;

		in_child(&process) {
			pthread_t thread;

			for (int i = 0; i < NR_RACERS; i++)
				ASSERT_EQ(0,
					  pthread_create(&thread, NULL, open_register_close, race));
			child_receive(&process);
		}
		ASSERT_TRUE(race_advances(race, 1 + round % 8 * 8));
		if (round % 2) {
			EXPECT_TRUE(child_kill(&process));
		} else {
			child_send(&process, 0);
			EXPECT_EQ(0, child_wait(&process));
		}
		ASSERT_TRUE(eventually(usage_is(self->fd, 1, 0, CHARGE(AREA))));
	}
}

/* Use a region that holds SEED_OWNER while it lasts, in one of four ways. Returns 0 or -errno. */
static int use_region(FIXTURE_DATA(region) *self, uint64_t cookie, int way)
{
	struct mapping map;
	bool right = true;
	int ret;

	if (way == 0)
		return region_put(self->fd, cookie, 0, self->mem, AREA);
	if (way == 1) {
		ret = region_get(self->fd, cookie, 0, self->buf, AREA);
		return ret || pattern_holds(self->buf, AREA, SEED_OWNER, 0) ? ret : -EILSEQ;
	}
	ret = map_run(self->fd, map_request(MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH, cookie, 0, AREA),
		      &map);
	if (ret)
		return ret;
	if (way == 2)
		memcpy(map.mem, self->mem, AREA);
	else
		right = pattern_holds(map.mem, AREA, SEED_OWNER, 0);
	if (!map_was_good(&map, 0))
		ret = map.status->revoked ? -ENOENT : -ENXIO;
	map_remove(&map);
	return ret || right ? ret : -EILSEQ;
}

/*
 * The owner overwrites its memory the moment that deregistration returns. A peer that read later
 * would report wrong data, and one that wrote later would spoil the new pattern.
 */
TEST_F(region, deregistration_races_with_copies_mapping_and_unmapping)
{
	struct race *race = race_new(self);
	char *mem = memory_fresh(AREA);
	struct child peers[NR_RACERS];

	for (int way = 0; way < NR_RACERS; way++) {
		in_child(&peers[way]) {
			while (!LOAD(race->over)) {
				int ret = use_region(self, LOAD(race->cookies[0]), way);

				ASSERT_TRUE(ret == 0 || ret == -ENOENT)
				TH_LOG("way %d gave %d", way, ret);
				if (ret)
					sched_yield();
				else
					COUNT(race->successes);
			}
		}
	}
	for (unsigned int round = 0; round < scaled(100); round++) {
		pattern_fill(mem, AREA, SEED_OWNER, 0);
		STORE(race->cookies[0], region_make(self->fd, self->kind | RIGHTS_ALL, mem, AREA));
		ASSERT_TRUE(race_advances(race, 2));
		ASSERT_EQ(0, region_deregister(self->fd, race->cookies[0]));
		pattern_fill(mem, AREA, SEED_LATER, 0);
		sched_yield();
		ASSERT_TRUE(pattern_holds(mem, AREA, SEED_LATER, 0));
	}
	STORE(race->over, true);
	for (int way = 0; way < NR_RACERS; way++)
		EXPECT_EQ(0, child_wait(&peers[way]));
}

/* The kernel moves a mapping's entries before it asks the driver, and then moves them back. */
TEST_F(region, deregistration_races_with_attempts_to_move_a_mapping)
{
	const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
	struct race *race = race_new(self);
	struct child holder;

	in_child(&holder) {
		for (;;) {
			struct mapping map = map_make(self->fd, 0, child_step(&holder, 0), AREA);
			char *elsewhere = memory_fresh(AREA);

			while (LOAD(race->cookies[0])) {
				try_read(map.mem);
				ASSERT_EQ(MAP_FAILED,
					  mremap(map.start, AREA, AREA, flags, elsewhere));
				COUNT(race->successes);
			}
			for (size_t at = 0; at < AREA; at += PAGE)
				EXPECT_EQ(SIGBUS, try_read(map.mem + at));
			map_remove(&map);
		}
	}
	child_receive(&holder);
	for (unsigned int round = 0; round < scaled(100); round++) {
		STORE(race->cookies[0],
		      region_make(self->fd, self->kind | RIGHTS_ALL, self->mem, AREA));
		child_send(&holder, race->cookies[0]);
		ASSERT_TRUE(race_advances(race, 1));
		ASSERT_EQ(0, region_deregister(self->fd, race->cookies[0]));
		STORE(race->cookies[0], 0);
		child_receive(&holder);
	}
	EXPECT_TRUE(child_kill(&holder));
}

static void map_everyone_for_ever(struct race *race, int rank, const struct child *parent)
{
	FIXTURE_DATA(region) *self = race->self;
	int fd = device_open();

	STORE(race->cookies[rank], region_make(fd, self->kind | RIGHTS_ALL, self->mem, AREA));
	child_step(parent, 0);
	for (int other = 0; other < NR_RACERS; other++)
		memcpy(map_make(fd, MEMTUG_MAP_WRITE, race->cookies[other], AREA).mem, self->mem,
		       AREA);
	child_send(parent, 0);
	for (unsigned int i = rank;; i++) {
		int ret = use_region(self, race->cookies[i % NR_RACERS], (int)(i / NR_RACERS % 4));

		if (ret && ret != -ENOENT)
			die("a use of a neighbour's region gave %d", ret);
		COUNT(race->successes);
	}
}

/* Returns whether all died of the kill, and of nothing else. */
static bool map_all_to_all_and_kill(FIXTURE_DATA(region) *self)
{
	struct race *race = race_new(self);
	struct child ranks[NR_RACERS];
	bool clean;

	for (int rank = 0; rank < NR_RACERS; rank++) {
		in_child(&ranks[rank])
			map_everyone_for_ever(race, rank, &ranks[rank]);
		child_receive(&ranks[rank]);
	}
	for (int rank = 0; rank < NR_RACERS; rank++)
		child_step(&ranks[rank], 0);
	clean = race_advances(race, 16);
	for (int rank = 0; rank < NR_RACERS; rank++)
		kill(ranks[rank].pid, SIGKILL);
	for (int rank = 0; rank < NR_RACERS; rank++)
		clean &= child_wait(&ranks[rank]) == -SIGKILL;
	return clean;
}

TEST_F(region, everyone_maps_everyone_and_all_are_killed)
{
	for (unsigned int round = 0; round < scaled(8); round++)
		ASSERT_TRUE(map_all_to_all_and_kill(self));
}

TEST_F(region, the_module_unloads_after_all_are_killed)
{
	NEED_NODE();
	SKIP_UNLESS(module_file(), "MEMTUG_TEST_MODULE does not name the module's file");
	ASSERT_TRUE(map_all_to_all_and_kill(self));
	EXPECT_EQ(-EWOULDBLOCK, module_reload(""));
	close(self->fd);
	ASSERT_TRUE(eventually(module_is_idle()));
	ASSERT_EQ(0, module_reload(""));
	EXPECT_EQ(-ENOENT, region_query(device_open(), self->cookie, NULL));
}

TEST_F(region, faults_race_with_migration_compaction_and_reclaim)
{
	struct race *race = race_new(self);
	struct child peers[NR_RACERS];

	for (int way = 0; way < NR_RACERS; way++) {
		in_child(&peers[way]) {
			while (!LOAD(race->over)) {
				ASSERT_EQ(0, use_region(self, self->cookie, way));
				COUNT(race->successes);
			}
		}
	}
	for (unsigned int round = 0; round < scaled(60); round++) {
		memory_migrate(self->mem, AREA, (int)(round % 2));
		if (round % 3 == 0)
			madvise(self->mem, AREA, MADV_PAGEOUT);
		if (round % 20 == 0 && node_is_ours())
			node_compact();
		ASSERT_TRUE(race_advances(race, 2));
	}
	STORE(race->over, true);
	for (int way = 0; way < NR_RACERS; way++)
		EXPECT_EQ(0, child_wait(&peers[way]));
	EXPECT_UNTOUCHED();
}

TEST_HARNESS_MAIN
