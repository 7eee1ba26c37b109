/* SPDX-License-Identifier: GPL-2.0 */
/*
 * /dev/knem: KNEM's interface to the module's own regions and copies.
 */
#ifndef MEMTUG_KNEM_H
#define MEMTUG_KNEM_H

#include <linux/moduleparam.h>

/* A module parameter. Writing it adds or removes the device; open descriptors go on working. */
extern bool memtug_knem_enabled;
extern const struct kernel_param_ops memtug_knem_param_ops;

int memtug_knem_init(void);
void memtug_knem_exit(void);

#endif
