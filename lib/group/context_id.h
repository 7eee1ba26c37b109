/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How many groups each seed has had, so that no two get the same id.
 *
 * All members must count alike, and none can tell when the others have finished with a seed. So a
 * count stays for as long as its seed can come up again: until one of its anchors has gone. Those
 * are the ids of its members, or the lineage of the group that is shrunk.
 */
#ifndef GROUP_CONTEXT_ID_H
#define GROUP_CONTEXT_ID_H

#include <stdint.h>

#include "util/list.h"

/* Orders anchors, for qsort(). */
int seed_compare(const void *a, const void *b);

/* Gives the next id of seed @value, whose @anchors are sorted. Returns 0 or -ENOMEM. */
int seeds_draw(struct list *seeds, const uint64_t *anchors, int count, uint64_t value,
	       uint64_t *id);

void seeds_forget(struct list *seeds, uint64_t anchor);
void seeds_forget_all(struct list *seeds);

#endif
