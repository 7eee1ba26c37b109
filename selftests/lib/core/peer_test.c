// SPDX-License-Identifier: GPL-2.0
/* Peer handles: adding, connecting, asking and removing. */
#include "harness.h"

FIXTURE(peer)
{
	struct node *a;
	struct node *b;
};

FIXTURE_SETUP(peer)
{
	test_begin();
	self->a = node_open("");
	self->b = node_open("");
}

CHECKED_TEARDOWN(peer)

static int add(struct node *node, const void *address, size_t size)
{
	/* A copy of just that size lets the sanitizer see a read past it. */
	void *copy = memcpy(malloc(size ?: 1), address, size);
	struct memtug_peer *peer = NULL;
	int result = memtug_peer_add(node->endpoint, copy, size, &peer);

	CHECK(!result == !!peer);
	free(copy);
	return result;
}

TEST_F(peer, one_address_gives_one_handle)
{
	struct memtug_peer *peer = peer_of(self->a, self->b), *again;
	unsigned char padded[MEMTUG_ADDRESS_MAX + 1];

	memset(padded, 0xff, sizeof(padded));
	memcpy(padded + 1, self->b->address.bytes, self->b->address.size);
	ASSERT_EQ(0, memtug_peer_add(self->a->endpoint, padded + 1, MEMTUG_ADDRESS_MAX, &again));
	EXPECT_EQ(peer, again);
	EXPECT_NE(peer, peer_of(self->a, self->a));
	node_deliver(self->b, self->a, 8);
	EXPECT_EQ(peer, self->a->last_sender);
}

TEST_F(peer, a_sender_that_is_added_later_has_the_handle_that_the_handler_saw)
{
	stream_send(peer_of(self->b, self->a), 8);
	WAIT_UNTIL(self->a->received);
	EXPECT_EQ(self->a->last_sender, peer_of(self->a, self->b));
}

TEST_F(peer, adding_contacts_nobody)
{
	struct resources before = resources_count();
	struct memtug_peer *peer = peer_of(self->a, self->b);

	tick_for(30);
	EXPECT_TRUE(resources_unchanged(&before));
	EXPECT_EQ(0, peer_info(peer).flags);
	EXPECT_EQ(0, memtug_peer_status(peer));
	EXPECT_EQ(0, memtug_peer_flush(peer, 0));
	EXPECT_EQ(0, memtug_peer_fence(peer));
}

TEST_F(peer, any_damage_to_an_address_is_refused)
{
	struct blob address = self->b->address;

	for (size_t size = 0; size < address.size; size++)
		CHECK_EQ(-EBADMSG, add(self->a, address.bytes, size));
	for (size_t bit = 0; bit < 8 * address.size; bit++) {
		address = self->b->address;
		address.bytes[bit / 8] ^= 1 << bit % 8;
		CHECK_EQ(-EBADMSG, add(self->a, address.bytes, address.size));
		CHECK_EQ(-EBADMSG, add(self->a, address.bytes, sizeof(address.bytes)));
	}
	EXPECT_EQ(0, add(self->a, self->b->address.bytes, address.size));
}

TEST_F(peer, other_bytes_are_no_address)
{
	struct target *target = target_create(self->b, FROM_MALLOC, 100, READ_WRITE);

	EXPECT_EQ(-EBADMSG, add(self->a, target->key.bytes, target->key.size));
	EXPECT_EQ(-EBADMSG, add(self->a, scratch(MEMTUG_ADDRESS_MAX), MEMTUG_ADDRESS_MAX));
	for (uint64_t seed = scaled(2000, 100); seed; seed--)
		CHECK_EQ(-EBADMSG, add(self->a, noise(seed), seed % 300));
}

TEST_F(peer, connect_times_out_until_the_peer_makes_progress)
{
	struct memtug_peer *peer = peer_of(self->a, self->b);
	int64_t start = now_ms();

	EXPECT_EQ(-ETIMEDOUT, memtug_peer_connect(peer, 0));
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_connect(peer, 30));
	EXPECT_GE(now_ms() - start, 30);
	EXPECT_EQ(0, memtug_peer_status(peer));
	EXPECT_FALSE(peer_info(peer).flags & MEMTUG_PEER_CONNECTED);

	connected(self->a, self->b);
	EXPECT_EQ(MEMTUG_PEER_CONNECTED, peer_info(peer).flags);
	EXPECT_EQ(0, memtug_peer_connect(peer, MEMTUG_FOREVER));
	WAIT_UNTIL(peer_info(peer_of(self->b, self->a)).flags == MEMTUG_PEER_CONNECTED);
}

