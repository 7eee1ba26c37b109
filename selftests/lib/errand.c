// SPDX-License-Identifier: GPL-2.0
/* Checked tagged sends and receives. A callback ends each, and publishes its status last. */
#include <stdlib.h>
#include <string.h>

#include "errand.h"
#include "noise.h"
#include "stream.h"

/* Odd, so that no buffer is aligned. */
#define MARGIN 67
#define TELL_TAG 0x7e11

struct cancellation {
	struct errand *errand;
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

const unsigned char *errand_payload(uint64_t tag, uint64_t length, uint64_t immediate)
{
	CHECK(length <= NOISE_MAX);
	return noise(random_next(&tag) + random_next(&length) * 3 + immediate);
}

static unsigned int piece_count(const struct errand *errand)
{
	return errand->pieces ?: 1;
}

/* Where piece @index starts in the message. Pieces grow, and every fourth is empty. */
static uint64_t piece_start(const struct errand *errand, uint64_t index)
{
	uint64_t count = piece_count(errand);

	if (index < count && index % 4 == 2)
		index--;
	return errand->length * index * index / (count * count);
}

static struct iovec piece(const struct errand *errand, unsigned int index)
{
	uint64_t start = piece_start(errand, index), end = piece_start(errand, index + 1);

	return (struct iovec){ errand->bytes + errand->length - end, end - start };
}

static struct iovec *make_vector(const struct errand *errand)
{
	struct iovec *iov = calloc(piece_count(errand), sizeof(*iov));

	CHECK(iov);
	for (unsigned int i = 0; i < piece_count(errand); i++)
		if (piece(errand, i).iov_len)
			iov[i] = piece(errand, i);
	return iov;
}

static void take_buffer(struct errand *errand)
{
	uint64_t size = errand->length + 2 * MARGIN;
	void *block;

	if (errand->memory == FROM_ALLOCATOR)
		MUST(memtug_memory_alloc(errand->node->endpoint, size, NULL, &block));
	else
		block = calloc(1, size);
	CHECK(block);
	errand->bytes = (unsigned char *)block + MARGIN;
}

static void conclude(struct errand *errand, int status)
{
	CHECK_EQ(-EINPROGRESS, errand->status);
	CHECK(status != -EINPROGRESS);
	if (errand->started) {
		CHECK_EQ(status, memtug_request_status(errand->request));
		memtug_request_free(errand->request);
	}
	if (errand->memory == FROM_MALLOC)
		free(errand->bytes - MARGIN);
	else if (status != -ECANCELED)
		MUST(memtug_memory_free(errand->node->endpoint, errand->bytes - MARGIN));
	errand->request = NULL;
	STORE(errand->status, status);
}

static void sent(int status, void *arg)
{
	struct errand *errand = arg;

	explicit_bzero(errand->bytes, errand->length);
	conclude(errand, status);
}

static void check_message(const struct errand *errand, int status)
{
	const struct memtug_envelope *found = &errand->envelope;
	const unsigned char *payload = errand_payload(found->tag, found->length, found->immediate);

	CHECK_EQ(found->length > errand->length ? -EMSGSIZE : 0, status);
	CHECK_EQ(status ? errand->length : found->length, found->received);
	CHECK(errand->claim || !((found->tag ^ errand->tag) & ~errand->ignore));
	CHECK(!errand->peer || found->peer == peer_of(errand->node, errand->peer));
	CHECK(memtug_path_name((int)found->path) && !found->reserved);
	for (unsigned int i = 0; i < piece_count(errand); i++) {
		struct iovec part = piece(errand, i);
		uint64_t start = piece_start(errand, i);
		uint64_t left = found->received > start ? found->received - start : 0;
		uint64_t filled = left < part.iov_len ? left : part.iov_len;

		if (!same(payload + start, part.iov_base, filled))
			FAIL("The message with tag %#jx, of %ju bytes, is wrong in piece %u",
			     found->tag, found->length, i);
		CHECK(all_zero((char *)part.iov_base + filled, part.iov_len - filled));
	}
}

static void received(int status, void *arg)
{
	struct errand *errand = arg;

	if (!status || status == -EMSGSIZE)
		check_message(errand, status);
	else
		CHECK_EQ(0, errand->envelope.received);
	CHECK(all_zero(errand->bytes - MARGIN, MARGIN));
	CHECK(all_zero(errand->bytes + errand->length, MARGIN));
	conclude(errand, status);
}

static struct memtug_op options_of(struct errand *errand, memtug_done_fn done)
{
	return (struct memtug_op){
		.size = sizeof(struct memtug_op),
		.flags = errand->flags | (errand->immediate ? MEMTUG_OP_IMMEDIATE : 0),
		.done = done,
		.arg = errand,
		.immediate = errand->immediate,
		.envelope = &errand->envelope,
		.space = errand->space,
	};
}

/* The library has to have copied the vector. */
static void note_start(struct errand *errand, struct iovec *iov, int result)
{
	explicit_bzero(iov, piece_count(errand) * sizeof(*iov));
	free(iov);
	errand->started = !result;
	if (result)
		conclude(errand, result);
}

static void start_send(struct node *node, void *arg)
{
	struct errand *send = arg;
	const unsigned char *payload = errand_payload(send->tag, send->length, send->immediate);
	struct memtug_peer *peer = peer_of(node, send->peer);
	struct memtug_op op = options_of(send, sent);
	struct iovec *iov;
	int result;

	take_buffer(send);
	for (unsigned int i = 0; i < piece_count(send); i++)
		memcpy(piece(send, i).iov_base, payload + piece_start(send, i),
		       piece(send, i).iov_len);
	iov = make_vector(send);
	if (send->pieces)
		result = memtug_tag_send_vector(peer, send->tag, iov, send->pieces, &op,
						&send->request);
	else
		result = memtug_tag_send(peer, send->tag, send->bytes, send->length, &op,
					 &send->request);
	note_start(send, iov, result);
}

static int post_receive(struct errand *receive, const struct iovec *iov)
{
	struct memtug_peer *source = receive->peer ? peer_of(receive->node, receive->peer) : NULL;
	struct memtug_endpoint *endpoint = receive->node->endpoint;
	struct memtug_op op = options_of(receive, received);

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
	struct errand *receive = arg;
	struct iovec *iov;

	take_buffer(receive);
	iov = make_vector(receive);
	note_start(receive, iov, post_receive(receive, iov));
}

static struct errand *start(const struct errand *plan, node_fn *fn)
{
	struct errand *errand = shared(sizeof(*errand));

