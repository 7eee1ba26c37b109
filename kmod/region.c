// SPDX-License-Identifier: GPL-2.0
/*
 * The life of a region.
 *
 * Several things may end a region at once. All go through memtug_region_end(), which cannot fail,
 * and which takes the region out of the cookie table and its lists last of all. So whoever no longer
 * finds it there knows that its memory is out of reach, and whoever does waits on its lock.
 */
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "client.h"
#include "pin.h"
#include "region.h"
#include "space.h"
#include "trace.h"

static struct memtug_cookie_table cookies;
static atomic64_t last_id;

/* Lets a copy spend two single-use regions, or neither. */
static DEFINE_SPINLOCK(spend_lock);

int memtug_regions_init(void)
{
	return memtug_cookie_table_init(&cookies);
}

void memtug_regions_exit(void)
{
	memtug_cookie_table_destroy(&cookies);
}

static void region_free(struct kref *ref)
{
	struct memtug_region *region = container_of(ref, struct memtug_region, ref);

	memtug_dumpable_release(&region->dumpable);
	memtug_space_put(region->space);
	kvfree_rcu(region, rcu);
}

void memtug_region_put(struct memtug_region *region)
{
	kref_put(&region->ref, region_free);
}

static struct memtug_region *region_alloc(unsigned int nr_segments)
{
	struct memtug_region *region;

	region = kvzalloc(struct_size(region, segments, nr_segments), GFP_KERNEL_ACCOUNT);
	if (!region)
		return NULL;
	region->vec.segments = region->segments;
	kref_init(&region->ref);
	mutex_init(&region->lock);
	INIT_LIST_HEAD(&region->revokers);
	return region;
}

/* Only the owner knows which bits of its pointers are tags. */
static void strip_tags(struct memtug_vec *vec)
{
	struct memtug_segment *segment;

	for (segment = vec->segments; segment < vec->segments + vec->nr_segments; segment++) {
		if (access_ok(memtug_user_ptr(segment->address), 1))
			segment->address = untagged_addr((unsigned long)segment->address);
	}
}

/*
 * Describes ranges of the caller, which may be empty, and takes nothing yet. The caller bounds
 * @nr_iov, and puts the region whether or not it goes on to register it.
 */
struct memtug_region *memtug_region_describe(const struct memtug_policy *policy, u64 iov,
					     unsigned int nr_iov)
{
	struct memtug_region *region;
	int err;

	if ((policy->flags & MEMTUG_REGION_LIVE) && !MEMTUG_LIVE_FEATURE)
		return ERR_PTR(-EOPNOTSUPP);
	/* Queries and short copies read the first segment, even of an empty region. */
	region = region_alloc(nr_iov ?: 1);
	if (!region)
		return ERR_PTR(-ENOMEM);
	region->policy = *policy;
	if (memtug_region_has(region, MEMTUG_REGION_LIVE))
		memtug_dumpable_init(&region->dumpable);
	err = memtug_vec_import(&region->vec, iov, nr_iov);
	if (err) {
		memtug_region_put(region);
		return ERR_PTR(err);
	}
	strip_tags(&region->vec);
	return region;
}

static int region_acquire(struct memtug_region *region, struct memtug_client *client)
{
	u64 pages = memtug_region_has(region, MEMTUG_REGION_LIVE) ? 0 : region->vec.nr_pages;
	struct memtug_space *space;
	int err;

	space = memtug_client_get_space(client);
	if (IS_ERR(space))
		return PTR_ERR(space);
	region->space = space;

	region->charge.amount.regions = 1;
	region->charge.amount.pinned_bytes = min(pages, U64_MAX >> PAGE_SHIFT) << PAGE_SHIFT;
	region->charge.subtotal = &client->usage;
	err = memtug_charge(&memtug_ledger, &region->charge);
	if (err || !pages)
		return err;

	err = memtug_pin(&region->vec, memtug_region_has(region, MEMTUG_REGION_WRITE),
			 &region->pages);
	if (err)
		memtug_uncharge(&memtug_ledger, &region->charge);
	return err;
}

static void region_end_and_put(struct memtug_region *region)
{
	memtug_region_end(region);
	memtug_region_put(region);
}

static void region_link(struct memtug_region *region, struct memtug_region_link *link,
			struct memtug_region_list *list)
{
	link->region = region;
	link->ref = &region->ref;
	link->end_and_put = region_end_and_put;
	memtug_region_list_add(list, link);
}

/* Takes the reference that memtug_region_end() drops. */
static int region_publish(struct memtug_region *region, struct memtug_client *client)
{
	int err;

	region->id = atomic64_inc_return(&last_id);
	trace_memtug_register(region->id, region->policy.flags, region->vec.length,
			      region->charge.amount.pinned_bytes);
	kref_get(&region->ref);
	region_link(region, &region->client_link, &client->regions);
	region_link(region, &region->space_link, &region->space->regions);

	err = memtug_cookie_add(&cookies, &region->cookie);
	if (err)
		memtug_region_end(region);
	return err;
}

