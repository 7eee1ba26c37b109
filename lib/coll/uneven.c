// SPDX-License-Identifier: BSD-2-Clause
/*
 * Collectives whose blocks differ in length, such as MEMTUG_ALLTOALLV.
 *
 * Each member knows only the blocks that it sends and receives. So such a task starts as a short
 * allreduce, the survey, which finds the longest block and whether every sender and receiver agree.
 * It then runs as its even kind on blocks of that length, and task_block() cuts each down to its own.
 */
#include <stdlib.h>

#include "coll/abort.h"
#include "coll/task.h"
#include "util/hash.h"

/* A block that the overlap check sorts. */
struct placed_block {
	uintptr_t start;
	uint64_t length;
	bool written;
};

static const char *side_name(enum side side)
{
	return side == SIDE_SEND ? "send" : "receive";
}

static struct span *side_blocks(const struct coll_task *task, enum side side)
{
	return task->uneven->blocks + (size_t)side * task->group->size;
}

/* Returns the end of the last block, or an error. With null @offsets each follows the one before. */
static int64_t read_blocks(const struct coll_task *task, enum side side, const uint64_t *counts,
			   const uint64_t *offsets)
{
	struct span *blocks = side_blocks(task, side);
	uint64_t width = task->signature.width, end = 0;

	if (!counts)
		return fail(-EFAULT, "the %s buffer's counts are null", side_name(side));
	for (int rank = 0; rank < task->group->size; rank++) {
		struct span *block = &blocks[rank];

		block->offset = end;
		if (__builtin_mul_overflow(counts[rank], width, &block->length) ||
		    (offsets && block->length &&
		     __builtin_mul_overflow(offsets[rank], width, &block->offset)) ||
		    !range_within(block->offset, block->length, INT64_MAX))
			return fail(-EOVERFLOW, "block %d of the %s buffer ends too far out", rank,
				    side_name(side));
		end = max_u64(end, block->offset + block->length);
	}
	return (int64_t)end;
}

/* A buffer with one block gives it to, or takes it from, every member that has a use for it. */
static int64_t repeat_block(const struct coll_task *task, enum side side, uint64_t count)
{
	struct span block = { 0 };

	if (__builtin_mul_overflow(count, task->signature.width, &block.length) ||
	    block.length > INT64_MAX)
		return fail(-EOVERFLOW, "%ju elements are too many", (uintmax_t)count);
	for (int rank = 0; rank < task->group->size; rank++)
		side_blocks(task, side)[rank] = block;
	return (int64_t)block.length;
}

static int64_t read_send_side(const struct coll_task *task, const struct memtug_collective *args)
{
	if (!task_sends(task, task->group->rank))
		return repeat_block(task, SIDE_SEND, 0);
	if (!task_sends_per_rank(task))
		return repeat_block(task, SIDE_SEND, args->count);
	return read_blocks(task, SIDE_SEND, args->send_counts,
			   task_in(task, KINDS_REDUCING) ? NULL : args->send_offsets);
}

static int64_t read_receive_side(const struct coll_task *task, const struct memtug_collective *args)
{
	int rank = task->group->rank;

	if (!task_receives(task, rank))
		return repeat_block(task, SIDE_RECEIVE, 0);
	if (task_receives_per_rank(task))
		return read_blocks(task, SIDE_RECEIVE, args->receive_counts, args->receive_offsets);
	return repeat_block(task, SIDE_RECEIVE,
			    task_in(task, KINDS_REDUCING) ? args->send_counts[rank] : args->count);
}

int uneven_init(struct coll_task *task, const struct memtug_collective *args)
{
	size_t blocks = (size_t)SIDES * task->group->size;
	int64_t sent, received;

	task->uneven = malloc(sizeof(*task->uneven) + blocks * sizeof(struct span));
	if (!task->uneven)
		return fail(-ENOMEM, "no memory for a collective");
	task->needs_cleanup = true;
	sent = read_send_side(task, args);
	if (sent < 0)
		return (int)sent;
	received = read_receive_side(task, args);
	if (received < 0)
		return (int)received;
	task->extent[SIDE_SEND].length = sent;
	task->extent[SIDE_RECEIVE].length = received;
	return 0;
}

static bool is_ascending(const struct span *blocks, int count)
{
	uint64_t end = 0;

	for (const struct span *block = blocks; block < blocks + count; block++) {
		if (block->length && block->offset < end)
			return false;
		end = max_u64(end, block->offset + block->length);
	}
	return true;
}

static int compare_starts(const void *a, const void *b)
{
	const struct placed_block *x = a, *y = b;

	return (x->start > y->start) - (x->start < y->start);
}

/* A block that is sent from where the same member's is received is in place, and is listed once. */
static size_t list_blocks(const struct coll_task *task, struct placed_block *placed)
{
	size_t count = 0;

	for (int rank = 0; rank < task->group->size; rank++) {
		struct span out = task_block(task, SIDE_SEND, rank);
		struct span in = task_block(task, SIDE_RECEIVE, rank);
		uintptr_t from = (uintptr_t)task->send + out.offset;
		uintptr_t to = (uintptr_t)task->receive + in.offset;
		bool own = rank == task->group->rank;

		in.length *= own || task_receives_per_rank(task);
		out.length *= own || task_sends_per_rank(task);
		if (in.length)
			placed[count++] = (struct placed_block){ to, in.length, true };
		if (out.length && (from != to || out.length != in.length))
			placed[count++] = (struct placed_block){ from, out.length, false };
	}
	return count;
}

