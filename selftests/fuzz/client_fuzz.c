// SPDX-License-Identifier: GPL-2.0
/*
 * All that a foreign client can write to a server: its requests and packets, with any descriptors,
 * and its records, in the middle of real traffic. The server distrusts its own user.
 *
 * The server must stay within the client's share, and let go of it when it has gone. An input that
 * forges nothing must fail no connection.
 */
#include <stdio.h>
#include <stdlib.h>

#include "core/server.h"
#include "link/pair.h"
#include "msg/tag.h"
#include "tamper.h"
#include "traffic.h"

#define CALLS 3

static struct name name;
static int calls[CALLS];

static void connect_by_name(void)
{
	struct memtug_listen_options options = MEMTUG_INIT(options, .flags = MEMTUG_LISTEN_DISTRUST,
							   .max_clients = 2, .max_message = 1 << 20,
							   .timeout_ms = MEMTUG_FOREVER);
	struct memtug_client_event event = MEMTUG_INIT(event);
	char text[64];

	snprintf(text, sizeof(text), "fuzz %jx", (uintmax_t)victim.endpoint->host.address.id);
	REQUIRE(!name_init(&name, SOCKET_ABSTRACT, NAME_SERVER, text, geteuid()));
	REQUIRE(!memtug_endpoint_listen(victim.endpoint, text, &options));
	REQUIRE(memtug_peer_lookup(rogue.endpoint, text, 0, &rogue.peer) == -ETIMEDOUT);
	pair_tick();
	REQUIRE(!memtug_peer_lookup(rogue.endpoint, text, 0, &rogue.peer));
	REQUIRE(!memtug_endpoint_client_event(victim.endpoint, 0, &event) && !event.status);
	victim.peer = event.peer;
}

static int connect_silently(void)
{
	struct sockaddr_storage address = { 0 };

	getsockname(victim.peer->link.named->server->listener.socket.fd,
		    (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
	return socket_connect_to(SOCKET_ABSTRACT, (char *)&address + sizeof(sa_family_t) + 1);
}

static void send_damaged(int fd, void *packet, size_t size)
{
	const struct link_host *host = &rogue.endpoint->host;
	struct socket_fds fds = { one_in(4) ? choose(3) : 0,
				  { host->bell_segment.id.fd, host->poller } };

	if (one_in(3))
		damage(packet, size);
	socket_send(fd, packet, one_in(8) ? choose(size) : size, &fds);
}

static void forge_request(void)
{
	const uint64_t ids[] = { rogue.endpoint->host.address.id, victim.endpoint->host.address.id,
				 0 };
	struct name_packet request = name_packet(&name, CHOOSE(ids), choose_word());
	int *fd = &calls[choose(CALLS)];

	if (*fd < 0)
		*fd = connect_silently();
	if (one_in(4))
		socket_close(fd);
	else if (!one_in(4))
		send_damaged(*fd, &request, sizeof(request));
}

static void forge_packet(void)
{
	struct packet packet = { .type = choose(2) ? PACKET_WAKE : choose(PACKET_NODE + 2) };

	if (one_in(16))
		shutdown(rogue.peer->link.socket, SHUT_WR);
	else
		send_damaged(rogue.peer->link.socket, &packet, sizeof(packet));
}

static void handle_late(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	check_message(data, length, length);
}

static void change_course(void)
{
	if (one_in(3))
		memtug_am_set_handler(victim.endpoint, UNHANDLED_ID, handle_late, NULL);
	else if (one_in(4))
		memtug_peer_disconnect(victim.peer);
	else
		victim.peer->link.named->server->timeout_s = 1;
	sandbox_pass_time(1000);
}

/* Another peer's message makes the server turn away from a slow one. It sends that to itself. */
static void compete(void)
{
	char address[MEMTUG_ADDRESS_MAX], byte = (char)message_byte(1);
	struct memtug_peer *self;

	REQUIRE(memtug_endpoint_address(victim.endpoint, address, sizeof(address)) > 0);
	REQUIRE(!memtug_peer_add(victim.endpoint, address, sizeof(address), &self));
	memtug_tag_try_send(self, choose(2), &byte, 1, NULL);
	sandbox_pass_time(SLOW_MS + 1);
}

/* What a flush does with an answer that has been held up. */
static void leave_copy(void)
{
	uint64_t length = choose(2) ? 5000 : 70000;
	char *answer = malloc(length);

	REQUIRE(answer);
	memset(answer, message_byte(length), length);
	memtug_tag_send(victim.peer, choose(2), answer, length, NULL, NULL);
	backlog_copy_sends(victim.peer, UINT64_MAX);
	free(answer);
	memtug_endpoint_flush(victim.endpoint, 0);
}

static void misbehave(void)
{
	static void (*const ways[])(void) = { mark_a_kind,   mark_a_kind,  traffic_forge,
					      traffic_forge, scribble,	   forge_packet,
					      forge_request, change_course };

	if (choose(2)) {
		(one_in(3) ? leave_copy : compete)();
		return;
	}
	tampered = true;
	CHOOSE(ways)();
}

void play(void)
{
	unsigned int honest_steps = choose(64);

	pair_open(0);
	memset(calls, -1, sizeof(calls));
	connect_by_name();
	tamper_begin();
	tamper_play(honest_steps, misbehave);
	REQUIRE(victim.peer->client->held < 16 << 20);
	REQUIRE(victim.peer->client->user->arriving <= 1 << 20);
	for (int i = 0; i < CALLS; i++)
		socket_close(&calls[i]);
	traffic_end();
}
