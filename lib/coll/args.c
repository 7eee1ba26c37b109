// SPDX-License-Identifier: BSD-2-Clause
/* Checking the arguments of a collective, and putting them into words. */
#include <stdio.h>
#include <stdlib.h>

#include "coll/task.h"

static const char *const kind_names[] = {
	"barrier",   "broadcast",  "reduce",	 "allreduce",	"reduce-scatter", "gather",
	"allgather", "scatter",	   "all-to-all", "scan",	"exclusive scan", "reduce-scatterv",
	"gatherv",   "allgatherv", "scatterv",	 "all-to-allv",
};
static const char *const type_names[] = {
	"uint8", "int8",   "uint16", "int16",	 "uint32", "int32",	  "uint64",	 "int64",
	"float", "double", "half",   "bfloat16", "opaque", "float8_e4m3", "float8_e5m2",
};
static const char *const reduction_names[] = {
	"sum", "product", "min", "max", "and", "or", "xor", "a user's function", "average",
};
static const char *const purpose_names[] = {
	[PURPOSE_SPLIT] = "a split or a duplication",
	[PURPOSE_SEGMENT] = "the making of a segment",
	[PURPOSE_SHARE] = "the sharing of a segment",
};

#define NAME(names, index) ((index) < ARRAY_SIZE(names) ? (names)[index] : "nonsense")

void signature_describe(const struct signature *signature, char text[SIGNATURE_TEXT_MAX])
{
	unsigned int kind = signature->uneven ?: signature->kind;
	bool reduces = kind_in(signature->kind, KINDS_REDUCING);
	char count[24] = "", width[24] = "", root[24] = "";

	if (kind_in(kind_even(kind), KINDS_ROOTED))
		snprintf(root, sizeof(root), ", root %d", signature->root);
	if (signature->purpose == PURPOSE_SURVEY ||
	    (!signature->purpose && kind == MEMTUG_BARRIER)) {
		snprintf(text, SIGNATURE_TEXT_MAX, "%s%s", NAME(kind_names, kind), root);
		return;
	}
	if (signature->purpose) {
		snprintf(text, SIGNATURE_TEXT_MAX, "%s", NAME(purpose_names, signature->purpose));
		return;
	}
	if (!signature->uneven)
		snprintf(count, sizeof(count), "%ju ", (uintmax_t)signature->count);
	if (signature->type == MEMTUG_OPAQUE)
		snprintf(width, sizeof(width), "[%u]", signature->width);
	snprintf(text, SIGNATURE_TEXT_MAX, "%s(%s%s%s%s%s%s)", NAME(kind_names, kind), count,
		 NAME(type_names, signature->type), width, reduces ? ", " : "",
		 reduces ? NAME(reduction_names, signature->reduction) : "", root);
}

static force_inline int read_reduction(struct coll_task *task, const struct memtug_collective *args)
{
	if (args->reduction >= ARRAY_SIZE(reduction_names))
		return fail(-EINVAL, "reduction %d is unknown", (int)args->reduction);
	if (args->reduction == MEMTUG_USER && !args->combine)
		return fail_null("user's function");
	if (args->reduction != MEMTUG_USER && !reduction_is_builtin(args->reduction, args->type))
		return fail(-EINVAL, "%s does not apply to %s", reduction_names[args->reduction],
			    type_names[args->type]);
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

	if (args->type >= ARRAY_SIZE(type_names))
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

static force_inline int check_buffers(const struct coll_task *task)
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

static force_inline int read_buffers(struct coll_task *task, uint64_t count)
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
	return check_buffers(task) ?: check_overlap(task);
}

static noinline int read_uneven_buffers(struct coll_task *task,
					const struct memtug_collective *args)
{
	int err = uneven_init(task, args) ?: check_buffers(task) ?: uneven_check_overlap(task);

	task->signature.uneven = args->kind;
	if (err)
		free(task->uneven);
	return err;
}

int task_init(struct coll_task *task, struct memtug_group *group,
	      const struct memtug_collective *args)
{
	int err;

	if (args->kind >= ARRAY_SIZE(kind_names))
		return fail(-EINVAL, "collective %u is unknown", args->kind);
	/* Member by member, since clearing it all would take a tenth of a barrier's time. */
	task->signature = (struct signature){ .kind = kind_even(args->kind) };
	task->group = group;
	task->send = args->send;
	task->receive = args->receive;
	task->extent[SIDE_SEND] = (struct range){ args->send, 0 };
	task->extent[SIDE_RECEIVE] = (struct range){ args->receive, 0 };
	task->uneven = NULL;
	task->block = 0;
	task->total = 0;
	task->phase = PHASE_NEW;
	task->eager = false;
	task->may_map = false;
	task->may_spin = false;
	task->needs_cleanup = false;
	task->mapped = false;
	task->cannot_map = false;
	task->non_temporal = false;
	task->timed_from = 0;
	memset(task->exported, 0, sizeof(task->exported));
	task->gathered = NULL;
	task->deadline = 0;
	task->request = NULL;
	if (args->kind == MEMTUG_BARRIER)
		return 0;
	err = read_datatype(task, args);
	if (err)
		return err;
	return args->kind < EVEN_KINDS ? read_buffers(task, args->count) :
					 read_uneven_buffers(task, args);
}
