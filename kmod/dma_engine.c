// SPDX-License-Identifier: GPL-2.0
/*
 * Driving one dmaengine channel. One task at a time uses an engine, so there is no lock.
 *
 * A copy is cut into runs, each of which is mapped and becomes a descriptor. Once the engine has let
 * go of them all they are unmapped, and the CPU copies the bytes between them, and any run that the
 * engine did not take or got wrong. A run fills whole cache lines of the destination, so that
 * invalidating them on a non-coherent machine loses nobody's stores.
 *
 * It relies on little, as drivers differ. Every descriptor asks for an interrupt and a callback:
 * idxd completes out of order and has no status to poll, and any descriptor may turn out to be the
 * last that the driver takes. ioatdma holds a spinlock from preparing to submitting, while
 * bcm2835-dma and idxd sleep there.
 */
#include <linux/dma-direct.h>
#include <linux/highmem.h>

#include "compat.h"
#include "dma_engine.h"

/* A shorter run is not worth its interrupt. */
#define MIN_RUN 512
/* idxd waits, with no time-out, for room in its queue. A DSA with all eight queues has 16 in each. */
#define MAX_UNORDERED_RUNS 16
/* A time-out is made of several waits, so that one leap of the clock does not use it up. */
#define TIMEOUT_PARTS 4
#define REMOVAL_POLL_MS 100

unsigned int memtug_dma_timeout_ms = 1000;

static struct page *buffer_page(const struct memtug_dma_buffer *buffer, size_t at)
{
	return buffer->pages[(buffer->offset + at) >> PAGE_SHIFT];
}

static size_t buffer_offset(const struct memtug_dma_buffer *buffer, size_t at)
{
	return offset_in_page(buffer->offset + at);
}

static void *buffer_kmap(const struct memtug_dma_buffer *buffer, size_t at)
{
	return kmap_local_page(buffer_page(buffer, at)) + buffer_offset(buffer, at);
}

/* How many of the @most bytes from @at are physically contiguous. */
static size_t buffer_contiguous(const struct memtug_dma_buffer *buffer, size_t at, size_t most)
{
	unsigned long pfn = page_to_pfn(buffer_page(buffer, at));
	size_t length = PAGE_SIZE - buffer_offset(buffer, at);

	while (length < most && page_to_pfn(buffer_page(buffer, at + length)) == ++pfn)
		length += PAGE_SIZE;
	return min(length, most);
}

/* Bytes from @at up to @end, or to the end of a page on either side. */
static size_t copy_span(const struct memtug_dma_copy *copy, size_t at, size_t end)
{
	return min_t(size_t, end - at,
		     PAGE_SIZE - max(buffer_offset(&copy->to, at), buffer_offset(&copy->from, at)));
}

static void copy_by_cpu(const struct memtug_dma_copy *copy, size_t at, size_t end)
{
	size_t length;

	for (; at < end; at += length) {
		void *from = buffer_kmap(&copy->from, at);
		void *to = buffer_kmap(&copy->to, at);

		length = copy_span(copy, at, end);
		memmove(to, from, length);
		kunmap_local(to);
		kunmap_local(from);
	}
}

static size_t granule_of(struct dma_chan *chan)
{
	return max3(L1_CACHE_BYTES, dma_get_cache_alignment(), 1 << chan->device->copy_align);
}

static size_t max_run_of(struct dma_chan *chan)
{
	struct device *device = dmaengine_get_dma_device(chan);

	return min_t(size_t, dma_get_max_seg_size(device), dma_max_mapping_size(device));
}

static bool is_unordered(struct dma_chan *chan)
{
	return dma_has_cap(DMA_COMPLETION_NO_ORDER, chan->device->cap_mask);
}

/* ioatdma cannot terminate, but resets a channel that is released. No capability says so. */
static bool stops_on_release(struct dma_chan *chan)
{
	return !strcmp(dev_driver_string(chan->device->dev), "ioatdma");
}

/*
 * idxd's channels, which complete out of order, are queues of a shared engine that still reports after
 * a release. Other drivers that cannot stop, such as mv_xor, free the descriptors under the engine.
 */
static bool hang_is_survivable(struct dma_chan *chan)
{
	return chan->device->device_terminate_all || stops_on_release(chan) || is_unordered(chan);
}

bool memtug_dma_engine_suits(struct dma_chan *chan)
{
	return granule_of(chan) <= MIN_RUN && max_run_of(chan) >= MIN_RUN &&
	       hang_is_survivable(chan);
}

/* Takes over @chan, which the caller has requested. */
void memtug_dma_engine_init(struct memtug_dma_engine *engine, struct dma_chan *chan)
{
	engine->chan = chan;
	engine->chan_device = get_device(&chan->dev->device);
	engine->controller = get_device(chan->device->dev);
	engine->device = get_device(dmaengine_get_dma_device(chan));
	engine->granule = granule_of(chan);
	engine->max_run = max_run_of(chan);
	engine->may_bounce = dma_max_mapping_size(engine->device) != SIZE_MAX;
	atomic_set(&engine->pending, 1);
	init_completion(&engine->idle);
}

