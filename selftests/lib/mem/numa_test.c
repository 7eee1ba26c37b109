// SPDX-License-Identifier: GPL-2.0
/* NUMA policies for allocations and segments, checked by asking the kernel where each page is. */
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>

#include "harness.h"
#include "team.h"

#define LENGTH (8 * MIB)

PLAIN_FIXTURE(numa)

static const char *policy_skip_reason(void)
{
	return syscall(SYS_get_mempolicy, NULL, NULL, 0, NULL, 0) ? "needs NUMA policies" : NULL;
}

static const char *two_nodes_skip_reason(void)
{
	if (access("/sys/devices/system/node/node1/cpu1", F_OK))
		return "needs two NUMA nodes, with CPU 1 in the second";
	return policy_skip_reason();
}

static uint64_t bytes_on(int node, char *memory)
{
	uint64_t bytes = 0;

	for (uint64_t at = 0; at < LENGTH; at += page_size()) {
		int found;

		SYS(syscall(SYS_get_mempolicy, &found, NULL, 0, memory + at,
			    MPOL_F_NODE | MPOL_F_ADDR));
		bytes += found == node ? page_size() : 0;
	}
	return bytes;
}

static void run_on(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	SYS(sched_setaffinity(0, sizeof(cpus), &cpus));
}

static struct memtug_memory_options policy_of(int policy, const int *nodes, int count)
{
	return (struct memtug_memory_options){ sizeof(struct memtug_memory_options), 0, policy,
					       count, nodes };
}

static uint64_t allocated_on(int node, struct node *owner, struct memtug_memory_options options)
{
	uint64_t bytes;
	void *memory;

	MUST(memtug_memory_alloc(owner->endpoint, LENGTH, &options, &memory));
	bytes = bytes_on(node, memory);
	CHECK(all_zero(memory, LENGTH));
	MUST(memtug_memory_free(owner->endpoint, memory));
	return bytes;
}

TEST_F(numa, an_allocation_lies_where_its_policy_says)
{
	static const int nodes[] = { 0, 1 };
	unsigned long second = 2;
	struct node *owner;

	SKIP_IF(two_nodes_skip_reason());
	run_on(0);
	owner = node_open("");
	EXPECT_EQ(LENGTH, allocated_on(1, owner, policy_of(MEMTUG_NUMA_BIND, nodes + 1, 1)));
	EXPECT_EQ(LENGTH, allocated_on(1, owner, policy_of(MEMTUG_NUMA_PREFERRED, nodes + 1, 1)));
	EXPECT_EQ(LENGTH / 2, allocated_on(1, owner, policy_of(MEMTUG_NUMA_INTERLEAVE, nodes, 2)));
	EXPECT_EQ(LENGTH / 2, allocated_on(1, owner, policy_of(MEMTUG_NUMA_INTERLEAVE, NULL, 0)));
	EXPECT_EQ(LENGTH, allocated_on(0, owner, policy_of(MEMTUG_NUMA_DEFAULT, NULL, 0)));
	SYS(syscall(SYS_set_mempolicy, MPOL_PREFERRED, &second, 8));
	EXPECT_EQ(LENGTH, allocated_on(1, owner, policy_of(MEMTUG_NUMA_DEFAULT, NULL, 0)));
	EXPECT_EQ(LENGTH, allocated_on(0, owner, policy_of(MEMTUG_NUMA_LOCAL, NULL, 0)));
}

TEST_F(numa, huge_pages_follow_the_policy)
{
	struct memtug_memory_options options = policy_of(MEMTUG_NUMA_BIND, (int[]){ 1 }, 1);

	SKIP_IF(two_nodes_skip_reason());
	SKIP_IF(proc_number("/sys/devices/system/node/node1/meminfo", "Node 1 HugePages_Free") < 4 ?
			"needs 4 huge pages on node 1" :
			NULL);
	run_on(0);
	options.flags = MEMTUG_MEMORY_HUGE;
	EXPECT_EQ(LENGTH, allocated_on(1, node_open(""), options));
}

TEST_F(numa, binding_more_than_a_node_has_is_an_error)
{
	struct memtug_memory_options options = policy_of(MEMTUG_NUMA_BIND, (int[]){ 1 }, 1);
	uint64_t length;
	void *memory;

	SKIP_IF(two_nodes_skip_reason());
	length = proc_number("/sys/devices/system/node/node1/meminfo", "Node 1 MemTotal") * KIB;
	CHECK_ERROR(-ENOMEM, "NUMA",
		    memtug_memory_alloc(node_open("")->endpoint, length, &options, &memory));
}

/* Each member runs on one node, and binds its part to the other. */
static void bind_across(struct team_member *me)
{
	struct memtug_memory_options memory = policy_of(MEMTUG_NUMA_BIND, (int[]){ !me->rank }, 1);
	struct memtug_segment_options options = { .size = sizeof(options), .memory = &memory };
	struct memtug_segment *segment;

	for (options.flags = 0; options.flags <= MEMTUG_SEGMENT_SAME_ADDRESS; options.flags++) {
		MUST(memtug_segment_create(me->group, LENGTH, &options, &segment));
		for (int rank = 0; rank < 2; rank++) {
			CHECK_EQ(rank, member_info(me->group, rank).place.numa);
			CHECK_EQ(LENGTH, bytes_on(!rank, segment_part(segment, rank).data));
		}
	}
	MUST(memtug_barrier(me->group));
}

TEST_F(numa, each_part_of_a_segment_lies_where_its_policy_says)
{
	SKIP_IF(two_nodes_skip_reason());
	team_run(&(struct team){ .size = 2, .before_joining = run_on }, bind_across);
}

static void refuse(struct node *owner, struct memtug_memory_options options, const char *why)
{
	void *memory;

	CHECK_ERROR(-EINVAL, why, memtug_memory_alloc(owner->endpoint, 1, &options, &memory));
}

TEST_F(numa, a_bad_policy_is_refused)
{
	struct node *owner = node_open("");

	SKIP_IF(policy_skip_reason());
	refuse(owner, policy_of(MEMTUG_NUMA_INTERLEAVE + 1, NULL, 0), "unknown");
	refuse(owner, policy_of(MEMTUG_NUMA_LOCAL, (int[]){ 0 }, 1), "no nodes");
	refuse(owner, policy_of(MEMTUG_NUMA_PREFERRED, (int[]){ 0, 0 }, 2), "one NUMA node");
	refuse(owner, policy_of(MEMTUG_NUMA_BIND, NULL, 0), "at least one");
	refuse(owner, policy_of(MEMTUG_NUMA_BIND, NULL, 1), "null");
	refuse(owner, policy_of(MEMTUG_NUMA_BIND, (int[]){ 0, 1000 }, 2), "node 1000");
	refuse(owner, policy_of(MEMTUG_NUMA_BIND, (int[]){ -1 }, 1), "node -1");
	EXPECT_EQ(LENGTH, allocated_on(0, owner, policy_of(MEMTUG_NUMA_BIND, (int[]){ 0 }, 1)));
}

TEST_F(numa, a_policy_that_the_kernel_refuses_is_an_error)
{
	struct memtug_memory_options options = policy_of(MEMTUG_NUMA_LOCAL, NULL, 0);
	struct node *owner = node_open("");
	void *memory;

	SKIP_IF(policy_skip_reason());
	node_deny(owner, SYS_mbind, EPERM);
	EXPECT_EQ(-EPERM, memtug_memory_alloc(owner->endpoint, 1, &options, &memory));
	EXPECT_EQ(0, memtug_memory_alloc(owner->endpoint, 1, NULL, &memory));
}

TEST_HARNESS_MAIN
