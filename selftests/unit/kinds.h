/* SPDX-License-Identifier: GPL-2.0 */
/* The kinds of record, for the tests that forge one at random. */
#ifndef SELFTESTS_KINDS_H
#define SELFTESTS_KINDS_H

#include "core/endpoint.h"

/* Counts round and round the link layer's kinds, those that have a handler, and one that has none. */
static inline uint8_t nth_kind(const struct memtug_endpoint *endpoint, unsigned int n)
{
	uint8_t kinds[RECORD_KINDS];
	unsigned int count = 0;

	for (unsigned int kind = 0; kind < RECORD_KINDS; kind++)
		if (kind <= RECORD_FIRST_USER || endpoint->records[kind])
			kinds[count++] = kind;
	return kinds[n % count];
}

#endif
