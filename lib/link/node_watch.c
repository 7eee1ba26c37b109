// SPDX-License-Identifier: BSD-2-Clause
/*
 * Waking the ranks of a node, and finding that one has died, with two sockets a rank.
 *
 * Death and exec close a rank's wake socket, which any rank can test. So that the cost does not
 * grow with the number of links, one rank at a time sweeps the node for all: whichever finds the
 * last sweep old. A rank that stops half-way blocks nothing, since the next sweep starts afresh.
 */
#include <fcntl.h>
#include <sys/socket.h>

#include "link/node.h"
#include "link/sleep.h"
#include "util/system.h"

#define SWEEP_NS (40 * NS_PER_MS)
#define SWEEPER_SLEEP_MS 50
#define SLEEP_MS_PER_RANK 2 /* bounds how often the node's other sleepers wake, all told */
#define PROCESSES_PER_SWEEP 4
#define WAKES_MAX 64 /* read at one look */

static uint64_t wake_name(const struct link_node *node, int rank)
{
	return ~node_address(node, rank).id;
}

void node_wake(const struct link_node *node, int rank, uint32_t state)
{
	struct rank_head *head = node_head(node, rank);

	if (atomic_load_explicit(&head->woken, memory_order_relaxed) == state)
		return;
	/* It is noted only afterwards, so a waker that is stopped keeps no other from waking. */
	if (socket_poke(node->sender, node->directory, wake_name(node, rank)))
		atomic_store_explicit(&head->woken, state, memory_order_relaxed);
}

void node_clear_wake(struct link_host *host)
{
	sleep_interrupt(host);
	for (int i = 0; i < WAKES_MAX && recv(host->node->wake, NULL, 0, 0) >= 0; i++)
		;
}

void node_notify(const struct link_node *node, int watcher, int rank)
{
	const struct rank_head *head = node_head(node, watcher);
	uint32_t state;

	doorbell_ring(node_bell(node, watcher, RANK_CHANGES), rank);
	doorbell_ring(node_bell(node, watcher, RANK_BELL), BELL_SOCKETS);
	atomic_thread_fence(memory_order_seq_cst);
	state = head->sleep.state;
	if ((state & SLEEP_RECORDS) && head->state < RANK_GONE)
		node_wake(node, watcher, state);
}

void node_announce(const struct link_node *node, int rank)
{
	struct rank_head *head = node_head(node, rank);

	head->state = RANK_GONE;
	for (int watcher = 0; watcher < node->count; watcher++)
		if (node_test(node, rank, RANK_WATCHERS, watcher))
			node_notify(node, watcher, rank);
	head->state = RANK_ANNOUNCED;
}

/* Such a lock goes with death and exec, and no child inherits it. */
static struct flock rank_lock(int rank)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = rank, .l_len = 1 };
}

void node_take_rank_lock(const struct link_node *node)
{
	struct flock lock = rank_lock(node->rank);

	fcntl(node->fd, F_SETLK, &lock);
}

static bool rank_lock_is_held(const struct link_node *node, int rank)
{
	struct flock lock = rank_lock(rank);

	/* Unlike F_GETLK, this also finds the lock of another rank in this process. */
	return !fcntl(node->fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

static bool socket_has_gone(const struct link_node *node, int rank)
{
	int err = socket_probe(node->sender, node->directory, wake_name(node, rank));

	/*
	 * A dead rank's file may have been cleared away, but so may a live one's. If ours has gone too,
	 * that says nothing, even of a rank that has yet to take its lock.
	 */
	if (err == -ENOENT)
		return !rank_lock_is_held(node, rank) &&
		       !socket_probe(node->sender, node->directory, node->name);
	return err == -ECONNREFUSED;
}

void node_probe(const struct link_node *node, int rank)
{
	uint32_t state = node_head(node, rank)->state;

	if (state == RANK_GONE || (state < RANK_GONE && socket_has_gone(node, rank)))
		node_announce(node, rank);
}

/* A child that was made behind the fork handlers' back keeps a dead rank's socket open. */
static void probe_process(const struct link_node *node, int rank)
{
	const struct rank_head *head = node_head(node, rank);

	if (head->state == RANK_JOINED && node->pid_namespace &&
	    head->pid_namespace == node->pid_namespace && process_has_exited(-1, head->pid))
		node_announce(node, rank);
}

/* Ranks in other time namespaces read other clocks, which only makes for more probes. */
static bool is_recent(uint64_t time, uint64_t now)
{
	return now - time < SWEEP_NS || time - now < SWEEP_NS;
}

void node_sweep(struct link_node *node)
{
	_Atomic uint64_t *swept = &node_header(node)->swept;
	uint64_t last = atomic_load_explicit(swept, memory_order_relaxed), now = clock_coarse();
	_Atomic uint64_t *alive = &node_head(node, node->rank)->alive;
	unsigned int turns = node->count / PROCESSES_PER_SWEEP + 1;

	if (atomic_load_explicit(alive, memory_order_relaxed) != now)
		atomic_store_explicit(alive, now, memory_order_relaxed);
	if (is_recent(last, now) || !atomic_compare_exchange_strong(swept, &last, now))
		return;
	node->swept = now;
	node->sweeps++;
	for (int rank = 0; rank < node->count; rank++) {
		if (is_recent(node_head(node, rank)->alive, now))
			continue;
		node_probe(node, rank);
		if (rank % turns == node->sweeps % turns)
			probe_process(node, rank);
	}
}

int node_sleep_limit_ms(const struct link_node *node)
{
	if (node->count == 1)
		return INT32_MAX;
	if (node_header(node)->swept == node->swept)
		return SWEEPER_SLEEP_MS;
	return (int)max_u64(SWEEPER_SLEEP_MS, (uint64_t)node->count * SLEEP_MS_PER_RANK);
}
