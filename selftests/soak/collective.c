// SPDX-License-Identifier: GPL-2.0
/*
 * The group. The instances on each member list create one, run collectives in it, and shrink it
 * when one of them dies. At the next member list each destroys it, whatever is under way.
 *
 * A death during the creation may leave some members with a group and others with none, and those
 * could not take part in a shrink. So the members compare outcomes in the shared state, and unless
 * all have the group they do without until the next member list.
 */
#include <stdio.h>
#include <string.h>

#include "rank.h"

#define BLOCK_MAX MIB

enum {
	KIND_DUPLICATE = MEMTUG_ALLTOALL + 1,
	KIND_SEGMENT,
	KINDS
};

static struct party {
	struct memtug_group *group;
	uint64_t member_list_number;
	uint32_t member_list[SLOTS_MAX];
	int rank, size;
	bool agreed, busy, broken;
	uint64_t round; /* since the group was made or shrunk */
	uint64_t checkpoint; /* the last before a collective that succeeded */
	/* The collective under way. */
	struct memtug_collective call;
	uint64_t name, block;
} party;

void group_start(void)
{
	party = (struct party){};
}

void group_leave(void)
{
	memtug_group_destroy(party.group);
	party.group = NULL;
}

static int healthy_members(void)
{
	int count = 0;

	for (int slot = 0; slot < state->slots; slot++)
		count += !is_victim(party.member_list[slot]);
	return count;
}

static bool is_outdated(void)
{
	return LOAD(state->member_list_number) != party.member_list_number;
}

static void adopt(struct memtug_group *group)
{
	group_leave();
	party.group = group;
	party.rank = memtug_group_rank(group);
	party.size = memtug_group_size(group);
	party.round = 0;
	party.checkpoint = 0;
	party.broken = false;
}

/* Members that are at different member lists disagree about the group that they create. */
static void excuse(int status, const char *what)
{
	bool death = party.size > healthy_members();
	bool disbanded = is_outdated() || !party.group;

	if (!(status == -ECONNRESET && death) && !(status == -ECANCELED && !party.group) &&
	    !(status == -ECONNABORTED && (death || is_outdated())) &&
	    !(status == -EBADE && !party.group))
		FAULT("unexplained error: %s in a %s group of %d: %s; last error: %s", what,
		      disbanded ? "disbanded" : "standing", party.size, strerror(-status),
		      memtug_last_error());
	party.broken = true;
	stat_add(STAT_EXCUSED, 1);
}

/* Made-up places give trees, and nodes whose leaders exchange messages. */
static int create(struct memtug_group **group)
{
	uint64_t shape = mix(state->seed, party.member_list_number) % 3;
	struct memtug_place place = { .node = shape == 2 ? random_below(3) : 0,
				      .cache = random_below(3) };
	struct memtug_group_options options = {
		.size = sizeof(options),
		.tag = party.member_list_number,
		.place = shape ? &place : NULL,
	};
	struct memtug_peer *peers[SLOTS_MAX];

	for (int slot = 0; slot < state->slots; slot++) {
		struct peer_state *peer_state = peer_state_of(party.member_list[slot]);

		if (!peer_state)
			return -ECONNRESET;
		peers[slot] = peer_state->peer;
	}
	snprintf(self.instance->doing, sizeof(self.instance->doing), "creating group %ju",
		 party.member_list_number);
	return memtug_group_of_peers(self.endpoint, peers, state->slots, &options, group);
}

static void create_group(void)
{
	struct memtug_group *group;
	int err;

	party = (struct party){ .member_list_number = LOAD(state->member_list_number),
				.size = state->slots };
	memcpy(party.member_list, member_list_of(party.member_list_number),
	       sizeof(party.member_list));
	if (party.member_list[self.id % SLOTS_MAX] != self.id)
		return;
	peers_tend();
	err = create(&group);
	if (err)
		excuse(err, "creating");
	else
		adopt(group);
	STORE(self.instance->created, 2 * party.member_list_number + !err);
}

