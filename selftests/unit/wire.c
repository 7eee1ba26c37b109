// SPDX-License-Identifier: GPL-2.0
/* A driver that takes every frame. If a test gives a conduit RMA, it also ends the reads. */
#include <stdlib.h>

#include "link/remote.h"
#include "net/channel.h"
#include "util/blob.h"
#include "wire.h"

struct frame wire_last_sent;
bool wire_needs_poll;

static const struct conduit_addr addr = { .number = 1, .length = 4, .protocol = 7, .name = "wire" };

static int open_conduit(struct driver_setup *setup, const struct attributes *attributes,
			struct memtug_conduit **conduit)
{
	*conduit = malloc(sizeof(**conduit));
	if (!*conduit)
		return -ENOMEM;
	**conduit = (struct memtug_conduit){ .addr = addr, .frame_max = FRAME_MAX };
	return 0;
}

static void close_conduit(struct memtug_conduit *conduit)
{
	free(conduit);
}

static void release(struct driver_setup *setup)
{
}

static int resolve(struct memtug_conduit *conduit, const struct conduit_addr *name,
		   struct port_address *address)
{
	return 0;
}

static void unresolve(struct memtug_conduit *conduit, struct port_address *address)
{
}

static int send_frame(struct memtug_conduit *conduit, struct port_address *to,
		      const struct iovec parts[2])
{
	if (wire_needs_poll)
		return -EAGAIN;
	memcpy(&wire_last_sent, parts[0].iov_base, sizeof(wire_last_sent));
	return 0;
}

static int poll_conduit(struct memtug_conduit *conduit)
{
	int events = wire_needs_poll;

	wire_needs_poll = false;
	return events;
}

static uint64_t arm(struct memtug_conduit *conduit)
{
	return UINT64_MAX;
}

static void mr_invalidate(struct memtug_conduit *conduit, void *enclosing, uint64_t length)
{
}

static int mr_reg(struct memtug_conduit *conduit, const struct mem_span *span,
		  struct net_rkey *rkey, struct net_mr **mr)
{
	*mr = NULL;
	return 0;
}

/* A byte at a time. */
static int start_read(struct memtug_conduit *conduit, const struct port_address *from,
		      struct net_read *read)
{
	read->posted = 1;
	return 0;
}

static const struct driver driver = {
	.open = open_conduit,
	.close = close_conduit,
	.release = release,
	.resolve = resolve,
	.unresolve = unresolve,
	.send = send_frame,
	.poll = poll_conduit,
	.arm = arm,
	.mr_reg = mr_reg,
	.mr_invalidate = mr_invalidate,
	.read = start_read,
};

int wire_open(struct wire *wire, const char *const *settings)
{
	const struct memtug_options options = {
		.size = sizeof(options),
		.settings = settings,
		.settings_file = "",
	};
	struct link_host *host;
	int err = memtug_endpoint_open(&options, &wire->endpoint);

	if (err)
		return err;
	host = &wire->endpoint->host;
	err = net_create(&host->net, host->config, &driver, &host->contact);
	return err ? err : memtug_conduit_open(wire->endpoint, NULL, &wire->conduit);
}

static void fail_everybody(struct net *net)
{
	net_guard(net);

	list_for_each(node, &net->channels)
		channel_end(channel_of(node), -ECONNRESET);
}

void wire_close(struct wire *wire)
{
	fail_everybody(wire->endpoint->host.net);
	memtug_endpoint_close(wire->endpoint);
}

static void receive(struct wire *wire, const void *bytes, size_t length)
{
	net_guard(wire->endpoint->host.net);

	net_received(wire->conduit, bytes, length);
}

void wire_feed(struct wire *wire, const void *bytes, size_t length)
{
	receive(wire, bytes, length);
	do
		link_host_poll_net_soon(&wire->endpoint->host);
	while (memtug_endpoint_progress(wire->endpoint) > 0);
}

struct net_hello fake_peer_init(struct fake_peer *fake, struct wire *wire, uint64_t id)
{
	*fake = (struct fake_peer){
		.wire = wire,
		.contact = { id, { id, ~id }, 0, id, {} },
		.sequence = FIRST_SEQUENCE,
	};
	contact_add(&fake->contact, &addr);
	return (struct net_hello){ RELEASE, WINDOW_MIN, UINT64_MAX, fake->contact };
}

struct frame fake_peer_frame(const struct fake_peer *fake, enum frame_type type)
{
	return (struct frame){
		.key = frame_key(&fake->wire->endpoint->host.contact, 0),
		.sender = fake->contact.id,
		.sequence = fake->sequence,
		.acked = FIRST_SEQUENCE,
		.type = type,
		.conduit = addr.number,
	};
}

/* A copy of just that size lets the sanitizer see a read past it. */
void fake_peer_send(struct fake_peer *fake, const struct frame *frame, const void *payload,
		    size_t length)
{
	char *bytes = malloc(sizeof(*frame) + length);

	memcpy(mempcpy(bytes, frame, sizeof(*frame)), length ? payload : "", length);
	wire_feed(fake->wire, bytes, sizeof(*frame) + length);
	free(bytes);
}

struct memtug_peer *fake_peer_handle(const struct fake_peer *fake)
{
	char address[MEMTUG_ADDRESS_MAX];
	struct memtug_peer *peer = NULL;

	blob_pack(BLOB_ADDRESS, &fake->contact, sizeof(fake->contact), address, sizeof(address));
	memtug_peer_add(fake->wire->endpoint, address, sizeof(address), &peer);
	return peer;
}
