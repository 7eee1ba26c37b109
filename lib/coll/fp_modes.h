/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calling thread's floating-point control register: rounding, flush-to-zero and traps. The calls
 * of <fenv.h> would need libm, cost more, and know nothing of flush-to-zero.
 */
#ifndef COLL_FP_MODES_H
#define COLL_FP_MODES_H

#include "util/util.h"

#if defined(__SSE2_MATH__)
#define FP_MODES_MASK 0xffc0ul /* MXCSR, without its flags */
#define FP_MODES_DEFAULT 0x1f80ul
#elif defined(__i386__)
#define FP_MODES_MASK 0x0f3ful /* the x87's control word, with the precision of a double */
#define FP_MODES_DEFAULT 0x023ful
#else
#define FP_MODES_MASK (~0ul)
#define FP_MODES_DEFAULT 0ul
#endif

static force_inline unsigned long fp_modes_get(void)
{
	unsigned long modes = FP_MODES_DEFAULT;

#if defined(__SSE2_MATH__)
	modes = __builtin_ia32_stmxcsr();
#elif defined(__i386__)
	__asm__ volatile("fnstcw %0" : "+m"(modes));
#elif defined(__aarch64__)
	__asm__ volatile("mrs %0, fpcr" : "=r"(modes));
#endif
	return modes;
}

static force_inline void fp_modes_set(unsigned long modes)
{
#if defined(__SSE2_MATH__)
	__builtin_ia32_ldmxcsr((unsigned int)modes);
#elif defined(__i386__)
	__asm__ volatile("fldcw %0" : : "m"(modes) : "memory");
#elif defined(__aarch64__)
	__asm__ volatile("msr fpcr, %0" : : "r"(modes) : "memory");
#endif
}

#endif