static void compare_outcomes(void)
{
	bool all = true;

	for (int slot = 0; slot < state->slots; slot++) {
		uint32_t id = party.member_list[slot];
		uint64_t outcome = LOAD(instance_of(id)->created);

		if (outcome == 2 * party.member_list_number) {
			group_leave();
			return;
		}
		all &= outcome > 2 * party.member_list_number || is_gone(id);
	}
	party.agreed = all;
}

static void check_steps(struct memtug_group *survivors)
{
	struct memtug_group_info info = { .size = sizeof(info) };
	uint64_t most;

	MUST(memtug_group_query(party.group, &info));
	if (!memtug_allreduce(survivors, &info.collectives, &most, 1, MEMTUG_UINT64, MEMTUG_MAX) &&
	    most != info.collectives)
		FAULT("after a shrink, %ju collectives counted here and %ju on another member",
		      info.collectives, most);
}

static void shrink(void)
{
	struct memtug_group *survivors;
	int err;

	doing("shrinking a group");
	err = memtug_group_shrink(party.group, &survivors);
	if (err)
		FAULT("unexplained error: shrinking a group: %s; last error: %s", strerror(-err),
		      memtug_last_error());
	check_steps(survivors);
	adopt(survivors);
	/* A member that has seen the next member list has left the group. */
	if (party.size < healthy_members() && !is_outdated())
		FAULT("a shrink has left out a healthy member");
	stat_add(STAT_SHRINKS, 1);
}

static void expect_from(int rank, const char *data, uint64_t offset)
{
	uint64_t good = pattern_compare(data, mix(party.name, rank), offset, party.block);

	if (good < party.block)
		FAULT("wrong byte: at %ju of %ju from member %d in collective %u", good,
		      party.block, rank, party.call.kind);
	stat_add(STAT_BYTES, good);
}

static void expect_sum(const char *data, uint64_t offset)
{
	uint64_t names[SLOTS_MAX];

	for (int rank = 0; rank < party.size; rank++)
		names[rank] = mix(party.name, rank);
	for (uint64_t at = 0; at < party.block; at += 8) {
		uint64_t sum = 0;

		for (int rank = 0; rank < party.size; rank++)
			sum += pattern_word(names[rank], (offset + at) / 8);
		if (memcmp(data + at, &sum, 8))
			FAULT("wrong byte: at %ju of %ju in the sum of collective %u", at,
			      party.block, party.call.kind);
	}
	stat_add(STAT_BYTES, party.block);
}

static void check_result(void)
{
	const char *data = party.call.receive;
	uint64_t mine = party.rank * party.block;
	bool is_root = party.rank == party.call.root;
	uint32_t kind = party.call.kind;

	if (kind == MEMTUG_BROADCAST && !is_root)
		expect_from(party.call.root, data, 0);
	else if (kind == MEMTUG_SCATTER)
		expect_from(party.call.root, data, mine);
	else if (kind == MEMTUG_ALLREDUCE || (kind == MEMTUG_REDUCE && is_root))
		expect_sum(data, 0);
	else if (kind == MEMTUG_REDUCE_SCATTER)
		expect_sum(data, mine);
	else if (kind == MEMTUG_ALLTOALL || kind == MEMTUG_ALLGATHER ||
		 (kind == MEMTUG_GATHER && is_root))
		for (int rank = 0; rank < party.size; rank++)
			expect_from(rank, data + rank * party.block,
				    kind == MEMTUG_ALLTOALL ? mine : 0);
}

static void ended(struct task *task, int status)
{
	party.busy = false;
	if (status) {
		excuse(status, task->what);
		return;
	}
	check_result();
	party.checkpoint = task->checkpoint;
	stat_add(STAT_COLLECTIVES, 1);
}

