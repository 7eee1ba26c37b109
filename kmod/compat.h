/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between kernels. The other files are written for the newest interface, and this
 * one supplies it where probe.sh found an older one, or clears a feature bit where there is none.
 */
#ifndef MEMTUG_COMPAT_H
#define MEMTUG_COMPAT_H

#include <linux/highmem.h>
#include <linux/memtug.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/sched/coredump.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>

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

#ifndef MEMTUG_HAVE_VMA_LOOKUP
#define vma_lookup(mm, address) find_vma_intersection(mm, address, (address) + 1)
#endif

#ifndef MEMTUG_HAVE_MAY_SPLIT
#define may_split split
#endif

#ifndef MEMTUG_HAVE_FOLIOS
#define folio page
#define page_folio compound_head
#define folio_get get_page
#define folio_mark_accessed mark_page_accessed
#define folio_test_anon PageAnon
#define folio_test_hugetlb PageHuge
#define folio_test_swapbacked PageSwapBacked
#endif

/* The module never sleeps with a page mapped. */
#ifndef MEMTUG_HAVE_KMAP_LOCAL
#define kmap_local_page kmap_atomic
#define kunmap_local kunmap_atomic
#endif

#ifndef MEMTUG_HAVE_FAULT_IN
size_t memtug_fault_in_safe_writeable(const char __user *start, size_t length);
#define fault_in_safe_writeable memtug_fault_in_safe_writeable
#define fault_in_readable(start, length) ((void)fault_in_pages_readable(start, length))
#endif

#if defined(CONFIG_MEMCG) && !defined(MEMTUG_HAVE_SET_ACTIVE_MEMCG)
/* The kernel's own also serves interrupts, through a variable that it does not export. */
#define set_active_memcg(memcg) xchg(&current->active_memcg, memcg)
#endif

#ifdef MEMTUG_HAVE_FOLL_NOFAULT
#define MEMTUG_CAN_SKIP_FAULTS 1

static inline bool memtug_limit_gup(struct mm_struct *mm, unsigned long start, unsigned long *count,
				    unsigned int *flags)
{
	return true;
}

static inline long memtug_pin_present(unsigned long start, int count, unsigned int flags,
				      struct page **pages)
{
	return pin_user_pages_fast(start, count, flags | FOLL_NOFAULT, pages);
}
#else
#define MEMTUG_CAN_SKIP_FAULTS IS_ENABLED(CONFIG_HMM_MIRROR)
/* For the two wrappers below only, which take it out again. */
#define FOLL_NOFAULT (1U << 31)
#define memtug_pin_present pin_user_pages_fast_only

bool memtug_limit_gup(struct mm_struct *mm, unsigned long start, unsigned long *count,
		      unsigned int *flags);
#endif

static inline long memtug_gup_remote(struct mm_struct *mm, unsigned long start, unsigned long count,
				     unsigned int flags, struct page **pages, int *locked)
{
	if (!memtug_limit_gup(mm, start, &count, &flags))
		return -EFAULT;
#ifdef MEMTUG_HAVE_GUP_WITHOUT_VMAS
	return get_user_pages_remote(mm, start, count, flags, pages, locked);
#else
	return get_user_pages_remote(mm, start, count, flags, pages, NULL, locked);
#endif
}

static inline long memtug_pin_remote(struct mm_struct *mm, unsigned long start, unsigned long count,
				     unsigned int flags, struct page **pages, int *locked)
{
	if (!memtug_limit_gup(mm, start, &count, &flags))
		return -EFAULT;
#ifdef MEMTUG_HAVE_PIN_WITHOUT_VMAS
	return pin_user_pages_remote(mm, start, count, flags, pages, locked);
#else
	return pin_user_pages_remote(mm, start, count, flags, pages, NULL, locked);
#endif
}

static inline long memtug_pin_own(unsigned long start, unsigned long count, unsigned int flags,
				  struct page **pages)
{
#ifdef MEMTUG_HAVE_PIN_OWN_WITHOUT_VMAS
	return pin_user_pages(start, count, flags, pages);
#else
	return pin_user_pages(start, count, flags, pages, NULL);
#endif
}

#ifndef MEMTUG_HAVE_DMAENGINE_GET_DMA_DEVICE
#define dmaengine_get_dma_device(chan) ((chan)->device->dev)
#endif

#ifdef MEMTUG_HAVE_CLASS_CALLBACK_WITHOUT_INTERFACE
#define MEMTUG_CLASS_CALLBACK_ARGS(name) struct device *name
#else
#define MEMTUG_CLASS_CALLBACK_ARGS(name) struct device *name, struct class_interface *interface
#endif

