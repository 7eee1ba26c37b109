/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Counts of what each user and the whole node hold, and the limits on them.
 */
#ifndef MEMTUG_ACCOUNT_H
#define MEMTUG_ACCOUNT_H

#include <linux/cred.h>
#include <linux/hashtable.h>
#include <linux/memcontrol.h>
#include <linux/spinlock.h>

#include "compat.h"

/* Stands for a share of RAM until the module has loaded. */
#define MEMTUG_CAP_UNSET U64_MAX

struct memtug_usage {
	u64 regions;
	u64 mappings;
	u64 pinned_bytes;
};

struct memtug_ledger {
	/* Module parameters, which change at any time. Lowering one takes nothing away. */
	struct memtug_usage node_cap;
	struct memtug_usage user_cap;

	spinlock_t lock; /* guards all that follows, and each charge's subtotal */
	struct memtug_usage node;
	DECLARE_HASHTABLE(accounts, 6);
};

/* For one region or mapping. Any task can uncharge it, whatever became of the one charged. */
struct memtug_charge {
	struct memtug_usage amount;
	struct memtug_usage *subtotal; /* a further total with no cap; must outlive the charge */
	struct memtug_account *account; /* NULL when nothing is charged */
	const struct cred *cred;
};

extern struct memtug_ledger memtug_ledger;

kuid_t memtug_accountable_uid(void);
int memtug_charge(struct memtug_ledger *ledger, struct memtug_charge *charge);
void memtug_uncharge(struct memtug_ledger *ledger, struct memtug_charge *charge);
struct memtug_usage memtug_usage_read(struct memtug_ledger *ledger,
				      const struct memtug_usage *usage);
struct memtug_usage memtug_usage_of_caller(struct memtug_ledger *ledger);

/* Charges the caller's kernel allocations to the memory cgroup of @mm, until memtug_memcg_leave(). */
static inline struct mem_cgroup *memtug_memcg_enter(struct mm_struct *mm)
{
	return set_active_memcg(get_mem_cgroup_from_mm(mm));
}

static inline void memtug_memcg_leave(struct mem_cgroup *previous)
{
	mem_cgroup_put(set_active_memcg(previous));
}

#endif
