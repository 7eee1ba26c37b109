// SPDX-License-Identifier: GPL-2.0
/* The allocator of shareable memory. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "harness.h"
#include "team.h"

FIXTURE(memory)
{
	struct node *node;
	struct memtug_endpoint *endpoint;
};

FIXTURE_SETUP(memory)
{
	test_begin();
	self->node = node_open("paths=mapped");
	self->endpoint = self->node->endpoint;
}

CHECKED_TEARDOWN(memory)

static int try_flags(FIXTURE_DATA(memory) *self, uint64_t length, unsigned int flags, void **block)
{
	struct memtug_memory_options options = { .size = sizeof(options), .flags = flags };

	return memtug_memory_alloc(self->endpoint, length, &options, block);
}

static unsigned char *allocate(FIXTURE_DATA(memory) *self, uint64_t length, unsigned int flags)
{
	void *block;

	MUST(try_flags(self, length, flags, &block));
	CHECK_EQ(0, (uintptr_t)block % page_size());
	return block;
}

/* How many bytes the kernel has allocated to this process's memfds, mapped or not. */
static uint64_t backed(void)
{
	uint64_t bytes = 0;
	struct stat status;

	for (int fd = 0; fd < 256; fd++)
		if (fcntl(fd, F_GET_SEALS) >= 0 && !fstat(fd, &status) && !status.st_nlink)
			bytes += status.st_blocks * 512;
	return bytes;
}

/* Have another endpoint read and write a region in @block by the mapped path alone. */
static void expect_mappable(FIXTURE_DATA(memory) *self, unsigned char *block, uint64_t length)
{
	struct target target = { .owner = self->node, .model = block };
	struct node *other = node_open("paths=mapped");
	struct memtug_region *region;
	struct memtug_remote *remote;

	memcpy(block, noise(1), length);
	MUST(memtug_region_register(self->endpoint, block, length, READ_WRITE, &region));
	target.key = key_of(region);
	remote = target_open(other, &target);
	MUST(target_get(remote, &target, 0, length));
	MUST(memtug_put(remote, 0, noise(2), length, NULL, NULL));
	MUST(flush(peer_of(other, self->node)));
	CHECK(same(noise(2), block, length));
	memtug_region_deregister(region);
	node_close(other);
}

static bool is_mapped(void *address)
{
	return !msync(address, page_size(), MS_ASYNC);
}

TEST_F(memory, outlives_a_close_while_it_is_held)
{
	unsigned char *freed = allocate(self, 32 * MIB, 0), *kept = allocate(self, MIB, 0);

	memcpy(kept, noise(1), MIB);
	MUST(memtug_memory_hold(self->endpoint));
	MUST(memtug_memory_hold(self->endpoint));
	node_close(self->node);
	EXPECT_EQ(-EINVAL, memtug_memory_hold(self->endpoint));
	EXPECT_EQ(0, memtug_memory_free(self->endpoint, freed));
	EXPECT_FALSE(is_mapped(freed));
	memtug_memory_release(self->endpoint);
	EXPECT_TRUE(same(noise(1), kept, MIB));
	memtug_memory_release(self->endpoint);
	EXPECT_FALSE(is_mapped(kept));
}

TEST_F(memory, is_zeroed_whole_pages_that_are_all_there)
{
	uint64_t before = backed();
	unsigned char *byte = allocate(self, 1, 0), *block = allocate(self, MIB + 1, 0);

	EXPECT_GE(backed(), before + MIB + 2 * page_size());
	EXPECT_TRUE(all_zero(byte, page_size()));
	memset(byte, 1, page_size());
	EXPECT_TRUE(all_zero(block, MIB + page_size()));
	expect_mappable(self, block, MIB + page_size());
}

