// SPDX-License-Identifier: BSD-2-Clause
/* The doorbell and sockets that an endpoint's links share, and their periodic upkeep. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "link/remote.h"
#include "link/handshake.h"
#include "link/named.h"
#include "link/node.h"
#include "link/pair.h"
#include "link/sleep.h"
#include "util/cancel.h"
#include "util/system.h"
#include "shm/socket.h"

#define EVENTS_MAX 64 /* sockets served by one look */
#define SCAN_MAX 32 /* lanes visited by one tick's slow scan */
#define PERIOD_NS (100 * NS_PER_MS)

static int init_lanes(struct link_host *host)
{
	uint32_t count = host->config->max_peers;

	host->by_lane = calloc(count, sizeof(struct link *));
	if (!host->by_lane)
		return fail(-ENOMEM, "no memory for the endpoint's tables");
	return slots_init(&host->lanes, NULL, &(uint64_t){ 0 }, 0, count);
}

/* Rings are made for each connection, but a node with no huge pages should fail the open. */
static int check_huge_rings(const struct config *config)
{
	struct segment trial = { 0 };
	int err = 0;

	if (config->huge_rings == HUGE_ALWAYS)
		err = segment_create(&trial, "memtug-fifo", 1, SEGMENT_HUGE);
	segment_destroy(&trial);
	return err ? fail(err, "huge_rings: %s", memtug_last_error()) : 0;
}

static int init_doorbell(struct link_host *host)
{
	uint64_t size = BELL_OFFSET + doorbell_size(BELL_FIRST_LANE + host->config->max_peers);
	int err = segment_create(&host->bell_segment, "memtug-bell", size, SEGMENT_PEERS_WRITE);

	if (err)
		return err;
	host->sleep.published = (struct sleep_state *)host->bell_segment.base;
	host->bell = (struct doorbell *)(host->bell_segment.base + BELL_OFFSET);
	return segment_populate(&host->bell_segment, 0, size);
}

void link_host_release_spares(struct link_host *host)
{
	for (int i = 0; i < SPARE_FDS; i++)
		fd_close(&host->spare[i]);
}

int link_host_take_spares(struct link_host *host)
{
	for (int i = 0; i < SPARE_FDS && !host->refusing; i++) {
		if (host->spare[i] < 0)
			host->spare[i] = fcntl(host->poller, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (host->spare[i] < 0)
			return -EMFILE;
	}
	return 0;
}

static int init_sockets(struct link_host *host)
{
	int err = random_fill(host->address.secret, sizeof(host->address.secret));

	if (err)
		return err;
	host->address.id = contact_id_of(host->address.secret);
	if (host->config->socket_dir) {
		int directory = socket_open_directory(host->config->socket_dir);

		if (directory < 0)
			return directory;
		host->directory = directory;
		host->address.flags |= ADDRESS_IN_DIRECTORY;
	}
	memcpy(&host->contact, &host->address, sizeof(host->address));
	host->contact.node = contact_node(host->config, host->directory, host->address.id);
	host->poller = fd_above_stdio(epoll_create1(EPOLL_CLOEXEC));
	if (host->poller < 0)
		return fail_errno("epoll_create1");
	host->listener = socket_listen(host->directory, host->address.id);
	if (host->listener < 0)
		return host->listener;
	if (link_host_take_spares(host))
		return fail_out_of_fds();
	return link_host_watch(host, host->listener, NULL);
}

int link_host_init(struct link_host *host, const struct config *config, const struct link_ops *ops)
{
	int err;

	*host = (struct link_host){
		.config = config,
		.ops = ops,
		.period_start = clock_coarse(),
		.net_countdown = 1,
		.directory = SOCKET_ABSTRACT,
		.listener = -1,
		.poller = -1,
		.spare = { -1, -1, -1 },
		.sleep = { .signal_fd = -1, .timer = -1 },
	};
	list_init(&host->active);
	list_init(&host->changed);
	list_init(&host->blocked);
	list_init(&host->all);
	list_init(&host->fast_box_users);
	list_init(&host->polled);
	list_init(&host->unsent);
	list_init(&host->pending_accepts);
	fragment_quota_init(&host->fragments, config->max_fragments);
	err = init_lanes(host);
	if (!err)
		err = check_huge_rings(config);
	if (!err)
		err = init_doorbell(host);
	if (!err)
		err = init_sockets(host);
	if (!err)
		err = stats_create(&host->stats, host->address.id, config->max_peers);
	if (err)
		link_host_destroy(host);
	else
		sleep_init(host);
	return err;
}

void link_host_destroy(struct link_host *host)
{
	link_host_release_spares(host);
	handshake_drop_pending(host);
	named_destroy(host);
	node_destroy(host);
	socket_unlisten(&host->listener, host->directory, host->address.id);
	sleep_destroy(host);
	if (host->net)
		net_destroy(host->net);
	fd_close(&host->directory);
	fd_close(&host->poller);
	stats_destroy(&host->stats);
	segment_destroy(&host->bell_segment);
	slots_destroy(&host->lanes);
	free(host->by_lane);
}

int link_host_watch(struct link_host *host, int fd, struct link *link)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = link };

	if (epoll_ctl(host->poller, EPOLL_CTL_ADD, fd, &event))
		return fail_epoll("watching a descriptor");
	return 0;
}

