// SPDX-License-Identifier: GPL-2.0
/*
 * Requesting dmaengine channels, and giving them back. One is requested, for our use alone, when a
 * copy finds none idle on its NUMA node. It goes back when it has been idle for a while, and before
 * its driver removes it.
 *
 * Lock order: those of dma_watch.c; pool_lock; dmaengine's own lock; that of dma_queue.c.
 */
#include <linux/module.h>

#include "dma_pool.h"
#include "dma_watch.h"
#include "space.h"

#define IDLE_MS 1000

static DEFINE_MUTEX(pool_lock); /* held while requesting, listing or closing channels */

static void close_idle_channels(struct work_struct *work)
{
	mutex_lock(&pool_lock);
	if (memtug_dma_queues_close_idle())
		queue_delayed_work(memtug_workqueue, to_delayed_work(work),
				   msecs_to_jiffies(IDLE_MS));
	mutex_unlock(&pool_lock);
}

static DECLARE_DELAYED_WORK(idle_work, close_idle_channels);

static void close_channels_of(struct device *device)
{
	mutex_lock(&pool_lock);
	memtug_dma_queues_close(device);
	mutex_unlock(&pool_lock);
}

struct search {
	bool (*take)(struct dma_chan *chan, void *arg);
	void *arg;
	struct module *driver; /* of the channel last taken, with a reference */
};

/*
 * Asked for a channel whose driver is being unloaded, dmaengine unlinks the controller, and crashes
 * when the driver has it do so again.
 */
static bool search_hold_driver(struct search *search, struct dma_chan *chan)
{
	if (!try_module_get(chan->device->owner))
		return false;
	module_put(search->driver);
	search->driver = chan->device->owner;
	return true;
}

static bool search_filter(struct dma_chan *chan, void *arg)
{
	struct search *search = arg;

	return memtug_dma_watch_covers(chan) && !memtug_dma_queue_exists(chan) &&
	       memtug_dma_engine_suits(chan) && search->take(chan, search->arg) &&
	       search_hold_driver(search, chan);
}

/* Offers @take each usable channel that nobody holds, and requests the first that it wants. */
static struct dma_chan *search_free_channels(bool (*take)(struct dma_chan *, void *), void *arg)
{
	struct search search = { .take = take, .arg = arg };
	struct dma_chan *chan;
	dma_cap_mask_t mask;

	dma_cap_zero(mask);
	dma_cap_set(DMA_MEMCPY, mask);
	chan = dma_request_channel(mask, search_filter, &search);
	module_put(search.driver);
	return chan;
}

static bool take_if_near(struct dma_chan *chan, void *node)
{
	return memtug_dma_is_near(chan->device->dev, *(int *)node);
}

static void pool_grow(int node)
{
	int anywhere = NUMA_NO_NODE;
	struct dma_chan *chan = NULL;
	unsigned int cost;

	if (!memtug_dma_watch_start() || mutex_lock_killable(&pool_lock))
		return;
	cost = memtug_dma_queues_cost_to_beat(node);
	if (cost)
		chan = search_free_channels(take_if_near, &node);
	if (cost > 1 && !chan)
		chan = search_free_channels(take_if_near, &anywhere);
	if (chan) {
		memtug_dma_queue_open(chan);
		queue_delayed_work(memtug_workqueue, &idle_work, msecs_to_jiffies(IDLE_MS));
	}
	mutex_unlock(&pool_lock);
}

/* Requests a channel if that would help. Returns whether any is held. The caller holds no lock. */
bool memtug_dma_pool_provide(void)
{
	int node = numa_node_id();

	if (memtug_dma_queues_cost_to_beat(node))
		pool_grow(node);
	return memtug_dma_queues_claim();
}

struct visit {
	memtug_dma_visitor *visit;
	void *arg;
};

static bool visit_free_channel(struct dma_chan *chan, void *arg)
{
	const struct visit *visit = arg;

	visit->visit(&chan->dev->device, visit->arg);
	return false;
}

/* Visits each channel that a copy could use now, whether held or free. This requests none. */
void memtug_dma_pool_visit(memtug_dma_visitor *visit, void *arg)
{
	if (!READ_ONCE(memtug_dma_max_channels) || mutex_lock_killable(&pool_lock))
		return;
	memtug_dma_queues_visit(MEMTUG_DMA_OPEN, visit, arg);
	search_free_channels(visit_free_channel, &(struct visit){ visit, arg });
	mutex_unlock(&pool_lock);
}

static void note_channel(const struct device *chan_device, void *found)
{
	*(bool *)found = true;
}

bool memtug_dma_pool_has_channel(void)
{
	bool found = false;

	memtug_dma_pool_visit(note_channel, &found);
	return found;
}

int memtug_dma_pool_init(void)
{
	int err = memtug_dma_queues_init();

	if (err)
		return err;
	err = memtug_dma_watch_init(close_channels_of);
	if (err)
		memtug_dma_queues_exit();
	return err;
}

/* The watch outlasts the channels. */
void memtug_dma_pool_exit(void)
{
	cancel_delayed_work_sync(&idle_work);
	mutex_lock(&pool_lock);
	memtug_dma_queues_exit();
	mutex_unlock(&pool_lock);
	memtug_dma_watch_exit();
}
