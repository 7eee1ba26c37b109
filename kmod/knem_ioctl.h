/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An open descriptor of /dev/knem, and its commands.
 */
#ifndef MEMTUG_KNEM_IOCTL_H
#define MEMTUG_KNEM_IOCTL_H

#include <linux/fs.h>

#include "client.h"
#include "knem_async.h"

/* The array that a client maps, to learn how its asynchronous copies ended. */
struct memtug_knem_statuses {
	unsigned long count;
	u8 *slots;
};

struct memtug_knem_file {
	struct memtug_client *client;
	struct memtug_knem_statuses *statuses; /* set once, by mmap(), and freed with the file */
	struct memtug_knem_queue queue;
};

long memtug_knem_ioctl(struct file *file, unsigned int command, unsigned long argument);

#endif
