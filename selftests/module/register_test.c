// SPDX-License-Identifier: GPL-2.0
/* Registering, querying and deregistering, as far as both kinds of region behave alike. */
#include "fixture.h"
#include "thp.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

static int64_t register_ranges(FIXTURE_DATA(region) *self, const struct memtug_ioc_iovec *iov,
			       uint32_t nr_iov)
{
	return register_run(self->fd, register_request(self->kind | RIGHTS_RW, iov, nr_iov));
}

TEST_F(region, query_describes_the_region)
{
	uint32_t flags = self->kind | MEMTUG_REGION_WRITE | MEMTUG_REGION_SINGLE_USE;
	uint64_t cookie = region_make(self->fd, flags, self->mem + PAGE + 17, PAGE + 1);
	struct memtug_ioc_query first, second;

	ASSERT_EQ(0, region_query(self->fd, self->cookie, &first));
	EXPECT_EQ(AREA, first.length);
	EXPECT_EQ(self->kind | RIGHTS_ALL, first.region_flags);
	EXPECT_EQ(0, first.page_offset);

	ASSERT_EQ(0, region_query(self->fd, cookie, &second));
	EXPECT_EQ(cookie, second.cookie);
	EXPECT_EQ(PAGE + 1, second.length);
	EXPECT_EQ(flags, second.region_flags);
	EXPECT_EQ(17, second.page_offset);
	EXPECT_LT(first.id, second.id);
}

TEST_F(region, ranges_lie_end_to_end_in_the_order_given)
{
	const struct memtug_ioc_iovec iov[] = {
		range(self->mem + 5 * PAGE - 1, 2),
		range(self->mem + 7, 2 * PAGE),
		range(self->buf + 100, 1),
		range(self->mem + PAGE, 3 * PAGE),
	};
	int64_t cookie = register_ranges(self, iov, ARRAY_SIZE(iov));
	char *all = memory_fresh(AREA);
	size_t at = 0;

	ASSERT_EQ(0, region_get(self->fd, cookie, 0, all, 5 * PAGE + 3));
	for (size_t i = 0; i < ARRAY_SIZE(iov); at += iov[i++].length)
		EXPECT_EQ(0, memcmp(all + at, to_pointer(iov[i].address), iov[i].length));
	EXPECT_REFUSED(ERANGE, region_get(self->fd, cookie, 1, all, 5 * PAGE + 3));
}

TEST_F(region, empty_ranges_are_skipped_whatever_their_address)
{
	const struct memtug_ioc_iovec iov[] = {
		range(NULL, 0),		  range(self->mem + 9, 10), { KERNEL_ADDRESS, 0 },
		range(self->mem + 19, 5), { UINT64_MAX, 0 },
	};
	int64_t cookie = register_ranges(self, iov, ARRAY_SIZE(iov));
	struct memtug_ioc_query query;

	ASSERT_EQ(0, region_query(self->fd, cookie, &query));
	EXPECT_EQ(15, query.length);
	EXPECT_EQ(9, query.page_offset);
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, 15, SEED_OWNER, 9));
}

TEST_F(region, the_most_ranges_work_and_one_more_is_refused)
{
	uint32_t most = self->info.max_iov;
	struct memtug_ioc_iovec *iov = (void *)memory_fresh((most + 1) * sizeof(*iov));
	int64_t cookie;

	/* Each range is charged a page. */
	SKIP_UNLESS(CHARGE(most * PAGE + AREA) <= USUAL_MEMLOCK || thp_allow_pins(most * PAGE),
		    "needs root to pin so many pages of this size");
	for (uint32_t i = 0; i <= most; i++)
		iov[i] = range(self->mem + i, 1);
	EXPECT_REFUSED(EMSGSIZE, register_ranges(self, iov, most + 1));
	EXPECT_REFUSED(EMSGSIZE, register_ranges(self, iov, UINT32_MAX));

	cookie = register_ranges(self, iov, most);
	ASSERT_LT(0, cookie);
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, most, SEED_OWNER, 0));
	EXPECT_TRUE(region_holds(self->fd, cookie, most - 3, 3, SEED_OWNER, most - 3));
}

TEST_F(region, an_empty_region_is_refused)
{
	const struct memtug_ioc_iovec iov[] = { range(self->mem, 0), range(self->buf, 0) };

	EXPECT_REFUSED(EINVAL, register_ranges(self, iov, 0));
	EXPECT_REFUSED(EINVAL, register_ranges(self, iov, ARRAY_SIZE(iov)));
}

