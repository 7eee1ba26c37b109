// SPDX-License-Identifier: BSD-2-Clause
/* Taking memory back. Whoever does so looks for its users, so that they need not announce themselves. */
#include "core/memory.h"
#include "core/request.h"
#include "util/barrier.h"

#define DRAIN_US 1000
#define PAUSE_US 100

bool request_uses_memory(struct memtug_request *request, struct range range)
{
	return request->live && request->status == -EINPROGRESS && request->type->uses_memory &&
	       request->type->uses_memory(request, range);
}

bool endpoint_uses_memory(const struct memtug_endpoint *endpoint, struct range range)
{
	bool used = false;

	for (uint64_t i = 0; i < endpoint->requests && !used; i++)
		used = request_uses_memory(endpoint->request_table[i], range);
	list_for_each(node, &endpoint->clients) {
		struct endpoint_client *client = container_of(node, struct endpoint_client, all);

		used = used ||
		       (client->ops->uses_memory && client->ops->uses_memory(client, range));
	}
	return used;
}

int endpoint_check_unused(const struct memtug_endpoint *endpoint, struct range range)
{
	if (endpoint_uses_memory(endpoint, range))
		return fail(-EBUSY, "an operation still uses the memory at %p", range.start);
	return 0;
}

static uint64_t hazard_of(const struct link *link)
{
	if (!link->peer_lane || link->gone || !peer_may_map(link_peer(link)))
		return HAZARD_UNARMED;
	return atomic_load_explicit(&link->peer_lane->hazard, memory_order_acquire);
}

static unsigned int hazard_slots_used(const struct registry *registry)
{
	unsigned int slot = 0;

	while (slot < HAZARD_SLOTS && registry_hazard(registry, slot) != HAZARD_UNARMED)
		slot++;
	return slot;
}

static bool any_hazard_armed(struct memtug_endpoint *endpoint, unsigned int slots)
{
	for (unsigned int slot = 0; slot < slots; slot++)
		if (hazard_is_armed(registry_hazard(&endpoint->registry, slot)))
			return true;
	list_for_each(node, &endpoint->host.all)
		if (hazard_is_armed(hazard_of(container_of(node, struct link, all))))
			return true;
	return false;
}

/* Whether @token is that of @region or, if that is null, of any. */
static bool is_token_of(const struct registry *registry, const struct memtug_region *region,
			uint64_t token)
{
	if (region || !(token & USER_TOKEN))
		return region && region->key.token == token;
	for (uint32_t slot = 0; slot < registry->slots.made; slot++)
		if (registry->by_slot[slot] && registry->by_slot[slot]->key.token == token)
			return true;
	return false;
}

/* The tokens have been cleared. See shm/hazard.h. */
static void wait_for_puts(struct memtug_endpoint *endpoint, const struct memtug_region *region)
{
	const struct registry *registry = &endpoint->registry;
	struct link_host *host = &endpoint->host;
	unsigned int slots;

	guard_cancel();
	atomic_thread_fence(memory_order_seq_cst);
	/* A peer may put as soon as it has sent its hello, and its lane comes with that. */
	for (uint64_t i = 0; i < endpoint->config.max_peers && link_host_check_sockets(host); i++)
		;
	slots = hazard_slots_used(registry);
	if (!any_hazard_armed(endpoint, slots))
		return;
	/* If a seccomp filter has come since the start, time drains a store buffer too. */
	if (!(registry->terms & RKEY_WRITERS_FENCE) && !membarrier_global())
		usleep(DRAIN_US);
	for (unsigned int slot = 0; slot < slots; slot++)
		while (is_token_of(registry, region, registry_hazard(registry, slot)) &&
		       hazard_slot_is_held(registry->table.id.fd, slot))
			usleep(PAUSE_US);
	list_for_each(node, &host->all) {
		struct link *link = container_of(node, struct link, all);

		while (is_token_of(registry, region, hazard_of(link)))
			link_pause(link);
	}
}

static bool revoke_one(const struct memtug_region *region)
{
	if (!region || !region->persistent)
		return false;
	registry_clear_token(region);
	return region->key.access & MEMTUG_ACCESS_WRITE;
}

void endpoint_revoke(struct memtug_endpoint *endpoint, const struct memtug_region *region)
{
	const struct registry *registry = &endpoint->registry;
	bool writable = revoke_one(region);

	for (uint32_t slot = 0; !region && slot < registry->slots.made; slot++)
		writable |= revoke_one(registry->by_slot[slot]);
	if (writable)
		wait_for_puts(endpoint, region);
}