TEST_F(memory, bad_arguments_get_specific_errors)
{
	unsigned int both = MEMTUG_MEMORY_HUGE | MEMTUG_MEMORY_TRY_HUGE;
	unsigned char *block = allocate(self, 2 * page_size(), 0);
	struct resources before = resources_count();
	void *result = NULL;

	EXPECT_EQ(-EINVAL, memtug_memory_alloc(self->endpoint, 0, NULL, &result));
	EXPECT_EQ(-EINVAL, try_flags(self, 1, both, &result));
	EXPECT_EQ(-EINVAL, try_flags(self, 1, 4, &result));
	EXPECT_EQ(-ENOMEM, memtug_memory_alloc(self->endpoint, UINT64_MAX, NULL, &result));
	EXPECT_EQ(-ENOMEM, memtug_memory_alloc(self->endpoint, UINT64_MAX - MIB, NULL, &result));
	EXPECT_EQ(-ENOMEM, memtug_memory_alloc(self->endpoint, UINT64_C(1) << 60, NULL, &result));
	EXPECT_NULL(result);
	EXPECT_TRUE(resources_unchanged(&before));

	EXPECT_EQ(0, memtug_memory_free(self->endpoint, NULL));
	EXPECT_EQ(-EINVAL, memtug_memory_free(self->endpoint, scratch(1)));
	EXPECT_EQ(-EINVAL, memtug_memory_free(self->endpoint, block + 1));
	EXPECT_EQ(-EINVAL, memtug_memory_free(self->endpoint, block + page_size()));
	EXPECT_EQ(-EINVAL, memtug_memory_free(node_open("")->endpoint, block));
	EXPECT_EQ(0, memtug_memory_free(self->endpoint, block));
	EXPECT_EQ(-EINVAL, memtug_memory_free(self->endpoint, block));
}

TEST_F(memory, cannot_be_freed_under_a_region)
{
	unsigned char *block = allocate(self, 64 * KIB, 0), *neighbour = allocate(self, 1, 0);
	struct memtug_region *first, *second;

	ASSERT_EQ(0, memtug_region_register(self->endpoint, block, 1, READ_WRITE, &first));
	ASSERT_EQ(0, memtug_region_register(self->endpoint, block + 64 * KIB - 1, 1, READ_WRITE,
					    &second));
	EXPECT_EQ(0, memtug_memory_free(self->endpoint, neighbour));
	memtug_region_deregister(first);
	EXPECT_EQ(-EBUSY, memtug_memory_free(self->endpoint, block));
	memtug_region_deregister(second);
	EXPECT_EQ(0, memtug_memory_free(self->endpoint, block));
}

TEST_F(memory, cannot_be_freed_under_a_region_that_spans_two_allocations)
{
	unsigned char *first = allocate(self, 1, 0), *second = allocate(self, 1, 0);
	struct memtug_region *region;

	SKIP_IF(second != first + page_size() ? "the allocations are not neighbours" : NULL);
	ASSERT_EQ(0, memtug_region_register(self->endpoint, first, 2 * page_size(), READ_WRITE,
					    &region));
	EXPECT_EQ(-EBUSY, memtug_memory_free(self->endpoint, first));
	EXPECT_EQ(-EBUSY, memtug_memory_free(self->endpoint, second));
}

static void expect_busy_until_cancelled(FIXTURE_DATA(memory) *self, void *block,
					struct memtug_request *request)
{
	CHECK_ERROR(-EBUSY, "operation", memtug_memory_free(self->endpoint, block));
	MUST(memtug_memory_free(self->endpoint, allocate(self, 1, 0)));
	MUST(memtug_request_cancel(request));
	CHECK_EQ(-ECANCELED, finish(request));
	MUST(memtug_memory_free(self->endpoint, block));
}

TEST_F(memory, cannot_be_freed_under_a_receive_or_a_send)
{
	struct memtug_peer *peer = connected(self->node, node_open(""));
	struct iovec vector[] = { { scratch(8), 8 }, { allocate(self, 8, 0), 8 } };
	unsigned char *block = allocate(self, MIB, 0);
	struct memtug_request *request;

	MUST(memtug_tag_receive(self->endpoint, NULL, 1, 0, block + MIB - 1, 1, NULL, &request));
	expect_busy_until_cancelled(self, block, request);
	MUST(memtug_tag_receive_vector(self->endpoint, NULL, 1, 0, vector, 2, NULL, &request));
	expect_busy_until_cancelled(self, vector[1].iov_base, request);
	block = allocate(self, MIB, 0);
	MUST(memtug_tag_send(peer, 1, block, MIB, NULL, &request));
	expect_busy_until_cancelled(self, block, request);
}

