/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The VMA operations of a mapping of a region.
 */
#ifndef MEMTUG_FAULT_H
#define MEMTUG_FAULT_H

#include <linux/mm.h>

extern const struct vm_operations_struct memtug_window_vm_ops;

#endif
