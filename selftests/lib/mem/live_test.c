// SPDX-License-Identifier: GPL-2.0
/* Live and pinned regions on the module's paths, and the registration cache. */
#include <sys/prctl.h>
#include <sys/resource.h>

#include "harness.h"

#define LENGTH (256 * KIB)

FIXTURE(live)
{
	struct node *owner; /* local, so that the test can change its memory */
	struct node *other;
	const char *settings;
};

FIXTURE_VARIANT(live)
{
	enum memtug_path path;
};

FIXTURE_VARIANT_ADD(live, mapped){ MEMTUG_PATH_MAPPED };
FIXTURE_VARIANT_ADD(live, device){ MEMTUG_PATH_DEVICE };

FIXTURE_SETUP(live)
{
	test_begin();
	SKIP_IF(module_skip_reason());
	drop_capabilities();
	set_limit(RLIMIT_MEMLOCK, 8 * MIB);
	self->settings = text("single_copy_threshold=64K paths=%s,copy",
			      variant->path == MEMTUG_PATH_MAPPED ? "mapped,device" : "device");
	self->other = node_spawn(self->settings);
	self->owner = node_open(self->settings);
	connected(self->owner, self->other);
}

CHECKED_TEARDOWN(live)

TEST_F(live, regions_pin_nothing_and_so_need_no_allowance)
{
	struct target *targets[4];

	for (int i = 0; i < 4; i++)
		targets[i] = target_create(self->owner, FROM_MALLOC, 4 * MIB, READ_WRITE);
	EXPECT_EQ(0, process_status("VmPin"));
	node_pause(self->owner);
	for (int i = 0; i < 4; i++)
		CHECK_EQ(variant->path, node_exercise(self->other, targets[i]));
}

TEST_F(live, allocator_memory_is_pinned_while_the_allowance_lasts)
{
	struct target *within = target_create(self->owner, FROM_ALLOCATOR, MIB, READ_WRITE);
	long pinned = process_status("VmPin");
	struct target *beyond;

	EXPECT_LE(1024, pinned);
	set_limit(RLIMIT_MEMLOCK, MIB);
	beyond = target_create(self->owner, FROM_ALLOCATOR, MIB, READ_WRITE);
	EXPECT_EQ(pinned, process_status("VmPin"));
	EXPECT_EQ(2, module_count("regions"));
	node_pause(self->owner);
	EXPECT_EQ((int)variant->path, node_exercise(self->other, within));
	EXPECT_EQ((int)variant->path, node_exercise(self->other, beyond));
	target_deregister(within);
	EXPECT_EQ(0, process_status("VmPin"));
}

static void replace_pages(void *pages, uint64_t length, const void *data)
{
	SYS(mmap(pages, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0));
	memcpy(pages, data, length);
}

/* A live region of fresh pages, and a local node's remote of it. */
static struct memtug_remote *register_pages(FIXTURE_DATA(live) *self, struct target *target)
{
	*target = (struct target){ .owner = self->owner, .model = noise_copy(1, LENGTH) };
	target->bytes = map_pages(LENGTH, PROT_NONE);
	replace_pages(target->bytes, LENGTH, target->model);
	MUST(memtug_region_register(self->owner->endpoint, target->bytes, LENGTH, READ_WRITE,
				    &target->region));
	target->key = key_of(target->region);
	return target_open(node_open(self->settings), target);
}

