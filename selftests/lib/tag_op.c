// SPDX-License-Identifier: GPL-2.0
/* Checked tagged sends and receives. A callback ends each, and publishes its status last. */
#include <stdlib.h>
#include <string.h>

#include "tag_op.h"
#include "noise.h"
#include "stream.h"

/* Odd, so that no buffer is aligned. */
#define MARGIN 67
#define GAP 3 /* after each strided block */
#define TELL_TAG 0x7e11

struct cancellation {
	struct tag_op *tag_op;
	int result;
};

uint64_t next_size(uint64_t size)
{
	static const uint64_t sizes[] = { 20 * KIB, 100 * KIB, MIB };

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		if (sizes[i] > size)
			return sizes[i];
	return 0;
}

const unsigned char *tag_op_payload(uint64_t tag, uint64_t length, uint64_t immediate)
{
	CHECK(length <= NOISE_MAX);
	return noise(random_next(&tag) + random_next(&length) * 3 + immediate);
}

static unsigned int piece_count(const struct tag_op *tag_op)
{
	return tag_op->block ? tag_op->length / tag_op->block : tag_op->pieces ?: 1;
}

/* From the first byte of its buffer to the last. */
static uint64_t span(const struct tag_op *tag_op)
{
	return tag_op->length + (tag_op->block ? piece_count(tag_op) * GAP : 0);
}

static struct memtug_stride stride_of(const struct tag_op *tag_op)
{
	return (struct memtug_stride){ .count = piece_count(tag_op), .local = tag_op->block + GAP };
}

/* Where piece @index starts in the message. Pieces grow, and every fourth is empty. */
static uint64_t piece_start(const struct tag_op *tag_op, uint64_t index)
{
	uint64_t count = piece_count(tag_op);

	if (tag_op->block)
		return index * tag_op->block;
	if (index < count && index % 4 == 2)
		index--;
	return tag_op->length * index * index / (count * count);
}

static struct iovec piece(const struct tag_op *tag_op, unsigned int index)
{
	uint64_t start = piece_start(tag_op, index), end = piece_start(tag_op, index + 1);

	if (tag_op->block)
		return (struct iovec){ tag_op->bytes + start + index * GAP, tag_op->block };
	return (struct iovec){ tag_op->bytes + tag_op->length - end, end - start };
}

static struct iovec *make_vector(const struct tag_op *tag_op)
{
	struct iovec *iov = calloc(piece_count(tag_op), sizeof(*iov));

	CHECK(iov);
	for (unsigned int i = 0; i < piece_count(tag_op); i++)
		if (piece(tag_op, i).iov_len)
			iov[i] = piece(tag_op, i);
	return iov;
}

static void take_buffer(struct tag_op *tag_op)
{
	uint64_t size = span(tag_op) + 2 * MARGIN;
	void *block;

	if (tag_op->memory == FROM_ALLOCATOR)
		MUST(memtug_memory_alloc(tag_op->node->endpoint, size, NULL, &block));
	else
		block = calloc(1, size);
	CHECK(block);
	tag_op->bytes = (unsigned char *)block + MARGIN;
}

static void conclude(struct tag_op *tag_op, int status)
{
	CHECK_EQ(-EINPROGRESS, tag_op->status);
	CHECK(status != -EINPROGRESS);
	if (tag_op->started) {
		CHECK_EQ(status, memtug_request_status(tag_op->request));
		memtug_request_free(tag_op->request);
	}
	if (tag_op->memory == FROM_MALLOC)
		free(tag_op->bytes - MARGIN);
	else if (status != -ECANCELED)
		MUST(memtug_memory_free(tag_op->node->endpoint, tag_op->bytes - MARGIN));
	tag_op->request = NULL;
	STORE(tag_op->status, status);
}

static void sent(int status, void *arg)
{
	struct tag_op *tag_op = arg;

	explicit_bzero(tag_op->bytes, span(tag_op));
	conclude(tag_op, status);
}

