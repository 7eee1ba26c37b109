/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Context ids, which keep the messages of different groups apart.
 *
 * An id is made from a hash that the members agree on, and from how many groups that hash has had.
 * All members must count alike, and none can tell when the others have finished with a hash. So a
 * counter stays for as long as its hash can come up again: until one of its owners has gone. Owners
 * are the endpoint ids of the members, or the origin_id of the group that is shrunk.
 */
#ifndef GROUP_CONTEXT_ID_H
#define GROUP_CONTEXT_ID_H

#include <stdint.h>

#include "util/list.h"

/* Orders owners, for qsort(). */
int context_id_compare(const void *a, const void *b);

/* Gives the next id for @hash, whose @owners are sorted. Returns 0 or -ENOMEM. */
int context_id_next(struct list *pools, const uint64_t *owners, int count, uint64_t hash,
		    uint64_t *id);

void context_ids_release(struct list *pools, uint64_t owner);
void context_ids_release_all(struct list *pools);

#endif