TEST_F(peer, connect_waits_for_another_process)
{
	EXPECT_EQ(0, memtug_peer_connect(peer_of(self->a, node_spawn("")), MEMTUG_FOREVER));
}

TEST_F(peer, the_context_is_the_callers)
{
	struct memtug_peer *peer = peer_of(self->a, self->b);

	EXPECT_NULL(memtug_peer_context(peer));
	memtug_peer_set_context(peer, self);
	connected(self->a, self->b);
	node_close(self->b);
	failure_of(peer);
	EXPECT_EQ((void *)self, memtug_peer_context(peer));
	EXPECT_NULL(memtug_peer_context(peer_of(self->a, self->a)));
}

TEST_F(peer, query_counts_the_operations_that_have_not_ended)
{
	struct memtug_peer *peer = connected(self->a, self->b);

	EXPECT_EQ(0, peer_info(peer).pending);
	stream_fill(peer, 100);
	for (int i = 0; i < 5; i++)
		stream_send(peer, 100);
	EXPECT_EQ(5, peer_info(peer).pending);
	ASSERT_EQ(0, flush(peer));
	EXPECT_EQ(0, peer_info(peer).pending);
}

TEST_F(peer, nothing_listens_at_the_address_of_a_closed_endpoint)
{
	struct memtug_peer *peer = peer_of(self->a, self->b);

	node_close(self->b);
	EXPECT_EQ(0, memtug_peer_status(peer));
	EXPECT_EQ(-ECONNREFUSED, stream_post(peer, 8, NULL, NULL));
	EXPECT_EQ(-ECONNREFUSED, memtug_peer_connect(peer, MEMTUG_FOREVER));
	EXPECT_EQ(-ECONNREFUSED, memtug_peer_status(peer));
	EXPECT_EQ(1, self->a->logged[MEMTUG_LOG_ERROR]);
}

TEST_F(peer, a_failure_is_the_result_of_every_later_operation)
{
	struct target *target = target_create(self->b, FROM_ALLOCATOR, 100, READ_WRITE);
	struct memtug_peer *peer = connected(self->a, self->b);
	struct memtug_remote *remote = target_open(self->a, target);
	void *pointer;

	target_exercise(self->a, remote, target);
	node_close(self->b);
	ASSERT_EQ(-ECONNRESET, failure_of(peer));
	EXPECT_EQ(-ECONNRESET, memtug_peer_connect(peer, 0));
	EXPECT_EQ(-ECONNRESET, memtug_peer_fence(peer));
	EXPECT_EQ(-ECONNRESET, stream_post(peer, 8, NULL, NULL));
	EXPECT_EQ(-ECONNRESET, stream_try(peer, 8));
	EXPECT_EQ(-ECONNRESET, stream_build(peer, 8));
	EXPECT_EQ(-ECONNRESET, target_get(remote, target, 0, 8));
	EXPECT_EQ(-ECONNRESET, target_put(remote, target, 0, 8));
	EXPECT_EQ(-ECONNRESET, memtug_remote_check(remote));
	EXPECT_EQ(-ECONNRESET, memtug_remote_pointer(remote, &pointer));
	EXPECT_EQ(-ECONNRESET,
		  memtug_remote_open(peer, target->key.bytes, target->key.size, &remote));
	EXPECT_EQ(peer, peer_of(self->a, self->b));
}

TEST_F(peer, only_a_failed_or_unused_peer_can_be_removed_and_it_takes_its_remotes)
{
	struct target *target = target_create(self->b, FROM_ALLOCATOR, 100, READ_WRITE);
	struct memtug_peer *peer = peer_of(self->a, self->b);

	EXPECT_EQ(0, memtug_peer_remove(peer));
	peer = peer_of(self->a, self->b);
	target_exercise(self->a, target_open(self->a, target), target);
	node_deliver(self->a, self->b, 8);
	EXPECT_EQ(-EBUSY, memtug_peer_remove(peer));
	node_close(self->b);
	failure_of(peer);
	EXPECT_EQ(0, memtug_peer_remove(peer));
	tick_for(20);

	peer = peer_of(self->a, self->b);
	EXPECT_NULL(memtug_peer_context(peer));
	EXPECT_EQ(-ECONNREFUSED, memtug_peer_connect(peer, MEMTUG_FOREVER));
}

