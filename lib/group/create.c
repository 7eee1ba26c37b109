// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ways to make a group: from a list, by splitting one, and from the survivors of one.
 *
 * Each member works out the new group's id by itself, since that is the tag under which they meet.
 * It comes from what they already agree on, and from how many groups the same seed has had.
 */
#include <limits.h>
#include <stdlib.h>

#include "coll/task.h"
#include "coll/abort.h"
#include "group/group.h"
#include "group/context_id.h"
#include "job/job.h"
#include "util/abi.h"

struct ballot {
	int32_t color;
	int32_t key;
	int32_t rank;
};

static int read_options(const struct memtug_endpoint *endpoint,
			const struct memtug_group_options *given, struct heritage *heritage)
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
	heritage->lineage = options.tag;
	heritage->placed = options.place;
	if (options.place)
		heritage->place = *options.place;
	heritage->timeout_ms = setting == UINT64_MAX ? MEMTUG_FOREVER :
						       (int)min_u64(setting, INT_MAX);
	if (options.timeout_ms)
		heritage->timeout_ms = options.timeout_ms;
	return 0;
}

/* @ids is room for one each, and gets them in sorted order. */
static int check_list(const struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
		      int count, uint64_t *ids, uint64_t *seed)
{
	for (int i = 0; i < count; i++) {
		if (!peers[i] || peers[i]->endpoint != endpoint)
			return fail(-EINVAL, "member %d is no peer of this endpoint", i);
		ids[i] = peers[i]->link.address.id;
		*seed = id_mix(*seed, ids[i]);
	}
	qsort(ids, count, sizeof(*ids), seed_compare);
	for (int i = 1; i < count; i++)
		if (ids[i] == ids[i - 1])
			return fail(-EINVAL, "a member is listed twice");
	if (!bsearch(&endpoint->host.address.id, ids, count, sizeof(*ids), seed_compare))
		return fail(-EINVAL, "the caller is not among the members");
	return 0;
}

static int create(struct memtug_endpoint *endpoint, struct memtug_peer *const *peers, int count,
		  struct heritage *heritage, struct memtug_group **result)
{
	uint64_t *ids = calloc(count, sizeof(*ids));
	struct memtug_group *group;
	struct groups *groups;
	int err = ids ? check_list(endpoint, peers, count, ids, &heritage->lineage) : fail_memory();

	if (!err)
		err = groups_of(endpoint, &groups);
	if (!err)
		err = seeds_draw(&group_context_of(groups)->seeds, ids, count, heritage->lineage, &heritage->lineage);
	free(ids);
	if (err)
		return err;
	group = group_new(groups, count, heritage->lineage, heritage);
	if (!group)
		return -ENOMEM;
	for (int rank = 0; rank < count; rank++)
		group_enrol(group, rank, peers[rank]);
	return group_found(group, result, NULL);
}

static int begin(struct memtug_endpoint *endpoint, int count,
		 const struct memtug_group_options *options, struct heritage *heritage)
{
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	if (count < 1 || count > MEMTUG_RANKS_MAX)
		return fail(-EINVAL, "a group has from 1 to %d members, not %d", MEMTUG_RANKS_MAX,
			    count);
	return read_options(endpoint, options, heritage);
}

int memtug_group_of_peers(struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
			  int count, const struct memtug_group_options *options,
			  struct memtug_group **result)
{
	struct heritage heritage = { 0 };

	if (!endpoint || !peers || !result)
		return fail_null("endpoint, the list or the result pointer");
	guard_endpoint(endpoint);
	return begin(endpoint, count, options, &heritage) ?:
		       create(endpoint, peers, count, &heritage, result);
}

/* Ranks that are not members need CPUs too. */
static bool job_is_crowded(const struct memtug_job *job)
{
	struct memtug_rank_info info = { .size = sizeof(info) };

	return !memtug_job_locate(job, job->rank, &info) &&
	       info.local_size > sysconf(_SC_NPROCESSORS_ONLN);
}

int memtug_group_create(struct memtug_job *job, const int *ranks, int count,
			const struct memtug_group_options *options, struct memtug_group **result)
{
	struct heritage heritage = { 0 };
	struct memtug_peer **peers;
	int err;

	if (!job || !result || (count && !ranks))
		return fail_null("job, the list or the result pointer");
	guard_endpoint(job->endpoint);
	count = ranks ? count : job->ranks;
	err = begin(job->endpoint, count, options, &heritage);
	if (err)
		return err;
	heritage.crowded = job_is_crowded(job);
	peers = calloc(count, sizeof(struct memtug_peer *));
	if (!peers)
		return fail_memory();
	for (int i = 0; !err && i < count; i++)
		err = memtug_job_peer(job, ranks ? ranks[i] : i, &peers[i]);
	if (!err)
		err = create(job->endpoint, peers, count, &heritage, result);
	free(peers);
	return err;
}

