/* SPDX-License-Identifier: BSD-2-Clause */
/* Hashes, to give things names of fixed length. They hide nothing. */
#ifndef UTIL_HASH_H
#define UTIL_HASH_H

#include "util/util.h"

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a. */
static inline uint64_t hash_more(uint64_t hash, const void *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
	return hash ^ hash >> 29;
}

#endif
