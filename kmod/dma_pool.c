// SPDX-License-Identifier: GPL-2.0
/*
 * Holding dmaengine channels, and running jobs on them.
 *
 * A channel is requested, for our use alone, when a copy finds none idle on its NUMA node. It goes
 * back when it has been idle for a while, and before its driver removes it: most drivers free a
 * channel whether or not it has a client. One that has hung stays on the list, to be passed over.
 *
 * A work item runs each channel's queue, and only it enters the jobs' regions. So neither a channel
 * nor a region that is ending waits for a holder that has lost its CPU.
 *
 * Lock order: watch_lock; the driver core's locks around our notifiers; pool_lock; dmaengine's own
 * lock; queue_lock. pool_lock is held while waiting for a queue, so the work item never takes it.
 */
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/platform_device.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat.h"
#include "dma_pool.h"

#define IDLE_MS 1000

/* A job holds an mmap lock, so few may queue. Callers wait at the first depth; the second refuses. */
#define USUAL_DEPTH 2
#define MAX_DEPTH 8

enum channel_state {
	CHANNEL_OPEN,
	CHANNEL_CLOSING,
	CHANNEL_HUNG,
};

struct channel {
	struct list_head node; /* changes under both locks */
	struct work_struct work;

	/* Under queue_lock. */
	enum channel_state state;
	struct list_head queue;
	unsigned int depth; /* the jobs that are queued or running */
	bool working; /* the work item may call the driver */
	bool used; /* since the last look for idle channels */

	struct memtug_dma_engine engine;
};

unsigned int memtug_dma_max_channels = 8;

static DEFINE_MUTEX(pool_lock); /* held while requesting, listing or closing channels */
static DEFINE_SPINLOCK(queue_lock);
static LIST_HEAD(channels);
static unsigned int nr_open; /* under queue_lock */
static DECLARE_WAIT_QUEUE_HEAD(room_wait);
static DECLARE_WAIT_QUEUE_HEAD(stopped_wait);
static struct workqueue_struct *workqueue;

static bool job_enter(struct memtug_dma_job *job, unsigned int side)
{
	return !job->regions[side] || memtug_region_enter_sleepable(job->regions[side]);
}

static void job_leave(struct memtug_dma_job *job, unsigned int side)
{
	if (job->regions[side])
		memtug_region_leave_sleepable(job->regions[side]);
}

static void channel_set_state(struct channel *channel, enum channel_state state)
{
	lockdep_assert_held(&queue_lock);
	if (channel->state == CHANNEL_OPEN)
		nr_open--;
	channel->state = max(channel->state, state);
	wake_up_all(&room_wait);
}

/* Takes no more jobs, and hands back untouched those that wait. */
static void channel_retire(struct channel *channel)
{
	struct memtug_dma_job *job, *next;

	spin_lock(&queue_lock);
	channel_set_state(channel, CHANNEL_HUNG);
	list_for_each_entry_safe(job, next, &channel->queue, node) {
		list_del(&job->node);
		complete(&job->done);
	}
	spin_unlock(&queue_lock);
}

static void channel_stop_working(struct channel *channel)
{
	lockdep_assert_held(&queue_lock);
	channel->working = false;
	wake_up_all(&stopped_wait);
	/* Whoever was woken for the last free place may have had no use for it. */
	wake_up_all(&room_wait);
}

static void channel_recover(struct channel *channel)
{
	struct memtug_dma_engine *engine = &channel->engine;

	channel_retire(channel);
	dev_warn(engine->chan_device, "hung; memtug will not use it again\n");
	if (memtug_dma_engine_stop(engine))
		return;

	dev_warn(engine->chan_device,
		 "cannot be stopped; a copy waits until it ends or is removed\n");
	spin_lock(&queue_lock);
	channel_stop_working(channel);
	spin_unlock(&queue_lock);
	memtug_dma_engine_outwait(engine);
}

static void channel_run_job(struct channel *channel, struct memtug_dma_job *job)
{
	if (!job_enter(job, 0))
		return;
	if (job_enter(job, 1)) {
		job->result = memtug_dma_engine_run(&channel->engine, &job->copy);
		if (job->result == -ETIMEDOUT)
			channel_recover(channel);
		memtug_dma_engine_finish(&channel->engine, &job->copy);
		job_leave(job, 1);
	}
	job_leave(job, 0);
}

