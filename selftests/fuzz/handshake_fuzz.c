// SPDX-License-Identifier: GPL-2.0
/*
 * Packets on an endpoint's sockets, with any descriptors, in any order.
 *
 * The rogue makes no progress. The input speaks for it, on its own connections and on the victim's.
 */
#include <sys/mman.h>

#include "link/pair.h"
#include "traffic.h"

#define SOCKETS 3

static int sockets[SOCKETS];
static int unsealed;
static int segment; /* that the rogue writes */

static struct packet good_packet(void)
{
	static const uint32_t types[] = { PACKET_HELLO,	   PACKET_HELLO,      PACKET_HELLO,
					  PACKET_REFUSE,   PACKET_FD_REQUEST, PACKET_FD_REPLY,
					  PACKET_FD_REPLY, PACKET_WAKE,	      PACKET_OPENED,
					  PACKET_NODE };
	const struct link *link = &rogue.peer->link;
	struct packet packet = { .type = CHOOSE(types) };

	if (packet.type == PACKET_HELLO)
		packet.hello = (struct hello){
			.sender = link->host->address,
			.secret = { link->address.secret[0], link->address.secret[1] },
			.bell_bit = BELL_FIRST_LANE,
			.release = RELEASE,
		};
	else if (packet.type == PACKET_REFUSE)
		packet.error = -(int32_t)choose(128);
	else
		packet.segment = choose(2) ? victim.region->key.table : victim.region->key.arena;
	return packet;
}

static int any_descriptor(void)
{
	const struct link_host *host = &rogue.endpoint->host;
	const struct rkey_wire *key = &rogue.region->key;
	const int descriptors[] = {
		key->table.fd,
		key->arena.inode ? key->arena.fd : unsealed,
		segment,
		host->poller,
		host->bell_segment.id.fd,
		unsealed,
	};

	return CHOOSE(descriptors);
}

static struct socket_fds descriptors_for(const struct packet *packet)
{
	const struct link_host *host = &rogue.endpoint->host;
	struct socket_fds fds = { 0, { segment, host->bell_segment.id.fd, unsealed } };

	if (packet->type == PACKET_HELLO)
		fds.count = choose(2) ? HELLO_DOORBELL + 1 : HELLO_SEGMENT + 1;
	if (packet->type == PACKET_FD_REPLY)
		fds = (struct socket_fds){ 1, { any_descriptor(), unsealed, unsealed } };
	if (one_in(8))
		fds.fd[choose(SOCKET_FDS_MAX)] = any_descriptor();
	if (one_in(8))
		fds.count = choose(SOCKET_FDS_MAX + 1);
	return fds;
}

static void send_fuzzed_packet(int *socket)
{
	struct packet packets[2] = { good_packet() };
	struct socket_fds fds = descriptors_for(packets);

	if (*socket < 0)
		*socket = choose(2) ? socket_accept(rogue.endpoint->host.listener) :
				      socket_connect(SOCKET_ABSTRACT, rogue.peer->link.address.id);
	if (one_in(3))
		damage(packets, sizeof(*packets));
	if (*socket >= 0)
		socket_send(*socket, packets,
			    one_in(8) ? choose(sizeof(packets)) : sizeof(*packets), &fds);
}

static void write_record(void)
{
	struct ring_writer *ring = &rogue.peer->link.tx;

	if (ring_reserve(ring, 0))
		ring_commit(ring, AM_EAGER, COPYING_ID, 0);
}

static void step(void)
{
	unsigned int what = choose(16);

	if (what < 6) {
		send_fuzzed_packet(&sockets[choose(2) ? 0 : choose(SOCKETS)]);
	} else if (what < 11) {
		sandbox_pass_time(4);
		memtug_endpoint_progress(victim.endpoint);
	} else if (what < 14) {
		traffic_step(&victim);
	} else if (what < 15) {
		write_record();
	} else {
		socket_close(&sockets[choose(SOCKETS)]);
	}
}

void play(void)
{
	pair_open(0);
	tampered = true;
	REQUIRE(!fifo_open(&rogue.peer->link));
	segment = rogue.peer->link.pair->segment.id.fd;
	unsealed = memfd_create("unsealed", MFD_ALLOW_SEALING);
	REQUIRE(unsealed >= 0 && !ftruncate(unsealed, 1 << 20));
	memset(sockets, -1, sizeof(sockets));
	while (input_left())
		step();
	for (int i = 0; i < SOCKETS; i++)
		socket_close(&sockets[i]);
	close(unsealed);
	traffic_end();
}
