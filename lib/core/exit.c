// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finishing the operations that only a flush would report, when the process exits with no close.
 *
 * This runs after the program's exit handlers, in whatever state those and its other threads are. So
 * it calls none of the program's handlers or callbacks, matches no receive and frees nothing. Where
 * even that is unsafe, and if something is lost all the same, it prints a warning: no call is left to
 * return an error from.
 *
 * fork_lock() covers the list of endpoints. A forked child keeps its parent's on it, and skips them.
 */
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>

#include "util/cancel.h"
#include "util/system.h"
#include "net/exit.h"
#include "core/client.h"
#include "core/memory.h"
#include "core/request.h"

#define FRAMES_MAX 32 /* from here up to the caller of exit() */
#define PAUSE_US 1000

/* In place of the default close_timeout_ms. The program has not asked to wait, and may be giving up. */
#define EXIT_TIMEOUT_MS 2000

static struct list endpoints = { &endpoints, &endpoints };
static const struct memtug_endpoint *draining; /* which no other thread may close meanwhile */

/* A handler has its own signal blocked, and may have interrupted the library anywhere. */
static bool may_be_in_signal_handler(void)
{
	struct sigaction action;
	sigset_t blocked;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&blocked, number) > 0 && !sigaction(number, NULL, &action) &&
		    action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
			return true;
	return false;
}

/* Whether no call on the endpoint is half done here, and none can be under way without the lock. */
static bool may_use(const struct memtug_endpoint *endpoint)
{
	if (may_be_in_signal_handler())
		return false;
	if (endpoint->lock)
		return !pthread_equal(endpoint->lock->holder, pthread_self());
	if (endpoint->waits)
		return false;
	return (pthread_equal(endpoint->thread, pthread_self()) && !endpoint->changed_threads) ||
	       program_has_one_thread(endpoint);
}

/* If the C library has called exit(), main() has returned, and its variables are overwritten. */
static bool program_has_called_exit(void)
{
	void *frames[FRAMES_MAX];
	int count = program_is_static() ? 0 : backtrace(frames, FRAMES_MAX);
	Dl_info callee, caller;

	/* A call that does not return may be the last instruction of its function. */
	for (int i = 0; i + 1 < count; i++)
		if (dladdr((char *)frames[i] - 1, &callee) && callee.dli_sname &&
		    !strcmp(callee.dli_sname, "exit"))
			return dladdr((char *)frames[i + 1] - 1, &caller) &&
			       caller.dli_fbase != callee.dli_fbase;
	return false;
}

static struct range own_stack(void)
{
	struct range range = { NULL, UINTPTR_MAX };
	pthread_attr_t attributes;
	void *start;
	size_t size;

	if (pthread_getattr_np(pthread_self(), &attributes))
		return range;
	if (!pthread_attr_getstack(&attributes, &start, &size))
		range = (struct range){ start, size };
	pthread_attr_destroy(&attributes);
	return range;
}

/* Returns whether no operation is left that would send garbage, or write over this call's frames. */
static bool leave_dead_stack(struct memtug_endpoint *endpoint)
{
	struct range stack = own_stack();

	if (!endpoint_uses_memory(endpoint, stack) || program_has_called_exit())
		return true;
	for (uint64_t i = 0; i < endpoint->requests; i++) {
		struct memtug_request *request = endpoint->request_table[i];

		if (request_uses_memory(request, stack) && !request->peer && request->type->cancel)
			request->type->cancel(request);
	}
	return !endpoint_uses_memory(endpoint, stack);
}

static void ignore_end(int status, void *arg)
{
}

static void leave_program_alone(struct memtug_endpoint *endpoint)
{
	for (uint64_t i = 0; i < endpoint->requests; i++)
		if (endpoint->request_table[i]->live && endpoint->request_table[i]->done)
			endpoint->request_table[i]->done = ignore_end;
	list_for_each(node, &endpoint->busy_clients)
		client_set_busy(container_of(node, struct endpoint_client, busy), false);
	protocols_call(endpoint, exiting, endpoint);
}

/* Returns whether nothing was lost that the program has not heard of. */
static bool drain_at_exit(struct memtug_endpoint *endpoint)
{
	const struct config *config = &endpoint->config;

	guard_own_endpoint(endpoint);
	if (endpoint_needs_drain(endpoint) && !endpoint_in_callback(endpoint) &&
	    leave_dead_stack(endpoint)) {
		leave_program_alone(endpoint);
		endpoint_drain(endpoint, config_is_default(config, &config->close_timeout_ms) ?
						 EXIT_TIMEOUT_MS :
						 config->close_timeout_ms);
	}
	return !endpoint_needs_drain(endpoint) && !endpoint_take_loss(endpoint);
}

/* Another thread may be using the endpoint, and most exits need not disturb it. */
static __attribute__((__no_sanitize_thread__)) bool is_settled(
	const volatile struct memtug_endpoint *endpoint)
{
	return endpoint->pending == endpoint->self_copies &&
	       endpoint->faulty.next == &endpoint->faulty;
}

static void endpoint_exit(struct memtug_endpoint *endpoint)
{
	static const char text[] =
		"sends or transfers that were started before the exit may be lost; flush or close first";
	const struct log *log = &endpoint->config.log;

	if (endpoint_inherited(endpoint) || is_settled(endpoint) ||
	    (may_use(endpoint) && drain_at_exit(endpoint)))
		return;
	log_print(log, MEMTUG_LOG_WARNING, "%s", text);
	if (!log->fn && log->level >= MEMTUG_LOG_WARNING)
		fprintf(stderr, "memtug: warning: %s\n", text);
}

static struct memtug_endpoint *take_next(void)
{
	struct memtug_endpoint *endpoint = NULL;

	fork_lock();
	if (!list_empty(&endpoints))
		endpoint = container_of(list_pop(&endpoints), struct memtug_endpoint, open);
	draining = endpoint;
	fork_unlock();
	return endpoint;
}

/* In a static program this priority puts it after the program's own destructors. */
static __attribute__((__destructor__(101))) void endpoints_exit(void)
{
	guard_cancel();

	for (struct memtug_endpoint *endpoint; (endpoint = take_next());)
		endpoint_exit(endpoint);
}

void endpoint_exit_register(struct memtug_endpoint *endpoint)
{
	net_exit_set_hook(endpoints_exit);
	fork_lock();
	list_append(&endpoints, &endpoint->open);
	fork_unlock();
}

void endpoint_exit_unregister(struct memtug_endpoint *endpoint)
{
	fork_lock();
	while (draining == endpoint) {
		fork_unlock();
		usleep(PAUSE_US);
		fork_lock();
	}
	list_remove(&endpoint->open);
	fork_unlock();
}
