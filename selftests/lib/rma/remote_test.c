// SPDX-License-Identifier: GPL-2.0
/* Opening keys, and pointers to a peer's region. */
#include "harness.h"

#define LENGTH (100 * KIB)

PLAIN_FIXTURE(key)

static int try_key(struct memtug_peer *peer, const void *key, size_t size)
{
	/* A copy of just that size lets the sanitizer see a read past it. */
	void *copy = memcpy(malloc(size ?: 1), key, size);
	struct memtug_remote *remote = NULL;
	int result = memtug_remote_open(peer, copy, size, &remote);

	CHECK(!result == !!remote);
	memtug_remote_close(remote);
	free(copy);
	return result;
}

TEST_F(key, any_damage_is_refused_and_leaves_nothing)
{
	struct node *a = node_open(""), *b = node_open("");
	struct target *target = target_create(b, FROM_MALLOC, LENGTH, READ_WRITE);
	struct memtug_peer *peer = connected(a, b);
	struct resources before = resources_count();
	struct blob key = target->key;

	for (size_t size = 0; size < key.size; size++)
		CHECK_EQ(-EBADMSG, try_key(peer, key.bytes, size));
	for (size_t bit = 0; bit < 8 * key.size; bit++) {
		key = target->key;
		key.bytes[bit / 8] ^= 1 << bit % 8;
		CHECK_EQ(-EBADMSG, try_key(peer, key.bytes, key.size));
	}
	for (uint64_t seed = scaled(2000, 100); seed; seed--)
		CHECK_EQ(-EBADMSG, try_key(peer, noise(seed), seed % 300));
	EXPECT_EQ(-EBADMSG, try_key(peer, b->address.bytes, MEMTUG_ADDRESS_MAX));
	EXPECT_TRUE(resources_unchanged(&before));

	key = target->key;
	memset(key.bytes + key.size, 0xff, sizeof(key.bytes) - key.size);
	EXPECT_EQ(0, try_key(peer, key.bytes, sizeof(key.bytes)));
}

TEST_F(key, belongs_to_one_endpoint)
{
	struct node *a = node_open(""), *b = node_open(""), *c = node_open("");
	struct blob key = target_create(b, FROM_ALLOCATOR, LENGTH, READ_WRITE)->key;

	target_create(c, FROM_ALLOCATOR, LENGTH, READ_WRITE);
	EXPECT_EQ(-EXDEV, try_key(peer_of(a, c), key.bytes, key.size));
	EXPECT_EQ(-EXDEV, try_key(peer_of(a, a), key.bytes, key.size));
}

TEST_F(key, of_an_endpoint_that_has_closed_opens_nothing)
{
	struct node *b = node_spawn(""), *a = node_open("");
	struct blob key = target_create(b, FROM_MALLOC, LENGTH, READ_WRITE)->key;

	node_close(b);
	EXPECT_EQ(-ECONNREFUSED, try_key(peer_of(a, b), key.bytes, key.size));
}

TEST_F(key, questions_about_no_such_access_or_path_are_refused)
{
	struct node *a = node_open("");
	struct memtug_remote *remote = target_open(a, target_create(a, FROM_MALLOC, 9, READ_WRITE));

	EXPECT_EQ(-EINVAL, memtug_remote_path(remote, 0));
	EXPECT_EQ(-EINVAL, memtug_remote_path(remote, READ_WRITE));
	EXPECT_NE(NULL, memtug_remote_obstacle(remote, 0, MEMTUG_PATH_COPY));
	EXPECT_NE(NULL, memtug_remote_obstacle(remote, MEMTUG_ACCESS_READ, MEMTUG_PATH_COPY + 1));
	EXPECT_NE(NULL, memtug_remote_obstacle(remote, MEMTUG_ACCESS_READ, -1));
}

FIXTURE(pointer)
{
	struct ends ends;
	struct target *target;
	struct memtug_remote *remote;
	unsigned char *bytes;
};

FIXTURE_VARIANT(pointer)
{
	struct route route;
};

