// SPDX-License-Identifier: GPL-2.0
/*
 * The cookie table, on a table of the test's own.
 */
#include <kunit/test.h>

#include "cookie.h"

/* Enough to make the table grow several times. */
#define NR_COOKIES 500

struct fixture {
	struct memtug_cookie_table table;
	struct memtug_cookie cookies[NR_COOKIES];
};

static int fill_table(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);
	unsigned int i;

	KUNIT_ASSERT_NOT_NULL(test, f);
	KUNIT_ASSERT_EQ(test, memtug_cookie_table_init(&f->table), 0);
	test->priv = f;
	for (i = 0; i < NR_COOKIES; i++)
		KUNIT_ASSERT_EQ(test, memtug_cookie_add(&f->table, &f->cookies[i]), 0);
	return 0;
}

static void destroy_table(struct kunit *test)
{
	struct fixture *f = test->priv;

	if (f)
		memtug_cookie_table_destroy(&f->table);
}

static struct memtug_cookie *find_cookie(struct fixture *f, u64 value)
{
	struct memtug_cookie *cookie;

	rcu_read_lock();
	cookie = memtug_cookie_find(&f->table, value);
	rcu_read_unlock();
	return cookie;
}

static void values_use_63_bits(struct kunit *test)
{
	struct fixture *f = test->priv;
	u64 ever_set = 0, always_set = U64_MAX;
	unsigned int i;

	for (i = 0; i < NR_COOKIES; i++) {
		ever_set |= f->cookies[i].value;
		always_set &= f->cookies[i].value;
	}
	KUNIT_EXPECT_EQ(test, ever_set, U64_MAX >> 1);
	KUNIT_EXPECT_EQ(test, always_set, 0);
}

static void only_the_exact_value_finds_an_entry(struct kunit *test)
{
	struct fixture *f = test->priv;
	unsigned int i;

	KUNIT_EXPECT_NULL(test, find_cookie(f, 0));
	for (i = 0; i < NR_COOKIES; i++) {
		KUNIT_ASSERT_PTR_EQ(test, find_cookie(f, f->cookies[i].value), &f->cookies[i]);
		KUNIT_ASSERT_NULL(test, find_cookie(f, f->cookies[i].value ^ BIT_ULL(i % 64)));
	}
}

static void removal_spares_the_others(struct kunit *test)
{
	struct fixture *f = test->priv;
	unsigned int i;

	for (i = 0; i < NR_COOKIES; i++) {
		if (i % 10)
			memtug_cookie_remove(&f->table, &f->cookies[i]);
	}
	for (i = 0; i < NR_COOKIES; i++)
		KUNIT_ASSERT_PTR_EQ(test, find_cookie(f, f->cookies[i].value),
				    i % 10 ? NULL : &f->cookies[i]);
}

static void removing_a_stranger_with_the_same_value_does_nothing(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct memtug_cookie stranger = { .value = f->cookies[0].value };

	memtug_cookie_remove(&f->table, &stranger);
	KUNIT_EXPECT_PTR_EQ(test, find_cookie(f, stranger.value), &f->cookies[0]);
}

static struct kunit_case cookie_cases[] = {
	KUNIT_CASE(values_use_63_bits),
	KUNIT_CASE(only_the_exact_value_finds_an_entry),
	KUNIT_CASE(removal_spares_the_others),
	KUNIT_CASE(removing_a_stranger_with_the_same_value_does_nothing),
	{},
};

static struct kunit_suite cookie_suite = {
	.name = "memtug_cookie",
	.init = fill_table,
	.exit = destroy_table,
	.test_cases = cookie_cases,
};

kunit_test_suite(cookie_suite);
