/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The dmaengine channels that the module holds, and the jobs that wait for them.
 */
#ifndef MEMTUG_DMA_QUEUE_H
#define MEMTUG_DMA_QUEUE_H

#include "dma_engine.h"
#include "side.h"

struct memtug_dma_job {
	struct memtug_dma_copy copy;
	const struct memtug_side *target;
	const struct memtug_side *source;
	struct memtug_lookup lookup; /* of the source's pages */

	/* Private to the queue. */
	struct list_head node;
	struct completion done;
	int result;
};

enum memtug_dma_state {
	MEMTUG_DMA_OPEN,
	MEMTUG_DMA_CLOSING,
	MEMTUG_DMA_HUNG,
};

/* Is given a channel's device in the dma class, and may not sleep. */
typedef void memtug_dma_visitor(const struct device *chan_device, void *arg);

/* A module parameter. */
extern unsigned int memtug_dma_max_channels;

int memtug_dma_queues_init(void);
void memtug_dma_queues_exit(void);

/* Callers of these three keep each other out. */
void memtug_dma_queue_open(struct dma_chan *chan);
bool memtug_dma_queues_close_idle(void);
void memtug_dma_queues_close(struct device *device);

bool memtug_dma_queue_exists(const struct dma_chan *chan);
void memtug_dma_queues_visit(enum memtug_dma_state state, memtug_dma_visitor *visit, void *arg);
unsigned int memtug_dma_queues_cost_to_beat(int node);
bool memtug_dma_queues_claim(void);
int memtug_dma_queues_wait(void);
int memtug_dma_queues_run(struct memtug_dma_job *job);

static inline bool memtug_dma_is_near(const struct device *controller, int node)
{
	int own = dev_to_node((struct device *)controller);

	return own == node || own == NUMA_NO_NODE || node == NUMA_NO_NODE;
}

#endif
