// SPDX-License-Identifier: BSD-2-Clause
/*
 * How the members of a list find each other, and get the id of their new group.
 *
 * Calls are matched by a hash of the list and the tag. Each member sends a JOIN to the root, which
 * is rank 0, and the root sends each a VERDICT: a fresh id once it has every JOIN, or else an error.
 * A member that gives up first sends a LEAVE.
 *
 * So each call sends one notice and takes one, on each such pair. A call that fails before its notice
 * has come stores that it is OWED one, which is dropped on arrival. Thus a member that comes late
 * fails as the others did, and all can then try again. A call that succeeds leaves nothing behind.
 *
 * Members that disagree on the hash owe each other nothing, since their calls never matched. The root
 * still tells those that it has not heard from, who heed that unless they have had the error already.
 *
 * A member whose list is invalid has no hash, and sends BAD_LIST to those that it names. It may well
 * call again with a good one, and all may have made the same mistake. So that counts as a disagreement
 * only for one that has then waited a while for it, and whose own last list was valid.
 *
 * The endpoint's lock covers everything here.
 */
#include "util/cancel.h"
#include "coll/abort.h"
#include "group/group.h"

#define PROBE_DOUBLINGS 5 /* of the period; the last to come starts afresh, and finds the cycle */

static struct stored_notice *find_from(const struct memtug_group *group, int rank,
				       enum notice_kind kind)
{
	return mailbox_find(group->context, group->members[rank].id, kind, group->list_hash);
}

static struct notice join_notice(const struct memtug_group *group, enum notice_kind kind,
				 uint64_t number)
{
	return (struct notice){ .kind = kind,
				.key = group->list_hash,
				.number = number,
				.value = kind == NOTICE_VERDICT ? group->id : group->tag,
				.fault = group_public_fault(group) };
}

/* @sent is what this member has told @peer of its failure. */
static void expect_late_notice(struct coll_context *context, const struct memtug_peer *peer,
			       struct notice sent)
{
	sent.kind = NOTICE_OWED;
	if (peer && sent.fault.error != -EBADE)
		mailbox_store(context, peer->link.address.id, &sent, NULL, 0);
}

bool join_lacks(const struct memtug_group *group, int rank)
{
	if (group->rank)
		return !rank && !find_from(group, 0, NOTICE_VERDICT);
	return rank && !find_from(group, rank, NOTICE_JOIN);
}

/* These two abort the group, or return a rank to wait for, or else -1. */
static int root_poll(struct memtug_group *group)
{
	int awaited = -1;

	for (int rank = group->size - 1; rank; rank--) {
		const struct stored_notice *join = find_from(group, rank, NOTICE_JOIN);

		if (!join)
			awaited = rank;
		else if (join->notice.fault.error)
			group_apply_abort(group, BOOTSTRAP, &join->notice.fault);
	}
	return awaited;
}

static bool verdict_is_stale(const struct memtug_group *group, const struct notice *verdict)
{
	if (verdict->number)
		return verdict->number != group->id;
	return !verdict->fault.error ||
	       (verdict->fault.error == -EBADE && group->context->disagreed);
}

static int member_poll(struct memtug_group *group)
{
	struct stored_notice *verdict;

	while ((verdict = find_from(group, 0, NOTICE_VERDICT)) &&
	       verdict_is_stale(group, &verdict->notice))
		mailbox_drop(verdict);
	if (verdict && verdict->notice.fault.error)
		group_apply_abort(group, BOOTSTRAP, &verdict->notice.fault);
	return verdict ? -1 : 0;
}

static struct stored_notice *find_bad_list(const struct memtug_group *group, int rank)
{
	return mailbox_find(group->context, group->members[rank].id, NOTICE_BAD_LIST, group->tag);
}

static void abort_for_bad_lists(struct memtug_group *group)
{
	for (int rank = 0; rank < group->size; rank++)
		if (!group_context_of(group->context)->had_bad_list && join_lacks(group, rank) &&
		    find_bad_list(group, rank))
			group_apply_abort(group, BOOTSTRAP,
					  &(struct fault){ -EBADE, rank, -EINVAL });
}

static void forget_bad_lists(struct memtug_group *group)
{
	for (int rank = 0; rank < group->size; rank++)
		for (struct stored_notice *stored; (stored = find_bad_list(group, rank));)
			mailbox_drop(stored);
	group_context_of(group->context)->had_bad_list = false;
}

static void join_cancelled(const void *arg);

