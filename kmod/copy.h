/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Copies by cookie.
 */
#ifndef MEMTUG_COPY_H
#define MEMTUG_COPY_H

#include <linux/memtug.h>

struct memtug_client;
struct memtug_transfer;

void memtug_copy(struct memtug_client *client, struct memtug_ioc_copy *request);
void memtug_copy_in_worker(struct memtug_client *client, struct memtug_ioc_copy *request);
bool memtug_copy_clipped(struct memtug_client *client, struct memtug_ioc_copy *request);

bool memtug_copy_begin_pinned(struct memtug_transfer *transfer, struct memtug_ioc_copy *request);
void memtug_copy_finish(struct memtug_client *client, struct memtug_transfer *transfer,
			struct memtug_ioc_copy *request);

#endif
