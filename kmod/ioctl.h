/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The device's commands.
 */
#ifndef MEMTUG_IOCTL_H
#define MEMTUG_IOCTL_H

#include <linux/fs.h>

struct io_uring_cmd;

long memtug_ioctl(struct file *file, unsigned int command, unsigned long argument);
int memtug_uring_cmd(struct io_uring_cmd *command, unsigned int issue_flags);

#endif
