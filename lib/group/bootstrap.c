// SPDX-License-Identifier: BSD-2-Clause
/*
 * Bootstrapping a group: three allgathers by tagged messages, over a binomial tree of the ranks.
 *
 * In the first the members exchange their placement and settings, in the second the rkeys of their
 * control blocks, and the third tells each that all have mapped them. A member that fails sends an
 * abort to its neighbours in the tree, in place of whatever they expect next, and they do the same.
 */
#include <stdlib.h>

#include "coll/p2p.h"
#include "coll/abort.h"
#include "group/group.h"
#include "group/membership.h"

struct bootstrap {
	struct memtug_group *group;
	/*
	 * In the first allgather any member's failure ends the wait: those who knew of it sooner
	 * may be creating another group. Later it may only mean that the member has finished and
	 * gone.
	 */
	bool fail_on_any_loss;
	const struct rkey_wire *rkey; /* of the control block being mapped */
	int local_rank;
	const struct local_member *withdrawn; /* its rkey was stale; the last allgather says why */
};

static int lost_member(const struct memtug_group *group)
{
	for (int rank = 0; rank < group->size; rank++)
		if (!group->members[rank].peer)
			return rank;
	return -1;
}

static int abort_on_timeout(struct memtug_group *group, int rank)
{
	return group_abort(group,
			   fail(-ETIME, "waited %d ms for member %d to join the group",
				group->attr.timeout_ms, rank),
			   rank);
}

static bool messages_done(const void *arg)
{
	const struct bootstrap *boot = arg;

	return p2p_awaited_rank(boot->group->p2p) < 0 ||
	       (boot->fail_on_any_loss && boot->group->has_lost);
}

static int await_messages(const struct bootstrap *boot)
{
	struct memtug_group *group = boot->group;
	int err;

	if (!messages_done(boot))
		group_wait(group, group->attr.timeout_ms, messages_done, boot);
	err = p2p_poll(group);
	if (err != -EINPROGRESS)
		return err;
	if (boot->fail_on_any_loss && group->has_lost)
		return group_abort_peer_lost(group, lost_member(group),
					     fail(-ECONNRESET, "its connection has ended"));
	return abort_on_timeout(group, p2p_awaited_rank(group->p2p));
}

static int await_receive(const struct bootstrap *boot, int rank, uint64_t length)
{
	return await_messages(boot) ?: p2p_check_length(boot->group, rank, length);
}

/* The p2p buffer is a table of records of @size bytes, with this member's filled in. */
static int bootstrap_allgather(const struct bootstrap *boot, uint64_t size)
{
	struct memtug_group *group = boot->group;
	int rank = group->rank, children = binomial_children(rank, group->size), err = 0;
	char *table = p2p_buffer(group->p2p);

	for (int i = 0; !err && i < children; i++) {
		int child = binomial_child(rank, i);
		uint64_t length = (binomial_end(child, group->size) - child) * size;

		err = p2p_receive(group, child, table + child * size, length) ?:
			      await_receive(boot, child, length);
	}
	/* The parent answers only when it has all of this message, so the buffers may overlap. */
	if (!err && rank)
		err = p2p_receive(group, binomial_parent(rank), table, group->size * size) ?:
			      p2p_send(group, binomial_parent(rank), table + rank * size, (binomial_end(rank, group->size) - rank) * size) ?:
			      await_receive(boot, binomial_parent(rank), group->size * size);
	while (!err && children--)
		err = p2p_send(group, binomial_child(rank, children), table, group->size * size);
	return err ? err : await_messages(boot);
}

static int abort_on_local_error(struct memtug_group *group, int err)
{
	return err ? group_abort(group, err, group->rank) : 0;
}

static int exchange_profiles(struct bootstrap *boot)
{
	struct memtug_group *group = boot->group;
	struct member_profile *profiles = (struct member_profile *)p2p_buffer(group->p2p);
	int err;

	membership_profile(group, &profiles[group->rank]);
	boot->fail_on_any_loss = true;
	err = bootstrap_allgather(boot, sizeof(*profiles));
	boot->fail_on_any_loss = false;
	if (!err)
		err = abort_on_local_error(group, membership_build(group, profiles));
	if (!err && group->nodes > 1 && !group->local_rank)
		err = abort_on_local_error(group, p2p_listen_for_aborts(group->context));
	return err;
}

static uint64_t ctrl_block_size(const struct memtug_group *group, int local_rank)
{
	return sizeof(struct ctrl_block) +
	       (RESULT_AREA + (group->tree && !local_rank)) * group->staging_size;
}

static int ctrl_block_create(struct memtug_group *group, struct memtug_region **region,
			     struct rkey_wire *rkey)
{
	uint64_t size = ctrl_block_size(group, group->local_rank);
	void *ctrl;
	int err = heap_alloc(&group->endpoint->registry.heap, size,
			     &(struct block_kind){ .sealed = true }, &ctrl);

