// SPDX-License-Identifier: GPL-2.0
/*
 * The socket bootstrap: what rank 0 reads from clients, and what another rank reads from rank 0.
 *
 * The input has its turn whenever the join would sleep. When it runs out, so does join_timeout_ms.
 */
#include <fcntl.h>

#include "job/bootstrap.h"
#include "util/system.h"
#include "pair.h"
#include "shm/socket.h"

#define RANKS_MAX 5

STAND_IN(ppoll);

static struct scenario {
	struct memtug_job job;
	struct launch_id launch;
	int listener;
	int socket;
	int pipe[2];
	struct addr_table_writer writer;
	struct addr_table addr_table;
} scenario;

static struct bootstrap_request good_request(int rank)
{
	struct bootstrap_request request = { RELEASE, rank, scenario.job.ranks,
					     .check = scenario.launch.check, .id = rank };

	request.length = memtug_endpoint_address(rogue.endpoint, request.address,
						 sizeof(request.address));
	return request;
}

static void send_packet(void *packet, size_t size, size_t fields, const struct socket_fds *fds)
{
	if (one_in(4))
		damage(packet, choose(2) ? fields : size);
	socket_send(scenario.socket, packet, one_in(16) ? choose(256) : size, fds);
}

static void send_request(void)
{
	int missing = addr_table_missing(&scenario.job.addr_table).lowest;
	struct bootstrap_request request = good_request(one_in(8) ? (int)choose(RANKS_MAX) :
								    missing);

	socket_close(&scenario.socket);
	scenario.socket = socket_connect(SOCKET_ABSTRACT, scenario.launch.name);
	send_packet(&request, sizeof(request), offsetof(struct bootstrap_request, address), NULL);
}

static void send_reply(void)
{
	struct socket_fds fds = { REPLY_FDS, { scenario.writer.segment.id.fd, scenario.pipe[0] } };
	struct bootstrap_reply packet = { 0 };

	if (one_in(8))
		fds.fd[choose(REPLY_FDS)] = choose(2) ? rogue.region->key.table.fd :
							rogue.endpoint->host.poller;
	if (one_in(16))
		fds.count = choose(REPLY_FDS);
	scenario.socket = socket_accept(scenario.listener);
	send_packet(&packet, sizeof(packet), sizeof(packet.error), &fds);
}

static void commit_table(void)
{
	char *base = scenario.writer.segment.base;
	uint32_t addresses = scenario.writer.end;

	for (int rank = 0; rank < scenario.job.ranks; rank++) {
		struct bootstrap_request request = good_request(rank);

		REQUIRE(!addr_table_add(&scenario.writer, rank, rank, request.address,
					request.length));
	}
	if (!one_in(8))
		addr_table_commit(&scenario.writer, 0);
	/* The status comes first, and the index and the offsets just before the addresses. */
	if (one_in(4))
		damage(base, choose(2) ? sizeof(uint64_t) : scenario.writer.end);
	for (unsigned int count = choose(3); count; count--) {
		size_t size = sizeof(uint64_t) << choose(5);

		damage(base + addresses - size, size);
	}
	fd_close(&scenario.pipe[1]);
}

int stand_in_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
		   const sigset_t *mask)
{
	int timeout_ms = (int)(timeout->tv_sec * 1000 + timeout->tv_nsec / 1000000);

	if (!timeout_ms || poll(fds, count, 0))
		return poll(fds, count, 0);
	if (!input_left() || (scenario.job.rank && scenario.pipe[1] < 0))
		sandbox_pass_time(timeout_ms);
	else if (!scenario.job.rank)
		send_request();
	else if (scenario.socket < 0)
		send_reply();
	else
		commit_table();
	return poll(fds, count, 0);
}

static void use_table(const struct addr_table *addr_table)
{
	struct memtug_peer *peer;
	int found = addr_table_find(addr_table,
				    choose(2) ? addr_table_job_id(addr_table) : choose_word());

	REQUIRE(found == -ENOENT || (found >= 0 && found < addr_table->ranks));
	for (int rank = 0; rank < addr_table->ranks; rank++)
		memtug_peer_add(victim.endpoint, addr_table_get(addr_table, rank),
				MEMTUG_ADDRESS_MAX, &peer);
}

static void act_as_rank_0(void)
{
	scenario.listener = socket_listen(SOCKET_ABSTRACT, scenario.launch.name);
	REQUIRE(scenario.listener >= 0 && !pipe2(scenario.pipe, O_CLOEXEC));
	REQUIRE(!addr_table_create(&scenario.writer, &scenario.addr_table, scenario.job.ranks));
}

void play(void)
{
	int err;

	pair_open(0);
	scenario = (struct scenario){ .listener = -1, .socket = -1, .pipe = { -1, -1 } };
	scenario.job.endpoint = victim.endpoint;
	scenario.job.ranks = 2 + (int)choose(RANKS_MAX - 1);
	scenario.job.rank = (int)choose(2);
	scenario.launch.exit_fd = -1;
	random_fill(&scenario.launch.name, sizeof(scenario.launch.name));
	if (scenario.job.rank)
		act_as_rank_0();
	err = bootstrap_join(&scenario.job, &scenario.launch);
	REQUIRE(err <= 0);
	if (!err)
		use_table(&scenario.job.addr_table);
	addr_table_unmap(&scenario.job.addr_table);
	addr_table_unmap(&scenario.addr_table);
	addr_table_writer_destroy(&scenario.writer);
	socket_close(&scenario.socket);
	fd_close(&scenario.listener);
	fd_close(&scenario.pipe[0]);
	fd_close(&scenario.pipe[1]);
	pair_lose_rogue();
	pair_close();
}
