// SPDX-License-Identifier: BSD-2-Clause
/* What ties groups to their endpoint: its progress, its failed peers, its sleep and its close. */
#include <stdlib.h>

#include "group/call.h"
#include "group/seed.h"

static struct groups *client_groups(struct endpoint_client *client)
{
	return container_of(client, struct groups, client);
}

static int progress(struct endpoint_client *client)
{
	struct groups *groups = client_groups(client);
	uint64_t deadline = UINT64_MAX;
	int count = 0;

	list_for_each(node, &groups->busy) {
		struct memtug_group *group = container_of(node, struct memtug_group, in_busy);

		if (!list_empty(&group->calls))
			count += calls_progress(group);
		if (list_empty(&group->calls))
			list_remove(node);
		else
			deadline = min_u64(deadline, calls_deadline(group));
	}
	client->deadline = deadline == UINT64_MAX ? 0 : deadline;
	if (list_empty(&groups->busy))
		client_set_busy(client, false);
	return count;
}

static void peer_failed(struct endpoint_client *client, struct memtug_peer *peer)
{
	list_for_each(node, &client_groups(client)->all)
		group_forget_peer(container_of(node, struct memtug_group, in_all), peer);
}

static void peer_removed(struct endpoint_client *client, const struct memtug_peer *peer)
{
	seeds_forget(&client_groups(client)->seeds, peer->link.address.id);
}

static void close_all(struct endpoint_client *client)
{
	struct groups *groups = client_groups(client);

	list_for_each(node, &groups->all)
		group_free(container_of(node, struct memtug_group, in_all), -ECONNRESET);
	segments_close(groups);
	seeds_forget_all(&groups->seeds);
	free(groups);
}

static const struct client_ops ops = { progress, peer_failed, peer_removed, close_all };

int groups_of(struct memtug_endpoint *endpoint, struct groups **result)
{
	const char *name = reduce_kernel_names[endpoint->config.reduce_kernels];
	const struct kernels *kernels;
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
	groups = calloc(1, sizeof(*groups));
	if (!groups)
		return fail_memory();
	groups->endpoint = endpoint;
	groups->kernels = kernels;
	list_init(&groups->all);
	list_init(&groups->busy);
	list_init(&groups->segments);
	list_init(&groups->seeds);
	client_attach(&groups->client, endpoint, &ops);
	*result = groups;
	return 0;
}

void groups_add_busy(struct memtug_group *group)
{
	list_include(&group->groups->busy, &group->in_busy);
	client_set_busy(&group->groups->client, true);
	/* Another thread may be asleep without having asked to be woken for flags. */
	group->endpoint->events++;
}

void groups_wait(const struct memtug_group *group, int timeout_ms, bool (*over)(const void *arg),
		 const void *arg)
{
	/* The endpoint would find this out too, but only after it had spun for a while. */
	if (group->crowded)
		spin_set_oversubscribed(&group->endpoint->host.spin, true);
	endpoint_wait(group->endpoint, timeout_ms, over, arg);
}