static void check_message(const struct tag_op *tag_op, int status)
{
	const struct memtug_envelope *found = &tag_op->envelope;
	const unsigned char *payload = tag_op_payload(found->tag, found->length, found->immediate);

	CHECK_EQ(found->length > tag_op->length ? -EMSGSIZE : 0, status);
	CHECK_EQ(status ? tag_op->length : found->length, found->received);
	CHECK(tag_op->claim || !((found->tag ^ tag_op->tag) & ~tag_op->ignore));
	CHECK(!tag_op->peer || found->peer == peer_of(tag_op->node, tag_op->peer));
	CHECK(memtug_path_name((int)found->path) && !found->reserved);
	for (unsigned int i = 0; i < piece_count(tag_op); i++) {
		struct iovec part = piece(tag_op, i);
		uint64_t start = piece_start(tag_op, i);
		uint64_t left = found->received > start ? found->received - start : 0;
		uint64_t filled = left < part.iov_len ? left : part.iov_len;

		if (!same(payload + start, part.iov_base, filled))
			FAIL("The message with tag %#jx, of %ju bytes, is wrong in piece %u",
			     found->tag, found->length, i);
		CHECK(all_zero((char *)part.iov_base + filled,
			       part.iov_len - filled + (tag_op->block ? GAP : 0)));
	}
}

static void received(int status, void *arg)
{
	struct tag_op *tag_op = arg;

	if (!status || status == -EMSGSIZE)
		check_message(tag_op, status);
	else
		CHECK_EQ(0, tag_op->envelope.received);
	CHECK(all_zero(tag_op->bytes - MARGIN, MARGIN));
	CHECK(all_zero(tag_op->bytes + span(tag_op), MARGIN));
	conclude(tag_op, status);
}

static struct memtug_op options_of(struct tag_op *tag_op, memtug_done_fn done)
{
	return (struct memtug_op){
		.size = sizeof(struct memtug_op),
		.flags = tag_op->flags | (tag_op->immediate ? MEMTUG_OP_IMMEDIATE : 0),
		.done = done,
		.arg = tag_op,
		.immediate = tag_op->immediate,
		.envelope = &tag_op->envelope,
		.space = tag_op->space,
	};
}

/* The library has to have copied the vector. */
static void note_start(struct tag_op *tag_op, struct iovec *iov, int result)
{
	explicit_bzero(iov, piece_count(tag_op) * sizeof(*iov));
	free(iov);
	tag_op->started = !result;
	if (result)
		conclude(tag_op, result);
}

static void start_send(struct node *node, void *arg)
{
	struct tag_op *send = arg;
	const unsigned char *payload = tag_op_payload(send->tag, send->length, send->immediate);
	struct memtug_peer *peer = peer_of(node, send->peer);
	struct memtug_op op = options_of(send, sent);
	struct memtug_stride stride = stride_of(send);
	struct iovec *iov;
	int result;

	take_buffer(send);
	for (unsigned int i = 0; i < piece_count(send); i++)
		memcpy(piece(send, i).iov_base, payload + piece_start(send, i),
		       piece(send, i).iov_len);
	iov = make_vector(send);
	if (send->block)
		result = memtug_tag_send_strided(peer, send->tag, send->bytes, send->block, &stride,
						 1, &op, &send->request);
	else if (send->pieces)
		result = memtug_tag_send_vector(peer, send->tag, iov, send->pieces, &op,
						&send->request);
	else
		result = memtug_tag_send(peer, send->tag, send->bytes, send->length, &op,
					 &send->request);
	note_start(send, iov, result);
}

