// SPDX-License-Identifier: GPL-2.0
/* Operations of every kind, with sizes on each side of the pair's thresholds. */
#include <stdlib.h>

#include "traffic.h"

#define OPERATIONS_MAX 48
#define FORGED_WORDS 20

struct operation {
	struct side *side; /* null if the slot is free */
	struct memtug_request *request;
	struct memtug_envelope envelope;
	struct memtug_op op;
	void *buffer;
	uint64_t length;
	bool allocated;
	bool any_source;
};

static struct operation operations[OPERATIONS_MAX];

static uint64_t choose_length(void)
{
	static const uint64_t lengths[] = { 0,	  8,	40,   300,   1000,  2000, 2100,
					    5000, 5000, 9000, 20000, 70000, 90000 };

	return CHOOSE(lengths);
}

static void release(struct operation *operation)
{
	sandbox_hide(operation->buffer);
	/* This fails if the library still has a region in it. */
	if (operation->allocated)
		REQUIRE(!memtug_memory_free(operation->side->endpoint, operation->buffer));
	else
		free(operation->buffer);
	memtug_request_free(operation->request);
	*operation = (struct operation){ 0 };
}

static void done(int status, void *arg)
{
	struct operation *operation = arg;
	const struct memtug_envelope *envelope = &operation->envelope;

	REQUIRE(operation->side && status <= 0 && status != -EINPROGRESS);
	/* Nothing else fails, until the rogue starts to close. */
	REQUIRE(tampered || !rogue.region || !status || status == -EMSGSIZE ||
		status == -ECANCELED);
	REQUIRE(envelope->received <= operation->length);
	check_message(operation->buffer, envelope->received, envelope->length);
	release(operation);
}

/* Returns null if too many are under way. */
static struct operation *prepare(struct side *side, uint64_t length, int byte)
{
	struct operation *operation = operations;

	while (operation->side)
		if (++operation == operations + OPERATIONS_MAX)
			return NULL;
	*operation = (struct operation){
		.side = side,
		.envelope = { .size = sizeof(operation->envelope) },
		.op = { .size = sizeof(operation->op), .done = done, .arg = operation },
		.length = length,
		.allocated = length && one_in(4),
	};
	if (operation->allocated)
		REQUIRE(!memtug_memory_alloc(side->endpoint, length, NULL, &operation->buffer));
	else
		REQUIRE((operation->buffer = malloc(max_u64(length, 1))));
	memset(operation->buffer, byte, length);
	sandbox_expose(operation->buffer, length);
	return operation;
}

/* One buffer, or two. */
static size_t split(const struct operation *operation, struct iovec iov[2])
{
	uint64_t first = one_in(6) ? operation->length / 3 : 0;

	iov[0] = (struct iovec){ operation->buffer, first };
	iov[1] = (struct iovec){ (char *)operation->buffer + first, operation->length - first };
	return 2;
}

static void send_message(struct side *side)
{
	uint64_t length = choose_length();
	struct operation *operation = prepare(side, length, message_byte(length));
	struct iovec iov[2];
	int err;

	if (!operation)
		return;
	if (one_in(4)) {
		err = memtug_am_send(side->peer, one_in(32) ? UNHANDLED_ID : choose(2),
				     operation->buffer, length, &operation->op,
				     &operation->request);
	} else {
		operation->op.flags = one_in(4) ? MEMTUG_OP_SYNC : 0;
		operation->op.flags |= one_in(4) ? MEMTUG_OP_IMMEDIATE : 0;
		err = memtug_tag_send_vector(side->peer, choose(2), iov, split(operation, iov),
					     &operation->op, &operation->request);
	}
	if (err)
		release(operation);
}

static void post_receive(struct side *side)
{
	struct operation *operation = prepare(side, one_in(4) ? choose_length() : 90000, 0);
	uint64_t tag = choose(2), ignore = choose(2);
	struct memtug_claim *claim;
	struct memtug_peer *source;
	struct iovec iov[2];
	int err;

	if (!operation)
		return;
	operation->op.envelope = &operation->envelope;
	operation->any_source = choose(2);
	source = operation->any_source ? NULL : side->peer;
	if (one_in(4) && !memtug_tag_probe(side->endpoint, source, tag, ignore, NULL, 0, &claim)) {
		memtug_endpoint_progress(side->endpoint);
		err = memtug_claim_receive(claim, operation->buffer, operation->length,
					   &operation->op, &operation->request);
	} else {
		err = memtug_tag_receive_vector(side->endpoint, source, tag, ignore, iov,
						split(operation, iov), &operation->op,
						&operation->request);
	}
	if (err)
		release(operation);
}

/* Four blocks, which the owner is sent as rows. */
static int transfer_strided(struct operation *operation, struct memtug_remote *remote)
{
	struct memtug_piece block = { .buffer = operation->buffer,
				      .length = operation->length / 8 };
	struct memtug_stride stride = { 4, 2 * block.length, block.length + choose(3) };

	return (choose(2) ? memtug_get_strided : memtug_put_strided)(remote, &block, &stride, 1,
								     &operation->op,
								     &operation->request);
}

