// SPDX-License-Identifier: BSD-2-Clause
/* Allocations that take options. */
#include "endpoint/endpoint.h"

int memtug_memory_alloc_with(struct memtug_endpoint *endpoint, uint64_t length,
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
	return heap_alloc_kind(&endpoint->registry.heap, length, &kind, address);
}
