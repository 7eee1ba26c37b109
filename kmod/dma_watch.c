// SPDX-License-Identifier: GPL-2.0
/*
 * Notifiers for DMA channels that are about to go. dmaengine does not tell its clients, and most
 * drivers free a channel whether or not it has one.
 *
 * Lock order: watch_lock; the driver core's locks, under which the callback runs.
 */
#include <linux/pci.h>
#include <linux/platform_device.h>

#include "compat.h"
#include "dma_watch.h"

static void (*on_going)(struct device *device);

static int on_bus_event(struct notifier_block *block, unsigned long event, void *device)
{
	if (event == BUS_NOTIFY_UNBIND_DRIVER)
		on_going(device);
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
	on_going(device);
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

/* idxd lists a channel before it registers it, and without dmaengine's lock. */
static bool is_registered(const struct dma_chan *chan)
{
	struct dma_chan_dev *dev = READ_ONCE(chan->dev);

	return dev && dev->chan && device_is_registered(&dev->device);
}

/* Whether @chan is all there, and its going would be noticed. Runs under dmaengine's lock. */
bool memtug_dma_watch_covers(const struct dma_chan *chan)
{
	return controller_is_watched(chan->device->dev) && is_registered(chan);
}

static bool note_class(struct dma_chan *chan, void *arg)
{
	if (memtug_dma_watch_covers(chan))
		removal_watch.class = chan->dev->device.class;
	return false;
}

/*
 * Must succeed before a channel is requested. The class of channels is not exported, so it does only
 * once there is a channel.
 */
bool memtug_dma_watch_start(void)
{
	dma_cap_mask_t any = {};
	bool watching;

	mutex_lock(&watch_lock);
	if (!watching_removals) {
		dma_request_channel(any, note_class, NULL);
		watching_removals = removal_watch.class &&
				    !class_interface_register(&removal_watch);
	}
	watching = watching_removals;
	mutex_unlock(&watch_lock);
	return watching;
}

static void unwatch_buses(unsigned int count)
{
	while (count--)
		bus_unregister_notifier(bus_watches[count].bus, &bus_watches[count].block);
}

int memtug_dma_watch_init(void (*going)(struct device *device))
{
	unsigned int i;
	int err;

	on_going = going;
	for (i = 0; i < ARRAY_SIZE(bus_watches); i++) {
		err = bus_register_notifier(bus_watches[i].bus, &bus_watches[i].block);
		if (err) {
			unwatch_buses(i);
			return err;
		}
	}
	return 0;
}

void memtug_dma_watch_exit(void)
{
	if (watching_removals)
		class_interface_unregister(&removal_watch);
	unwatch_buses(ARRAY_SIZE(bus_watches));
}
