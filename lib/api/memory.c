// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on this side's memory: the allocator, and registering regions. */
#include "core/memory.h"
#include "rma/rma.h"
#include "rma/rma_rdma.h"

int memtug_memory_alloc(struct memtug_endpoint *endpoint, uint64_t length,
			const struct memtug_memory_options *options, void **address)
{
	struct block_kind kind = { 0 };
	struct numa_policy policy;
	int err;

	if (!endpoint || !address)
		return fail_null("endpoint or the result pointer");
	guard_endpoint(endpoint, return fail_inherited());
	err = numa_read_options(options, &kind.flags, &policy);
	if (err)
		return err;
	kind.policy = policy.mode ? &policy : NULL;
	err = heap_alloc(&endpoint->registry.heap, length, &kind, address);
	if (!err)
		heap_find(&endpoint->registry.heap, *address, 1)->users_own = true;
	return err;
}

static int check_unused(const struct memtug_endpoint *endpoint, void *address)
{
	const struct block *block = heap_find(&endpoint->registry.heap, address, 1);

	if (!block || block->start != address || endpoint_inherited(endpoint))
		return 0;
	if (!block->users_own)
		return fail(-EBUSY, "%p is part of a segment, and goes with that", address);
	return endpoint_check_unused(endpoint, (struct range){ block->start, block->length });
}

int memtug_memory_free(struct memtug_endpoint *endpoint, void *address)
{
	if (!endpoint)
		return fail_null("endpoint");
	if (endpoint_inherited(endpoint))
		return 0;
	guard_own_endpoint(endpoint);
	return check_unused(endpoint, address) ?:
						 registry_free_memory(&endpoint->registry, address);
}

int memtug_memory_hold(struct memtug_endpoint *endpoint)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	if (endpoint->closed)
		return fail(-EINVAL, "the endpoint has been closed");
	endpoint->memory_holds++;
	endpoint->users++;
	return 0;
}

void memtug_memory_release(struct memtug_endpoint *endpoint)
{
	if (!endpoint || endpoint_inherited(endpoint))
		return;
	guard_own_endpoint(endpoint);
	if (!endpoint->memory_holds)
		return;
	/* A close that is still under way frees the memory itself. */
	if (!--endpoint->memory_holds && endpoint->memory_kept) {
		remotes_release_mappings(endpoint);
		heap_destroy(&endpoint->registry.heap);
	}
	endpoint_put(endpoint);
}

int memtug_region_register(struct memtug_endpoint *endpoint, void *address, uint64_t length,
			   unsigned int access, struct memtug_region **region)
{
	if (!endpoint || !region)
		return fail_null("endpoint or the result pointer");
	guard_endpoint(endpoint, return fail_inherited());
	/* A region that misses the module does without it for good. */
	endpoint_seek_module(endpoint);
	return registry_add(&endpoint->registry, address, length, access,
			    !endpoint->host.job && endpoint->config.trust == TRUST_JOB, region);
}

void memtug_region_deregister(struct memtug_region *region)
{
	struct memtug_endpoint *endpoint;

	if (!region || registry_inherited(region->registry))
		return;
	endpoint = container_of(region->registry, struct memtug_endpoint, registry);
	guard_own_endpoint(endpoint);
	endpoint_revoke(endpoint, region);
	rma_rdma_revoke(endpoint, region);
	registry_remove(region);
}
