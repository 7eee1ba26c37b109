// SPDX-License-Identifier: BSD-2-Clause
/* Allocating fragments for sends, and reclaiming them as credit returns. */
#include "link/fifo.h"
#include "link/fragment.h"

#define SWEEP_MAX 16 /* peers that one search for a free fragment looks at */
#define POOL_MIN 8 /* a look at credit is a cache miss, so it should free several fragments */

static void release_oldest(struct link *link)
{
	struct link_host *host = link->host;

	slots_put(&host->fragments, link->oldest_fragment);
	link->oldest_fragment = host->fragment[link->oldest_fragment].next;
	if (!--link->fragments)
		list_remove(&link->fragment_user);
}

void fragment_reclaim(struct link *link)
{
	const struct fragment *fragment = link->host->fragment;

	while (link->fragments &&
	       !ring_before(link->credited, fragment[link->oldest_fragment].until))
		release_oldest(link);
}

/* Before the pool grows, look for fragments that other peers have finished with. */
static void reclaim_from_others(struct link_host *host)
{
	const struct list *last = host->fragment_users.prev;
	uint32_t idle = host->fragments.idle;

	for (int i = 0; i < SWEEP_MAX && !list_empty(&host->fragment_users); i++) {
		struct list *node = host->fragment_users.next;

		list_append(&host->fragment_users, node);
		fifo_refresh(container_of(node, struct link, fragment_user));
		if (host->fragments.idle > idle || node == last)
			break;
	}
}

/*
 * The last eighth of the pool is for peers that have no fragment, so that stopped ones leave some.
 */
static bool pool_too_low(const struct link *link)
{
	const struct slots *pool = &link->host->fragments;

	return link->fragments && pool->cap - pool->made + pool->idle <= pool->cap / 8;
}

bool fragment_available(struct link_host *host)
{
	if (slots_exhausted(&host->fragments))
		reclaim_from_others(host);
	return !slots_exhausted(&host->fragments);
}

static bool must_reclaim(const struct slots *pool)
{
	return !pool->idle && pool->made >= min_u64(POOL_MIN, pool->cap);
}

int fragment_get(struct link *link)
{
	struct link_host *host = link->host;
	int slot;

	if (link->fragments >= host->config->credits) {
		fifo_refresh(link);
		if (link->fragments >= host->config->credits)
			return NO_SLOT;
	}
	if (must_reclaim(&host->fragments) || pool_too_low(link))
		reclaim_from_others(host);
	slot = link->error || pool_too_low(link) ? NO_SLOT : slots_get(&host->fragments);
	return slot < 0 ? NO_SLOT : slot;
}

void fragment_sent(struct link *link, int slot)
{
	struct link_host *host = link->host;

	host->fragment[slot].until = link->tx.head;
	if (link->fragments++)
		host->fragment[link->newest_fragment].next = slot;
	else
		link->oldest_fragment = slot;
	link->newest_fragment = slot;
	list_include(&host->fragment_users, &link->fragment_user);
}

void fragment_release_all(struct link *link)
{
	while (link->fragments)
		release_oldest(link);
}
