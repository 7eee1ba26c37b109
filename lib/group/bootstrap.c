// SPDX-License-Identifier: BSD-2-Clause
/*
 * Founding a group: three allgathers by tagged messages, over a binomial tree of the ranks.
 *
 * In the first the members say where they are, in the second they offer their boards, and the third
 * tells each that all have mapped them. A member that fails sends its doom to its neighbours in the
 * tree, in place of whatever they expect next, and they do the same.
 */
#include <stdlib.h>

#include "coll/p2p.h"
#include "coll/abort.h"
#include "group/group.h"
#include "group/membership.h"

#define POLLS 256 /* a few microseconds */

struct founding {
	struct memtug_group *group;
	/*
	 * At first any member's failure ends the wait: those who knew of it sooner may be founding
	 * another group. Later it may only mean that the member has finished and gone.
	 */
	bool watchful;
	const struct rkey_wire *key; /* of the board being mapped */
	int seat;
	const struct seat *quitter; /* took its board back; the last allgather brings the reason */
};

static int lost_member(const struct memtug_group *group)
{
	for (int rank = 0; rank < group->size; rank++)
		if (!group->members[rank].peer)
			return rank;
	return -1;
}

static int fail_late(struct memtug_group *group, int rank)
{
	return group_break(group,
			   fail(-ETIME, "waited %d ms for member %d to join the group",
				group->heritage.timeout_ms, rank),
			   rank);
}

static bool messages_over(const void *arg)
{
	const struct founding *founding = arg;

	return courier_laggard(founding->group->courier) < 0 ||
	       (founding->watchful && founding->group->has_lost);
}

static int await_messages(const struct founding *founding)
{
	struct memtug_group *group = founding->group;
	int err;

	if (!messages_over(founding))
		groups_wait(group, group->heritage.timeout_ms, messages_over, founding);
	err = courier_poll(group);
	if (err != -EINPROGRESS)
		return err;
	if (founding->watchful && group->has_lost)
		return group_lose(group, lost_member(group),
				  fail(-ECONNRESET, "its connection has ended"));
	return fail_late(group, courier_laggard(group->courier));
}

static int fetch(const struct founding *founding, int rank, uint64_t length)
{
	return await_messages(founding) ?: courier_check_length(founding->group, rank, length);
}

/* The courier's buffer is a table of records of @size bytes, with this member's filled in. */
static int allgather(const struct founding *founding, uint64_t size)
{
	struct memtug_group *group = founding->group;
	int rank = group->rank, children = binomial_children(rank, group->size), err = 0;
	char *table = courier_buffer(group->courier);

	for (int i = 0; !err && i < children; i++) {
		int child = binomial_child(rank, i);
		uint64_t length = (binomial_end(child, group->size) - child) * size;

		err = courier_receive(group, child, table + child * size, length) ?:
			      fetch(founding, child, length);
	}
	/* The parent answers only when it has all of this message, so the buffers may overlap. */
	if (!err && rank)
		err = courier_receive(group, binomial_parent(rank), table, group->size * size) ?:
			      courier_send(group, binomial_parent(rank), table + rank * size, (binomial_end(rank, group->size) - rank) * size) ?:
			      fetch(founding, binomial_parent(rank), group->size * size);
	while (!err && children--)
		err = courier_send(group, binomial_child(rank, children), table,
				   group->size * size);
	return err ? err : await_messages(founding);
}

static int own_failure(struct memtug_group *group, int err)
{
	return err ? group_break(group, err, group->rank) : 0;
}

static int introduce(struct founding *founding)
{
	struct memtug_group *group = founding->group;
	struct profile *profiles = (struct profile *)courier_buffer(group->courier);
	int err;

	roster_profile(group, &profiles[group->rank]);
	founding->watchful = true;
	err = allgather(founding, sizeof(*profiles));
	founding->watchful = false;
	if (!err)
		err = own_failure(group, roster_build(group, profiles));
	if (!err && group->nodes > 1 && !group->seat)
		err = own_failure(group, courier_listen(group->groups));
	return err;
}

static uint64_t board_size(const struct memtug_group *group, int seat)
{
	return sizeof(struct board) + (RESULT_AREA + (group->tree && !seat)) * group->staging;
}

