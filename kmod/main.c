// SPDX-License-Identifier: GPL-2.0
/*
 * memtug: copies and mappings between processes, by cookie. This file has the device and the
 * module's parameters. Documentation/module-design.md has the objects and the lock order.
 */
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "client.h"
#include "compat.h"
#include "dma_pool.h"
#include "dma_sysfs.h"
#include "ioctl.h"
#include "knem.h"
#include "region.h"
#include "space.h"

module_param_named(max_regions, memtug_ledger.node_cap.regions, ullong, 0644);
MODULE_PARM_DESC(max_regions, "Most regions on the node");
module_param_named(max_pinned_bytes, memtug_ledger.node_cap.pinned_bytes, ullong, 0644);
MODULE_PARM_DESC(max_pinned_bytes, "Most pinned memory on the node (default: half of RAM)");
module_param_named(max_user_regions, memtug_ledger.user_cap.regions, ullong, 0644);
MODULE_PARM_DESC(max_user_regions, "Most regions for one user");
module_param_named(max_user_mappings, memtug_ledger.user_cap.mappings, ullong, 0644);
MODULE_PARM_DESC(max_user_mappings, "Most mappings for one user");
module_param_named(max_user_pinned_bytes, memtug_ledger.user_cap.pinned_bytes, ullong, 0644);
MODULE_PARM_DESC(max_user_pinned_bytes, "Most pinned memory for one user (default: 1/4 of RAM)");
module_param_named(allow_grants, memtug_allow_grants, bool, 0644);
MODULE_PARM_DESC(allow_grants, "Let owners offer regions to other users and groups");
module_param_named(drain, memtug_draining, bool, 0644);
MODULE_PARM_DESC(drain, "Refuse new descriptors and regions, so that the module can be unloaded");
module_param_named(max_dma_channels, memtug_dma_max_channels, uint, 0644);
MODULE_PARM_DESC(max_dma_channels, "Most DMA channels held for copies that ask; 0 forbids offload");
module_param_named(dma_timeout_ms, memtug_dma_timeout_ms, uint, 0644);
MODULE_PARM_DESC(dma_timeout_ms, "Milliseconds after which a DMA channel counts as hung");
module_param_cb(knem, &memtug_knem_param_ops, &memtug_knem_enabled, 0644);
MODULE_PARM_DESC(knem, "Provide /dev/knem, for programs that were built for KNEM");

static int device_open(struct inode *inode, struct file *file)
{
	struct memtug_client *client = memtug_client_open();

	if (IS_ERR(client))
		return PTR_ERR(client);
	file->private_data = client;
	return nonseekable_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	memtug_client_close(file->private_data);
	return 0;
}

static void device_show_fdinfo(struct seq_file *out, struct file *file)
{
	memtug_client_show(file->private_data, out);
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = memtug_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
#if MEMTUG_URING_FEATURE
	.uring_cmd = memtug_uring_cmd,
#endif
	.show_fdinfo = device_show_fdinfo,
};

static const struct attribute_group *sysfs_groups[] = {
	&memtug_stats_sysfs_group,
	&memtug_dma_sysfs_group,
	NULL,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "memtug",
	.fops = &device_fops,
	.groups = sysfs_groups,
	.mode = 0666, /* opening it grants nothing */
};

static void __init default_to_share_of_ram(u64 *cap, unsigned int divisor)
{
	if (*cap == MEMTUG_CAP_UNSET)
		*cap = (u64)(totalram_pages() / divisor) << PAGE_SHIFT;
}

static int __init memtug_init(void)
{
	int err;

	default_to_share_of_ram(&memtug_ledger.node_cap.pinned_bytes, 2);
	default_to_share_of_ram(&memtug_ledger.user_cap.pinned_bytes, 4);

	err = memtug_regions_init();
	if (err)
		return err;
	err = memtug_spaces_init();
	if (err)
		goto exit_regions;
	err = memtug_dma_pool_init();
	if (err)
		goto exit_spaces;
	err = misc_register(&device);
	if (err)
		goto exit_dma_pool;
	err = memtug_knem_init();
	if (err)
		goto deregister;
	return 0;

deregister:
	misc_deregister(&device);
exit_dma_pool:
	memtug_dma_pool_exit();
exit_spaces:
	memtug_spaces_exit();
exit_regions:
	memtug_regions_exit();
	return err;
}

static void __exit memtug_exit(void)
{
	memtug_knem_exit();
	misc_deregister(&device);
	memtug_dma_pool_exit();
	memtug_spaces_exit();
	memtug_regions_exit();
}

module_init(memtug_init);
module_exit(memtug_exit);

MODULE_DESCRIPTION("Single-copy and mapped data transfer between processes");
MODULE_LICENSE("GPL");
#ifdef MEMTUG_VERSION
MODULE_VERSION(MEMTUG_VERSION);
#endif
