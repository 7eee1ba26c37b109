// SPDX-License-Identifier: GPL-2.0
/*
 * The /dev/knem device, and the parameter that switches it. Each descriptor is an ordinary client.
 *
 * The parameter can be written before the module has started and after it has begun to leave. The
 * module's parameter lock orders those writes against both, and guards the variables here.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "client.h"
#include "compat.h"
#include "knem.h"
#include "knem_abi.h"
#include "knem_ioctl.h"

#define MAX_STATUSES SZ_1M

bool memtug_knem_enabled;
static bool running;

static int knem_open(struct inode *inode, struct file *file)
{
	struct memtug_knem_file *knem = kzalloc(sizeof(*knem), GFP_KERNEL_ACCOUNT);
	int err;

	if (!knem)
		return -ENOMEM;
	knem->client = memtug_client_open();
	err = PTR_ERR_OR_ZERO(knem->client);
	if (err) {
		kfree(knem);
		return err;
	}
	memtug_knem_queue_init(&knem->queue, knem->client);
	file->private_data = knem;
	return nonseekable_open(inode, file);
}

static void statuses_free(struct memtug_knem_statuses *statuses)
{
	if (statuses)
		vfree(statuses->slots);
	kfree(statuses);
}

static int knem_release(struct inode *inode, struct file *file)
{
	struct memtug_knem_file *knem = file->private_data;

	memtug_knem_queue_stop(&knem->queue);
	memtug_client_close(knem->client);
	statuses_free(knem->statuses);
	kfree(knem);
	return 0;
}

/* vmalloc_user() would not charge the memory cgroup. */
static int statuses_map(struct memtug_knem_statuses *statuses, struct vm_area_struct *vma)
{
	unsigned long at;
	int err = 0;

	statuses->count = vma->vm_end - vma->vm_start;
	statuses->slots = __vmalloc(statuses->count, GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (!statuses->slots)
		return -ENOMEM;
	vm_flags_mod(vma, VM_DONTEXPAND | VM_DONTDUMP, 0);
	for (at = 0; at < statuses->count && !err; at += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + at,
				     vmalloc_to_page(statuses->slots + at));
	return err;
}

static int knem_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct memtug_knem_file *knem = file->private_data;
	struct memtug_knem_statuses *statuses;
	int err;

	if (vma->vm_pgoff)
		return -EINVAL;
	if (vma->vm_end - vma->vm_start > MAX_STATUSES)
		return -ENOMEM;
	statuses = kzalloc(sizeof(*statuses), GFP_KERNEL_ACCOUNT);
	if (!statuses)
		return -ENOMEM;

	err = statuses_map(statuses, vma);
	if (!err && cmpxchg(&knem->statuses, NULL, statuses))
		err = -EBUSY;
	/* Pages that were inserted keep a reference until our caller has unmapped them. */
	if (err)
		statuses_free(statuses);
	return err;
}

static void knem_show_fdinfo(struct seq_file *out, struct file *file)
{
	struct memtug_knem_file *knem = file->private_data;

	memtug_client_show(knem->client, out);
}

static const struct file_operations knem_fops = {
	.owner = THIS_MODULE,
	.open = knem_open,
	.release = knem_release,
	.mmap = knem_mmap,
	.unlocked_ioctl = memtug_knem_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.show_fdinfo = knem_show_fdinfo,
};

static struct miscdevice knem_device = {
	.name = "knem", .fops = &knem_fops, .mode = 0666, /* opening it grants nothing */
};

/* Makes the device exist exactly if it is enabled and the module is running. */
static int knem_switch(bool enabled, bool run)
{
	bool exists = memtug_knem_enabled && running;
	int err = 0;

	if (enabled && run && !exists) {
		knem_device.minor = MISC_DYNAMIC_MINOR;
		err = misc_register(&knem_device);
	} else if (!(enabled && run) && exists) {
		misc_deregister(&knem_device);
	}
	if (err) {
		pr_err("memtug: cannot add /dev/knem (error %d); is KNEM itself loaded?\n", err);
		return err;
	}
	memtug_knem_enabled = enabled;
	running = run;
	return 0;
}

static int knem_param_set(const char *text, const struct kernel_param *param)
{
	bool enabled;

	return kstrtobool(text ?: "Y", &enabled) ?: knem_switch(enabled, running);
}

const struct kernel_param_ops memtug_knem_param_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = knem_param_set,
	.get = param_get_bool,
};

static int set_running(bool run)
{
	int err;

	kernel_param_lock(THIS_MODULE);
	err = knem_switch(memtug_knem_enabled, run);
	kernel_param_unlock(THIS_MODULE);
	return err;
}

int memtug_knem_init(void)
{
	int err = memtug_knem_queues_init();

	if (err)
		return err;
	err = set_running(true);
	if (err)
		memtug_knem_queues_exit();
	return err;
}

void memtug_knem_exit(void)
{
	set_running(false);
	memtug_knem_queues_exit();
}
