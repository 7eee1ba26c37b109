// SPDX-License-Identifier: BSD-2-Clause
/* Peers: their handles, and what becomes of their operations when they fail. */
#include <stdlib.h>

#include "core/request.h"
#include "core/server.h"
#include "link/remote.h"
#include "link/stats.h"
#include "util/abi.h"

static struct memtug_endpoint *host_endpoint(struct link_host *host)
{
	return container_of(host, struct memtug_endpoint, host);
}

static void peer_request_fd(struct rkey_owner *owner, const struct segment_id *id)
{
	link_request_fd(&container_of(owner, struct memtug_peer, owner)->link, id);
}

static void peer_uninit(struct memtug_peer *peer);

static struct link *peer_create(struct link_host *host, uint64_t id,
				const struct connection *caller)
{
	struct memtug_peer *old = caller ? server_find_handle(host_endpoint(host), caller->uid) :
					   NULL;
	struct memtug_peer *peer;

	if (old) {
		clients_peer_removed(old);
		peer_uninit(old);
	}
	peer = protocols_alloc_peer(host_endpoint(host)->protocols, old);
	if (!peer)
		return NULL;
	peer->reused = old;
	peer->endpoint = host_endpoint(host);
	peer->own_uid = geteuid();
	list_init(&peer->queue);
	list_init(&peer->sending);
	list_init(&peer->faulty);
	rkey_owner_init(&peer->owner, &peer->endpoint->rkeys, id, peer_request_fd);
	protocols_call(peer->endpoint, peer_init, peer);
	return &peer->link;
}

static int peer_export_fd(struct link *link, const struct segment_id *id)
{
	return registry_segment_fd(&link_peer(link)->endpoint->registry, id, link->address.id,
				   peer_may_map(link_peer(link)));
}

static void peer_take_fd(struct link *link, const struct segment_id *id, int fd)
{
	rkey_owner_take_fd(&link_peer(link)->owner, id, fd);
}

const struct link_ops peer_link_ops = {
	.create = peer_create,
	.segment_fd = peer_export_fd,
	.fd_received = peer_take_fd,
	.check_client = server_check_client,
	.client_arrived = server_client_arrived,
};

int peer_find(struct memtug_endpoint *endpoint, const void *address, size_t size,
	      struct memtug_peer **peer)
{
	struct contact contact;
	struct link *link;
	int err = contact_unpack(&contact, address, size);

	if (!err)
		err = link_find_contact(&endpoint->host, &contact, &link);
	if (!err)
		*peer = link_peer(link);
	return err;
}

int memtug_peer_add(struct memtug_endpoint *endpoint, const void *address, size_t size,
		    struct memtug_peer **peer)
{
	int err;

	if (!endpoint || !peer)
		return fail_null("endpoint or the result pointer");
	guard_endpoint(endpoint, return fail_inherited());
	if (endpoint->closed)
		return fail(-ECANCELED, "the endpoint is closing");
	err = peer_find(endpoint, address, size, peer);
	if (!err)
		(*peer)->known = true;
	return err;
}

bool peer_watch(struct memtug_peer *peer)
{
	link_connect(&peer->link);
	return !peer->link.rx_closed;
}

bool peers_remain(struct memtug_endpoint *endpoint)
{
	if (endpoint->address_given || (!endpoint->watch_next_peer && !endpoint->lost_peer))
		return true;
	list_for_each(node, &endpoint->host.all) {
		struct memtug_peer *peer = container_of(node, struct memtug_peer, link.all);

		if (!link_is_self(&peer->link) && peer_watch(peer))
			return true;
	}
	/* The clean-up after a failure may yet end the wait. */
	return (endpoint->watch_next_peer && endpoint->watch_next_peer(endpoint->watch_arg)) ||
	       !list_empty(&endpoint->host.changed);
}

bool peer_is_referenced(struct memtug_peer *peer)
{
	for_each_protocol(protocol, peer->endpoint) {
		if (protocol->peer_in_use && protocol->peer_in_use(peer))
			return true;
	}
	return false;
}

bool peer_may_write(struct memtug_peer *peer)
{
	for_each_protocol(protocol, peer->endpoint) {
		if (protocol->peer_may_write && protocol->peer_may_write(peer))
			return true;
	}
	return false;
}