void memtug_dma_engine_destroy(struct memtug_dma_engine *engine)
{
	if (engine->chan)
		dma_release_channel(engine->chan);
	put_device(engine->device);
	put_device(engine->controller);
	put_device(engine->chan_device);
}

/*
 * Fails where the mapping would use a bounce buffer: the CPU would then copy twice what it can copy
 * once. The DMA API does not say so, and warns if it has no such buffers, so this compares addresses.
 */
static int map_buffer(struct memtug_dma_engine *engine, const struct memtug_dma_run *run,
		      const struct memtug_dma_buffer *buffer, enum dma_data_direction direction,
		      dma_addr_t *address)
{
	struct page *page = buffer_page(buffer, run->start);
	size_t offset = buffer_offset(buffer, run->start);
	phys_addr_t physical = PFN_PHYS(page_to_pfn(page)) + offset;
	struct device *device = engine->device;

	if (!device_iommu_mapped(device) &&
	    phys_to_dma(device, physical + run->length - 1) >
		    min_not_zero(dma_get_mask(device), device->bus_dma_limit))
		return -ERANGE;
	*address = dma_map_page_attrs(device, page, offset, run->length, direction,
				      DMA_ATTR_NO_WARN);
	if (dma_mapping_error(device, *address))
		return -ENOMEM;
	if (engine->may_bounce && dma_to_phys(device, *address) != physical) {
		dma_unmap_page_attrs(device, *address, run->length, direction,
				     DMA_ATTR_SKIP_CPU_SYNC);
		return -ERANGE;
	}
	return 0;
}

static int run_map(struct memtug_dma_engine *engine, const struct memtug_dma_copy *copy,
		   struct memtug_dma_run *run)
{
	int err = map_buffer(engine, run, &copy->from, DMA_TO_DEVICE, &run->from);

	if (err)
		return err;
	err = map_buffer(engine, run, &copy->to, DMA_FROM_DEVICE, &run->to);
	if (err)
		dma_unmap_page(engine->device, run->from, run->length, DMA_TO_DEVICE);
	return err;
}

static void run_unmap(struct memtug_dma_engine *engine, const struct memtug_dma_run *run)
{
	dma_unmap_page(engine->device, run->to, run->length, DMA_FROM_DEVICE);
	dma_unmap_page(engine->device, run->from, run->length, DMA_TO_DEVICE);
}

/* Only the first report counts: idxd may both call back and fail the submission. */
static void run_report(struct memtug_dma_run *run, bool failed)
{
	struct memtug_dma_engine *engine = run->engine;

	if (atomic_xchg(&run->reported, 1))
		return;
	if (failed)
		WRITE_ONCE(engine->failed, true);
	if (atomic_dec_and_test(&engine->pending))
		complete(&engine->idle);
}

static void run_callback(void *run, const struct dmaengine_result *result)
{
	run_report(run, result && result->result != DMA_TRANS_NOERROR);
}

static unsigned long timeout_part(void)
{
	return msecs_to_jiffies(READ_ONCE(memtug_dma_timeout_ms)) / TIMEOUT_PARTS + 1;
}

/* Starts what has been submitted, and sleeps until all of it has been reported. */
static int engine_drain(struct memtug_dma_engine *engine)
{
	unsigned int parts = TIMEOUT_PARTS;

	dma_async_issue_pending(engine->chan);
	if (!atomic_dec_and_test(&engine->pending)) {
		while (!wait_for_completion_timeout(&engine->idle, timeout_part())) {
			if (!--parts)
				return -ETIMEDOUT;
		}
	}
	atomic_set(&engine->pending, 1);
	return 0;
}

/* Fails with -EBUSY if the driver has no descriptor for it. */
static int run_submit(struct memtug_dma_engine *engine, struct memtug_dma_run *run)
{
	struct dma_async_tx_descriptor *descriptor;

	if (is_unordered(engine->chan) && atomic_read(&engine->pending) > MAX_UNORDERED_RUNS)
		return -EBUSY;
	descriptor = dmaengine_prep_dma_memcpy(engine->chan, run->to, run->from, run->length,
					       DMA_PREP_INTERRUPT | DMA_CTRL_ACK);
	if (!descriptor)
		return -EBUSY;
	descriptor->callback = NULL;
	descriptor->callback_result = run_callback;
	descriptor->callback_param = run;
	run->accepted = true;
	atomic_inc(&engine->pending);
	if (!dma_submit_error(dmaengine_submit(descriptor)))
		return 0;
	run_report(run, true);
	return -EIO;
}

/* Fills in the next run from @copy->moved on. Returns false if the CPU is to copy all the rest. */
static bool run_find(struct memtug_dma_engine *engine, const struct memtug_dma_copy *copy,
		     struct memtug_dma_run *run)
{
	size_t at = copy->moved, span;

	for (;; at += span) {
		at += -(copy->to.offset + at) & (engine->granule - 1);
		if (at >= copy->length)
			return false;
		span = buffer_contiguous(&copy->to, at, min(copy->length - at, engine->max_run));
		span = buffer_contiguous(&copy->from, at, span);
		if (span >= MIN_RUN)
			break;
	}
	*run = (struct memtug_dma_run){
		.engine = engine,
		.start = at,
		.length = round_down(span, engine->granule),
	};
	return true;
}

