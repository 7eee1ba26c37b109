/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The device's commands.
 */
#ifndef MEMTUG_IOCTL_H
#define MEMTUG_IOCTL_H

#include <linux/fs.h>

long memtug_ioctl(struct file *file, unsigned int command, unsigned long argument);

#endif
