// SPDX-License-Identifier: BSD-2-Clause
/* The registration cache. */
#include <search.h>
#include <stdlib.h>

#include "os/system.h"
#include "region/lease.h"

static int compare_ranges(const void *a, const void *b)
{
	const struct lease *x = a, *y = b;

	if (x->access != y->access)
		return x->access < y->access ? -1 : 1;
	return memcmp(x->range, y->range, sizeof(x->range));
}

static struct lease for_pages(uint64_t address, uint64_t length, unsigned int access)
{
	return (struct lease){
		.range = { align_down(address, page_size()),
			   align_up(address + length, page_size()) },
		.access = access,
		.users = 1,
	};
}

void leases_init(struct leases *leases, const struct device *device, uint64_t idle_max)
{
	*leases = (struct leases){ .device = device, .idle_max = idle_max };
	list_init(&leases->idle);
}

static void destroy(struct leases *leases, struct lease *lease)
{
	device_deregister(leases->device, lease->cookie);
	tdelete(lease, &leases->tree, compare_ranges);
	free(lease);
}

void leases_trim(struct leases *leases, uint64_t keep)
{
	for (; leases->idle_count > keep; leases->idle_count--)
		destroy(leases, container_of(list_pop(&leases->idle), struct lease, idle));
}

struct lease *lease_find(struct leases *leases, uint64_t address, uint64_t length,
			 unsigned int access)
{
	struct lease wanted = for_pages(address, length, access);
	struct lease **found = tfind(&wanted, &leases->tree, compare_ranges);

	if (!found)
		return NULL;
	if (!(*found)->users++) {
		list_remove(&(*found)->idle);
		leases->idle_count--;
	}
	return *found;
}

struct lease *lease_create(struct leases *leases, uint64_t address, uint64_t length,
			   unsigned int access, unsigned int flags)
{
	struct lease *lease = malloc(sizeof(*lease));

	if (!lease)
		return NULL;
	*lease = for_pages(address, length, access);
	list_init(&lease->idle);
	if (device_register(leases->device, lease->range[0], lease->range[1] - lease->range[0],
			    access, flags | DEVICE_LIVE, &lease->cookie)) {
		free(lease);
		return NULL;
	}
	if (tsearch(lease, &leases->tree, compare_ranges))
		return lease;
	destroy(leases, lease);
	return NULL;
}

void lease_put(struct leases *leases, struct lease *lease)
{
	if (--lease->users)
		return;
	list_append(&leases->idle, &lease->idle);
	leases->idle_count++;
	leases_trim(leases, leases->idle_max);
}
