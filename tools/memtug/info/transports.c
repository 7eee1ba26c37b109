// SPDX-License-Identifier: BSD-2-Clause
/* memtug info --transports: what conduits can be opened on. It opens none that no setting names. */
#include <errno.h>
#include <stdio.h>

#include "cli.h"

#define COLUMNS "%-18s %-12s %-9s %8s %4s %-3s  %s\n"

static void print_row(const struct memtug_transport_info *info, bool first)
{
	char priority[16], node[16] = "-";

	if (first)
		printf(COLUMNS, "provider", "interface", "kind", "priority", "NUMA", "RMA",
		       "network");
	snprintf(priority, sizeof(priority), "%d", info->priority);
	if (info->numa_node >= 0)
		snprintf(node, sizeof(node), "%d", info->numa_node);
	printf(COLUMNS, info->provider, info->interface,
	       memtug_transport_kind_name((int)info->kind), priority, node,
	       info->flags & MEMTUG_TRANSPORT_RMA ? "yes" : "no", info->network);
	if (info->obstacle)
		printf("    %s\n", info->obstacle);
}

static void print_object(const struct memtug_transport_info *info, bool first)
{
	json_string(first ? "{\"transports\":[{" : ",{", "provider", info->provider);
	json_string(",", "interface", info->interface);
	json_string(",", "network", info->network);
	json_string(",", "kind", memtug_transport_kind_name((int)info->kind));
	printf(",\"priority\":%d,\"numa_node\":%d,\"rma\":%s", info->priority, info->numa_node,
	       info->flags & MEMTUG_TRANSPORT_RMA ? "true" : "false");
	json_string(",", "obstacle", info->obstacle);
	putchar('}');
}

enum status show_transports(bool json)
{
	struct memtug_transport_info info = { .size = sizeof(info) };
	struct memtug_endpoint *endpoint = open_endpoint(NULL);
	unsigned int count = 0;
	int err;

	for (; !(err = memtug_endpoint_transport(endpoint, count, &info)); count++) {
		if (json)
			print_object(&info, !count);
		else
			print_row(&info, !count);
	}
	if (!count)
		complain("%s",
			 err == -ENOENT ? "libfabric has no transport here" : memtug_last_error());
	else if (json)
		puts("]}");
	memtug_endpoint_close(endpoint);
	return count ? STATUS_OK : STATUS_UNAVAILABLE;
}
