/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Streams of checked messages. A payload follows from its length and its number in the stream, so
 * the receiver sees any loss, repeat, reordering or damage. Streams use the peers' contexts.
 */
#ifndef SELFTESTS_STREAM_H
#define SELFTESTS_STREAM_H

#include "node.h"

#define STREAM_ID 7

/* The handler that every node has for STREAM_ID. @node is the receiver. */
void stream_receive(struct memtug_peer *peer, const void *data, uint64_t length, void *node);

uint64_t stream_sent(struct memtug_peer *peer);
uint64_t stream_received(struct memtug_peer *peer);

/* For a test that makes the call itself: the next payload, and a note that it went. */
const void *stream_payload(struct memtug_peer *peer, uint64_t length);
void stream_count(struct memtug_peer *peer);

/* The next message, by each of the library's three ways. They return what the library did. */
int stream_post(struct memtug_peer *peer, uint64_t length, const struct memtug_op *op,
		struct memtug_request **request);
int stream_try(struct memtug_peer *peer, uint64_t length);
int stream_build(struct memtug_peer *peer, uint64_t length);

/* stream_post(), waiting for a free request if need be. */
void stream_send(struct memtug_peer *peer, uint64_t length);

/* stream_try() until there is no room. Returns how many went. */
uint64_t stream_fill(struct memtug_peer *peer, uint64_t length);

/* Send until @from's messages to @to, which must be making progress, go through a fast box. */
void stream_promote(struct node *from, struct node *to);

/* stream_send() @count times, and memtug_endpoint_flush(), in the node's own process. */
void node_send(struct node *from, struct node *to, uint64_t count, uint64_t length);
void node_flush(struct node *node);

/* Send one message, and wait until it and all before it have been handled. */
void node_deliver(struct node *from, struct node *to, uint64_t length);

/* Send one message to a peer that must turn out to have failed. Returns how. */
int node_refusal(struct node *from, struct node *to);

#endif
