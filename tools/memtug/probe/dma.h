/* SPDX-License-Identifier: BSD-2-Clause */
/* The DMA channels that the module can give copies to, as sysfs shows them. */
#ifndef DMA_H
#define DMA_H

#include "cli.h"

#define DMA_USABLE "dma_channels"
#define DMA_HUNG "dma_hung_channels"

/*
 * Returns how many channels @listing has, and describes them in @text. Neighbours with the same driver
 * and NUMA node share an entry: "dma0chan0 and 7 more (ioatdma, node 0)".
 */
unsigned int dma_describe(const char *listing, char *text, size_t size);

#endif
