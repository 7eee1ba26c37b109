/* SPDX-License-Identifier: GPL-2.0 */
/* Looks for what the library or the module has left behind. Each check fails its process. */
#ifndef SOAK_LEAK_H
#define SOAK_LEAK_H

#include "state.h"

/* In a rank: before it opens its endpoint, when it has no peer or region left, and after closing. */
void leak_baseline(void);
void leak_check_open(struct memtug_endpoint *endpoint, uint32_t id);
void leak_check_closed(uint32_t id);

/* In the supervisor: before the first rank, and after the last. */
void leak_node_baseline(void);
void leak_check_node(const char *directory);

#endif
