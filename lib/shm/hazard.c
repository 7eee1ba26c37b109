// SPDX-License-Identifier: BSD-2-Clause
/* Claiming a word in an owner's table of hazard words, and telling whether its writer lives. */
#include <errno.h>
#include <fcntl.h>

#include "shm/hazard.h"

static struct flock slot_lock(unsigned int slot)
{
	return (struct flock){
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1
	};
}

/* A writer that was killed leaves its word armed, so those are worth trying only in the end. */
static _Atomic uint64_t *lock_any_slot(char *table, int fd, bool armed_too)
{
	for (unsigned int slot = 0; slot < HAZARD_SLOTS; slot++) {
		_Atomic uint64_t *word = hazard_slot_word(table, slot);
		struct flock lock = slot_lock(slot);
		uint64_t value = HAZARD_UNARMED;

		if (!atomic_compare_exchange_strong(word, &value, HAZARD_VACANT) &&
		    value != HAZARD_VACANT && !armed_too)
			continue;
		if (!fcntl(fd, F_OFD_SETLK, &lock))
			return word;
		if (errno != EAGAIN && errno != EACCES)
			break;
	}
	return NULL;
}

void hazard_slot_claim(struct hazard_slot *slot, int fd, uint64_t offset)
{
	char *table;

	if (view_map(&slot->view, fd, offset, HAZARD_TABLE_SIZE, 1, true))
		return;
	table = slot->view.base + (offset - slot->view.offset);
	slot->word = lock_any_slot(table, fd, false) ?: lock_any_slot(table, fd, true);
	if (slot->word)
		hazard_arm(slot->word);
	else
		view_unmap(&slot->view);
}

void hazard_slot_release(struct hazard_slot *slot)
{
	if (slot->word)
		atomic_store_explicit(slot->word, HAZARD_VACANT, memory_order_release);
	slot->word = NULL;
	view_unmap(&slot->view);
}

bool hazard_slot_is_held(int fd, unsigned int slot)
{
	struct flock lock = slot_lock(slot);

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}
