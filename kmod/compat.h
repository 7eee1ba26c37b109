/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between kernels. The other files are written for the newest interface, and this
 * one supplies it where probe.sh found an older one, or clears a feature bit where there is none.
 */
#ifndef MEMTUG_COMPAT_H
#define MEMTUG_COMPAT_H

#include <linux/memtug.h>
#include <linux/mm.h>
#include <linux/sched/coredump.h>
#include <linux/sched/mm.h>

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

static inline long memtug_gup_remote(struct mm_struct *mm, unsigned long start, unsigned long count,
				     unsigned int flags, struct page **pages, int *locked)
{
#ifdef MEMTUG_HAVE_GUP_WITHOUT_VMAS
	return get_user_pages_remote(mm, start, count, flags, pages, locked);
#else
	return get_user_pages_remote(mm, start, count, flags, pages, NULL, locked);
#endif
}

static inline long memtug_pin_remote(struct mm_struct *mm, unsigned long start, unsigned long count,
				     unsigned int flags, struct page **pages, int *locked)
{
#ifdef MEMTUG_HAVE_PIN_WITHOUT_VMAS
	return pin_user_pages_remote(mm, start, count, flags, pages, locked);
#else
	return pin_user_pages_remote(mm, start, count, flags, pages, NULL, locked);
#endif
}

/* From Linux 7.2 a module cannot tell whether a process is dumpable. */
#ifdef MEMTUG_HAVE_LIVE
#define MEMTUG_LIVE_FEATURE MEMTUG_FEATURE_LIVE
#define memtug_mm_is_dumpable(mm) (get_dumpable(mm) == SUID_DUMP_USER)
#else
#define MEMTUG_LIVE_FEATURE 0
#define memtug_mm_is_dumpable(mm) ((void)(mm), false)
#define mmput_async(mm) WARN_ON_ONCE(mm)
#endif

#if defined(CONFIG_IO_URING) && defined(MEMTUG_HAVE_URING_USER_DATA) && \
	(defined(MEMTUG_HAVE_URING_CMD_HEADER) || defined(MEMTUG_HAVE_URING_CMD))
#include <linux/io_uring_types.h>
#ifdef MEMTUG_HAVE_URING_CMD_HEADER
#include <linux/io_uring/cmd.h>
#else
#include <linux/io_uring.h>
#endif
#define MEMTUG_URING_FEATURE MEMTUG_FEATURE_URING
#else
#define MEMTUG_URING_FEATURE 0
#endif

#endif
