// SPDX-License-Identifier: GPL-2.0
/*
 * Range arithmetic, and the walking of iovecs.
 */
#include <kunit/test.h>
#include <linux/memtug.h>
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "vec.h"
#include "window.h"

#define PAGE ((u64)PAGE_SIZE)

static void ranges_must_fit(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, memtug_range_check(0, 10, 10), 0);
	KUNIT_EXPECT_EQ(test, memtug_range_check(10, 0, 10), 0);
	KUNIT_EXPECT_EQ(test, memtug_range_check(1, U64_MAX - 1, U64_MAX), 0);
	KUNIT_EXPECT_EQ(test, memtug_range_check(1, 10, 10), -ERANGE);
	KUNIT_EXPECT_EQ(test, memtug_range_check(11, 0, 10), -ERANGE);
	KUNIT_EXPECT_EQ(test, memtug_range_check(U64_MAX, 1, U64_MAX), -EOVERFLOW);
	KUNIT_EXPECT_EQ(test, memtug_range_check(2, U64_MAX, 10), -EOVERFLOW);
}

static void ranges_count_every_page_they_touch(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, memtug_range_pages(0, 1), 1);
	KUNIT_EXPECT_EQ(test, memtug_range_pages(PAGE, PAGE), 1);
	KUNIT_EXPECT_EQ(test, memtug_range_pages(PAGE - 1, 2), 2);
	KUNIT_EXPECT_EQ(test, memtug_range_pages(1, PAGE), 2);
	KUNIT_EXPECT_EQ(test, memtug_range_pages(U64_MAX - 1, 1), 1);
	KUNIT_EXPECT_EQ(test, memtug_range_pages(0, U64_MAX), 1ULL << (64 - PAGE_SHIFT));
}

static void expect_span(struct kunit *test, struct memtug_span span, pgoff_t first, pgoff_t end)
{
	KUNIT_EXPECT_EQ(test, span.first, first);
	KUNIT_EXPECT_EQ(test, span.end, end);
}

static void spans_overlap_and_join(struct kunit *test)
{
	struct memtug_span low = { 2, 5 }, middle = { 4, 8 }, high = { 8, 9 }, empty = { 7, 7 };

	expect_span(test, memtug_span_overlap(low, middle), 4, 5);
	KUNIT_EXPECT_TRUE(test, memtug_span_is_empty(memtug_span_overlap(middle, high)));
	KUNIT_EXPECT_TRUE(test, memtug_span_is_empty(memtug_span_overlap(middle, empty)));
	expect_span(test, memtug_span_hull(low, high), 2, 9);
	expect_span(test, memtug_span_hull(empty, low), 2, 5);
}

static void an_owners_change_covers_whole_pages_of_a_window(struct kunit *test)
{
	struct memtug_window *window = kunit_kzalloc(test, sizeof(*window), GFP_KERNEL);
	struct memtug_extent all = { 0, ULONG_MAX }, ragged = { 11 * PAGE + 1, 12 * PAGE + 1 };

	KUNIT_ASSERT_NOT_NULL(test, window);
	window->owner_start = 10 * PAGE;
	window->nr_pages = 4;
	expect_span(test, memtug_window_owner_span(window, all), 0, 4);
	expect_span(test, memtug_window_owner_span(window, ragged), 1, 3);
}

static struct kunit_case range_cases[] = {
	KUNIT_CASE(ranges_must_fit),
	KUNIT_CASE(ranges_count_every_page_they_touch),
	KUNIT_CASE(spans_overlap_and_join),
	KUNIT_CASE(an_owners_change_covers_whole_pages_of_a_window),
	{},
};

static struct kunit_suite range_suite = { .name = "memtug_range", .test_cases = range_cases };

static int make_vec(struct kunit *test)
{
	struct memtug_vec *vec = kunit_kzalloc(test, sizeof(*vec), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, vec);
	vec->segments = kunit_kcalloc(test, 16, sizeof(*vec->segments), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, vec->segments);
	test->priv = vec;
	return 0;
}

static void append_range(struct kunit *test, u64 address, u64 length)
{
	KUNIT_ASSERT_EQ(test, memtug_vec_append(test->priv, address, length), 0);
}

static void empty_ranges_vanish_and_wrapping_ones_fail(struct kunit *test)
{
	struct memtug_vec *vec = test->priv;

	append_range(test, U64_MAX, 0);
	KUNIT_EXPECT_EQ(test, memtug_vec_append(vec, U64_MAX, 1), -EOVERFLOW);
	KUNIT_EXPECT_EQ(test, vec->nr_segments, 0);

	append_range(test, 0, MEMTUG_REGION_WHOLE_SPACE);
	KUNIT_EXPECT_EQ(test, memtug_vec_append(vec, 0, 1), -EOVERFLOW);
	KUNIT_EXPECT_EQ(test, vec->nr_segments, 1);
	KUNIT_EXPECT_EQ(test, vec->length, U64_MAX);
}

