/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The dmaengine channels that the module holds, and the copies that wait for them.
 */
#ifndef MEMTUG_DMA_POOL_H
#define MEMTUG_DMA_POOL_H

#include "dma_engine.h"
#include "region.h"

struct memtug_dma_job {
	struct memtug_dma_copy copy;
	struct memtug_region
		*regions[2]; /* that hold its pages; NULL for the caller's own memory */

	/* Private to the pool. */
	struct list_head node;
	struct completion done;
	int result;
};

/* A module parameter. */
extern unsigned int memtug_dma_max_channels;
extern const struct attribute_group memtug_dma_sysfs_group;

int memtug_dma_pool_init(void);
void memtug_dma_pool_exit(void);

bool memtug_dma_pool_has_channel(void);
int memtug_dma_pool_wait(void);
int memtug_dma_pool_run(struct memtug_dma_job *job);

#endif
