// SPDX-License-Identifier: GPL-2.0
/*
 * What the cache of pages keeps and forgets. Addresses are given in pages, and every one of them
 * maps the same real page.
 */
#include <kunit/test.h>
#include <linux/mm.h>

#include "tlb.h"

#define BLOCK MEMTUG_TLB_BLOCK_PAGES
#define REACH (MEMTUG_TLB_BLOCKS * BLOCK)
#define MOST (3 * BLOCK)

struct fixture {
	struct memtug_changes changes;
	struct memtug_tlb tlb;
	struct memtug_lookup lookup;
	struct page *page;
	struct page *pages[MOST];
};

static int make_tlb(struct kunit *test)
{
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, f);
	f->page = alloc_page(GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, f->page);
	memtug_changes_init(&f->changes);
	memtug_tlb_init(&f->tlb, NULL, &f->changes);
	test->priv = f;
	return 0;
}

static void free_tlb(struct kunit *test)
{
	struct fixture *f = test->priv;

	if (!f)
		return;
	memtug_tlb_destroy(&f->tlb);
	put_page(f->page);
}

static struct memtug_extent page_extent(unsigned long first, unsigned long end)
{
	return (struct memtug_extent){ first * PAGE_SIZE, end * PAGE_SIZE };
}

static void begin_fill(struct fixture *f, unsigned long first, long count)
{
	memtug_lookup_begin(&f->changes, &f->lookup, first * PAGE_SIZE,
			    page_extent(first, first + count));
}

static void end_fill(struct fixture *f, long count)
{
	long i;

	for (i = 0; i < count; i++)
		f->pages[i] = f->page;
	memtug_tlb_fill(&f->tlb, &f->lookup, f->pages, count);
}

static void fill(struct fixture *f, unsigned long first, long count)
{
	begin_fill(f, first, count);
	end_fill(f, count);
}

/* How many pages from @first on are cached. Only those that are handed out have references. */
static long cached_from(struct kunit *test, unsigned long first)
{
	struct fixture *f = test->priv;
	long got = memtug_tlb_get_pages(&f->tlb, first * PAGE_SIZE, MOST, f->pages), i;

	KUNIT_EXPECT_EQ(test, page_count(f->page), 1 + got);
	for (i = 0; i < got; i++)
		put_page(f->pages[i]);
	return got;
}

static void an_invalidation_removes_just_the_pages_it_touches(struct kunit *test)
{
	struct fixture *f = test->priv;

	fill(f, 5, 2 * BLOCK);
	KUNIT_EXPECT_EQ(test, cached_from(test, 4), 0);
	KUNIT_EXPECT_EQ(test, cached_from(test, 5), 2 * BLOCK);

	memtug_tlb_invalidate(&f->tlb, page_extent(9, 9));
	memtug_tlb_invalidate(&f->tlb, page_extent(REACH, REACH + MOST));
	KUNIT_EXPECT_EQ(test, cached_from(test, 5), 2 * BLOCK);

	memtug_tlb_invalidate(&f->tlb, (struct memtug_extent){ BLOCK * PAGE_SIZE - 1,
							       BLOCK * PAGE_SIZE + 1 });
	KUNIT_EXPECT_EQ(test, cached_from(test, 5), BLOCK - 6);
	KUNIT_EXPECT_EQ(test, cached_from(test, BLOCK), 0);
	KUNIT_EXPECT_EQ(test, cached_from(test, BLOCK + 1), BLOCK + 4);
}

static void an_invalidation_may_be_longer_than_the_cache(struct kunit *test)
{
	struct fixture *f = test->priv;

	fill(f, 3 * REACH - 1, 2);
	memtug_tlb_invalidate(&f->tlb, page_extent(1, 3 * REACH));
	KUNIT_EXPECT_EQ(test, cached_from(test, 3 * REACH - 1), 0);
	KUNIT_EXPECT_EQ(test, cached_from(test, 3 * REACH), 1);
	memtug_tlb_invalidate(&f->tlb, (struct memtug_extent){ 0, ULONG_MAX });
	KUNIT_EXPECT_EQ(test, cached_from(test, 3 * REACH), 0);
}

static void a_fill_stops_at_a_change_that_overlapped_it(struct kunit *test)
{
	struct fixture *f = test->priv;

	begin_fill(f, 10, 10);
	memtug_change_start(&f->changes, test, page_extent(13, 14));
	end_fill(f, 10);
	KUNIT_EXPECT_EQ(test, cached_from(test, 10), 3);

	begin_fill(f, 13, 1);
	memtug_change_end(&f->changes, test);
	end_fill(f, 1);
	KUNIT_EXPECT_EQ(test, cached_from(test, 13), 0);

	fill(f, 13, 1);
	KUNIT_EXPECT_EQ(test, cached_from(test, 10), 4);
}

static void a_block_evicts_the_one_that_had_its_slot(struct kunit *test)
{
	struct fixture *f = test->priv;

	fill(f, 0, 8);
	fill(f, REACH + 2, 1);
	KUNIT_EXPECT_EQ(test, cached_from(test, 2), 0);
	KUNIT_EXPECT_EQ(test, cached_from(test, REACH), 0);
	KUNIT_EXPECT_EQ(test, cached_from(test, REACH + 2), 1);
	KUNIT_EXPECT_EQ(test, f->tlb.nr_blocks, 1);
}

static void a_hit_marks_the_page_accessed(struct kunit *test)
{
	struct fixture *f = test->priv;

	fill(f, 0, 1);
	KUNIT_EXPECT_FALSE(test, folio_test_referenced(page_folio(f->page)));
	KUNIT_EXPECT_EQ(test, cached_from(test, 0), 1);
	KUNIT_EXPECT_TRUE(test, folio_test_referenced(page_folio(f->page)));
}

static struct kunit_case tlb_cases[] = {
	KUNIT_CASE(an_invalidation_removes_just_the_pages_it_touches),
	KUNIT_CASE(an_invalidation_may_be_longer_than_the_cache),
	KUNIT_CASE(a_fill_stops_at_a_change_that_overlapped_it),
	KUNIT_CASE(a_block_evicts_the_one_that_had_its_slot),
	KUNIT_CASE(a_hit_marks_the_page_accessed),
	{},
};

static struct kunit_suite tlb_suite = {
	.name = "memtug_tlb",
	.init = make_tlb,
	.exit = free_tlb,
	.test_cases = tlb_cases,
};

kunit_test_suite(tlb_suite);
