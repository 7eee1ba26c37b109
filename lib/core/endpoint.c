// SPDX-License-Identifier: BSD-2-Clause
/* Making and closing an endpoint. */
#include <limits.h>
#include <stdlib.h>

#include "core/memory.h"
#include "core/request.h"
#include "mem/yama.h"

static void endpoint_init_memory(struct memtug_endpoint *endpoint)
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
		.must_fence = !endpoint->host.sleep.membarrier_registered,
	};
	if (!endpoint->host.sleep.can_barrier)
		endpoint->registry.terms |= RKEY_WRITERS_FENCE;
	map_cache_init(&endpoint->rkeys.maps, config->map_alignment);
}

int endpoint_create(const struct memtug_options *options, const struct protocol *const *protocols,
		    struct memtug_endpoint **result)
{
	struct memtug_endpoint *endpoint = protocols_alloc_endpoint(protocols);
	int err;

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
	endpoint_init_memory(endpoint);
	list_init(&endpoint->sending);
	list_init(&endpoint->ended);
	list_init(&endpoint->faulty);
	list_init(&endpoint->clients);
	list_init(&endpoint->busy_clients);
	endpoint->users = 1;
	endpoint->housekeeping_due = clock_coarse() + HOUSEKEEPING_NS;
	protocols_register(endpoint, protocols);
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
static void wait_for_writers(struct link_host *host)
{
	list_for_each(node, &host->all) {
		while (peer_may_write(container_of(node, struct memtug_peer, link.all))) {
			usleep(100);
			link_host_check_sockets(host);
		}
	}
}

static void run_all_callbacks(struct memtug_endpoint *endpoint)
{
	while (requests_call_back(endpoint, INT_MAX))
		;
}

/* The callbacks still find every handle in place, and every new operation fails. */
static void endpoint_cancel(struct memtug_endpoint *endpoint)
{
	endpoint_revoke(endpoint, NULL);
	wait_for_writers(&endpoint->host);
	if (endpoint->host.net)
		net_disconnect_all(endpoint->host.net);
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
	while (endpoint->uring.busy)
		uring_wait(&endpoint->uring);
	protocols_call(endpoint, cancel, endpoint);
	run_all_callbacks(endpoint);
	clients_close(endpoint);
	run_all_callbacks(endpoint);
}

static int check_not_in_callback(struct memtug_endpoint *endpoint)
{
	guard_endpoint(endpoint);
	return endpoint_in_callback(endpoint) ? fail_in_callback() : 0;
}

int memtug_endpoint_close(struct memtug_endpoint *endpoint)
{
	if (!endpoint || registry_inherited(&endpoint->registry))
		return 0;
	if (check_not_in_callback(endpoint))
		return -EDEADLK;
	progress_thread_stop(endpoint);
	guard_endpoint(endpoint);
	endpoint_quiesce(endpoint);
	endpoint_cancel(endpoint);
	list_for_each(node, &endpoint->host.all)
		peer_destroy(container_of(node, struct memtug_peer, link.all));
	protocols_call(endpoint, destroy, endpoint);
	link_host_disarm(&endpoint->host);
	link_host_destroy(&endpoint->host);
	endpoint->registry.invalidate = NULL;
	registry_destroy(&endpoint->registry);
	uring_destroy(&endpoint->uring);
	device_close(&endpoint->device, -ECANCELED);
	config_release(&endpoint->config);
	endpoint_put(endpoint);
	return 0;
}
