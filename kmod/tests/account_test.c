// SPDX-License-Identifier: GPL-2.0
/*
 * Accounting, on a ledger of the test's own. Each case must leave it empty.
 */
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>

#include "account.h"
#include "creds.h"

enum {
	ALICE = 1000,
	BOB
};

struct fixture {
	struct memtug_ledger ledger;
	struct memtug_usage subtotal;
	struct memtug_charge charges[8];
	unsigned int nr_charges;
	long locked_before;
};

static long locked_pages(void)
{
	return atomic_long_read(&current_user()->locked_vm);
}

static int open_ledger(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, f);
	spin_lock_init(&f->ledger.lock);
	f->ledger.user_cap = (struct memtug_usage){ 2, 1, 10 * PAGE_SIZE };
	f->ledger.node_cap = (struct memtug_usage){ 3, U64_MAX, 15 * PAGE_SIZE };
	f->locked_before = locked_pages();
	test->priv = f;
	return 0;
}

static void close_ledger(struct kunit *test)
{
	struct fixture *f = test->priv;

	if (!f)
		return;
	while (f->nr_charges)
		memtug_uncharge(&f->ledger, &f->charges[--f->nr_charges]);
	KUNIT_EXPECT_NULL(test, memchr_inv(&f->ledger.node, 0, sizeof(f->ledger.node)));
	KUNIT_EXPECT_NULL(test, memchr_inv(&f->subtotal, 0, sizeof(f->subtotal)));
	KUNIT_EXPECT_TRUE(test, hash_empty(f->ledger.accounts));
	KUNIT_EXPECT_EQ(test, locked_pages(), f->locked_before);
}

static int try_charge(struct kunit *test, struct memtug_usage amount)
{
	struct fixture *f = test->priv;
	struct memtug_charge *next = &f->charges[f->nr_charges++];

	*next = (struct memtug_charge){ .amount = amount, .subtotal = &f->subtotal };
	return memtug_charge(&f->ledger, next);
}

static int charge_region(struct kunit *test, u64 pages)
{
	return try_charge(test,
			  (struct memtug_usage){ .regions = 1, .pinned_bytes = pages * PAGE_SIZE });
}

static int charge_mapping(struct kunit *test)
{
	return try_charge(test, (struct memtug_usage){ .mappings = 1 });
}

static void pins_stop_at_the_users_cap_and_the_nodes(struct kunit *test)
{
	struct fixture *f = test->priv;

	become(test, ALICE, 0, true);
	KUNIT_EXPECT_EQ(test, charge_region(test, 11), -ENOSPC);
	KUNIT_EXPECT_EQ(test, charge_region(test, 10), 0);
	KUNIT_EXPECT_EQ(test, charge_region(test, 1), -ENOSPC);

	become(test, BOB, 0, true);
	KUNIT_EXPECT_EQ(test, charge_region(test, U64_MAX >> PAGE_SHIFT), -ENOSPC);
	KUNIT_EXPECT_EQ(test, charge_region(test, 6), -ENOSPC);
	KUNIT_EXPECT_EQ(test, charge_region(test, 5), 0);
	KUNIT_EXPECT_EQ(test, memtug_usage_of_caller(&f->ledger).pinned_bytes, 5 * PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, f->subtotal.pinned_bytes, 15 * PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, locked_pages(), f->locked_before + 15);
}

static void counts_stop_at_the_users_cap_and_the_nodes(struct kunit *test)
{
	become(test, ALICE, 0, true);
	KUNIT_EXPECT_EQ(test, charge_region(test, 0), 0);
	KUNIT_EXPECT_EQ(test, charge_region(test, 0), 0);
	KUNIT_EXPECT_EQ(test, charge_region(test, 0), -EMFILE);
	KUNIT_EXPECT_EQ(test, charge_mapping(test), 0);
	KUNIT_EXPECT_EQ(test, charge_mapping(test), -EMFILE);

	become(test, BOB, 0, true);
	KUNIT_EXPECT_EQ(test, charge_region(test, 0), 0);
	KUNIT_EXPECT_EQ(test, charge_region(test, 0), -EMFILE);
}

static void a_lowered_cap_refuses_only_what_it_counts(struct kunit *test)
{
	struct fixture *f = test->priv;

	KUNIT_EXPECT_EQ(test, charge_region(test, 4), 0);
	f->ledger.user_cap.pinned_bytes = 0;
	KUNIT_EXPECT_EQ(test, charge_region(test, 1), -ENOSPC);
	KUNIT_EXPECT_EQ(test, charge_region(test, 0), 0);
	KUNIT_EXPECT_EQ(test, charge_mapping(test), 0);
}

static void a_charge_goes_back_once_to_whoever_paid(struct kunit *test)
{
	struct fixture *f = test->priv;

	become(test, ALICE, 0, true);
	KUNIT_ASSERT_EQ(test, charge_region(test, 3), 0);
	become(test, BOB, 0, true);
	KUNIT_ASSERT_EQ(test, charge_region(test, 2), 0);

	memtug_uncharge(&f->ledger, &f->charges[0]);
	memtug_uncharge(&f->ledger, &f->charges[0]);
	KUNIT_EXPECT_EQ(test, memtug_usage_of_caller(&f->ledger).pinned_bytes, 2 * PAGE_SIZE);
	become(test, ALICE, 0, true);
	KUNIT_EXPECT_EQ(test, memtug_usage_of_caller(&f->ledger).regions, 0);
}

static void memlock_binds_all_but_the_privileged(struct kunit *test)
{
	struct fixture *f = test->priv;

	current->signal->rlim[RLIMIT_MEMLOCK].rlim_cur = (f->locked_before + 4) * PAGE_SIZE;
	become(test, ALICE, 0, false);
	KUNIT_EXPECT_EQ(test, charge_region(test, 5), -EDQUOT);
	KUNIT_EXPECT_EQ(test, charge_region(test, 4), 0);
	KUNIT_EXPECT_EQ(test, charge_region(test, 1), -EDQUOT);

	become(test, ALICE, 0, true);
	KUNIT_EXPECT_EQ(test, charge_region(test, 1), 0);
}

static struct kunit_case account_cases[] = {
	KUNIT_CASE(pins_stop_at_the_users_cap_and_the_nodes),
	KUNIT_CASE(counts_stop_at_the_users_cap_and_the_nodes),
	KUNIT_CASE(a_lowered_cap_refuses_only_what_it_counts),
	KUNIT_CASE(a_charge_goes_back_once_to_whoever_paid),
	KUNIT_CASE(memlock_binds_all_but_the_privileged),
	{},
};

static struct kunit_suite account_suite = {
	.name = "memtug_account",
	.init = open_ledger,
	.exit = close_ledger,
	.test_cases = account_cases,
};

kunit_test_suite(account_suite);
