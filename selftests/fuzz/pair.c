// SPDX-License-Identifier: GPL-2.0
/* The endpoints that a target plays with, and what must hold of the victim at the end. */
#include <stdlib.h>

#include "link/remote.h"
#include "pair.h"

#define TICKS_MAX 400 /* of a quarter of a second: well past conduit_timeout_ms */

struct side victim, rogue;
bool tampered;

void check_message(const char *data, uint64_t kept, uint64_t length)
{
	if (kept && (data[0] != message_byte(length) || memcmp(data, data + 1, kept - 1) != 0))
		REQUIRE(tampered);
}

static void handle(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct side *side = arg;

	side->received++;
	check_message(data, length, length);
	memtug_am_check(peer);
}

/* Small pools and low thresholds let a short input reach every limit. */
static void open_side(struct side *side, unsigned int conduits)
{
	static const char *const paths[] = { "paths=auto", "paths=auto", "paths=cma",
					     "paths=copy" };
	const char *const settings[] = {
		CHOOSE(paths),
		"eager_threshold=2K",
		"single_copy_threshold=8K",
		"mapped_threshold=4K",
		"piece_size=2K",
		"streaming_threshold=80K",
		"unexpected_limit=4K",
		"fast_box_size=4K",
		"fast_box_threshold=4",
		"fast_box_count=1",
		"credits=3",
		"max_fragments=4",
		"max_peers=4",
		"max_regions=32",
		"max_requests=32",
		"rma_threshold=2K",
		"conduit_window=64K",
		"close_timeout_ms=0", /* the other side is in this thread */
		conduits ? "node=alone" : NULL,
		NULL,
	};
	struct memtug_options options = { .size = sizeof(options), .settings = settings };
	void *memory;

	*side = (struct side){ .allocated = one_in(3) };
	REQUIRE(!memtug_endpoint_open(&options, &side->endpoint));
	while (conduits--)
		REQUIRE(!memtug_conduit_open(side->endpoint, NULL, NULL));
	memtug_am_set_handler(side->endpoint, COPYING_ID, handle, side);
	memtug_am_set_handler(side->endpoint, IN_PLACE_ID, handle, side);
	memtug_am_set_flags(side->endpoint, IN_PLACE_ID, MEMTUG_AM_IN_PLACE);
	if (side->allocated)
		REQUIRE(!memtug_memory_alloc(side->endpoint, REGION_SIZE, NULL, &memory));
	else
		REQUIRE((memory = calloc(1, REGION_SIZE)));
	side->memory = memory;
	REQUIRE(!memtug_region_register(side->endpoint, memory, REGION_SIZE,
					MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &side->region));
	sandbox_expose(memory, REGION_SIZE);
	sandbox_expose(side->endpoint->registry.table.base, side->endpoint->registry.table.size);
}

static struct memtug_peer *add(const struct side *from, const struct side *to)
{
	char address[MEMTUG_ADDRESS_MAX];
	struct memtug_peer *peer;

	REQUIRE(memtug_endpoint_address(to->endpoint, address, sizeof(address)) > 0);
	REQUIRE(!memtug_peer_add(from->endpoint, address, sizeof(address), &peer));
	return peer;
}

void pair_open(unsigned int conduits)
{
	/* The lower id wins when calls cross. */
	bool victim_first = choose(2);

	tampered = false;
	if (one_in(3))
		sandbox_deny_proc();
	open_side(victim_first ? &victim : &rogue, conduits);
	open_side(victim_first ? &rogue : &victim, conduits);
	victim.peer = add(&victim, &rogue);
	rogue.peer = add(&rogue, &victim);
}

static void close_side(struct side *side)
{
	if (!side->endpoint)
		return;
	sandbox_hide(side->endpoint->registry.table.base);
	sandbox_hide(side->memory);
	side->region = NULL;
	/* It reports the sends that were lost, and closes all the same. */
	REQUIRE(memtug_endpoint_close(side->endpoint) != -EDEADLK);
	if (!side->allocated)
		free(side->memory);
	*side = (struct side){ 0 };
}

bool pair_tick(void)
{
	sandbox_pass_time(4);
	return memtug_endpoint_progress(victim.endpoint) +
	       (rogue.endpoint ? memtug_endpoint_progress(rogue.endpoint) : 0);
}

static bool in_touch(const struct link *link)
{
	return link->lane || (link->remote && link->remote->channel);
}

void pair_lose_rogue(void)
{
	const struct link *link = &victim.peer->link;

	close_side(&rogue);
	for (int ticks = 0; pair_tick() || (in_touch(link) && !link->error); ticks++) {
		REQUIRE(ticks < TICKS_MAX);
		sandbox_pass_time(250);
	}
}

void pair_close(void)
{
	uint64_t before = victim.received;
	char byte = (char)message_byte(1);
	int err = memtug_am_try_send(add(&victim, &victim), COPYING_ID, &byte, 1);

	pair_tick();
	REQUIRE(err ? err == -EUSERS : victim.received > before);
	close_side(&victim);
}
