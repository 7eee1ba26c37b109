/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A table of secret names. Look-ups run under RCU, so an entry must outlive its removal by a grace
 * period. The table locks itself.
 */
#ifndef MEMTUG_COOKIE_H
#define MEMTUG_COOKIE_H

#include <linux/rhashtable-types.h>

struct memtug_cookie {
	struct rhash_head node;
	u64 value;
};

struct memtug_cookie_table {
	struct rhashtable hash;
};

int memtug_cookie_table_init(struct memtug_cookie_table *table);
void memtug_cookie_table_destroy(struct memtug_cookie_table *table);
int memtug_cookie_add(struct memtug_cookie_table *table, struct memtug_cookie *cookie);
void memtug_cookie_remove(struct memtug_cookie_table *table, struct memtug_cookie *cookie);
struct memtug_cookie *memtug_cookie_find(struct memtug_cookie_table *table, u64 value);

#endif
