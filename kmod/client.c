// SPDX-License-Identifier: GPL-2.0
/*
 * The life of a descriptor. No call can be running on it when it closes.
 */
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "client.h"
#include "space.h"

struct memtug_client *memtug_client_open(void)
{
	struct memtug_client *client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);

	if (!client)
		return ERR_PTR(-ENOMEM);
	kref_init(&client->ref);
	memtug_region_list_init(&client->regions);
	return client;
}

void memtug_client_close(struct memtug_client *client)
{
	memtug_region_list_end(&client->regions);
	memtug_space_put(client->recent_space);
	memtug_client_put(client);
}

static void client_free(struct kref *ref)
{
	kfree(container_of(ref, struct memtug_client, ref));
}

void memtug_client_put(struct memtug_client *client)
{
	kref_put(&client->ref, client_free);
}

/*
 * Returns the caller's space with a reference. Making a space locks every VMA of the process, so
 * the descriptor keeps it alive between one short-lived region and the next.
 */
struct memtug_space *memtug_client_get_space(struct memtug_client *client)
{
	struct memtug_space *space = memtug_space_get_current();

	if (!IS_ERR(space) && READ_ONCE(client->recent_space) != space)
		memtug_space_put(xchg(&client->recent_space, memtug_space_get(space)));
	return space;
}

void memtug_client_show(struct memtug_client *client, struct seq_file *out)
{
	struct memtug_usage usage = memtug_usage_read(&memtug_ledger, &client->usage);

	seq_printf(out, "memtug-regions:\t%llu\n", usage.regions);
	seq_printf(out, "memtug-mappings:\t%llu\n", usage.mappings);
	seq_printf(out, "memtug-pinned-bytes:\t%llu\n", usage.pinned_bytes);
}