static bool written_block_overlaps(struct placed_block *placed, size_t count)
{
	uintptr_t end = 0, written_end = 0;

	qsort(placed, count, sizeof(*placed), compare_starts);
	for (const struct placed_block *block = placed; block < placed + count; block++) {
		if (block->start < (block->written ? end : written_end))
			return true;
		end = max_u64(end, block->start + block->length);
		if (block->written)
			written_end = block->start + block->length;
	}
	return false;
}

int uneven_check_overlap(const struct coll_task *task)
{
	int size = task->group->size;
	struct placed_block *placed;
	bool overlaps;

	if (!task_buffers_meet(task) &&
	    (!task_receives_per_rank(task) || is_ascending(side_blocks(task, SIDE_RECEIVE), size)))
		return 0;
	placed = calloc((size_t)SIDES * size, sizeof(*placed));
	if (!placed)
		return fail(-ENOMEM, "no memory for a collective");
	overlaps = written_block_overlaps(placed, list_blocks(task, placed));
	free(placed);
	if (overlaps)
		return fail(
			-EINVAL,
			"a block to be received overlaps another, but not as for working in place");
	return 0;
}

/* Odd, so that no difference in one block's length can vanish in the sum. */
static uint64_t pair_weight(uint64_t pair)
{
	return hash_mix(hash_mix(pair, 0), 0) | 1;
}

static void survey_add(struct length_survey *survey, uint64_t pair, uint64_t surplus)
{
	survey->surplus += surplus;
	survey->by_pair += surplus * pair;
	survey->by_weight += surplus * pair_weight(pair);
}

static struct length_survey survey_own_blocks(const struct coll_task *task)
{
	uint64_t me = task->group->rank, size = task->group->size;
	struct length_survey survey = { 0 };

	for (int rank = 0; rank < task->group->size; rank++) {
		uint64_t sent = task_block(task, SIDE_SEND, rank).length;

		survey.longest = max_u64(survey.longest, sent);
		if (task_receives(task, rank))
			survey_add(&survey, me * size + rank, sent);
		if (task_sends(task, rank))
			survey_add(&survey, rank * size + me,
				   -task_block(task, SIDE_RECEIVE, rank).length);
	}
	return survey;
}

static void survey_combine(void *left, const void *right, uint64_t count, void *arg)
{
	struct length_survey *sum = left;
	const struct length_survey *more = right;

	sum->longest = max_u64(sum->longest, more->longest);
	sum->surplus += more->surplus;
	sum->by_pair += more->by_pair;
	sum->by_weight += more->by_weight;
}

void uneven_begin_survey(struct coll_task *task)
{
	struct uneven *uneven = task->uneven;

	uneven->survey = survey_own_blocks(task);
	uneven->signature = task->signature;
	uneven->combine = task->combine;
	task->signature.kind = MEMTUG_ALLREDUCE;
	task->signature.count = 1;
	task->signature.type = MEMTUG_OPAQUE;
	task->signature.width = sizeof(uneven->survey);
	task->signature.reduction = MEMTUG_USER;
	task->signature.purpose = PURPOSE_SURVEY;
	task->send = task->receive = (char *)&uneven->survey;
	task->block = task->total = sizeof(uneven->survey);
	task->combine = survey_combine;
}

/* If just one block is at fault, the sums say which. */
static int fail_survey(const struct memtug_group *group, const struct length_survey *survey)
{
	int64_t surplus = (int64_t)survey->surplus;
	uint64_t size = group->size, pair = UINT64_MAX;
	uint64_t amount = surplus < 0 ? -survey->surplus : survey->surplus;

	if (amount)
		pair = (surplus < 0 ? -survey->by_pair : survey->by_pair) / amount;
	if (pair >= size * size || survey->by_weight != survey->surplus * pair_weight(pair))
		return fail(-EBADE, "members disagree on the lengths of several blocks");
	return fail(-EBADE, "member %ju sends %ju bytes %s than member %ju expects of it",
		    (uintmax_t)(pair / size), (uintmax_t)amount, surplus < 0 ? "fewer" : "more",
		    (uintmax_t)(pair % size));
}

/* The result has come from other members, and the algorithms' bounds rest on these two facts. */
static bool survey_is_plausible(const struct coll_task *task)
{
	const struct uneven *uneven = task->uneven;
	int me = task->group->rank;

	for (size_t i = 0; i < (size_t)SIDES * task->group->size; i++)
		if (uneven->blocks[i].length > uneven->survey.longest)
			return false;
	return !task_sends(task, me) || !task_receives(task, me) ||
	       task_block(task, SIDE_SEND, me).length == task_block(task, SIDE_RECEIVE, me).length;
}

int uneven_end_survey(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	const struct uneven *uneven = task->uneven;
	const struct length_survey *survey = &uneven->survey;

	task->signature = uneven->signature;
	task->combine = uneven->combine;
	task->send = task->extent[SIDE_SEND].start;
	task->receive = (char *)task->extent[SIDE_RECEIVE].start;
	if (survey->surplus || survey->by_weight)
		return group_abort(group, fail_survey(group, survey), group->rank);
	if (survey->longest > INT64_MAX || !survey_is_plausible(task))
		return group_abort(group,
				   fail(-EPROTO, "a member has misreported the blocks' lengths"),
				   -1);
	task->signature.count = survey->longest / task->signature.width;
	task->block = task->signature.count * task->signature.width;
	task->total = task_in(task, KINDS_REDUCING) ? task->extent[SIDE_SEND].length : task->block;
	return 0;
}
