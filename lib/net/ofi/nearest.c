// SPDX-License-Identifier: BSD-2-Clause
/* How far a NIC is from the caller's CPU, as sysfs tells it. */
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "net/ofi/transport.h"

#define NODES "/sys/devices/system/node"

/* The number at position @index of a file of numbers, or -1. */
static printf_like(2, 3) int read_number(unsigned int index, const char *format, ...)
{
	char path[PATH_MAX], word[16];
	int number = -1;
	va_list arguments;
	FILE *file;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	file = fopen(path, "re");
	if (!file)
		return -1;
	for (unsigned int i = 0; i <= index && fscanf(file, "%15s", word) == 1; i++)
		if (i == index)
			number = (int)strtol(word, NULL, 10);
	fclose(file);
	return number;
}

static int numa_node(const struct transport *transport)
{
	const struct fi_bus_attr *bus = transport->info->nic ? transport->info->nic->bus_attr :
							       NULL;
	const char *name = transport->about.interface;
	int node = -1;

	if (bus && bus->bus_type == FI_BUS_PCI)
		node = read_number(0, "/sys/bus/pci/devices/%04x:%02x:%02x.%x/numa_node",
				   bus->attr.pci.domain_id, bus->attr.pci.bus_id,
				   bus->attr.pci.device_id, bus->attr.pci.function_id);
	if (node < 0)
		node = read_number(0, "/sys/class/net/%s/device/numa_node", name);
	if (node < 0)
		node = read_number(0, "/sys/class/infiniband/%s/device/numa_node", name);
	return node;
}

/* A row of distances has a column for each node that exists, and their numbers may have gaps. */
static unsigned int column_of(int node)
{
	unsigned int column = 0;

	while (node--)
		column += read_number(0, NODES "/node%d/distance", node) >= 0;
	return column;
}

void transport_locate(struct transport *transport)
{
	int distance = -1, node = numa_node(transport);
	unsigned int here;

	if (node >= 0 && !getcpu(NULL, &here))
		distance = read_number(column_of(node), NODES "/node%u/distance", here);
	transport->is_bridge = read_number(0, "/sys/class/net/%s/bridge/stp_state",
					   transport->about.interface) >= 0;
	transport->about.numa_node = node;
	transport->about.distance = distance < 0 ? 0 : distance;
}
