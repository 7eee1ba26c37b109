/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking memory back: from the endpoint's own operations, and from its peers. */
#ifndef CORE_MEMORY_H
#define CORE_MEMORY_H

#include "core/endpoint.h"

struct memtug_request;

/* Whether the request has not ended, and may yet touch the range. */
bool request_uses_memory(struct memtug_request *request, struct range range);

/* Whether an operation that has not ended may yet touch the range. The second says -EBUSY. */
bool endpoint_uses_memory(const struct memtug_endpoint *endpoint, struct range range);
int endpoint_check_unused(const struct memtug_endpoint *endpoint, struct range range);

/*
 * Makes a user's region stale, or all of them if @region is null, and waits for the puts of trusted
 * peers that have begun. registry_remove() then cuts off the rest.
 */
void endpoint_revoke(struct memtug_endpoint *endpoint, const struct memtug_region *region);

#endif
