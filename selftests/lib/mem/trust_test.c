// SPDX-License-Identifier: GPL-2.0
/* What processes of no common job can do together under the default trust, and what they cannot reach. */
#include "harness.h"
#include "team.h"

#define DEFAULT "trust=job single_copy_threshold=64K"
#define LENGTH (256 * KIB)
#define GET MEMTUG_ACCESS_READ

FIXTURE(trust)
{
	struct node *owner, *holder;
	int best; /* the path for a region that cannot be mapped */
};

FIXTURE_VARIANT(trust)
{
	const char *owner, *holder;
};

FIXTURE_VARIANT_ADD(trust, neither){ DEFAULT, DEFAULT };
FIXTURE_VARIANT_ADD(trust, holder_alone){ DEFAULT, "trust=user single_copy_threshold=64K" };

FIXTURE_SETUP(trust)
{
	test_begin();
	SYS(setenv("MEMTUG_GROUP_MAP_THRESHOLD", "64K", 1));
	self->best = module_skip_reason() ? MEMTUG_PATH_COPY : MEMTUG_PATH_DEVICE;
	self->owner = node_spawn(variant->owner);
	self->holder = node_open(variant->holder);
}

CHECKED_TEARDOWN(trust)

static bool maps_owners_memory(void)
{
	return file_mentions("/proc/self/maps", "memtug-memory") ||
	       file_mentions("/proc/self/maps", "memtug-regions");
}

static bool blames_trust(struct memtug_remote *remote, int path)
{
	return strstr(memtug_remote_obstacle(remote, GET, path) ?: "", "trust");
}

TEST_F(trust, part_of_a_page_is_copied_and_the_setting_is_named)
{
	for (enum memory memory = FROM_MALLOC; memory <= FROM_ALLOCATOR; memory++) {
		struct target *target = target_create(self->owner, memory, LENGTH, READ_WRITE);
		struct memtug_remote *remote = target_open(self->holder, target);
		void *pointer;

		target_exercise(self->holder, remote, target);
		EXPECT_EQ(self->best, memtug_remote_path(remote, GET));
		EXPECT_EQ(-EOPNOTSUPP, memtug_remote_pointer(remote, &pointer));
		EXPECT_TRUE(blames_trust(remote, MEMTUG_PATH_MAPPED));
		EXPECT_TRUE(blames_trust(remote, MEMTUG_PATH_CMA));
		EXPECT_FALSE(maps_owners_memory());
		target_deregister(target);
		EXPECT_EQ(-ESTALE, target_put(remote, target, 0, LENGTH));
		EXPECT_TRUE(target_intact(target));
	}
}

TEST_F(trust, a_forced_path_that_needs_trust_gives_way_to_copying)
{
	struct target *target = target_create(self->owner, FROM_ALLOCATOR, LENGTH, READ_WRITE);

	EXPECT_EQ(MEMTUG_PATH_COPY,
		  node_exercise(node_open(text("%s paths=cma", variant->holder)), target));
	EXPECT_EQ(MEMTUG_PATH_COPY,
		  node_exercise(node_open(text("%s paths=mapped", variant->holder)), target));
}

TEST_F(trust, messages_of_any_size_and_memory_arrive_both_ways)
{
	SEND(self->owner, self->holder, .length = MIB, .memory = FROM_ALLOCATOR);
	EXPECT_EQ(0, outcome(RECEIVE(self->holder, .length = MIB)));
	EXPECT_EQ(0, file_mentions("/proc/self/maps", "memtug-memory"));
	for (enum memory memory = FROM_MALLOC; memory <= FROM_ALLOCATOR; memory++) {
		EXPECT_EQ(self->best, node_tell(self->owner, self->holder, MIB, memory));
		for_each_size(size)
			node_tell(self->owner, self->holder, size, memory);
		node_tell(self->holder, self->owner, MIB, memory);
	}
	node_deliver(self->owner, self->holder, MIB);
	node_deliver(self->holder, self->owner, MIB);
}

static void count_regions(struct node *node, void *count)
{
	*(long *)count = module_count("regions");
}

TEST_F(trust, no_buffer_stays_registered_after_its_message)
{
	long *count = shared(sizeof(*count));

	SKIP_IF(module_skip_reason());
	node_tell(self->owner, self->holder, MIB, FROM_MALLOC);
	node_tell(self->holder, self->owner, MIB, FROM_MALLOC);
	node_call(self->owner, count_regions, count);
	EXPECT_EQ(0, *count);
}

static void register_pages(struct node *owner, void *arg)
{
	struct target *target = arg;

	target->bytes = map_pages(LENGTH, PROT_READ | PROT_WRITE);
	memcpy(target->bytes, target->model, LENGTH);
	MUST(memtug_region_register(owner->endpoint, target->bytes, LENGTH, READ_WRITE,
				    &target->region));
	target->key = key_of(target->region);
}

static struct target *whole_pages(struct node *owner)
{
	struct target *target = shared(sizeof(*target));

