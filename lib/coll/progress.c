// SPDX-License-Identifier: BSD-2-Clause
/* Driving queued collectives from the endpoint's progress and waits, under its lock. */
#include "coll/task.h"
#include "msg/tag_internal.h"

int coll_progress(struct endpoint_client *client)
{
	struct coll_context *context = container_of(client, struct coll_context, client);
	uint64_t deadline = UINT64_MAX;
	int count = 0;

	list_for_each(node, &context->busy) {
		struct memtug_group *group = container_of(node, struct memtug_group, in_busy);

		if (!list_empty(&group->tasks))
			count += tasks_progress(group);
		if (list_empty(&group->tasks))
			list_remove(node);
		else
			deadline = min_u64(deadline, tasks_deadline(group));
	}
	client->deadline = deadline == UINT64_MAX ? 0 : deadline;
	if (list_empty(&context->busy))
		client_set_busy(client, false);
	return count;
}

void group_set_busy(struct memtug_group *group)
{
	list_include(&group->context->busy, &group->in_busy);
	client_set_busy(&group->context->client, true);
	/* Another thread may be asleep without having asked to be woken for flags. */
	group->endpoint->events++;
}

struct group_waiter {
	struct memtug_endpoint *endpoint;
	bool (*over)(const void *arg);
	void (*undo)(const void *arg);
	const void *arg;
};

static bool group_waiter_over(const void *arg)
{
	const struct group_waiter *waiter = arg;

	return waiter->over(waiter->arg);
}

static void group_waiter_undo(const void *arg)
{
	const struct group_waiter *waiter = arg;

	tag_internal_expect(waiter->endpoint, -1);
	waiter->undo(waiter->arg);
}

int group_wait_cancellable(const struct memtug_group *group, int timeout_ms,
			   bool (*over)(const void *arg), void (*undo)(const void *arg),
			   const void *arg)
{
	struct memtug_endpoint *endpoint = group->endpoint;
	struct waiter waiter = {
		.over = group_waiter_over,
		.arg = &(struct group_waiter){ endpoint, over, undo, arg },
		.timeout_ms = timeout_ms,
		.flags = undo ? WAIT_CANCELLABLE : 0,
		.undo = group_waiter_undo,
	};
	int err;

	group_report_oversubscription(group);
	tag_internal_expect(endpoint, 1);
	err = endpoint_wait_as(endpoint, &waiter);
	tag_internal_expect(endpoint, -1);
	return err;
}