static int make_board(struct memtug_group *group, struct memtug_region **region, struct rkey_wire *key)
{
	uint64_t size = board_size(group, group->seat);
	void *board;
	int err = heap_alloc(&group->endpoint->registry.heap, size,
			     &(struct block_kind){ .sealed = true }, &board);

	if (err)
		return err;
	group->board = board;
	group->seats[group->seat].board = board;
	return mapping_offer(group->endpoint, board, size, false, region, key);
}

static int try_to_map(const struct founding *founding)
{
	const struct memtug_group *group = founding->group;
	struct seat *seat = &group->seats[founding->seat];
	int err = mapping_make(&seat->of_board, group->members[seat->rank].peer, founding->key);

	/* Until its hello has been read, there is no telling when the member has to be woken. */
	return !err && !seat->link->heard ? -EINPROGRESS : err;
}

static bool mapping_over(const void *founding)
{
	return try_to_map(founding) != -EINPROGRESS;
}

static int map_board(struct founding *founding)
{
	struct memtug_group *group = founding->group;
	struct seat *seat = &group->seats[founding->seat];
	const struct rkey_wire *key = founding->key;
	int err;

	if (key->length != board_size(group, founding->seat) || key->arena_offset ||
	    !key->arena.inode)
		return group_lose(group, seat->rank, fail(-EPROTO, "its board is misshapen"));
	if (!mapping_over(founding))
		groups_wait(group, group->heritage.timeout_ms, mapping_over, founding);
	err = try_to_map(founding);
	if (!err)
		seat->board = (const struct board *)mapping_address(&seat->of_board);
	if (err == -EINPROGRESS)
		return fail_late(group, seat->rank);
	if (err == -ESTALE) {
		founding->quitter = seat;
		return 0;
	}
	if (err && (!seat->link || link_refusal(seat->link)))
		return group_lose(group, seat->rank, err);
	return own_failure(group, err);
}

/* It gave up after its part in the last allgather, as it does if a member above it dies. */
static int explain_quitter(struct memtug_group *group, int quitter)
{
	for (int rank = 0; rank < group->size; rank++) {
		struct memtug_peer *peer = group->members[rank].peer;

		if (rank != group->rank && (!peer || link_probe(&peer->link)))
			return group_lose(group, rank,
					  fail(-ECONNRESET, "its connection has ended"));
	}
	return group_break(group, fail(-ECONNABORTED, "member %d has given up", quitter), quitter);
}

static int share_boards(struct founding *founding)
{
	struct memtug_group *group = founding->group;
	struct rkey_wire *keys = (struct rkey_wire *)courier_buffer(group->courier);
	struct memtug_region *region = NULL;
	int err = own_failure(group, make_board(group, &region, &keys[group->rank]));

	/* So that all the handshakes go on at once. One that fails shows when its board is mapped. */
	for (int seat = 0; seat < group->local_size; seat++)
		if (group->seats[seat].link)
			link_connect(group->seats[seat].link);
	if (!err)
		err = allgather(founding, sizeof(*keys));
	for (founding->seat = 0; !err && founding->seat < group->local_size; founding->seat++) {
		founding->key = &keys[group->seats[founding->seat].rank];
		if (founding->seat != group->seat)
			err = map_board(founding);
	}
	if (!err)
		err = allgather(founding, 0);
	if (!err && founding->quitter)
		err = explain_quitter(group, founding->quitter->rank);
	registry_remove(region);
	return err;
}

static int found(struct memtug_group *group)
{
	struct founding founding = { .group = group };
	int err = courier_hire(group,
			       group->size * max_u64(sizeof(struct rkey_wire), sizeof(struct profile)));

	if (!err)
		err = introduce(&founding);
	if (!err)
		err = share_boards(&founding);
	courier_dismiss(group);
	if (!err && group->nodes > 1 && !group->seat)
		err = courier_hire(group, 2 * letter_room(group));
	if (!err) {
		group->polls = group->crowded || !group->endpoint->config.spin_us ? 0 : POLLS;
		return 0;
	}
	if (group->rank)
		courier_send_doom(group, binomial_parent(group->rank));
	for (int i = 0; i < binomial_children(group->rank, group->size); i++)
		courier_send_doom(group, binomial_child(group->rank, i));
	return err;
}

int group_found(struct memtug_group *group, struct memtug_group **result, int *culprit)
{
	char reason[ERROR_TEXT_MAX];
	int err = found(group);

	if (!err) {
		*result = group;
		return 0;
	}
	if (culprit)
		*culprit = group->doom.culprit;
	memcpy(reason, group->reason, sizeof(reason));
	group_free(group, err);
	return fail(err, "%s", reason);
}
