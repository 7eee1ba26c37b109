/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies whose destination is too large to stay in the cache. */
#ifndef MEM_COPY_H
#define MEM_COPY_H

#include "util/util.h"

/* Like memcpy(), but with non-temporal stores where the CPU has them. It ends with their fence. */
void copy_streaming(void *to, const void *from, size_t length);

#endif