static int compare_ballots(const void *a, const void *b)
{
	const struct ballot *x = a, *y = b;

	return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : x->rank - y->rank;
}

static int found_part(struct memtug_group *whole, struct ballot *ballots, int color,
		      struct memtug_group **result)
{
	struct heritage heritage = whole->heritage;
	struct memtug_group *group;
	int count = 0;

	for (int rank = 0; rank < whole->size; rank++) {
		ballots[rank].rank = rank;
		if (ballots[rank].color == color)
			ballots[count++] = ballots[rank];
	}
	qsort(ballots, count, sizeof(*ballots), compare_ballots);
	heritage.crowded |= whole->crowded;
	heritage.lineage = id_mix(id_mix(whole->id, ++whole->splits), color);
	group = group_new(whole->groups, count, heritage.lineage, &heritage);
	if (!group)
		return -ENOMEM;
	for (int rank = 0; rank < count; rank++)
		group_enrol(group, rank, whole->members[ballots[rank].rank].peer);
	return group_found(group, result, NULL);
}

int memtug_group_split(struct memtug_group *group, int color, int key, struct memtug_group **part)
{
	struct ballot mine = { .color = color, .key = key }, *ballots;
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint);
	if (!part || color < MEMTUG_NO_COLOR)
		return group_refuse(group, part ? fail(-EINVAL, "color %d is negative", color) :
						  fail_null("result pointer"));
	ballots = calloc(group->size, sizeof(*ballots));
	if (!ballots)
		return group_refuse(group, fail_memory());
	err = group_confer(group, PURPOSE_SPLIT, &mine, ballots, sizeof(mine));
	if (!err && color == MEMTUG_NO_COLOR) {
		group->splits++;
		*part = NULL;
	} else if (!err) {
		err = found_part(group, ballots, color, part);
	}
	free(ballots);
	return err;
}

int memtug_group_duplicate(struct memtug_group *group, struct memtug_group **copy)
{
	return memtug_group_split(group, 0, 0, copy);
}

/* Every member is contacted, so that no death goes unseen. */
static int list_survivors(const struct memtug_group *old, bool *dead, int *ranks, uint64_t *seed)
{
	int count = 0;

	*seed = old->heritage.lineage;
	for (int rank = 0; rank < old->size; rank++) {
		struct memtug_peer *peer = old->members[rank].peer;

		if (rank != old->rank)
			dead[rank] |= !peer || link_connect(&peer->link) || link_probe(&peer->link);
		if (peer && !dead[rank]) {
			ranks[count++] = rank;
			*seed = id_mix(*seed, peer->link.address.id);
		}
	}
	return count;
}

static bool is_loss(int err)
{
	return err == -ECONNRESET || err == -EPROTO;
}

/*
 * Members that know of different deaths try different groups. But each of those, save the right one,
 * has a dead member and fails, so all come to the right one. A new group keeps the lineage, so that
 * those for whom it came about just before a death, and who shrink it in turn, meet the rest.
 */
static int shrink(struct memtug_group *old, bool *dead, int *ranks, struct memtug_group **result)
{
	struct heritage heritage = old->heritage;
	int err = old->doom.error, culprit = old->doom.culprit;

	heritage.crowded |= old->crowded;
	do {
		struct memtug_group *group;
		uint64_t id;
		int count;

		if (is_loss(err) && culprit >= 0 && culprit != old->rank)
			dead[culprit] = true;
		count = list_survivors(old, dead, ranks, &id);
		group = seeds_draw(&group_context_of(old->groups)->seeds, &heritage.lineage, 1, id, &id) ?
				NULL :
				group_new(old->groups, count, id, &heritage);
		if (!group)
			return -ENOMEM;
		for (int rank = 0; rank < count; rank++)
			group_enrol(group, rank, old->members[ranks[rank]].peer);
		err = group_found(group, result, &culprit);
		culprit = err && culprit >= 0 ? ranks[culprit] : -1;
	} while (is_loss(err) && culprit >= 0 && culprit != old->rank);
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
		group_break(group, fail(-ECONNABORTED, "the group has been shrunk"), group->rank);
	ranks = calloc(group->size, sizeof(*ranks));
	dead = calloc(group->size, sizeof(*dead));
	err = ranks && dead ? shrink(group, dead, ranks, survivors) : fail_memory();
	free(ranks);
	free(dead);
	return err;
}
