// SPDX-License-Identifier: GPL-2.0
/*
 * The cookie table. The time that a wrong guess takes must not say how close it was: buckets are
 * chosen by a randomly keyed hash of the whole value, and values are compared in one step.
 */
#include <linux/random.h>
#include <linux/rhashtable.h>

#include "cookie.h"

static int cookie_differs(struct rhashtable_compare_arg *arg, const void *entry)
{
	const struct memtug_cookie *cookie = entry;

	return cookie->value != *(const u64 *)arg->key;
}

static const struct rhashtable_params cookie_params = {
	.head_offset = offsetof(struct memtug_cookie, node),
	.key_offset = offsetof(struct memtug_cookie, value),
	.key_len = sizeof(u64),
	.obj_cmpfn = cookie_differs,
	.automatic_shrinking = true,
};

int memtug_cookie_table_init(struct memtug_cookie_table *table)
{
	return rhashtable_init(&table->hash, &cookie_params);
}

void memtug_cookie_table_destroy(struct memtug_cookie_table *table)
{
	rhashtable_destroy(&table->hash);
}

static u64 draw_value(void)
{
	u64 value;

	do {
		value = get_random_u64() >> 1;
	} while (!value);
	return value;
}

/* Gives @cookie a value that no other entry has, and publishes it. */
int memtug_cookie_add(struct memtug_cookie_table *table, struct memtug_cookie *cookie)
{
	int err = wait_for_random_bytes();

	if (err)
		return -ERESTARTNOINTR;
	do {
		cookie->value = draw_value();
		err = rhashtable_lookup_insert_fast(&table->hash, &cookie->node, cookie_params);
	} while (err == -EEXIST);

	/* Every other failure means that the table could not grow. */
	return err ? -ENOMEM : 0;
}

/* Does nothing if @cookie is not in the table. */
void memtug_cookie_remove(struct memtug_cookie_table *table, struct memtug_cookie *cookie)
{
	rhashtable_remove_fast(&table->hash, &cookie->node, cookie_params);
}

/* The caller holds rcu_read_lock(). */
struct memtug_cookie *memtug_cookie_find(struct memtug_cookie_table *table, u64 value)
{
	return rhashtable_lookup(&table->hash, &value, cookie_params);
}