	if (err)
		return err;
	group->ctrl = ctrl;
	group->locals[group->local_rank].ctrl = ctrl;
	return mapping_export(group->endpoint, ctrl, size, false, region, rkey);
}

static int try_to_map(const struct bootstrap *boot)
{
	const struct memtug_group *group = boot->group;
	struct local_member *local = &group->locals[boot->local_rank];
	int err = mapping_make(&local->ctrl_mapping, group->members[local->rank].peer, boot->rkey);

	/* Until its hello has been read, there is no telling when the member has to be woken. */
	return !err && !local->link->hello_received ? -EINPROGRESS : err;
}

static bool mapping_done(const void *boot)
{
	return try_to_map(boot) != -EINPROGRESS;
}

static int ctrl_block_map(struct bootstrap *boot)
{
	struct memtug_group *group = boot->group;
	struct local_member *local = &group->locals[boot->local_rank];
	const struct rkey_wire *rkey = boot->rkey;
	int err;

	if (rkey->length != ctrl_block_size(group, boot->local_rank) || rkey->arena_offset ||
	    !rkey->arena.inode)
		return group_abort_peer_lost(group, local->rank,
					     fail(-EPROTO, "its control block is malformed"));
	if (!mapping_done(boot))
		group_wait(group, group->attr.timeout_ms, mapping_done, boot);
	err = try_to_map(boot);
	if (!err)
		local->ctrl = (const struct ctrl_block *)mapping_address(&local->ctrl_mapping);
	if (err == -EINPROGRESS)
		return abort_on_timeout(group, local->rank);
	if (err == -ESTALE) {
		boot->withdrawn = local;
		return 0;
	}
	if (err && (!local->link || link_status(local->link)))
		return group_abort_peer_lost(group, local->rank, err);
	return abort_on_local_error(group, err);
}

/*
 * A member withdrew its control block after its part in the last allgather, as it does if a member
 * above it in the tree dies. Name the dead one, if there is one.
 */
static int abort_for_withdrawal(struct memtug_group *group, int withdrawn)
{
	for (int rank = 0; rank < group->size; rank++) {
		struct memtug_peer *peer = group->members[rank].peer;

		if (rank != group->rank && (!peer || link_probe(&peer->link)))
			return group_abort_peer_lost(group, rank,
						     fail(-ECONNRESET, "its connection has ended"));
	}
	return group_abort(group, fail(-ECONNABORTED, "member %d has given up", withdrawn),
			   withdrawn);
}

static int exchange_ctrl_blocks(struct bootstrap *boot)
{
	struct memtug_group *group = boot->group;
	struct rkey_wire *rkeys = (struct rkey_wire *)p2p_buffer(group->p2p);
	struct memtug_region *region = NULL;
	int err = abort_on_local_error(group,
				       ctrl_block_create(group, &region, &rkeys[group->rank]));

	/* So that all handshakes run at once. One that fails shows when its block is mapped. */
	for (int local_rank = 0; local_rank < group->local_size; local_rank++)
		if (group->locals[local_rank].link)
			link_connect(group->locals[local_rank].link);
	if (!err)
		err = bootstrap_allgather(boot, sizeof(*rkeys));
	for (boot->local_rank = 0; !err && boot->local_rank < group->local_size;
	     boot->local_rank++) {
		boot->rkey = &rkeys[group->locals[boot->local_rank].rank];
		if (boot->local_rank != group->local_rank)
			err = ctrl_block_map(boot);
	}
	if (!err)
		err = bootstrap_allgather(boot, 0);
	if (!err && boot->withdrawn)
		err = abort_for_withdrawal(group, boot->withdrawn->rank);
	registry_remove(region);
	return err;
}

static int bootstrap_run(struct memtug_group *group)
{
	struct bootstrap boot = { .group = group };
	int err = p2p_open(group, group->size * max_u64(sizeof(struct rkey_wire),
							sizeof(struct member_profile)));

	if (!err)
		err = exchange_profiles(&boot);
	if (!err)
		err = exchange_ctrl_blocks(&boot);
	p2p_close(group);
	if (!err && group->nodes > 1 && !group->local_rank)
		err = p2p_open(group, 2 * leader_msg_size(group));
	if (!err) {
		group_report_oversubscription(group);
		return 0;
	}
	if (group->rank)
		p2p_send_abort(group, binomial_parent(group->rank));
	for (int i = 0; i < binomial_children(group->rank, group->size); i++)
		p2p_send_abort(group, binomial_child(group->rank, i));
	return err;
}

int group_bootstrap(struct memtug_group *group, struct memtug_group **result, int *failed_rank)
{
	char reason[ERROR_TEXT_MAX];
	int err = bootstrap_run(group);

	if (!err) {
		*result = group;
		return 0;
	}
	if (failed_rank)
		*failed_rank = group->abort.failed_rank;
	memcpy(reason, group->reason, sizeof(reason));
	group_free(group, err);
	return fail(err, "%s", reason);
}
