// SPDX-License-Identifier: BSD-2-Clause
/* Allocating fragments for sends, and reclaiming them as credit returns. */
#include <stdlib.h>

#include "link/fifo.h"

#define SWEEP_MAX 16 /* peers that one search for a free fragment looks at */
#define POOL_MIN 16 /* a look at credit is a cache miss, so it should free several fragments */

void fragment_quota_init(struct fragment_quota *quota, uint32_t cap)
{
	*quota = (struct fragment_quota){ .cap = cap };
	list_init(&quota->users);
}

uint64_t fragment_size(const struct config *config)
{
	return align_up(config->eager_threshold + FIFO_TRAILER_MAX, CACHE_LINE);
}

int fragment_pool_init(struct fragment_pool *pool, struct fragment_quota *quota,
		       const struct segment *segment, uint64_t *offset, uint64_t size,
		       uint32_t count)
{
	*pool = (struct fragment_pool){ .quota = quota };
	pool->fragment = calloc(count, sizeof(*pool->fragment));
	if (!pool->fragment)
		return fail(-ENOMEM, "no memory for a pool of %u fragments", count);
	return slots_init(&pool->slots, segment, offset, size, count);
}

void fragment_pool_destroy(struct fragment_pool *pool)
{
	slots_destroy(&pool->slots);
	free(pool->fragment);
}

void fragment_put(struct link *link, int slot)
{
	struct fragment_pool *pool = link->pool;

	if (pool->idle++)
		pool->fragment[pool->newest_idle].next = slot;
	else
		pool->oldest_idle = slot;
	pool->newest_idle = slot;
	pool->quota->used--;
}

static bool is_small(const struct fragment_pool *pool)
{
	return pool->slots.made < min_u64(POOL_MIN, pool->slots.cap);
}

/*
 * Returns a slot, or a negative errno. The pool of a @busy peer grows at once, and not whenever its
 * credit happens to be late.
 */
static int take_idle_or_new(struct fragment_pool *pool, bool busy)
{
	uint32_t slot = pool->oldest_idle;

	if (!pool->idle || (busy && is_small(pool))) {
		int made = slots_get(&pool->slots);

		if (made >= 0 || !pool->idle)
			return made;
	}
	pool->idle--;
	pool->oldest_idle = pool->fragment[slot].next;
	return (int)slot;
}

void fragment_place(struct fragment_pool *pool, int slot, uint64_t length)
{
	struct fragment *fragment = &pool->fragment[slot];

	fragment->start = fragment->end + length <= pool->slots.stride ? fragment->end : 0;
	fragment->end = align_up(fragment->start + length, CACHE_LINE);
}

static void release_oldest(struct link *link)
{
	uint32_t slot = link->oldest_fragment;

	link->oldest_fragment = link->pool->fragment[slot].next;
	fragment_put(link, (int)slot);
	if (!--link->fragments)
		list_remove(&link->fragment_user);
}

void fragment_reclaim(struct link *link)
{
	while (link->fragments &&
	       !ring_before(link->credited, link->pool->fragment[link->oldest_fragment].until))
		release_oldest(link);
}

/* Looks for fragments that any of the quota's peers has finished with. */
static void reclaim_from_others(struct fragment_quota *quota)
{
	const struct list *last = quota->users.prev;
	uint32_t used = quota->used;

	for (int i = 0; i < SWEEP_MAX && !list_empty(&quota->users); i++) {
		struct list *node = quota->users.next;

		list_append(&quota->users, node);
		fifo_refresh(container_of(node, struct link, fragment_user));
		if (quota->used < used || node == last)
			break;
	}
}

/* The last eighth of a quota is for peers that have no fragment, so that stopped ones leave some. */
static bool over_quota(const struct link *link)
{
	const struct fragment_quota *quota = link->pool->quota;

	return quota->cap - quota->used <= (link->fragments ? quota->cap / 8 : 0);
}

uint64_t fragment_spare(const struct link *link)
{
	const struct fragment_quota *quota = link->pool ? link->pool->quota : NULL;

	if (!quota || quota->cap - quota->used <= quota->cap / 8)
		return 0;
	return min_u64(min_u64(link->host->config->credits, link->pool->slots.cap) -
			       link->fragments,
		       quota->cap - quota->used - quota->cap / 8);
}

bool fragment_starved(const struct link *link)
{
	return link->pool && !link->fragments && over_quota(link);
}

bool fragment_available(struct link *link)
{
	if (fragment_starved(link))
		reclaim_from_others(link->pool->quota);
	return !fragment_starved(link);
}

/* Whether to look for free ones before the pool grows. */
static bool must_reclaim(const struct fragment_pool *pool)
{
	return !pool->idle && !is_small(pool);
}

int fragment_get(struct link *link)
{
	struct fragment_pool *pool = link->pool;
	uint64_t credits = link->host->config->credits;
	int slot;

	if (link->fragments >= credits || must_reclaim(pool))
		fifo_refresh(link);
	if (link->fragments >= min_u64(credits, pool->slots.cap))
		return NO_SLOT;
	if (over_quota(link) || (must_reclaim(pool) && link->fragments < pool->slots.made))
		reclaim_from_others(pool->quota);
	slot = link->error || over_quota(link) ? NO_SLOT :
						 take_idle_or_new(pool, fifo_has_fast_box(link));
	if (slot < 0)
		return NO_SLOT;
	pool->quota->used++;
	return slot;
}

int fragment_append(struct link *link, uint64_t length)
{
	struct fragment_pool *pool = link->pool;
	int slot = (int)link->newest_fragment;

	if (!link->fragments || pool->fragment[slot].end + length > pool->slots.stride) {
		slot = fragment_get(link);
		if (slot == NO_SLOT)
			return NO_SLOT;
		if (link->fragments)
			pool->fragment[slot].end = 0;
	}
	fragment_place(pool, slot, length);
	return slot;
}

void fragment_sent(struct link *link, int slot)
{
	struct fragment_pool *pool = link->pool;

	pool->fragment[slot].until = link->tx.head;
	if (link->fragments && link->newest_fragment == (uint32_t)slot)
		return;
	if (link->fragments++)
		pool->fragment[link->newest_fragment].next = slot;
	else
		link->oldest_fragment = slot;
	link->newest_fragment = slot;
	list_include(&pool->quota->users, &link->fragment_user);
}

void fragment_release_all(struct link *link)
{
	while (link->fragments)
		release_oldest(link);
}