void peer_cancel(struct memtug_peer *peer)
{
	int err = peer->link.error;

	protocols_call(peer->endpoint, peer_failed, peer);
	requests_end_all(&peer->queue, err);
	/* Sends to another node end before they arrive, so only a flush can say that some did not. */
	if (link_discard_unacked(&peer->link) && peer->unacked && !peer->flush_error) {
		peer->flush_error = err;
		list_append(&peer->endpoint->faulty, &peer->faulty);
	}
	list_remove(&peer->sending);
	rkey_owner_flush(&peer->owner);
}

/* Takes back all that the user has of a failed peer. */
static void peer_disown(struct memtug_peer *peer)
{
	fifo_stop_reading(&peer->link);
	peer_cancel(peer);
	protocols_call(peer->endpoint, peer_removed, peer);
	requests_disown(peer);
	server_peer_removed(peer);
	list_remove(&peer->faulty);
	peer->flush_error = 0;
	peer->context = NULL;
	peer->known = peer->handler_told = false;
}

static void peer_uninit(struct memtug_peer *peer)
{
	peer_disown(peer);
	server_peer_destroy(peer);
	rkey_owner_destroy(&peer->owner);
	link_destroy(&peer->link);
}

void peer_destroy(struct memtug_peer *peer)
{
	peer_uninit(peer);
	free(peer);
}

static void peer_report_failure(struct memtug_peer *peer)
{
	struct memtug_endpoint *endpoint = peer->endpoint;
	memtug_failure_fn handler = endpoint->on_failure;
	void *arg = endpoint->failure_arg;
	unsigned int depth;
	int status;

	if (!peer->failure_reported) {
		peer->failure_reported = true;
		clients_peer_failed(peer);
		server_peer_failed(peer);
	}
	if (!peer->known || peer->handler_told)
		return;
	peer->handler_told = true;
	if (!handler)
		return;
	peer->failure_seen = true;
	status = link_error(&peer->link);
	depth = endpoint_drop_lock(endpoint);
	handler(peer, status, arg);
	endpoint_retake_lock(endpoint, depth);
}

void peer_reap(struct memtug_peer *peer)
{
	/* If it is found gone later, as while the failure handler runs, it comes here again. */
	bool gone = peer->link.gone;

	peer->endpoint->lost_peer |= peer->link.error != -ECANCELED;
	peer_cancel(peer);
	peer_report_failure(peer);
	if (!gone || !link_try_release(&peer->link))
		return;
	if (peer->known || peer->reused || server_has_event(peer) || peer_is_referenced(peer))
		server_keep_handle(peer);
	else
		peer_destroy(peer);
}

static bool link_is_used(const struct link *link)
{
	return link->lane || (link->remote && link->remote->channel);
}

int memtug_peer_remove(struct memtug_peer *peer)
{
	struct memtug_endpoint *endpoint;
	int err;

	if (!peer || endpoint_inherited(peer->endpoint))
		return 0;
	endpoint = peer->endpoint;
	guard_own_endpoint(endpoint);
	err = endpoint_quiesce(endpoint);
	if (err)
		return err;
	if (!peer->link.error && !link_is_used(&peer->link))
		link_close(&peer->link);
	if (!peer->link.error)
		return fail(-EBUSY, "the peer is connected, and has not failed");
	if (!peer->link.rx_closed)
		return fail(-EBUSY, "some of what the peer sent has yet to be read");
	if (peer_may_write(peer))
		return fail(-EBUSY, "the peer may still be writing to a receive buffer");
	if (!peer->failure_reported)
		clients_peer_failed(peer);
	peer->failure_reported = true;
	clients_peer_removed(peer);
	/* If the peer may still be reading our memory, it lingers until it has closed its end. */
	peer_disown(peer);
	peer_reap(peer);
	return 0;
}

void peer_disconnect(struct memtug_peer *peer, int err)
{
	/* A write of such a peer's cannot be cut off, so its words are read until it has gone. */
	if (peer_may_map(peer))
		link_give_up(&peer->link, err, MEMTUG_LOG_INFO);
	else
		link_drop(&peer->link, err, MEMTUG_LOG_INFO);
	peer->endpoint->events++;
}

int memtug_peer_disconnect(struct memtug_peer *peer)
{
	if (!peer)
		return fail_null("peer");
	guard_cancel();
	guard_endpoint(peer->endpoint, return fail_inherited());
	if (peer->link.error && peer->link.rx_closed)
		return 0;
	peer_disconnect(peer, fail(-ECONNABORTED, "this side has disconnected the peer"));
	return 0;
}

