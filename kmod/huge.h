/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Huge entries in a mapping of a region, on the kernels that have them.
 */
#ifndef MEMTUG_HUGE_H
#define MEMTUG_HUGE_H

#include "compat.h"

#ifdef MEMTUG_HUGE_PFNMAP
vm_fault_t memtug_huge_fault(struct vm_fault *vmf, unsigned int order);
#endif

#endif
