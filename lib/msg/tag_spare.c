// SPDX-License-Identifier: BSD-2-Clause
/*
 * The memory of unexpected messages, kept for the next ones of the same size.
 *
 * malloc() has only seven of a size at hand, and after a burst it gives the pages back, so that the
 * next burst faults them in again. Each stack holds messages of one size at a time. Spares are freed
 * once a second, and before they would take the endpoint past unexpected_limit.
 */
#include <stdlib.h>

#include "msg/tag.h"

#define SPARE_BYTES_MAX (UINT64_C(4) << 20)

static struct memtug_claim **stack_for(struct tag_endpoint *tags, uint64_t cost)
{
	return &tags->spares[(uint32_t)(cost / 16) % SPARE_STACKS];
}

static bool fits_limit(const struct memtug_endpoint *endpoint, uint64_t cost)
{
	const struct tag_endpoint *tags = tag_endpoint(endpoint);

	return tags->held + tags->leftovers + tags->spare_bytes + cost <=
	       endpoint->config.unexpected_limit;
}

static noinline struct memtug_claim *message_malloc(struct memtug_endpoint *endpoint, uint64_t cost)
{
	if (tag_endpoint(endpoint)->spare_bytes && !fits_limit(endpoint, cost))
		spares_free(endpoint);
	return malloc(cost - sizeof(size_t));
}

struct memtug_claim *message_alloc(struct memtug_endpoint *endpoint, uint64_t capacity)
{
	struct tag_endpoint *tags = tag_endpoint(endpoint);
	uint64_t cost = message_cost(capacity);
	struct memtug_claim **stack = stack_for(tags, cost), *message = *stack;

	if (!message || message_cost(message->capacity) != cost)
		return message_malloc(endpoint, cost);
	*stack = message->next_spare;
	tags->spare_bytes -= cost;
	return message;
}

void message_recycle(struct memtug_claim *message)
{
	struct tag_endpoint *tags = tag_endpoint(message->endpoint);
	uint64_t cost = message_cost(message->capacity);
	struct memtug_claim **stack = stack_for(tags, cost);

	if ((*stack && message_cost((*stack)->capacity) != cost) ||
	    tags->spare_bytes + cost > SPARE_BYTES_MAX || !fits_limit(message->endpoint, cost)) {
		free(message);
		return;
	}
	message->next_spare = *stack;
	*stack = message;
	tags->spare_bytes += cost;
}

void spares_free(struct memtug_endpoint *endpoint)
{
	struct tag_endpoint *tags = tag_endpoint(endpoint);

	for (unsigned int i = 0; i < SPARE_STACKS; i++) {
		while (tags->spares[i]) {
			struct memtug_claim *message = tags->spares[i];

			tags->spares[i] = message->next_spare;
			free(message);
		}
	}
	tags->spare_bytes = 0;
}
