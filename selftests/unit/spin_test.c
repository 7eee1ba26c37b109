// SPDX-License-Identifier: GPL-2.0
/* When a wait takes its CPU to be oversubscribed, given the times of its yields. */
#include "kselftest_harness.h"
#include "util/spin.h"

#define QUICK_NS 100

TEST(quick_yields_leave_a_free_cpu_spinning)
{
	struct spin_policy policy;

	spin_init(&policy, 100);
	for (int i = 0; i < 1000; i++) {
		spin_yielded(&policy, QUICK_NS);
		ASSERT_GT(spin_polls(&policy, SPIN_LOAD), 0);
	}
}

TEST(an_oversubscribed_cpu_is_free_again_after_many_quiet_yields_and_not_after_a_few)
{
	struct spin_policy policy;
	int yields = 0;

	spin_init(&policy, 100);
	spin_set_oversubscribed(&policy, true);
	for (; !spin_polls(&policy, SPIN_LOAD) && yields < 100000; yields++)
		spin_yielded(&policy, QUICK_NS);
	EXPECT_GT(yields, 8);
	EXPECT_FALSE(policy.oversubscribed);
}

TEST_HARNESS_MAIN
