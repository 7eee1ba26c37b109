// SPDX-License-Identifier: BSD-2-Clause
/* The allocator of memory that peers can map. */
#include "core/endpoint.h"

int memtug_memory_alloc(struct memtug_endpoint *endpoint, uint64_t length,
			const struct memtug_memory_options *options, void **address)
{
	struct block_kind kind = { 0 };
	struct numa_policy policy;
	int err;

	if (!endpoint || !address)
		return fail_null("endpoint or the result pointer");
	guard_endpoint(endpoint);
	err = numa_read_options(options, &kind.flags, &policy);
	if (err)
		return err;
	kind.policy = policy.mode ? &policy : NULL;
	return heap_alloc(&endpoint->registry.heap, length, &kind, address);
}

int memtug_memory_free(struct memtug_endpoint *endpoint, void *address)
{
	if (!endpoint)
		return fail_null("endpoint");
	if (endpoint_lock_is_lost(endpoint))
		return 0;
	guard_endpoint(endpoint);
	return registry_free_memory(&endpoint->registry, address);
}