int memtug_peer_status(const struct memtug_peer *peer)
{
	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	if (peer->link.error && !peer->endpoint->closed)
		((struct memtug_peer *)peer)->failure_seen = true;
	return link_error(&peer->link);
}

void memtug_peer_set_context(struct memtug_peer *peer, void *context)
{
	if (peer)
		__atomic_store_n(&peer->context, context, __ATOMIC_RELEASE);
}

void *memtug_peer_context(const struct memtug_peer *peer)
{
	return peer ? __atomic_load_n(&peer->context, __ATOMIC_ACQUIRE) : NULL;
}

int memtug_peer_query(const struct memtug_peer *peer, struct memtug_peer_info *info)
{
	struct memtug_peer_info result = { 0 };

	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	result.flags = link_flags(&peer->link);
	result.pending = peer->pending;
	result.pid = peer->link.pid;
	result.uid = peer->link.named ? peer->link.named->uid : peer->own_uid;
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_peer_info, pending));
}

static bool peer_is_rank(const struct memtug_peer *peer)
{
	const struct link_host *host = peer->link.host;

	return host->is_member && host->is_member(host->job, &peer->link.address);
}

/* Nothing can be hidden from another endpoint of this process. */
static bool peer_is_in_process(const struct memtug_peer *peer)
{
	return link_is_self(&peer->link) ||
	       (peer->link.pid == peer->endpoint->registry.pid && !peer->link.foreign);
}

bool peer_may_map(const struct memtug_peer *peer)
{
	return peer->link.trusted || peer_is_in_process(peer);
}

/* Whether peer_may_map() holds here, and at the owner of @key as well. */
static bool trust_is_mutual(const struct memtug_peer *peer, const struct rkey_wire *key)
{
	if (peer->link.trusted && (peer->endpoint->config.trust == TRUST_JOB ||
				   (key->terms & RKEY_TRUSTS_USER) || peer_is_rank(peer)))
		return true;
	return peer_is_in_process(peer);
}

bool peer_is_trusted(const struct memtug_peer *peer)
{
	return peer->link.trusted ||
	       (peer->link.remote &&
		(peer->endpoint->config.trust == TRUST_USER || peer_is_rank(peer)));
}

struct mem_span peer_exposed_span(const struct memtug_peer *peer, void *start, uint64_t length)
{
	if (peer_is_trusted(peer))
		return registry_span(&peer->endpoint->registry, start, length);
	return (struct mem_span){ .start = start, .length = length };
}

/*
 * Nothing that another user's key names is touched. A copy through the module could wait for ever
 * on a page of that user's, or be turned on a region of this one's.
 */
static int open_foreign_rkey(struct memtug_peer *peer, struct rkey *rkey,
			     const struct rkey_wire *key, bool once)
{
	struct rkey_wire bare = {
		.endpoint = key->endpoint,
		.address = key->address,
		.length = key->length,
		.token = key->token,
		.slot = key->slot,
		.access = key->access,
		.cookie_error = -EPERM,
	};

	return rkey_open(rkey, &peer->owner, &bare, once, false);
}

int peer_open_rkey(struct memtug_peer *peer, struct rkey *rkey, const struct rkey_wire *key,
		   bool once)
{
	struct link *link = &peer->link;
	int err;

	if (key->endpoint != peer->owner.id)
		return fail(-EXDEV, "the key belongs to another endpoint than this peer");
	err = link_connect(link);
	if (err)
		return err;
	/* The pid comes with the socket, and the peer's backlog had no room for that. */
	if (link->socket < 0 && !link_is_self(link) && !link_is_rank(link) && !link->remote)
		return -EAGAIN;
	peer->owner.row = link->row;
	if (link->foreign)
		return open_foreign_rkey(peer, rkey, key, once);
	peer->owner.pid = link->pid;
	peer->owner.remote = link->remote;
	if (!peer->owner.hazard && link->lane)
		peer->owner.hazard = &link->lane->hazard;
	return rkey_open(rkey, &peer->owner, key, once, trust_is_mutual(peer, key));
}

int peer_map_error(struct memtug_peer *peer, int err)
{
	char text[ERROR_TEXT_MAX];
	int gone;

	if (err != -ESTALE && err != -EOPNOTSUPP)
		return err;
	memcpy(text, memtug_last_error(), sizeof(text));
	gone = link_probe(&peer->link);
	return gone ? gone : fail(err, "%s", text);
}
