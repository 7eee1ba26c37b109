/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Creating and freeing groups. Their state is in coll/comm.h, since collectives run on it, and
 * splitting a group or creating a segment is itself a collective.
 *
 * The endpoint's lock covers everything here.
 */
#ifndef GROUP_GROUP_H
#define GROUP_GROUP_H

#include "coll/comm.h"

/* What an endpoint keeps for all of its groups. */
struct group_context {
	struct coll_context coll;
	struct list segments;
	struct list id_pools; /* see group/context_id.h */
};

static inline struct group_context *group_context_of(struct coll_context *context)
{
	return container_of(context, struct group_context, coll);
}

static inline uint64_t id_mix(uint64_t id, uint64_t value)
{
	id = (id ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
	return id ^ id >> 29;
}

static inline int fail_memory(void)
{
	return fail(-ENOMEM, "no memory for a group");
}

static inline int fail_rank(int rank, int size)
{
	return fail(-EINVAL, "rank %d is not among the %d members", rank, size);
}

static inline int fail_timeout(int timeout_ms)
{
	return fail(-EINVAL, "a group cannot have a time-out of %d ms", timeout_ms);
}

/* context.c: finds or creates the endpoint's context. */
int group_context_get(struct memtug_endpoint *endpoint, struct coll_context **result);

/* group.c: allocate a group, add each member, then bootstrap it. A failed peer may be null. */
struct memtug_group *group_new(struct coll_context *context, int size, uint64_t id,
			       const struct group_attr *attr);
void group_add_member(struct memtug_group *group, int rank, struct memtug_peer *peer);
void group_clear_peer(struct memtug_group *group, const struct memtug_peer *peer);

/* group.c: tells the others @err, cancels the group's collectives, and frees it. */
void group_free(struct memtug_group *group, int err);

/* bootstrap.c: on failure it frees the group, and sets @failed_rank unless that is null. */
int group_bootstrap(struct memtug_group *group, struct memtug_group **result, int *failed_rank);

/* segment.c */
void segments_close(struct coll_context *context);

#endif
