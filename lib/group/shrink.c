// SPDX-License-Identifier: BSD-2-Clause
/*
 * Shrinking a group: the survivors agree on who they are, and on how many collectives counted.
 *
 * In each round every member sends its vote to all: the members that are out, and the least count
 * of collectives that it knows of. It then merges the vote of each member that is not out, and puts
 * out one that has failed or has destroyed the group. A member decides after a round in which all
 * voted as it did, or when it meets another's final vote, and then sends its own final vote.
 *
 * A lost connection looks like a death from both ends, so a member that is out may be alive. Nobody
 * listens to it, and it fails as soon as any vote names it. It cannot miss that vote, since each
 * waits for the final votes of all that it has kept.
 *
 * Shrinks of a group are numbered. A member that gives up fails that shrink for all, however late
 * they come to it. The endpoint's lock covers everything here.
 */
#include <stdlib.h>

#include "coll/abort.h"
#include "coll/task.h"
#include "group/group.h"

struct ballot {
	struct memtug_group *old;
	unsigned char *out; /* a bit for each rank */
	uint64_t count;
	bool changed; /* in this round, some vote has differed from the one sent */
	bool decided;
};

static size_t bitmap_size(const struct memtug_group *group)
{
	return ((size_t)group->size + 7) / 8;
}

static bool is_out(const unsigned char *out, int rank)
{
	return out[rank / 8] >> rank % 8 & 1;
}

static void put_out(struct ballot *ballot, int rank)
{
	ballot->out[rank / 8] |= 1 << rank % 8;
	ballot->changed = true;
}

static bool is_voter(const struct ballot *ballot, int rank)
{
	return rank != ballot->old->rank && !is_out(ballot->out, rank);
}

static int send_to_all(struct memtug_group *group, const struct notice *notice, const void *body,
		       size_t length)
{
	int err = 0;

	for (int rank = 0; rank < group->size; rank++)
		if (rank != group->rank)
			err = notice_send_with(group->context, group->members[rank].peer, notice, body, length) ?:
				      err;
	return err;
}

static int send_vote(const struct ballot *ballot)
{
	struct memtug_group *old = ballot->old;
	struct notice vote = { .kind = NOTICE_VOTE,
			       .final = ballot->decided,
			       .key = old->id,
			       .number = old->shrink.number,
			       .value = ballot->count };

	return send_to_all(old, &vote, ballot->out, bitmap_size(old));
}

static int check_shrink(struct memtug_group *old)
{
	if (old->shrink.expelled)
		return fail(-ECONNRESET,
			    "another member has lost this one, and the rest go on without it");
	if (old->shrink.failed < old->shrink.number)
		return 0;
	old->shrink.number = old->shrink.failed;
	return fault_error(old, &old->shrink.fault);
}

/* Sets *@vote to the member's next, or to null if none will come. */
static int await_vote(struct memtug_group *old, int rank, struct stored_notice **vote)
{
	const struct member *member = &old->members[rank];
	uint64_t deadline = group_deadline(old);
	int err = 0;

	for (;;) {
		int failed = check_shrink(old);

		if (failed)
			return failed;
		*vote = mailbox_find(old->context, member->id, NOTICE_VOTE, old->id);
		if (*vote || !member->peer || member->gone)
			return 0;
		if (err)
			return group_fail_wait(old, err, rank);
		err = mailbox_wait(old, deadline, NULL);
		if (err == -EINTR)
			return group_fail_wait(old, err, rank);
	}
}

/* A final vote stays stored, for await_final_votes(). */
static void merge_vote(struct ballot *ballot, struct stored_notice *vote)
{
	size_t size = bitmap_size(ballot->old);

	if (vote->notice.final) {
		memcpy(ballot->out, vote->body, size);
		ballot->count = vote->notice.value;
		ballot->decided = true;
		return;
	}
	ballot->changed |= vote->notice.value != ballot->count ||
			   memcmp(ballot->out, vote->body, size) != 0;
	ballot->count = min_u64(ballot->count, vote->notice.value);
	for (size_t i = 0; i < size; i++)
		ballot->out[i] |= vote->body[i];
	mailbox_drop(vote);
}

/* The others may still hear such a member, so they must learn of it from the very next vote. */
static void put_out_lost(struct ballot *ballot)
{
	for (int rank = 0; rank < ballot->old->size; rank++) {
		const struct member *member = &ballot->old->members[rank];

		if (is_voter(ballot, rank) &&
		    (!member->peer || member->gone || link_status(&member->peer->link)))
			put_out(ballot, rank);
	}
}

static int run_round(struct ballot *ballot)
{
	int err;

	put_out_lost(ballot);
	err = send_vote(ballot);
	ballot->changed = false;
	for (int rank = 0; !err && !ballot->decided && rank < ballot->old->size; rank++) {
		struct stored_notice *vote;

		if (!is_voter(ballot, rank))
			continue;
		err = await_vote(ballot->old, rank, &vote);
		if (!err && vote)
			merge_vote(ballot, vote);
		else if (!err)
			put_out(ballot, rank);
	}
	ballot->decided |= !ballot->changed;
	return err;
}

static int await_final_votes(const struct ballot *ballot)
{
	for (int rank = 0; rank < ballot->old->size; rank++) {
		bool more = is_voter(ballot, rank);

		while (more) {
			struct stored_notice *vote;
			int err = await_vote(ballot->old, rank, &vote);

			if (err)
				return err;
			more = vote && !vote->notice.final;
			mailbox_drop(vote);
		}
	}
	return 0;
}

