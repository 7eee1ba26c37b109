/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tag_op is a tagged send or receive that any node runs and every process can watch. A payload
 * follows from its envelope, so each receive checks its own data and the bytes around them. A send
 * spoils its buffer as it ends, so one that ends too early shows.
 */
#ifndef SELFTESTS_TAG_OP_H
#define SELFTESTS_TAG_OP_H

#include "target.h"

#define ANY_TAG UINT64_MAX /* as the bits to ignore */

/* With the default settings: in the ring, in a fragment, in several, and by rendezvous. */
#define for_each_size(size) for (uint64_t size = 8; size; size = next_size(size))
uint64_t next_size(uint64_t size);

struct tag_op {
	struct node *node;
	struct node *peer; /* null to receive from any */
	uint64_t tag;
	uint64_t ignore;
	uint64_t length; /* or the room, at most NOISE_MAX */
	uint64_t immediate; /* sent unless it is 0 */
	uint32_t flags;
	uint32_t space;
	enum memory memory;
	unsigned int pieces; /* if not 0, the call takes a vector of so many, laid out backwards */
	uint64_t block; /* if not 0, the call is strided in such blocks, and it divides @length */
	struct memtug_claim *claim; /* to receive instead of matching */

	int status; /* -EINPROGRESS, how it ended, or the error of the call */
	bool started;
	struct memtug_envelope envelope;
	struct memtug_request *request; /* in the node, until the end */
	unsigned char *bytes; /* likewise */
};

#define SEND(from, to, ...) tag_op_send(&(struct tag_op){ .node = from, .peer = to, __VA_ARGS__ })
#define RECEIVE(at, ...) tag_op_receive(&(struct tag_op){ .node = at, __VA_ARGS__ })

struct tag_op *tag_op_send(const struct tag_op *plan);
struct tag_op *tag_op_receive(const struct tag_op *plan);

/* Wait for the end, and return the status. */
int outcome(const struct tag_op *tag_op);

/* Wait for a receive that must succeed, and return its message's immediate data. */
uint64_t immediate_of(const struct tag_op *receive);

/* What memtug_request_cancel() returns, or would have if the tag_op has ended. */
int tag_op_cancel(struct tag_op *tag_op);

/* What a tag_op sends, for tests that make one of the two calls themselves. */
const unsigned char *tag_op_payload(uint64_t tag, uint64_t length, uint64_t immediate);

/* Send and receive one message. Returns its envelope's path. */
int node_tell(struct node *from, struct node *to, uint64_t length, enum memory memory);

/* Let all that two nodes have sent each other arrive, and be answered. */
void settle(struct node *a, struct node *b);

/* Whether the tag_op is still open once its node and @other have settled. */
bool lingers(const struct tag_op *tag_op, struct node *other);

/* Whether a local node holds a message that a receive in space 0 from any peer would take. */
bool holds(struct node *node, uint64_t tag, uint64_t ignore);

/* Wait for such a message, and claim it. */
struct memtug_claim *claim_next(struct node *node, uint64_t tag, uint64_t ignore);

#endif
