/* SPDX-License-Identifier: GPL-2.0 */
/* Operations under way. Each reports its end by a request, a counter or a callback, at random. */
#ifndef SOAK_TASK_H
#define SOAK_TASK_H

#include "buffer.h"

struct task;

/* Runs in the main thread, outside the library. The task and its buffers are freed after it. */
typedef void task_end_fn(struct task *task, int status);

struct task {
	struct task *next;
	const char *what;
	task_end_fn *end;
	uint32_t other; /* the instance that it involves, or 0 */
	uint64_t checkpoint; /* the last one before it began */
	bool open_ended; /* a receive, for which nothing may ever be sent; it has a request */
	bool cancelled; /* or it may yet be */
	struct memtug_op op;
	struct memtug_envelope envelope;
	struct memtug_request *request, **handle;
	int reported; /* to the callback */
	struct buffer out, in;
	/* For @end. */
	enum stream stream;
	uint64_t number, name, offset, stride, block;
	bool must_fail;
};

struct task *task_new(const char *what, uint32_t other, task_end_fn *end);

/* Before the start: report by a request alone, as the blocking calls and cancelling need. */
void task_use_request(struct task *task);

/* Take the result of the call that got @task->op and @task->handle. */
void task_started(struct task *task, int result);

/* The same for a blocking call, whose time-out counts as -ECANCELED. */
void task_blocked(struct task *task, int result);

/* For a task that needs nothing of other ranks but progress: sometimes sleep until it ends. */
void task_started_and_awaited(struct task *task, int result);

void tasks_poll(void);
bool tasks_are_many(void);
bool tasks_involve(uint32_t id);

/* One that should end, and began before that checkpoint; or null. */
const struct task *task_older_than(uint64_t checkpoint);

/* Cancels those that are open-ended, and returns whether no task is left. */
bool tasks_cancel_all(void);

/* After the endpoint's close, which must have ended them all. */
void tasks_discard(void);

#endif
