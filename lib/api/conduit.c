// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on conduits. */
#include "api/conduit.h"
#include "config/attributes.h"
#include "core/endpoint.h"
#include "link/remote.h"
#include "util/abi.h"

static struct memtug_endpoint *endpoint_of(const struct memtug_conduit *conduit)
{
	return container_of(conduit_owner(conduit), struct memtug_endpoint, host.contact);
}

static int need_net(struct memtug_endpoint *endpoint)
{
	int err = endpoint->closed ? fail(-ECANCELED, "the endpoint is closing") :
				     link_host_need_net(&endpoint->host);

	endpoint->registry.invalidate = endpoint->host.net ? net_mr_invalidate : NULL;
	endpoint->registry.invalidate_arg = endpoint->host.net;
	return err;
}

static int open_one(struct memtug_endpoint *endpoint, const char *text, size_t length,
		    struct memtug_conduit **conduit)
{
	int err = need_net(endpoint);

	return err ? err : net_open(endpoint->host.net, text, length, conduit);
}

int conduits_open(struct memtug_endpoint *endpoint)
{
	const char *at = endpoint->config.conduits ? endpoint->config.conduits : "";

	for (size_t length; (length = attributes_next(&at)); at += length) {
		int err = open_one(endpoint, at, length, NULL);

		if (err)
			return fail(err, "conduits: %.*s: %s", (int)length, at,
				    memtug_last_error());
	}
	return 0;
}

int memtug_endpoint_transport(struct memtug_endpoint *endpoint, unsigned int index,
			      struct memtug_transport_info *info)
{
	struct memtug_transport_info result;
	int err;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	err = need_net(endpoint);
	if (!err)
		err = net_transport(endpoint->host.net, index, &result);
	return err ? err :
		     abi_write(info, &result, sizeof(result),
			       size_through(struct memtug_transport_info, obstacle));
}

int memtug_conduit_open(struct memtug_endpoint *endpoint, const char *attributes,
			struct memtug_conduit **conduit)
{
	const char *text = attributes ? attributes : "";

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint, return fail_inherited());
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	/* A thread that sleeps must arm the new conduit too. */
	endpoint->events++;
	return open_one(endpoint, text, strlen(text), conduit);
}

int memtug_conduit_close(struct memtug_conduit *conduit)
{
	struct memtug_endpoint *endpoint = conduit ? endpoint_of(conduit) : NULL;

	if (!endpoint || endpoint_inherited(endpoint))
		return 0;
	guard_own_endpoint(endpoint);
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	net_close(conduit);
	link_host_poll_net_soon(&endpoint->host);
	endpoint->events++;
	return 0;
}

int memtug_endpoint_conduit(struct memtug_endpoint *endpoint, unsigned int index,
			    struct memtug_conduit **result)
{
	struct memtug_conduit *conduit;

	if (!endpoint || !result)
		return fail_null("endpoint or the result pointer");
	guard_endpoint(endpoint, return fail_inherited());
	conduit = endpoint->host.net ? net_conduit(endpoint->host.net, index) : NULL;
	if (!conduit)
		return fail(-ENOENT, "there is no conduit %u", index);
	*result = conduit;
	return 0;
}

int memtug_conduit_query(struct memtug_conduit *conduit, struct memtug_conduit_info *info)
{
	struct memtug_conduit_info result;

	if (!conduit)
		return fail_null("conduit");
	if (endpoint_inherited(endpoint_of(conduit)))
		return fail_inherited();
	net_query(conduit, &result);
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_conduit_info, dropped));
}

int memtug_peer_conduit(struct memtug_peer *peer, struct memtug_conduit **result)
{
	struct memtug_conduit *conduit = NULL;
	const struct remote_link *remote;

	if (!peer || !result)
		return fail_null("peer or the result pointer");
	guard_endpoint(peer->endpoint, return fail_inherited());
	if (peer->link.error)
		return link_error(&peer->link);
	remote = peer->link.remote;
	if (remote && remote->channel)
		conduit = channel_conduit(remote->channel);
	if (remote && !conduit)
		return fail(-ENOTCONN, "the peer has not answered on any conduit yet");
	*result = conduit;
	return 0;
}

int memtug_endpoint_set_job_key(struct memtug_endpoint *endpoint, const void *key, size_t size)
{
	int err;

	if (!endpoint)
		return fail_null("endpoint");
	if (!key && size)
		return fail(-EFAULT, "the key is null");
	guard_endpoint(endpoint, return fail_inherited());
	err = need_net(endpoint);
	/* With no way to other nodes, there is no traffic for the key to guard. */
	if (err)
		return err == -ELIBACC ? 0 : err;
	return net_set_job_key(endpoint->host.net, key, size);
}
