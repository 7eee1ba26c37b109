// SPDX-License-Identifier: BSD-2-Clause
/* Opening and closing an endpoint, and the calls that only pass through it to a lower layer. */
#include <limits.h>
#include <stdlib.h>

#include "mem/yama.h"
#include "rma/rma_async.h"
#include "rma/rma_rdma.h"
#include "core/hooks.h"
#include "msg/am_recv.h"
#include "core/request.h"
#include "util/blob.h"

static void init_regions(struct memtug_endpoint *endpoint)
{
	const struct config *config = &endpoint->config;

	endpoint->device = (struct device){ .fd = -ECANCELED };
	if (config_allows(config, MEMTUG_PATH_MAPPED) || config_allows(config, MEMTUG_PATH_DEVICE))
		device_open(&endpoint->device);
	registry_init(&endpoint->registry, config, &endpoint->device, endpoint->host.address.id);
	endpoint->rkeys = (struct rkey_context){
		.config = config,
		.device = &endpoint->device,
		.own = &endpoint->registry,
	};
	map_cache_init(&endpoint->rkeys.maps, config->map_alignment);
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
	yama_permit(&endpoint->config);
	init_regions(endpoint);
	list_init(&endpoint->sending);
	list_init(&endpoint->ended);
	list_init(&endpoint->faulty);
	list_init(&endpoint->clients);
	list_init(&endpoint->bulk_puts);
	list_init(&endpoint->busy_clients);
	endpoint->users = 1;
	endpoint->housekeeping_due = clock_coarse() + HOUSEKEEPING_NS;
	err = tagged_open(endpoint);
	if (!err)
		err = conduits_open(endpoint);
	if (!err && endpoint->config.flags)
		err = lock_create(endpoint);
	if (!err && (endpoint->config.flags & MEMTUG_ENDPOINT_PROGRESS_THREAD))
		err = thread_start(endpoint);
	if (err) {
		memtug_endpoint_close(endpoint);
		return err;
	}
	*result = endpoint;
	return 0;
}

void endpoint_free(struct memtug_endpoint *endpoint)
{
	requests_free_all(endpoint);
	lock_destroy(endpoint->lock);
	free(endpoint);
}

int endpoint_quiesce(struct memtug_endpoint *endpoint)
{
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	while (endpoint->in_callback)
		lock_wait(endpoint, UINT64_MAX);
	return 0;
}

/* A write by cross-memory attach or into an arena cannot be revoked, and the buffer is the user's. */
static void wait_for_helpers(struct link_host *host)
{
	list_for_each(node, &host->all) {
		while (fetches_in_danger(container_of(node, struct memtug_peer, link.all))) {
			usleep(100);
			link_host_check_sockets(host);
		}
	}
}

static void call_everybody_back(struct memtug_endpoint *endpoint)
{
	while (requests_call_back(endpoint, INT_MAX))
		;
}

/* The callbacks still find every handle in place, and every new operation fails. */
static void cancel_everything(struct memtug_endpoint *endpoint)
{
	wait_for_helpers(&endpoint->host);
	if (endpoint->host.net)
		net_leave(endpoint->host.net);
	endpoint->closed = true;
	endpoint->in_callback = true;
	if (endpoint->lock)
		endpoint->lock->runner = pthread_self();
	uring_cancel(&endpoint->uring);
	list_for_each(node, &endpoint->host.all) {
		struct link *link = container_of(node, struct link, all);

		link_close(link);
		peer_cancel(link_peer(link));
	}
	list_for_each(node, &endpoint->host.all)
		background_wait(endpoint,
				&container_of(node, struct memtug_peer, link.all)->transfers);
	tagged_cancel(endpoint);
	call_everybody_back(endpoint);
	clients_close(endpoint);
	call_everybody_back(endpoint);
}

static int check_not_called_back(struct memtug_endpoint *endpoint)
{
	guard_endpoint(endpoint);
	return endpoint_in_callback(endpoint) ? fail_in_callback() : 0;
}

int memtug_endpoint_close(struct memtug_endpoint *endpoint)
{
	if (!endpoint || registry_inherited(&endpoint->registry))
		return 0;
	if (check_not_called_back(endpoint))
		return -EDEADLK;
	thread_stop(endpoint);
	guard_endpoint(endpoint);
	endpoint_quiesce(endpoint);
	cancel_everything(endpoint);
	list_for_each(node, &endpoint->host.all)
		peer_destroy(link_peer(container_of(node, struct link, all)));
	tagged_close(endpoint);
	link_host_disarm(&endpoint->host);
	link_host_destroy(&endpoint->host);
	endpoint->registry.invalidate = NULL;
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
	guard_endpoint(endpoint);
	return blob_pack(BLOB_ADDRESS, &endpoint->host.contact,
			 contact_size(&endpoint->host.contact), address, size);
}

int memtug_endpoint_setting(struct memtug_endpoint *endpoint, unsigned int index,
			    struct memtug_setting_info *info)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
	return config_describe(&endpoint->config, index, info);
}

int memtug_endpoint_set_failure_handler(struct memtug_endpoint *endpoint, memtug_failure_fn handler,
					void *arg)
{
	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
	endpoint->on_failure = handler;
	endpoint->failure_arg = arg;
	return 0;
}

int memtug_region_register(struct memtug_endpoint *endpoint, void *address, uint64_t length,
			   unsigned int access, struct memtug_region **region)
{
	if (!endpoint || !region)
		return fail_null("endpoint or the result pointer");
	guard_endpoint(endpoint);
	return registry_add(&endpoint->registry, address, length, access, region);
}

void memtug_region_deregister(struct memtug_region *region)
{
	struct memtug_endpoint *endpoint;

	if (!region || registry_inherited(region->registry))
		return;
	endpoint = container_of(region->registry, struct memtug_endpoint, registry);
	guard_endpoint(endpoint);
	bulk_stop_puts(endpoint, region);
	registry_remove(region);
}
