// SPDX-License-Identifier: BSD-2-Clause
/* Entering protocols in an endpoint's tables, and making room for their state. */
#include <stdlib.h>

#include "core/request.h"

static size_t state_size(size_t size)
{
	return align_up(size, _Alignof(max_align_t));
}

struct memtug_endpoint *protocols_alloc_endpoint(const struct protocol *const *protocols)
{
	size_t size = state_size(sizeof(struct memtug_endpoint));
	struct memtug_endpoint *endpoint;

	for (int i = 0; protocols[i]; i++)
		size += state_size(protocols[i]->endpoint_size);
	endpoint = calloc(1, size);
	for (int i = 0; endpoint && protocols[i]; i++) {
		size -= state_size(protocols[i]->endpoint_size);
		endpoint->state[protocols[i]->number] = (char *)endpoint + size;
	}
	return endpoint;
}

struct memtug_peer *protocols_alloc_peer(const struct protocol *const *protocols)
{
	size_t size = state_size(sizeof(struct memtug_peer));
	struct memtug_peer *peer;

	for (int i = 0; protocols[i]; i++)
		size += state_size(protocols[i]->peer_size);
	peer = calloc(1, size);
	for (int i = 0; peer && protocols[i]; i++) {
		size -= state_size(protocols[i]->peer_size);
		peer->state[protocols[i]->number] = (char *)peer + size;
	}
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
