// SPDX-License-Identifier: BSD-2-Clause
/* The public calls for collectives, but for those whose fast path is with its algorithm. */
#include <stdlib.h>

#include "coll/fastpath.h"
#include "coll/abort.h"
#include "util/abi.h"

void group_abort_unstarted(struct memtug_group *group, int err)
{
	char text[ERROR_TEXT_MAX];

	/* The group may have been aborted before, but the caller should hear of its own mistake. */
	memcpy(text, memtug_last_error(), sizeof(text));
	group_abort_from(group, group->started + 1, err, group->rank);
	error_set(0, "%s", text);
}

static noinline int init_uneven_blocks(struct coll_task *task, const struct memtug_collective *args)
{
	int err = uneven_init(task, args) ?: task_check_buffers(task) ?: uneven_check_overlap(task);

	task->signature.uneven = args->kind;
	if (err)
		free(task->uneven);
	return err;
}

/* If this succeeds, the task must run or start. */
static noinline int init_task(struct coll_task *task, struct memtug_group *group,
			      const struct memtug_collective *args)
{
	int err;

	if (args->kind > MEMTUG_ALLTOALLV)
		return fail(-EINVAL, "collective %u is unknown", args->kind);
	err = task_init(task, group, kind_even(args->kind), args);
	if (err || args->kind == MEMTUG_BARRIER)
		return err;
	return args->kind < EVEN_KINDS ? task_init_blocks(task, args->count) :
					 init_uneven_blocks(task, args);
}

static int run_for_purpose(struct memtug_group *group, enum coll_purpose purpose,
			   const struct memtug_collective *args)
{
	struct coll_task task;
	int err;

	if (unlikely(!group))
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
	if (unlikely(endpoint_in_callback(group->endpoint)))
		return fail_in_callback();
	err = init_task(&task, group, args);
	if (unlikely(err))
		return group_fail_start(group, err);
	task.signature.purpose = purpose;
	return task_run(&task);
}

int coll_run_blocking(struct memtug_group *group, unsigned int kind, const void *send,
		      void *receive, uint64_t count, int type, int reduction, int root)
{
	struct memtug_collective args = even_args(kind, send, receive, count, type, reduction,
						  root);

	return run_for_purpose(group, PURPOSE_USER, &args);
}

/* The fast path has checked the arguments. */
int coll_resume(struct memtug_group *group, unsigned int kind, const void *send, void *receive,
		uint64_t count, int type, int reduction, int root)
{
	struct memtug_collective args = even_args(kind, send, receive, count, type, reduction,
						  root);
	struct coll_task task;

	return init_task(&task, group, &args) ?: task_resume(&task);
}

int coll_internal_allgather(struct memtug_group *group, enum coll_purpose purpose, const void *mine,
			    void *all, uint64_t length)
{
	struct memtug_collective args = {
		.kind = MEMTUG_ALLGATHER, .send = mine, .receive = all, .count = length
	};

	return run_for_purpose(group, purpose, &args);
}

int memtug_barrier(struct memtug_group *group)
{
	struct coll_task task;

	if (!fastpath_init(&task, group, MEMTUG_BARRIER, NULL, NULL, 0, 0, 0, 0) ||
	    !fastpath_begin(&task))
		return coll_run_blocking(group, MEMTUG_BARRIER, NULL, NULL, 0, 0, 0, 0);
	if (!fastpath_sync(&task))
		return coll_resume(group, MEMTUG_BARRIER, NULL, NULL, 0, 0, 0, 0);
	return fastpath_end(&task);
}

int memtug_reduce_scatterv(struct memtug_group *group, const void *send, void *receive,
			   const uint64_t *counts, int type, int reduction)
{
	struct memtug_collective args = {
		.kind = MEMTUG_REDUCE_SCATTERV,
		.send = send,
		.receive = receive,
		.type = type,
		.reduction = reduction,
		.send_counts = counts,
	};

	return run_for_purpose(group, PURPOSE_USER, &args);
}

static int coll_run_gatherv(struct memtug_group *group, enum memtug_collective_kind kind,
			    const void *send, uint64_t length, void *receive,
			    const uint64_t *lengths, const uint64_t *offsets, int root)
{
	struct memtug_collective args = {
		.kind = kind,
		.send = send,
		.receive = receive,
		.count = length,
		.root = root,
		.receive_counts = lengths,
		.receive_offsets = offsets,
	};

	return run_for_purpose(group, PURPOSE_USER, &args);
}

int memtug_gatherv(struct memtug_group *group, const void *send, uint64_t length, void *receive,
		   const uint64_t *lengths, const uint64_t *offsets, int root)
{
	return coll_run_gatherv(group, MEMTUG_GATHERV, send, length, receive, lengths, offsets,
				root);
}

int memtug_allgatherv(struct memtug_group *group, const void *send, uint64_t length, void *receive,
		      const uint64_t *lengths, const uint64_t *offsets)
{
	return coll_run_gatherv(group, MEMTUG_ALLGATHERV, send, length, receive, lengths, offsets,
				0);
}

int memtug_scatterv(struct memtug_group *group, const void *send, const uint64_t *lengths,
		    const uint64_t *offsets, void *receive, uint64_t length, int root)
{
	struct memtug_collective args = {
		.kind = MEMTUG_SCATTERV,
		.send = send,
		.receive = receive,
		.count = length,
		.root = root,
		.send_counts = lengths,
		.send_offsets = offsets,
	};

	return run_for_purpose(group, PURPOSE_USER, &args);
}

int memtug_alltoallv(struct memtug_group *group, const void *send, const uint64_t *send_lengths,
		     const uint64_t *send_offsets, void *receive, const uint64_t *receive_lengths,
		     const uint64_t *receive_offsets)
{
	struct memtug_collective args = {
		.kind = MEMTUG_ALLTOALLV,
		.send = send,
		.receive = receive,
		.send_counts = send_lengths,
		.send_offsets = send_offsets,
		.receive_counts = receive_lengths,
		.receive_offsets = receive_offsets,
	};

	return run_for_purpose(group, PURPOSE_USER, &args);
}

static int read_args(struct memtug_collective *args, const struct memtug_collective *collective)
{
	if (!collective)
		return fail_null("collective");
	return abi_read(args, sizeof(*args), collective,
			size_through(struct memtug_collective, combine_arg));
}

int memtug_collective_run(struct memtug_group *group, const struct memtug_collective *collective)
{
	struct memtug_collective args;
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
	err = read_args(&args, collective);
	return err ? group_fail_start(group, err) : run_for_purpose(group, PURPOSE_USER, &args);
}

int memtug_collective_start(struct memtug_group *group, const struct memtug_collective *collective,
			    const struct memtug_op *op, struct memtug_request **request)
{
	struct memtug_collective args;
	struct coll_task task;
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
	if (group->abort_number <= group->started + 1)
		return group_error(group);
	err = read_args(&args, collective);
	if (!err)
		err = init_task(&task, group, &args);
	if (!err)
		err = task_start(&task, op, request);
	return err ? group_fail_start(group, err) : 0;
}