	*target = (struct target){ .owner = owner,
				   .model = memcpy(shared(LENGTH), noise(1), LENGTH) };
	node_call(owner, register_pages, target);
	return target;
}

TEST_F(trust, whole_pages_are_mapped_by_the_module_until_they_are_deregistered)
{
	struct target *target = whole_pages(self->owner);
	struct memtug_remote *remote = target_open(self->holder, target);
	void *pointer;

	SKIP_IF(module_skip_reason());
	ASSERT_EQ(0, memtug_remote_pointer(remote, &pointer));
	EXPECT_TRUE(same(target->model, pointer, LENGTH));
	target_deregister(target);
	EXPECT_TRUE(all_zero(pointer, LENGTH));
}

static void discard_and_refill(struct node *owner, void *arg)
{
	struct target *target = arg;

	SYS(madvise(target->bytes, LENGTH, MADV_DONTNEED));
	memcpy(target->bytes, memcpy(target->model, noise(2), LENGTH), LENGTH);
}

static void map_anew(struct node *owner, void *arg)
{
	struct target *target = arg;

	SYS(mremap(map_pages(LENGTH, PROT_READ | PROT_WRITE), LENGTH, LENGTH,
		   MREMAP_MAYMOVE | MREMAP_FIXED, target->bytes));
	memcpy(target->bytes, memcpy(target->model, noise(3), LENGTH), LENGTH);
}

TEST_F(trust, a_region_shows_what_its_owner_sees)
{
	struct target *target = whole_pages(self->owner);
	struct memtug_remote *remote = target_open(self->holder, target);

	ASSERT_EQ(0, target_get(remote, target, 0, LENGTH));
	node_call(self->owner, discard_and_refill, target);
	EXPECT_EQ(0, target_get(remote, target, 0, LENGTH));
	node_call(self->owner, map_anew, target);
	EXPECT_EQ(0, target_get(remote, target, 0, LENGTH));
}

static void map_empty_file(struct node *owner, void *arg)
{
	struct target *target = arg;
	int fd = (int)SYS(memfd_create("empty", 0));

	SYS(mmap(target->bytes, LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0));
	close(fd);
}

static void unmap(struct node *owner, void *arg)
{
	SYS(munmap(((struct target *)arg)->bytes, LENGTH));
}

TEST_F(trust, memory_that_has_gone_is_an_error_and_the_owner_lives)
{
	struct memtug_update add = { .operand = 1, .op = MEMTUG_ATOMIC_ADD, .width = 8 };
	struct target *target = whole_pages(self->owner);
	struct memtug_remote *remote = target_open(self->holder, target);

	node_call(self->owner, map_empty_file, target);
	EXPECT_EQ(-EFAULT, target_get(remote, target, 0, LENGTH));
	EXPECT_EQ(-EFAULT, target_put(remote, target, 0, LENGTH));
	EXPECT_EQ(-EFAULT, memtug_atomic(remote, &add, NULL, NULL, NULL) ?:
				   flush(peer_of(self->holder, self->owner)));
	target_deregister(target);
	node_call(self->owner, unmap, target);
	node_deliver(self->holder, self->owner, 8);
}

static bool starts_a_mapping(const void *address)
{
	return file_mentions("/proc/self/maps", text("%lx-", (unsigned long)address));
}

struct pair {
	struct node *nodes[2];
};

static void work_as_a_group(struct node *node, void *arg)
{
	const struct pair *pair = arg;
	struct memtug_peer *peers[] = { peer_of(node, pair->nodes[0]),
					peer_of(node, pair->nodes[1]) };
	int rank = node == pair->nodes[1];
	struct memtug_segment *segment;
	struct memtug_group *group;
	void *data = NULL;

	MUST(memtug_group_of_peers(node->endpoint, peers, 2, NULL, &group));
	if (!rank) {
		MUST(memtug_memory_alloc(node->endpoint, LENGTH, NULL, &data));
		memcpy(data, noise(1), LENGTH);
	}
	data = data ?: scratch(LENGTH);
	MUST(memtug_broadcast(group, data, LENGTH, 0));
	CHECK(same(noise(1), data, LENGTH));
	CHECK_EQ(0, group_info(group).mapped);

	MUST(memtug_segment_create(group, 8, NULL, &segment));
	*(int *)segment_part(segment, !rank).data = 7 + rank;
	MUST(memtug_barrier(group));
	CHECK_EQ(8 - rank, *(int *)segment_part(segment, rank).data);
	/* In the arena of the broadcast, the part would come right after its data. */
	CHECK(!rank || starts_a_mapping(segment_part(segment, 0).data));
	MUST(memtug_barrier(group));
}

TEST_F(trust, a_group_shares_its_own_memory_and_no_other)
{
	struct pair *pair = shared(sizeof(*pair));

	*pair = (struct pair){ { self->owner, self->holder } };
	node_post(self->owner, work_as_a_group, pair);
	work_as_a_group(self->holder, pair);
	node_wait(self->owner);
}

TEST_HARNESS_MAIN
