// SPDX-License-Identifier: GPL-2.0
/* Places from a made-up sysfs, and trees from made-up places. */
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "group/topology.h"
#include "kselftest_harness.h"

#define MEMBERS_MAX 600

/* Two packages of eight CPUs. Each has two NUMA nodes, and a cache for each pair of CPUs. */
FIXTURE(sysfs)
{
	char root[32];
};

static void write_list(const char *root, const char *file, int index, const char *list)
{
	char path[256], name[128];
	FILE *out;

	snprintf(name, sizeof(name), "%s", file);
	snprintf(path, sizeof(path), "%s/devices/system/%.*s%d%s", root, (int)strcspn(name, "#"),
		 name, index, strchr(name, '#') + 1);
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	out = fopen(path, "we");
	if (!out || fprintf(out, "%s\n", list) < 0 || fclose(out))
		abort();
}

FIXTURE_SETUP(sysfs)
{
	static const char *const nodes[] = { "0-3", "4-7", "8,9,10-11", "12-15" };
	char list[32];

	strcpy(self->root, "/tmp/memtug-sysfs-XXXXXX");
	ASSERT_NE(NULL, mkdtemp(self->root));
	for (int cpu = 0; cpu < 16; cpu++) {
		write_list(self->root, "cpu/cpu#/topology/core_siblings_list", cpu,
			   cpu < 8 ? "0-7" : "8-15");
		snprintf(list, sizeof(list), "%d", cpu);
		write_list(self->root, "cpu/cpu#/cache/index0/shared_cpu_list", cpu, list);
		snprintf(list, sizeof(list), "%d-%d", cpu & ~1, cpu | 1);
		write_list(self->root, "cpu/cpu#/cache/index3/shared_cpu_list", cpu, list);
	}
	for (int node = 0; node < 4; node++)
		write_list(self->root, "node/node#/cpulist", 2 * node, nodes[node]);
	write_list(self->root, "node/node#/../online", 0, "0,2,4,6");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *iter)
{
	return remove(path);
}

FIXTURE_TEARDOWN(sysfs)
{
	EXPECT_EQ(0, nftw(self->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

static bool is_at(const char *root, int first, int second, int package, int numa, int cache)
{
	struct id_set cpus = {};
	struct memtug_place place;

	ids_add(&cpus, first);
	ids_add(&cpus, second);
	place = topology_place(root, &cpus);
	return !place.node && place.package == package && place.numa == numa &&
	       place.cache == cache;
}

TEST_F(sysfs, a_place_is_what_all_of_its_cpus_share)
{
	EXPECT_TRUE(is_at(self->root, 11, 11, 8, 4, 10));
	EXPECT_TRUE(is_at(self->root, 4, 5, 0, 2, 4));
	EXPECT_TRUE(is_at(self->root, 5, 6, 0, 2, -1));
	EXPECT_TRUE(is_at(self->root, 11, 12, 8, -1, -1));
	EXPECT_TRUE(is_at(self->root, 0, 15, -1, -1, -1));
}

TEST_F(sysfs, what_is_missing_or_garbled_is_unknown)
{
	EXPECT_TRUE(is_at(self->root, 16, 16, -1, -1, -1));
	EXPECT_TRUE(is_at("/nonexistent", 0, 0, -1, -1, -1));
	write_list(self->root, "cpu/cpu#/topology/core_siblings_list", 1, "0-99999");
	write_list(self->root, "node/node#/cpulist", 0, "0-3,many");
	EXPECT_TRUE(is_at(self->root, 1, 1, -1, -1, 0));
}

FIXTURE(tree)
{
	struct memtug_place places[MEMBERS_MAX];
	int parents[MEMBERS_MAX];
};

/* A member's cache is its index, divided by @run, modulo @caches. */
FIXTURE_VARIANT(tree)
{
	int count, run, caches, caches_per_numa, numas_per_package, depth;
};

FIXTURE_VARIANT_ADD(tree, alone){ 1, 1, 1, 1, 1, 0 };
FIXTURE_VARIANT_ADD(tree, unbound){ 600, 1, 1, 1, 1, 4 };
FIXTURE_VARIANT_ADD(tree, two_packages_in_turn){ 64, 1, 2, 1, 1, 3 };
FIXTURE_VARIANT_ADD(tree, chiplets){ 192, 8, 24, 3, 4, 4 };
FIXTURE_VARIANT_ADD(tree, a_cache_each){ 100, 1, 100, 25, 2, 4 };

FIXTURE_SETUP(tree)
{
	for (int i = 0; i < variant->count; i++) {
		int cache = i / variant->run % variant->caches,
		    numa = cache / variant->caches_per_numa;

		self->places[i] = (struct memtug_place){ 0, numa / variant->numas_per_package, numa,
							 cache };
	}
	ASSERT_EQ(0, tree_build(self->places, variant->count, self->parents));
}

FIXTURE_TEARDOWN(tree)
{
}

TEST_F(tree, one_edge_leaves_each_cache_numa_node_and_package)
{
	int numas = variant->caches / variant->caches_per_numa, crossings[3] = {};

	for (int i = 1; i < variant->count; i++) {
		const struct memtug_place *above = &self->places[self->parents[i]];

		crossings[0] += above->cache != self->places[i].cache;
		crossings[1] += above->numa != self->places[i].numa;
		crossings[2] += above->package != self->places[i].package;
	}
	EXPECT_EQ(variant->caches - 1, crossings[0]);
	EXPECT_EQ(numas - 1, crossings[1]);
	EXPECT_EQ(numas / variant->numas_per_package - 1, crossings[2]);
}

TEST_F(tree, is_shallow_and_no_member_has_many_children)
{
	int children[MEMBERS_MAX] = {}, depths[MEMBERS_MAX] = {}, deepest = 0;

	EXPECT_EQ(NO_PARENT, self->parents[0]);
	for (int i = 1; i < variant->count; i++) {
		int parent = self->parents[i];

		ASSERT_TRUE(parent >= 0 && parent < i);
		EXPECT_LE(++children[parent], 2 * TREE_RADIX + 2);
		depths[i] = depths[parent] + 1;
		deepest = depths[i] > deepest ? depths[i] : deepest;
	}
	EXPECT_EQ(variant->depth, deepest);
}

TEST(few_members_or_close_ones_need_no_tree)
{
	struct memtug_place places[9] = { [3].cache = 1 };

	EXPECT_TRUE(tree_flat_is_faster(places, 4));
	EXPECT_FALSE(tree_flat_is_faster(places, 5));
	places[3].cache = 0;
	EXPECT_TRUE(tree_flat_is_faster(places, 8));
	EXPECT_FALSE(tree_flat_is_faster(places, 9));
}

TEST_HARNESS_MAIN