static void join_wait(struct memtug_group *group)
{
	uint64_t deadline = group_deadline(group), probe_due = clock_now() + PROBE_PERIOD_NS;
	unsigned int turn = 0;
	int err = 0;

	for (;;) {
		int awaited = group->rank ? member_poll(group) : root_poll(group);

		if (group_check_members(group) || (awaited < 0 && err != -EINTR))
			return;
		if (err) {
			group_abort_wait(group, err, awaited);
			return;
		}
		err = mailbox_wait(group, min_u64(deadline, probe_due), join_cancelled);
		if (err == -ETIMEDOUT && probe_due < deadline) {
			abort_for_bad_lists(group);
			deadlock_probe(group, turn++);
			probe_due = clock_now() +
				    (PROBE_PERIOD_NS << min_u64(turn, PROBE_DOUBLINGS));
			err = 0;
		}
	}
}

/* Gives @verdict to the member's oldest call, even one that has yet to come. */
static int root_answer(struct coll_context *context, uint64_t member, struct memtug_peer *peer,
		       struct notice verdict)
{
	struct stored_notice *join = mailbox_find(context, member, NOTICE_JOIN, verdict.key);
	int err;

	verdict.number = join ? join->notice.number : 0;
	err = notice_send(context, peer, &verdict);
	if (!err && !join)
		expect_late_notice(context, peer, verdict);
	if (!err)
		mailbox_drop(join);
	return err;
}

static int root_answer_rank(struct memtug_group *group, int rank)
{
	return root_answer(group->context, group->members[rank].id, group->members[rank].peer,
			   join_notice(group, NOTICE_VERDICT, 0));
}

static void root_begin(struct memtug_group *group)
{
	/* With no connection a member's death would not show. */
	for (int rank = 1; rank < group->size; rank++)
		if (group->members[rank].peer)
			link_connect(&group->members[rank].peer->link);
}

/* Returns whether any member may have been given the id. */
static bool root_conclude(struct memtug_group *group)
{
	bool agreed = !group->fault.error;

	for (int rank = 1; rank < group->size; rank++) {
		if (root_answer_rank(group, rank)) {
			group_abort(group, -ENOMEM, group->rank);
			root_answer_rank(group, rank);
		}
	}
	return agreed;
}

static int member_send(struct memtug_group *group, enum notice_kind kind)
{
	struct notice notice = join_notice(group, kind, group->id);

	return notice_send(group->context, group->members[0].peer, &notice);
}

static void member_begin(struct memtug_group *group)
{
	member_poll(group);
	if (group->fault.error != -EBADE && member_send(group, NOTICE_JOIN)) {
		group_abort(group, -ENOMEM, group->rank);
		member_send(group, NOTICE_JOIN);
	}
}

/* Returns whether it has the id. */
static bool member_conclude(struct memtug_group *group)
{
	struct stored_notice *verdict = find_from(group, 0, NOTICE_VERDICT);
	bool agreed = verdict && !verdict->notice.fault.error;

	if (!verdict || !verdict->notice.number)
		member_send(group, NOTICE_LEAVE);
	if (!verdict)
		expect_late_notice(group->context, group->members[0].peer,
				   join_notice(group, NOTICE_LEAVE, group->id));
	if (agreed)
		group->id = verdict->notice.value;
	mailbox_drop(verdict);
	return agreed;
}

/* What a root sent about a disagreement comes before its verdict on the next group. */
static void forget_disagreement(struct memtug_group *group)
{
	for (int rank = 0; group->context->disagreed && rank < group->size; rank++) {
		struct list *bucket = mailbox_bucket(group->context, group->members[rank].id);

		list_for_each(node, bucket) {
			const struct notice *notice = &stored_notice_of(node)->notice;

			if (notice->kind == NOTICE_VERDICT && !notice->number &&
			    notice->fault.error == -EBADE)
				mailbox_drop(stored_notice_of(node));
		}
	}
	group->context->disagreed = false;
}

/* Returns whether the group has its id. */
static bool join_conclude(struct memtug_group *group)
{
	bool agreed = group->rank ? member_conclude(group) : root_conclude(group);

	forget_bad_lists(group);
	group->blocked_since = 0;
	group->joining = false;
	return agreed;
}

/* The others see a member whose wait was interrupted. */
static void join_cancelled(const void *arg)
{
	struct memtug_group *group = (struct memtug_group *)arg;

	group_abort(group, fail(-EINTR, "the thread was cancelled"), group->rank);
	if (join_conclude(group))
		group_bootstrap(group);
	group_discard(group);
}

/* Progress is a cancellation point outside a wait, where nothing would take the group back. */
static void join_progress(struct memtug_endpoint *endpoint)
{
	guard_cancel();

	endpoint_progress(endpoint);
}

int group_join(struct memtug_group *group)
{
	group->joining = true;
	/* A call that has been withdrawn meanwhile should not be matched. */
	join_progress(group->endpoint);
	group->blocked_since = clock_coarse();
	if (group->rank)
		member_begin(group);
	else
		root_begin(group);
	join_wait(group);
	if (!join_conclude(group))
		return group_error(group);
	forget_disagreement(group);
	return group_bootstrap(group);
}

