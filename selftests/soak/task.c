// SPDX-License-Identifier: GPL-2.0
/* The list of tasks. Only the main thread uses it; a callback stores one word. */
#include <stdlib.h>

#include "rank.h"

#define TASKS_MANY 200

static struct task *first, **last = &first;
static unsigned int count;

static void report(int status, void *arg)
{
	struct task *task = arg;

	if (__atomic_exchange_n(&task->reported, status, __ATOMIC_SEQ_CST) != -EINPROGRESS)
		FAULT("an operation has ended twice");
}

struct task *task_new(const char *what, uint32_t other, task_end_fn *end)
{
	struct task *task = malloc(sizeof(*task));

	CHECK(task);
	*task = (struct task){
		.what = what,
		.end = end,
		.other = other,
		.checkpoint = self.checkpoint,
		.op = { .size = sizeof(task->op), .arg = task, .envelope = &task->envelope },
		.envelope.size = sizeof(task->envelope),
		.reported = -EINPROGRESS,
	};
	if (one_in(4))
		task->op.done = report;
	else if (one_in(4))
		MUST(memtug_counter_create(self.endpoint, &task->op.counter));
	else
		task->handle = &task->request;
	return task;
}

void task_use_request(struct task *task)
{
	memtug_counter_destroy(task->op.counter);
	task->op.counter = NULL;
	task->op.done = NULL;
	task->handle = &task->request;
}

static int task_status(const struct task *task)
{
	uint64_t ended;
	int status;

	if (task->op.done)
		return LOAD(task->reported);
	if (!task->op.counter)
		return memtug_request_status(task->request);
	status = memtug_counter_read(task->op.counter, &ended, NULL);
	if (ended > 1)
		FAULT("a %s has ended twice", task->what);
	return ended ? status : -EINPROGRESS;
}

static void task_free(struct task *task)
{
	memtug_request_free(task->request);
	memtug_counter_destroy(task->op.counter);
	buffer_free(&task->out);
	buffer_free(&task->in);
	free(task);
}

static void task_end(struct task *task, int status)
{
	task->end(task, status);
	task_free(task);
}

void task_started(struct task *task, int result)
{
	if (result) {
		task_end(task, result);
		return;
	}
	*last = task;
	last = &task->next;
	count++;
}

void task_blocked(struct task *task, int result)
{
	task->cancelled = result == -ETIMEDOUT || result == -EINPROGRESS;
	if (result == -EINPROGRESS)
		task_started(task, 0);
	else
		task_end(task, result == -ETIMEDOUT ? -ECANCELED : result);
}

void task_started_and_awaited(struct task *task, int result)
{
	if (!result && !task->op.done && one_in(16)) {
		doing(task->what);
		if (task->request)
			result = memtug_request_wait(task->request, MEMTUG_FOREVER);
		else
			result = memtug_counter_wait(task->op.counter, 1, MEMTUG_FOREVER);
		CHECK_EQ(task_status(task), result);
		stat_add(STAT_WAITS, 1);
		result = 0;
	}
	task_started(task, result);
}

static void unlink_task(struct task **link)
{
	*link = (*link)->next;
	if (!*link)
		last = link;
	count--;
}

void tasks_poll(void)
{
	for (struct task **link = &first; *link;) {
		struct task *task = *link;
		int status = task_status(task);

		if (status == -EINPROGRESS) {
			link = &task->next;
			continue;
		}
		unlink_task(link);
		task_end(task, status);
	}
}

bool tasks_are_many(void)
{
	return count >= TASKS_MANY;
}

bool tasks_involve(uint32_t id)
{
	for (const struct task *task = first; task; task = task->next)
		if (task->other == id)
			return true;
	return false;
}

const struct task *task_older_than(uint64_t checkpoint)
{
	for (const struct task *task = first; task; task = task->next)
		if (!task->open_ended && task->checkpoint < checkpoint)
			return task;
	return NULL;
}

bool tasks_cancel_all(void)
{
	for (struct task *task = first; task; task = task->next)
		if (task->open_ended && !memtug_request_cancel(task->request))
			task->cancelled = true;
	return !first;
}

void tasks_discard(void)
{
	while (first) {
		struct task *task = first;

		if (task_status(task) == -EINPROGRESS)
			FAULT("hang: a %s has outlived its endpoint", task->what);
		unlink_task(&first);
		task_free(task);
	}
}