/* Charges for a region that was just described, pins it and gives it a cookie. Try only once. */
int memtug_region_register(struct memtug_region *region, struct memtug_client *client)
{
	if (READ_ONCE(memtug_draining))
		return -ESHUTDOWN;
	return region_acquire(region, client) ?: region_publish(region, client);
}

/* Checks @request and does both steps. Returns the region with a reference for the caller to put. */
struct memtug_region *memtug_region_create(struct memtug_client *client,
					   const struct memtug_ioc_register *request)
{
	struct memtug_region *region;
	struct memtug_policy policy;
	int err;

	if (request->reserved)
		return ERR_PTR(-EINVAL);
	if (request->nr_iov > MEMTUG_MAX_IOV)
		return ERR_PTR(-EMSGSIZE);
	err = memtug_policy_init(&policy, request);
	if (err)
		return ERR_PTR(err);
	region = memtug_region_describe(&policy, request->iov, request->nr_iov);
	if (IS_ERR(region))
		return region;

	err = region->vec.length ? memtug_region_register(region, client) : -EINVAL;
	if (err) {
		memtug_region_put(region);
		return ERR_PTR(err);
	}
	return region;
}

/* The caller holds rcu_read_lock(), and has yet to check the policy. */
struct memtug_region *memtug_region_find_rcu(u64 value)
{
	struct memtug_cookie *cookie = memtug_cookie_find(&cookies, value);

	return cookie ? container_of(cookie, struct memtug_region, cookie) : NULL;
}

static struct memtug_region *region_find(u64 cookie)
{
	struct memtug_region *region;

	rcu_read_lock();
	region = memtug_region_find_rcu(cookie);
	if (region && !kref_get_unless_zero(&region->ref))
		region = NULL;
	rcu_read_unlock();
	return region;
}

/* Returns the region with a reference, if the caller may use it with @rights. */
struct memtug_region *memtug_region_get(u64 cookie, u32 rights)
{
	struct memtug_region *region = region_find(cookie);
	int err = -ENOENT;

	if (!region)
		return ERR_PTR(err);
	if (!READ_ONCE(region->spent) && !memtug_region_has_ended(region) &&
	    !memtug_space_is_dead(region->space))
		err = memtug_policy_check(&region->policy, rights);
	if (err) {
		memtug_region_put(region);
		return ERR_PTR(err);
	}
	return region;
}

/* Uses up whichever of the two are single-use. They may be the same. The caller then ends them. */
int memtug_region_spend(struct memtug_region *region, struct memtug_region *other)
{
	int err = -ENOENT;

	spin_lock(&spend_lock);
	if (!region->spent && !other->spent) {
		WRITE_ONCE(region->spent, memtug_region_has(region, MEMTUG_REGION_SINGLE_USE));
		WRITE_ONCE(other->spent, memtug_region_has(other, MEMTUG_REGION_SINGLE_USE));
		err = 0;
	}
	spin_unlock(&spend_lock);
	return err;
}

static void region_drain_copies(struct memtug_region *region)
{
	atomic_add(MEMTUG_ENDED_BIAS, &region->active);
	wait_var_event(&region->active, atomic_read_acquire(&region->active) == MEMTUG_ENDED_BIAS);
}

static void region_revoke_mappings(struct memtug_region *region)
{
	struct memtug_revoker *revoker;

	lockdep_assert_held(&region->lock);
	list_for_each_entry(revoker, &region->revokers, node) {
		revoker->revoke(revoker);
		cond_resched();
	}
}

/* On return nothing reaches the region's memory. The caller holds a reference. */
void memtug_region_end(struct memtug_region *region)
{
	mutex_lock(&region->lock);
	if (memtug_region_has_ended(region)) {
		mutex_unlock(&region->lock);
		return;
	}
	region_drain_copies(region);
	region_revoke_mappings(region);
	if (region->pages)
		memtug_unpin(region->space->mm, &region->vec,
			     memtug_region_has(region, MEMTUG_REGION_WRITE), region->pages);
	memtug_uncharge(&memtug_ledger, &region->charge);
	trace_memtug_end(region->id);

	memtug_cookie_remove(&cookies, &region->cookie);
	memtug_region_list_del(&region->space_link);
	memtug_region_list_del(&region->client_link);
	mutex_unlock(&region->lock);
	memtug_region_put(region);
}

int memtug_region_deregister(u64 cookie)
{
	struct memtug_region *region = region_find(cookie);
	int err = -EPERM;

	if (!region)
		return -ENOENT;
	if (region->space->mm == current->mm) {
		memtug_region_end(region);
		err = 0;
	}
	memtug_region_put(region);
	return err;
}