static void describe(struct task *task, uint32_t kind)
{
	bool sums = kind == MEMTUG_REDUCE || kind == MEMTUG_ALLREDUCE ||
		    kind == MEMTUG_REDUCE_SCATTER;
	bool scatters = kind == MEMTUG_REDUCE_SCATTER || kind >= MEMTUG_SCATTER;
	bool gathers = kind == MEMTUG_GATHER || kind == MEMTUG_ALLGATHER || kind == MEMTUG_ALLTOALL;
	bool in_place = scatters == gathers && one_in(4);

	if (sums)
		party.block -= party.block % 8;
	buffer_make_filled(&task->out, party.block * (scatters ? party.size : 1),
			   mix(party.name, party.rank));
	if (!in_place)
		buffer_make(&task->in, party.block * (gathers ? party.size : 1), 1);
	party.call = (struct memtug_collective){
		.size = sizeof(party.call),
		.kind = kind,
		.send = task->out.data,
		.receive = in_place ? task->out.data : task->in.data,
		.count = sums ? party.block / 8 : party.block,
		.type = sums ? MEMTUG_UINT64 : MEMTUG_UINT8,
		.reduction = MEMTUG_SUM,
		.root = mix(party.name, SLOTS_MAX) % party.size,
	};
}

static int use_duplicate(void)
{
	struct memtug_group *copy;
	int err = memtug_group_duplicate(party.group, &copy);

	if (err)
		return err;
	err = memtug_barrier(copy);
	memtug_group_destroy(copy);
	return err;
}

static void read_parts(struct memtug_segment *segment)
{
	struct memtug_part part = { .size = sizeof(part) };

	for (int rank = 0; rank < party.size; rank++)
		if (!memtug_segment_part(segment, rank, &part) && part.data &&
		    pattern_compare(part.data, mix(party.name, rank), 0, party.block) < party.block)
			FAULT("wrong byte: in member %d's part of a segment", rank);
}

/* The others may have destroyed the segment, or died, by the time that this one reads it. */
static int use_segment(void)
{
	struct memtug_part part = { .size = sizeof(part) };
	struct memtug_segment *segment;
	int err = memtug_segment_create(party.group, party.block, NULL, &segment);

	if (err)
		return err;
	MUST(memtug_segment_part(segment, party.rank, &part));
	pattern_fill(part.data, mix(party.name, party.rank), 0, party.block);
	err = memtug_barrier(party.group);
	if (!err)
		read_parts(segment);
	MUST(memtug_segment_destroy(segment));
	return err;
}

static void run_collective(void)
{
	struct task *task = task_new("collective", 0, ended);
	uint32_t kind;

	party.name = mix(mix(state->seed, party.member_list_number),
			 party.round++ * INSTANCES + party.size);
	party.block = length_of(party.name, BLOCK_MAX);
	party.busy = true;
	kind = party.name % (party.name / KINDS % 4 ? KIND_DUPLICATE : KINDS);
	doing("collective");
	if (kind >= KIND_DUPLICATE) {
		party.call.kind = kind;
		task->what = kind == KIND_DUPLICATE ? "duplicate" : "segment";
		doing(task->what);
		task_blocked(task, kind == KIND_DUPLICATE ? use_duplicate() : use_segment());
		return;
	}
	describe(task, kind);
	if (one_in(8))
		task_blocked(task, memtug_collective_run(party.group, &party.call));
	else
		task_started(task, memtug_collective_start(party.group, &party.call, &task->op,
							   task->handle));
}

void group_step(struct peer_state *peer_state)
{
	if (is_outdated()) {
		group_leave();
		if (!party.busy)
			create_group();
	} else if (!party.group || party.busy) {
		return;
	} else if (!party.agreed) {
		compare_outcomes();
	} else if (party.broken) {
		shrink();
	} else {
		run_collective();
	}
}

bool group_is_settled(void)
{
	if (is_outdated())
		return awaiting("its turn to create a group");
	if (party.group && (party.size != healthy_members() || party.checkpoint != self.checkpoint))
		return awaiting("a collective among the %d healthy members", healthy_members());
	return true;
}
