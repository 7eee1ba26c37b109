// SPDX-License-Identifier: BSD-2-Clause
/* The lists of an endpoint's clients. */
#include "core/endpoint.h"

void client_attach(struct endpoint_client *client, struct memtug_endpoint *endpoint,
		   const struct client_ops *ops)
{
	*client = (struct endpoint_client){ .ops = ops, .endpoint = endpoint };
	list_init(&client->all);
	list_init(&client->busy);
	list_append(endpoint->clients.next, &client->all);
}

void client_detach(struct endpoint_client *client)
{
	client_set_busy(client, false);
	list_remove(&client->all);
}

void client_set_busy(struct endpoint_client *client, bool busy)
{
	if (busy == list_linked(&client->busy))
		return;
	if (busy) {
		list_append(&client->endpoint->busy_clients, &client->busy);
		client->endpoint->watchers++;
	} else {
		list_remove(&client->busy);
		client->endpoint->watchers--;
	}
}

int clients_progress(struct memtug_endpoint *endpoint)
{
	int count = 0;

	list_for_each(node, &endpoint->busy_clients) {
		struct endpoint_client *client = container_of(node, struct endpoint_client, busy);

		if (client->ops->progress)
			count += client->ops->progress(client);
	}
	return count;
}

void clients_peer_failed(struct memtug_peer *peer)
{
	list_for_each(node, &peer->endpoint->clients) {
		struct endpoint_client *client = container_of(node, struct endpoint_client, all);

		if (client->ops->peer_failed)
			client->ops->peer_failed(client, peer);
	}
}

void clients_peer_removed(const struct memtug_peer *peer)
{
	list_for_each(node, &peer->endpoint->clients) {
		struct endpoint_client *client = container_of(node, struct endpoint_client, all);

		if (client->ops->peer_removed)
			client->ops->peer_removed(client, peer);
	}
}

void clients_close(struct memtug_endpoint *endpoint)
{
	while (!list_empty(&endpoint->clients)) {
		struct endpoint_client *client = container_of(endpoint->clients.next,
							      struct endpoint_client, all);

		client_detach(client);
		if (client->ops->close)
			client->ops->close(client);
	}
}