/* Each range straddles a page boundary after its first byte. */
static u64 nth_address(unsigned int n)
{
	return (100 - 5 * n) * PAGE - 1;
}

static void check_every_byte(struct kunit *test, const struct memtug_vec *vec)
{
	struct memtug_cursor walker = memtug_vec_seek(vec, 0);
	u64 offset = 0;
	unsigned int n, byte;

	for (n = 0; n < vec->nr_segments; n++) {
		for (byte = 0; byte < n + 2; byte++) {
			struct memtug_cursor sought = memtug_vec_seek(vec, offset++);

			KUNIT_ASSERT_EQ(test, memtug_cursor_address(&sought),
					nth_address(n) + byte);
			KUNIT_ASSERT_EQ(test, memtug_cursor_address(&walker),
					nth_address(n) + byte);
			KUNIT_ASSERT_EQ(test, memtug_cursor_span(&sought), n + 2 - byte);
			KUNIT_ASSERT_EQ(test, memtug_cursor_page(&sought), 2 * n + !!byte);
			memtug_cursor_advance(&walker, 1);
		}
	}
	KUNIT_EXPECT_EQ(test, vec->length, offset);
	KUNIT_EXPECT_EQ(test, vec->nr_pages, 2 * n);
}

static void seeking_and_walking_find_every_byte(struct kunit *test)
{
	unsigned int n;

	for (n = 0; n < 16; n++) {
		append_range(test, nth_address(n), n + 2);
		check_every_byte(test, test->priv);
	}
}

static bool is_seamless(struct kunit *test, u64 offset, u64 length)
{
	return memtug_cursor_is_seamless(memtug_vec_seek(test->priv, offset), length);
}

static void only_joints_on_page_boundaries_are_seamless(struct kunit *test)
{
	append_range(test, PAGE - 10, 10);
	append_range(test, 7 * PAGE, PAGE);
	append_range(test, 3 * PAGE + 1, 5);
	append_range(test, 9 * PAGE, 5);

	KUNIT_EXPECT_TRUE(test, is_seamless(test, 0, 10 + PAGE));
	KUNIT_EXPECT_FALSE(test, is_seamless(test, 0, 11 + PAGE));
	KUNIT_EXPECT_TRUE(test, is_seamless(test, 10 + PAGE, 5));
	KUNIT_EXPECT_FALSE(test, is_seamless(test, 14 + PAGE, 2));
}

static void importing_stops_at_an_unreadable_iovec(struct kunit *test)
{
	const struct memtug_ioc_iovec ranges[] = { { 100, 5 }, { 200, 0 }, { 300, 7 } };
	struct memtug_vec *vec = test->priv;
	unsigned long area, array;

	area = kunit_vm_mmap(test, NULL, 0, 2 * PAGE_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, 0);
	KUNIT_ASSERT_TRUE(test, area && !IS_ERR_VALUE(area));
	KUNIT_ASSERT_EQ(test, vm_munmap(area + PAGE_SIZE, PAGE_SIZE), 0);
	array = area + PAGE_SIZE - sizeof(ranges);
	KUNIT_ASSERT_EQ(test, copy_to_user(memtug_user_ptr(array), ranges, sizeof(ranges)), 0);

	KUNIT_EXPECT_EQ(test, memtug_vec_import(vec, array, 3), 0);
	KUNIT_EXPECT_EQ(test, vec->nr_segments, 2);
	KUNIT_EXPECT_EQ(test, vec->length, 12);
	KUNIT_EXPECT_EQ(test, vec->segments[1].address, 300);
	KUNIT_EXPECT_EQ(test, memtug_vec_import(vec, array, 4), -EFAULT);
}

static struct kunit_case iovec_cases[] = {
	KUNIT_CASE(empty_ranges_vanish_and_wrapping_ones_fail),
	KUNIT_CASE(seeking_and_walking_find_every_byte),
	KUNIT_CASE(only_joints_on_page_boundaries_are_seamless),
	KUNIT_CASE(importing_stops_at_an_unreadable_iovec),
	{},
};

static struct kunit_suite iovec_suite = {
	.name = "memtug_iovec",
	.init = make_vec,
	.test_cases = iovec_cases,
};

kunit_test_suites(&range_suite, &iovec_suite);
