// SPDX-License-Identifier: GPL-2.0
/* Conduits within one process. A conduit's name is the index of its port. */
#include <stdlib.h>

#include "fabric.h"
#include "input.h"
#include "net/channel.h"
#include "net/ofi/ofi.h"
#include "sandbox.h"

#define PORTS_MAX 4
#define READS_MAX 4
#define READ_PIECE 30000
#define NAP_MS 250

struct port {
	struct memtug_conduit conduit;
	struct list queue;
	struct net_read *reads[READS_MAX];
};

struct net_mr {
	struct list node;
	struct mem_span span;
	uint64_t key; /* 0 unless a peer may read it */
};

static struct {
	struct port *ports[PORTS_MAX];
	unsigned int opened;
	unsigned int congested;
	struct list mrs;
	uint64_t keys;
	bool rma;
} fabric;

void fabric_reset(void)
{
	memset(&fabric, 0, sizeof(fabric));
	list_init(&fabric.mrs);
	fabric.rma = !one_in(4);
}

void fabric_congest(unsigned int count)
{
	fabric.congested = count;
}

static struct port *port_of(struct memtug_conduit *conduit)
{
	return container_of(conduit, struct port, conduit);
}

struct list *fabric_queue(struct memtug_conduit *conduit)
{
	return &port_of(conduit)->queue;
}

void datagram_append(struct list *queue, const void *bytes, size_t length)
{
	struct datagram *datagram = malloc(sizeof(*datagram));

	REQUIRE(datagram);
	datagram->length = length;
	datagram->bytes = malloc(length);
	REQUIRE(datagram->bytes);
	memcpy(datagram->bytes, bytes, length);
	list_insert(queue, &datagram->node);
}

void datagram_free(struct datagram *datagram)
{
	list_remove(&datagram->node);
	free(datagram->bytes);
	free(datagram);
}

static int open_port(struct driver_setup *setup, const struct attributes *attributes,
		     struct memtug_conduit **conduit)
{
	struct port *port = calloc(1, sizeof(*port));

	REQUIRE(port && fabric.opened < PORTS_MAX);
	port->conduit = (struct memtug_conduit){
		.addr = { .length = 1, .protocol = 1, .name = { fabric.opened } },
		.frame_max = FRAME_MAX / 16,
		.rma = fabric.rma,
	};
	list_init(&port->queue);
	fabric.ports[fabric.opened++] = port;
	*conduit = &port->conduit;
	return 0;
}

static void close_port(struct memtug_conduit *conduit)
{
	list_for_each(node, fabric_queue(conduit))
		datagram_free(container_of(node, struct datagram, node));
	fabric.ports[conduit->addr.name[0]] = NULL;
	free(port_of(conduit));
}

static void release(struct driver_setup *setup)
{
}

static int resolve(struct memtug_conduit *conduit, const struct conduit_addr *addr,
		   struct port_address *address)
{
	address->handle = addr->name[0];
	return address->handle < PORTS_MAX ? 0 : fail(-EINVAL, "there is no such port");
}

static void unresolve(struct memtug_conduit *conduit, struct port_address *address)
{
}

static int send_frame(struct memtug_conduit *conduit, struct port_address *to,
		      const struct iovec parts[2])
{
	size_t length = parts[0].iov_len + parts[1].iov_len;
	char frame[FRAME_MAX];

	REQUIRE(length <= conduit->frame_max);
	if (fabric.congested) {
		fabric.congested--;
		return -EAGAIN;
	}
	memcpy(frame, parts[0].iov_base, parts[0].iov_len);
	if (parts[1].iov_len)
		memcpy(frame + parts[0].iov_len, parts[1].iov_base, parts[1].iov_len);
	if (fabric.ports[to->handle])
		datagram_append(&fabric.ports[to->handle]->queue, frame, length);
	return 0;
}

static int copy_piece(const struct net_read *read)
{
	uint64_t offset = read->rkey.address + read->moved;

	list_for_each(node, &fabric.mrs) {
		const struct net_mr *mr = container_of(node, struct net_mr, node);

		if (!mr->key || mr->key != read->rkey.key ||
		    !range_within(offset, read->posted, mr->span.length))
			continue;
		memmove((char *)read->span.start + read->moved, (char *)mr->span.start + offset,
			read->posted);
		return 0;
	}
	return -EACCES;
}

/*
 * Only what was there at the start, since a forged conduit address can have a conduit answer
 * itself.
 */
static int poll_port(struct memtug_conduit *conduit)
{
	struct port *port = port_of(conduit);
	struct list arrived;
	int events = 0;

	list_init(&arrived);
	while (!list_empty(&port->queue))
		list_append(&arrived, port->queue.next);
	list_for_each(node, &arrived) {
		struct datagram *datagram = container_of(node, struct datagram, node);

		net_received(conduit, datagram->bytes, datagram->length);
		datagram_free(datagram);
		events++;
	}
	for (int i = 0; i < READS_MAX; i++) {
		struct net_read *read = port->reads[i];

		port->reads[i] = NULL;
		if (read)
			net_read_piece_ended(read, copy_piece(read));
		events += !!read;
	}
	return events;
}

static uint64_t arm(struct memtug_conduit *conduit)
{
	return list_empty(fabric_queue(conduit)) ? UINT64_MAX : 0;
}

static int mr_reg(struct memtug_conduit *conduit, const struct mem_span *span,
		  struct net_rkey *rkey, struct net_mr **mr)
{
	*mr = malloc(sizeof(**mr));
	REQUIRE(*mr);
	**mr = (struct net_mr){ .span = *span, .key = rkey ? ++fabric.keys : 0 };
	list_insert(&fabric.mrs, &(*mr)->node);
	if (rkey)
		rkey->key = (*mr)->key;
	return 0;
}

static void mr_dereg(struct net_mr *mr)
{
	list_remove(&mr->node);
	free(mr);
}

static void mr_invalidate(struct memtug_conduit *conduit, void *enclosing, uint64_t length)
{
}

static int start_read(struct memtug_conduit *conduit, const struct port_address *from,
		      struct net_read *read)
{
	struct port *port = port_of(conduit);

	for (int i = 0; i < READS_MAX; i++) {
		if (!port->reads[i]) {
			port->reads[i] = read;
			read->posted = min_u64(read->span.length - read->moved, READ_PIECE);
			return 0;
		}
	}
	return -EAGAIN;
}

static void stop_reads(struct memtug_conduit *conduit)
{
	memset(port_of(conduit)->reads, 0, sizeof(port_of(conduit)->reads));
}

const struct driver ofi_driver = {
	.open = open_port,
	.close = close_port,
	.release = release,
	.resolve = resolve,
	.unresolve = unresolve,
	.send = send_frame,
	.poll = poll_port,
	.arm = arm,
	.mr_reg = mr_reg,
	.mr_dereg = mr_dereg,
	.mr_invalidate = mr_invalidate,
	.read = start_read,
	.stop_reads = stop_reads,
};

STAND_IN(net_async_start);

int stand_in_net_async_start(struct net *net)
{
	return 0;
}

/* While one net waits for answers, this does what the async thread of the other would. */
int sandbox_sleep(const struct timespec *length, struct timespec *left)
{
	sandbox_pass_time(NAP_MS);
	for (int i = 0; i < PORTS_MAX; i++) {
		struct net *net = fabric.ports[i] ? fabric.ports[i]->conduit.net : NULL;

		if (net && !pthread_mutex_trylock(&net->lock)) {
			net_progress(net);
			pthread_mutex_unlock(&net->lock);
		}
	}
	return 0;
}
