// SPDX-License-Identifier: GPL-2.0
/*
 * Lists of DMA channels for the administrator. Each is one line, with spaces between the names.
 */
#include "dma_pool.h"
#include "dma_sysfs.h"

struct listing {
	char *page;
	int length;
};

static void listing_add(const struct device *chan_device, void *arg)
{
	struct listing *listing = arg;

	listing->length += sysfs_emit_at(listing->page, listing->length, "%s%s",
					 listing->length ? " " : "", dev_name(chan_device));
}

static ssize_t listing_end(const struct listing *listing)
{
	return listing->length + sysfs_emit_at(listing->page, listing->length, "\n");
}

static ssize_t dma_channels_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct listing listing = { .page = buf };

	memtug_dma_pool_visit(listing_add, &listing);
	return listing_end(&listing);
}
static DEVICE_ATTR_RO(dma_channels);

static ssize_t dma_hung_channels_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct listing listing = { .page = buf };

	memtug_dma_queues_visit(MEMTUG_DMA_HUNG, listing_add, &listing);
	return listing_end(&listing);
}
static DEVICE_ATTR_RO(dma_hung_channels);

static struct attribute *listings[] = {
	&dev_attr_dma_channels.attr,
	&dev_attr_dma_hung_channels.attr,
	NULL,
};

const struct attribute_group memtug_dma_sysfs_group = { .attrs = listings };
