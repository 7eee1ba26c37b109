// SPDX-License-Identifier: GPL-2.0
/* Today's library shares memory with a peer of release 1: keys, loans, claims, doorbells and sleep. */
#include <sys/socket.h>
#include <sys/uio.h>

#include "kselftest_harness.h"

#include "peer.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT FROZEN_TIMEOUT

#define BOTH (MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE)
#define LONG (2 * MIB)

static void use_and_withdraw(struct old *old, struct memtug_remote *remote, struct key key,
			     int path)
{
	char *bytes = (char *)(uintptr_t)key.address, got[4];

	memset(bytes, 'a', 8);
	MUST(memtug_put(remote, 2, "bc", 2, NULL, NULL));
	MUST(memtug_peer_fence(old->handle));
	MUST(memtug_get(remote, 1, got, 4, NULL, NULL));
	MUST(memtug_peer_flush(old->handle, PATIENCE_MS));
	CHECK(!memcmp(got, "abca", 4) && !memcmp(bytes, "aabca", 5));
	CHECK_EQ(path, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	STORE(((uint64_t *)old->table.base)[key.slot], 0);
	CHECK_EQ(-ESTALE, memtug_get(remote, 0, got, 4, NULL, NULL));
	memtug_remote_close(remote);
	MUST(memtug_endpoint_close(old->live));
}

TEST(the_library_maps_an_old_arena)
{
	struct memory arena = memory_create(MIB, true);
	struct old *old = old_connected(NULL);
	struct key key = old_key(old, arena.base + 5000, 64, &arena);

	use_and_withdraw(old, old_remote(old, key), key, MEMTUG_PATH_MAPPED);
}

TEST(the_library_reaches_an_old_region_by_cma)
{
	struct old *old = old_connected(NULL);
	struct key key = old_key(old, scratch(64), 64, NULL);
	struct memtug_remote *remote = old_remote(old, key);
	char byte;
	struct iovec range = { &byte, 1 };

	if (process_vm_readv(getpid(), &range, 1, &range, 1, 0) < 0)
		SKIP(return, "cross-memory attach is denied");
	use_and_withdraw(old, remote, key, MEMTUG_PATH_CMA);
}

TEST(the_library_asks_for_what_it_cannot_open)
{
	struct memory arena = memory_create(MIB, true);
	struct old *old = old_connected("paths=mapped");
	struct key key = old_key(old, arena.base, 64, &arena);
	struct memtug_remote *remote;
	struct packet packet;
	void *address;
	int fds[3];

	key.arena.fd = INT32_MAX;
	remote = old_remote(old, key);
	packet = old_packet(old, PACKET_ASK, fds);
	CHECK_BYTES(&key.arena, &packet.segment, sizeof(key.arena));
	packet.type = PACKET_LEND;
	packet_send(old->socket, &packet, sizeof(packet), &arena.id.fd, 1);
	WAIT_WITH(old_step(old), !memtug_remote_pointer(remote, &address));
	use_and_withdraw(old, remote, key, MEMTUG_PATH_MAPPED);
}

static char *borrow(struct old *old, struct segment_id id, bool write)
{
	struct packet packet = { .type = PACKET_ASK, .segment = id };
	int fds[3];

	packet_send(old->socket, &packet, sizeof(packet), NULL, 0);
	old_packet(old, PACKET_LEND, fds);
	return memory_map(fds[0], write);
}

TEST(an_old_peer_maps_the_librarys_arena)
{
	struct wrapped_key *wrapped = scratch(MEMTUG_KEY_MAX);
	const struct key *key = &wrapped->key;
	struct old *old = old_connected(NULL);
	struct memtug_region *region;
	const uint64_t *table;
	char *bytes;

	MUST(memtug_memory_alloc(old->live, 8192, NULL, (void **)&bytes));
	MUST(memtug_region_register(old->live, bytes + 5000, 64, BOTH, &region));
	MUST(memtug_region_key(region, wrapped, MEMTUG_KEY_MAX));
	check_wrapping(&wrapped->blob, 'K', sizeof(*wrapped));
	CHECK(key->endpoint == old->theirs.contact.identity.id && key->access == BOTH);
	CHECK(key->address == (uintptr_t)bytes + 5000 && key->length == 64);
	borrow(old, key->arena, true)[key->arena_offset] = 'x';
	CHECK_EQ('x', bytes[5000]);
	table = (const uint64_t *)borrow(old, key->table, false);
	CHECK_EQ(key->token, table[key->slot]);
	CHECK_EQ(key->token, ((uint64_t *)(uintptr_t)key->table_address)[key->slot]);
	memtug_region_deregister(region);
	CHECK(table[key->slot] != key->token);
	MUST(memtug_endpoint_close(old->live));
}

TEST(a_cookie_in_a_key_names_the_bytes)
{
	struct wrapped_key *wrapped = scratch(MEMTUG_KEY_MAX);
	struct old *old = old_connected("paths=device");
	struct memtug_region *region;
	char *bytes = scratch(64);
	struct key key = old_key(old, bytes + 16, 32, NULL);

	if (memtug_module_query(SIZED(memtug_module_info)) == -ENODEV)
		SKIP(return, "the module is not loaded");
	MUST(memtug_region_register(old->live, bytes, 64, BOTH, &region));
	MUST(memtug_region_key(region, wrapped, MEMTUG_KEY_MAX));
	key.cookie = wrapped->key.cookie;
	key.cookie_error = 0;
	key.cookie_offset = wrapped->key.cookie_offset + 16;
	use_and_withdraw(old, old_remote(old, key), key, MEMTUG_PATH_DEVICE);
}

TEST(the_library_helps_an_old_receiver)
{
	struct memory arena = memory_create(LONG, true);
	struct old *old = old_connected(NULL);
	const char *data = pattern(LONG, 1);
	struct memtug_request *request;
	struct tagged_offer offer;
	struct invite invite;

	MUST(memtug_tag_send(old->handle, 1, data, LONG, NULL, &request));
	old_expect_value(old, TAGGED_OFFER, 0, &offer, sizeof(offer));
	invite = (struct invite){ offer.id, LONG / 8, 9, 0,
				  old_key(old, arena.base, LONG, &arena) };

	/* This side claims the first three chunks, so the other must stop after five. */
	STORE(old->lane->fetching, UINT64_C(9) << 32 | 3);
	old->send(old, INVITE, 0, &invite, sizeof(invite));
	WAIT_WITH(old_step(old), LOAD(old->their_lane->helping) == (UINT64_C(9) << 32 | 5));
	old->send(old, TAKEN, 0, WORDS(offer.id, 0));
	CHECK_EQ(0, old_finish(old, request));
	CHECK_BYTES(scratch(3 * invite.chunk), arena.base, 3 * invite.chunk);
	CHECK_BYTES(data + 3 * invite.chunk, arena.base + 3 * invite.chunk, 5 * invite.chunk);
	MUST(memtug_endpoint_close(old->live));
}

/* The first invitation has serial 1, so this side can claim the last chunk before it comes. */
TEST(an_old_sender_helps_the_library)
{
	struct memory arena = memory_create(LONG, true);
	struct old *old = old_connected(NULL);
	struct tagged_offer offer = { 1, 0, 7, LONG,
				      .key = old_key(old, arena.base, LONG, &arena) };
	struct memtug_request *request;
	uint64_t last, taken[2];
	char *got = scratch(LONG);
	struct invite invite;

	memcpy(arena.base, pattern(LONG, 2), LONG);
	MUST(memtug_tag_receive(old->live, NULL, 1, 0, got, LONG, NULL, &request));
	STORE(old->lane->helping, UINT64_C(1) << 32 | CLAIM_BUSY);
	old->send(old, TAGGED_OFFER, 0, &offer, sizeof(offer));
	old_expect_value(old, INVITE, 0, &invite, sizeof(invite));
	CHECK(invite.id == 7 && invite.serial == 1 && invite.chunk <= 512 * KIB);
	CHECK(invite.key.address == (uintptr_t)got && invite.key.length == LONG);

	last = (LONG - 1) / invite.chunk;
	WAIT_WITH(old_step(old),
		  LOAD(old->their_lane->fetching) == (UINT64_C(1) << 32 | (last + 1)));
	last *= invite.chunk;
	CHECK_EQ(-EINPROGRESS, memtug_request_status(request));
	CHECK_BYTES(scratch(LONG), got + last, LONG - last);
	memcpy(got + last, arena.base + last, LONG - last);
	STORE(old->lane->helping, UINT64_C(1) << 32 | 1);
	old_expect_value(old, TAKEN, 0, taken, sizeof(taken));
	CHECK(taken[0] == 7 && !taken[1] && !old_finish(old, request));
	CHECK_BYTES(arena.base, got, LONG);
	MUST(memtug_endpoint_close(old->live));
}

static void compare(struct memtug_peer *peer, const void *data, uint64_t length, void *expected)
{
	CHECK_EQ(LONG, length);
	CHECK_BYTES(expected, data, length);
	memtug_peer_set_context(peer, expected);
}

TEST(active_messages_are_offered_in_both_directions)
{
	struct memory arena = memory_create(LONG, true);
	struct old *old = old_connected("sender_help=off");
	struct memtug_request *request;
	struct {
		uint64_t id, length;
		struct key key;
	} offer = { 7, LONG, old_key(old, arena.base, LONG, &arena) };

	memcpy(arena.base, pattern(LONG, 4), LONG);
	MUST(memtug_am_set_handler(old->live, 9, compare, arena.base));
	old->send(old, OFFER, 9, &offer, sizeof(offer));
	CHECK_BYTES(((uint64_t[]){ 7, 0 }), old_expect(old, TAKEN, 0).data, 16);
	WAIT_WITH(old_step(old), memtug_peer_context(old->handle));

	MUST(memtug_am_send(old->handle, 9, arena.base, LONG, NULL, &request));
	old_expect_value(old, OFFER, 9, &offer, sizeof(offer));
	CHECK(offer.length == LONG && offer.key.address == (uintptr_t)arena.base);
	old->send(old, TAKEN, 0, WORDS(offer.id, 0));
	CHECK_EQ(0, old_finish(old, request));
	MUST(memtug_endpoint_close(old->live));
}

TEST(the_library_rings_wakes_and_says_when_it_sleeps)
{
	struct old *old = old_connected(NULL);
	uint64_t *bell = memset(old->bell.base, 0, 64);
	int fds[3];

	STORE(*(uint32_t *)old->segment.base, 1 << 8 | SLEEP_RECORDS | SLEEP_FENCE);
	MUST(memtug_am_try_send(old->handle, 0, "", 0));
	old_packet(old, PACKET_WAKE, fds);
	CHECK(bell[0] == 1 << BELL_BIT / 64 && bell[1 + BELL_BIT / 64] == 1 << BELL_BIT % 64);

	CHECK(!(LOAD(*(uint32_t *)old->their_segment) & SLEEP_RECORDS));
	WAIT_WITH(, !memtug_endpoint_arm(old->live));
	CHECK(LOAD(*(uint32_t *)old->their_segment) & SLEEP_RECORDS);
	MUST(memtug_endpoint_close(old->live));
}

TEST(a_refusal_keeps_its_reason)
{
	struct packet packet = { .type = PACKET_REFUSE, .error = -EUSERS };
	struct old *old = old_create(open_pinned(NULL));
	int fds[3], listener = socket_listen(old->address.contact.identity.id);

	old_meet(old);
	CHECK_EQ(-ETIMEDOUT, memtug_peer_connect(old->handle, 0));
	old->socket = (int)SYS(accept(listener, NULL, NULL));
	old_packet(old, PACKET_HELLO, fds);
	packet_send(old->socket, &packet, sizeof(packet), NULL, 0);
	CHECK_EQ(-EUSERS, memtug_peer_connect(old->handle, PATIENCE_MS));
	MUST(memtug_endpoint_close(old->live));
}

/* What release 1 relies on to work with the releases after it. */
TEST(a_peer_with_more_layouts_and_longer_keys_is_understood)
{
	struct old *old = old_create(open_pinned(NULL));
	struct memory arena = memory_create(MIB, true);
	struct wrapped_key *wrapped = (void *)pattern(MEMTUG_KEY_MAX, 3);
	struct memtug_remote *remote;

	old->address.contact.identity.newest_layout = 200;
	old->address.contact.identity.features = 1u << 31;
	wrap(&old->address.blob, 'A', old->address.blob.length);
	old_meet(old);
	old_call(old);
	wrapped->key = old_key(old, arena.base, 64, &arena);
	wrapped->key.flags = 1 << 15;
	wrap(&wrapped->blob, 'K', MEMTUG_KEY_MAX);
	MUST(memtug_remote_open(old->handle, wrapped, MEMTUG_KEY_MAX, &remote));
	use_and_withdraw(old, remote, wrapped->key, MEMTUG_PATH_MAPPED);
}

TEST_HARNESS_MAIN
