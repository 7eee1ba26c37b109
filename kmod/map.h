/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The commands that make, find and reset a mapping of a region.
 */
#ifndef MEMTUG_MAP_H
#define MEMTUG_MAP_H

#include <linux/memtug.h>

struct memtug_client;

int memtug_window_map(struct memtug_client *client, struct memtug_ioc_map *request);
int memtug_window_query(struct memtug_ioc_map_query *query);
int memtug_window_reset(u64 address);

#endif
