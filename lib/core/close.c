// SPDX-License-Identifier: BSD-2-Clause
/* Closing an endpoint: sending what is queued, ending what is left, and telling what was lost. */
#include <limits.h>

#include "core/memory.h"
#include "core/request.h"
#include "core/server.h"
#include "link/remote.h"

struct drain {
	const struct memtug_endpoint *endpoint;
	uint64_t pending;
};

static bool drain_has_advanced(const void *arg)
{
	const struct drain *drain = arg;

	return drain->endpoint->pending < drain->pending;
}

/* Whether only a flush could have reported its end. Nobody will receive a message to itself. */
static bool awaits_flush(const struct memtug_request *request)
{
	return request->live && request->peer && !request->held && !request->counter &&
	       !request->done && !request->type->orders_only && !link_is_self(&request->peer->link);
}

bool endpoint_needs_drain(const struct memtug_endpoint *endpoint)
{
	for (uint64_t i = 0; i < endpoint->requests; i++)
		if (awaits_flush(endpoint->request_table[i]))
			return true;
	return false;
}

/*
 * Goes on for as long as some operation ends within each @limit_ms. A close cannot be
 * repeated, so a mere signal does not end it.
 */
void endpoint_drain(struct memtug_endpoint *endpoint, uint64_t limit_ms)
{
	endpoint->closing = true;
	endpoint->on_failure = NULL;
	endpoint->interrupts_taken = endpoint->interrupts;
	if (endpoint->host.names)
		link_host_unlisten(&endpoint->host);
	protocols_call(endpoint, closing, endpoint);
	for (uint64_t i = 0; i < endpoint->requests; i++) {
		while (awaits_flush(endpoint->request_table[i])) {
			struct drain drain = { endpoint, endpoint->pending };
			struct waiter waiter = {
				.over = drain_has_advanced,
				.arg = &drain,
				.timeout_ms = limit_ms > INT_MAX ? MEMTUG_FOREVER : (int)limit_ms,
				.flags = WAIT_THROUGH_SIGNALS,
			};

			server_dismiss_clients(endpoint);
			if (endpoint_wait_as(endpoint, &waiter))
				return;
		}
	}
}

/* A write by cross-memory attach or into an arena cannot be revoked, and the buffer is the user's. */
static void wait_for_writers(struct link_host *host)
{
	list_for_each(node, &host->all) {
		struct link *link = container_of(node, struct link, all);

		while (peer_may_write(link_peer(link)))
			link_pause(link);
	}
}

static void run_all_callbacks(struct memtug_endpoint *endpoint)
{
	while (requests_call_back(endpoint, INT_MAX))
		;
}

/* Each finds its operation cancelled or the endpoint closed, and holds the lock until it returns. */
static void end_other_waits(struct memtug_endpoint *endpoint)
{
	while (endpoint->lock && endpoint->waits) {
		endpoint->events++;
		lock_disarm(endpoint);
		lock_await_event(endpoint);
	}
}

/* The callbacks still find every handle in place, and every new operation fails. */
static void endpoint_cancel(struct memtug_endpoint *endpoint)
{
	endpoint_revoke(endpoint, NULL);
	wait_for_writers(&endpoint->host);
	link_host_disconnect_net(&endpoint->host);
	endpoint->closed = true;
	endpoint->in_callback = true;
	if (endpoint->lock)
		endpoint->lock->runner = pthread_self();
	uring_cancel(&endpoint->uring);
	list_for_each(node, &endpoint->host.all) {
		struct link *link = container_of(node, struct link, all);

		link_close(link);
		peer_cancel(link_peer(link));
	}
	while (endpoint->uring.busy)
		uring_wait(&endpoint->uring);
	protocols_call(endpoint, cancel, endpoint);
	run_all_callbacks(endpoint);
	end_other_waits(endpoint);
	clients_close(endpoint);
	run_all_callbacks(endpoint);
}

int endpoint_take_loss(struct memtug_endpoint *endpoint)
{
	int err = 0;

	list_for_each(node, &endpoint->faulty) {
		struct memtug_peer *peer = container_of(node, struct memtug_peer, faulty);

		if (!err && !peer->failure_seen)
			err = peer_take_flush_error(peer);
	}
	if (!err)
		return 0;
	if (err == -ECANCELED)
		return fail(
			err,
			"a send or a transfer was lost: it was withdrawn, or its peer did not take it within close_timeout_ms");
	return fail(err, "a send or a transfer was lost: %s", memtug_last_error());
}

static int check_not_in_callback(struct memtug_endpoint *endpoint)
{
	guard_own_endpoint(endpoint);
	return endpoint_in_callback(endpoint) ? fail_in_callback() : 0;
}

int memtug_endpoint_close(struct memtug_endpoint *endpoint)
{
	int err;

	if (!endpoint || endpoint_inherited(endpoint))
		return 0;
	if (check_not_in_callback(endpoint))
		return -EDEADLK;
	guard_cancel();
	endpoint_exit_unregister(endpoint);
	progress_thread_stop(endpoint);
	guard_own_endpoint(endpoint);
	endpoint_quiesce(endpoint);
	endpoint_drain(endpoint, endpoint->config.close_timeout_ms);
	/* Another thread may have made the drain's progress, and be in a callback. */
	endpoint_quiesce(endpoint);
	endpoint_cancel(endpoint);
	err = endpoint_take_loss(endpoint);
	list_for_each(node, &endpoint->host.all)
		peer_destroy(container_of(node, struct memtug_peer, link.all));
	protocols_call(endpoint, destroy, endpoint);
	link_host_disarm(&endpoint->host);
	link_host_destroy(&endpoint->host);
	endpoint->registry.invalidate = NULL;
	registry_destroy(&endpoint->registry);
	endpoint->memory_kept = endpoint->memory_holds;
	if (!endpoint->memory_kept)
		heap_destroy(&endpoint->registry.heap);
	uring_destroy(&endpoint->uring);
	device_close(&endpoint->device, -ECANCELED);
	signal_filter_destroy(&endpoint->signals);
	fd_close(&endpoint->interrupt_fd);
	config_release(&endpoint->config);
	endpoint_put(endpoint);
	return err;
}
