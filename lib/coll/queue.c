// SPDX-License-Identifier: BSD-2-Clause
/*
 * A group's queue of collectives: starting them, waiting for them and ending them.
 *
 * A blocking call lives on its caller's stack. It first runs by itself, polling nothing but flags,
 * since the others are usually a cache miss away. Only if that takes long does it join the queue,
 * and leave the rest to the endpoint's progress and sleep.
 */
#include <stdlib.h>

#include "core/request.h"
#include "coll/task.h"
#include "coll/p2p.h"
#include "coll/abort.h"

#define CLAIMED_MAX 512 /* bytes; more gains nothing */

static struct call *oldest(const struct memtug_group *group)
{
	return container_of(group->calls.next, struct call, node);
}

static noinline void clear_up(struct call *call, int status)
{
	if (!status) {
		call->group->mapped += call->mapped;
		pace_end(call);
	}
	offers_release(call);
	free(call->gathered);
}

static force_inline void conclude(struct call *call, int status)
{
	struct memtug_group *group = call->group;

	group->ended++;
	if (likely(!status))
		group_count_success(group);
	else
		courier_dismiss(group);
	if (call->lengthy)
		clear_up(call, status);
}

static void end(struct call *call, int status)
{
	struct memtug_request *request = call->request;

	list_remove(&call->node);
	conclude(call, status);
	call->status = status;
	call->group->endpoint->events++;
	if (request) {
		request_end(request, status);
		free(call);
	}
}

static int check_time(struct call *call)
{
	struct memtug_group *group = call->group;
	int rank, timeout_ms = group->heritage.timeout_ms;
	uint64_t now;

	if (timeout_ms == MEMTUG_FOREVER)
		return 0;
	now = clock_now();
	if (!call->deadline)
		call->deadline = now + timeout_ms * NS_PER_MS;
	if (now < call->deadline)
		return 0;
	rank = call_laggard(call);
	return group_break(group, fail(-ETIME, "waited %d ms for member %d", timeout_ms, rank),
			   rank);
}

bool calls_progress(struct memtug_group *group)
{
	struct call *call = oldest(group);
	enum phase phase = call->phase;
	int result = call_step(call);

	if (result == -EINPROGRESS)
		result = group_check(group) ?: check_time(call) ?: -EINPROGRESS;
	if (result == -EINPROGRESS)
		return call->phase != phase;
	if (result != CALL_MORE)
		end(call, result);
	return true;
}

uint64_t calls_deadline(const struct memtug_group *group)
{
	return oldest(group)->deadline ?: UINT64_MAX;
}

void calls_end(struct memtug_group *group)
{
	list_for_each(node, &group->calls) {
		struct call *call = container_of(node, struct call, node);
		bool waited_for = !call->request;

		end(call, -ECANCELED);
		if (waited_for)
			call->group = NULL;
	}
}

int coll_progress(struct endpoint_client *client)
{
	struct groups *groups = container_of(client, struct groups, client);
	uint64_t deadline = UINT64_MAX;
	int count = 0;

	list_for_each(node, &groups->busy) {
		struct memtug_group *group = container_of(node, struct memtug_group, in_busy);

		if (!list_empty(&group->calls))
			count += calls_progress(group);
		if (list_empty(&group->calls))
			list_remove(node);
		else
			deadline = min_u64(deadline, calls_deadline(group));
	}
	client->deadline = deadline == UINT64_MAX ? 0 : deadline;
	if (list_empty(&groups->busy))
		client_set_busy(client, false);
	return count;
}

void groups_add_busy(struct memtug_group *group)
{
	list_include(&group->groups->busy, &group->in_busy);
	client_set_busy(&group->groups->client, true);
	/* Another thread may be asleep without having asked to be woken for flags. */
	group->endpoint->events++;
}

void groups_wait(const struct memtug_group *group, int timeout_ms, bool (*over)(const void *arg),
		 const void *arg)
{
	/* The endpoint would find this out too, but only after it had spun for a while. */
	if (group->crowded)
		spin_set_oversubscribed(&group->endpoint->host.spin, true);
	endpoint_wait(group->endpoint, timeout_ms, over, arg);
}

static void enqueue(struct call *call)
{
	call->status = -EINPROGRESS;
	list_init(&call->node);
	list_append(&call->group->calls, &call->node);
	groups_add_busy(call->group);
}

static bool has_ended(const void *call)
{
	return ((const struct call *)call)->status != -EINPROGRESS;
}

static noinline int wait_in_queue(struct call *call)
{
	struct memtug_group *group = call->group;

	call->polls = 0;
	enqueue(call);
	groups_wait(group, MEMTUG_FOREVER, has_ended, call);
	if (!call->group)
		return fail(call->status, "the group was destroyed before the collective ended");
	return call->status ? fail(call->status, "%s", group->reason) : 0;
}

/* As claim_next_flag(), on the guess that the next collective is like this one. */
static force_inline void claim_next_outbox(const struct call *call)
{
	const struct memtug_group *group = call->group;

	if (call->total <= FLAG_PAYLOAD || call->total > CLAIMED_MAX)
		return;
	for (uint64_t at = 0; at < call->total; at += CACHE_LINE)
		prefetch_to_write(board_area(group, group->board, (group->round + 1) & 1) + at);
}

int call_run(struct call *call)
{
	struct memtug_group *group = call->group;
	int result;

	if (group->started++ != group->ended)
		return wait_in_queue(call);
	call->polls = group->polls;
	do
		result = call_step(call);
	while (result == CALL_MORE);
	if (result == -EINPROGRESS)
		return wait_in_queue(call);
	conclude(call, result);
	claim_next_outbox(call);
	return result;
}

int call_take_over(struct call *call)
{
	call->group->started++;
	call_skip_give(call);
	return wait_in_queue(call);
}

static void release_nothing(struct memtug_request *request)
{
}

/* One member cannot cancel a collective for all. */
static const struct request_type collective_type = { .release = release_nothing };

int call_start(const struct call *model, const struct memtug_op *op,
	       struct memtug_request **request)
{
	struct memtug_group *group = model->group;
	struct op_ctx ctx;
	struct call *call;
	int err = op_begin(&ctx, group->endpoint, op, request);

	if (!err && !ctx.request && !ctx.counter)
		err = fail(-EINVAL, "a collective needs a request, a counter or a callback");
	if (!err)
		err = op_need_request(&ctx, group->endpoint);
	if (err)
		return err;
	call = malloc(sizeof(*call));
	if (!call)
		return op_fail(&ctx, fail(-ENOMEM, "no memory for a collective"));
	*call = *model;
	call->request = ctx.request;
	op_start(&ctx, NULL, &collective_type);
	enqueue(call);
	/* The others need not wait for this member's next progress call to get its first part. */
	if (group->started++ == group->ended)
		calls_progress(group);
	return 0;
}