TEST_F(region, contradictory_rights_are_refused)
{
	static const uint32_t bad[] = {
		0,
		MEMTUG_REGION_MAP,
		MEMTUG_REGION_SINGLE_USE,
		MEMTUG_REGION_WRITE | MEMTUG_REGION_MAP,
		RIGHTS_ALL | MEMTUG_REGION_SINGLE_USE,
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_REFUSED(EINVAL,
			       region_register(self->fd, self->kind | bad[i], self->mem, AREA));
}

TEST_F(region, unused_fields_must_be_zero)
{
	const struct memtug_ioc_iovec iov = range(self->mem, AREA);
	const struct memtug_ioc_register good = register_request(self->kind | RIGHTS_RW, &iov, 1);
	struct memtug_ioc_register bad[] = { good, good, good };

	bad[0].uid = 1;
	bad[1].gid = 1;
	bad[2].reserved = 1;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_REFUSED(EINVAL, register_run(self->fd, bad[i]));
}

TEST_F(region, lengths_that_overflow_are_refused)
{
	const struct memtug_ioc_iovec wraps[] = { range(self->mem, PAGE), range(self->mem, -PAGE) };
	const struct memtug_ioc_iovec at_the_top = { UINT64_MAX - 7, 16 };

	EXPECT_REFUSED(EOVERFLOW, register_ranges(self, wraps, ARRAY_SIZE(wraps)));
	EXPECT_REFUSED(EOVERFLOW, register_ranges(self, wraps + 1, 1));
	EXPECT_REFUSED(EOVERFLOW, register_ranges(self, &at_the_top, 1));
}

TEST_F(region, an_unreadable_array_is_refused)
{
	struct memtug_ioc_iovec *end = (void *)(memory_fresh(PAGE) + PAGE);

	end[-1] = range(self->mem, AREA);
	EXPECT_REFUSED(EFAULT, register_ranges(self, NULL, 1));
	EXPECT_REFUSED(EFAULT, register_ranges(self, end - 1, 2));
	EXPECT_REFUSED(EFAULT, register_ranges(self, (void *)to_pointer(KERNEL_ADDRESS), 1));
}

TEST_F(region, regions_over_the_same_memory_are_independent)
{
	uint64_t second = region_make(self->fd, self->kind | RIGHTS_RW, self->mem, AREA);

	ASSERT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_TRUE(region_holds(self->fd, second, 0, AREA, SEED_OWNER, 0));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, CHARGE(AREA)));
}

TEST_F(region, a_wrong_cookie_names_nothing)
{
	EXPECT_REFUSED(ENOENT, region_query(self->fd, 0, NULL));
	EXPECT_REFUSED(ENOENT, region_deregister(self->fd, 0));
	for (uint64_t bit = 1; bit; bit <<= 1) {
		EXPECT_EQ(-ENOENT, region_query(self->fd, self->cookie ^ bit, NULL));
		EXPECT_EQ(-ENOENT, region_get(self->fd, self->cookie ^ bit, 0, self->buf, 1));
		EXPECT_EQ(-ENOENT, map_try(self->fd, 0, self->cookie ^ bit, 0, 1));
		EXPECT_EQ(-ENOENT, region_deregister(self->fd, self->cookie ^ bit));
	}
	EXPECT_UNTOUCHED();
	EXPECT_EQ(0, region_query(self->fd, self->cookie, NULL));
}

TEST_F(region, the_serial_number_is_not_a_cookie)
{
	struct memtug_ioc_query query;

	ASSERT_EQ(0, region_query(self->fd, self->cookie, &query));
	EXPECT_REFUSED(ENOENT, region_get(self->fd, query.id, 0, self->buf, 1));
}

/* A counter, a clock or a pointer would keep some bit nearly still. The bounds are 8 sigma. */
TEST_F(region, cookies_have_63_random_bits)
{
	unsigned int flips[63] = { 0 };
	uint64_t last = self->cookie;

	for (int i = 0; i < 256; i++) {
		uint64_t cookie = region_make(self->fd, self->kind | RIGHTS_RW, self->mem, 1);

		for (size_t bit = 0; bit < ARRAY_SIZE(flips); bit++)
			flips[bit] += (cookie ^ last) >> bit & 1;
		last = cookie;
	}
	for (size_t bit = 0; bit < ARRAY_SIZE(flips); bit++) {
		EXPECT_LT(64, flips[bit]);
		EXPECT_GT(192, flips[bit]);
	}
}

TEST_F(region, every_cookie_of_many_finds_its_own_region)
{
	unsigned int count = scaled(1000);
	uint64_t *cookies = (void *)memory_fresh(count * sizeof(*cookies));

	for (unsigned int i = 0; i < count; i++)
		cookies[i] = region_make(self->fd, self->kind | RIGHTS_RW, self->mem + i, 8);
	for (unsigned int i = 0; i < count; i += 2)
		ASSERT_EQ(0, region_deregister(self->fd, cookies[i]));
	for (unsigned int i = 0; i < count; i++)
		ASSERT_EQ(i % 2, region_holds(self->fd, cookies[i], 0, 8, SEED_OWNER, i));
}

TEST_HARNESS_MAIN
