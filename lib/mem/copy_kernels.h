/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernels behind mem/copy.h, one set for each kind of instruction. */
#ifndef MEM_COPY_KERNELS_H
#define MEM_COPY_KERNELS_H

#include "mem/copy.h"

#define ALIAS_PERIOD 4096 /* a CPU first compares addresses by their low 12 bits */

/* Both copies take more than COPY_SHORT_MAX bytes. */
struct copy_kernels {
	const char *name;
	bool (*usable)(void);
	void (*cached)(void *to, const void *from, size_t length);
	void (*streaming)(void *to, const void *from, size_t length);
};

extern const struct copy_kernels copy_avx512, copy_avx2, copy_sse2, copy_neon;

/* Those of this architecture, best first, up to a null. The last calls memcpy(). */
extern const struct copy_kernels *const copy_kernels_all[];

/* Only on x86-64, where every CPU can run it. It takes more than COPY_SHORT_MAX bytes. */
void copy_rep_movsb(void *to, const void *from, size_t length);
bool copy_suits_rep_movsb(const void *to, const void *from, size_t length);

#endif
