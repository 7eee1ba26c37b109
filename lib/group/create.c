// SPDX-License-Identifier: BSD-2-Clause
/* Creating a group from a list, or by splitting one. */
#include <limits.h>
#include <stdlib.h>

#include "coll/task.h"
#include "coll/abort.h"
#include "group/group.h"
#include "job/job.h"
#include "util/abi.h"

#define LIST_ON_STACK 256 /* without the list, a lack of memory cannot be told to the others */

struct split_entry {
	int32_t color;
	int32_t key;
	int32_t rank;
};

static int read_options(struct memtug_group *group, const struct memtug_group_options *given)
{
	const struct config *config = &group->endpoint->config;
	struct group_attr *attr = &group->attr;
	struct memtug_group_options options;
	int err = abi_read(&options, sizeof(options), given,
			   size_through(struct memtug_group_options, reserved));

	if (err)
		return err;
	if ((options.flags & ~(MEMTUG_GROUP_EAGER | MEMTUG_GROUP_NATIVE_FLOAT)) || options.reserved)
		return fail(-EINVAL, "group flags %#x are unknown, or the reserved member is set",
			    options.flags);
	if (options.timeout_ms < MEMTUG_FOREVER)
		return fail_timeout(options.timeout_ms);
	if (!group->context->kernels)
		return fail(-EINVAL, "reduce_kernels is %s, which this CPU cannot run",
			    reduce_kernel_names[config->reduce_kernels]);
	attr->eager = options.flags & MEMTUG_GROUP_EAGER;
	attr->native_float = options.flags & MEMTUG_GROUP_NATIVE_FLOAT;
	attr->place_given = options.place;
	if (options.place)
		attr->place = *options.place;
	attr->timeout_ms = config->group_timeout_ms == UINT64_MAX ?
				   MEMTUG_FOREVER :
				   (int)min_u64(config->group_timeout_ms, INT_MAX);
	if (options.timeout_ms)
		attr->timeout_ms = options.timeout_ms;
	return 0;
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

/* Returns -ENOMEM only for a list of this endpoint's peers. */
static int check_list(const struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
		      int count)
{
	bool listed = false;
	uint64_t *ids;
	int err = 0;

	for (int i = 0; i < count; i++) {
		if (!peers[i] || peers[i]->endpoint != endpoint)
			return fail(-EINVAL, "member %d is no peer of this endpoint", i);
		listed |= link_is_self(&peers[i]->link);
	}
	if (!listed)
		return fail(-EINVAL, "the caller is not among the members");
	ids = calloc(count, sizeof(*ids));
	if (!ids)
		return -ENOMEM;
	for (int i = 0; i < count; i++)
		ids[i] = peers[i]->link.address.id;
	qsort(ids, count, sizeof(*ids), compare_ids);
	for (int i = 1; !err && i < count; i++)
		if (ids[i] == ids[i - 1])
			err = fail(-EINVAL, "a member is listed twice");
	free(ids);
	return err;
}

/* Even bad options may have a tag, by which to tell the others. */
static uint64_t tag_of(const struct memtug_group_options *options)
{
	return options && options->size >= size_through(struct memtug_group_options, tag) ?
		       options->tag :
		       0;
}

static uint64_t hash_list(struct memtug_peer *const *peers, int count, uint64_t tag)
{
	uint64_t hash = hash_mix(hash_mix(tag, 0), count);

	for (int i = 0; i < count; i++)
		hash = hash_mix(hash, peers[i]->link.address.id);
	return hash;
}

/* Returns -EINVAL, with its text. */
static int refuse_list(struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
		       int count, uint64_t tag)
{
	char reason[ERROR_TEXT_MAX];
	struct coll_context *context;

	memcpy(reason, memtug_last_error(), sizeof(reason));
	if (!group_context_get(endpoint, &context))
		join_report_bad_list(context, peers, count, tag);
	return fail(-EINVAL, "%s", reason);
}

/* Once the list is known to be good, this member's errors are the others' too. */
static int group_prepare(struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
			 int count, const struct memtug_group_options *options, bool oversubscribed,
			 struct memtug_group **result)
{
	struct group_attr attr = { .oversubscribed = oversubscribed };
	int err = check_list(endpoint, peers, count);
	struct memtug_group *group;
	struct coll_context *context;
	uint64_t call, hash;

	if (err == -EINVAL)
		return refuse_list(endpoint, peers, count, tag_of(options));
	if (group_context_get(endpoint, &context))
		return -ENOMEM;
	call = hash_mix(endpoint->host.address.id, ++group_context_of(context)->calls);
	hash = hash_list(peers, count, tag_of(options));
	group = err ? NULL : group_new(context, count, call, &attr);
	if (!group) {
		join_decline(context, peers, count, hash, call);
		return fail_memory();
	}
	group->tag = tag_of(options);
	group->list_hash = hash;
	for (int rank = 0; rank < count; rank++)
		group_add_member(group, rank, peers[rank]);
	err = read_options(group, options) ?: mailbox_listen_for(context, count);
	if (err)
		group_abort(group, err, group->rank);
	*result = group;
	return 0;
}

/* The thread may be cancelled here, so the caller must have nothing left to release. */
static int group_make(struct memtug_group *group, struct memtug_group **result)
{
	if (group_join(group))
		return group_discard(group);
	*result = group;
	return 0;
}

static int group_check_args(const struct memtug_endpoint *endpoint, int count)
{
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	if (count < 1 || count > MEMTUG_RANKS_MAX)
		return fail(-EINVAL, "a group has from 1 to %d members, not %d", MEMTUG_RANKS_MAX,
			    count);
	return 0;
}

int memtug_group_of_peers(struct memtug_endpoint *endpoint, struct memtug_peer *const *peers,
			  int count, const struct memtug_group_options *options,
			  struct memtug_group **result)
{
	struct memtug_group *group = NULL;
	int err;

	if (!endpoint || !peers || !result)
		return fail_null("endpoint, the list or the result pointer");
	guard_endpoint(endpoint, return fail_inherited());
	err = group_check_args(endpoint, count) ?:
		      group_prepare(endpoint, peers, count, options, false, &group);
	return group ? group_make(group, result) : err;
}

/* Ranks that are not members need CPUs too. */
static bool job_is_oversubscribed(const struct memtug_job *job)
{
	struct memtug_rank_info info = { .size = sizeof(info) };

	return !memtug_job_locate(job, job->rank, &info) &&
	       info.local_size > sysconf(_SC_NPROCESSORS_ONLN);
}

/* Ranks that the job does not have are left null. Returns the last error. */
static int find_peers(struct memtug_job *job, const int *ranks, int count,
		      struct memtug_peer **peers)
{
	int err = 0;

	for (int i = 0; i < count; i++) {
		peers[i] = NULL;
		err = memtug_job_peer(job, ranks ? ranks[i] : i, &peers[i]) ?: err;
	}
	return err;
}

static int group_prepare_in_job(struct memtug_job *job, const int *ranks,
				struct memtug_peer **peers, int count,
				const struct memtug_group_options *options,
				struct memtug_group **result)
{
	int err = find_peers(job, ranks, count, peers);

	if (err == -EINVAL)
		return refuse_list(job->endpoint, peers, count, tag_of(options));
	return err   ?:
		       group_prepare(job->endpoint, peers, count, options,
				     job_is_oversubscribed(job), result);
}

int memtug_group_create(struct memtug_job *job, const int *ranks, int count,
			const struct memtug_group_options *options, struct memtug_group **result)
{
	struct memtug_peer *few[LIST_ON_STACK], **peers = few;
	struct memtug_group *group = NULL;
	int err;

	if (!job || !result || (count && !ranks))
		return fail_null("job, the list or the result pointer");
	guard_endpoint(job->endpoint, return fail_inherited());
	count = ranks ? count : job->ranks;
	err = group_check_args(job->endpoint, count);
	if (err)
		return err;
	if (count > LIST_ON_STACK)
		peers = calloc(count, sizeof(struct memtug_peer *));
	if (!peers)
		return fail_memory();
	err = group_prepare_in_job(job, ranks, peers, count, options, &group);
	if (peers != few)
		free(peers);
	return group ? group_make(group, result) : err;
}

static int compare_split_entries(const void *a, const void *b)
{
	const struct split_entry *x = a, *y = b;

	return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : x->rank - y->rank;
}

static int group_create_part(struct memtug_group *parent, struct split_entry *entries, int color,
			     struct memtug_group **result)
{
	struct memtug_group *group;
	int count = 0;

	for (int rank = 0; rank < parent->size; rank++) {
		entries[rank].rank = rank;
		if (entries[rank].color == color)
			entries[count++] = entries[rank];
	}
	qsort(entries, count, sizeof(*entries), compare_split_entries);
	group = group_derive(parent, count,
			     hash_mix(hash_mix(parent->id, ++parent->splits), color));
	if (!group) {
		group_abort_from(parent, parent->ended, -ENOMEM, parent->rank);
		return fail_memory();
	}
	for (int rank = 0; rank < count; rank++)
		group_add_member(group, rank, parent->members[entries[rank].rank].peer);
	if (group_bootstrap_part(group, parent))
		return group_discard(group);
	*result = group;
	return 0;
}

int memtug_group_split(struct memtug_group *group, int color, int key, struct memtug_group **part)
{
	struct split_entry mine = { .color = color, .key = key }, *entries;
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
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
