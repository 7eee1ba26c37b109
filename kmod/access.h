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
bool memtug_policy_grants_caller(const struct memtug_policy *policy);

/* May the caller use the region, with all of the MEMTUG_REGION_* bits in @rights? */
static inline int memtug_policy_check(const struct memtug_policy *policy, u32 rights)
{
	if (!uid_eq(current_euid(), policy->owner) && !memtug_policy_grants_caller(policy))
		return -EPERM;
	return rights & ~policy->flags ? -EACCES : 0;
}

#endif