/* Closing is not enough while a forked child, or a packet in flight, holds the same file. */
void link_host_unwatch(struct link_host *host, int fd)
{
	if (fd >= 0)
		epoll_ctl(host->poller, EPOLL_CTL_DEL, fd, NULL);
}

int link_host_check_sockets(struct link_host *host)
{
	guard_cancel();
	struct epoll_event events[EVENTS_MAX];
	int done = node_joined(host) ? node_check(host) : 0;
	int count = epoll_wait(host->poller, events, EVENTS_MAX, 0);
	bool pending_accepts = false, names = false, all_accepted = true;

	host->idle = 0;
	host->sockets_stalled = false;
	for (int i = 0; i < count; i++) {
		void *watch = events[i].data.ptr;

		if (!watch)
			pending_accepts = true;
		else if (watch == &host->names)
			names = true;
		else if (watch == &host->net)
			host->net_countdown = 1;
		else if (watch == &host->node)
			node_clear_wake(host);
		else if (watch == &host->sleep.timer)
			sleep_clear_timer(host);
		else if (watch != &host->sleep.signal_fd)
			done += handshake_handle_event(watch);
	}
	if (pending_accepts)
		done += handshake_accept(host, EVENTS_MAX, &all_accepted);
	if (names) {
		all_accepted &= named_poll(host);
		done += !host->sockets_stalled;
	}
	for (int i = 0; i < EVENTS_MAX && !list_empty(&host->unsent); i++) {
		struct link *link = container_of(list_pop(&host->unsent), struct link, unsent);

		handshake_flush(link);
		if (list_linked(&link->unsent))
			break;
	}
	/* Wake-ups count for nothing, but a hello may lie behind more of them than one look serves. */
	return done + ((count == EVENTS_MAX || !all_accepted) && !host->sockets_stalled);
}

static void activate_lane(struct link_host *host, uint32_t lane)
{
	if (host->by_lane[lane])
		link_activate(host->by_lane[lane]);
}

void link_host_scan(struct link_host *host, uint32_t lanes)
{
	for (uint32_t i = 0; i < min_u64(host->lanes.made, lanes); i++) {
		host->scanned = (host->scanned + 1) % host->lanes.made;
		activate_lane(host, host->scanned);
	}
}

/* A child that was made behind the fork handlers' back keeps a dead peer's socket open. */
static void check_processes(struct link_host *host)
{
	for (uint32_t i = 0; i < min_u64(host->lanes.made, SCAN_MAX); i++) {
		host->checked = (host->checked + 1) % host->lanes.made;
		if (host->by_lane[host->checked])
			handshake_check_process(host->by_lane[host->checked]);
	}
}

static void start_period(struct link_host *host, uint64_t now)
{
	host->period_start = now;
	list_for_each(node, &host->fast_box_users)
		fifo_review_box(container_of(node, struct link, fast_box_user));
	pair_review_polled(host);
	check_processes(host);
	named_review(host);
	link_host_take_spares(host);
}

int link_host_tick(struct link_host *host, uint64_t now)
{
	host->ticked = now;
	host->net_countdown = 1;
	/* A peer may not have our doorbell yet. So visit all, slowly. */
	link_host_scan(host, SCAN_MAX);
	if (now - host->period_start >= PERIOD_NS)
		start_period(host, now);
	return link_host_check_sockets(host);
}

struct answer {
	struct link_host *host;
	bool sockets;
};

static void activate_rank(struct link_host *host, uint32_t rank)
{
	struct link *link = node_link(host, (int)rank);

	if (link)
		link_activate(link);
}

static void handle_doorbell_bit(void *arg, uint32_t bit)
{
	struct answer *answer = arg;

	if (bit == BELL_SOCKETS)
		answer->sockets = true;
	else if (node_joined(answer->host))
		activate_rank(answer->host, bit - BELL_FIRST_LANE);
	else
		activate_lane(answer->host, bit - BELL_FIRST_LANE);
}

int link_host_drain_doorbell(struct link_host *host)
{
	uint32_t lanes = node_joined(host) ? (uint32_t)host->node->count : host->lanes.made;
	struct answer answer = { .host = host };

	doorbell_drain(host->bell, BELL_FIRST_LANE + lanes, handle_doorbell_bit, &answer);
	return answer.sockets ? link_host_check_sockets(host) : 0;
}
