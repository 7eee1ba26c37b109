/* SPDX-License-Identifier: BSD-2-Clause */
/* Checking the arguments of a collective. It is inline so that the fast paths fold most of it. */
#ifndef COLL_ARGS_H
#define COLL_ARGS_H

#include "coll/task.h"

/* signature.c */
void describe_bad_reduction(unsigned int reduction, unsigned int type);

static force_inline struct memtug_collective even_args(unsigned int kind, const void *send,
						       void *receive, uint64_t count, int type,
						       int reduction, int root)
{
	return (struct memtug_collective){
		.kind = kind,
		.send = send,
		.receive = receive,
		.count = count,
		.type = type,
		.reduction = reduction,
		.root = root,
	};
}

static force_inline int read_reduction(struct coll_task *task, const struct memtug_collective *args)
{
	if (args->reduction == MEMTUG_USER && !args->combine)
		return fail_null("user's function");
	if (args->reduction != MEMTUG_USER && !reduction_is_builtin(args->reduction, args->type)) {
		describe_bad_reduction(args->reduction, args->type);
		return -EINVAL;
	}
	task->signature.reduction = args->reduction;
	task->combine = args->combine;
	task->combine_arg = args->combine_arg;
	return 0;
}

static force_inline int read_datatype(struct coll_task *task, const struct memtug_collective *args)
{
	struct signature *signature = &task->signature;
	int size = task->group->size;
	uint32_t width;

	if (args->type > MEMTUG_FLOAT8_E5M2)
		return fail(-EINVAL, "type %d is unknown", (int)args->type);
	signature->type = args->type;
	width = args->type == MEMTUG_OPAQUE ? args->width : type_width(args->type);
	if (!width || width > MEMTUG_WIDTH_MAX)
		return fail(-EINVAL, "an element's width is from 1 to %u, not %u", MEMTUG_WIDTH_MAX,
			    width);
	signature->width = width;
	signature->root = task_in(task, KINDS_ROOTED) ? args->root : 0;
	if (signature->root < 0 || signature->root >= size)
		return fail(-EINVAL, "root %d is not among the %d members", signature->root, size);
	return task_in(task, KINDS_REDUCING) ? read_reduction(task, args) : 0;
}

static force_inline int check_buffer(struct range buffer, const char *name)
{
	if (buffer.length && !buffer.start)
		return fail(-EFAULT, "the %s buffer is null", name);
	if (buffer.length > UINTPTR_MAX - (uintptr_t)buffer.start)
		return fail(-EOVERFLOW, "the %s buffer wraps around", name);
	return 0;
}

static force_inline int task_check_buffers(const struct coll_task *task)
{
	return check_buffer(task->extent[SIDE_SEND], "send") ?:
		       check_buffer(task->extent[SIDE_RECEIVE], "receive");
}

/* In place, buffers of one length are the same, and a lone block is the member's own of the other. */
static force_inline int check_overlap(const struct coll_task *task)
{
	uintptr_t send = (uintptr_t)task->send, receive = (uintptr_t)task->receive;
	uint64_t sent = task->extent[SIDE_SEND].length,
		 received = task->extent[SIDE_RECEIVE].length;
	uint64_t own = task->group->rank * task->block;

	if (!task_buffers_meet(task) ||
	    send + (sent > received ? own : 0) == receive + (received > sent ? own : 0))
		return 0;
	return fail(-EINVAL, "the buffers overlap, but not as for working in place");
}

static force_inline int task_init_blocks(struct coll_task *task, uint64_t count)
{
	const struct memtug_group *group = task->group;
	uint64_t all;

	if (__builtin_mul_overflow(count, task->signature.width, &task->block) ||
	    __builtin_mul_overflow(task->block, (uint64_t)group->size, &all) || all > INT64_MAX)
		return fail(-EOVERFLOW, "%ju elements are too many", (uintmax_t)count);
	task->signature.count = count;
	task->total = task_is(task, MEMTUG_REDUCE_SCATTER) ? all : task->block;
	if (task_sends(task, group->rank))
		task->extent[SIDE_SEND].length = task_sends_per_rank(task) ? all : task->block;
	if (task_receives(task, group->rank))
		task->extent[SIDE_RECEIVE].length = task_receives_per_rank(task) ? all :
										   task->block;
	return task_check_buffers(task) ?: check_overlap(task);
}

/* Fills in all of a new task but its blocks. @kind is the even one of @args. */
static force_inline int task_init(struct coll_task *task, struct memtug_group *group,
				  unsigned int kind, const struct memtug_collective *args)
{
	/* Member by member, since clearing it all would take a tenth of a barrier's time. */
	task->signature = (struct signature){ .kind = kind };
	task->group = group;
	task->send = args->send;
	task->receive = args->receive;
	task->extent[SIDE_SEND] = (struct range){ args->send, 0 };
	task->extent[SIDE_RECEIVE] = (struct range){ args->receive, 0 };
	task->uneven = NULL;
	task->block = 0;
	task->total = 0;
	task->phase = PHASE_NEW;
	task->tree = group->tree;
	task->eager = false;
	task->may_map = false;
	task->may_spin = false;
	task->needs_cleanup = false;
	task->mapped = false;
	task->cannot_map = false;
	task->exported[SIDE_SEND] = NULL;
	task->exported[SIDE_RECEIVE] = NULL;
	task->gathered = NULL;
	task->deadline = 0;
	task->request = NULL;
	return kind == MEMTUG_BARRIER ? 0 : read_datatype(task, args);
}

#endif
