// SPDX-License-Identifier: BSD-2-Clause
/* What ties groups to their endpoint: the hooks for progress, failed peers and closing. */
#include <stdlib.h>

#include "coll/p2p.h"
#include "coll/task.h"
#include "group/group.h"

static struct coll_context *client_context(struct endpoint_client *client)
{
	return container_of(client, struct coll_context, client);
}

static void context_peer_failed(struct endpoint_client *client, struct memtug_peer *peer)
{
	list_for_each(node, &client_context(client)->all)
		group_clear_peer(container_of(node, struct memtug_group, in_all), peer);
	p2p_drop_all_from(peer);
	group_context_of(client_context(client))->mailbox.events++;
}

static void context_peer_removed(struct endpoint_client *client, const struct memtug_peer *peer)
{
	mailbox_peer_removed(client_context(client), peer);
}

static void context_close(struct endpoint_client *client)
{
	struct coll_context *context = client_context(client);

	list_for_each(node, &context->all)
		group_free(container_of(node, struct memtug_group, in_all), -ECONNRESET);
	segments_close(context);
	notices_destroy(context);
	mailbox_destroy(&group_context_of(context)->mailbox);
	free(group_context_of(context));
}

static bool context_uses_memory(struct endpoint_client *client, struct range range)
{
	list_for_each(node, &client_context(client)->all)
		if (tasks_use_memory(container_of(node, struct memtug_group, in_all), range))
			return true;
	return false;
}

static const struct client_ops ops = { coll_progress, context_peer_failed, context_peer_removed,
				       context_close, context_uses_memory };

int group_context_get(struct memtug_endpoint *endpoint, struct coll_context **result)
{
	const char *name = reduce_kernel_names[endpoint->config.reduce_kernels];
	struct group_context *owner;
	struct coll_context *context;

	list_for_each(node, &endpoint->clients) {
		struct endpoint_client *client = container_of(node, struct endpoint_client, all);

		if (client->ops == &ops) {
			*result = client_context(client);
			return 0;
		}
	}
	owner = calloc(1, sizeof(*owner));
	if (!owner)
		return fail_memory();
	mailbox_init(&owner->mailbox);
	context = &owner->coll;
	context->endpoint = endpoint;
	context->kernels = kernels_find(name);
	list_init(&context->all);
	list_init(&context->busy);
	list_init(&owner->segments);
	list_init(&context->outgoing);
	client_attach(&context->client, endpoint, &ops);
	*result = context;
	return 0;
}