static struct memtug_group *group_of_survivors(const struct ballot *ballot)
{
	const struct memtug_group *old = ballot->old;
	struct memtug_group *group;
	int count = 0;

	for (int rank = 0; rank < old->size; rank++)
		count += !is_out(ballot->out, rank);
	group = group_derive(old, count, hash_mix(~old->id, old->shrink.number));
	for (int rank = 0, next = 0; group && rank < old->size; rank++)
		if (!is_out(ballot->out, rank))
			group_add_member(group, next++,
					 old->members[rank].gone ? NULL : old->members[rank].peer);
	return group;
}

/*
 * A member that fails after the decision leaves a group that is broken. All return that one, since
 * some may have finished its bootstrap.
 */
static int shrink_run(struct ballot *ballot, struct memtug_group **result)
{
	struct memtug_group *old = ballot->old, *group;
	int err = check_shrink(old);

	/* It may well be alive, but it cannot be relied on to vote. */
	if (old->fault.error == -EPROTO && old->fault.rank >= 0 && old->fault.rank != old->rank)
		put_out(ballot, old->fault.rank);
	while (!err && !ballot->decided)
		err = run_round(ballot);
	if (err)
		return err;
	group = group_of_survivors(ballot);
	if (!group)
		return -ENOMEM;
	err = send_vote(ballot) ?: await_final_votes(ballot);
	if (err) {
		group_abort(group, err, group->rank);
		group_bootstrap(group);
		return group_discard(group);
	}
	err = group_bootstrap(group);
	if (err && err != -ECONNRESET && err != -EPROTO)
		return group_discard(group);
	old->succeeded = ballot->count;
	*result = group;
	return 0;
}

/* Drops the member's votes up to shrink @number, and returns whether it awaits an answer to any. */
static bool drop_votes(struct memtug_group *group, int rank, uint64_t number)
{
	struct stored_notice *vote;
	bool waiting = false;

	while ((vote = mailbox_find(group->context, group->members[rank].id, NOTICE_VOTE,
				    group->id)) &&
	       vote->notice.number <= number) {
		waiting = true;
		mailbox_drop(vote);
	}
	return waiting;
}

static void tell_of_failure(struct memtug_group *old, int err)
{
	struct notice notice = {
		.kind = old->shrink.expelled ? NOTICE_GONE : NOTICE_GIVE_UP,
		.key = old->id,
		.number = old->shrink.number,
		.fault = old->shrink.failed == old->shrink.number ?
				 old->shrink.fault :
				 fault_public((struct fault){ err, old->rank, 0 }),
	};
	char text[ERROR_TEXT_MAX];

	memcpy(text, memtug_last_error(), sizeof(text));
	send_to_all(old, &notice, NULL, 0);
	error_set(0, "%s", text);
}

int memtug_group_shrink(struct memtug_group *group, struct memtug_group **survivors)
{
	struct ballot ballot = { .old = group };
	int err;

	if (!group || !survivors)
		return fail_null("group or the result pointer");
	guard_endpoint(group->endpoint, return fail_inherited());
	if (endpoint_in_callback(group->endpoint))
		return fail_in_callback();
	if (!group_check(group))
		group_abort(group, fail(-ECONNABORTED, "the group has been shrunk"), group->rank);
	tasks_fail(group);
	group->shrink.number++;
	ballot.count = group->succeeded;
	ballot.out = calloc(1, bitmap_size(group));
	err = ballot.out ? shrink_run(&ballot, survivors) : fail_memory();
	free(ballot.out);
	if (err)
		tell_of_failure(group, err);
	group->shrink.ended = group->shrink.number;
	for (int rank = 0; rank < group->size; rank++)
		drop_votes(group, rank, group->shrink.ended);
	return err;
}

static void send_gone(struct coll_context *context, struct memtug_peer *peer, uint64_t id)
{
	notice_send(context, peer, &(struct notice){ .kind = NOTICE_GONE, .key = id });
}

void shrink_release(struct memtug_group *group)
{
	for (int rank = 0; rank < group->size; rank++)
		if (drop_votes(group, rank, UINT64_MAX))
			send_gone(group->context, group->members[rank].peer, group->id);
}

static int handle_vote(struct memtug_group *group, int rank, const struct incoming_notice *vote,
		       size_t length)
{
	if (length != bitmap_size(group) || vote->notice.fault.error ||
	    vote->notice.number <= max_u64(group->shrink.ended, group->shrink.failed))
		return 0;
	group->shrink.expelled |= is_out(vote->body, group->rank);
	return mailbox_store(group->context, group->members[rank].id, &vote->notice, vote->body,
			     length);
}

static void handle_give_up(struct memtug_group *group, const struct notice *notice)
{
	if (notice->number <= group->shrink.failed)
		return;
	group->shrink.failed = notice->number;
	group->shrink.fault = notice->fault;
	for (int rank = 0; rank < group->size; rank++)
		drop_votes(group, rank, notice->number);
}

int shrink_handle_notice(struct coll_context *context, struct memtug_peer *peer,
			 const struct incoming_notice *incoming, size_t length)
{
	const struct notice *notice = &incoming->notice;
	struct memtug_group *group = group_find(context, notice->key);
	int rank = group ? group_rank_of(group, peer) : -1;

	if (rank < 0) {
		if (notice->kind == NOTICE_VOTE && !notice->final)
			send_gone(context, peer, notice->key);
	} else if (notice->kind == NOTICE_VOTE) {
		return handle_vote(group, rank, incoming, length);
	} else if (notice->kind == NOTICE_GIVE_UP) {
		handle_give_up(group, notice);
	} else {
		group->members[rank].gone = true;
	}
	return 0;
}
