// SPDX-License-Identifier: GPL-2.0
/*
 * The node has huge pages, but the cgroup allows none, as in a container that asked for none.
 *
 * The cgroups are the whole node's, so these run only with MEMTUG_TEST_DISRUPTIVE=1.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "harness.h"
#include "team.h"

#define CGROUPS "/sys/fs/cgroup/"
#define LIMITED CGROUPS "memtug-huge-limit/"
#define LENGTH (5 * MIB)

FIXTURE(huge_limit){};

static bool set(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY);
	bool done = fd >= 0 && write(fd, value, strlen(value)) > 0;

	close(fd);
	return done;
}

FIXTURE_SETUP(huge_limit)
{
	test_begin();
	if (strcmp(getenv("MEMTUG_TEST_DISRUPTIVE") ?: "", "1") != 0)
		SKIP(return, "makes a cgroup, which needs MEMTUG_TEST_DISRUPTIVE=1");
	if (proc_number("/proc/meminfo", "HugePages_Free") < 16 ||
	    !set(CGROUPS "cgroup.subtree_control", "+hugetlb"))
		SKIP(return, "needs 16 free huge pages, and the hugetlb controller of cgroup v2");
	SYS(mkdir(LIMITED, 0755));
	CHECK(set(text(LIMITED "hugetlb.%ldMB.max",
		       proc_number("/proc/meminfo", "Hugepagesize") / 1024),
		  "0"));
	CHECK(set(LIMITED "cgroup.procs", "0"));
}

/* In the parent, which is not in the cgroup. */
FIXTURE_TEARDOWN_PARENT(huge_limit)
{
	IDLE_UNTIL(!rmdir(LIMITED) || errno != EBUSY);
}

TEST_F(huge_limit, trying_gives_small_pages_and_insisting_fails)
{
	struct memtug_endpoint *endpoint = node_open("")->endpoint;
	struct memtug_memory_options options = { .size = sizeof(options) };
	void *block;

	for (; options.policy <= MEMTUG_NUMA_LOCAL; options.policy++) {
		options.flags = MEMTUG_MEMORY_HUGE;
		EXPECT_EQ(-ENOMEM, memtug_memory_alloc(endpoint, LENGTH, &options, &block));
		options.flags = MEMTUG_MEMORY_TRY_HUGE;
		ASSERT_EQ(0, memtug_memory_alloc(endpoint, LENGTH, &options, &block));
		memset(block, 1, LENGTH);
		EXPECT_EQ(0, memtug_memory_free(endpoint, block));
	}
	test_end();
}

TEST_F(huge_limit, rings_that_try_do_without_and_those_that_insist_fail_the_open)
{
	node_deliver(node_open("huge_rings=try"), node_spawn("huge_rings=try"), 100 * KIB);
	EXPECT_EQ(-ENOMEM, node_start(node_local(), "huge_rings=always"));
	test_end();
}

static void share_a_segment(struct team_member *me)
{
	struct memtug_memory_options memory = { .size = sizeof(memory),
						.flags = MEMTUG_MEMORY_TRY_HUGE };
	struct memtug_segment_options options = { .size = sizeof(options), .memory = &memory };
	struct memtug_segment *segment;

	MUST(memtug_segment_create(me->group, LENGTH, &options, &segment));
	memset(segment_part(segment, !me->rank).data, 1, LENGTH);
	MUST(memtug_broadcast(me->group, scratch(MIB), MIB, 0));
}

TEST_F(huge_limit, a_job_and_its_segments_that_try_do_without)
{
	team_run(&(struct team){ .size = 2, .settings = "huge_rings=try" }, share_a_segment);
	test_end();
}

TEST_HARNESS_MAIN
