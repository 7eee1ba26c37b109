// SPDX-License-Identifier: GPL-2.0
/* Streams of checked messages. Payloads lie in the read-only noise table. */
#include <string.h>

#include "noise.h"
#include "stream.h"

#define STREAMS_MAX 8192

struct stream {
	uint64_t sent;
	uint64_t received;
};

struct burst {
	struct node *to;
	uint64_t count;
	uint64_t length;
	struct node *from;
	uint64_t total;
	int error;
};

static struct stream *stream_of(struct memtug_peer *peer)
{
	static struct stream streams[STREAMS_MAX];
	static unsigned int count;

	if (!memtug_peer_context(peer)) {
		CHECK(count < STREAMS_MAX);
		memtug_peer_set_context(peer, &streams[count++]);
	}
	return memtug_peer_context(peer);
}

static const void *payload(uint64_t number, uint64_t length)
{
	CHECK(length <= NOISE_MAX);
	return noise(number << 32 | length);
}

void stream_receive(struct memtug_peer *peer, const void *data, uint64_t length, void *node)
{
	struct stream *stream = stream_of(peer);
	struct node *receiver = node;

	CHECK((uintptr_t)data % 8 == 0);
	if (!same(payload(stream->received, length), data, length))
		FAIL("Message %ju, of %ju bytes, is wrong", stream->received, length);
	stream->received++;
	receiver->last_sender = peer;
	__atomic_fetch_add(&receiver->received, 1, __ATOMIC_RELEASE);
}

uint64_t stream_sent(struct memtug_peer *peer)
{
	return stream_of(peer)->sent;
}

uint64_t stream_received(struct memtug_peer *peer)
{
	return stream_of(peer)->received;
}

const void *stream_payload(struct memtug_peer *peer, uint64_t length)
{
	return payload(stream_sent(peer), length);
}

void stream_count(struct memtug_peer *peer)
{
	stream_of(peer)->sent++;
}

static int count_sent(struct memtug_peer *peer, int result)
{
	if (!result)
		stream_count(peer);
	return result;
}

int stream_post(struct memtug_peer *peer, uint64_t length, const struct memtug_op *op,
		struct memtug_request **request)
{
	const void *data = stream_payload(peer, length);

	return count_sent(peer, memtug_am_send(peer, STREAM_ID, data, length, op, request));
}

int stream_try(struct memtug_peer *peer, uint64_t length)
{
	const void *data = stream_payload(peer, length);

	return count_sent(peer, memtug_am_try_send(peer, STREAM_ID, data, length));
}

int stream_build(struct memtug_peer *peer, uint64_t length)
{
	void *room;
	int result = memtug_am_reserve(peer, length, &room);

	if (result)
		return result;
	CHECK((uintptr_t)room % 8 == 0);
	memcpy(room, stream_payload(peer, length), length);
	return count_sent(peer, memtug_am_commit(peer, STREAM_ID, length));
}

void stream_send(struct memtug_peer *peer, uint64_t length)
{
	int result = stream_post(peer, length, NULL, NULL);

	if (result == -EAGAIN)
		WAIT_UNTIL((result = stream_post(peer, length, NULL, NULL)) != -EAGAIN);
	MUST(result);
}

uint64_t stream_fill(struct memtug_peer *peer, uint64_t length)
{
	uint64_t count = 0;
	int result;

	while (!(result = stream_try(peer, length)))
		CHECK(++count < MIB);
	CHECK_EQ(-EAGAIN, result);
	return count;
}

static bool send_unless_fast(struct memtug_peer *peer)
{
	for (int i = 0; i < 8; i++) {
		int result = stream_try(peer, 8);

		CHECK(!result || result == -EAGAIN);
	}
	return peer_info(peer).flags & MEMTUG_PEER_FAST_SEND;
}

void stream_promote(struct node *from, struct node *to)
{
	struct memtug_peer *peer = peer_of(from, to);

	WAIT_UNTIL(send_unless_fast(peer));
}

static void send_burst(struct node *node, void *arg)
{
	struct burst *burst = arg;
	struct memtug_peer *peer = peer_of(node, burst->to);

	for (uint64_t i = 0; i < burst->count; i++)
		stream_send(peer, burst->length);
	burst->total = stream_sent(peer);
}

static struct burst *send_from(struct node *from, struct node *to, uint64_t count, uint64_t length)
{
	struct burst *burst = shared(sizeof(*burst));

	*burst = (struct burst){ .from = from, .to = to, .count = count, .length = length };
	node_call(from, send_burst, burst);
	return burst;
}

void node_send(struct node *from, struct node *to, uint64_t count, uint64_t length)
{
	send_from(from, to, count, length);
}

static void flush_all(struct node *node, void *arg)
{
	int result;

	WAIT_UNTIL((result = memtug_endpoint_flush(node->endpoint, 0)) != -ETIMEDOUT);
	MUST(result);
}

void node_flush(struct node *node)
{
	node_call(node, flush_all, NULL);
}

static void await_burst(struct node *node, void *arg)
{
	struct burst *burst = arg;
	struct memtug_peer *peer = peer_of(node, burst->from);

	WAIT_UNTIL(stream_received(peer) >= burst->total || MUST(memtug_peer_status(peer)));
	CHECK_EQ(burst->total, stream_received(peer));
}

void node_deliver(struct node *from, struct node *to, uint64_t length)
{
	node_call(to, await_burst, send_from(from, to, 1, length));
}

static void be_refused(struct node *node, void *arg)
{
	struct burst *burst = arg;
	struct memtug_peer *peer = peer_of(node, burst->to);

	stream_post(peer, 8, NULL, NULL);
	burst->error = failure_of(peer);
}

int node_refusal(struct node *from, struct node *to)
{
	struct burst *burst = shared(sizeof(*burst));

	burst->to = to;
	node_call(from, be_refused, burst);
	return burst->error;
}
