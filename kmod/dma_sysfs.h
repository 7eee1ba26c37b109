/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The DMA channels in sysfs.
 */
#ifndef MEMTUG_DMA_SYSFS_H
#define MEMTUG_DMA_SYSFS_H

#include <linux/sysfs.h>

extern const struct attribute_group memtug_dma_sysfs_group;

#endif