static void channel_work(struct work_struct *work)
{
	struct channel *channel = container_of(work, struct channel, work);
	struct memtug_dma_job *job;

	spin_lock(&queue_lock);
	while ((job = list_first_entry_or_null(&channel->queue, struct memtug_dma_job, node))) {
		list_del(&job->node);
		spin_unlock(&queue_lock);
		channel_run_job(channel, job);
		cond_resched();

		spin_lock(&queue_lock);
		channel->depth--;
		complete(&job->done);
		wake_up(&room_wait);
	}
	channel_stop_working(channel);
	spin_unlock(&queue_lock);
}

static bool channel_is_working(struct channel *channel)
{
	bool working;

	spin_lock(&queue_lock);
	working = channel->working;
	spin_unlock(&queue_lock);
	return working;
}

static void channel_free(struct channel *channel)
{
	lockdep_assert_held(&pool_lock);
	spin_lock(&queue_lock);
	list_del(&channel->node);
	spin_unlock(&queue_lock);
	memtug_dma_engine_destroy(&channel->engine);
	kvfree(channel);
}

/* Lets the queue run out and gives the channel back. One that has hung has gone back already. */
static void channel_close(struct channel *channel)
{
	spin_lock(&queue_lock);
	channel_set_state(channel, CHANNEL_CLOSING);
	spin_unlock(&queue_lock);
	wait_event(stopped_wait, !channel_is_working(channel));
	if (channel->state != CHANNEL_HUNG)
		channel_free(channel);
}

static bool channel_has_idled(struct channel *channel)
{
	bool idled;

	spin_lock(&queue_lock);
	idled = channel->state == CHANNEL_OPEN && !channel->working && !channel->used;
	channel->used = false;
	spin_unlock(&queue_lock);
	return idled;
}

static void close_idle_channels(struct work_struct *work)
{
	struct channel *channel, *next;

	mutex_lock(&pool_lock);
	list_for_each_entry_safe(channel, next, &channels, node) {
		if (channel_has_idled(channel))
			channel_close(channel);
	}
	if (READ_ONCE(nr_open))
		queue_delayed_work(workqueue, to_delayed_work(work), msecs_to_jiffies(IDLE_MS));
	mutex_unlock(&pool_lock);
}

static DECLARE_DELAYED_WORK(idle_work, close_idle_channels);

/* @device is a controller or one of its channels, and is about to go. */
static void close_channels_of(struct device *device)
{
	struct channel *channel, *next;

	mutex_lock(&pool_lock);
	list_for_each_entry_safe(channel, next, &channels, node) {
		struct device *own = channel->engine.chan_device;

		if (own == device || own->parent == device)
			channel_close(channel);
	}
	mutex_unlock(&pool_lock);
}

static int on_bus_event(struct notifier_block *block, unsigned long event, void *device)
{
	if (event == BUS_NOTIFY_UNBIND_DRIVER)
		close_channels_of(device);
	return NOTIFY_DONE;
}

/* Controllers on other buses are not used, since their drivers could go unnoticed. */
static struct bus_watch {
	typeof(platform_bus_type) *bus;
	struct notifier_block block;
} bus_watches[] = {
	{ &platform_bus_type, { .notifier_call = on_bus_event } },
#ifdef CONFIG_PCI
	{ &pci_bus_type, { .notifier_call = on_bus_event } },
#endif
};

/* idxd removes the channel of a queue that is disabled, while the controller keeps its driver. */
static void on_channel_removal(MEMTUG_CLASS_CALLBACK_ARGS(device))
{
	close_channels_of(device);
}

static DEFINE_MUTEX(watch_lock); /* guards the two that follow */
static struct class_interface removal_watch = { .remove_dev = on_channel_removal };
static bool watching_removals;

static bool controller_is_watched(const struct device *controller)
{
	unsigned int i;

	/* The status changes before the notifier runs, so one of the two sees an unbinding. */
	if (READ_ONCE(controller->links.status) != DL_DEV_DRIVER_BOUND)
		return false;
	for (i = 0; i < ARRAY_SIZE(bus_watches); i++) {
		if (controller->bus == bus_watches[i].bus)
			return true;
	}
	return false;
}

static bool has_hung(const struct dma_chan *chan)
{
	struct channel *channel;
	bool found = false;

	spin_lock(&queue_lock);
	list_for_each_entry(channel, &channels, node)
		found |= channel->engine.chan_device == &chan->dev->device;
	spin_unlock(&queue_lock);
	return found;
}

