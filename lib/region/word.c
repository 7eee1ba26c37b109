// SPDX-License-Identifier: BSD-2-Clause
/* The CPU atomics behind a struct memtug_update. */
#include <stdatomic.h>

#include "region/word.h"

#define DEFINE_UPDATE(name, type)                                                                \
	static void name(_Atomic(type) *word, const struct memtug_update *update, void *fetched) \
	{                                                                                        \
		type operand = (type)update->operand, old = (type)update->compare;               \
                                                                                                 \
		if (update->op == MEMTUG_ATOMIC_ADD)                                             \
			old = atomic_fetch_add(word, operand);                                   \
		else if (update->op == MEMTUG_ATOMIC_AND)                                        \
			old = atomic_fetch_and(word, operand);                                   \
		else if (update->op == MEMTUG_ATOMIC_OR)                                         \
			old = atomic_fetch_or(word, operand);                                    \
		else if (update->op == MEMTUG_ATOMIC_XOR)                                        \
			old = atomic_fetch_xor(word, operand);                                   \
		else if (update->op == MEMTUG_ATOMIC_SWAP)                                       \
			old = atomic_exchange(word, operand);                                    \
		else                                                                             \
			atomic_compare_exchange_strong(word, &old, operand);                     \
		if (fetched)                                                                     \
			memcpy(fetched, &old, sizeof(old));                                      \
	}

DEFINE_UPDATE(update32, uint32_t)
DEFINE_UPDATE(update64, uint64_t)

void word_update(void *word, const struct memtug_update *update, void *fetched)
{
	if (update->width == sizeof(uint32_t))
		update32(word, update, fetched);
	else
		update64(word, update, fetched);
}
