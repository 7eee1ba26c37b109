// SPDX-License-Identifier: GPL-2.0
/* What a region is charged, and to whom; RLIMIT_MEMLOCK, the caps and the memory cgroup. */
#include <sys/stat.h>

#include "fixture.h"
#include "thp.h"

RUN_ON_PINNED_REGIONS;

static void limit_memlock(size_t bytes)
{
	const struct rlimit limit = { bytes, bytes };

	if (setrlimit(RLIMIT_MEMLOCK, &limit))
		die("setrlimit");
}

static int64_t pin(FIXTURE_DATA(region) *self, size_t len)
{
	return region_register(self->fd, RIGHTS_RW, self->buf, len);
}

TEST_F(region, each_range_is_charged_for_every_page_it_touches)
{
	const struct memtug_ioc_iovec iov[] = {
		range(self->mem + PAGE - 1, 2),
		range(self->mem + PAGE, 1),
		range(self->mem + 5, 0),
	};
	int64_t cookie = register_run(self->fd, register_request(RIGHTS_RW, iov, ARRAY_SIZE(iov)));

	EXPECT_TRUE(usage_is(self->fd, 2, 0, AREA + 3 * PAGE));
	EXPECT_EQ((AREA + 3 * PAGE) / KIB, (size_t)file_number("VmPin", "/proc/self/status"));
	EXPECT_EQ(0, region_deregister(self->fd, cookie));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, AREA));
	EXPECT_EQ(AREA / KIB, (size_t)file_number("VmPin", "/proc/self/status"));
}

TEST_F(region, pins_stop_exactly_at_rlimit_memlock)
{
	limit_memlock(AREA + 2 * PAGE);
	EXPECT_REFUSED(EDQUOT, pin(self, 2 * PAGE + 1));
	EXPECT_LT(0, pin(self, 2 * PAGE));
	EXPECT_REFUSED(EDQUOT, pin(self, 1));
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_LT(0, pin(self, AREA));
}

TEST_F(region, a_refusal_is_quick_and_faults_nothing_in)
{
	const size_t len = 1024 * MIB;
	char *mem = memory_fresh(len);
	int64_t ret = region_register(self->fd, RIGHTS_RW, mem, len);

	EXPECT_TRUE(ret == -EDQUOT || ret == -ENOSPC);
	EXPECT_EQ(0, memory_smaps(mem, "Rss"));
	ret = region_register(self->fd, RIGHTS_RW, mem, 1ULL << 62);
	EXPECT_TRUE(ret == -EDQUOT || ret == -ENOSPC || ret == -ENXIO);
	EXPECT_TRUE(usage_is(self->fd, 1, 0, AREA));
}

TEST_F(region, rlimit_memlock_counts_all_of_a_users_processes)
{
	struct child other;

	limit_memlock(AREA);
	in_child(&other)
		EXPECT_REFUSED(EDQUOT, region_register(device_open(), RIGHTS_RW, self->buf, 1));
	EXPECT_EQ(0, child_wait(&other));
}

TEST_F(region, one_users_pins_do_not_count_against_another)
{
	NEED_ROOT();
	limit_memlock(AREA);
	become(FRIEND);
	EXPECT_LT(0, pin(self, AREA));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, AREA));
}

TEST_F(region, a_container_does_not_lift_rlimit_memlock)
{
	NEED_CONTAINERS();
	limit_memlock(AREA);
	ASSERT_EQ(0, enter_container(0, 0));
	EXPECT_REFUSED(EDQUOT, pin(self, 1));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, AREA));
}

TEST_F(region, cap_ipc_lock_lifts_rlimit_memlock)
{
	NEED_ROOT();
	limit_memlock(0);
	EXPECT_REFUSED(EDQUOT, pin(self, 1));
	capabilities_enable(true);
	EXPECT_LT(0, pin(self, AREA));
	EXPECT_TRUE(usage_is(self->fd, 2, 0, 2 * AREA));
}

TEST_F(region, the_users_pin_cap_binds_even_with_cap_ipc_lock)
{
	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("max_user_pinned_bytes"), AREA + PAGE));
	EXPECT_EQ(AREA + PAGE, device_info(self->fd).max_user_pinned_bytes);
	capabilities_enable(true);
	EXPECT_REFUSED(ENOSPC, pin(self, PAGE + 1));
	EXPECT_LT(0, pin(self, PAGE));
	become(FRIEND);
	EXPECT_LT(0, pin(self, AREA));
}

TEST_F(region, the_nodes_pin_cap_binds_all_users_together)
{
	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("max_pinned_bytes"), AREA + PAGE));
	EXPECT_EQ(AREA + PAGE, device_info(self->fd).max_pinned_bytes);
	become(FRIEND);
	EXPECT_REFUSED(ENOSPC, pin(self, PAGE + 1));
	EXPECT_LT(0, pin(self, PAGE));
}

TEST_F(region, a_users_regions_are_capped)
{
	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("max_user_regions"), 2));
	EXPECT_LT(0, pin(self, 1));
	EXPECT_REFUSED(EMFILE, pin(self, 1));
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_LT(0, pin(self, 1));
	become(FRIEND);
	EXPECT_LT(0, pin(self, 1));
}

