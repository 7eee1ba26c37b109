/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Who may use a region, and for what. A policy does not change once made.
 */
#ifndef MEMTUG_ACCESS_H
#define MEMTUG_ACCESS_H

#include <linux/cred.h>
#include <linux/memtug.h>

/* Ids are the kernel's, so they compare across user namespaces. */
struct memtug_policy {
	u32 flags; /* MEMTUG_REGION_* */
	kuid_t owner;
	kuid_t user; /* invalid unless granted */
	kgid_t group; /* likewise */
};

/* A module parameter. Clearing it suspends the grants already made, too. */
extern bool memtug_allow_grants;

int memtug_policy_init(struct memtug_policy *policy, const struct memtug_ioc_register *request);
int memtug_policy_check_grant(const struct memtug_policy *policy, u32 rights);

/* May the caller use the region, with all of the MEMTUG_REGION_* bits in @rights? */
static inline int memtug_policy_check(const struct memtug_policy *policy, u32 rights)
{
	if (!uid_eq(current_euid(), policy->owner))
		return memtug_policy_check_grant(policy, rights);
	return rights & ~policy->flags ? -EACCES : 0;
}

#endif
