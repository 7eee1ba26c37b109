// SPDX-License-Identifier: BSD-2-Clause
/* Making and freeing an endpoint. */
#include <stdlib.h>
#include <sys/eventfd.h>

#include "core/request.h"
#include "core/server.h"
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
	endpoint->thread = pthread_self();
	endpoint->interrupt_fd = -1;
	endpoint->signals = SIGNAL_FILTER_INIT;
	endpoint->exclusive_in = fork_generation();
	err = config_load(&endpoint->config, options);
	if (!err) {
		fd_private_begin();
		endpoint->interrupt_fd = fd_private_end(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
		err = endpoint->interrupt_fd < 0 ? fail_errno("making an eventfd") : 0;
	}
	if (!err)
		err = link_host_init(&endpoint->host, &endpoint->config, &peer_link_ops);
	if (err) {
		fd_close(&endpoint->interrupt_fd);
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
	list_init(&endpoint->open);
	list_init(&endpoint->busy_clients);
	server_init(endpoint);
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
		lock_await_event(endpoint);
	return 0;
}
