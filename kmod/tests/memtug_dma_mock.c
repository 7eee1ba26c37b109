// SPDX-License-Identifier: GPL-2.0
/*
 * A dmaengine driver for the selftests, whose engines are work items. Its parameters give it the
 * habits of real drivers, and make it pause or fail. It warns of a descriptor that breaks its limits,
 * and of one whose pages have been freed.
 *
 * Each engine is a controller with one channel. Its lock is held while it copies, so whoever drops
 * descriptors knows that none is running. An unordered one has the channel only while a second driver
 * is bound to its queue, which is a device below it.
 */
#include <linux/delay.h>
#include <linux/dma-direct.h>
#include <linux/dmaengine.h>
#include <linux/mm.h>
#include <linux/mod_devicetable.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/slab.h>

#define MAX_ENGINES 4
#define QUEUE_NAME KBUILD_MODNAME "_queue"

struct descriptor {
	struct dma_async_tx_descriptor tx;
	struct list_head node;
	dma_addr_t to;
	dma_addr_t from;
	size_t length;
};

struct engine {
	struct dma_device dma;
	struct dma_chan unregistered;
	struct platform_device *queue;
	struct work_struct work;
	struct mutex lock; /* guards what follows */
	struct list_head submitted;
	struct list_head issued;
	unsigned int nr_descriptors;
};

struct channel {
	struct dma_chan chan;
	struct engine *engine;
};

static unsigned int engines = 1, align, max_segment = SZ_64K, max_length = UINT_MAX;
static unsigned int descriptors = UINT_MAX, address_bits = 64, fail, queued;
static bool terminate = true, stubborn, unordered, early, hold, linger, silent;
static char *name = KBUILD_MODNAME;

module_param(name, charp, 0444);
MODULE_PARM_DESC(name, "What the driver calls itself");
module_param(engines, uint, 0444);
MODULE_PARM_DESC(engines, "How many; engine N is on NUMA node N, if there is one");
module_param(align, uint, 0444);
MODULE_PARM_DESC(align, "Addresses and lengths are multiples of 2 to this power");
module_param(max_segment, uint, 0444);
MODULE_PARM_DESC(max_segment, "The longest descriptor, as declared");
module_param(max_length, uint, 0444);
MODULE_PARM_DESC(max_length, "Refuse longer descriptors, without having said so");
module_param(descriptors, uint, 0444);
MODULE_PARM_DESC(descriptors, "How many can be outstanding on an engine");
module_param(address_bits, uint, 0444);
MODULE_PARM_DESC(address_bits, "The width of the addresses that an engine reaches");
module_param(terminate, bool, 0444);
MODULE_PARM_DESC(terminate, "Have a terminate operation");
module_param(stubborn, bool, 0444);
MODULE_PARM_DESC(stubborn, "Fail to terminate, and go on after a release");
module_param(early, bool, 0444);
MODULE_PARM_DESC(early, "Like idxd for a moment: also list a channel that is not registered");
module_param(linger, bool, 0644);
MODULE_PARM_DESC(linger, "Finish neither disabling a queue nor unloading while this is set");
module_param(unordered, bool, 0444);
MODULE_PARM_DESC(unordered, "Like idxd: complete out of order, and go on after a release");
module_param(fail, uint, 0644);
MODULE_PARM_DESC(fail, "Counts descriptors down; the one that takes it to 0 is written wrong");
module_param(silent, bool, 0644);
MODULE_PARM_DESC(silent, "Report that descriptor as complete");
module_param(queued, uint, 0444);
MODULE_PARM_DESC(queued, "The descriptors that are outstanding now");

static DEFINE_MUTEX(mock_lock); /* guards fail, queued and running[]; nests in an engine's lock */
static struct engine *running[MAX_ENGINES];
static struct platform_device *devices[MAX_ENGINES];

static struct engine *engine_of(struct dma_chan *chan)
{
	return container_of(chan, struct channel, chan)->engine;
}

static void count_descriptor(struct engine *engine, int change)
{
	engine->nr_descriptors += change;
	mutex_lock(&mock_lock);
	queued += change;
	mutex_unlock(&mock_lock);
}

static bool is_to_fail(void)
{
	bool fails;

	mutex_lock(&mock_lock);
	fails = fail && !--fail;
	mutex_unlock(&mock_lock);
	return fails;
}

static void *address_to_pointer(struct engine *engine, dma_addr_t address)
{
	struct page *page = pfn_to_page(PHYS_PFN(dma_to_phys(engine->dma.dev, address)));

	WARN_ONCE(!page_count(page), "the engine was given a page that is now free");
	BUILD_BUG_ON(IS_ENABLED(CONFIG_HIGHMEM));
	return page_address(page) + offset_in_page(address);
}

static void move_bytes(struct engine *engine, const struct descriptor *descriptor, bool wrong)
{
	size_t at, length;

	for (at = 0; at < descriptor->length; at += length) {
		dma_addr_t to = descriptor->to + at, from = descriptor->from + at;
		void *target = address_to_pointer(engine, to),
		     *source = address_to_pointer(engine, from);

		length = PAGE_SIZE - max(offset_in_page(to), offset_in_page(from));
		length = min(length, descriptor->length - at);
		memmove(target, source, length);
		/* Only the report gives away an error that spares the last bytes. */
		if (wrong)
			memset(target, 0xee, silent ? length : length / 2);
	}
}

