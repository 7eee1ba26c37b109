// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ways to create a group: from a list, by splitting one, and from the survivors of one.
 *
 * Each member works out the new group's context id by itself, since that is the tag of the
 * bootstrap's messages. It is a hash of what they already agree on, and of how many groups have had
 * that hash before.
 */
#include <limits.h>
#include <stdlib.h>

#include "coll/task.h"
#include "coll/abort.h"
#include "group/group.h"
#include "group/context_id.h"
#include "job/job.h"
#include "util/abi.h"

struct split_entry {
	int32_t color;
	int32_t key;
	int32_t rank;
};

static int read_options(const struct memtug_endpoint *endpoint,
			const struct memtug_group_options *given, struct group_attr *attr)
{
	uint64_t setting = endpoint->config.group_timeout_ms;
	struct memtug_group_options options;
	int err = abi_read(&options, sizeof(options), given,
			   size_through(struct memtug_group_options, reserved));

	if (err)
		return err;
	if (options.flags || options.reserved)
		return fail(-EINVAL, "group flags %#x are unknown, or the reserved member is set",
			    options.flags);
	if (options.timeout_ms < MEMTUG_FOREVER)
		return fail_timeout(options.timeout_ms);
	attr->origin_id = options.tag;
	attr->place_given = options.place;
	if (options.place)
		attr->place = *options.place;
	attr->timeout_ms = setting == UINT64_MAX ? MEMTUG_FOREVER : (int)min_u64(setting, INT_MAX);
	if (options.timeout_ms)
		attr->timeout_ms = options.timeout_ms;
	return 0;
}

/* @ids is room for one each, and gets them in sorted order. */
static int check_list(const struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
		      int count, uint64_t *ids, uint64_t *hash)
{
	for (int i = 0; i < count; i++) {
		if (!peers[i] || peers[i]->endpoint != endpoint)
			return fail(-EINVAL, "member %d is no peer of this endpoint", i);
		ids[i] = peers[i]->link.address.id;
		*hash = id_mix(*hash, ids[i]);
	}
	qsort(ids, count, sizeof(*ids), context_id_compare);
	for (int i = 1; i < count; i++)
		if (ids[i] == ids[i - 1])
			return fail(-EINVAL, "a member is listed twice");
	if (!bsearch(&endpoint->host.address.id, ids, count, sizeof(*ids), context_id_compare))
		return fail(-EINVAL, "the caller is not among the members");
	return 0;
}

static int group_create_from_peers(struct memtug_endpoint *endpoint,
				   struct memtug_peer *const *peers, int count,
				   struct group_attr *attr, struct memtug_group **result)
{
	uint64_t *ids = calloc(count, sizeof(*ids));
	struct memtug_group *group;
	struct coll_context *context;
	int err = ids ? check_list(endpoint, peers, count, ids, &attr->origin_id) : fail_memory();

	if (!err)
		err = group_context_get(endpoint, &context);
	if (!err)
		err = context_id_next(&group_context_of(context)->id_pools, ids, count,
				      attr->origin_id, &attr->origin_id);
	free(ids);
	if (err)
		return err;
	group = group_new(context, count, attr->origin_id, attr);
	if (!group)
		return -ENOMEM;
	for (int rank = 0; rank < count; rank++)
		group_add_member(group, rank, peers[rank]);
	return group_bootstrap(group, result, NULL);
}

static int group_check_args(struct memtug_endpoint *endpoint, int count,
			    const struct memtug_group_options *options, struct group_attr *attr)
{
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	if (count < 1 || count > MEMTUG_RANKS_MAX)
		return fail(-EINVAL, "a group has from 1 to %d members, not %d", MEMTUG_RANKS_MAX,
			    count);
	return read_options(endpoint, options, attr);
}

int memtug_group_of_peers(struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
			  int count, const struct memtug_group_options *options,
			  struct memtug_group **result)
{
	struct group_attr attr = { 0 };

	if (!endpoint || !peers || !result)
		return fail_null("endpoint, the list or the result pointer");
	guard_endpoint(endpoint);
	return group_check_args(endpoint, count, options, &attr) ?:
		       group_create_from_peers(endpoint, peers, count, &attr, result);
}

/* Ranks that are not members need CPUs too. */
static bool job_is_oversubscribed(const struct memtug_job *job)
{
	struct memtug_rank_info info = { .size = sizeof(info) };

	return !memtug_job_locate(job, job->rank, &info) &&
	       info.local_size > sysconf(_SC_NPROCESSORS_ONLN);
}

int memtug_group_create(struct memtug_job *job, const int *ranks, int count,
			const struct memtug_group_options *options, struct memtug_group **result)
{
	struct group_attr attr = { 0 };
	struct memtug_peer **peers;
	int err;

	if (!job || !result || (count && !ranks))
		return fail_null("job, the list or the result pointer");
	guard_endpoint(job->endpoint);
	count = ranks ? count : job->ranks;
	err = group_check_args(job->endpoint, count, options, &attr);
	if (err)
		return err;
	attr.oversubscribed = job_is_oversubscribed(job);
	peers = calloc(count, sizeof(struct memtug_peer *));
	if (!peers)
		return fail_memory();
	for (int i = 0; !err && i < count; i++)
		err = memtug_job_peer(job, ranks ? ranks[i] : i, &peers[i]);
	if (!err)
		err = group_create_from_peers(job->endpoint, peers, count, &attr, result);
	free(peers);
	return err;
}

