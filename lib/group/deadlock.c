// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finding members that disagree about a new group, by edge chasing.
 *
 * Such members never match, and each just waits for another. So a member that has waited a while to
 * join a group sends a probe to those that it lacks. A member that is blocked in a call of its own
 * passes the probe to one that it waits for. If it comes back, none on its path can ever go on. It
 * then goes round once more, as final, and aborts each call with -EBADE.
 *
 * Another thread that shares the endpoint may yet make the missing call, so then only a call with the
 * origin's tag counts as blocking. A call that has only just begun ignores probes, which may be left
 * over from before it.
 *
 * The endpoint's lock covers everything here.
 */
#include "coll/abort.h"
#include "coll/task.h"
#include "group/group.h"

#define HOPS_MAX 1024 /* a path may lead into a cycle that the origin is not on */

static uint32_t tag_hash(const struct memtug_group *group)
{
	return (uint32_t)hash_mix(group->tag, 0);
}

static bool is_long_blocked(const struct memtug_group *group)
{
	return group->blocked_since && group->abort_number > group->ended + 1 &&
	       clock_coarse() - group->blocked_since >= PROBE_PERIOD_NS / 2;
}

static void probe_send(struct memtug_group *group, int rank, struct notice probe)
{
	probe.key = group->joining ? group->list_hash : group->id;
	probe.number = group->joining ? 0 : group->ended + 1;
	if (rank >= 0 && rank < group->size && rank != group->rank)
		notice_send(group->context, group->members[rank].peer, &probe);
}

void deadlock_probe(struct memtug_group *group, unsigned int turn)
{
	struct notice probe = { .kind = NOTICE_PROBE,
				.value = group->id,
				.probe = { .tag = tag_hash(group), .turn = (uint16_t)turn } };

	for (int rank = 0; rank < group->size; rank++) {
		probe.probe.first_hop = rank;
		if (join_lacks(group, rank))
			probe_send(group, rank, probe);
	}
}

/* A root that lacks several members tries each in its @turn. */
static int next_hop(const struct memtug_group *group, unsigned int turn)
{
	unsigned int count = 0;

	if (!group->joining)
		return tasks_awaited_rank(group);
	for (int rank = 0; rank < group->size; rank++)
		count += join_lacks(group, rank);
	for (int rank = 0, skip = count ? (int)(turn % count) : 0; rank < group->size; rank++)
		if (join_lacks(group, rank) && !skip--)
			return rank;
	return -1;
}

/* Whether @sender is still kept waiting by this member, which is blocked in a call on @blocked. */
static bool edge_holds(const struct memtug_group *blocked, const struct memtug_peer *sender,
		       const struct notice *probe)
{
	const struct memtug_group *group;

	if (!probe->number)
		return !blocked->joining || blocked->list_hash != probe->key ||
		       (!blocked->rank && group_rank_of(blocked, sender) > 0);
	group = group_find(blocked->context, probe->key);
	return group && group->ended < probe->number && group->abort_number > probe->number &&
	       (group == blocked || group->started < probe->number);
}

static void deadlock_abort(struct memtug_group *group, const struct fault *fault)
{
	group_apply_abort(group, group->ended + 1, fault);
	/* Those who wait for this member as their root would find no cycle now. */
	for (int rank = 0; rank < group->size; rank++)
		join_refuse_all(group, rank);
}

static void probe_pass_on(struct memtug_group *group, const struct memtug_peer *sender,
			  struct notice probe)
{
	bool is_origin = group->id == probe.value;
	int first_hop = probe.probe.first_hop;

	/* The origin's call may be about to end after all. */
	if (is_origin && (group->has_lost || first_hop < 0 || first_hop >= group->size ||
			  !join_lacks(group, first_hop)))
		return;
	probe.final |= is_origin;
	if (++probe.probe.hops < HOPS_MAX)
		probe_send(group, is_origin ? first_hop : next_hop(group, probe.probe.turn), probe);
	if (probe.final) {
		int rank = group_rank_of(group, sender);

		deadlock_abort(group,
			       &(struct fault){ -EBADE, rank < 0 ? group->rank : rank, -EDEADLK });
	}
}

void deadlock_handle_probe(struct coll_context *context, const struct memtug_peer *sender,
			   const struct notice *probe)
{
	list_for_each(node, &context->all) {
		struct memtug_group *group = container_of(node, struct memtug_group, in_all);

		if (!is_long_blocked(group) || !edge_holds(group, sender, probe))
			continue;
		if ((group->joining && tag_hash(group) == probe->probe.tag) ||
		    !endpoint_has_other_users(context->endpoint))
			probe_pass_on(group, sender, *probe);
	}
}

void deadlock_abort_joins(struct coll_context *context, const struct memtug_peer *sender,
			  const struct fault *fault)
{
	list_for_each(node, &context->all) {
		struct memtug_group *group = container_of(node, struct memtug_group, in_all);
		int rank = group->joining ? group_rank_of(group, sender) : -1;

		if (rank >= 0 && is_long_blocked(group) &&
		    !endpoint_has_other_users(context->endpoint))
			deadlock_abort(group, &(struct fault){ -EBADE, rank, fault->cause });
	}
}
