// SPDX-License-Identifier: BSD-2-Clause
/*
 * Making the file that a node's ranks share, handing it out, and mapping a rank's own parts of it.
 *
 * Rank 0 sends it to each of the others, which wait for nothing else. So its descriptor is soon out
 * of flight, and a rank can write to another that has yet to map anything.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "link/handshake.h"
#include "link/node.h"
#include "link/pair.h"
#include "link/sleep.h"
#include "util/signals.h"
#include "util/system.h"

#define PROBE_MS 500 /* between looks at whether rank 0 is still there */
#define IN_FLIGHT_NS (10 * SHORTAGE_NS) /* a large job's ranks may all be slow to take theirs */

int link_host_prepare_node(struct link_host *host)
{
	struct link_node *node = calloc(1, sizeof(*node));
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = &host->node };
	struct stat status;

	if (!node)
		return fail(-ENOMEM, "no memory for a job");
	host->node = node;
	node->fd = node->sender = -1;
	node->directory = host->directory;
	node->name = ~host->address.id;
	node->pid_namespace = stat("/proc/self/ns/pid", &status) ? 0 : status.st_ino;
	node->wake = socket_bind_datagram(node->directory, node->name);
	if (node->wake < 0)
		return node->wake;
	node->sender = socket_datagram();
	if (node->sender < 0)
		return fail(node->sender, "cannot make a socket: %s", error_name(node->sender));
	if (epoll_ctl(host->poller, EPOLL_CTL_ADD, node->wake, &event))
		return fail_epoll("watching a descriptor");
	return 0;
}

void node_destroy(struct link_host *host)
{
	struct link_node *node = host->node;

	if (!node)
		return;
	if (node->heads.base)
		node_announce(node, node->rank);
	socket_unbind(&node->wake, node->directory, node->name);
	fd_close(&node->sender);
	fd_close(&node->fd);
	for (uint32_t i = 0; i < node->bank_count; i++)
		fragment_pool_destroy(&node->banks[i].pool);
	slots_destroy(&node->boxes);
	segment_destroy(&node->pools);
	segment_destroy(&node->lanes);
	segment_destroy(&node->heads);
	free(node->banks);
	if (node->links)
		munmap(node->links, node->count * sizeof(struct link *));
	free(node);
	host->node = NULL;
}