TEST_F(peer, removing_keeps_the_messages_that_wait_for_a_handler)
{
	struct memtug_peer *peer = connected(self->a, self->b);

	ASSERT_EQ(0, memtug_am_set_handler(self->a->endpoint, STREAM_ID, NULL, NULL));
	node_send(self->b, self->a, 3, 2 * KIB);
	node_flush(self->b);
	node_close(self->b);
	failure_of(peer);
	EXPECT_EQ(0, memtug_peer_remove(peer));
	ASSERT_EQ(0, memtug_am_set_handler(self->a->endpoint, STREAM_ID, stream_receive, self->a));
	WAIT_UNTIL(self->a->received == 3);
}

static void visit(struct node *server)
{
	struct node *client = node_open("");
	uint64_t word;

	MUST(memtug_tag_send(connected(client, server), 0, noise(0), 8, NULL, NULL));
	node_close(client);
	MUST(memtug_tag_receive_wait(server->endpoint, NULL, 0, 0, &word, 8, NULL, PATIENCE_MS,
				     NULL));
}

TEST_F(peer, clients_whose_handles_the_server_never_had_leave_nothing_behind)
{
	struct resources resources = resources_count();
	int64_t heap = 0;

	SKIP_IF(heap_skip_reason());
	for (int i = 0; i < 60; i++) {
		visit(self->a);
		if (i % 50 != 9)
			continue;
		tick_for(20);
		if (i == 9) {
			resources = resources_count();
			heap = heap_in_use();
		}
	}
	EXPECT_TRUE(resources_unchanged(&resources));
	EXPECT_LE(heap_in_use() - heap, (int64_t)(4 * KIB));
}

static void count_call(int status, void *calls)
{
	++*(int *)calls;
}

TEST_F(peer, requests_and_callbacks_outlive_a_removed_peer)
{
	struct memtug_peer *peer = connected(self->a, self->b);
	int calls = 0;
	struct memtug_op op = { .size = sizeof(op), .done = count_call, .arg = &calls };
	struct memtug_request *request;

	for (int i = 0; i < 999; i++)
		MUST(stream_post(peer, MIB, &op, NULL));
	ASSERT_EQ(0, stream_post(peer, MIB, &op, &request));
	node_close(self->b);
	failure_of(peer);
	ASSERT_EQ(0, memtug_peer_remove(peer));
	WAIT_UNTIL(calls == 1000);
	EXPECT_EQ(-ECONNRESET, memtug_request_wait(request, 0));
	memtug_request_free(request);
}

/* A short-lived peer, which leaves in the middle of a message. */
static void serve_short_lived_peer(struct node *host)
{
	struct node *guest = node_open("");
	struct memtug_peer *peer = peer_of(host, guest);

	stream_promote(host, guest);
	stream_promote(guest, host);
	node_deliver(host, guest, 100 * KIB);
	node_deliver(guest, host, 100 * KIB);
	stream_send(peer, 2 * MIB);
	node_send(guest, host, 1, 2 * MIB);
	node_close(guest);
	CHECK_EQ(-ECONNRESET, failure_of(peer));
	MUST(memtug_peer_remove(peer));
}

TEST_F(peer, a_removed_peer_gives_back_all_that_it_held)
{
	struct node *host = node_open("max_peers=2 max_fragments=32 fast_box_count=1");
	struct resources before;

	serve_short_lived_peer(host);
	before = resources_count();
	for (uint64_t i = scaled(40, 6); i; i--)
		serve_short_lived_peer(host);
	EXPECT_TRUE(resources_unchanged(&before));
}

TEST_F(peer, max_peers_refuses_the_next_connection_in_either_direction)
{
	struct node *full = node_open("max_peers=2"), *c = node_open(""), *d = node_open("");
	struct memtug_peer *peer = peer_of(c, full);

	node_deliver(full, self->a, 8);
	node_deliver(self->b, full, 8);
	memtug_peer_connect(peer, 0);
	EXPECT_EQ(-EUSERS, failure_of(peer));
	EXPECT_EQ(-EUSERS, stream_post(peer_of(full, d), 8, NULL, NULL));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "max_peers"));
	node_deliver(self->a, full, 8);
	node_deliver(full, self->b, 8);
}

TEST_HARNESS_MAIN
