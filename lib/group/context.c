// SPDX-License-Identifier: BSD-2-Clause
/* What ties groups to their endpoint: its progress, its failed peers, its sleep and its close. */
#include <stdlib.h>

#include "coll/task.h"
#include "group/group.h"
#include "group/context_id.h"

static struct groups *client_groups(struct endpoint_client *client)
{
	return container_of(client, struct groups, client);
}

static void peer_failed(struct endpoint_client *client, struct memtug_peer *peer)
{
	list_for_each(node, &client_groups(client)->all)
		group_forget_peer(container_of(node, struct memtug_group, in_all), peer);
}

static void peer_removed(struct endpoint_client *client, const struct memtug_peer *peer)
{
	seeds_forget(&group_context_of(client_groups(client))->seeds, peer->link.address.id);
}

static void close_all(struct endpoint_client *client)
{
	struct groups *groups = client_groups(client);

	list_for_each(node, &groups->all)
		group_free(container_of(node, struct memtug_group, in_all), -ECONNRESET);
	segments_close(groups);
	seeds_forget_all(&group_context_of(groups)->seeds);
	free(group_context_of(groups));
}

static const struct client_ops ops = { coll_progress, peer_failed, peer_removed, close_all };

int groups_of(struct memtug_endpoint *endpoint, struct groups **result)
{
	const char *name = reduce_kernel_names[endpoint->config.reduce_kernels];
	const struct kernels *kernels;
	struct group_context *owner;
	struct groups *groups;

	list_for_each(node, &endpoint->clients) {
		struct endpoint_client *client = container_of(node, struct endpoint_client, all);

		if (client->ops == &ops) {
			*result = client_groups(client);
			return 0;
		}
	}
	kernels = kernels_find(name);
	if (!kernels)
		return fail(-EINVAL, "reduce_kernels is %s, which this CPU cannot run", name);
	owner = calloc(1, sizeof(*owner));
	if (!owner)
		return fail_memory();
	groups = &owner->coll;
	groups->endpoint = endpoint;
	groups->kernels = kernels;
	list_init(&groups->all);
	list_init(&groups->busy);
	list_init(&owner->segments);
	list_init(&owner->seeds);
	client_attach(&groups->client, endpoint, &ops);
	*result = groups;
	return 0;
}