static bool is_near(const struct device *device, int node)
{
	int own = dev_to_node((struct device *)device);

	return own == node || own == NUMA_NO_NODE || node == NUMA_NO_NODE;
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

/* idxd lists a channel before it registers it, and without dmaengine's lock. */
static bool is_registered(const struct dma_chan *chan)
{
	struct dma_chan_dev *dev = READ_ONCE(chan->dev);

	return dev && dev->chan && device_is_registered(&dev->device);
}

static bool search_filter(struct dma_chan *chan, void *arg)
{
	struct search *search = arg;

	return controller_is_watched(chan->device->dev) && is_registered(chan) && !has_hung(chan) &&
	       memtug_dma_engine_suits(chan) && search->take(chan, search->arg) &&
	       search_hold_driver(search, chan);
}

/* Offers @take each usable channel that nobody holds, and requests the first that it wants. */
static struct dma_chan *search_free_channels(bool (*take)(struct dma_chan *, void *), void *arg)
{
	struct search search = { .take = take, .arg = arg };
	struct dma_chan *chan;
	dma_cap_mask_t mask;

	if (!READ_ONCE(memtug_dma_max_channels))
		return NULL;
	dma_cap_zero(mask);
	dma_cap_set(DMA_MEMCPY, mask);
	chan = dma_request_channel(mask, search_filter, &search);
	module_put(search.driver);
	return chan;
}

static bool note_class(struct dma_chan *chan, void *arg)
{
	removal_watch.class = chan->dev->device.class;
	return false;
}

/* The class of channels is not exported, so this succeeds only once there is a channel. */
static bool watch_removals(void)
{
	bool watching;

	mutex_lock(&watch_lock);
	if (!watching_removals) {
		search_free_channels(note_class, NULL);
		watching_removals = removal_watch.class &&
				    !class_interface_register(&removal_watch);
	}
	watching = watching_removals;
	mutex_unlock(&watch_lock);
	return watching;
}

static bool take_if_near(struct dma_chan *chan, void *node)
{
	return is_near(chan->device->dev, *(int *)node);
}

static void channel_add(struct dma_chan *chan)
{
	struct channel *channel = kvzalloc(sizeof(*channel), GFP_KERNEL | __GFP_NOWARN);

	if (!channel) {
		dma_release_channel(chan);
		return;
	}
	memtug_dma_engine_init(&channel->engine, chan);
	INIT_WORK(&channel->work, channel_work);
	INIT_LIST_HEAD(&channel->queue);
	channel->used = true;

	spin_lock(&queue_lock);
	list_add_tail(&channel->node, &channels);
	nr_open++;
	spin_unlock(&queue_lock);
	queue_delayed_work(workqueue, &idle_work, msecs_to_jiffies(IDLE_MS));
}

/* Lower is better. A channel on another node is used only when those here are busy. */
static unsigned int channel_cost(const struct channel *channel, int node)
{
	return 2 * channel->depth + !is_near(channel->engine.chan_device->parent, node);
}

static struct channel *best_channel(int node)
{
	struct channel *channel, *best = NULL;

	lockdep_assert_held(&queue_lock);
	if (!READ_ONCE(memtug_dma_max_channels))
		return NULL;
	list_for_each_entry(channel, &channels, node) {
		if (channel->state == CHANNEL_OPEN &&
		    (!best || channel_cost(channel, node) < channel_cost(best, node)))
			best = channel;
	}
	return best;
}

/* The cost of the best channel, which another might beat; 0 if no other may be requested. */
static unsigned int cost_to_beat(int node)
{
	struct channel *best;
	unsigned int cost = 0;

	spin_lock(&queue_lock);
	if (nr_open < READ_ONCE(memtug_dma_max_channels)) {
		best = best_channel(node);
		cost = best ? channel_cost(best, node) : UINT_MAX;
	}
	spin_unlock(&queue_lock);
	return cost;
}

static void pool_grow(int node)
{
	int anywhere = NUMA_NO_NODE;
	struct dma_chan *chan = NULL;
	unsigned int cost;

	if (!cost_to_beat(node) || !watch_removals() || mutex_lock_killable(&pool_lock))
		return;
	cost = cost_to_beat(node);
	if (cost)
		chan = search_free_channels(take_if_near, &node);
	if (cost > 1 && !chan)
		chan = search_free_channels(take_if_near, &anywhere);
	if (chan)
		channel_add(chan);
	mutex_unlock(&pool_lock);
}

/*
 * Finds a channel, and waits for its turn if the queues are long. The caller holds no lock. Fails
 * with -ENODEV if there is none.
 */
int memtug_dma_pool_wait(void)
{
	int node = numa_node_id();
	struct channel *best;
	DEFINE_WAIT(wait);
	bool full;

	pool_grow(node);
	spin_lock(&queue_lock);
	best = best_channel(node);
	if (best)
		best->used = true;
	full = best && best->depth >= USUAL_DEPTH;
	if (full)
		prepare_to_wait_exclusive(&room_wait, &wait, TASK_KILLABLE);
	spin_unlock(&queue_lock);

	/* Each job that ends admits one waiter. Testing again would let newcomers starve it. */
	if (full) {
		schedule();
		finish_wait(&room_wait, &wait);
	}
	if (fatal_signal_pending(current))
		return -EINTR;
	return best ? 0 : -ENODEV;
}

/*
 * Runs @job, whose copy then says how far it got. That is nowhere if a region has ended.
 * -EAGAIN says that no channel has room after all; another error, that the channel is of no use
 * for these pages.
 *
 * The wait is not killable, since the caller's locks and pins must outlast the engine's accesses.
 */
int memtug_dma_pool_run(struct memtug_dma_job *job)
{
	struct channel *channel;

	job->result = 0;
	init_completion(&job->done);
	spin_lock(&queue_lock);
	channel = best_channel(numa_node_id());
	if (!channel || channel->depth >= MAX_DEPTH) {
		spin_unlock(&queue_lock);
		return -EAGAIN;
	}
	list_add_tail(&job->node, &channel->queue);
	channel->depth++;
	channel->used = true;
	if (!channel->working)
		queue_work(workqueue, &channel->work);
	channel->working = true;
	spin_unlock(&queue_lock);

	wait_for_completion(&job->done);
	return job->result;
}

/* Channels' names with spaces between them, in a page. With no page they are only counted. */
struct listing {
	char *text;
	int length;
	unsigned int count;
};

static void listing_add(struct listing *listing, const struct device *chan_device)
{
	if (listing->text)
		listing->length += sysfs_emit_at(listing->text, listing->length, "%s%s",
						 listing->count ? " " : "", dev_name(chan_device));
	listing->count++;
}

static bool list_free_channel(struct dma_chan *chan, void *listing)
{
	listing_add(listing, &chan->dev->device);
	return false;
}

static void list_channels(struct listing *listing, enum channel_state state)
{
	struct channel *channel;

	if (state == CHANNEL_OPEN && !READ_ONCE(memtug_dma_max_channels))
		return;
	mutex_lock(&pool_lock);
	spin_lock(&queue_lock);
	list_for_each_entry(channel, &channels, node) {
		if (channel->state == state && device_is_registered(channel->engine.chan_device))
			listing_add(listing, channel->engine.chan_device);
	}
	spin_unlock(&queue_lock);
	if (state == CHANNEL_OPEN)
		search_free_channels(list_free_channel, listing);
	mutex_unlock(&pool_lock);
}

/* Whether a copy would find a channel now. This requests none. */
bool memtug_dma_pool_has_channel(void)
{
	struct listing listing = {};

	list_channels(&listing, CHANNEL_OPEN);
	return listing.count;
}

static ssize_t show_channels(char *text, enum channel_state state)
{
	struct listing listing = { .text = text };

	list_channels(&listing, state);
	return listing.length + sysfs_emit_at(text, listing.length, "\n");
}

static ssize_t dma_channels_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return show_channels(buf, CHANNEL_OPEN);
}
static DEVICE_ATTR_RO(dma_channels);

