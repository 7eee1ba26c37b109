// SPDX-License-Identifier: BSD-2-Clause
/* The public calls for collectives. */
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

static int coll_run_blocking(struct memtug_group *group, enum coll_purpose purpose,
			     const struct memtug_collective *args)
{
	struct coll_task task;
	int err;

	if (unlikely(!group))
		return fail_null("group");
	guard_endpoint(group->endpoint, return fail_inherited());
	if (unlikely(endpoint_in_callback(group->endpoint)))
		return fail_in_callback();
	err = task_init(&task, group, args);
	if (unlikely(err))
		return group_fail_start(group, err);
	task.signature.purpose = purpose;
	return task_run(&task);
}

static int coll_run_bytes(struct memtug_group *group, enum memtug_collective_kind kind,
			  const void *send, void *receive, uint64_t length, int root)
{
	struct memtug_collective args = {
		.kind = kind, .send = send, .receive = receive, .count = length, .root = root
	};

	return coll_run_blocking(group, PURPOSE_USER, &args);
}

static int coll_run_reduction(struct memtug_group *group, enum memtug_collective_kind kind,
			      const void *send, void *receive, uint64_t count, int type,
			      int reduction, int root)
{
	struct memtug_collective args = {
		.kind = kind,
		.send = send,
		.receive = receive,
		.count = count,
		.type = type,
		.reduction = reduction,
		.root = root,
	};

	return coll_run_blocking(group, PURPOSE_USER, &args);
}

int coll_internal_allgather(struct memtug_group *group, enum coll_purpose purpose, const void *mine,
			    void *all, uint64_t length)
{
	struct memtug_collective args = {
		.kind = MEMTUG_ALLGATHER, .send = mine, .receive = all, .count = length
	};

	return coll_run_blocking(group, purpose, &args);
}

/* The fast path has checked the arguments. */
static noinline int fastpath_fall_back(struct memtug_group *group, struct signature signature,
				       const void *send, void *receive)
{
	struct memtug_collective args = {
		.kind = signature.kind,
		.send = send,
		.receive = receive,
		.count = signature.count,
		.type = signature.type,
		.reduction = signature.reduction,
		.root = signature.root,
	};
	struct coll_task task;

	task_init(&task, group, &args);
	return task_resume(&task);
}

int memtug_barrier(struct memtug_group *group)
{
	struct signature signature = { .kind = MEMTUG_BARRIER };

	if (!fastpath_usable(group))
		return coll_run_bytes(group, MEMTUG_BARRIER, NULL, NULL, 0, 0);
	signature.history = group->history;
	fastpath_begin(group, signature, NULL, 0);
	if (unlikely(!fastpath_wait(group, signature)))
		return fastpath_fall_back(group, signature, NULL, NULL);
	return fastpath_end(group);
}

int memtug_broadcast(struct memtug_group *group, void *buffer, uint64_t length, int root)
{
	struct signature signature = { length, root, .width = 1, .kind = MEMTUG_BROADCAST };
	bool complete;

	if (!fastpath_usable(group) || !fastpath_buffer_fits(buffer, length) || root < 0 ||
	    root >= group->size)
		return coll_run_bytes(group, MEMTUG_BROADCAST, buffer, buffer, length, root);
	signature.history = group->history;
	fastpath_begin(group, signature, buffer, root == group->rank ? length : 0);
	complete = round_may_be_eager(group, group->round) ?
			   fastpath_wait_for_root(group, signature) :
			   fastpath_wait(group, signature);
	if (unlikely(!complete))
		return fastpath_fall_back(group, signature, buffer, buffer);
	if (root != group->rank)
		copy_short(buffer, flag_payload(group, root), length);
	return fastpath_end(group);
}

int memtug_reduce(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		  int type, int reduction, int root)
{
	return coll_run_reduction(group, MEMTUG_REDUCE, send, receive, count, type, reduction,
				  root);
}

/* The length of an allreduce that is valid and fits in an arrival flag, or 0. */
static force_inline uint64_t fastpath_length(const char *send, const char *receive, uint64_t count,
					     unsigned int type, unsigned int reduction)
{
	uint64_t length;

	if (count > FLAG_PAYLOAD || !reduction_is_builtin(reduction, type))
		return 0;
	length = count * type_width(type);
	if (!fastpath_buffer_fits(send, length) || !fastpath_buffer_fits(receive, length))
		return 0;
	return send == receive || send + length <= receive || receive + length <= send ? length : 0;
}

int memtug_allreduce(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		     int type, int reduction)
{
	uint64_t length = fastpath_length(send, receive, count, type, reduction);
	struct signature signature;
	struct reduce_args reduce;

	if (!length || !fastpath_usable(group))
		return coll_run_reduction(group, MEMTUG_ALLREDUCE, send, receive, count, type,
					  reduction, 0);
	signature = (struct signature){
		.count = count,
		.history = group->history,
		.width = type_width(type),
		.kind = MEMTUG_ALLREDUCE,
		.type = type,
		.reduction = reduction,
	};
	fastpath_begin(group, signature, send, length);
	/* While the flags travel. */
	for (int local_rank = 0; local_rank < group->size; local_rank++)
		group->inputs[local_rank] = local_rank == group->local_rank ?
						    send :
						    flag_payload(group, local_rank);
	reduce = (struct reduce_args){
		.out = receive,
		.in = group->inputs,
		.inputs = group->size,
		.count = count,
		.from = type,
		.to = type,
		.reduction = reduction,
	};
	if (unlikely(!fastpath_wait(group, signature)))
		return fastpath_fall_back(group, signature, send, receive);
	reduce_run(group->context->kernels, &reduce);
	return fastpath_end(group);
}

int memtug_reduce_scatter(struct memtug_group *group, const void *send, void *receive,
			  uint64_t count, int type, int reduction)
{
	return coll_run_reduction(group, MEMTUG_REDUCE_SCATTER, send, receive, count, type,
				  reduction, 0);
}

int memtug_gather(struct memtug_group *group, const void *send, void *receive, uint64_t length,
		  int root)
{
	return coll_run_bytes(group, MEMTUG_GATHER, send, receive, length, root);
}

int memtug_allgather(struct memtug_group *group, const void *send, void *receive, uint64_t length)
{
	return coll_run_bytes(group, MEMTUG_ALLGATHER, send, receive, length, 0);
}

int memtug_scatter(struct memtug_group *group, const void *send, void *receive, uint64_t length,
		   int root)
{
	return coll_run_bytes(group, MEMTUG_SCATTER, send, receive, length, root);
}

int memtug_alltoall(struct memtug_group *group, const void *send, void *receive, uint64_t length)
{
	return coll_run_bytes(group, MEMTUG_ALLTOALL, send, receive, length, 0);
}

int memtug_scan(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		int type, int reduction)
{
	return coll_run_reduction(group, MEMTUG_SCAN, send, receive, count, type, reduction, 0);
}

int memtug_exscan(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		  int type, int reduction)
{
	return coll_run_reduction(group, MEMTUG_EXSCAN, send, receive, count, type, reduction, 0);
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

	return coll_run_blocking(group, PURPOSE_USER, &args);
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

	return coll_run_blocking(group, PURPOSE_USER, &args);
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

	return coll_run_blocking(group, PURPOSE_USER, &args);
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

	return coll_run_blocking(group, PURPOSE_USER, &args);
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
	return err ? group_fail_start(group, err) : coll_run_blocking(group, PURPOSE_USER, &args);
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
		err = task_init(&task, group, &args);
	if (!err)
		err = task_start(&task, op, request);
	return err ? group_fail_start(group, err) : 0;
}
