/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Hazard words: how an owner waits out the puts that the kernel cannot cut off.
 *
 * A writer stores the region's token in its word, checks that the owner's table still holds that
 * token, writes, and makes the word idle. The owner clears the token, and then waits while any word
 * holds it. So either the writer sees that the region has gone, or the owner sees the writer.
 *
 * That takes a fence on each side. The writer leaves its own out where the owner can supply it with
 * membarrier, which the owner calls only if some word has been armed.
 *
 * The owner must see the word even if it has refused the writer's connection, or cannot accept it.
 * So the word lies in a table of the owner's, in which a writer claims a slot by a lock on one byte
 * of the file. The lock belongs to the writer's mapping. It therefore takes no descriptor, and the
 * kernel drops it on death or exec. A writer that cannot open that file uses a word in its lane.
 */
#ifndef SHM_HAZARD_H
#define SHM_HAZARD_H

#include <stdatomic.h>

#include "shm/lifeline.h"
#include "shm/segment.h"

#define HAZARD_UNARMED 0
#define HAZARD_VACANT 1 /* in a table: unarmed, but later slots may be in use */
#define HAZARD_IDLE 2 /* none of these is a token */

/* The table starts with its owner's lifeline. */
#define HAZARD_SLOTS 1023
#define HAZARD_TABLE_SIZE (LIFELINE_SIZE + (uint64_t)HAZARD_SLOTS * CACHE_LINE)

/* A writer's place in an owner's table. All zeroes is none. */
struct hazard_slot {
	_Atomic uint64_t *word;
	struct view view;
};

/*
 * Claims and arms a slot of the table at @offset, if it can. Nothing else may share the open file
 * description of @fd. Undo with hazard_slot_release().
 */
void hazard_slot_claim(struct hazard_slot *slot, int fd, uint64_t offset);
void hazard_slot_release(struct hazard_slot *slot);

/* For the owner: whether a living writer has the slot. */
bool hazard_slot_is_held(int fd, unsigned int slot);

/* The slots in use all come before the first whose word is HAZARD_UNARMED. */
static inline _Atomic uint64_t *hazard_slot_word(char *table, unsigned int slot)
{
	return (_Atomic uint64_t *)(table + LIFELINE_SIZE + (size_t)slot * CACHE_LINE);
}

static inline bool hazard_is_armed(uint64_t value)
{
	return value >= HAZARD_IDLE;
}

/* Once, before the first hazard_enter() that does not fence. */
static inline void hazard_arm(_Atomic uint64_t *word)
{
	atomic_store_explicit(word, HAZARD_IDLE, memory_order_relaxed);
	atomic_thread_fence(memory_order_seq_cst);
}

static force_inline void hazard_enter(_Atomic uint64_t *word, uint64_t token, bool fence)
{
	atomic_store_explicit(word, token, memory_order_relaxed);
	if (unlikely(fence))
		atomic_thread_fence(memory_order_seq_cst);
	atomic_signal_fence(memory_order_seq_cst);
}

static force_inline void hazard_leave(_Atomic uint64_t *word)
{
	atomic_store_explicit(word, HAZARD_IDLE, memory_order_release);
}

#endif
