// SPDX-License-Identifier: GPL-2.0
/* Three endpoints in one process. */
#include "trio.h"

#define PATIENCE_NS (10000 * NS_PER_MS)

static void receive(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct trio *trio = arg;

	trio->received++;
	for (uint64_t i = 0; i < length; i++)
		trio->sum += ((const uint8_t *)data)[i];
}

static int open_endpoint(struct memtug_endpoint **endpoint)
{
	static const char *const settings[] = { "paths=copy", NULL };
	struct memtug_options options = { .size = sizeof(options), .settings = settings };

	return memtug_endpoint_open(&options, endpoint);
}

static int add(struct memtug_endpoint *from, struct memtug_endpoint *to, struct memtug_peer **peer)
{
	char address[MEMTUG_ADDRESS_MAX];
	int length = memtug_endpoint_address(to, address, sizeof(address));

	return length < 0 ? length : memtug_peer_add(from, address, length, peer);
}

static int open_party(struct trio *trio, struct party *party)
{
	return open_endpoint(&party->endpoint)				     ?:
		       add(party->endpoint, trio->victim, &party->to_victim) ?:
		       add(trio->victim, party->endpoint, &party->from_victim);
}

int trio_open(struct trio *trio)
{
	*trio = (struct trio){ 0 };
	return open_endpoint(&trio->victim)					   ?:
		       memtug_am_set_handler(trio->victim, TRIO_ID, receive, trio) ?:
		       open_party(trio, &trio->rogue)				   ?:
		       open_party(trio, &trio->bystander);
}

void trio_close(struct trio *trio)
{
	memtug_endpoint_close(trio->rogue.endpoint);
	memtug_endpoint_close(trio->bystander.endpoint);
	memtug_endpoint_close(trio->victim);
}

void trio_progress(struct trio *trio)
{
	memtug_endpoint_progress(trio->victim);
	memtug_endpoint_progress(trio->rogue.endpoint);
	memtug_endpoint_progress(trio->bystander.endpoint);
}

int trio_connect(struct trio *trio, struct party *party)
{
	uint64_t start = clock_now();
	int err;

	while ((err = memtug_peer_connect(party->to_victim, 0)) == -ETIMEDOUT &&
	       clock_now() - start < PATIENCE_NS)
		trio_progress(trio);
	return err;
}

int trio_failure(struct trio *trio, const struct memtug_peer *peer)
{
	uint64_t start = clock_now();

	while (!memtug_peer_status(peer) && clock_now() - start < PATIENCE_NS)
		trio_progress(trio);
	return memtug_peer_status(peer);
}

bool trio_delivers(struct trio *trio, struct party *party)
{
	uint64_t start = clock_now(), before = trio->received;

	if (memtug_am_send(party->to_victim, TRIO_ID, "hello", 5, NULL, NULL))
		return false;
	while (trio->received == before && clock_now() - start < PATIENCE_NS)
		trio_progress(trio);
	return trio->received == before + 1;
}
