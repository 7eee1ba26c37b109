// SPDX-License-Identifier: BSD-2-Clause
/* Opening and closing an endpoint, and the calls that only pass through it to a lower layer. */
#include <limits.h>
#include <stdlib.h>

#include "endpoint/background.h"
#include "endpoint/inbox.h"
#include "endpoint/request.h"
#include "os/blob.h"

static void init_regions(struct memtug_endpoint *endpoint)
{
	const struct config *config = &endpoint->config;

	endpoint->device = (struct device){ .fd = -ECANCELED };
	if (config_allows(config, MEMTUG_PATH_MAPPED) || config_allows(config, MEMTUG_PATH_DEVICE))
		device_open(&endpoint->device);
	registry_init(&endpoint->registry, config, &endpoint->device, endpoint->host.address.id);
	endpoint->holder = (struct holder){
		.config = config,
		.device = &endpoint->device,
		.own = &endpoint->registry,
	};
	windows_init(&endpoint->holder.windows, config->map_alignment);
}

int memtug_endpoint_open(const struct memtug_options *options, struct memtug_endpoint **result)
{
	struct memtug_endpoint *endpoint;
	int err;

	if (!result)
		return fail_null("result pointer");
	endpoint = calloc(1, sizeof(*endpoint));
	if (!endpoint)
		return fail(-ENOMEM, "no memory for an endpoint");
	err = config_load(&endpoint->config, options);
	if (!err)
		err = link_host_init(&endpoint->host, &endpoint->config, &peer_link_ops);
	if (err) {
		config_release(&endpoint->config);
		free(endpoint);
		return err;
	}
	init_regions(endpoint);
	list_init(&endpoint->sending);
	list_init(&endpoint->ended);
	list_init(&endpoint->faulty);
	list_init(&endpoint->spare_requests);
	endpoint->users = 1;
	endpoint->chores_due = clock_coarse() + CHORES_NS;
	*result = endpoint;
	return 0;
}

void endpoint_put(struct memtug_endpoint *endpoint)
{
	if (--endpoint->users)
		return;
	requests_free_spare(endpoint);
	free(endpoint);
}

int memtug_endpoint_close(struct memtug_endpoint *endpoint)
{
	if (!endpoint || registry_inherited(&endpoint->registry))
		return 0;
	if (endpoint->in_callback)
		return fail_in_callback();
	endpoint->closed = true;
	endpoint->in_callback = true;
	uring_cancel(&endpoint->uring);
	/* The callbacks still find every handle in place, and every new operation fails. */
	list_for_each(node, &endpoint->host.all) {
		struct link *link = container_of(node, struct link, all);

		link_close(link);
		peer_cancel(link_peer(link));
	}
	list_for_each(node, &endpoint->host.all)
		background_wait(endpoint,
				&container_of(node, struct memtug_peer, link.all)->transfers);
	while (requests_call_back(endpoint, INT_MAX))
		;
	list_for_each(node, &endpoint->host.all)
		peer_destroy(link_peer(container_of(node, struct link, all)));
	link_host_destroy(&endpoint->host);
	registry_destroy(&endpoint->registry);
	inbox_drop_spare(endpoint);
	uring_destroy(&endpoint->uring);
	device_close(&endpoint->device, -ECANCELED);
	config_release(&endpoint->config);
	endpoint_put(endpoint);
	return 0;
}

int memtug_endpoint_address(const struct memtug_endpoint *endpoint, void *address, size_t size)
{
	if (!endpoint)
		return fail_null("endpoint");
	return blob_pack(BLOB_ADDRESS, &endpoint->host.address, sizeof(endpoint->host.address),
			 address, size);
}

int memtug_endpoint_setting(struct memtug_endpoint *endpoint, unsigned int index,
			    struct memtug_setting_info *info)
{
	return endpoint ? config_describe(&endpoint->config, index, info) : fail_null("endpoint");
}

int memtug_region_register(struct memtug_endpoint *endpoint, void *address, uint64_t length,
			   unsigned int access, struct memtug_region **region)
{
	if (!endpoint || !region)
		return fail_null("endpoint or the result pointer");
	return registry_add(&endpoint->registry, address, length, access, region);
}

int memtug_memory_alloc(struct memtug_endpoint *endpoint, uint64_t length, unsigned int flags,
			void **address)
{
	if (!endpoint || !address)
		return fail_null("endpoint or the result pointer");
	return heap_alloc(&endpoint->registry.heap, length, flags, address);
}

int memtug_memory_free(struct memtug_endpoint *endpoint, void *address)
{
	return endpoint ? registry_free_memory(&endpoint->registry, address) :
			  fail_null("endpoint");
}
