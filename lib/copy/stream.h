/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies whose destination is too large to stay in the cache. */
#ifndef COPY_STREAM_H
#define COPY_STREAM_H

#include "os/util.h"

/* Like memcpy(), but with non-temporal stores where the CPU has them. It ends with their fence. */
void copy_streaming(void *to, const void *from, size_t length);

#endif
