// SPDX-License-Identifier: BSD-2-Clause
/* Telling the program of the clients that come and go. */
#include <stdlib.h>

#include "core/server.h"
#include "util/abi.h"

#define UNASKED_MAX 64 /* clients that have gone, kept for a program that may never ask */
#define FIRST_EVENT_SIZE size_through(struct memtug_client_event, uid)

static struct server_client *client_of_event(struct list *node)
{
	return container_of(node, struct server_client, event);
}

void server_init(struct memtug_endpoint *endpoint)
{
	list_init(&endpoint->client_events);
	list_init(&endpoint->guarded_clients);
	list_init(&endpoint->user_accounts);
}

int server_check_client(struct link *link)
{
	struct memtug_peer *peer = link_peer(link);
	struct server_client *client;

	if (peer->endpoint->closing)
		return fail(-ECONNRESET, "the endpoint is closing");
	client = calloc(1, sizeof(*client));
	if (!client)
		return fail(-ENOMEM, "no memory for a client");
	client->peer = peer;
	list_init(&client->event);
	list_init(&client->guarded);
	peer->client = client;
	return link->guarded ? guard_open(client) : 0;
}

static void queue_event(struct server_client *client)
{
	list_include(&client->peer->endpoint->client_events, &client->event);
	client->peer->endpoint->events++;
}

void server_client_arrived(struct link *link)
{
	queue_event(link_peer(link)->client);
}

static void forget_unasked(struct memtug_endpoint *endpoint)
{
	unsigned int departed = 0;

	for (struct list *node = endpoint->client_events.prev; node != &endpoint->client_events;
	     node = node->prev) {
		if (client_of_event(node)->departed && ++departed > UNASKED_MAX) {
			list_remove(node);
			peer_release(client_of_event(node)->peer);
			return;
		}
	}
}

void server_peer_failed(struct memtug_peer *peer)
{
	struct server_client *client = peer->client;

	/* One that was refused has never come. */
	if (!client || (!client->arrival_reported && !list_linked(&client->event)))
		return;
	client->departed = true;
	if (!peer->endpoint->client_events_wanted)
		list_remove(&client->event);
	queue_event(client);
	if (!peer->endpoint->client_events_wanted)
		forget_unasked(peer->endpoint);
	if (peer->link.guarded)
		guard_trim_leftovers(peer);
}

void server_peer_removed(struct memtug_peer *peer)
{
	if (!peer->client)
		return;
	list_remove(&peer->client->event);
	if (!peer->client->departed && peer->client->user && !peer->endpoint->closed)
		guard_trim_leftovers(peer);
	peer->client->departed = true;
}

void server_peer_destroy(struct memtug_peer *peer)
{
	if (peer->client && peer->client->user)
		guard_close(peer->client);
	free(peer->client);
}

static bool has_event(const void *endpoint)
{
	return !list_empty(&((const struct memtug_endpoint *)endpoint)->client_events);
}

static struct memtug_client_event take_event(struct server_client *client)
{
	struct memtug_peer *peer = client->peer;
	struct memtug_client_event event = {
		.status = client->arrival_reported ? memtug_peer_status(peer) : 0,
		.peer = peer,
		.name = peer->link.named->server->listener.name.text,
		.pid = peer->link.pid,
		.uid = peer->link.named->uid,
	};

	if (client->arrival_reported || !client->departed)
		list_remove(&client->event);
	client->arrival_reported = true;
	peer->known = true;
	return event;
}

int memtug_endpoint_client_event(struct memtug_endpoint *endpoint, int timeout_ms,
				 struct memtug_client_event *event)
{
	struct memtug_client_event next;
	int err;

	if (!endpoint || !event)
		return fail_null("endpoint or the event");
	err = abi_check(event, FIRST_EVENT_SIZE) ?: check_timeout(timeout_ms);
	if (err)
		return err;
	guard_endpoint(endpoint, return fail_inherited());
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	if (!endpoint->host.names || list_empty(&endpoint->host.names->servers))
		return fail(-EINVAL, "the endpoint listens on no name");
	endpoint->client_events_wanted = true;
	if (!has_event(endpoint))
		err = endpoint_wait_for_peers(endpoint, timeout_ms, has_event, endpoint);
	if (err)
		return err;
	next = take_event(client_of_event(endpoint->client_events.next));
	return abi_write(event, &next, sizeof(next), FIRST_EVENT_SIZE);
}