TEST_F(region, the_nodes_regions_are_capped)
{
	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("max_regions"), 2));
	become(FRIEND);
	EXPECT_LT(0, pin(self, 1));
	EXPECT_REFUSED(EMFILE, pin(self, 1));
}

TEST_F(region, a_users_mappings_are_capped)
{
	struct mapping map;

	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("max_user_mappings"), 1));
	map = map_make(self->fd, 0, self->cookie, AREA);
	EXPECT_REFUSED(EMFILE, map_try(self->fd, 0, self->cookie, 0, AREA));
	map_remove(&map);
	EXPECT_TRUE(eventually(!map_try(self->fd, 0, self->cookie, 0, AREA)));
}

TEST_F(region, a_mapping_is_charged_to_its_holder)
{
	uint32_t flags = RIGHTS_ALL | MEMTUG_REGION_GRANT_USER;
	int64_t cookie = region_register_for(self->fd, flags, self->mem, AREA, user_id(FRIEND));

	NEED_ROOT();
	become(FRIEND);
	map_make(self->fd, 0, cookie, AREA);
	EXPECT_TRUE(usage_is(self->fd, 0, 1, 0));
	become(OWNER);
	EXPECT_TRUE(usage_is(self->fd, 2, 0, 2 * AREA));
}

TEST_F(region, lowering_a_cap_spares_what_exists)
{
	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("max_regions"), 0));
	ASSERT_EQ(0, node_set(PARAMETER("max_pinned_bytes"), 0));
	EXPECT_TRUE(region_holds(self->fd, self->cookie, 0, AREA, SEED_OWNER, 0));
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
}

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP CGROUP_ROOT "/memtug-selftest"

static bool cgroup_enter(void)
{
	bool entered = false;

	as_root() {
		file_write(CGROUP_ROOT "/cgroup.subtree_control", "+memory");
		mkdir(CGROUP, 0755);
		entered = !access(CGROUP "/memory.stat", R_OK) &&
			  !file_write(CGROUP "/cgroup.procs", "0");
	}
	return entered;
}

/* Both are counted in batches of pages, so the tests deal in megabytes. */
static long long cgroup_kernel_bytes(void)
{
	return file_number(NULL, CGROUP "/memory.current") -
	       file_number("anon", CGROUP "/memory.stat");
}

/* How much kernel memory a child in a cgroup of its own is charged for @work; -1 with no cgroups. */
static long long charged_for(void (*work)(FIXTURE_DATA(region) *self, uint64_t cookie),
			     FIXTURE_DATA(region) *self, uint64_t cookie)
{
	long long grown = -1;
	struct child member;

	in_child(&member) {
		if (cgroup_enter()) {
			grown = -cgroup_kernel_bytes();
			work(self, cookie);
			grown += cgroup_kernel_bytes();
		}
		child_send(&member, grown);
	}
	grown = (long long)child_receive(&member);
	child_wait(&member);
	as_root()
		rmdir(CGROUP);
	return grown;
}

#define NO_CGROUPS "needs the memory controller of cgroup2 on " CGROUP_ROOT
#define NR_RANGES 1024
#define NR_REGIONS 128
#define NR_TABLES 512

static void register_many_ranges(FIXTURE_DATA(region) *self, uint64_t unused)
{
	static struct memtug_ioc_iovec iov[NR_RANGES];
	const uint32_t flags = MEMTUG_REGION_LIVE | RIGHTS_RW;

	for (size_t i = 0; i < NR_RANGES; i++)
		iov[i] = range(self->mem, 1);
	for (size_t i = 0; i < NR_REGIONS; i++)
		if (register_run(self->fd, register_request(flags, iov, NR_RANGES)) < 0)
			die("MEMTUG_IOC_REGISTER");
}

TEST_F(region, kernel_memory_counts_against_the_cgroup)
{
	long long charged;

	NEED_NODE();
	SKIP_UNLESS(self->info.features & MEMTUG_FEATURE_LIVE, "this kernel lacks live regions");
	charged = charged_for(register_many_ranges, self, 0);
	SKIP_UNLESS(charged != -1, NO_CGROUPS);
	/* However a region is stored, a range takes an address and a length. */
	EXPECT_LT((long long)sizeof(struct memtug_ioc_iovec) * NR_RANGES * NR_REGIONS, charged);
}

static void get_from_each_table(FIXTURE_DATA(region) *self, uint64_t cookie)
{
	for (size_t i = 0; i < NR_TABLES; i++)
		if (region_get(self->fd, cookie, i * THP_SIZE, self->buf, 1))
			die("MEMTUG_IOC_COPY");
}

/* Otherwise a holder over its limit would be put to sleep with the owner's mmap lock held. */
TEST_F(region, a_holder_is_not_charged_for_the_owners_page_tables)
{
	const size_t len = NR_TABLES * THP_SIZE;
	long long charged;
	uint64_t cookie;

	NEED_NODE();
	SKIP_UNLESS(self->info.features & MEMTUG_FEATURE_LIVE, "this kernel lacks live regions");
	cookie = region_make(self->fd, MEMTUG_REGION_LIVE | RIGHTS_RW, memory_fresh(len), len);
	charged = charged_for(get_from_each_table, self, cookie);
	SKIP_UNLESS(charged != -1, NO_CGROUPS);
	EXPECT_GT((long long)(NR_TABLES * PAGE / 2), charged);
}

TEST_HARNESS_MAIN
