// SPDX-License-Identifier: BSD-2-Clause
/* The public calls on conduits and on addresses. */
#include <stdio.h>

#include "config/attributes.h"
#include "config/text.h"
#include "core/endpoint.h"
#include "link/remote.h"
#include "util/abi.h"
#include "util/blob.h"

#define PREFIX "memtug:"
#define HEX_DIGITS "0123456789abcdef"

static struct memtug_endpoint *endpoint_of(const struct memtug_conduit *conduit)
{
	return container_of(conduit_owner(conduit), struct memtug_endpoint, host.contact);
}

static int need_net(struct memtug_endpoint *endpoint)
{
	int err = endpoint->closed ? fail(-ECANCELED, "the endpoint is closing") :
				     link_host_need_net(&endpoint->host);

	endpoint->registry.invalidate = endpoint->host.net ? net_forget : NULL;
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

int conduit_via(const struct memtug_endpoint *endpoint, const struct memtug_conduit *conduit)
{
	if (endpoint_of(conduit) != endpoint)
		return fail(-EINVAL, "the conduit belongs to another endpoint");
	return conduit_number(conduit);
}

int memtug_endpoint_transport(struct memtug_endpoint *endpoint, unsigned int index,
			      struct memtug_transport_info *info)
{
	struct memtug_transport_info result;
	int err;

	if (!endpoint)
		return fail_null("endpoint");
	guard_endpoint(endpoint);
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
	guard_endpoint(endpoint);
	if (endpoint_in_callback(endpoint))
		return fail_in_callback();
	/* A thread that sleeps must arm the new conduit too. */
	endpoint->events++;
	return open_one(endpoint, text, strlen(text), conduit);
}

int memtug_conduit_close(struct memtug_conduit *conduit)
{
	struct memtug_endpoint *endpoint = conduit ? endpoint_of(conduit) : NULL;

	if (!endpoint || registry_inherited(&endpoint->registry))
		return 0;
	guard_endpoint(endpoint);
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
	guard_endpoint(endpoint);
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
	guard_endpoint(peer->endpoint);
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
	guard_endpoint(endpoint);
	err = need_net(endpoint);
	/* With no way to other nodes, there is no traffic for the key to guard. */
	if (err)
		return err == -ELIBACC ? 0 : err;
	return net_set_job_key(endpoint->host.net, key, size);
}

int memtug_address_node(const void *address, size_t size, uint64_t *node)
{
	struct contact contact;
	int err = node ? blob_unpack(BLOB_ADDRESS, &contact, sizeof(contact), address, size) :
			 fail_null("result pointer");

	if (!err)
		*node = contact.node;
	return err;
}

int memtug_address_format(const void *address, size_t size, char *text, size_t room)
{
	struct blob_header header;
	size_t length;
	uint64_t node;
	int err = memtug_address_node(address, size, &node);

	if (err)
		return err;
	memcpy(&header, address, sizeof(header));
	length = strlen(PREFIX) + 2 * (size_t)header.length;
	if (room <= length)
		return fail(-ENOBUFS, "the text takes %zu bytes, and there is room for %zu",
			    length + 1, room);
	if (!text)
		return fail(-EFAULT, "the buffer for the text is null");
	text = stpcpy(text, PREFIX);
	for (size_t i = 0; i < header.length; i++)
		snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)address)[i]);
	return (int)length;
}

static int digit_value(char digit)
{
	const char *at = digit >= '0' ? strchr(HEX_DIGITS, digit | 0x20) : NULL;

	return at ? (int)(at - HEX_DIGITS) : -1;
}

int memtug_address_parse(const char *text, void *address, size_t size)
{
	uint8_t bytes[MEMTUG_ADDRESS_MAX];
	size_t length = 0;
	uint64_t node;
	int err;

	if (!text)
		return fail(-EFAULT, "the text is null");
	text = text_after(text + text_blanks(text), PREFIX);
	if (!text)
		return fail(-EBADMSG, "a printable address starts with \"%s\"", PREFIX);
	for (; length < sizeof(bytes) && digit_value(text[0]) >= 0 && digit_value(text[1]) >= 0;
	     text += 2)
		bytes[length++] = digit_value(text[0]) * 16 + digit_value(text[1]);
	if (text[text_blanks(text)])
		return fail(-EBADMSG, "the text goes on with something that is no address");
	err = memtug_address_node(bytes, length, &node);
	if (err)
		return err;
	if (size < length)
		return fail(-ENOBUFS, "the address takes %zu bytes, and there is room for %zu",
			    length, size);
	if (!address)
		return fail(-EFAULT, "the buffer for the address is null");
	memcpy(address, bytes, length);
	return (int)length;
}
