// SPDX-License-Identifier: GPL-2.0
/*
 * The access rules. They look at the calling task's credentials at each call, never at those of
 * whoever opened the descriptor, so that passing a descriptor on passes no rights.
 */
#include <linux/uidgid.h>

#include "access.h"

#define MEMTUG_REGION_GRANTS \
	(MEMTUG_REGION_GRANT_USER | MEMTUG_REGION_GRANT_GROUP | MEMTUG_REGION_GRANT_ANYONE)
#define MEMTUG_REGION_FLAGS                                                                        \
	(MEMTUG_REGION_READ | MEMTUG_REGION_WRITE | MEMTUG_REGION_MAP | MEMTUG_REGION_SINGLE_USE | \
	 MEMTUG_REGION_GRANTS | MEMTUG_REGION_GRANT_READ_ONLY | MEMTUG_REGION_LIVE)

bool memtug_allow_grants = true;

static bool flags_are_valid(u32 flags)
{
	if (flags & ~MEMTUG_REGION_FLAGS)
		return false;
	if (flags & MEMTUG_REGION_MAP)
		return (flags & MEMTUG_REGION_READ) && !(flags & MEMTUG_REGION_SINGLE_USE);
	return flags & (MEMTUG_REGION_READ | MEMTUG_REGION_WRITE);
}

int memtug_policy_init(struct memtug_policy *policy, const struct memtug_ioc_register *request)
{
	bool to_user = request->flags & MEMTUG_REGION_GRANT_USER;
	bool to_group = request->flags & MEMTUG_REGION_GRANT_GROUP;

	if (!flags_are_valid(request->flags))
		return -EINVAL;

	policy->flags = request->flags;
	policy->owner = current_euid();
	policy->user = to_user ? make_kuid(current_user_ns(), request->uid) : INVALID_UID;
	policy->group = to_group ? make_kgid(current_user_ns(), request->gid) : INVALID_GID;

	if (to_user ? !uid_valid(policy->user) : request->uid)
		return -EINVAL;
	if (to_group ? !gid_valid(policy->group) : request->gid)
		return -EINVAL;
	return (request->flags & MEMTUG_REGION_GRANTS) && !READ_ONCE(memtug_allow_grants) ? -EPERM :
											    0;
}

static bool grants_caller(const struct memtug_policy *policy)
{
	if (!READ_ONCE(memtug_allow_grants))
		return false;
	if (policy->flags & MEMTUG_REGION_GRANT_ANYONE)
		return true;
	return uid_eq(current_euid(), policy->user) ||
	       (gid_valid(policy->group) && in_egroup_p(policy->group));
}

/* memtug_policy_check() for a caller that is not the owner's user. */
int memtug_policy_check_grant(const struct memtug_policy *policy, u32 rights)
{
	u32 withheld = policy->flags & MEMTUG_REGION_GRANT_READ_ONLY ? MEMTUG_REGION_WRITE : 0;

	if (!grants_caller(policy))
		return -EPERM;
	return rights & (~policy->flags | withheld) ? -EACCES : 0;
}