/*
 * A way to read the dumpable flag of an address space from another process. The caller of
 * memtug_dumpable_init() names its own, and keeps the mm_struct from being freed. A zeroed struct
 * may be released.
 */
#ifdef MEMTUG_HAVE_EXEC_STATE
#include <linux/sched/exec_state.h>

/*
 * From Linux 7.2 the flag is in a struct that the tasks of an address space share, and that a module
 * cannot hold by itself. A task holds it even after its exit, and lets go only in an exec. The
 * pointer shows that; the count shows a second exec, whose struct may have the first one's address.
 */
struct memtug_dumpable {
	struct task_struct *task;
	const struct task_exec_state *state; /* only compared */
	u64 exec_id;
};

static inline void memtug_dumpable_init(struct memtug_dumpable *flag)
{
	flag->task = get_task_struct(current);
	flag->state = rcu_dereference_protected(current->exec_state, true);
	flag->exec_id = current->self_exec_id;
}

static inline void memtug_dumpable_release(struct memtug_dumpable *flag)
{
	if (flag->task)
		put_task_struct(flag->task);
}

static inline bool memtug_is_dumpable(const struct memtug_dumpable *flag)
{
	const struct task_exec_state *state;
	bool dumpable;

	rcu_read_lock();
	state = rcu_dereference(flag->task->exec_state);
	dumpable = state == flag->state && READ_ONCE(state->dumpable) == TASK_DUMPABLE_OWNER;
	rcu_read_unlock();
	/* An exec raises the count before the next one publishes its pointer. */
	smp_rmb();
	return dumpable && READ_ONCE(flag->task->self_exec_id) == flag->exec_id;
}
#else
struct memtug_dumpable {
	struct mm_struct *mm;
};

static inline void memtug_dumpable_init(struct memtug_dumpable *flag)
{
	flag->mm = current->mm;
}

static inline void memtug_dumpable_release(struct memtug_dumpable *flag)
{
}

static inline bool memtug_is_dumpable(const struct memtug_dumpable *flag)
{
#ifdef MEMTUG_HAVE_MM_DUMPABLE
	return get_dumpable(flag->mm) == SUID_DUMP_USER;
#else
	return false;
#endif
}
#endif

#if (defined(MEMTUG_HAVE_EXEC_STATE) || defined(MEMTUG_HAVE_MM_DUMPABLE)) && MEMTUG_CAN_SKIP_FAULTS
#define MEMTUG_LIVE_FEATURE MEMTUG_FEATURE_LIVE
#else
#define MEMTUG_LIVE_FEATURE 0
#endif

#ifndef MEMTUG_HAVE_MMPUT_ASYNC
/* On the module's own queue, which is drained before its code goes. */
#define mmput_async(mm) memtug_queue_mmput(memtug_workqueue, mm)
void memtug_queue_mmput(struct workqueue_struct *queue, struct mm_struct *mm);
#endif

/* Spares an array the zeroing of CONFIG_INIT_STACK_ALL_ZERO. */
#if !defined(__uninitialized) && __has_attribute(__uninitialized__)
#define __uninitialized __attribute__((__uninitialized__))
#elif !defined(__uninitialized)
#define __uninitialized
#endif

/* arm64 keeps a writable entry read-only until it is dirty, and some CPUs fault to make it so. */
#ifdef CONFIG_ARM64
#define memtug_pgprot_dirty(prot) __pgprot(pte_val(pte_mkdirty(__pte(pgprot_val(prot)))))
#else
#define memtug_pgprot_dirty(prot) (prot)
#endif

/*
 * Huge entries in a mapping of page frames. An architecture that deposits a page table with each
 * would allocate it under a lock that reclaim takes, so it goes without.
 */
#if defined(MEMTUG_HAVE_HUGE_PFNMAP) && defined(CONFIG_ARCH_SUPPORTS_PMD_PFNMAP) && \
	defined(CONFIG_TRANSPARENT_HUGEPAGE)
#define MEMTUG_HUGE_PFNMAP
#define memtug_has_huge_entries() (!arch_needs_pgtable_deposit())
#else
#define memtug_has_huge_entries() false
#endif

#ifdef MEMTUG_HAVE_PMD_PFN_T
#include <linux/pfn_t.h>
#define vmf_insert_pfn_pmd(vmf, pfn, write) vmf_insert_pfn_pmd(vmf, pfn_to_pfn_t(pfn), write)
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
