/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Learning that a DMA channel is about to go.
 */
#ifndef MEMTUG_DMA_WATCH_H
#define MEMTUG_DMA_WATCH_H

#include <linux/dmaengine.h>

/* @going is called with a controller or a channel's device, and may sleep. */
int memtug_dma_watch_init(void (*going)(struct device *device));
void memtug_dma_watch_exit(void);

bool memtug_dma_watch_start(void);
bool memtug_dma_watch_covers(const struct dma_chan *chan);

#endif
