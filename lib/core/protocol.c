// SPDX-License-Identifier: BSD-2-Clause
/* Entering protocols in an endpoint's tables, and making room for their state. */
#include <stdlib.h>

#include "core/request.h"

/*
 * Allocates @size bytes with each protocol's state behind them, and notes its place in @state. If
 * there is an @old object of that kind, it is cleared instead.
 */
static void *alloc_with_state(const struct protocol *const *protocols, size_t size, bool of_peer,
			      void *old, void **state)
{
	size_t offset[PROTOCOLS_MAX] = { 0 };
	char *object;

	for (int i = 0; protocols[i]; i++) {
		size = align_up(size, _Alignof(max_align_t));
		offset[protocols[i]->number] = size;
		size += of_peer ? protocols[i]->peer_size : protocols[i]->endpoint_size;
	}
	object = old ? memset(old, 0, size) : calloc(1, size);
	for (int i = 0; i < PROTOCOLS_MAX; i++)
		state[i] = object && offset[i] ? object + offset[i] : NULL;
	return object;
}

struct memtug_endpoint *protocols_alloc_endpoint(const struct protocol *const *protocols)
{
	void *state[PROTOCOLS_MAX];
	struct memtug_endpoint *endpoint = alloc_with_state(protocols, sizeof(*endpoint), false,
							    NULL, state);

	if (endpoint)
		memcpy(endpoint->state, state, sizeof(state));
	return endpoint;
}

struct memtug_peer *protocols_alloc_peer(const struct protocol *const *protocols,
					 struct memtug_peer *old)
{
	void *state[PROTOCOLS_MAX];
	struct memtug_peer *peer = alloc_with_state(protocols, sizeof(*peer), true, old, state);

	if (peer)
		memcpy(peer->state, state, sizeof(state));
	return peer;
}

static void register_records(struct memtug_endpoint *endpoint, const struct protocol *protocol)
{
	for (unsigned int i = 0; i < PROTOCOL_RECORDS && protocol->records[i].handle; i++) {
		unsigned int kind = RECORD_KIND(protocol->number, i);

		endpoint->records[kind] = &protocol->records[i];
		endpoint->batches[kind] = protocol->records[i].handle_batch;
	}
}

void protocols_register(struct memtug_endpoint *endpoint, const struct protocol *const *protocols)
{
	endpoint->protocols = protocols;
	endpoint->request_size = sizeof(struct memtug_request);
	for_each_protocol(protocol, endpoint) {
		register_records(endpoint, protocol);
		endpoint->request_size = max_u64(endpoint->request_size, protocol->request_size);
		if (protocol->send)
			endpoint->senders[endpoint->sender_count++] = protocol->send;
	}
	endpoint->senders[endpoint->sender_count++] = requests_step_queue;
	protocols_call(endpoint, init, endpoint);
}
