// SPDX-License-Identifier: BSD-2-Clause
/* The clients that come and go: telling the program of them, and what becomes of their handles. */
#include <stdlib.h>

#include "core/server.h"
#include "util/abi.h"

#define UNASKED_MAX 64 /* clients that have gone, kept for a program that may never ask */
#define PAST_MAX 4096 /* so many of a user's clients go before a handle is used again */
#define LEAVERS_MAX 2048 /* as many as the budget for messages left behind allows */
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

static struct user_account *account_find(const struct memtug_endpoint *endpoint, uid_t uid)
{
	list_for_each(node, &endpoint->user_accounts)
		if (container_of(node, struct user_account, node)->uid == uid)
			return container_of(node, struct user_account, node);
	return NULL;
}

static struct user_account *account_create(struct memtug_endpoint *endpoint, uid_t uid)
{
	struct user_account *user = calloc(1, sizeof(*user));

	if (!user)
		return NULL;
	user->uid = uid;
	list_init(&user->past);
	list_insert(&endpoint->user_accounts, &user->node);
	return user;
}

int server_check_client(struct link *link)
{
	struct memtug_peer *peer = link_peer(link);
	struct memtug_endpoint *endpoint = peer->endpoint;
	struct user_account *user = NULL;
	struct server_client *client;
	uid_t uid = link->named->uid;

	client = calloc(1, sizeof(*client));
	if (client)
		user = account_find(endpoint, uid) ?: account_create(endpoint, uid);
	if (!user) {
		free(client);
		return fail(-ENOMEM, "no memory for a client");
	}
	user->clients++;
	client->user = user;
	client->peer = peer;
	list_init(&client->past);
	list_init(&client->event);
	list_init(&client->guarded);
	peer->client = client;
	if (!link->guarded)
		return 0;
	list_append(&endpoint->guarded_clients, &client->guarded);
	if (user->clients > endpoint->config.max_peers + PAST_MAX + LEAVERS_MAX)
		return fail(-EUSERS, "it has yet to remove the handles of user %u's past clients",
			    uid);
	return 0;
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
	if (!peer->client->departed && peer->link.guarded && !peer->endpoint->closed)
		guard_trim_leftovers(peer);
	peer->client->departed = true;
}

void server_peer_destroy(struct memtug_peer *peer)
{
	struct server_client *client = peer->client;

	if (!client)
		return;
	list_remove(&client->past);
	list_remove(&client->guarded);
	client->user->held -= client->held;
	if (!--client->user->clients) {
		list_remove(&client->user->node);
		free(client->user);
	}
	free(client);
}

void server_keep_handle(struct memtug_peer *peer)
{
	struct server_client *client = peer->client;

	if (!client)
		return;
	if (!client->held)
		list_remove(&client->guarded);
	client->user->departures += !list_linked(&client->past);
	client->last_use = client->user->departures;
	list_append(&client->user->past, &client->past);
}

/* One that is on the host's list may just have come with its last message. */
static bool handle_is_in_use(const struct server_client *client)
{
	struct memtug_peer *peer = client->peer;

	return memtug_peer_context(peer) || peer->pending || peer_is_referenced(peer) ||
	       list_linked(&peer->link.changed) ||
	       (client->arrival_reported && server_has_event(peer));
}

struct memtug_peer *server_find_handle(struct memtug_endpoint *endpoint, uid_t uid)
{
	struct user_account *user = account_find(endpoint, uid);

	while (user && !list_empty(&user->past)) {
		struct server_client *oldest = container_of(user->past.next, struct server_client,
							    past);

		if (user->departures - oldest->last_use < PAST_MAX)
			break;
		if (!handle_is_in_use(oldest))
			return oldest->peer;
		server_keep_handle(oldest->peer);
	}
	return NULL;
}

void server_dismiss_clients(struct memtug_endpoint *endpoint)
{
	if (list_empty(&endpoint->user_accounts))
		return;
	list_for_each(node, &endpoint->host.all) {
		struct memtug_peer *peer = container_of(node, struct memtug_peer, link.all);

		if (peer->client && !peer->link.error && !peer->pending &&
		    !list_linked(&peer->sending))
			peer_disconnect(peer, fail(-ECANCELED, "the endpoint is closing"));
	}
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
	if (list_linked(&client->past))
		server_keep_handle(peer);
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