static void run_descriptor(struct engine *engine, struct descriptor *descriptor)
{
	struct dmaengine_result result = { DMA_TRANS_NOERROR };
	bool wrong = is_to_fail();

	move_bytes(engine, descriptor, wrong);
	if (wrong && !silent)
		result.result = DMA_TRANS_WRITE_FAILED;
	list_del(&descriptor->node);
	count_descriptor(engine, -1);
	descriptor->tx.callback_result(descriptor->tx.callback_param, &result);
	kfree(descriptor);
}

static void engine_work(struct work_struct *work)
{
	struct engine *engine = container_of(work, struct engine, work);
	struct list_head *issued = &engine->issued;

	mutex_lock(&engine->lock);
	while (!READ_ONCE(hold) && !list_empty(issued))
		run_descriptor(engine, list_entry(unordered ? issued->prev : issued->next,
						  struct descriptor, node));
	mutex_unlock(&engine->lock);
}

static void drop_descriptors(struct engine *engine)
{
	struct descriptor *descriptor, *next;

	mutex_lock(&engine->lock);
	list_splice_init(&engine->submitted, &engine->issued);
	list_for_each_entry_safe(descriptor, next, &engine->issued, node) {
		list_del(&descriptor->node);
		count_descriptor(engine, -1);
		kfree(descriptor);
	}
	mutex_unlock(&engine->lock);
}

static dma_cookie_t mock_submit(struct dma_async_tx_descriptor *tx)
{
	struct engine *engine = engine_of(tx->chan);

	mutex_lock(&engine->lock);
	list_add_tail(&container_of(tx, struct descriptor, tx)->node, &engine->submitted);
	count_descriptor(engine, 1);
	mutex_unlock(&engine->lock);
	return DMA_MIN_COOKIE;
}

static struct dma_async_tx_descriptor *mock_prep(struct dma_chan *chan, dma_addr_t to,
						 dma_addr_t from, size_t length,
						 unsigned long flags)
{
	struct descriptor *descriptor;

	WARN_ON_ONCE(!is_dma_copy_aligned(chan->device, from, to, length));
	WARN_ON_ONCE(!IS_ALIGNED(to | length, L1_CACHE_BYTES));
	WARN_ON_ONCE(!length || length > max_segment || !(flags & DMA_PREP_INTERRUPT));
	WARN_ONCE(unordered && READ_ONCE(engine_of(chan)->nr_descriptors) >= 16,
		  "idxd would block");
	if (length > max_length || READ_ONCE(engine_of(chan)->nr_descriptors) >= descriptors)
		return NULL;
	descriptor = kzalloc(sizeof(*descriptor), GFP_KERNEL);
	if (!descriptor)
		return NULL;
	dma_async_tx_descriptor_init(&descriptor->tx, chan);
	descriptor->tx.tx_submit = mock_submit;
	descriptor->to = to;
	descriptor->from = from;
	descriptor->length = length;
	return &descriptor->tx;
}

static void mock_issue(struct dma_chan *chan)
{
	struct engine *engine = engine_of(chan);

	mutex_lock(&engine->lock);
	list_splice_tail_init(&engine->submitted, &engine->issued);
	mutex_unlock(&engine->lock);
	schedule_work(&engine->work);
}

static enum dma_status mock_status(struct dma_chan *chan, dma_cookie_t cookie,
				   struct dma_tx_state *state)
{
	return DMA_OUT_OF_ORDER;
}

static int mock_terminate(struct dma_chan *chan)
{
	if (stubborn)
		return -EIO;
	drop_descriptors(engine_of(chan));
	return 0;
}

static void mock_free_resources(struct dma_chan *chan)
{
	if (!unordered && !stubborn)
		drop_descriptors(engine_of(chan));
}

/* Having this operation keeps the core from warning when a channel in use is removed. */
static void mock_release(struct dma_device *dma)
{
}

static void engine_init(struct engine *engine, struct channel *channel, struct device *device)
{
	struct dma_device *dma = &engine->dma;

	INIT_WORK(&engine->work, engine_work);
	mutex_init(&engine->lock);
	INIT_LIST_HEAD(&engine->submitted);
	INIT_LIST_HEAD(&engine->issued);
	channel->engine = engine;
	channel->chan.device = dma;

	INIT_LIST_HEAD(&dma->channels);
	list_add(&channel->chan.device_node, &dma->channels);
	dma->dev = device;
	dma->copy_align = align;
	dma_cap_set(DMA_MEMCPY, dma->cap_mask);
	dma_cap_set(DMA_PRIVATE, dma->cap_mask);
	dma->device_prep_dma_memcpy = mock_prep;
	dma->device_issue_pending = mock_issue;
	dma->device_tx_status = mock_status;
	dma->device_free_chan_resources = mock_free_resources;
	dma->device_terminate_all = terminate ? mock_terminate : NULL;
	if (unordered) {
		dma_cap_set(DMA_COMPLETION_NO_ORDER, dma->cap_mask);
		dma->device_release = mock_release;
	}
}