ROUTE_VARIANT(pointer, allocator, MEMTUG_PATH_MAPPED, FROM_ALLOCATOR, ROUTE_PLAIN);
ROUTE_VARIANT(pointer, malloc, MEMTUG_PATH_MAPPED, FROM_MALLOC, ROUTE_PLAIN);

static unsigned char *pointer_of(struct memtug_remote *remote)
{
	void *pointer;

	MUST(memtug_remote_pointer(remote, &pointer));
	return pointer;
}

FIXTURE_SETUP(pointer)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	ends_open(&self->ends, &variant->route);
	self->target = target_create(self->ends.owner, variant->route.memory, LENGTH, READ_WRITE);
	self->remote = ends_reach(&self->ends, self->target);
	self->bytes = pointer_of(self->remote);
}

CHECKED_TEARDOWN(pointer)

TEST_F(pointer, reaches_the_owners_bytes_both_ways)
{
	EXPECT_TRUE(same(self->target->model, self->bytes, LENGTH));
	memcpy(self->bytes, noise(1), LENGTH);
	memcpy(self->target->model, noise(1), LENGTH);
	EXPECT_TRUE(target_intact(self->target));
	memcpy(self->target->model, noise(2), LENGTH);
	target_rewrite(self->target);
	EXPECT_TRUE(same(noise(2), self->bytes, LENGTH));
	EXPECT_EQ(0, memtug_remote_check(self->remote));
}

TEST_F(pointer, stays_put_while_other_remotes_come_and_go)
{
	for (int i = 0; i < 6; i++) {
		unsigned int access = i % 2 ? READ_WRITE : MEMTUG_ACCESS_READ;
		struct target *other = target_create(self->ends.owner, variant->route.memory,
						     900 * KIB, access);
		struct memtug_remote *remote = ends_reach(&self->ends, other);

		EXPECT_TRUE(same(other->model, pointer_of(remote), other->length));
		CHECK(access != READ_WRITE || !target_put(remote, other, 0, 100));
		memtug_remote_close(remote);
		memtug_remote_close(ends_reach(&self->ends, self->target));
		target_deregister(other);
	}
	EXPECT_EQ(self->bytes, pointer_of(self->remote));
	EXPECT_TRUE(same(self->target->model, self->bytes, LENGTH));
	EXPECT_EQ(0, memtug_remote_check(self->remote));
}

TEST_F(pointer, outlives_a_close_while_the_memory_is_held)
{
	struct memtug_endpoint *endpoint = self->ends.initiator->endpoint;

	MUST(memtug_memory_hold(endpoint));
	node_close(self->ends.initiator);
	EXPECT_TRUE(same(self->target->model, self->bytes, LENGTH));
	memtug_memory_release(endpoint);
}

static void withdraw_and_free(struct node *owner, void *arg)
{
	struct target *target = arg;
	uintptr_t block = (uintptr_t)target->bytes & ~(page_size() - 1);

	memtug_region_deregister(target->region);
	if (target->memory == FROM_ALLOCATOR)
		MUST(memtug_memory_free(owner->endpoint, (void *)block));
}

TEST_F(pointer, raises_no_signal_after_the_region_is_withdrawn_and_freed)
{
	void *pointer;

	self->bytes[0] = 1;
	node_call(self->ends.owner, withdraw_and_free, self->target);
	memset(self->bytes, 1, LENGTH);
	EXPECT_EQ(-ESTALE, memtug_remote_check(self->remote));
	EXPECT_EQ(-ESTALE, memtug_remote_pointer(self->remote, &pointer));
}

TEST_F(pointer, raises_no_signal_after_the_owner_is_killed)
{
	self->bytes[0] = 1;
	node_kill(self->ends.owner);
	memset(self->bytes, 1, LENGTH);
	EXPECT_EQ(-ECONNRESET, failure_of(self->ends.peer));
	tick_for(5);
	memset(self->bytes, 2, LENGTH);
	EXPECT_EQ(-ECONNRESET, memtug_remote_check(self->remote));
}

