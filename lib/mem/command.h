/* SPDX-License-Identifier: BSD-2-Clause */
/* The module's copy command, which is the same by ioctl and by io_uring. For this layer only. */
#ifndef MEM_COMMAND_H
#define MEM_COMMAND_H

#include <errno.h>
#include <linux/memtug.h>

#include "mem/device.h"

static inline struct memtug_ioc_copy command_copy(const struct device_target *target, bool write,
						  const struct memtug_piece *piece)
{
	return (struct memtug_ioc_copy){
		.size = sizeof(struct memtug_ioc_copy),
		.flags = write ? MEMTUG_COPY_PUT : MEMTUG_COPY_GET,
		.cookie = target->cookie,
		.offset = target->offset + piece->offset,
		.length = piece->length,
		.local = (uintptr_t)piece->buffer,
	};
}

/* Turns the module's result into the library's. */
static inline int command_status(int result)
{
	if (result == -ENOENT)
		return -ESTALE;
	return result == -ENXIO || result == -EROFS ? -EFAULT : result;
}

#endif
