// SPDX-License-Identifier: BSD-2-Clause
/* Counters of operations that have ended. */
#include <stdlib.h>

#include "core/counter.h"
#include "core/request.h"

int memtug_counter_create(struct memtug_endpoint *endpoint, struct memtug_counter **result)
{
	struct memtug_counter *counter;

	if (!endpoint || !result)
		return fail_null("endpoint or the result pointer");
	guard_endpoint(endpoint, return fail_inherited());
	counter = malloc(sizeof(*counter));
	if (!counter)
		return fail(-ENOMEM, "no memory for a counter");
	*counter = (struct memtug_counter){ .endpoint = endpoint, .users = 1 };
	endpoint->users++;
	*result = counter;
	return 0;
}

void counter_free(struct memtug_counter *counter)
{
	endpoint_put(counter->endpoint);
	free(counter);
}

void memtug_counter_destroy(struct memtug_counter *counter)
{
	if (!counter || endpoint_inherited(counter->endpoint))
		return;
	guard_own_endpoint(counter->endpoint);
	counter_put(counter);
}

int memtug_counter_read(const struct memtug_counter *counter, uint64_t *ended, uint64_t *failed)
{
	if (!counter)
		return fail_null("counter");
	guard_endpoint(counter->endpoint, return fail_inherited());
	if (ended)
		*ended = counter->ended;
	if (failed)
		*failed = counter->failed;
	return status_error(counter->first_error);
}

struct counter_goal {
	const struct memtug_counter *counter;
	uint64_t ended;
};

static bool counter_reached(const void *arg)
{
	const struct counter_goal *goal = arg;

	return goal->counter->ended >= goal->ended;
}

/* Whether progress may run code of the user's, which could start more operations. */
static bool may_run_callbacks(const struct memtug_endpoint *endpoint)
{
	for (uint64_t i = 0; i < endpoint->requests; i++)
		if (endpoint->request_table[i]->live && endpoint->request_table[i]->done)
			return true;
	return endpoint->handlers || endpoint->on_failure;
}

static int counter_check_reachable(const void *arg)
{
	const struct counter_goal *goal = arg;
	uint64_t started = goal->counter->ended + goal->counter->users - 1;

	if (started >= goal->ended || may_run_callbacks(goal->counter->endpoint))
		return 0;
	return fail(-EDEADLK, "the counter cannot reach %ju: only %ju operations have been started",
		    (uintmax_t)goal->ended, (uintmax_t)started);
}

static int counter_wait(const struct counter_goal *goal, int timeout_ms)
{
	struct waiter waiter = {
		.over = counter_reached,
		.arg = goal,
		.timeout_ms = timeout_ms,
		.flags = WAIT_CANCELLABLE | WAIT_FOR_PEERS,
		.check_reachable = timeout_ms < 0 ? counter_check_reachable : NULL,
	};

	if (goal->counter->endpoint->closed)
		return fail(-ECANCELED, "the endpoint closed short of the count");
	return endpoint_wait_as(goal->counter->endpoint, &waiter);
}

int memtug_counter_wait(struct memtug_counter *counter, uint64_t ended, int timeout_ms)
{
	struct counter_goal goal = { counter, ended };
	int err = counter ? check_timeout(timeout_ms) : fail_null("counter");

	if (err)
		return err;
	guard_endpoint(counter->endpoint, return fail_inherited());
	if (!counter_reached(&goal))
		err = counter_wait(&goal, timeout_ms);
	return err ? err : status_error(counter->first_error);
}
