// SPDX-License-Identifier: BSD-2-Clause
/* What progress does about once a second: giving back what the endpoint no longer needs. */
#include "core/server.h"
#include "link/stats.h"

/* A refusal is not tried again, since each could be logged by a security module. */
void endpoint_seek_module(struct memtug_endpoint *endpoint)
{
	struct device *device = &endpoint->device;
	int before = device->fd;

	if (before >= 0 || before == -ECANCELED || before == -EACCES || before == -EPERM)
		return;
	device_open(device);
	if (device->fd >= 0)
		log_print(&endpoint->config.log, MEMTUG_LOG_INFO, "the module can now be used");
	else if (before == -ESHUTDOWN)
		device->fd = before;
}

/*
 * The module cannot be unloaded while it is open or mapped. So while it drains, let go of it as
 * soon as no region of ours needs it. Take up any that is loaded later.
 */
static void follow_module(struct memtug_endpoint *endpoint)
{
	struct device *device = &endpoint->device;

	if (device->fd < 0) {
		map_cache_evict_module(&endpoint->rkeys.maps);
		endpoint_seek_module(endpoint);
		return;
	}
	if (!device_draining())
		return;
	rcache_trim(&endpoint->registry.rcache, 0);
	map_cache_evict_module(&endpoint->rkeys.maps);
	if (!endpoint->registry.cookies && !endpoint->uring.busy) {
		device_close(device, -ESHUTDOWN);
		log_print(&endpoint->config.log, MEMTUG_LOG_INFO,
			  "the module is draining; using the other paths");
	}
}

void endpoint_housekeeping(struct memtug_endpoint *endpoint)
{
	endpoint->housekeeping_due = endpoint->host.ticked + HOUSEKEEPING_NS;
	protocols_call(endpoint, housekeeping, endpoint);
	guard_check_stalls(endpoint);
	follow_module(endpoint);
	link_host_count(&endpoint->host);
}