static int compare_split_entries(const void *a, const void *b)
{
	const struct split_entry *x = a, *y = b;

	return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : x->rank - y->rank;
}

static int group_create_part(struct memtug_group *parent, struct split_entry *entries, int color,
			     struct memtug_group **result)
{
	struct group_attr attr = parent->attr;
	struct memtug_group *group;
	int count = 0;

	for (int rank = 0; rank < parent->size; rank++) {
		entries[rank].rank = rank;
		if (entries[rank].color == color)
			entries[count++] = entries[rank];
	}
	qsort(entries, count, sizeof(*entries), compare_split_entries);
	attr.oversubscribed |= parent->oversubscribed;
	attr.origin_id = id_mix(id_mix(parent->id, ++parent->splits), color);
	group = group_new(parent->context, count, attr.origin_id, &attr);
	if (!group)
		return -ENOMEM;
	for (int rank = 0; rank < count; rank++)
		group_add_member(group, rank, parent->members[entries[rank].rank].peer);
	return group_bootstrap(group, result, NULL);
}

int memtug_group_split(struct memtug_group *group, int color, int key, struct memtug_group **part)
{
	struct split_entry mine = { .color = color, .key = key }, *entries;
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint);
	if (!part || color < MEMTUG_NO_COLOR)
		return group_fail_start(group, part ? fail(-EINVAL, "color %d is negative", color) :
						      fail_null("result pointer"));
	entries = calloc(group->size, sizeof(*entries));
	if (!entries)
		return group_fail_start(group, fail_memory());
	err = coll_internal_allgather(group, PURPOSE_SPLIT, &mine, entries, sizeof(mine));
	if (!err && color == MEMTUG_NO_COLOR) {
		group->splits++;
		*part = NULL;
	} else if (!err) {
		err = group_create_part(group, entries, color, part);
	}
	free(entries);
	return err;
}

int memtug_group_duplicate(struct memtug_group *group, struct memtug_group **copy)
{
	return memtug_group_split(group, 0, 0, copy);
}

/* Every member is contacted, so that no death goes unseen. */
static int list_survivors(const struct memtug_group *old, bool *dead, int *ranks, uint64_t *hash)
{
	int count = 0;

	*hash = old->attr.origin_id;
	for (int rank = 0; rank < old->size; rank++) {
		struct memtug_peer *peer = old->members[rank].peer;

		if (rank != old->rank)
			dead[rank] |= !peer || link_connect(&peer->link) || link_probe(&peer->link);
		if (peer && !dead[rank]) {
			ranks[count++] = rank;
			*hash = id_mix(*hash, peer->link.address.id);
		}
	}
	return count;
}

static bool is_member_failure(int err)
{
	return err == -ECONNRESET || err == -EPROTO;
}

/*
 * Members that know of different deaths try different groups. But each of those, save the right
 * one, has a dead member and fails, so all come to the right one. A new group keeps origin_id, so
 * that members who finished creating it just before a death, and shrink it in turn, get the same id
 * as the rest.
 */
static int group_shrink_until_agreed(struct memtug_group *old, bool *dead, int *ranks,
				     struct memtug_group **result)
{
	struct group_attr attr = old->attr;
	int err = old->abort.error, failed_rank = old->abort.failed_rank;

	attr.oversubscribed |= old->oversubscribed;
	do {
		struct memtug_group *group;
		uint64_t id;
		int count;

		if (is_member_failure(err) && failed_rank >= 0 && failed_rank != old->rank)
			dead[failed_rank] = true;
		count = list_survivors(old, dead, ranks, &id);
		group = context_id_next(&group_context_of(old->context)->id_pools, &attr.origin_id,
					1, id, &id) ?
				NULL :
				group_new(old->context, count, id, &attr);
		if (!group)
			return -ENOMEM;
		for (int rank = 0; rank < count; rank++)
			group_add_member(group, rank, old->members[ranks[rank]].peer);
		err = group_bootstrap(group, result, &failed_rank);
		failed_rank = err && failed_rank >= 0 ? ranks[failed_rank] : -1;
	} while (is_member_failure(err) && failed_rank >= 0 && failed_rank != old->rank);
	return err;
}

int memtug_group_shrink(struct memtug_group *group, struct memtug_group **survivors)
{
	int *ranks, err;
	bool *dead;

	if (!group || !survivors)
		return fail_null("group or the result pointer");
	guard_endpoint(group->endpoint);
	if (endpoint_in_callback(group->endpoint))
		return fail_in_callback();
	if (!group_check(group))
		group_abort(group, fail(-ECONNABORTED, "the group has been shrunk"), group->rank);
	ranks = calloc(group->size, sizeof(*ranks));
	dead = calloc(group->size, sizeof(*dead));
	err = ranks && dead ? group_shrink_until_agreed(group, dead, ranks, survivors) :
			      fail_memory();
	free(ranks);
	free(dead);
	return err;
}
