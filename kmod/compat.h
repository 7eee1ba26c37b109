/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between kernels. The other files are written for the newest interface, and this
 * one supplies it where probe.sh found an older one.
 */
#ifndef MEMTUG_COMPAT_H
#define MEMTUG_COMPAT_H

#include <linux/mm.h>

#include "probes.h"

#ifndef CONFIG_MMU_NOTIFIER
#error "memtug needs a kernel built with CONFIG_MMU_NOTIFIER"
#endif

#ifndef MEMTUG_HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, unsigned long set, unsigned long clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#ifndef MEMTUG_HAVE_ZAP_SPECIAL_VMA_RANGE
#define zap_special_vma_range zap_vma_ptes
#endif

#endif