TEST_F(memory, cannot_be_freed_under_a_get_a_put_or_an_atomic)
{
	struct node *node = node_open("paths=copy"), *owner = node_open("");
	struct target *target = target_create(owner, FROM_MALLOC, 4 * MIB, READ_WRITE);
	struct memtug_update add = { target_word(target), .op = MEMTUG_ATOMIC_ADD, .width = 8 };
	struct memtug_remote *remote = target_open(node, target);
	void *blocks[3];

	for (int i = 0; i < 3; i++)
		MUST(memtug_memory_alloc(node->endpoint, 4 * MIB, NULL, &blocks[i]));
	MUST(memtug_get(remote, 0, blocks[0], 8, NULL, NULL));
	MUST(memtug_atomic(remote, &add, blocks[1], NULL, NULL));
	MUST(memtug_put(remote, 0, blocks[2], 4 * MIB, NULL, NULL));
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(-EBUSY, memtug_memory_free(node->endpoint, blocks[i]));
	ASSERT_EQ(0, flush(peer_of(node, owner)));
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(0, memtug_memory_free(node->endpoint, blocks[i]));
}

static void free_under_a_group(struct team_member *me)
{
	struct memtug_collective args = {
		.size = sizeof(args), .kind = MEMTUG_ALLGATHER, .type = MEMTUG_UINT8, .count = 8
	};
	struct memtug_segment *segment;
	struct memtug_request *request;

	MUST(memtug_segment_create(me->group, 8, NULL, &segment));
	args.send = segment_part(segment, 0).data;
	MUST(memtug_memory_alloc(me->endpoint, 16, NULL, &args.receive));
	CHECK_ERROR(-EBUSY, "segment",
		    memtug_memory_free(me->endpoint, segment_part(segment, me->rank).data));
	if (me->rank)
		team_barrier(me, 2);
	MUST(memtug_collective_start(me->group, &args, NULL, &request));
	if (!me->rank) {
		CHECK_EQ(-EBUSY, memtug_memory_free(me->endpoint, args.receive));
		CHECK_EQ(-EBUSY, memtug_segment_destroy(segment));
		team_barrier(me, 2);
	}
	MUST(memtug_request_wait(request, PATIENCE_MS));
	memtug_request_free(request);
	MUST(memtug_barrier(me->group));
	MUST(memtug_memory_free(me->endpoint, args.receive));
	MUST(memtug_segment_destroy(segment));
}

TEST_F(memory, cannot_be_freed_under_a_collective_or_a_segment)
{
	node_close(self->node);
	team_run(&(struct team){ .size = 2 }, free_under_a_group);
}

/* The sizes of the arenas, whatever else takes addresses in this process. */
static uint64_t arena_addresses(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uint64_t bytes = 0;
	char line[512], *rest;

	while (fgets(line, sizeof(line), maps)) {
		uint64_t start = strtoull(line, &rest, 16);

		bytes += strstr(line, "memtug-memory") ? strtoull(rest + 1, NULL, 16) - start : 0;
	}
	fclose(maps);
	return bytes;
}

TEST_F(memory, takes_addresses_in_proportion_to_its_use)
{
	for (uint64_t used = 128 * KIB; used <= 5 * MIB; used += 128 * KIB) {
		allocate(self, 128 * KIB, 0);
		CHECK(arena_addresses() >= used && arena_addresses() <= 2 * used + MIB);
	}
}

TEST_F(memory, goes_back_to_the_system_when_freed)
{
	unsigned char *kept = allocate(self, 1, 0), *block = allocate(self, 16 * MIB, 0);
	uint64_t before = backed();

	ASSERT_EQ(0, memtug_memory_free(self->endpoint, block));
	EXPECT_LE(backed(), before - 14 * MIB);
	EXPECT_EQ(0, *kept);
}

