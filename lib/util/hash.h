/* SPDX-License-Identifier: BSD-2-Clause */
/* FNV-1a, to give a job or a node a name of fixed length. It hides nothing. */
#ifndef UTIL_HASH_H
#define UTIL_HASH_H

#include "util/util.h"

#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_more(uint64_t hash, const void *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

#endif