TEST_F(live, a_region_stays_with_its_owner_across_a_fork)
{
	struct target target;
	struct memtug_remote *remote = register_pages(self, &target);

	ASSERT_EQ(0, target_put(remote, &target, 0, LENGTH));
	node_fork();
	ASSERT_EQ(0, target_put(remote, &target, 0, LENGTH / 2));
	EXPECT_TRUE(same(target.model, target.bytes, LENGTH));
	memcpy(target.bytes, noise(2), LENGTH);
	memcpy(target.model, noise(2), LENGTH);
	EXPECT_EQ(0, target_get(remote, &target, 0, LENGTH));
	EXPECT_EQ((int)variant->path, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
}

TEST_F(live, a_hole_in_a_region_is_an_error_and_never_wrong_data)
{
	struct target target;
	struct memtug_remote *remote = register_pages(self, &target);
	unsigned char *half = target.bytes + LENGTH / 2;

	ASSERT_EQ(0, target_get(remote, &target, 0, LENGTH));
	SYS(mprotect(half, LENGTH / 2, PROT_NONE));
	EXPECT_EQ(-EFAULT, target_get(remote, &target, 0, LENGTH));
	EXPECT_EQ(-EFAULT, target_put(remote, &target, LENGTH - 8, 8));
	EXPECT_EQ(0, target_get(remote, &target, 0, LENGTH / 2));
	EXPECT_EQ(variant->path == MEMTUG_PATH_MAPPED ? -EFAULT : 0, memtug_remote_check(remote));

	replace_pages(half, LENGTH / 2, noise(2));
	memcpy(target.model + LENGTH / 2, noise(2), LENGTH / 2);
	EXPECT_EQ(0, target_get(remote, &target, 0, LENGTH));
}

TEST_F(live, transfers_go_on_when_the_owner_stops_being_dumpable)
{
	struct target target;
	struct memtug_remote *remote = register_pages(self, &target);

	ASSERT_EQ(0, target_get(remote, &target, 0, 8));
	SYS(prctl(PR_SET_DUMPABLE, 0));
	SYS(madvise(target.bytes, LENGTH, MADV_DONTNEED));
	EXPECT_EQ(0, target_put(remote, &target, 0, LENGTH));
	EXPECT_EQ(0, target_get(remote, &target, 0, LENGTH));
	EXPECT_TRUE(same(target.model, target.bytes, LENGTH));
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	SYS(prctl(PR_SET_DUMPABLE, 1));
}

/* Send the stream's next message from @buffer, and return how the send ended. */
static int send_from(struct node *from, struct node *to, void *buffer, uint64_t length, bool fill)
{
	struct memtug_peer *peer = peer_of(from, to);
	struct memtug_request *request;
	int result;

	if (fill)
		memcpy(buffer, stream_payload(peer, length), length);
	MUST(memtug_am_send(peer, STREAM_ID, buffer, length, NULL, &request));
	result = finish(request);
	if (!result)
		stream_count(peer);
	return result;
}

TEST_F(live, a_cached_buffer_gives_what_it_holds_now_however_it_was_replaced)
{
	unsigned char *pages = map_pages(2 * LENGTH, PROT_READ | PROT_WRITE);

	for (int way = 0; way < 10; way++) {
		if (way % 5 == 1)
			replace_pages(pages, LENGTH, noise(1));
		else if (way % 5 == 2)
			SYS(madvise(pages, LENGTH, MADV_DONTNEED));
		else if (way % 5 == 3)
			node_fork();
		else if (way % 5 == 4)
			SYS(mremap(map_pages(LENGTH, PROT_READ | PROT_WRITE), LENGTH, LENGTH,
				   MREMAP_MAYMOVE | MREMAP_FIXED, pages));
		ASSERT_EQ(0, send_from(self->owner, self->other, pages + way, LENGTH - 99, true));
		EXPECT_EQ(1, module_count("regions"));
	}
	WAIT_UNTIL(self->other->received == 10);
	EXPECT_EQ(0, process_status("VmPin"));
}

static void send_from_a_hole(struct node *from, struct node *to)
{
	unsigned char *pages = map_pages(LENGTH, PROT_READ | PROT_WRITE);

	MUST(send_from(from, to, pages, LENGTH, true));
	SYS(mprotect(pages + LENGTH / 2, page_size(), PROT_NONE));
	CHECK_EQ(-EFAULT, send_from(from, to, pages, LENGTH, false));
	replace_pages(pages, LENGTH, noise(1));
	MUST(send_from(from, to, pages, LENGTH, true));
	WAIT_UNTIL(to->received == 2);
}

TEST_F(live, a_cached_buffer_that_has_a_hole_fails_that_send_alone)
{
	send_from_a_hole(self->owner, self->other);
	send_from_a_hole(self->owner,
			 node_spawn(text("paths=%s", memtug_path_name(variant->path))));
}

TEST_F(live, a_cached_buffer_still_arrives_when_its_sender_stops_being_dumpable)
{
	unsigned char *pages = map_pages(LENGTH, PROT_READ | PROT_WRITE);

	ASSERT_EQ(0, send_from(self->owner, self->other, pages, LENGTH, true));
	SYS(prctl(PR_SET_DUMPABLE, 0));
	replace_pages(pages, LENGTH, noise(1));
	EXPECT_EQ(0, send_from(self->owner, self->other, pages, LENGTH, true));
	EXPECT_EQ(0, send_from(self->owner, self->other, scratch(LENGTH), LENGTH, true));
	WAIT_UNTIL(self->other->received == 3);
	SYS(prctl(PR_SET_DUMPABLE, 1));
}

static void count_mappings(struct node *node, void *count)
{
	*(long *)count = module_count("mappings");
}

TEST_F(live, the_cache_and_the_receivers_mappings_are_bounded)
{
	struct node *sender = node_open(text("%s registration_cache=5", self->settings));
	unsigned char *pages = map_pages(64 * KIB + 100 * page_size(), PROT_READ | PROT_WRITE);
	long *mappings = shared(sizeof(*mappings));

	for (long i = 0; i < 100; i++) {
		MUST(send_from(sender, self->other, pages + i * page_size(), 64 * KIB, true));
		CHECK_EQ(i < 5 ? i + 1 : 5, module_count("regions"));
	}
	WAIT_UNTIL(self->other->received == 100);
	node_call(self->other, count_mappings, mappings);
	EXPECT_LE(*mappings, 64);
	EXPECT_EQ(variant->path == MEMTUG_PATH_MAPPED, *mappings > 0);
}

/* The wider buffer's cookie would show the second peer pages that were never sent to it. */
TEST_F(live, part_of_a_cached_buffer_gets_a_region_of_its_own)
{
	unsigned char *pages = map_pages(LENGTH, PROT_READ | PROT_WRITE);

	ASSERT_EQ(0, send_from(self->owner, self->other, pages, LENGTH, true));
	ASSERT_EQ(0, send_from(self->owner, node_spawn(self->settings), pages, LENGTH / 2, true));
	EXPECT_EQ(2, module_count("regions"));
}

TEST_F(live, a_setting_withdraws_each_buffer_as_its_send_ends)
{
	struct node *sender = node_open(text("%s registration_cache=0", self->settings));
	struct memtug_peer *peer = connected(sender, self->other);

	for (uint64_t i = 1; i <= 3; i++) {
		node_pause(self->other);
		stream_send(peer, LENGTH);
		EXPECT_EQ(1, module_count("regions"));
		node_pause(sender);
		self->other->paused = false;
		WAIT_UNTIL(self->other->received == i);
		ASSERT_EQ(0, flush(peer));
		EXPECT_EQ(0, module_count("regions"));
	}
}

TEST_F(live, a_buffer_in_use_is_never_evicted)
{
	struct node *sender = node_open(text("%s registration_cache=1", self->settings));
	struct node *slow = node_open(self->settings);
	struct memtug_peer *peer = connected(sender, slow);

	slow->paused = true;
	stream_send(peer, LENGTH);
	for (uint64_t i = 1; i <= 4; i++)
		MUST(send_from(sender, self->other, scratch(i * LENGTH), i * LENGTH, true));
	sender->paused = true;
	slow->paused = false;
	WAIT_UNTIL(slow->received);
	EXPECT_EQ(0, flush(peer));
}

TEST_F(live, a_deregistered_region_is_not_cached)
{
	struct target target;

	register_pages(self, &target);
	EXPECT_EQ(1, module_count("regions"));
	target_deregister(&target);
	EXPECT_EQ(0, module_count("regions"));
}

TEST_HARNESS_MAIN
