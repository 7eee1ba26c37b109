// SPDX-License-Identifier: GPL-2.0
/* A peer of release 1 on this node: its handshake, and its rings. */
#include <sys/random.h>
#include <sys/socket.h>

#include "peer.h"

/* Where things lie in this peer's segment is its own choice. It never uses a fragment twice. */
#define LANE_AT 1280
#define BOX_AT 4096
#define BOX_CELLS 64
#define FRAGMENTS_AT 8192
#define SEGMENT_SIZE (16 * MIB)
#define INLINE_MAX (LANE_CELLS / 2 * CELL - 8)
#define TOKEN_SLOTS 512

struct old *old_create(struct memtug_endpoint *live)
{
	struct old *old = scratch(sizeof(*old));
	struct identity *identity = &old->address.contact.identity;

	old->live = live;
	old->inbox = scratch(MIB);
	old->table = memory_create(TOKEN_SLOTS * sizeof(uint64_t), false);
	SYS(getrandom(identity, offsetof(struct identity, features), 0));
	identity->oldest_layout = identity->newest_layout = 1;
	old->address.contact.node = this_node();
	wrap(&old->address.blob, 'A', offsetof(struct address, contact.card));
	return old;
}

void old_meet(struct old *old)
{
	MUST(memtug_endpoint_address(old->live, &old->theirs, sizeof(old->theirs)));
	check_wrapping(&old->theirs.blob, 'A', offsetof(struct address, contact.card));
	CHECK_EQ(1, old->theirs.contact.identity.oldest_layout);
	MUST(memtug_peer_add(old->live, &old->address, old->address.blob.length, &old->handle));
}

void old_step(struct old *old)
{
	if (!old->live) {
		usleep(100);
		return;
	}
	MUST(memtug_endpoint_progress(old->live));
	MUST(memtug_peer_status(old->handle));
}

static uint64_t *header_at(const struct ring *ring, uint32_t position)
{
	return (uint64_t *)(ring->cells + (size_t)(position % ring->count) * CELL);
}

static uint32_t cells_for(uint64_t length)
{
	return (8 + length + CELL - 1) / CELL;
}

static uint32_t cells_left(const struct ring *ring)
{
	return ring->count - ring->position % ring->count;
}

static struct ring ring_start(char *cells, uint32_t count, uint32_t position)
{
	struct ring ring = { cells, count, position };

	for (uint32_t i = 0; i < count; i++)
		*header_at(&ring, position + i) = position + i - count;
	return ring;
}

static void ring_bell(struct old *old, uint32_t bit)
{
	__atomic_fetch_or(&old->their_bell[1 + bit / 64], UINT64_C(1) << bit % 64,
			  __ATOMIC_SEQ_CST);
	__atomic_fetch_or(&old->their_bell[0], UINT64_C(1) << bit / 64 % 64, __ATOMIC_SEQ_CST);
}