static void set_running(int id, struct engine *engine)
{
	mutex_lock(&mock_lock);
	running[id] = engine;
	mutex_unlock(&mock_lock);
}

static void engine_remove(void *arg)
{
	struct platform_device *device = arg;
	struct engine *engine = platform_get_drvdata(device);

	set_running(device->id, NULL);
	if (early)
		list_del(&engine->unregistered.device_node);
	platform_device_unregister(xchg(&engine->queue, NULL));
	dma_async_device_unregister(&engine->dma);
	drop_descriptors(engine);
	cancel_work_sync(&engine->work);
}

/* Removals are actions, because the type of a driver's remove operation differs between kernels. */
static int mock_probe(struct platform_device *device)
{
	struct engine *engine = devm_kzalloc(&device->dev, sizeof(*engine), GFP_KERNEL);
	struct channel *channel = devm_kzalloc(&device->dev, sizeof(*channel), GFP_KERNEL);
	int err;

	if (!engine || !channel)
		return -ENOMEM;
	if (device->id < nr_node_ids && node_online(device->id))
		set_dev_node(&device->dev, device->id);
	dma_set_max_seg_size(&device->dev, max_segment);
	engine_init(engine, channel, &device->dev);
	platform_set_drvdata(device, engine);
	err = dma_async_device_register(&engine->dma);
	if (err)
		return err;

	set_running(device->id, engine);
	engine->unregistered.device = &engine->dma;
	if (early)
		list_add(&engine->unregistered.device_node, &engine->dma.channels);
	if (unordered)
		engine->queue = platform_device_register_data(&device->dev, QUEUE_NAME, device->id,
							      NULL, 0);
	return devm_add_action_or_reset(&device->dev, engine_remove, device) ?:
		       PTR_ERR_OR_ZERO(engine->queue);
}

static void wait_while_lingering(void)
{
	while (READ_ONCE(linger))
		msleep(20);
}

/* Like idxd, this frees the channel first, and then waits for the hardware to drain. */
static void queue_remove(void *arg)
{
	struct engine *engine = arg;
	struct dma_chan *chan = list_last_entry(&engine->dma.channels, struct dma_chan,
						device_node);

	dma_async_device_channel_unregister(&engine->dma, chan);
	list_del(&chan->device_node);
	/* If the engine is going too, the core is already freeing its memory. */
	if (engine->queue)
		devm_kfree(engine->dma.dev, container_of(chan, struct channel, chan));
	wait_while_lingering();
	drop_descriptors(engine);
}

static int queue_probe(struct platform_device *queue)
{
	struct engine *engine = dev_get_drvdata(queue->dev.parent);

	if (list_empty(&engine->dma.channels))
		return -ENODEV;
	return devm_add_action_or_reset(&queue->dev, queue_remove, engine);
}

static int set_hold(const char *text, const struct kernel_param *param)
{
	int err = param_set_bool(text, param), id;

	mutex_lock(&mock_lock);
	for (id = 0; id < MAX_ENGINES; id++) {
		if (running[id])
			schedule_work(&running[id]->work);
	}
	mutex_unlock(&mock_lock);
	return err;
}

static const struct kernel_param_ops hold_ops = { .set = set_hold, .get = param_get_bool };
module_param_cb(hold, &hold_ops, &hold, 0644);
MODULE_PARM_DESC(hold, "Run no descriptor while this is set");

static const struct platform_device_id engine_ids[] = { { .name = KBUILD_MODNAME }, {} };
static struct platform_driver engine_driver = { .probe = mock_probe, .id_table = engine_ids };
static struct platform_driver queue_driver = { .probe = queue_probe, .driver.name = QUEUE_NAME };
static struct platform_driver *const drivers[] = { &engine_driver, &queue_driver };

static void remove_engines(void)
{
	int id;

	for (id = 0; id < MAX_ENGINES; id++)
		platform_device_unregister(devices[id]);
	platform_unregister_drivers(drivers, ARRAY_SIZE(drivers));
}

static int __init mock_init(void)
{
	struct platform_device_info info = { .name = KBUILD_MODNAME };
	int err;

	if (engines > MAX_ENGINES || !address_bits || address_bits > 64)
		return -EINVAL;
	info.dma_mask = DMA_BIT_MASK(address_bits);
	engine_driver.driver.name = name;
	err = platform_register_drivers(drivers, ARRAY_SIZE(drivers));
	for (; !err && info.id < engines; info.id++) {
		devices[info.id] = platform_device_register_full(&info);
		err = PTR_ERR_OR_ZERO(devices[info.id]);
		if (err)
			remove_engines();
	}
	return err;
}

static void __exit mock_exit(void)
{
	wait_while_lingering();
	remove_engines();
}

module_init(mock_init);
module_exit(mock_exit);

MODULE_DESCRIPTION("A mock DMA engine for memtug's selftests");
MODULE_LICENSE("GPL");
