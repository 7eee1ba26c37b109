/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Copies between arrays of pages on one dmaengine channel.
 */
#ifndef MEMTUG_DMA_ENGINE_H
#define MEMTUG_DMA_ENGINE_H

#include <linux/completion.h>
#include <linux/dmaengine.h>
#include <linux/sizes.h>

/* The most that one copy moves, and the most pages that it touches on each side. */
#define MEMTUG_DMA_MAX_BYTES SZ_1M
#define MEMTUG_DMA_MAX_PAGES (MEMTUG_DMA_MAX_BYTES / PAGE_SIZE + 1)

/* Bytes that start @offset into the first of @pages, and go on through those that follow. */
struct memtug_dma_buffer {
	struct page **pages;
	size_t offset;
};

struct memtug_dma_copy {
	struct memtug_dma_buffer to;
	struct memtug_dma_buffer from;
	size_t length;
	size_t moved; /* out: these first bytes have been copied, and the rest not touched */
	size_t offloaded; /* out: how many of them the engine moved */
	bool failed; /* out: the engine reported an error, or hung */
};

/* One descriptor: bytes that are physically contiguous on both sides. */
struct memtug_dma_run {
	struct memtug_dma_engine *engine;
	dma_addr_t to;
	dma_addr_t from;
	u32 start; /* in the copy */
	u32 length;
	bool accepted; /* by the driver */
	atomic_t reported;
};

struct memtug_dma_engine {
	struct dma_chan *chan; /* NULL once it has been given back */
	struct device *chan_device; /* in the dma class; names the channel even after that */
	struct device *controller;
	struct device *device; /* what pages are mapped for */
	size_t granule; /* a run's destination starts and ends on a multiple of this */
	size_t max_run;
	bool may_bounce;

	/* The copy under way. */
	atomic_t pending; /* descriptors not yet reported, plus one until they are awaited */
	struct completion idle;
	bool failed;
	unsigned int nr_runs;
	struct memtug_dma_run runs[2 * MEMTUG_DMA_MAX_PAGES];
};

/* A module parameter. */
extern unsigned int memtug_dma_timeout_ms;

bool memtug_dma_engine_suits(struct dma_chan *chan);
void memtug_dma_engine_init(struct memtug_dma_engine *engine, struct dma_chan *chan);
void memtug_dma_engine_destroy(struct memtug_dma_engine *engine);

int memtug_dma_engine_run(struct memtug_dma_engine *engine, struct memtug_dma_copy *copy);
bool memtug_dma_engine_stop(struct memtug_dma_engine *engine);
void memtug_dma_engine_outwait(struct memtug_dma_engine *engine);
void memtug_dma_engine_finish(struct memtug_dma_engine *engine, struct memtug_dma_copy *copy);

#endif