void old_wake(struct old *old)
{
	uint32_t type = PACKET_WAKE;

	if (LOAD(*(uint32_t *)old->their_segment) & SLEEP_RECORDS)
		send(old->socket, &type, sizeof(type), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void publish(struct old *old, uint32_t cells, uint64_t fields, const void *data,
		    size_t length)
{
	struct ring *out = &old->out;
	uint64_t *header = header_at(out, out->position);
	uint32_t next = out->position + cells;

	WAIT_WITH(old_step(old), next - LOAD(old->their_lane->consumed) <= out->count);
	memcpy(header + 1, data, length);
	/* Old payload must not pass for the next header. */
	if ((uint32_t)*header_at(out, next) == next)
		STORE(*header_at(out, next), next - 1);
	STORE(*header, length << 48 | fields << 32 | out->position);
	out->position = next;
	ring_bell(old, old->their_bit);
	old_wake(old);
}

static void send_inline(struct old *old, uint8_t kind, uint8_t id, const void *data, size_t length)
{
	if (cells_for(length) > cells_left(&old->out))
		publish(old, cells_left(&old->out), PAD, "", 0);
	publish(old, cells_for(length), id << 8 | kind, data, length);
}

static void send_shared(struct old *old, uint8_t kind, uint8_t id, const void *data,
			uint64_t length)
{
	uint64_t offset = old->next_fragment;

	if (length <= INLINE_MAX) {
		send_inline(old, kind, id, data, length);
		return;
	}
	old->next_fragment += (uint64_t)cells_for(length) * CELL;
	CHECK(old->next_fragment <= SEGMENT_SIZE);
	memcpy(old->segment.base + offset, data, length);
	send_inline(old, kind | IN_FRAGMENT, id, WORDS(offset, length));
}

void old_promote(struct old *old)
{
	struct ring box = ring_start(old->segment.base + BOX_AT, BOX_CELLS, old->out.position + 1);
	struct ring_switch to = { BOX_AT, BOX_CELLS, 1 };

	send_inline(old, SWITCH, 0, &to, sizeof(to));
	old->out = box;
}

/* Takes one record of any kind, and returns its credit. */
static struct record take(struct old *old)
{
	const uint64_t *header = header_at(&old->in, old->in.position);
	struct record record;

	WAIT_WITH(old_step(old), (uint32_t)LOAD(*header) == old->in.position);
	record = (struct record){ *header >> 32, *header >> 40, *header >> 48, (char *)&header[1] };
	CHECK(record.kind == PAD || cells_for(record.length) <= cells_left(&old->in));
	old->in.position += record.kind == PAD ? cells_left(&old->in) : cells_for(record.length);
	if (record.kind & IN_FRAGMENT) {
		record = (struct record){ record.kind & ~IN_FRAGMENT, record.id, header[2],
					  old->their_segment + header[1] };
		old->fragments++;
	}
	CHECK(record.length <= MIB);
	record.data = memcpy(old->inbox, record.data, record.length);
	STORE(old->lane->consumed, old->in.position);
	old_wake(old);
	return record;
}

static struct record receive_shared(struct old *old)
{
	for (;;) {
		struct record record = take(old);
		const struct ring_switch *to = (const void *)record.data;

		if (record.kind > SWITCH)
			return record;
		if (record.kind == SWITCH)
			old->in = (struct ring){ old->their_segment + to->offset, to->cells,
						 old->in.position };
		old->switches += record.kind == SWITCH;
		old->pads += record.kind == PAD;
	}
}

struct packet old_packet(struct old *old, uint32_t type, int *fds)
{
	struct packet packet;

	do
		WAIT_WITH(old_step(old), packet_poll(old->socket, &packet, sizeof(packet), fds));
	while (packet.type == PACKET_WAKE && type != PACKET_WAKE);
	CHECK_EQ(type, packet.type);
	return packet;
}

/* It sends no pidfd, as on a kernel that has none. */
static void say_hello(struct old *old)
{
	struct packet hello = {
		.type = PACKET_HELLO,
		.sender = old->address.contact.identity,
		.lane = LANE_AT,
		.bell_bit = BELL_BIT,
		.layout = 1,
	};

	memcpy(hello.secret, old->theirs.contact.identity.secret, sizeof(hello.secret));
	old->segment = memory_create(SEGMENT_SIZE, false);
	old->bell = memory_create(4096, true);
	*(uint32_t *)old->segment.base = SLEEP_FENCE;
	old->lane = (struct lane *)(old->segment.base + LANE_AT);
	old->lane->consumed = FIRST_POSITION;
	old->out = ring_start(old->lane->cells, LANE_CELLS, FIRST_POSITION);
	old->next_fragment = FRAGMENTS_AT;
	packet_send(old->socket, &hello, sizeof(hello),
		    (int[]){ old->segment.id.fd, old->bell.id.fd }, 2);
}

static void hear_hello(struct old *old)
{
	int fds[3];
	struct packet hello = old_packet(old, PACKET_HELLO, fds);

	CHECK_EQ(1, hello.layout);
	CHECK_BYTES(&old->theirs.contact.identity, &hello.sender, sizeof(hello.sender));
	CHECK_BYTES(old->address.contact.identity.secret, hello.secret, sizeof(hello.secret));
	old->their_segment = memory_map(fds[0], false);
	old->their_bell = memory_map(fds[1], true);
	old->their_bit = hello.bell_bit;
	old->their_lane = (struct lane *)(old->their_segment + hello.lane);
	old->in = (struct ring){ old->their_lane->cells, LANE_CELLS, FIRST_POSITION };
	old->send = send_shared;
	old->receive = receive_shared;
}

void old_call(struct old *old)
{
	old->socket = socket_call(old->theirs.contact.identity.id);
	say_hello(old);
	hear_hello(old);
}

void old_answer(struct old *old, int listener)
{
	WAIT_WITH(old_step(old), (old->socket = accept(listener, NULL, NULL)) >= 0);
	hear_hello(old);
	say_hello(old);
	ring_bell(old, 0);
}

struct old *old_connected(const char *setting)
{
	struct old *old = old_create(open_pinned(setting));

	old_meet(old);
	old_call(old);
	return old;
}

struct record old_expect(struct old *old, uint8_t kind, uint8_t id)
{
	struct record record = old->receive(old);

	CHECK_EQ(kind, record.kind);
	CHECK_EQ(id, record.id);
	return record;
}

void old_expect_value(struct old *old, uint8_t kind, uint8_t id, void *value, size_t size)
{
	struct record record = old_expect(old, kind, id);

	CHECK(record.length >= size);
	memcpy(value, record.data, size);
}

char *old_collect(struct old *old, uint8_t kind, uint64_t length)
{
	char *bytes = scratch(length);

	for (uint64_t at = 0; at < length;) {
		struct record record = old_expect(old, kind, 0);

		CHECK(record.length && record.length <= length - at);
		memcpy(bytes + at, record.data, record.length);
		at += record.length;
	}
	return bytes;
}

struct key old_key(struct old *old, void *address, uint64_t length, const struct memory *arena)
{
	static uint32_t slot;
	struct key key = {
		.endpoint = old->address.contact.identity.id,
		.address = (uintptr_t)address,
		.length = length,
		.token = UINT64_C(0x70ce000000000000) + ++slot,
		.table_address = (uintptr_t)old->table.base,
		.table = old->table.id,
		.access = MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE,
		.cookie_error = -ENODEV,
	};

	key.slot = slot;
	if (arena) {
		key.arena = arena->id;
		key.arena_offset = (char *)address - arena->base;
	}
	STORE(((uint64_t *)old->table.base)[slot], key.token);
	return key;
}

struct memtug_remote *old_remote(struct old *old, struct key key)
{
	struct wrapped_key wrapped = { .key = key };
	struct memtug_remote *remote;

	wrap(&wrapped.blob, 'K', sizeof(wrapped));
	MUST(memtug_remote_open(old->handle, &wrapped, sizeof(wrapped), &remote));
	return remote;
}

int old_finish(struct old *old, struct memtug_request *request)
{
	int status;

	WAIT_WITH(old_step(old), (status = memtug_request_status(request)) != -EINPROGRESS);
	memtug_request_free(request);
	return status;
}
