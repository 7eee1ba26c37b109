/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A peer of release 1, written out from its layout with no code of the library's. It lives in the
 * test's process, and has one connection: to a live endpoint, through shared memory or a conduit.
 */
#ifndef FROZEN_PEER_H
#define FROZEN_PEER_H

#include "layout1.h"
#include "support.h"

#define FNV_START UINT64_C(0xcbf29ce484222325)
#define BELL_BIT 70 /* the one that this peer asks to have rung */

/* Valid until the next is received. */
struct record {
	uint8_t kind, id;
	uint64_t length;
	const char *data;
};

struct ring {
	char *cells;
	uint32_t count, position;
};

struct memory {
	char *base;
	struct segment_id id;
};

struct old {
	/* Waits make progress on this, unless it is null because another thread has it. */
	struct memtug_endpoint *live;
	struct memtug_peer *handle; /* the live endpoint's, for this peer */
	struct address address, theirs;

	void (*send)(struct old *old, uint8_t kind, uint8_t id, const void *data, uint64_t length);
	struct record (*receive)(struct old *old);

	int socket;
	struct memory segment, bell, table;
	struct lane *lane, *their_lane;
	char *their_segment;
	uint64_t *their_bell;
	uint32_t their_bit;
	struct ring out, in;
	uint64_t next_fragment;
	char *inbox;
	unsigned int switches, fragments, pads; /* that have been received */

	void *conduit;
};

/* wire.c: what needs no connection. */
uint64_t fnv(uint64_t hash, const void *data, size_t length);
uint64_t this_node(void);
void wrap(struct blob *blob, char kind, size_t length);
void check_wrapping(const struct blob *blob, char kind, size_t length);
struct memory memory_create(uint64_t size, bool peers_write);
void *memory_map(int fd, bool write);
int socket_listen(uint64_t name);
int socket_call(uint64_t name);
void packet_send(int socket, const void *data, size_t size, const int *fds, int count);

/* Returns the packet's length, or 0 if there is none yet. @fds has room for three. */
size_t packet_poll(int socket, void *data, size_t size, int *fds);

/* peer.c */
struct old *old_create(struct memtug_endpoint *live);

/* Exchanges addresses with the live endpoint. */
void old_meet(struct old *old);
void old_step(struct old *old);

/* The handshake from either side. Whoever answers needs a listener, and is called on first use. */
void old_call(struct old *old);
void old_answer(struct old *old, int listener);

/* Calls a new live endpoint, from open_pinned(). */
struct old *old_connected(const char *setting);

/* Skips wake-ups unless @type asks for one. */
struct packet old_packet(struct old *old, uint32_t type, int *fds);

/* Wakes the live endpoint, if that says that it sleeps. */
void old_wake(struct old *old);

/* Moves what it sends from the lane to a fast box. */
void old_promote(struct old *old);

struct record old_expect(struct old *old, uint8_t kind, uint8_t id);
void old_expect_value(struct old *old, uint8_t kind, uint8_t id, void *value, size_t size);

/* Gathers @length bytes from as many records of @kind as they come in. */
char *old_collect(struct old *old, uint8_t kind, uint64_t length);

/* Registers @length bytes at @address, which lie in @arena unless that is null. */
struct key old_key(struct old *old, void *address, uint64_t length, const struct memory *arena);

/* Has the live endpoint open such a key. */
struct memtug_remote *old_remote(struct old *old, struct key key);

/* Waits for one of the live endpoint's requests, and frees it. */
int old_finish(struct old *old, struct memtug_request *request);

/* far.c: opens a conduit on loopback, as the live endpoint has, and greets it. */
const char *far_obstacle(void);
void far_call(struct old *old, const char *job_key);
void far_read(struct old *old, const struct grant *grant, void *buffer, uint64_t length);
void far_close(struct old *old);

#define WORDS(...) (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ })

#endif
