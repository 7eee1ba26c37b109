/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An open descriptor of the device. It bounds the life of regions and gathers figures, and grants
 * nothing: several processes may share one.
 */
#ifndef MEMTUG_CLIENT_H
#define MEMTUG_CLIENT_H

#include <linux/kref.h>

#include "account.h"
#include "region_list.h"
#include "stats.h"

struct memtug_space;
struct seq_file;

struct memtug_client {
	struct kref ref; /* the file's, and one for each mapping, which may outlive it */
	struct memtug_region_list regions;
	struct memtug_usage usage; /* under the ledger's lock */
	struct memtug_stats __percpu *stats;
	struct memtug_space *recent_space;
};

/* A module parameter: refuse new descriptors and regions. */
extern bool memtug_draining;

struct memtug_client *memtug_client_open(void);
void memtug_client_close(struct memtug_client *client);
void memtug_client_put(struct memtug_client *client);
struct memtug_space *memtug_client_get_space(struct memtug_client *client);
void memtug_client_show(struct memtug_client *client, struct seq_file *out);

static inline struct memtug_client *memtug_client_get(struct memtug_client *client)
{
	kref_get(&client->ref);
	return client;
}

#endif
