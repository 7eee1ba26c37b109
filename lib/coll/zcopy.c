// SPDX-License-Identifier: BSD-2-Clause
/*
 * Before a long collective on one node: mapping the members' buffers, where that can be done.
 *
 * In one round each member offers its send buffer and, in an allreduce, its receive buffer; or
 * neither. In a second, each says whether it has mapped all that were offered. Unless all have, the
 * offers are dropped, and everything goes through outboxes.
 *
 * Members only ever read through these mappings, so a member that fails can take its buffers back at
 * once. What is read from them after that is of no use, but the round that follows then fails.
 */
#include "coll/task.h"
#include "coll/abort.h"

static uint64_t buffer_length(const struct call *call)
{
	return call_deals(call) ? call->block * call->group->size : call->block;
}

static const char *buffer_of(const struct call *call, enum side side)
{
	if (side == SIDE_RECEIVE)
		return call_is(call, MEMTUG_ALLREDUCE) ? call->receive : NULL;
	/* In place, an all-to-all writes over blocks that the others have yet to read. */
	if (call_is(call, MEMTUG_ALLTOALL) && call->send == call->receive)
		return NULL;
	return call_sends(call, call->group->rank) ? call->send : NULL;
}

/* A mapping through the module pays only if the next collective on this buffer finds it cached. */
static bool is_mappable(const struct rkey_wire *key)
{
	return key->arena.inode || ((key->flags & RKEY_MAPPABLE) && (key->flags & RKEY_LASTING));
}

static struct memtug_region *offer(const struct call *call, enum side side)
{
	struct memtug_endpoint *endpoint = call->group->endpoint;
	void *buffer = (void *)buffer_of(call, side);
	struct memtug_region *region;

	if (!buffer || !config_allows(&endpoint->config, MEMTUG_PATH_MAPPED) ||
	    (!endpoint->device.can_map && !heap_find(&endpoint->registry.heap, buffer, 1)) ||
	    registry_add_buffer(&endpoint->registry, buffer, buffer_length(call), 0, &region))
		return NULL;
	if (is_mappable(&region->key))
		return region;
	registry_remove(region);
	return NULL;
}

/* The flag has a byte for each side, and the outbox a key. */
static struct rkey_wire *keys_of(const struct memtug_group *group, int seat)
{
	return (struct rkey_wire *)outbox_of(group, seat, SIDES * sizeof(struct rkey_wire));
}

static void give(struct call *call)
{
	const struct memtug_group *group = call->group;
	char *bytes = outbox_of(group, group->seat, SIDES);

	if (call->step) {
		*bytes = (char)!call->cannot_map;
		return;
	}
	for (enum side side = 0; side < SIDES; side++) {
		call->offered[side] = offer(call, side);
		bytes[side] = (char)!!call->offered[side];
		if (call->offered[side])
			keys_of(group, group->seat)[side] = call->offered[side]->key;
	}
}

static int borrow(struct call *call, int seat, enum side side)
{
	struct memtug_group *group = call->group;
	struct loan *loan = &group->seats[seat].loans[side];
	struct rkey_wire key;
	int err;

	if (seat == group->seat) {
		loan->buffer = buffer_of(call, side);
		return 0;
	}
	if (!config_allows(&group->endpoint->config, MEMTUG_PATH_MAPPED))
		return -EOPNOTSUPP;
	read_once(&key, sizeof(key), &keys_of(group, seat)[side], sizeof(key));
	err = mapping_make(&loan->mapping, group->members[seat].peer, &key);
	if (!err && loan->mapping.rkey.key.length != buffer_length(call))
		return -EPROTO;
	if (!err)
		loan->buffer = mapping_address(&loan->mapping);
	return err;
}

static int borrow_all(struct call *call)
{
	for (; call->cursor < call->group->size; call->cursor++) {
		for (enum side side = 0; side < SIDES; side++) {
			int err;

			if (!outbox_of(call->group, call->cursor, SIDES)[side])
				continue;
			call->mapped = true;
			call->steps = 2;
			err = call->cannot_map ? 0 : borrow(call, call->cursor, side);
			if (err == -EINPROGRESS)
				return err;
			call->cannot_map |= err;
		}
	}
	return 0;
}

static int take(struct call *call)
{
	if (!call->step)
		return borrow_all(call);
	for (int seat = 0; call->mapped && seat < call->group->size; seat++)
		if (!*outbox_of(call->group, seat, 1))
			offers_release(call);
	return 0;
}

static int plan(struct call *call)
{
	call->steps = 1;
	call->lengthy = true;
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
	error_set(0, "part of member %d's buffer is not mapped", rank);
	return group_break(group, -ECONNABORTED, rank);
}

int offers_check(struct call *call)
{
	struct memtug_group *group = call->group;

	/* Past the last round nothing was read, and the owners may well have gone. */
	if (call->method == &method_offer || call->step + 1 == call->steps)
		return 0;
	atomic_thread_fence(memory_order_acquire);
	for (int seat = 0; seat < group->size; seat++) {
		for (enum side side = 0; side < SIDES; side++) {
			const struct mapping *mapping = &group->seats[seat].loans[side].mapping;
			int err = mapping->opened ? map_entry_check(mapping->rkey.map) : 0;

			if (err)
				return blame(group, seat, err);
		}
	}
	return 0;
}

void offers_release(struct call *call)
{
	struct memtug_group *group = call->group;

	for (enum side side = 0; side < SIDES; side++) {
		for (struct seat *seat = group->seats; seat < group->seats + group->local_size;
		     seat++) {
			mapping_release(&seat->loans[side].mapping, group->endpoint, seat->link);
			seat->loans[side].buffer = NULL;
		}
		registry_remove(call->offered[side]);
		call->offered[side] = NULL;
	}
	call->mapped = false;
}
