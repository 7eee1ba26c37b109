/* SPDX-License-Identifier: GPL-2.0 */
/* An endpoint whose conduits lead nowhere, so that a test can play its peers frame by frame. */
#ifndef SELFTESTS_WIRE_H
#define SELFTESTS_WIRE_H

#include "core/endpoint.h"

struct wire {
	struct memtug_endpoint *endpoint;
	struct memtug_conduit *conduit;
};

/* A peer that the test plays. */
struct fake_peer {
	struct wire *wire;
	struct contact contact;
	uint32_t sequence; /* the next */
};

/* The header of the last frame that any such endpoint sent. */
extern struct frame wire_last_sent;

/* While this is set, sends find no room. A poll clears it, as if earlier sends had completed. */
extern bool wire_needs_poll;

int wire_open(struct wire *wire, const char *const *settings);

/* Every peer is first made to fail, since none would acknowledge a disconnect. */
void wire_close(struct wire *wire);

/* Hands the endpoint any bytes as one frame, and makes progress until it is idle. */
void wire_feed(struct wire *wire, const void *bytes, size_t length);

/* Makes up a peer, and the hello that it would send. */
struct net_hello fake_peer_init(struct fake_peer *fake, struct wire *wire, uint64_t id);

/* A header that is valid for the fake peer's next record. */
struct frame fake_peer_frame(const struct fake_peer *fake, enum frame_type type);

void fake_peer_send(struct fake_peer *fake, const struct frame *frame, const void *payload,
		    size_t length);

/* The endpoint's handle of the fake peer. */
struct memtug_peer *fake_peer_handle(const struct fake_peer *fake);

#endif