static int engine_submit_runs(struct memtug_dma_engine *engine, struct memtug_dma_copy *copy)
{
	int err = 0;

	while (!err && engine->nr_runs < ARRAY_SIZE(engine->runs)) {
		struct memtug_dma_run *run = &engine->runs[engine->nr_runs];

		if (!run_find(engine, copy, run)) {
			copy->moved = copy->length;
			break;
		}
		/* Mapping alone may discard what the destination held, so it will be copied now. */
		copy->moved = run->start + run->length;
		err = run_map(engine, copy, run);
		if (err)
			break;
		engine->nr_runs++;
		err = run_submit(engine, run);
		if (err == -EBUSY)
			err = engine_drain(engine) ?: run_submit(engine, run);
	}
	return err;
}

/**
 * memtug_dma_engine_run() - Have the engine do its part of a copy, and sleep meanwhile.
 * @engine: An engine that has its channel.
 * @copy: At most MEMTUG_DMA_MAX_BYTES, with its out fields zero.
 *
 * memtug_dma_engine_finish() must follow, whatever the result.
 *
 * Return: 0; -ETIMEDOUT if the engine may still use the pages, and has to be stopped first; or
 * another error if the channel could not take a run, after which the copy ends.
 */
int memtug_dma_engine_run(struct memtug_dma_engine *engine, struct memtug_dma_copy *copy)
{
	int err;

	engine->nr_runs = 0;
	engine->failed = false;
	if (!is_dma_copy_aligned(engine->chan->device, copy->from.offset - copy->to.offset, 0, 0))
		return 0;
	err = engine_submit_runs(engine, copy);
	return err == -ETIMEDOUT ? err : engine_drain(engine) ?: err;
}

/* Stops an engine that has hung, and gives its channel back. Returns false if it may still run. */
bool memtug_dma_engine_stop(struct memtug_dma_engine *engine)
{
	struct dma_chan *chan = engine->chan;
	bool stopped;

	WRITE_ONCE(engine->failed, true);
	/* ptdma halts only when it is paused. */
	dmaengine_pause(chan);
	stopped = !dmaengine_terminate_sync(chan) || stops_on_release(chan);
	engine->chan = NULL;
	dma_release_channel(chan);
	return stopped;
}

/* Is a driver leaving @device, or any device below it? */
static int is_unbinding(struct device *device, void *unused)
{
	return READ_ONCE(device->links.status) == DL_DEV_UNBINDING ||
	       device_for_each_child(device, NULL, is_unbinding);
}

/*
 * A driver removes a channel first, and only then disables the hardware, which may take any time.
 * idxd does both as it leaves the device of a queue, which lies below the controller.
 */
static bool engine_is_gone(struct memtug_dma_engine *engine)
{
	if (device_is_registered(engine->chan_device))
		return false;
	/* The unbinding began before the removal. */
	smp_rmb();
	return !is_unbinding(engine->controller, NULL);
}

/*
 * Waits for an engine that could not be stopped, since returning would let it overwrite whatever the
 * pages hold next. A driver that disables it drops the descriptors without a report.
 */
void memtug_dma_engine_outwait(struct memtug_dma_engine *engine)
{
	while (!engine_is_gone(engine)) {
		if (wait_for_completion_timeout(&engine->idle, msecs_to_jiffies(REMOVAL_POLL_MS)))
			return;
	}
}

/*
 * ptdma and zynqmp_dma report a failed descriptor as complete, so look at its last bytes. If the
 * program is changing them, the CPU merely copies the run again.
 */
static bool run_has_landed(const struct memtug_dma_copy *copy, const struct memtug_dma_run *run)
{
	size_t end = run->start + run->length;
	size_t length = min3(buffer_offset(&copy->to, end - 1), buffer_offset(&copy->from, end - 1),
			     (size_t)15) +
			1;
	void *from = buffer_kmap(&copy->from, end - length);
	void *to = buffer_kmap(&copy->to, end - length);
	bool same = !memcmp(to, from, length);

	kunmap_local(to);
	kunmap_local(from);
	return same;
}

/* Unmaps the runs, which the engine no longer uses, and copies what it has left. */
void memtug_dma_engine_finish(struct memtug_dma_engine *engine, struct memtug_dma_copy *copy)
{
	struct memtug_dma_run *run, *end = engine->runs + engine->nr_runs;
	size_t at = 0;

	for (run = engine->runs; run < end; run++)
		run_unmap(engine, run);

	copy->failed = READ_ONCE(engine->failed);
	for (run = engine->runs; run < end && !copy->failed; run++) {
		if (!run->accepted || !run_has_landed(copy, run))
			continue;
		copy_by_cpu(copy, at, run->start);
		at = run->start + run->length;
		copy->offloaded += run->length;
	}
	copy_by_cpu(copy, at, copy->moved);

	for (at = 0; at < copy->moved; at += PAGE_SIZE - buffer_offset(&copy->to, at))
		flush_dcache_page(buffer_page(&copy->to, at));
}