static int post_receive(struct tag_op *receive, const struct iovec *iov)
{
	struct memtug_peer *source = receive->peer ? peer_of(receive->node, receive->peer) : NULL;
	struct memtug_endpoint *endpoint = receive->node->endpoint;
	struct memtug_op op = options_of(receive, received);
	struct memtug_stride stride = stride_of(receive);

	if (receive->claim && receive->block)
		return memtug_claim_receive_strided(receive->claim, receive->bytes, receive->block,
						    &stride, 1, &op, &receive->request);
	if (receive->block)
		return memtug_tag_receive_strided(endpoint, source, receive->tag, receive->ignore,
						  receive->bytes, receive->block, &stride, 1, &op,
						  &receive->request);
	if (receive->claim && receive->pieces)
		return memtug_claim_receive_vector(receive->claim, iov, receive->pieces, &op,
						   &receive->request);
	if (receive->claim)
		return memtug_claim_receive(receive->claim, receive->bytes, receive->length, &op,
					    &receive->request);
	if (receive->pieces)
		return memtug_tag_receive_vector(endpoint, source, receive->tag, receive->ignore,
						 iov, receive->pieces, &op, &receive->request);
	return memtug_tag_receive(endpoint, source, receive->tag, receive->ignore, receive->bytes,
				  receive->length, &op, &receive->request);
}

static void start_receive(struct node *node, void *arg)
{
	struct tag_op *receive = arg;
	struct iovec *iov;

	take_buffer(receive);
	iov = make_vector(receive);
	note_start(receive, iov, post_receive(receive, iov));
}

static struct tag_op *start(const struct tag_op *plan, node_fn *fn)
{
	struct tag_op *tag_op = shared(sizeof(*tag_op));

	*tag_op = *plan;
	tag_op->status = -EINPROGRESS;
	tag_op->envelope.size = sizeof(tag_op->envelope);
	node_call(tag_op->node, fn, tag_op);
	return tag_op;
}

struct tag_op *tag_op_send(const struct tag_op *plan)
{
	return start(plan, start_send);
}

struct tag_op *tag_op_receive(const struct tag_op *plan)
{
	return start(plan, start_receive);
}

int outcome(const struct tag_op *tag_op)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (LOAD(tag_op->status) == -EINPROGRESS) {
		if (now_ms() > deadline)
			FAIL("Gave up on the tag_op with tag %#jx and length %ju", tag_op->tag,
			     tag_op->length);
		tick();
	}
	return tag_op->status;
}

uint64_t immediate_of(const struct tag_op *receive)
{
	CHECK_EQ(0, outcome(receive));
	return receive->envelope.immediate;
}

static void cancel(struct node *node, void *arg)
{
	struct cancellation *cancellation = arg;
	struct memtug_request *request = cancellation->tag_op->request;

	cancellation->result = request ? memtug_request_cancel(request) : -EALREADY;
}

int tag_op_cancel(struct tag_op *tag_op)
{
	struct cancellation *cancellation = shared(sizeof(*cancellation));

	cancellation->tag_op = tag_op;
	node_call(tag_op->node, cancel, cancellation);
	return cancellation->result;
}

int node_tell(struct node *from, struct node *to, uint64_t length, enum memory memory)
{
	struct tag_op *receive = RECEIVE(to, .tag = TELL_TAG, .length = length, .memory = memory);
	struct tag_op *send = SEND(from, to, .tag = TELL_TAG, .length = length, .memory = memory);

	CHECK_EQ(0, outcome(send));
	CHECK_EQ(0, outcome(receive));
	CHECK_EQ(length, receive->envelope.length);
	return (int)receive->envelope.path;
}

void settle(struct node *a, struct node *b)
{
	for (int i = 0; i < 2; i++) {
		node_deliver(a, b, 8);
		node_deliver(b, a, 8);
	}
}

bool lingers(const struct tag_op *tag_op, struct node *other)
{
	settle(tag_op->node, other);
	return LOAD(tag_op->status) == -EINPROGRESS;
}

bool holds(struct node *node, uint64_t tag, uint64_t ignore)
{
	int result = memtug_tag_probe(node->endpoint, NULL, tag, ignore, NULL, 0, NULL);

	CHECK(!result || result == -ETIMEDOUT);
	return !result;
}

struct memtug_claim *claim_next(struct node *node, uint64_t tag, uint64_t ignore)
{
	struct memtug_claim *claim;

	WAIT_UNTIL(holds(node, tag, ignore));
	MUST(memtug_tag_probe(node->endpoint, NULL, tag, ignore, NULL, 0, &claim));
	return claim;
}
