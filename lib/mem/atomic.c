// SPDX-License-Identifier: BSD-2-Clause
/* The CPU atomics behind a struct memtug_update. */
#include <stdatomic.h>

#include "mem/atomic.h"

/* Yields the old value, for a word of either width. A failed exchange leaves that in @compare. */
#define APPLY(word, op, operand, compare)                                                         \
	((op) == MEMTUG_ATOMIC_ADD  ? atomic_fetch_add(word, operand) :                           \
	 (op) == MEMTUG_ATOMIC_AND  ? atomic_fetch_and(word, operand) :                           \
	 (op) == MEMTUG_ATOMIC_OR   ? atomic_fetch_or(word, operand) :                            \
	 (op) == MEMTUG_ATOMIC_XOR  ? atomic_fetch_xor(word, operand) :                           \
	 (op) == MEMTUG_ATOMIC_SWAP ? atomic_exchange(word, operand) :                            \
				      (atomic_compare_exchange_strong(word, &(compare), operand), \
				       (compare)))

static void update32(_Atomic uint32_t *word, const struct memtug_update *update, void *fetched)
{
	uint32_t compare = (uint32_t)update->compare;
	uint32_t old = APPLY(word, update->op, (uint32_t)update->operand, compare);

	if (fetched)
		memcpy(fetched, &old, sizeof(old));
}

static void update64(_Atomic uint64_t *word, const struct memtug_update *update, void *fetched)
{
	uint64_t compare = update->compare;
	uint64_t old = APPLY(word, update->op, update->operand, compare);

	if (fetched)
		memcpy(fetched, &old, sizeof(old));
}

void word_update(void *word, const struct memtug_update *update, void *fetched)
{
	if (update->width == sizeof(uint32_t))
		update32(word, update, fetched);
	else
		update64(word, update, fetched);
}
