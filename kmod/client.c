// SPDX-License-Identifier: GPL-2.0
/*
 * The life of a descriptor. No call can be running on it when it closes.
 */
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "client.h"
#include "space.h"

bool memtug_draining;

struct memtug_client *memtug_client_open(void)
{
	struct memtug_client *client;

	if (READ_ONCE(memtug_draining))
		return ERR_PTR(-ESHUTDOWN);
	client = kzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);
	if (!client)
		return ERR_PTR(-ENOMEM);
	client->stats = alloc_percpu_gfp(struct memtug_stats, GFP_KERNEL_ACCOUNT);
	if (!client->stats) {
		kfree(client);
		return ERR_PTR(-ENOMEM);
	}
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
	struct memtug_client *client = container_of(ref, struct memtug_client, ref);

	free_percpu(client->stats);
	kfree(client);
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
	static const char *const names[MEMTUG_NR_STATS] = {
		[MEMTUG_STAT_COPIES] = "copies",
		[MEMTUG_STAT_COPIED_BYTES] = "copied-bytes",
		[MEMTUG_STAT_FAULTS] = "faults",
		[MEMTUG_STAT_HUGE_FAULTS] = "huge-faults",
		[MEMTUG_STAT_SCRATCH_FAULTS] = "scratch-faults",
		[MEMTUG_STAT_OFFLOADED_BYTES] = "offloaded-bytes",
		[MEMTUG_STAT_OFFLOAD_ERRORS] = "offload-errors",
	};
	struct memtug_usage usage = memtug_usage_read(&memtug_ledger, &client->usage);
	enum memtug_stat stat;

	seq_printf(out, "memtug-regions:\t%llu\n", usage.regions);
	seq_printf(out, "memtug-mappings:\t%llu\n", usage.mappings);
	seq_printf(out, "memtug-pinned-bytes:\t%llu\n", usage.pinned_bytes);
	for (stat = 0; stat < MEMTUG_NR_STATS; stat++)
		seq_printf(out, "memtug-%s:\t%llu\n", names[stat],
			   memtug_stats_sum(client->stats, stat));
}