void join_report_bad_list(struct coll_context *context, struct memtug_peer *const *peers, int count,
			  uint64_t tag)
{
	struct notice notice = { .kind = NOTICE_BAD_LIST, .key = tag, .fault.error = -EBADE };

	/* A root that heeds this sends its verdict here too, which must not fail the next call. */
	context->disagreed = group_context_of(context)->had_bad_list = true;
	for (int i = 0; i < count; i++)
		if (peers[i] && peers[i]->endpoint == context->endpoint &&
		    !link_is_self(&peers[i]->link))
			notice_send(context, peers[i], &notice);
}

void join_decline(struct coll_context *context, struct memtug_peer *const *peers, int count,
		  uint64_t list_hash, uint64_t call)
{
	struct notice notice = { .kind = NOTICE_JOIN, .key = list_hash, .number = call };
	int self = 0;

	while (self < count && !link_is_self(&peers[self]->link))
		self++;
	notice.fault = fault_public((struct fault){ .error = -ENOMEM, .rank = self });
	if (self && !notice_send(context, peers[0], &notice))
		expect_late_notice(context, peers[0], notice);
	notice.kind = NOTICE_VERDICT;
	for (int rank = 1; !self && rank < count; rank++)
		root_answer(context, peers[rank]->link.address.id, peers[rank], notice);
}

void join_refuse_all(struct memtug_group *group, int rank)
{
	const struct member *member = &group->members[rank];
	struct list *bucket = mailbox_bucket(group->context, member->id);

	list_for_each(node, bucket) {
		struct stored_notice *stored = stored_notice_of(node);
		struct notice verdict = stored->notice;

		if (stored->sender != member->id || verdict.kind != NOTICE_JOIN ||
		    (group->joining && verdict.key == group->list_hash))
			continue;
		/* Another thread may yet come for a call with another tag. */
		if (verdict.value != group->tag && endpoint_has_other_users(group->endpoint))
			continue;
		verdict.kind = NOTICE_VERDICT;
		verdict.fault = group_public_fault(group);
		if (!notice_send(group->context, member->peer, &verdict))
			mailbox_drop(stored);
	}
}

static int handle_join(struct coll_context *context, struct memtug_peer *peer,
		       const struct notice *join)
{
	uint64_t sender = peer->link.address.id;
	struct stored_notice *owed = mailbox_find(context, sender, NOTICE_OWED, join->key);
	struct notice verdict = *join;

	if (!owed)
		return mailbox_store(context, sender, join, NULL, 0);
	/* In case the member no longer has the verdict that was sent ahead. */
	verdict.kind = NOTICE_VERDICT;
	verdict.fault = owed->notice.fault;
	mailbox_drop(owed);
	notice_send(context, peer, &verdict);
	return 0;
}

static void handle_leave(struct coll_context *context, struct memtug_peer *peer,
			 const struct notice *leave)
{
	struct list *bucket = mailbox_bucket(context, peer->link.address.id);

	list_for_each(node, bucket) {
		struct stored_notice *join = stored_notice_of(node);

		if (join->sender != peer->link.address.id || join->notice.kind != NOTICE_JOIN ||
		    join->notice.number != leave->number)
			continue;
		join->notice.fault = leave->fault;
		if (leave->fault.error == -EBADE)
			mailbox_drop(join);
		return;
	}
	/* It has crossed the verdict, so the others may be bootstrapping without this member. */
	list_for_each(node, &context->all) {
		struct memtug_group *group = container_of(node, struct memtug_group, in_all);

		if (group->list_hash == leave->key && !group->joining &&
		    group_is_bootstrapping(group) && group_rank_of(group, peer) >= 0)
			group_apply_abort(group, BOOTSTRAP, &leave->fault);
	}
}

static int handle_verdict(struct coll_context *context, struct memtug_peer *peer,
			  const struct notice *verdict)
{
	uint64_t sender = peer->link.address.id;
	struct stored_notice *owed = mailbox_find(context, sender, NOTICE_OWED, verdict->key);

	if (owed && (!verdict->number || verdict->number == owed->notice.number)) {
		mailbox_drop(owed);
		return 0;
	}
	if (verdict->number)
		return group_find(context, verdict->number) ?
			       mailbox_store(context, sender, verdict, NULL, 0) :
			       0;
	if (verdict->fault.error == -EBADE)
		deadlock_abort_joins(context, peer, &verdict->fault);
	return mailbox_store(context, sender, verdict, NULL, 0);
}

int join_handle_notice(struct coll_context *context, struct memtug_peer *peer,
		       const struct notice *notice)
{
	if (notice->kind == NOTICE_JOIN)
		return handle_join(context, peer, notice);
	if (notice->kind == NOTICE_BAD_LIST)
		return mailbox_store(context, peer->link.address.id, notice, NULL, 0);
	if (notice->kind == NOTICE_VERDICT)
		return handle_verdict(context, peer, notice);
	handle_leave(context, peer, notice);
	return 0;
}
