// SPDX-License-Identifier: GPL-2.0
/*
 * The access rules, as a matrix of grants and callers.
 */
#include "access.h"
#include "creds.h"

enum {
	ROOT = 0,
	OWNER = 1000,
	FRIEND,
	STRANGER,
	TEAM = 2000,
	OTHERS
};

#define READS MEMTUG_REGION_READ
#define WRITES MEMTUG_REGION_WRITE
#define MAPS MEMTUG_REGION_MAP
#define TO_USER MEMTUG_REGION_GRANT_USER
#define TO_GROUP MEMTUG_REGION_GRANT_GROUP
#define TO_ANYONE MEMTUG_REGION_GRANT_ANYONE

static int make_policy(struct kunit *test, struct memtug_policy *policy, u32 flags)
{
	const struct memtug_ioc_register request = {
		.flags = flags,
		.uid = flags & TO_USER ? FRIEND : 0,
		.gid = flags & TO_GROUP ? TEAM : 0,
	};

	become(test, OWNER, OTHERS, false);
	return memtug_policy_init(policy, &request);
}

static void only_the_owner_and_those_named_get_in(struct kunit *test)
{
	static const u32 grants[] = { 0, TO_USER, TO_GROUP, TO_USER | TO_GROUP, TO_ANYONE };
	static const struct {
		uid_t uid;
		gid_t gid;
		bool allowed[ARRAY_SIZE(grants)];
	} callers[] = {
		{ OWNER, OTHERS, { true, true, true, true, true } },
		{ FRIEND, OTHERS, { false, true, false, true, true } },
		{ STRANGER, TEAM, { false, false, true, true, true } },
		{ STRANGER, OTHERS, { false, false, false, false, true } },
		{ ROOT, ROOT, { false, false, false, false, true } },
	};
	struct memtug_policy policy;
	unsigned int grant, i;

	for (grant = 0; grant < ARRAY_SIZE(grants); grant++) {
		KUNIT_ASSERT_EQ(test, make_policy(test, &policy, READS | grants[grant]), 0);
		for (i = 0; i < ARRAY_SIZE(callers); i++) {
			become(test, callers[i].uid, callers[i].gid, callers[i].uid == ROOT);
			KUNIT_EXPECT_EQ_MSG(test, memtug_policy_check(&policy, READS),
					    callers[i].allowed[grant] ? 0 : -EPERM,
					    "grant %u, caller %u", grant, i);
		}
	}
}

static void each_right_is_separate(struct kunit *test)
{
	struct memtug_policy policy;

	KUNIT_ASSERT_EQ(test, make_policy(test, &policy, READS | MAPS), 0);
	KUNIT_EXPECT_EQ(test, memtug_policy_check(&policy, MAPS), 0);
	KUNIT_EXPECT_EQ(test, memtug_policy_check(&policy, MAPS | WRITES), -EACCES);

	KUNIT_ASSERT_EQ(test, make_policy(test, &policy, WRITES), 0);
	KUNIT_EXPECT_EQ(test, memtug_policy_check(&policy, WRITES), 0);
	KUNIT_EXPECT_EQ(test, memtug_policy_check(&policy, READS), -EACCES);
	KUNIT_EXPECT_EQ(test, memtug_policy_check(&policy, MAPS), -EACCES);

	become(test, STRANGER, OTHERS, false);
	KUNIT_EXPECT_EQ(test, memtug_policy_check(&policy, READS), -EPERM);
}

static void malformed_requests_are_refused(struct kunit *test)
{
	static const struct memtug_ioc_register requests[] = {
		{ .flags = 0 },
		{ .flags = READS | BIT(31) },
		{ .flags = WRITES | MAPS },
		{ .flags = READS | MAPS | MEMTUG_REGION_SINGLE_USE },
		{ .flags = READS, .uid = FRIEND },
		{ .flags = READS, .gid = TEAM },
		{ .flags = READS | TO_USER, .uid = U32_MAX },
		{ .flags = READS | TO_GROUP, .gid = U32_MAX },
	};
	struct memtug_policy policy;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(requests); i++)
		KUNIT_EXPECT_EQ_MSG(test, memtug_policy_init(&policy, &requests[i]), -EINVAL,
				    "request %u", i);
}

static void forbidding_grants_covers_old_and_new(struct kunit *test)
{
	struct memtug_policy old, new;

	KUNIT_ASSERT_EQ(test, make_policy(test, &old, READS | TO_USER | TO_GROUP), 0);
	memtug_allow_grants = false;
	KUNIT_EXPECT_EQ(test, make_policy(test, &new, READS | TO_USER), -EPERM);
	KUNIT_EXPECT_EQ(test, make_policy(test, &new, READS | TO_GROUP), -EPERM);
	KUNIT_EXPECT_EQ(test, make_policy(test, &new, READS), 0);
	KUNIT_EXPECT_EQ(test, memtug_policy_check(&old, READS), 0);

	become(test, FRIEND, TEAM, false);
	KUNIT_EXPECT_EQ(test, memtug_policy_check(&old, READS), -EPERM);
}

static bool grants_were_allowed;

static int allow_grants(struct kunit *test)
{
	grants_were_allowed = memtug_allow_grants;
	memtug_allow_grants = true;
	return 0;
}

static void restore_grants(struct kunit *test)
{
	memtug_allow_grants = grants_were_allowed;
}

static struct kunit_case access_cases[] = {
	KUNIT_CASE(only_the_owner_and_those_named_get_in),
	KUNIT_CASE(each_right_is_separate),
	KUNIT_CASE(malformed_requests_are_refused),
	KUNIT_CASE(forbidding_grants_covers_old_and_new),
	{},
};

static struct kunit_suite access_suite = {
	.name = "memtug_access",
	.init = allow_grants,
	.exit = restore_grants,
	.test_cases = access_cases,
};

kunit_test_suite(access_suite);