/* A program that only loads and stores has no reason to call progress. */
TEST_F(pointer, the_check_alone_finds_that_the_owner_has_died)
{
	int result;

	node_kill(self->ends.owner);
	node_pause(self->ends.initiator);
	WAIT_UNTIL((self->bytes[0] = 1, result = memtug_remote_check(self->remote)));
	EXPECT_TRUE(result == -ESTALE || result == -ECONNRESET);
}

/* The second remote shares the first one's mapping, but has yet to look for it. */
TEST_F(pointer, is_refused_when_first_asked_for_after_the_owner_has_died)
{
	struct node *node = node_open("paths=copy,mapped");
	struct memtug_peer *peer = connected(node, self->ends.owner);
	struct memtug_remote *second = target_open(node, self->target);
	void *pointer;

	pointer_of(target_open(node, self->target));
	node_kill(self->ends.owner);
	ASSERT_EQ(-ECONNRESET, failure_of(peer));
	tick_for(5);
	EXPECT_GT(0, memtug_remote_pointer(second, &pointer));
}

static bool is_mapped(void *address)
{
	return !msync((void *)((uintptr_t)address & ~(page_size() - 1)), 1, MS_ASYNC);
}

/* The owner's death takes the mapping out of the cache, so only the get keeps it. */
static void release_under_a_get(FIXTURE_DATA(pointer) *self, bool by_removal)
{
	struct node *stranger = node_spawn("trust=job paths=copy");
	struct target *other = target_create(stranger, FROM_MALLOC, LENGTH, READ_WRITE);
	struct memtug_remote *remote = target_open(self->ends.initiator, other);
	struct memtug_peer *peer = connected(self->ends.initiator, other->owner);

	node_pause(other->owner);
	MUST(memtug_get(remote, 0, self->bytes, LENGTH, NULL, NULL));
	CHECK_EQ(1, peer_info(peer).pending);
	node_kill(self->ends.owner);
	CHECK_EQ(-ECONNRESET, failure_of(self->ends.peer));
	if (by_removal)
		MUST(memtug_peer_remove(self->ends.peer));
	else
		memtug_remote_close(self->remote);
	CHECK(is_mapped(self->bytes));
	other->owner->paused = false;
	MUST(flush(peer));
}

TEST_F(pointer, stays_mapped_after_a_close_until_an_operation_on_it_ends)
{
	release_under_a_get(self, false);
	WAIT_UNTIL(!is_mapped(self->bytes));
}

TEST_F(pointer, stays_mapped_for_an_operation_when_its_peer_is_removed)
{
	release_under_a_get(self, true);
}

TEST_F(pointer, may_be_the_local_buffer_of_a_transfer_by_any_path)
{
	static const char *const settings[] = { "", "paths=device,copy", "paths=cma,copy" };

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		struct target *other = target_create(node_spawn(""), FROM_MALLOC, LENGTH,
						     READ_WRITE);
		struct node *node = node_open(settings[i]);
		struct memtug_remote *remote = target_open(node, other);

		ASSERT_EQ(0, memtug_get(remote, 0, self->bytes, LENGTH, NULL, NULL));
		ASSERT_EQ(0, flush(peer_of(node, other->owner)));
		memcpy(self->target->model, other->model, LENGTH);
		EXPECT_TRUE(target_intact(self->target));
	}
}

TEST_F(pointer, may_be_the_payload_of_a_long_message)
{
	struct node *sender = node_open("single_copy_threshold=64K"), *receiver = node_open("");
	struct memtug_peer *peer = peer_of(sender, receiver);

	memcpy(self->bytes, stream_payload(peer, LENGTH), LENGTH);
	ASSERT_EQ(0, memtug_am_send(peer, STREAM_ID, self->bytes, LENGTH, NULL, NULL));
	ASSERT_EQ(0, flush(peer));
	WAIT_UNTIL(receiver->received);
}

TEST_HARNESS_MAIN
