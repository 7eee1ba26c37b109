// SPDX-License-Identifier: BSD-2-Clause
/*
 * Before a long collective on one node: mapping the members' send buffers, where that can be done.
 *
 * In one round each member offers a key, or none. In a second, each says whether it has mapped all
 * that were offered. Unless all have, the offers are dropped, and everything goes through outboxes.
 *
 * Members only ever read through these mappings, so a member that fails can take its buffers back at
 * once. What is read from them after that is of no use, but the round that follows then fails.
 */
#include "group/call.h"
#include "group/doom.h"

static uint64_t input_length(const struct call *call)
{
	return call_deals(call) ? call->block * call->group->size : call->block;
}

static bool may_offer(const struct call *call)
{
	const struct memtug_group *group = call->group;
	const struct memtug_endpoint *endpoint = group->endpoint;

	/* In place, an all-to-all writes over blocks that the others have yet to read. */
	if (!call_sends(call, group->rank) ||
	    (call_is(call, MEMTUG_ALLTOALL) && call->send == call->receive))
		return false;
	return config_allows(&endpoint->config, MEMTUG_PATH_MAPPED) &&
	       (endpoint->device.can_map ||
		heap_find(&endpoint->registry.heap, (void *)call->send, input_length(call)));
}

/* A mapping through the module pays only if the next collective on this buffer finds it cached. */
static bool is_mappable(const struct key *key)
{
	return key->arena.inode || ((key->flags & KEY_MAPPABLE) && (key->flags & KEY_LASTING));
}

static void withdraw(struct call *call)
{
	registry_remove(call->offered);
	call->offered = NULL;
}

static void give(struct call *call)
{
	const struct memtug_group *group = call->group;
	char *word = outbox_of(group, group->seat, 1);

	if (call->step) {
		*word = (char)!call->cannot_map;
		return;
	}
	if (may_offer(call) &&
	    !registry_add_buffer(&group->endpoint->registry, (void *)call->send, input_length(call),
				 0, &call->offered) &&
	    !is_mappable(&call->offered->key))
		withdraw(call);
	*word = (char)!!call->offered;
	if (call->offered)
		memcpy(outbox_of(group, group->seat, sizeof(struct key)), &call->offered->key,
		       sizeof(struct key));
}

static int map_input(struct call *call, int index)
{
	struct memtug_group *group = call->group;
	struct seat *seat = &group->seats[index];
	struct key key;
	int err;

	if (index == group->seat) {
		seat->input = call->send;
		return 0;
	}
	read_once(&key, sizeof(key), outbox_of(group, index, sizeof(key)), sizeof(key));
	if (key.length != input_length(call) ||
	    !config_allows(&group->endpoint->config, MEMTUG_PATH_MAPPED))
		return -EOPNOTSUPP;
	err = mapping_make(&seat->of_input, group->members[seat->rank].peer, &key);
	if (!err && seat->of_input.reach.key.length != key.length)
		return -EOPNOTSUPP;
	if (!err)
		seat->input = mapping_address(&seat->of_input);
	return err;
}

static int map_inputs(struct call *call)
{
	const struct memtug_group *group = call->group;

	for (; call->cursor < group->local_size; call->cursor++) {
		int err;

		if (!*outbox_of(group, call->cursor, 1))
			continue;
		call->mapped = true;
		call->steps = 2;
		err = call->cannot_map ? 0 : map_input(call, call->cursor);
		if (err == -EINPROGRESS)
			return err;
		call->cannot_map |= err;
	}
	return 0;
}

static int take(struct call *call)
{
	const struct memtug_group *group = call->group;

	if (!call->step)
		return map_inputs(call);
	for (int seat = 0; seat < group->local_size; seat++) {
		if (!*outbox_of(group, seat, 1)) {
			offers_release(call);
			break;
		}
	}
	return 0;
}

static int plan(struct call *call)
{
	call->steps = 1;
	return 0;
}

const struct method method_offer = { .plan = plan, .give = give, .take = take };

/* The module puts scratch pages where the owner's have gone. */
static noinline int blame(struct memtug_group *group, int rank, int err)
{
	if (group_check(group))
		return group_error(group);
	if (err == -ESTALE)
		return group_lose(group, rank, fail(err, "it is exiting"));
	return group_break(
		group, fail(-ECONNABORTED, "part of member %d's send buffer is not mapped", rank),
		rank);
}

int offers_check(struct call *call)
{
	struct memtug_group *group = call->group;

	/* Past the last round nothing was read, and the owners may well have gone. */
	if (call->method == &method_offer || call->step + 1 == call->steps)
		return 0;
	atomic_thread_fence(memory_order_acquire);
	for (const struct seat *seat = group->seats; seat < group->seats + group->size; seat++) {
		int err = seat->of_input.opened ? window_check(seat->of_input.reach.window) : 0;

		if (err)
			return blame(group, seat->rank, err);
	}
	return 0;
}

void offers_release(struct call *call)
{
	struct memtug_group *group = call->group;

	for (struct seat *seat = group->seats; seat < group->seats + group->local_size; seat++) {
		mapping_release(&seat->of_input, group->endpoint, seat->link);
		seat->input = NULL;
	}
	withdraw(call);
	call->mapped = false;
}
