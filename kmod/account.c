// SPDX-License-Identifier: GPL-2.0
/*
 * Accounting. A charge is made whole or not at all, before the memory is pinned. A user has an
 * account exactly while something is charged to it.
 */
#include <linux/capability.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "account.h"

struct memtug_account {
	struct hlist_node node;
	kuid_t uid;
	struct memtug_usage usage;
};

struct memtug_ledger memtug_ledger = {
	.node_cap = { .regions = 1 << 22, .mappings = U64_MAX, .pinned_bytes = MEMTUG_CAP_UNSET },
	.user_cap = { .regions = 1 << 20, .mappings = 1 << 18, .pinned_bytes = MEMTUG_CAP_UNSET },
	.lock = __SPIN_LOCK_UNLOCKED(memtug_ledger.lock),
};

/* A user with a range of subordinate ids must not get a cap for each of them. */
kuid_t memtug_accountable_uid(void)
{
	const struct user_namespace *ns;
	kuid_t uid = current_uid();

	for (ns = current_user_ns(); ns->parent; ns = ns->parent) {
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			uid = ns->owner;
	}
	return uid;
}

static struct memtug_account *find_account(struct memtug_ledger *ledger, kuid_t uid)
{
	struct memtug_account *account;

	hash_for_each_possible(ledger->accounts, account, node, __kuid_val(uid)) {
		if (uid_eq(account->uid, uid))
			return account;
	}
	return NULL;
}

static bool exceeds_cap(u64 held, u64 more, u64 cap)
{
	return more && (more > cap || held > cap - more);
}

static int check_cap(const struct memtug_usage *held, const struct memtug_usage *more,
		     const struct memtug_usage *cap)
{
	if (exceeds_cap(held->regions, more->regions, READ_ONCE(cap->regions)) ||
	    exceeds_cap(held->mappings, more->mappings, READ_ONCE(cap->mappings)))
		return -EMFILE;
	if (exceeds_cap(held->pinned_bytes, more->pinned_bytes, READ_ONCE(cap->pinned_bytes)))
		return -ENOSPC;
	return 0;
}

static void add_usage(struct memtug_usage *usage, const struct memtug_usage *amount, int sign)
{
	usage->regions += sign * amount->regions;
	usage->mappings += sign * amount->mappings;
	usage->pinned_bytes += sign * amount->pinned_bytes;
}

static void ledger_apply_charge(struct memtug_ledger *ledger, const struct memtug_charge *charge,
				int sign)
{
	add_usage(&ledger->node, &charge->amount, sign);
	add_usage(&charge->account->usage, &charge->amount, sign);
	add_usage(charge->subtotal, &charge->amount, sign);
}

static int charge_caps(struct memtug_ledger *ledger, struct memtug_charge *charge)
{
	struct memtug_account *fresh, *account;
	int err;

	fresh = kzalloc(sizeof(*fresh), GFP_KERNEL_ACCOUNT);
	if (!fresh)
		return -ENOMEM;
	fresh->uid = memtug_accountable_uid();

	spin_lock(&ledger->lock);
	account = find_account(ledger, fresh->uid) ?: fresh;
	err = check_cap(&account->usage, &charge->amount, &ledger->user_cap);
	if (!err)
		err = check_cap(&ledger->node, &charge->amount, &ledger->node_cap);
	if (!err) {
		if (account == fresh) {
			hash_add(ledger->accounts, &fresh->node, __kuid_val(fresh->uid));
			fresh = NULL;
		}
		charge->account = account;
		ledger_apply_charge(ledger, charge, 1);
	}
	spin_unlock(&ledger->lock);

	kfree(fresh);
	return err;
}

/* The counter is the one that io_uring and iommufd use, so the limit covers them all together. */
static int charge_memlock(u64 pages)
{
	atomic_long_t *locked = &current_user()->locked_vm;
	u64 limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;
	long held = atomic_long_read(locked);

	/* Keeps an absurd request from wrapping the counter in the moment before a cap refuses it. */
	if (pages > totalram_pages())
		return pages > limit && !capable(CAP_IPC_LOCK) ? -EDQUOT : -ENOSPC;
	do {
		if (exceeds_cap(held, pages, limit) && !capable(CAP_IPC_LOCK))
			return -EDQUOT;
	} while (!atomic_long_try_cmpxchg(locked, &held, held + pages));
	return 0;
}

/* Charges the caller for @charge->amount, which holds at least one region or mapping. */
int memtug_charge(struct memtug_ledger *ledger, struct memtug_charge *charge)
{
	u64 pages = charge->amount.pinned_bytes >> PAGE_SHIFT;
	int err;

	err = charge_memlock(pages);
	if (err)
		return err;
	err = charge_caps(ledger, charge);
	if (err) {
		atomic_long_sub(pages, &current_user()->locked_vm);
		return err;
	}
	charge->cred = get_current_cred();
	return 0;
}

/* Does nothing if nothing is charged. */
void memtug_uncharge(struct memtug_ledger *ledger, struct memtug_charge *charge)
{
	struct memtug_account *account = charge->account;

	if (!account)
		return;

	spin_lock(&ledger->lock);
	ledger_apply_charge(ledger, charge, -1);
	if (!account->usage.regions && !account->usage.mappings) {
		hash_del(&account->node);
		kfree(account);
	}
	spin_unlock(&ledger->lock);

	atomic_long_sub(charge->amount.pinned_bytes >> PAGE_SHIFT, &charge->cred->user->locked_vm);
	put_cred(charge->cred);
	charge->account = NULL;
}

/* @usage is the ledger's node total, or a subtotal. */
struct memtug_usage memtug_usage_read(struct memtug_ledger *ledger,
				      const struct memtug_usage *usage)
{
	struct memtug_usage copy;

	spin_lock(&ledger->lock);
	copy = *usage;
	spin_unlock(&ledger->lock);
	return copy;
}

struct memtug_usage memtug_usage_of_caller(struct memtug_ledger *ledger)
{
	struct memtug_account *account;
	struct memtug_usage usage = {};

	spin_lock(&ledger->lock);
	account = find_account(ledger, memtug_accountable_uid());
	if (account)
		usage = account->usage;
	spin_unlock(&ledger->lock);
	return usage;
}
