/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A table of secret names. Look-ups run under RCU, so an entry must outlive its removal by a grace
 * period. The table locks itself.
 *
 * The time that a wrong guess takes must not say how close it was: buckets are chosen by a randomly
 * keyed hash of the whole value, and values are compared in one step.
 */
#ifndef MEMTUG_COOKIE_H
#define MEMTUG_COOKIE_H

#include <linux/rhashtable.h>

struct memtug_cookie {
	struct rhash_head node;
	u64 value;
};

struct memtug_cookie_table {
	struct rhashtable hash;
};

static inline int memtug_cookie_differs(struct rhashtable_compare_arg *arg, const void *entry)
{
	const struct memtug_cookie *cookie = entry;

	return cookie->value != *(const u64 *)arg->key;
}

static const struct rhashtable_params memtug_cookie_params = {
	.head_offset = offsetof(struct memtug_cookie, node),
	.key_offset = offsetof(struct memtug_cookie, value),
	.key_len = sizeof(u64),
	.obj_cmpfn = memtug_cookie_differs,
	.automatic_shrinking = true,
};

/* The caller holds rcu_read_lock(). */
static __always_inline struct memtug_cookie *memtug_cookie_find(struct memtug_cookie_table *table,
								u64 value)
{
	return rhashtable_lookup(&table->hash, &value, memtug_cookie_params);
}

int memtug_cookie_table_init(struct memtug_cookie_table *table);
void memtug_cookie_table_destroy(struct memtug_cookie_table *table);
int memtug_cookie_add(struct memtug_cookie_table *table, struct memtug_cookie *cookie);
void memtug_cookie_remove(struct memtug_cookie_table *table, struct memtug_cookie *cookie);

#endif
