// SPDX-License-Identifier: BSD-2-Clause
/* The tag spaces of an endpoint, and what becomes of them when a peer fails or it closes. */
#include <stdlib.h>

#include "core/hooks.h"
#include "msg/tag.h"

int tagged_open(struct memtug_endpoint *endpoint)
{
	endpoint->tagged = calloc(1, sizeof(*endpoint->tagged));
	if (!endpoint->tagged)
		return fail(-ENOMEM, "no memory for an endpoint");
	list_init(&endpoint->tagged->claimed);
	list_init(&endpoint->tagged->throttled);
	return 0;
}

struct space *space_create(struct tagged *tagged, unsigned int number)
{
	struct space *space = calloc(1, sizeof(*space));

	if (!space)
		return NULL;
	list_init(&space->posted.fresh);
	list_init(&space->posted.indexed);
	list_init(&space->unexpected.messages);
	tagged->spaces[number] = space;
	return space;
}

struct shape *shapes_get(struct shapes *shapes, const struct pattern *pattern)
{
	struct shape *shape = shapes->shape;

	for (; shape < shapes->shape + shapes->count; shape++)
		if (shape->ignore == pattern->ignore && shape->any_source == !pattern->source)
			return shape;
	if (shapes->count == SHAPES_MAX)
		return NULL;
	shapes->count++;
	*shape = (struct shape){ .ignore = pattern->ignore, .any_source = !pattern->source };
	return shape;
}

static void end_posted(struct list *list, const struct memtug_peer *source, int status)
{
	list_for_each(node, list)
		if (request_of(node)->receive.pattern.source == source)
			request_end(request_of(node), status);
}

static void end_receives(struct tagged *tagged, const struct memtug_peer *source, int status)
{
	for (unsigned int i = 0; tagged && i < SPACES; i++) {
		if (tagged->spaces[i]) {
			end_posted(&tagged->spaces[i]->posted.indexed, source, status);
			end_posted(&tagged->spaces[i]->posted.fresh, source, status);
		}
	}
}

/* Those that named a peer have ended with it. */
void tagged_cancel(struct memtug_endpoint *endpoint)
{
	end_receives(endpoint->tagged, NULL, -ECANCELED);
}

void tagged_peer_failed(struct memtug_peer *peer)
{
	if (peer->link.rx_closed)
		arrival_abort(peer);
	list_remove(&peer->throttled);
	end_receives(peer->endpoint->tagged, peer, peer->link.error);
}

void tagged_peer_removed(struct memtug_peer *peer)
{
	struct tagged *tagged = peer->endpoint->tagged;

	list_for_each(node, &tagged->claimed) {
		struct memtug_claim *message = container_of(node, struct memtug_claim, node);

		if (message->peer == peer)
			message->peer = NULL;
	}
	/* A close frees them all in one pass, instead of one for each peer. */
	for (unsigned int i = 0; i < SPACES && !peer->endpoint->closed; i++) {
		if (!tagged->spaces[i])
			continue;
		list_for_each(node, &tagged->spaces[i]->unexpected.messages) {
			struct memtug_claim *message = container_of(node, struct memtug_claim,
								    node);

			if (message->peer == peer)
				unexpected_free(message);
		}
	}
}

static void free_messages(struct list *list)
{
	list_for_each(node, list)
		unexpected_free(container_of(node, struct memtug_claim, node));
}

void tagged_close(struct memtug_endpoint *endpoint)
{
	struct tagged *tagged = endpoint->tagged;

	if (!tagged)
		return;
	free_messages(&tagged->claimed);
	for (unsigned int i = 0; i < SPACES; i++) {
		struct space *space = tagged->spaces[i];

		if (!space)
			continue;
		free_messages(&space->unexpected.messages);
		index_destroy(&space->unexpected.index);
		index_destroy(&space->posted.index);
		free(space);
	}
	free(tagged);
}