	*errand = *plan;
	errand->status = -EINPROGRESS;
	errand->envelope.size = sizeof(errand->envelope);
	node_call(errand->node, fn, errand);
	return errand;
}

struct errand *errand_send(const struct errand *plan)
{
	return start(plan, start_send);
}

struct errand *errand_receive(const struct errand *plan)
{
	return start(plan, start_receive);
}

int outcome(const struct errand *errand)
{
	int64_t deadline = now_ms() + PATIENCE_MS;

	while (LOAD(errand->status) == -EINPROGRESS) {
		if (now_ms() > deadline)
			FAIL("Gave up on the errand with tag %#jx and length %ju", errand->tag,
			     errand->length);
		tick();
	}
	return errand->status;
}

uint64_t immediate_of(const struct errand *receive)
{
	CHECK_EQ(0, outcome(receive));
	return receive->envelope.immediate;
}

static void cancel(struct node *node, void *arg)
{
	struct cancellation *cancellation = arg;
	struct memtug_request *request = cancellation->errand->request;

	cancellation->result = request ? memtug_request_cancel(request) : -EALREADY;
}

int errand_cancel(struct errand *errand)
{
	struct cancellation *cancellation = shared(sizeof(*cancellation));

	cancellation->errand = errand;
	node_call(errand->node, cancel, cancellation);
	return cancellation->result;
}

int node_tell(struct node *from, struct node *to, uint64_t length, enum memory memory)
{
	struct errand *receive = RECEIVE(to, .tag = TELL_TAG, .length = length, .memory = memory);
	struct errand *send = SEND(from, to, .tag = TELL_TAG, .length = length, .memory = memory);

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

bool lingers(const struct errand *errand, struct node *other)
{
	settle(errand->node, other);
	return LOAD(errand->status) == -EINPROGRESS;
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
