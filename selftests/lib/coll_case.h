/* SPDX-License-Identifier: GPL-2.0 */
/* One collective on fresh data, with every byte of its result checked, and the bytes around it. */
#ifndef COLL_CASE_H
#define COLL_CASE_H

#include "team.h"

#define COLL_KINDS (MEMTUG_ALLTOALLV + 1)

/* Settings with which short collectives take many rounds, and every algorithm. */
#define COLL_SMALL_BUFFERS "group_buffer_size=8K group_map_threshold=600"

/* With this, buffers of a modest length are read in place. */
#define COLL_EARLY_MAPPING "group_map_threshold=64K"

struct coll_case {
	struct memtug_group *group;
	enum memtug_collective_kind kind;
	uint64_t count; /* of uint32_t, which reductions sum; of uneven blocks, the most */
	int root;
	unsigned int salt; /* the same on every member */
	bool in_place;
	bool ordered; /* reduce by a user's function that is not commutative */
	struct memtug_endpoint *allocator; /* or null for malloc */

	/* Set by coll_case_prepare(). */
	struct memtug_collective args;
	char *memory;
	uint64_t length;
	uint64_t *tables; /* the counts and offsets of the blocks */
};

void coll_case_prepare(struct coll_case *cc);

/* Checks the result unless @status is an error, frees the buffers, and returns @status. */
int coll_case_finish(struct coll_case *cc, int status);

/* Both, around the blocking call of its kind. */
int coll_case_run(struct coll_case *cc);

/* Every kind, in place and not, blocking and not. A large group stops at MEMTUG_ALLTOALL. */
#define COLL_ALL_KINDS_MAX 15
void coll_case_run_all(struct memtug_group *group, uint64_t count,
		       struct memtug_endpoint *allocator);

/* Shrinks until @size members have got through a collective together. */
struct memtug_group *shrink_until_usable(struct memtug_group *group, int size);

#endif
