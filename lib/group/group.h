/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Creating and freeing groups. Their state is in coll/comm.h, since collectives run on it, and
 * splitting a group or creating a segment is itself a collective.
 *
 * The endpoint's lock covers everything here.
 */
#ifndef GROUP_GROUP_H
#define GROUP_GROUP_H

#include "group/mailbox.h"
#include "util/hash.h"

/* How long a member waits to join a group before it looks for a deadlock, and looks again. */
#define PROBE_PERIOD_NS (500 * NS_PER_MS)

/* What an endpoint keeps for all of its groups. */
struct group_context {
	struct coll_context coll;
	struct list segments;
	struct mailbox mailbox;
	uint64_t calls; /* that have made a group from a list */
	bool had_bad_list; /* in the last such call */
};

static inline struct group_context *group_context_of(struct coll_context *context)
{
	return container_of(context, struct group_context, coll);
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
struct memtug_group *group_derive(const struct memtug_group *parent, int size, uint64_t id);
void group_add_member(struct memtug_group *group, int rank, struct memtug_peer *peer);
void group_clear_peer(struct memtug_group *group, const struct memtug_peer *peer);

/* group.c: these give null and -1 if there is none. A member that has failed keeps its rank. */
struct memtug_group *group_find(struct coll_context *context, uint64_t id);
int group_rank_of(const struct memtug_group *group, const struct memtug_peer *peer);

/* group.c: returns the error of a group that is being made, which a failed member aborts. */
int group_check_members(struct memtug_group *group);

/* When a wait that starts now runs out of time, by clock_now(). */
static inline uint64_t group_deadline(const struct memtug_group *group)
{
	int timeout_ms = group->attr.timeout_ms;

	return timeout_ms == MEMTUG_FOREVER ? UINT64_MAX : clock_now() + timeout_ms * NS_PER_MS;
}

/* group.c: tells the others @err, cancels the group's collectives, and frees it. */
void group_free(struct memtug_group *group, int err);

/* group.c: frees a group that could not be made, and returns its error. */
int group_discard(struct memtug_group *group);

/*
 * bootstrap.c: sets up a group whose id the members have agreed on. If it has been aborted, this
 * only tells them. On failure the group is broken, but whole enough to be shrunk.
 */
int group_bootstrap(struct memtug_group *group);

/* bootstrap.c: the same for a part of @parent, whose last collective was the split. */
int group_bootstrap_part(struct memtug_group *group, struct memtug_group *parent);

/* join.c: agrees on an id with the other members of a list, and then bootstraps the group. */
int group_join(struct memtug_group *group);

/* join.c: tells the others that this member has no memory even to join them. */
void join_decline(struct coll_context *context, struct memtug_peer *const *peers, int count,
		  uint64_t list_hash, uint64_t call);

/* join.c: tells those that an invalid list names, of whom some may be null, not to wait. */
void join_report_bad_list(struct coll_context *context, struct memtug_peer *const *peers, int count,
			  uint64_t tag);

/* join.c: whether a member that is joining waits for @rank. */
bool join_lacks(const struct memtug_group *group, int rank);

/* join.c: fails the calls of @rank that wait for this member as the root of another list. */
void join_refuse_all(struct memtug_group *group, int rank);

/* deadlock.c: for a member that is joining. @turn counts its probes. */
void deadlock_probe(struct memtug_group *group, unsigned int turn);

/* deadlock.c: @sender was in a deadlock, and will not come to the calls that wait for it here. */
void deadlock_abort_joins(struct coll_context *context, const struct memtug_peer *sender,
			  const struct fault *fault);

/* shrink.c: for a group that is being freed. Tells those who wait for this member's vote. */
void shrink_release(struct memtug_group *group);

/* The handlers of notices. One that returns -ENOMEM is given the notice again. */
int join_handle_notice(struct coll_context *context, struct memtug_peer *peer,
		       const struct notice *notice);
void deadlock_handle_probe(struct coll_context *context, const struct memtug_peer *sender,
			   const struct notice *probe);
int shrink_handle_notice(struct coll_context *context, struct memtug_peer *peer,
			 const struct incoming_notice *incoming, size_t length);

/* segment.c */
void segments_close(struct coll_context *context);

#endif
