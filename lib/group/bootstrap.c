// SPDX-License-Identifier: BSD-2-Clause
/*
 * Bootstrapping a group: three allgathers by tagged messages, over a binomial tree of the ranks.
 *
 * In the first the members exchange their placement and settings, in the second the rkeys of their
 * control blocks and slots, and the third tells each that all have mapped them. A member that fails
 * sends an abort to its neighbours in the tree, and they do the same. It also tells rank 0, which
 * tells all, since the tree has a gap if some member has never come.
 */
#include <stdlib.h>

#include "coll/p2p.h"
#include "coll/abort.h"
#include "group/group.h"
#include "group/membership.h"

/* The shared memory that a member has for the others of its node. */
enum shared_part {
	PART_CTRL,
	PART_SLOTS,
	PARTS,
};

struct bootstrap {
	struct memtug_group *group;
	struct memtug_group *parent; /* the group that is being split, or null */
	uint64_t split; /* the number of that collective */
	/* In the first allgather. Later a member's failure may only mean that it has finished. */
	bool fail_on_any_loss;
	const struct rkey_wire *rkey; /* of the part being mapped */
	struct mapping *mapping;
	int local_rank;
	const struct local_member *withdrawn; /* its rkey was stale; the last allgather says why */
};

/* A member for which the split itself has failed never comes. */
static int bootstrap_check(const struct bootstrap *boot)
{
	struct memtug_group *group = boot->group;
	int err = boot->parent ? group_poll_aborts_by(boot->parent, boot->split) : 0;

	if (err)
		return group_abort(group, err, -1);
	if (boot->fail_on_any_loss)
		return group_check_members(group);
	return group->abort_number == BOOTSTRAP ? group_error(group) : 0;
}

static bool messages_done(const void *arg)
{
	const struct bootstrap *boot = arg;

	mailbox_listen(boot->group->context);
	return p2p_awaited_rank(boot->group->p2p) < 0 || bootstrap_check(boot);
}

static int await_messages(const struct bootstrap *boot)
{
	struct memtug_group *group = boot->group;
	int waited = messages_done(boot) ?
			     0 :
			     group_wait(group, group->attr.timeout_ms, messages_done, boot);
	int err = p2p_poll(group);

	if (err != -EINPROGRESS && waited != -EINTR)
		return err;
	return bootstrap_check(boot) ?:
				       group_abort_wait(group, waited, p2p_awaited_rank(group->p2p));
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
	return err;
}

static unsigned int parts_in_use(const struct memtug_group *group)
{
	return group->swaps_slots ? PARTS : PART_SLOTS;
}

static uint64_t part_size(const struct memtug_group *group, int local_rank, enum shared_part part)
{
	if (part == PART_SLOTS)
		return group->staging_size;
	return sizeof(struct ctrl_block) + ctrl_areas(group, local_rank) * group->staging_size +
	       (group->eager ? ARRIVAL_FLAGS * EAGER_MAX : 0);
}

static void part_set(struct local_member *local, enum shared_part part, void *address)
{
	if (part == PART_SLOTS)
		local->slots = address;
	else
		local->ctrl = address;
}

static int part_create(struct memtug_group *group, enum shared_part part,
		       struct memtug_region **region, struct rkey_wire *rkey)
{
	struct block_kind kind = { .lasting = true, .sealed = part == PART_CTRL };
	uint64_t size = part_size(group, group->local_rank, part);
	void *address;
	int err = heap_alloc(&group->endpoint->registry.heap, size, &kind, &address);

	if (err)
		return err;
	if (part == PART_CTRL)
		group->ctrl = address;
	part_set(&group->locals[group->local_rank], part, address);
	return mapping_export(group, address, size, !kind.sealed, region, rkey);
}

static int try_to_map(const struct bootstrap *boot)
{
	const struct memtug_group *group = boot->group;
	struct local_member *local = &group->locals[boot->local_rank];
	int err = mapping_make(boot->mapping, group->members[local->rank].peer, boot->rkey);

	/* Until its hello has been read, there is no telling when the member has to be woken. */
	return !err && !local->link->hello_received ? -EINPROGRESS : err;
}

static bool mapping_done(const void *boot)
{
	return try_to_map(boot) != -EINPROGRESS || bootstrap_check(boot);
}

