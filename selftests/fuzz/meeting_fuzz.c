// SPDX-License-Identifier: GPL-2.0
/*
 * A job's start-up: what rank 0 reads from callers, and what another rank reads from rank 0.
 *
 * The input has its turn whenever the join would sleep. When it runs out, so does join_timeout_ms.
 */
#include <fcntl.h>

#include "job/meeting.h"
#include "util/system.h"
#include "pair.h"
#include "shm/socket.h"

#define RANKS_MAX 5

STAND_IN(poll);

static struct meeting_place {
	struct memtug_job job;
	struct launch launch;
	int listener;
	int socket;
	int pipe[2];
	struct roster_writer writer;
	struct roster roster;
} place;

static struct arrival good_arrival(int rank)
{
	struct arrival arrival = { MEETING_FORMAT, rank, place.job.ranks,
				   .check = place.launch.check, .id = rank };

	arrival.length = memtug_endpoint_address(rogue.endpoint, arrival.address,
						 sizeof(arrival.address));
	return arrival;
}

static void say(void *packet, size_t size, size_t fields, const struct socket_fds *fds)
{
	if (one_in(4))
		damage(packet, choose(2) ? fields : size);
	socket_send(place.socket, packet, one_in(16) ? choose(256) : size, fds);
}

static void call_rank_0(void)
{
	int absent = roster_absence(&place.job.roster).lowest;
	struct arrival arrival = good_arrival(one_in(8) ? (int)choose(RANKS_MAX) : absent);

	socket_close(&place.socket);
	place.socket = socket_connect(SOCKET_ABSTRACT, place.launch.name);
	say(&arrival, sizeof(arrival), offsetof(struct arrival, address), NULL);
}

static void welcome(void)
{
	struct socket_fds fds = { WELCOME_FDS, { place.writer.segment.id.fd, place.pipe[0] } };
	struct welcome packet = { 0 };

	if (one_in(8))
		fds.fd[choose(WELCOME_FDS)] = choose(2) ? rogue.region->key.table.fd :
							  rogue.endpoint->host.poller;
	if (one_in(16))
		fds.count = choose(WELCOME_FDS);
	place.socket = socket_accept(place.listener);
	say(&packet, sizeof(packet), sizeof(packet.error), &fds);
}

static void close_roster(void)
{
	char *base = place.writer.segment.base;
	uint32_t addresses = place.writer.end;

	for (int rank = 0; rank < place.job.ranks; rank++) {
		struct arrival arrival = good_arrival(rank);

		REQUIRE(!roster_add(&place.writer, rank, rank, arrival.address, arrival.length));
	}
	if (!one_in(8))
		roster_close(&place.writer, 0);
	/* The status comes first, and the index and the offsets just before the addresses. */
	if (one_in(4))
		damage(base, choose(2) ? sizeof(uint64_t) : place.writer.end);
	for (unsigned int count = choose(3); count; count--) {
		size_t size = sizeof(uint64_t) << choose(5);

		damage(base + addresses - size, size);
	}
	fd_close(&place.pipe[1]);
}

int stand_in_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	if (!timeout_ms || real_poll(fds, count, 0))
		return real_poll(fds, count, 0);
	if (!input_left() || (place.job.rank && place.pipe[1] < 0))
		sandbox_pass_time(timeout_ms);
	else if (!place.job.rank)
		call_rank_0();
	else if (place.socket < 0)
		welcome();
	else
		close_roster();
	return real_poll(fds, count, 0);
}

static void use_roster(const struct roster *roster)
{
	struct memtug_peer *peer;
	int found = roster_find(roster, choose(2) ? roster_id(roster) : choose_word());

	REQUIRE(found == -ENOENT || (found >= 0 && found < roster->ranks));
	for (int rank = 0; rank < roster->ranks; rank++)
		memtug_peer_add(victim.endpoint, roster_address(roster, rank), MEMTUG_ADDRESS_MAX,
				&peer);
}

static void stand_for_rank_0(void)
{
	place.listener = socket_listen(SOCKET_ABSTRACT, place.launch.name);
	REQUIRE(place.listener >= 0 && !pipe2(place.pipe, O_CLOEXEC));
	REQUIRE(!roster_create(&place.writer, &place.roster, place.job.ranks));
}

void play(void)
{
	int err;

	pair_open(0);
	place = (struct meeting_place){ .listener = -1, .socket = -1, .pipe = { -1, -1 } };
	place.job.endpoint = victim.endpoint;
	place.job.ranks = 2 + (int)choose(RANKS_MAX - 1);
	place.job.rank = (int)choose(2);
	place.launch.watch = -1;
	random_fill(&place.launch.name, sizeof(place.launch.name));
	if (place.job.rank)
		stand_for_rank_0();
	err = meeting_join(&place.job, &place.launch);
	REQUIRE(err <= 0);
	if (!err)
		use_roster(&place.job.roster);
	roster_unmap(&place.job.roster);
	roster_unmap(&place.roster);
	roster_writer_destroy(&place.writer);
	socket_close(&place.socket);
	fd_close(&place.listener);
	fd_close(&place.pipe[0]);
	fd_close(&place.pipe[1]);
	pair_lose_rogue();
	pair_close();
}