TEST_F(memory, blocks_never_overlap_and_come_back_zeroed)
{
	struct {
		unsigned char *bytes;
		uint64_t length;
	} blocks[50] = {};
	uint64_t state = 3;

	for (uint64_t step = scaled(2000, 200); step; step--) {
		uint64_t i = random_next(&state) % ARRAY_SIZE(blocks);

		CHECK(same(noise(i), blocks[i].bytes, blocks[i].length));
		MUST(memtug_memory_free(self->endpoint, blocks[i].bytes));
		blocks[i].length = 1 + random_next(&state) % (step % 100 ? 40 * KIB : 3 * MIB);
		blocks[i].bytes = allocate(self, blocks[i].length, 0);
		CHECK(all_zero(blocks[i].bytes, blocks[i].length));
		memcpy(blocks[i].bytes, noise(i), blocks[i].length);
	}
}

TEST_F(memory, many_blocks_take_few_descriptors)
{
	long before = resources_count().descriptors;

	for (uint64_t i = scaled(2000, 200); i; i--)
		allocate(self, 1, 0);
	EXPECT_LE(resources_count().descriptors, before + 8);
}

/* A peer that has mapped the first block must not take its mapping for a later one's. */
TEST_F(memory, a_peer_reaches_the_new_block_after_the_old_one_is_freed)
{
	struct node *other = node_open("paths=mapped");

	for (uint64_t round = 0; round < 6; round++) {
		uint64_t length = round % 2 ? 70 * MIB : 64 * KIB;
		unsigned char *block = allocate(self, length, 0);
		struct target target = { .owner = self->node, .model = block + length - 999 };
		struct memtug_region *region;

		memcpy(target.model, noise(round), 999);
		MUST(memtug_region_register(self->endpoint, target.model, 999, READ_WRITE,
					    &region));
		target.key = key_of(region);
		EXPECT_EQ(0, target_get(target_open(other, &target), &target, 0, 999));
		memtug_region_deregister(region);
		ASSERT_EQ(0, memtug_memory_free(self->endpoint, block));
	}
}

static void write_noise(struct node *node, void *block)
{
	memcpy(block, noise(1), 1000);
}

static void check_and_overwrite(struct node *node, void *block)
{
	CHECK(same(noise(2), block, 1000));
	write_noise(node, block);
}

TEST_F(memory, is_copied_for_a_forked_child)
{
	unsigned char *block = allocate(self, 1000, 0), *freed = allocate(self, 20 * MIB, 0);
	struct node *child;

	memcpy(block, noise(2), 1000);
	memcpy(freed + 19 * MIB, noise(2), 1000);
	child = node_fork();
	memcpy(block, noise(3), 1000);
	ASSERT_EQ(0, memtug_memory_free(self->endpoint, freed));
	node_call(child, check_and_overwrite, block);
	node_call(child, check_and_overwrite, freed + 19 * MIB);
	EXPECT_TRUE(same(noise(3), block, 1000));
}

TEST_F(memory, trying_for_huge_pages_always_succeeds)
{
	unsigned char *block = allocate(self, 3 * MIB, MEMTUG_MEMORY_TRY_HUGE);

	EXPECT_TRUE(all_zero(block, 3 * MIB));
	expect_mappable(self, block + 5000, 2 * MIB);
	EXPECT_EQ(0, memtug_memory_free(self->endpoint, block));
}

static bool has_huge_pages(void)
{
	void *probe = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);

	return probe != MAP_FAILED && !munmap(probe, 4 * MIB);
}

TEST_F(memory, insisting_on_huge_pages_fails_where_there_are_none)
{
	void *block;

	SKIP_IF(has_huge_pages() ? "there are huge pages" : NULL);
	EXPECT_EQ(-ENOMEM, try_flags(self, 3 * MIB, MEMTUG_MEMORY_HUGE, &block));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "huge"));
}

TEST_F(memory, insisting_on_huge_pages_gives_them)
{
	void *block;

	SKIP_IF(has_huge_pages() ? NULL : "needs 4 MiB of free huge pages");
	block = allocate(self, 3 * MIB, MEMTUG_MEMORY_HUGE);
	EXPECT_TRUE(all_zero(block, 3 * MIB));
	EXPECT_GE(process_status("HugetlbPages"), 3 * 1024);
	expect_mappable(self, (unsigned char *)block + 2 * MIB - 5000, 64 * KIB);
	EXPECT_EQ(0, memtug_memory_free(self->endpoint, block));
	EXPECT_EQ(0, process_status("HugetlbPages"));
}

TEST_HARNESS_MAIN
