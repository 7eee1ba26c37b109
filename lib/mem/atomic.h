/* SPDX-License-Identifier: BSD-2-Clause */
/* The CPU atomics behind a struct memtug_update, for its initiator and for the word's owner. */
#ifndef MEM_ATOMIC_H
#define MEM_ATOMIC_H

#include <memtug.h>

#include "util/util.h"

/* Whether the operation and the width exist, and the word at @address is aligned. */
static inline bool word_update_valid(const struct memtug_update *update, uint64_t address)
{
	return update->op <= MEMTUG_ATOMIC_COMPARE_SWAP &&
	       (update->width == 4 || update->width == 8) && !(address & (update->width - 1));
}

/* Stores the old value at @fetched, which need not be aligned, unless that is null. */
void word_update(void *word, const struct memtug_update *update, void *fetched);

#endif
