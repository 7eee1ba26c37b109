/* SPDX-License-Identifier: GPL-2.0 */
/*
 * /dev/knem: KNEM's interface to the module's own regions and copies.
 */
#ifndef MEMTUG_KNEM_H
#define MEMTUG_KNEM_H

#include <linux/fs.h>
#include <linux/moduleparam.h>

#include "knem_abi.h"

/* KNEM's only bound is what kmalloc() can give, which comes to about this. */
#define MEMTUG_KNEM_MAX_IOV 65536

/* The array that a client maps, to learn how its asynchronous copies ended. */
struct memtug_knem_statuses {
	unsigned long count;
	u8 *slots;
};

struct memtug_knem_file {
	struct memtug_client *client;
	struct memtug_knem_statuses *statuses; /* set once, by mmap(), and freed with the file */
};

/* A module parameter. Writing it adds or removes the device; open descriptors go on working. */
extern bool memtug_knem_enabled;
extern const struct kernel_param_ops memtug_knem_param_ops;

int memtug_knem_init(void);
void memtug_knem_exit(void);

long memtug_knem_ioctl(struct file *file, unsigned int command, unsigned long argument);

u32 memtug_knem_ignored_flags(void);
int memtug_knem_create(struct memtug_client *client, const struct knem_cmd_create_region *request,
		       u64 __user *cookie);

#endif
