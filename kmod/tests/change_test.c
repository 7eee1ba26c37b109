// SPDX-License-Identifier: GPL-2.0
/*
 * Which look-ups a change of the page tables spoils. Each look-up is of pages 10 to 19, for page 15.
 */
#include <kunit/test.h>
#include <linux/mm.h>

#include "change.h"

struct fixture {
	struct memtug_changes changes;
	struct memtug_lookup lookup;
};

static int make_changes(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, f);
	memtug_changes_init(&f->changes);
	test->priv = f;
	return 0;
}

static struct memtug_extent page_extent(unsigned long first, unsigned long end)
{
	return (struct memtug_extent){ first * PAGE_SIZE, end * PAGE_SIZE };
}

/* Small numbers land in different buckets. */
static const void *key_of(unsigned long number)
{
	return (const void *)number;
}

static void start_change(struct fixture *f, unsigned int key, unsigned long first,
			 unsigned long end)
{
	memtug_change_start(&f->changes, key_of(key), page_extent(first, end));
}

static void end_change(struct fixture *f, unsigned int key)
{
	memtug_change_end(&f->changes, key_of(key));
}

static void begin_lookup(struct fixture *f)
{
	memtug_lookup_begin(&f->changes, &f->lookup, 15 * PAGE_SIZE, page_extent(10, 20));
}

static void expect_left(struct kunit *test, unsigned long first, unsigned long end)
{
	struct fixture *f = test->priv;
	struct memtug_extent left = memtug_lookup_end(&f->changes, &f->lookup);

	KUNIT_EXPECT_EQ(test, left.start, first * PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, left.end, end * PAGE_SIZE);
}

static void changes_on_both_sides_spare_the_page(struct kunit *test)
{
	struct fixture *f = test->priv;

	start_change(f, 0, 0, 15);
	start_change(f, 1, 16, 30);
	begin_lookup(f);
	expect_left(test, 15, 16);
	KUNIT_EXPECT_EQ(test, memtug_changes_wait(&f->changes, 15 * PAGE_SIZE), 0);
}

static void a_change_counts_if_it_overlaps_in_time(struct kunit *test)
{
	struct fixture *f = test->priv;

	start_change(f, 0, 15, 16);
	start_change(f, 1, 11, 12);
	end_change(f, 0);
	begin_lookup(f);
	end_change(f, 1);
	start_change(f, 2, 18, 19);
	end_change(f, 2);
	expect_left(test, 12, 18);

	begin_lookup(f);
	expect_left(test, 10, 20);
}

static void a_change_of_the_page_leaves_nothing(struct kunit *test)
{
	struct fixture *f = test->priv;

	begin_lookup(f);
	start_change(f, 0, 15, 16);
	end_change(f, 0);
	expect_left(test, 15, 15);
}

static void changes_in_one_bucket_count_until_the_last_ends(struct kunit *test)
{
	struct fixture *f = test->priv;

	start_change(f, 0, 17, 18);
	start_change(f, 0, 40, 41);
	end_change(f, 0);
	begin_lookup(f);
	expect_left(test, 10, 17);

	end_change(f, 0);
	start_change(f, 0, 11, 12);
	begin_lookup(f);
	expect_left(test, 12, 20);
}

static struct kunit_case change_cases[] = {
	KUNIT_CASE(changes_on_both_sides_spare_the_page),
	KUNIT_CASE(a_change_counts_if_it_overlaps_in_time),
	KUNIT_CASE(a_change_of_the_page_leaves_nothing),
	KUNIT_CASE(changes_in_one_bucket_count_until_the_last_ends),
	{},
};

static struct kunit_suite change_suite = {
	.name = "memtug_change",
	.init = make_changes,
	.test_cases = change_cases,
};

kunit_test_suite(change_suite);