/* Unlike calloc(), this takes memory only for the pages that are written. */
static int map_link_table(struct link_node *node)
{
	void *table = mmap(NULL, node->count * sizeof(struct link *), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (table == MAP_FAILED)
		return fail(-ENOMEM, "no memory for a table of %d ranks", node->count);
	node->links = table;
	return 0;
}

/* Lays out the rank's pools, and sets *@size. A bank has a peer's credits, and some for others. */
static int init_pools(struct link_node *node, const struct config *config, uint64_t *size)
{
	uint32_t each = min_u64(config->max_fragments, config->credits + config->credits / 4 + 1);
	uint32_t count = min_u64(config->max_fragments / each, node->count);
	int err = slots_init(&node->boxes, &node->pools, size, config->fast_box_size,
			     min_u64(config->fast_box_count, node->count));

	node->banks = calloc(count, sizeof(*node->banks));
	if (!node->banks)
		return fail(-ENOMEM, "no memory for the endpoint's tables");
	while (!err && node->bank_count < count) {
		struct bank *bank = &node->banks[node->bank_count++];

		fragment_quota_init(&bank->quota, each);
		err = fragment_pool_init(&bank->pool, &bank->quota, &node->pools, size,
					 fragment_size(config), each);
	}
	return err;
}

/* Huge pages are reserved now, for pools like ours, while there is still a way back. */
static int create_file(const struct link_node *node, uint64_t pools, bool huge)
{
	uint64_t page = huge ? memory_huge_size() : page_size();

	if (!page)
		return fail(-ENOMEM, "this kernel has no huge pages");
	return segment_file_create("memtug-node",
				   node_layout(node->count, page).first_pools +
					   (huge ? node->count * align_up(pools, page) : 0),
				   huge);
}

static int map_heads(struct link_node *node)
{
	node->layout = node_layout(node->count, segment_file_page(node->fd));
	return segment_map(&node->heads, node->fd, 0, node->layout.first_row, 0);
}

static int create_heads(struct link_node *node, const struct config *config, uint64_t pools)
{
	int err;

	node->fd = create_file(node, pools, config->huge_rings != HUGE_NEVER);
	if (node->fd < 0 && config->huge_rings == HUGE_TRY)
		node->fd = create_file(node, pools, false);
	err = node->fd < 0 ? node->fd : map_heads(node);
	if (!err)
		err = segment_populate(&node->heads, 0, node->heads.size);
	if (err)
		return err;
	node_header(node)->end = node->layout.first_pools;
	for (int rank = 0; rank < node->count; rank++)
		node_head(node, rank)->sleep.state = SLEEP_FENCE;
	return random_fill(&node_header(node)->key, sizeof(uint64_t));
}

static int send_on_new_socket(int directory, uint64_t id, const struct packet *packet,
			      const struct socket_fds *fds)
{
	int fd = socket_connect(directory, id);
	int err = fd < 0 ? fd : socket_listening_peer(fd);

	if (err >= 0)
		err = socket_send(fd, packet, sizeof(*packet), fds);
	if (err == -EAGAIN && errno == ETOOMANYREFS)
		err = -ETOOMANYREFS;
	socket_close(&fd);
	return err == -ECONNREFUSED ? -EPIPE : err;
}

int node_send_packet(struct link_host *host, int rank, const struct packet *packet,
		     const struct socket_fds *fds)
{
	const struct address to = node_address(host->node, rank);
	struct packet own = *packet;
	int err;

	own.hello = (struct hello){ host->address,
				    { to.secret[0], to.secret[1] },
				    node_key_for(host, &to),
				    .release = RELEASE };
	err = send_on_new_socket(host->directory, to.id, &own, fds);
	if (err != -EMFILE)
		return err;
	link_host_release_spares(host);
	err = send_on_new_socket(host->directory, to.id, &own, fds);
	link_host_take_spares(host);
	return err;
}

/* Waits for up to @ms, or for @fd unless that is -1. Returns 0 or -EINTR. */
static int pause_join(int fd, uint64_t ms)
{
	struct signal_filter signals = SIGNAL_FILTER_INIT;
	int ready = signal_filter_poll(&signals, fd, -1, (int)ms);

	signal_filter_destroy(&signals);
	return ready < 0 ? fail(ready, "a signal whose handler lacks SA_RESTART ended the join") :
			   0;
}

/* A rank that cannot be reached is passed over, and finds that out for itself. */
static int send_to_rank(struct link_host *host, int rank, const struct packet *packet,
			uint64_t deadline)
{
	struct socket_fds fds = { !packet->error, { host->node->fd } };
	uint64_t patience = clock_now() + (rank == 1 ? SHORTAGE_NS : IN_FLIGHT_NS);

	for (;;) {
		int err = node_send_packet(host, rank, packet, &fds);

		if (err != -EAGAIN && err != -ETOOMANYREFS)
			return err == -EPIPE || err == -EACCES ? 0 : err;
		if (err == -ETOOMANYREFS && clock_now() >= min_u64(patience, deadline))
			return fail_in_flight();
		if (clock_now() >= deadline)
			return fail(-ETIMEDOUT,
				    "join_timeout_ms has passed, and %s %d does not answer",
				    "local rank", rank);
		err = pause_join(-1, 1);
		if (err)
			return err;
	}
}

/* Sends each rank the file or, from the first error on, that error. */
static int hand_out(struct link_host *host, int err, uint64_t deadline)
{
	struct packet packet = { .type = PACKET_NODE };
	char reason[ERROR_TEXT_MAX];
	int rank = 1;

	while (!err && rank < host->node->count) {
		err = send_to_rank(host, rank, &packet, deadline);
		rank += !err;
	}
	if (!err)
		return 0;
	memcpy(reason, memtug_last_error(), sizeof(reason));
	memcpy(packet.reason, reason, strnlen(reason, sizeof(packet.reason)));
	packet.error = err;
	for (; rank < host->node->count; rank++)
		send_to_rank(host, rank, &packet, 0);
	return fail(err, "%s", reason);
}

void node_take_file(struct link_host *host, const struct packet *packet, struct socket_fds *fds)
{
	struct link_node *node = host->node;

	if (node->fd >= 0 || node->error)
		return;
	if (packet->error < 0 || !fds->count) {
		node->error = packet->error < 0 ? packet->error : -EPROTO;
		snprintf(node->reason, sizeof(node->reason), "%.*s", (int)sizeof(packet->reason),
			 packet->reason);
	} else {
		fd_private_begin();
		node->fd = fd_private_end(fds->fd[--fds->count]);
		node->error = node->fd < 0 ? node->fd : 0;
	}
}

static int probe_first_rank(const struct link_node *node)
{
	int fd = socket_connect(node->directory, node_address(node, 0).id);
	int err = fd < 0 ? fd : socket_peer(fd);

	socket_close(&fd);
	return err == -ECONNREFUSED || err == -EACCES ? err : 0;
}

/* Returns -EAGAIN if it may yet come. *@thorough is as for handshake_accept(). */
static int look_for_file(struct link_host *host, bool *thorough)
{
	const struct link_node *node = host->node;

	handshake_accept(host, UINT32_MAX, thorough);
	if (node->error)
		return fail(node->error, "the node's first rank failed: %s", node->reason);
	return node->fd < 0 ? -EAGAIN : 0;
}

static int wait_for_file(struct link_host *host, uint64_t deadline)
{
	uint64_t probed = clock_now();
	int lost = 0;

	for (;;) {
		uint64_t now = clock_now();
		bool thorough;
		int err = look_for_file(host, &thorough);

		if (err != -EAGAIN)
			return err;
		if (lost && thorough)
			return lost == -EACCES ?
				       fail(lost, "the ranks of a node must run as one user") :
				       fail(-ECONNRESET,
					    "the node's first rank ended during start-up");
		if (now >= deadline)
			return fail(-ETIMEDOUT, "join_timeout_ms has passed, and the node's %s",
				    "first rank has not finished the join");
		if (now - probed >= PROBE_MS * NS_PER_MS) {
			probed = now;
			lost = probe_first_rank(host->node);
			continue;
		}
		err = pause_join(thorough ? host->listener : -1,
				 thorough && list_empty(&host->pending_accepts) ?
					 min_u64(PROBE_MS, (deadline - now) / NS_PER_MS + 1) :
					 1);
		if (err)
			return err;
	}
}

static int map_own_parts(struct link_node *node, uint64_t pools)
{
	const struct node_layout *layout = &node->layout;
	uint64_t size = align_up(pools, layout->page);
	uint64_t offset = atomic_fetch_add(&node_header(node)->end, size);
	int err = segment_file_extend(node->fd, offset + size);

	if (!err)
		err = segment_map(&node->pools, node->fd, offset, size, SEGMENT_SPARSE);
	if (!err)
		err = segment_map(&node->lanes, node->fd, lane_offset(layout, node->rank, 0),
				  layout->row, SEGMENT_SPARSE);
	return err;
}

static void publish_rank(struct link_host *host)
{
	struct link_node *node = host->node;
	struct rank_head *head = node_head(node, node->rank);

	node_take_rank_lock(node);
	head->pid = getpid();
	head->pid_namespace = node->pid_namespace;
	head->state = RANK_JOINED;
	sleep_interrupt(host);
	host->sleep.published = &head->sleep;
	host->bell = node_bell(node, node->rank, RANK_BELL);
	node->joined = true;
}

int link_host_join_node(struct link_host *host, const struct node_ops *ops, int count, int rank,
			uint64_t deadline)
{
	struct link_node *node = host->node;
	uint64_t pools = 0;
	int err;

	node->ops = ops;
	node->job = host->job;
	node->count = count;
	node->rank = rank;
	err = map_link_table(node);
	if (!err)
		err = init_pools(node, host->config, &pools);
	if (!rank)
		err = hand_out(host, err ? err : create_heads(node, host->config, pools), deadline);
	else if (!err)
		err = wait_for_file(host, deadline);
	if (!err && rank)
		err = map_heads(node);
	if (!err)
		err = map_own_parts(node, pools);
	if (!err)
		publish_rank(host);
	return err;
}