void traffic_transfer(struct side *side, struct memtug_remote *remote)
{
	static const uint64_t lengths[] = { 8, 100, 3000, REGION_SIZE };
	struct operation *operation = prepare(side, CHOOSE(lengths), 0);
	struct memtug_update update = { .operand = 1 };
	uint64_t offset;
	int err;

	if (!operation)
		return;
	offset = choose(2) ? memtug_remote_length(remote) - operation->length : 0;
	update.offset = align_down(offset, 8);
	update.op = choose(6);
	update.width = 4 << choose(2);
	switch (choose(6)) {
	case 0:
		err = memtug_get(remote, offset, operation->buffer, operation->length,
				 &operation->op, &operation->request);
		break;
	case 1:
		err = memtug_put(remote, offset, operation->buffer, operation->length,
				 &operation->op, &operation->request);
		break;
	case 2:
		err = memtug_put_notify(remote, offset, operation->buffer, operation->length,
					remote, &update, &operation->op, &operation->request);
		break;
	case 3:
	case 4:
		err = transfer_strided(operation, remote);
		break;
	default:
		err = memtug_atomic(remote, &update, choose(2) ? operation->buffer : NULL,
				    &operation->op, &operation->request);
	}
	if (err)
		release(operation);
}

static void transfer(struct side *side)
{
	const struct side *owner = side == &victim ? &rogue : &victim;
	struct memtug_remote *remote;
	char key[MEMTUG_KEY_MAX];

	if (!owner->region)
		return;
	REQUIRE(memtug_region_key(owner->region, key, sizeof(key)) > 0);
	if (memtug_remote_open(side->peer, key, sizeof(key), &remote))
		return;
	traffic_transfer(side, remote);
	memtug_remote_close(remote);
	if (one_in(4))
		memtug_peer_fence(side->peer);
}

/* Enough of these earn a fast box. */
static void burst(struct side *side)
{
	char byte = (char)message_byte(1);

	for (unsigned int count = choose(12); count; count--)
		memtug_tag_try_send(side->peer, count, &byte, 1, NULL);
}

static struct operation *choose_operation(const struct side *side)
{
	struct operation *operation = &operations[choose(8)];

	while (operation->side != side || !operation->request)
		if (++operation == operations + OPERATIONS_MAX)
			return NULL;
	return operation;
}

static void cancel(struct side *side)
{
	const struct operation *operation = choose_operation(side);

	if (operation)
		memtug_request_cancel(operation->request);
}

typedef void (*step_fn)(struct side *side);

void traffic_step(struct side *side)
{
	static const step_fn steps[] = {
		send_message, send_message, send_message, send_message, post_receive, post_receive,
		post_receive, transfer,	    transfer,	  burst,	cancel,
	};

	CHOOSE(steps)(side);
}

static uint64_t plausible_word(void)
{
	const struct operation *operation = choose_operation(&victim);

	switch (choose(4)) {
	case 0:
		return operation ? operation->request->id : 0;
	case 1:
		return victim.region->key.token;
	default:
		return choose_word();
	}
}

void traffic_forge(void)
{
	uint8_t kind = nth_kind(victim.endpoint, choose(256)) |
		       (one_in(16) ? RECORD_IN_FRAGMENT : 0);
	uint8_t id = choose(2) ? choose(4) : choose(256);
	unsigned int count = choose(2) ? choose(7) : FORGED_WORDS;
	uint64_t words[FORGED_WORDS] = { 0 };

	for (unsigned int i = 0; i < min_u64(count, 6); i++)
		words[i] = plausible_word();
	/* A cooperative CTS and an RTS end in an rkey. */
	if (count == FORGED_WORDS)
		memcpy(&words[2 + choose(3)], &rogue.region->key, sizeof(struct rkey_wire));
	peer_send_control(rogue.peer, kind, id, words, count * sizeof(*words));
}

/* Once its peer has failed, all that @side may still wait for is a message from any source. */
static void end_receives(struct side *side)
{
	for (struct operation *at = operations; at < operations + OPERATIONS_MAX; at++)
		if (at->side == side)
			REQUIRE(at->any_source && !memtug_request_cancel(at->request));
	memtug_endpoint_progress(side->endpoint);
	for (struct operation *at = operations; at < operations + OPERATIONS_MAX; at++)
		REQUIRE(!at->side);
}

void traffic_end(void)
{
	REQUIRE(tampered || (!memtug_peer_status(victim.peer) && !memtug_peer_status(rogue.peer)));
	pair_lose_rogue();
	end_receives(&victim);
	if (memtug_peer_status(victim.peer))
		REQUIRE(!memtug_peer_remove(victim.peer));
	pair_close();
}
