// SPDX-License-Identifier: BSD-2-Clause
/* Peers: their handles, and what becomes of their operations when they fail. */
#include <stdlib.h>

#include "rma/rma_async.h"
#include "core/hooks.h"
#include "msg/am_recv.h"
#include "rndv/rndv_send.h"
#include "rma/rma_emul.h"
#include "link/stats.h"
#include "util/abi.h"
#include "util/blob.h"

static struct memtug_endpoint *host_endpoint(struct link_host *host)
{
	return container_of(host, struct memtug_endpoint, host);
}

static void ask(struct rkey_owner *owner, const struct segment_id *id)
{
	link_ask(&container_of(owner, struct memtug_peer, owner)->link, id);
}

static struct link *create(struct link_host *host, uint64_t id)
{
	struct memtug_peer *peer = calloc(1, sizeof(*peer));

	if (!peer)
		return NULL;
	peer->endpoint = host_endpoint(host);
	list_init(&peer->queue);
	list_init(&peer->sending);
	list_init(&peer->faulty);
	list_init(&peer->throttled);
	list_init(&peer->remotes);
	list_init(&peer->offers);
	list_init(&peer->duties);
	list_init(&peer->fetches.offered);
	list_init(&peer->fetches.started);
	list_init(&peer->fetches.pulls);
	list_init(&peer->fetches.reachable);
	list_init(&peer->fetches.hauls);
	list_init(&peer->fetches.answers);
	rkey_owner_init(&peer->owner, &peer->endpoint->rkeys, id, ask);
	return &peer->link;
}

static int lend(struct link_host *host, const struct segment_id *id)
{
	return registry_lend(&host_endpoint(host)->registry, id);
}

static void borrowed(struct link *link, const struct segment_id *id, int fd)
{
	rkey_owner_take_fd(&link_peer(link)->owner, id, fd);
}

const struct link_ops peer_link_ops = { create, lend, borrowed };

int memtug_peer_add(struct memtug_endpoint *endpoint, const void *blob, size_t size,
		    struct memtug_peer **peer)
{
	struct contact contact;
	struct link *link;
	int err;

	if (!endpoint || !peer)
		return fail_null("endpoint or the result pointer");
	guard_endpoint(endpoint);
	if (endpoint->closed)
		return fail(-ECANCELED, "the endpoint is closing");
	err = blob_unpack(BLOB_ADDRESS, &contact, sizeof(contact), blob, size);
	if (!err)
		err = link_find_contact(&endpoint->host, &contact, &link);
	if (err)
		return err;
	*peer = link_peer(link);
	(*peer)->known = true;
	return 0;
}

/* An offer that has been cut has its outcome, and only waited to tell the peer. */
static void end_all(struct list *requests, int err)
{
	while (!list_empty(requests)) {
		struct memtug_request *request = request_of(list_pop(requests));

		request_end(request, request->offer && request->message.cut ?
					     request->message.outcome :
					     err);
	}
}

void peer_cancel(struct memtug_peer *peer)
{
	int err = peer->link.error;

	relay_cancel(peer, err);
	end_all(&peer->queue, err);
	end_all(&peer->offers, err);
	fetches_cancel(peer);
	/* A peer that has gone may have left the rest of a message in its ring. */
	if (peer->inbox && !peer->inbox->fetch && peer->link.rx_closed)
		inbox_free(peer);
	/* Sends to another node end before they arrive, so only a flush can say that some did not. */
	if (link_write_off(&peer->link) && !peer->flush_error) {
		peer->flush_error = err;
		list_append(&peer->endpoint->faulty, &peer->faulty);
	}
	tagged_peer_failed(peer);
	list_remove(&peer->sending);
	rkey_owner_flush(&peer->owner);
}

/* Takes back all that the user has of a failed peer. */
static void disown(struct memtug_peer *peer)
{
	fifo_abort(&peer->link);
	fifo_stop_reading(&peer->link);
	peer_cancel(peer);
	background_wait(peer->endpoint, &peer->transfers);
	requests_disown(peer);
	tagged_peer_removed(peer);
	list_for_each(node, &peer->remotes)
		remote_put(container_of(node, struct memtug_remote, node));
	list_remove(&peer->faulty);
	peer->flush_error = 0;
	peer->context = NULL;
	peer->known = false;
}

void peer_destroy(struct memtug_peer *peer)
{
	disown(peer);
	rkey_owner_destroy(&peer->owner);
	link_destroy(&peer->link);
	free(peer);
}

static void mourn(struct memtug_peer *peer)
{
	struct memtug_endpoint *endpoint = peer->endpoint;
	memtug_failure_fn handler = endpoint->on_failure;
	void *arg = endpoint->failure_arg;
	unsigned int depth;
	int status;

	peer->failure_reported = true;
	clients_peer_failed(peer);
	if (!handler || !peer->known)
		return;
	status = link_error(&peer->link);
	depth = endpoint_drop_lock(endpoint);
	handler(peer, status, arg);
	endpoint_retake_lock(endpoint, depth);
}

void peer_reap(struct memtug_peer *peer)
{
	peer_cancel(peer);
	if (!peer->failure_reported)
		mourn(peer);
	/* The peer may have been found gone while the handler ran. It is on the list again if so. */
	if (list_empty(&peer->fetches.started) && link_settle(&peer->link) && !peer->known)
		peer_destroy(peer);
}

int memtug_peer_remove(struct memtug_peer *peer)
{
	struct memtug_endpoint *endpoint;
	int err;

	if (!peer || registry_inherited(&peer->endpoint->registry))
		return 0;
	endpoint = peer->endpoint;
	guard_endpoint(endpoint);
	err = endpoint_quiesce(endpoint);
	if (err)
		return err;
	if (!peer->link.error)
		return fail(-EBUSY, "the peer has not failed");
	if (fetches_in_danger(peer))
		return fail(-EBUSY, "the peer may still be writing to a receive buffer");
	if (!peer->failure_reported)
		clients_peer_failed(peer);
	peer->failure_reported = true;
	clients_peer_removed(peer);
	/* If the peer may still be reading our memory, it lingers until it has closed its end. */
	disown(peer);
	peer_reap(peer);
	return 0;
}

int memtug_peer_status(const struct memtug_peer *peer)
{
	if (!peer)
		return fail_null("peer");
	guard_endpoint(peer->endpoint);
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
	guard_endpoint(peer->endpoint);
	result.flags = link_flags(&peer->link);
	result.pending = peer->pending;
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_peer_info, pending));
}

bool peer_send_control(struct memtug_peer *peer, uint8_t kind, uint8_t id, const void *data,
		       uint32_t length)
{
	void *room = fifo_reserve_control(&peer->link, length);

	if (!room)
		return false;
	memcpy(room, data, length);
	fifo_commit(&peer->link, kind, id, length);
	return true;
}

int peer_open_rkey(struct memtug_peer *peer, struct rkey *rkey, const struct rkey_wire *key, bool brief)
{
	struct link *link = &peer->link;
	int err;

	if (key->endpoint != link->address.id)
		return fail(-EXDEV, "the key belongs to another endpoint than this peer");
	err = link_connect(link);
	if (err)
		return err;
	/* The pid comes with the socket, and the peer's backlog had no room for that. */
	if (link->socket.fd < 0 && !link_is_self(link) && !link->remote)
		return -EAGAIN;
	peer->owner.pid = link->pid;
	peer->owner.remote = link->remote;
	peer->owner.row = link->row;
	return rkey_open(rkey, &peer->owner, key, brief);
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
