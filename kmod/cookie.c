// SPDX-License-Identifier: GPL-2.0
/*
 * Adding and removing cookies. Look-up is inline in the header, since every copy does one.
 */
#include <linux/random.h>

#include "cookie.h"

int memtug_cookie_table_init(struct memtug_cookie_table *table)
{
	return rhashtable_init(&table->hash, &memtug_cookie_params);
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
		err = rhashtable_lookup_insert_fast(&table->hash, &cookie->node,
						    memtug_cookie_params);
	} while (err == -EEXIST);

	/* Every other failure means that the table could not grow. */
	return err ? -ENOMEM : 0;
}

/* Does nothing if @cookie is not in the table. */
void memtug_cookie_remove(struct memtug_cookie_table *table, struct memtug_cookie *cookie)
{
	rhashtable_remove_fast(&table->hash, &cookie->node, memtug_cookie_params);
}
