// SPDX-License-Identifier: BSD-2-Clause
/*
 * The life of a link to a rank on this node.
 *
 * Closing a lane is like shutting down a socket: the peer reads what is left and closes its own,
 * and only then may the link's fast box and fragments serve others.
 */
#include <limits.h>

#include "link/fifo.h"
#include "link/handshake.h"
#include "link/node.h"
#include "mem/copy.h"

int node_lane_for(const struct link *link)
{
	const struct link_node *node = link->host->node;
	int rank = node_rank_of(link->host, &link->address);

	return rank == NO_RANK || node_test(node, node->rank, RANK_CLOSED, rank) ? NO_RANK : rank;
}

uint64_t node_key_for(const struct link_host *host, const struct address *address)
{
	return node_rank_of(host, address) == NO_RANK ? 0 : node_header(host->node)->key;
}

int node_check_hello(const struct link *link, const struct hello *hello)
{
	uint64_t key = node_key_for(link->host, &link->address);

	if (key && hello->job_key != key)
		return fail(-EACCES, "the peer claims to be a rank of the job");
	return node_lane_for(link) == NO_RANK ? 0 : fail(-EPROTO, "the peer is connected already");
}

int node_open(struct link *link)
{
	struct link_node *node = link->host->node;
	struct fragment_pool *pool = &node->banks[link->rank % node->bank_count].pool;
	uint64_t offset = link->rank * sizeof(struct lane);
	int err = segment_populate(&node->lanes, offset, sizeof(struct lane));

	if (!err)
		err = view_map(&link->segment, node->fd,
			       lane_offset(&node->layout, link->rank, node->rank),
			       sizeof(struct lane), 1, false);
	if (!err)
		err = view_populate(&link->segment);
	if (err)
		return err;
	link->lane = (struct lane *)(node->lanes.base + offset);
	link->lane->fragments = (struct fragment_ref){ node->pools.offset + pool->slots.start,
						       pool->slots.cap * pool->slots.stride };
	link->lane_segment = &node->lanes;
	link->boxes = &node->boxes;
	link->pool = pool;
	return 0;
}

void node_start(struct link *link)
{
	struct link_node *node = link->host->node;
	uint64_t offset = lane_offset(&node->layout, link->rank, node->rank) - link->segment.offset;

	node->links[link->rank] = link;
	link->hello_sent = true;
	fifo_start_reading(link, (const struct lane *)(link->segment.base + offset),
			   &node_head(node, link->rank)->sleep,
			   node_bell(node, link->rank, RANK_BELL), BELL_FIRST_LANE + node->rank);
	/* As a hello would, this gives the peer a link before anything is done to its memory. */
	doorbell_ring(node_bell(node, link->rank, RANK_CHANGES), node->rank);
	/* Either an announcement finds this bit, or the update finds the peer gone. */
	node_set(node, link->rank, RANK_WATCHERS, node->rank);
	node_update(link);
}

void node_find_pid(struct link *link)
{
	const struct link_node *node = link->host->node;
	const struct rank_head *head = node_head(node, link->rank);
	int fd;

	if (link->pid_known || head->state != RANK_JOINED)
		return;
	if (node->pid_namespace && head->pid_namespace == node->pid_namespace) {
		link->pid = head->pid;
		link->pid_known = true;
		return;
	}
	/* Only the kernel can translate it. */
	fd = socket_connect(node->directory, link->address.id);
	link->pid = fd < 0 ? 0 : socket_listening_peer(fd);
	if (link->pid < 0)
		link->pid = 0;
	link->pid_known = fd != -EAGAIN;
	socket_close(&fd);
}

static void close_lane(const struct link_node *node, int peer, int err)
{
	if (node_test(node, node->rank, RANK_CLOSED, peer))
		return;
	if (err) {
		node_head(node, node->rank)->error = err;
		node_set(node, node->rank, RANK_REFUSED, peer);
	}
	node_set(node, node->rank, RANK_CLOSED, peer);
	node_notify(node, peer, node->rank);
}

void node_close(struct link *link, int err)
{
	close_lane(link->host->node, link->rank, err);
}

void node_release(struct link *link)
{
	struct link_node *node = link->host->node;

	node_close(link, 0);
	if (node->links[link->rank] == link)
		node->links[link->rank] = NULL;
	view_unmap(&link->box_view);
	view_unmap(&link->fragment_view);
	link->pool = NULL;
}

/*
 * Nothing is written through these. But AMD's CPUs hand a line over only to a reader that may write
 * it, and "rep movsb" is twice as slow on lines that its own core still shares. Plain stores are
 * faster on those.
 */
static struct view map_window(struct link *link, struct view *view, uint64_t offset, uint64_t size)
{
	int err;

	view_unmap(view);
	err = view_map(view, link->host->node->fd, offset, size, 1, copy_has_rep_movsb());
	if (err) {
		node_close(link, err);
		link_fail(link, err);
	}
	return *view;
}

struct view node_map_box(struct link *link, uint64_t offset, uint64_t size)
{
	struct view *view = &link->box_view;

	return view_holds(view, offset, size) ? *view : map_window(link, view, offset, size);
}

struct view node_map_fragments(struct link *link)
{
	struct fragment_ref bank;

	if (likely(link->fragment_view.base))
		return link->fragment_view;
	read_once(&bank, sizeof(bank), &link->peer_lane->fragments, sizeof(bank));
	return map_window(link, &link->fragment_view, bank.offset, bank.length);
}

struct link *node_link(struct link_host *host, int rank)
{
	const struct link_node *node = host->node;
	struct address address;
	struct link *link;
	int err;

	if (likely(node->links[rank]) || node_test(node, node->rank, RANK_CLOSED, rank))
		return node->links[rank];
	address = node_address(node, rank);
	err = link_find(host, &address, &link);
	if (!err)
		err = link_connect(link);
	if (!node->links[rank])
		close_lane(node, rank, err ? err : -ECONNREFUSED);
	return node->links[rank];
}

static int fail_refused(const struct rank_head *head)
{
	struct packet refusal = { .error = head->error,
				  .reason = "it is out of memory or addresses; see its RLIMIT_AS" };

	if (refusal.error != -ENOMEM)
		*refusal.reason = '\0';
	return handshake_refused(&refusal);
}

void node_update(struct link *link)
{
	const struct link_node *node = link->host->node;
	const struct rank_head *head = node_head(node, link->rank);

	if (link->gone ||
	    (head->state < RANK_GONE && !node_test(node, link->rank, RANK_CLOSED, node->rank)))
		return;
	sleep_interrupt(link->host);
	/* What it sent before it went includes its packets. */
	if (link->fd_requested)
		handshake_accept(link->host, UINT_MAX, NULL);
	if (!link->error && node_test(node, link->rank, RANK_REFUSED, node->rank))
		link_fail(link, fail_refused(head));
	link_mark_gone(link);
}

struct changes {
	struct link_host *host;
	int count;
};

static void handle_change(void *arg, uint32_t rank)
{
	struct changes *changes = arg;
	struct link *link = changes->host->node->links[rank];

	if (link && !link->gone) {
		node_update(link);
		changes->count += link->gone;
	} else if (!link && node_link(changes->host, (int)rank)) {
		sleep_interrupt(changes->host);
		changes->count++;
	}
}

int node_check(struct link_host *host)
{
	struct link_node *node = host->node;
	struct doorbell *bell = node_bell(node, node->rank, RANK_CHANGES);
	struct changes changes = { host, 0 };

	node_sweep(node);
	if (doorbell_rung(bell))
		doorbell_drain(bell, node->count, handle_change, &changes);
	return changes.count;
}
