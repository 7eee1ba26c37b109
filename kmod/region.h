/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Regions. A reference keeps the struct, never the memory: that is reached only after
 * memtug_region_enter(), or through a mapping that is on the region's list of revokers.
 */
#ifndef MEMTUG_REGION_H
#define MEMTUG_REGION_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/wait_bit.h>

#include "access.h"
#include "account.h"
#include "compat.h"
#include "cookie.h"
#include "region_list.h"
#include "vec.h"

/* Added to the count of active copies when the region ends, so that no more can enter. */
#define MEMTUG_ENDED_BIAS INT_MIN

struct memtug_client;
struct memtug_space;

/* A mapping's entry in its region. @revoke is called under the region's lock, as the region ends. */
struct memtug_revoker {
	struct list_head node;
	void (*revoke)(struct memtug_revoker *revoker);
};

struct memtug_region {
	/* Fixed once the cookie is published. */
	struct memtug_cookie cookie;
	struct memtug_policy policy;
	struct memtug_vec vec;
	struct page **pages; /* NULL if live or empty; freed when the region ends */
	struct memtug_space *space;
	struct memtug_dumpable dumpable; /* if live */
	u64 id;

	struct kref ref;
	atomic_t active; /* copies between memtug_region_enter() and memtug_region_leave() */
	bool spent;

	struct mutex lock; /* held all through ending; guards what follows */
	struct list_head revokers;
	struct memtug_charge charge;
	struct memtug_region_link client_link;
	struct memtug_region_link space_link;

	struct rcu_head rcu;
	struct memtug_segment segments[];
};

int memtug_regions_init(void);
void memtug_regions_exit(void);

struct memtug_region *memtug_region_describe(const struct memtug_policy *policy, u64 iov,
					     unsigned int nr_iov);
int memtug_region_register(struct memtug_region *region, struct memtug_client *client);
struct memtug_region *memtug_region_create(struct memtug_client *client,
					   const struct memtug_ioc_register *request);
struct memtug_region *memtug_region_find_rcu(u64 value);
struct memtug_region *memtug_region_get(u64 cookie, u32 rights);
void memtug_region_put(struct memtug_region *region);
int memtug_region_spend(struct memtug_region *region, struct memtug_region *other);
void memtug_region_end(struct memtug_region *region);
int memtug_region_deregister(u64 cookie);

static inline bool memtug_region_has(const struct memtug_region *region, u32 flag)
{
	return region->policy.flags & flag;
}

static inline bool memtug_region_has_ended(const struct memtug_region *region)
{
	return atomic_read(&region->active) < 0;
}

/*
 * Lets the caller touch the region's memory, unless it has ended. The owner waits for whoever is
 * inside, so they can neither sleep nor lose the CPU there.
 */
static inline bool memtug_region_enter(struct memtug_region *region)
{
	preempt_disable();
	if (atomic_inc_unless_negative(&region->active))
		return true;
	preempt_enable();
	return false;
}

static inline void memtug_region_leave(struct memtug_region *region)
{
	bool last = atomic_dec_return(&region->active) == MEMTUG_ENDED_BIAS;

	preempt_enable();
	if (last)
		wake_up_var(&region->active);
}

/* The same for a kernel thread, which no user can stop or throttle, around a wait for hardware. */
static inline bool memtug_region_enter_sleepable(struct memtug_region *region)
{
	return atomic_inc_unless_negative(&region->active);
}

static inline void memtug_region_leave_sleepable(struct memtug_region *region)
{
	if (atomic_dec_return(&region->active) == MEMTUG_ENDED_BIAS)
		wake_up_var(&region->active);
}

#endif