static ssize_t dma_hung_channels_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return show_channels(buf, CHANNEL_HUNG);
}
static DEVICE_ATTR_RO(dma_hung_channels);

static struct attribute *listings[] = {
	&dev_attr_dma_channels.attr,
	&dev_attr_dma_hung_channels.attr,
	NULL,
};

const struct attribute_group memtug_dma_sysfs_group = { .attrs = listings };

static void unwatch_buses(unsigned int count)
{
	while (count--)
		bus_unregister_notifier(bus_watches[count].bus, &bus_watches[count].block);
}

int memtug_dma_pool_init(void)
{
	unsigned int i;
	int err;

	workqueue = alloc_workqueue("memtug_dma", WQ_UNBOUND, 0);
	if (!workqueue)
		return -ENOMEM;
	for (i = 0; i < ARRAY_SIZE(bus_watches); i++) {
		err = bus_register_notifier(bus_watches[i].bus, &bus_watches[i].block);
		if (err) {
			unwatch_buses(i);
			destroy_workqueue(workqueue);
			return err;
		}
	}
	return 0;
}

/* No job is left, since each has a caller that holds the module. */
void memtug_dma_pool_exit(void)
{
	struct channel *channel, *next;

	cancel_delayed_work_sync(&idle_work);
	destroy_workqueue(workqueue);
	mutex_lock(&pool_lock);
	list_for_each_entry_safe(channel, next, &channels, node)
		channel_free(channel);
	mutex_unlock(&pool_lock);
	if (watching_removals)
		class_interface_unregister(&removal_watch);
	unwatch_buses(ARRAY_SIZE(bus_watches));
}
