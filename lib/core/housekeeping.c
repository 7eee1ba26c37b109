// SPDX-License-Identifier: BSD-2-Clause
/* What progress does about once a second: giving back what the endpoint no longer needs. */
#include "core/endpoint.h"
#include "link/stats.h"

/*
 * The module cannot be unloaded while it is open or mapped. So while it drains, let go of it as
 * soon as no region of ours needs it, and take its successor up when that comes.
 */
static void follow_module(struct memtug_endpoint *endpoint)
{
	struct device *device = &endpoint->device;

	if (device->fd == -ESHUTDOWN) {
		device_open(device);
		if (device->fd >= 0)
			log_print(&endpoint->config.log, MEMTUG_LOG_INFO, "the module is back");
		else
			device->fd = -ESHUTDOWN;
	} else if (device->fd >= 0 && device_draining()) {
		rcache_trim(&endpoint->registry.rcache, 0);
		if (!endpoint->registry.cookies && !endpoint->uring.busy) {
			device_close(device, -ESHUTDOWN);
			log_print(&endpoint->config.log, MEMTUG_LOG_INFO,
				  "the module is draining; using the other paths");
		}
	} else {
		return;
	}
	map_cache_evict_module(&endpoint->rkeys.maps);
}

void endpoint_housekeeping(struct memtug_endpoint *endpoint)
{
	endpoint->housekeeping_due = endpoint->host.ticked + HOUSEKEEPING_NS;
	protocols_call(endpoint, housekeeping, endpoint);
	follow_module(endpoint);
	link_host_count(&endpoint->host);
}