static int part_map(struct bootstrap *boot, enum shared_part part)
{
	struct memtug_group *group = boot->group;
	struct local_member *local = &group->locals[boot->local_rank];
	const struct rkey_wire *rkey = boot->rkey;
	int err, waited = 0;

	boot->mapping = part == PART_SLOTS ? &local->slots_mapping : &local->ctrl_mapping;
	if (rkey->length != part_size(group, boot->local_rank, part) || rkey->arena_offset ||
	    !rkey->arena.inode || (part == PART_SLOTS && !(rkey->access & MEMTUG_ACCESS_WRITE)))
		return group_abort_peer_lost(group, local->rank,
					     fail(-EPROTO, "its control block is malformed"));
	if (!mapping_done(boot))
		waited = group_wait(group, group->attr.timeout_ms, mapping_done, boot);
	err = try_to_map(boot);
	if (!err)
		part_set(local, part, mapping_address(boot->mapping));
	if (err == -EINPROGRESS)
		return bootstrap_check(boot) ?: group_abort_wait(group, waited, local->rank);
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

static int map_parts(struct bootstrap *boot, const struct rkey_wire *rkeys)
{
	const struct memtug_group *group = boot->group;
	size_t parts = parts_in_use(group);
	int err = 0;

	for (boot->local_rank = 0; !err && boot->local_rank < group->local_size;
	     boot->local_rank++) {
		for (enum shared_part part = 0; !err && part < parts; part++) {
			boot->rkey = &rkeys[group->locals[boot->local_rank].rank * parts + part];
			if (boot->local_rank != group->local_rank)
				err = part_map(boot, part);
		}
	}
	return err;
}

static int exchange_ctrl_blocks(struct bootstrap *boot)
{
	struct memtug_group *group = boot->group;
	struct rkey_wire *rkeys = (struct rkey_wire *)p2p_buffer(group->p2p);
	struct memtug_region *regions[PARTS] = { NULL };
	size_t parts = parts_in_use(group);
	int err = 0;

	for (enum shared_part part = 0; !err && part < parts; part++)
		err = abort_on_local_error(group, part_create(group, part, &regions[part],
							      &rkeys[group->rank * parts + part]));
	/* So that all handshakes run at once. One that fails shows when its block is mapped. */
	for (int local_rank = 0; local_rank < group->local_size; local_rank++)
		if (group->locals[local_rank].link)
			link_connect(group->locals[local_rank].link);
	if (!err)
		err = bootstrap_allgather(boot, parts * sizeof(*rkeys)) ?: map_parts(boot, rkeys);
	if (!err)
		err = bootstrap_allgather(boot, 0);
	if (!err && boot->withdrawn)
		err = abort_for_withdrawal(group, boot->withdrawn->rank);
	for (enum shared_part part = 0; part < PARTS && regions[part]; part++) {
		segment_close_fd(&regions[part]->block->arena->segment);
		registry_remove(regions[part]);
	}
	return err;
}

static int take_early_aborts(struct memtug_group *group)
{
	for (int rank = 0; rank < group->size; rank++) {
		struct stored_notice *abort;

		while ((abort = mailbox_find(group->context, group->members[rank].id, NOTICE_ABORT,
					     group->id))) {
			group_apply_abort(group, BOOTSTRAP, &abort->notice.fault);
			mailbox_drop(abort);
		}
	}
	return group_check_members(group);
}

static void spread_abort(struct memtug_group *group)
{
	int rank = group->rank;

	if (!rank) {
		for (int other = 1; other < group->size; other++)
			group_send_abort(group, other);
		return;
	}
	group_send_abort(group, 0);
	if (binomial_parent(rank))
		group_send_abort(group, binomial_parent(rank));
	for (int i = 0; i < binomial_children(rank, group->size); i++)
		group_send_abort(group, binomial_child(rank, i));
}

/* A leader keeps its buffer, which it gets before the last allgather so that all fail or none. */
static int bootstrap_run(struct bootstrap *boot)
{
	struct memtug_group *group = boot->group;
	uint64_t table = group->size *
			 max_u64(PARTS * sizeof(struct rkey_wire), sizeof(struct member_profile));
	int err = take_early_aborts(group) ?: p2p_open(group, table) ?: exchange_profiles(boot);
	bool leads = !err && group->nodes > 1 && !group->local_rank;

	if (leads)
		err = p2p_open(group, max_u64(table, 2 * leader_msg_size(group)));
	if (!err)
		err = exchange_ctrl_blocks(boot);
	if (err || !leads)
		p2p_close(group);
	if (err)
		spread_abort(group);
	else
		group_report_oversubscription(group);
	notices_reap(group->context);
	group->ended = BOOTSTRAP;
	return err;
}

int group_bootstrap(struct memtug_group *group)
{
	return bootstrap_run(&(struct bootstrap){ .group = group });
}

int group_bootstrap_part(struct memtug_group *group, struct memtug_group *parent)
{
	return bootstrap_run(
		&(struct bootstrap){ .group = group, .parent = parent, .split = parent->ended });
}
