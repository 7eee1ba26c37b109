// SPDX-License-Identifier: BSD-2-Clause
/*
 * A group's queue of tasks: starting them, waiting for them and completing them.
 *
 * A blocking collective's task lives on its caller's stack. It first runs by itself, polling
 * nothing but arrival flags, since the others are usually a cache miss away. Only if that takes
 * long does it join the queue, and leave the rest to the endpoint's progress and sleep.
 */
#include <stdlib.h>

#include "core/request.h"
#include "coll/staging.h"
#include "coll/p2p.h"
#include "coll/abort.h"

static struct coll_task *queue_head(const struct memtug_group *group)
{
	return container_of(group->tasks.next, struct coll_task, node);
}

static noinline void task_cleanup(struct coll_task *task, int status)
{
	task->group->mapped += !status && task->mapped;
	zcopy_release(task);
	free(task->gathered);
	free(task->uneven);
}

static force_inline void task_retire(struct coll_task *task, int status)
{
	struct memtug_group *group = task->group;

	group->ended++;
	if (likely(!status))
		group_count_success(group);
	else
		p2p_close(group);
	if (task->needs_cleanup)
		task_cleanup(task, status);
}

static void task_complete(struct coll_task *task, int status)
{
	struct memtug_request *request = task->request;

	list_remove(&task->node);
	task_retire(task, status);
	task->status = status;
	task->group->endpoint->events++;
	if (request) {
		request_end(request, status);
		free(task);
	}
}

static int task_check_timeout(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	int timeout_ms = group->attr.timeout_ms;
	uint64_t now;

	if (timeout_ms == MEMTUG_FOREVER)
		return 0;
	now = clock_now();
	if (!task->deadline)
		task->deadline = now + timeout_ms * NS_PER_MS;
	if (now < task->deadline)
		return 0;
	return group_abort_wait(group, -ETIMEDOUT, task_awaited_rank(task));
}

bool tasks_progress(struct memtug_group *group)
{
	struct coll_task *task = queue_head(group);
	enum round_phase phase = task->phase;
	int result = task_step(task);

	if (result == -EINPROGRESS)
		result = group_check(group) ?: task_check_timeout(task) ?: -EINPROGRESS;
	if (result == -EINPROGRESS)
		return task->phase != phase;
	if (result != TASK_MORE)
		task_complete(task, result);
	return true;
}

uint64_t tasks_deadline(const struct memtug_group *group)
{
	return queue_head(group)->deadline ?: UINT64_MAX;
}

int tasks_awaited_rank(const struct memtug_group *group)
{
	if (list_empty(&group->tasks) || queue_head(group)->phase <= PHASE_COPY_IN)
		return -1;
	return task_awaited_rank(queue_head(group));
}

void tasks_fail(struct memtug_group *group)
{
	list_for_each(node, &group->tasks)
		task_complete(container_of(node, struct coll_task, node), group->fault.error);
}

void tasks_cancel(struct memtug_group *group)
{
	list_for_each(node, &group->tasks) {
		struct coll_task *task = container_of(node, struct coll_task, node);
		bool waited_for = !task->request;

		task_complete(task, -ECANCELED);
		if (waited_for)
			task->group = NULL;
	}
}

static bool task_uses_memory(const struct coll_task *task, struct range range)
{
	const struct range *send = &task->extent[SIDE_SEND], *receive = &task->extent[SIDE_RECEIVE];

	return range_meets(range, send->start, send->length) ||
	       range_meets(range, receive->start, receive->length);
}

bool tasks_use_memory(const struct memtug_group *group, struct range range)
{
	list_for_each(node, &group->tasks)
		if (task_uses_memory(container_of(node, struct coll_task, node), range))
			return true;
	return false;
}

static void task_enqueue(struct coll_task *task)
{
	task->status = -EINPROGRESS;
	list_init(&task->node);
	list_append(&task->group->tasks, &task->node);
	group_set_busy(task->group);
}

static bool task_is_complete(const void *task)
{
	return ((const struct coll_task *)task)->status != -EINPROGRESS;
}

/* One member cannot leave a collective for later, so a wait that is interrupted aborts the group. */
static int task_end_wait(const struct coll_task *task, int err)
{
	struct memtug_group *group = task->group;

	if (!task->group)
		return fail(task->status, "the group was destroyed before the collective ended");
	group->blocked_since = 0;
	if (!task_is_complete(task)) {
		group_abort_wait(group, err, tasks_awaited_rank(group));
		tasks_fail(group);
	}
	return task->status ? fail(task->status, "%s", group->reason) : 0;
}

static void task_wait_cancelled(const void *task)
{
	task_end_wait(task, -EINTR);
}

/* A call that makes a group or a segment has more to take back, so it is no cancellation point. */
static noinline int task_wait(struct coll_task *task)
{
	bool users_own = task->signature.purpose == PURPOSE_USER;

	task->may_spin = false;
	task_enqueue(task);
	task->group->blocked_since = clock_coarse();
	return task_end_wait(task,
			     group_wait_cancellable(task->group, MEMTUG_FOREVER, task_is_complete,
						    users_own ? task_wait_cancelled : NULL, task));
}

int task_run(struct coll_task *task)
{
	struct memtug_group *group = task->group;
	int result;

	if (group->started++ != group->ended)
		return task_wait(task);
	task->may_spin = true;
	do
		result = task_step(task);
	while (result == TASK_MORE);
	if (result == -EINPROGRESS)
		return task_wait(task);
	task_retire(task, result);
	if (likely(!result))
		prefetch_next_staging(task);
	return result;
}

int task_resume(struct coll_task *task)
{
	task->group->started++;
	task_skip_copy_in(task);
	return task_wait(task);
}

static void release_nothing(struct memtug_request *request)
{
}

/* One member cannot cancel a collective for all. */
static const struct request_type collective_type = { .release = release_nothing };

static int task_start_copy(const struct coll_task *model, const struct memtug_op *op,
			   struct memtug_request **request)
{
	struct memtug_group *group = model->group;
	struct op_ctx ctx;
	struct coll_task *task;
	int err = op_begin(&ctx, group->endpoint, op, request);

	if (!err && !ctx.request && !ctx.counter)
		err = fail(-EINVAL, "a collective needs a request, a counter or a callback");
	if (!err)
		err = op_need_request(&ctx, group->endpoint);
	if (err)
		return err;
	task = malloc(sizeof(*task));
	if (!task)
		return op_fail(&ctx, fail(-ENOMEM, "no memory for a collective"));
	*task = *model;
	task->request = ctx.request;
	op_start(&ctx, NULL, &collective_type);
	task_enqueue(task);
	/* The others need not wait for this member's next progress call to get its first part. */
	if (group->started++ == group->ended)
		tasks_progress(group);
	return 0;
}

int task_start(const struct coll_task *model, const struct memtug_op *op,
	       struct memtug_request **request)
{
	int err = task_start_copy(model, op, request);

	if (err)
		free(model->uneven);
	return err;
}
