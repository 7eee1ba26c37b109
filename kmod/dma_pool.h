/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Getting dmaengine channels when copies need them.
 */
#ifndef MEMTUG_DMA_POOL_H
#define MEMTUG_DMA_POOL_H

#include "dma_queue.h"

int memtug_dma_pool_init(void);
void memtug_dma_pool_exit(void);

bool memtug_dma_pool_provide(void);
void memtug_dma_pool_visit(memtug_dma_visitor *visit, void *arg);
bool memtug_dma_pool_has_channel(void);

#endif
