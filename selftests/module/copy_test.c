// SPDX-License-Identifier: GPL-2.0
/* MEMTUG_IOC_COPY: a copy moves all that it was asked for, or says how far it got and why. */
#include <sys/syscall.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

/* @len bytes went from the region at @offset to the buffer at @at, and nothing else changed. */
static bool got_exactly(FIXTURE_DATA(region) *self, size_t offset, size_t at, size_t len)
{
	return pattern_holds(self->buf + at, len, SEED_OWNER, offset) &&
	       pattern_holds_around(self->buf, AREA, SEED_PEER, at, len) &&
	       pattern_holds(self->mem, AREA, SEED_OWNER, 0);
}

static bool put_exactly(FIXTURE_DATA(region) *self, size_t offset, size_t at, size_t len)
{
	return pattern_holds(self->mem + offset, len, SEED_PEER, at) &&
	       pattern_holds_around(self->mem, AREA, SEED_OWNER, offset, len) &&
	       pattern_holds(self->buf, AREA, SEED_PEER, 0);
}

static struct memtug_ioc_copy iovec_request(uint32_t flags, uint64_t cookie,
					    const struct memtug_ioc_iovec *iov, uint32_t nr_iov,
					    uint64_t len)
{
	struct memtug_ioc_copy copy = copy_request(flags | MEMTUG_COPY_IOVEC, cookie, 0,
						   to_u64(iov), len);

	copy.nr_iov = nr_iov;
	return copy;
}

#define EXPECT_COPY_REFUSED(error, request)                        \
	do {                                                       \
		struct memtug_ioc_copy copy_ = (request);          \
		EXPECT_REFUSED(error, copy_run(self->fd, &copy_)); \
		EXPECT_EQ(0, copy_.copied);                        \
	} while (0)

TEST_F(region, another_process_gets_and_puts_with_nothing_but_ioctl)
{
	const size_t len = 3 * MIB + 5;
	char *mem = memory_fresh(len);
	struct child peer;

	in_child(&peer) {
		uint64_t cookie = child_receive(&peer);
		char *later = memory_filled(len, SEED_LATER);
		int fd = device_open();

		allow_only_syscall(SYS_ioctl);
		EXPECT_EQ(0, region_get(fd, cookie, 0, mem, len));
		EXPECT_TRUE(pattern_holds(mem, len, SEED_OTHER, 0));
		EXPECT_EQ(0, region_put(fd, cookie, 0, later, len));
	}
	pattern_fill(mem, len, SEED_OTHER, 0);
	child_send(&peer, region_make(self->fd, self->kind | RIGHTS_RW, mem, len));
	EXPECT_EQ(0, child_wait(&peer));
	EXPECT_TRUE(pattern_holds(mem, len, SEED_LATER, 0));
}

TEST_F(region, every_alignment_moves_exactly_its_bytes)
{
	const size_t starts[] = { 0, 1, PAGE - 1, PAGE };
	const size_t lens[] = { 1, 63, PAGE - 1, PAGE, PAGE + 1, AREA - PAGE };

	for (size_t i = 0; i < ARRAY_SIZE(starts) * ARRAY_SIZE(lens); i++) {
		size_t offset = starts[i % ARRAY_SIZE(starts)], len = lens[i / ARRAY_SIZE(starts)];
		size_t at = starts[i / 3 % ARRAY_SIZE(starts)];

		ASSERT_EQ(0, region_get(self->fd, self->cookie, offset, self->buf + at, len));
		ASSERT_TRUE(got_exactly(self, offset, at, len))
		TH_LOG("%zu bytes from %zu to %zu", len, offset, at);
		pattern_fill(self->buf, AREA, SEED_PEER, 0);

		ASSERT_EQ(0, region_put(self->fd, self->cookie, offset, self->buf + at, len));
		ASSERT_TRUE(put_exactly(self, offset, at, len))
		TH_LOG("%zu bytes from %zu to %zu", len, at, offset);
		pattern_fill(self->mem, AREA, SEED_OWNER, 0);
	}
}

TEST_F(region, the_rest_of_a_regions_pages_is_out_of_reach)
{
	uint64_t cookie = region_make(self->fd, self->kind | RIGHTS_RW, self->mem + 100, PAGE);

	EXPECT_REFUSED(ERANGE, region_put(self->fd, cookie, 0, self->buf, PAGE + 1));
	EXPECT_REFUSED(ERANGE, region_get(self->fd, cookie, PAGE, self->buf, 1));
	EXPECT_REFUSED(ERANGE, region_get(self->fd, cookie, 1ULL << 63, self->buf, 1));
	EXPECT_EQ(0, region_put(self->fd, cookie, 0, self->buf, PAGE));
	EXPECT_TRUE(put_exactly(self, 100, 0, PAGE));
}

TEST_F(region, sums_that_overflow_are_refused)
{
	const struct memtug_ioc_iovec wraps[] = { range(self->buf, 8), { UINT64_MAX - 3, 8 } };
	const struct memtug_ioc_iovec halves[] = { { 0, 1ULL << 63 }, { 0, 1ULL << 63 } };
	struct memtug_ioc_copy copy = iovec_request(MEMTUG_COPY_GET, self->cookie, wraps, 1, 8);

	EXPECT_REFUSED(EOVERFLOW, region_get(self->fd, self->cookie, UINT64_MAX, self->buf, 2));
	EXPECT_REFUSED(EOVERFLOW, region_get(self->fd, self->cookie, 0, to_pointer(-4), 8));
	EXPECT_COPY_REFUSED(EOVERFLOW, iovec_request(MEMTUG_COPY_GET, self->cookie, wraps, 2, 16));
	EXPECT_COPY_REFUSED(EOVERFLOW, iovec_request(MEMTUG_COPY_GET, self->cookie, halves, 2, 8));
	copy.local_offset = UINT64_MAX;
	EXPECT_COPY_REFUSED(EOVERFLOW, copy);
	copy = copy_request(MEMTUG_COPY_GET | MEMTUG_COPY_REGION, self->cookie, 0, self->cookie, 8);
	copy.local_offset = UINT64_MAX;
	EXPECT_COPY_REFUSED(EOVERFLOW, copy);
}

TEST_F(region, malformed_copies_are_refused)
{
	const struct memtug_ioc_copy good = copy_request(MEMTUG_COPY_GET, self->cookie, 0,
							 to_u64(self->buf), 8);
	struct memtug_ioc_copy bad[] = { good, good, good, good, good, good };

	bad[0].flags = 0;
	bad[1].flags |= MEMTUG_COPY_PUT;
	bad[2].flags |= MEMTUG_COPY_IOVEC | MEMTUG_COPY_REGION;
	bad[3].nr_iov = 1;
	bad[4].local_offset = 1;
	bad[5].flags |= MEMTUG_COPY_REGION;
	bad[5].local = self->cookie;
	bad[5].nr_iov = 1;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_COPY_REFUSED(EINVAL, bad[i]);
}

TEST_F(region, a_zero_length_copy_is_checked_but_looks_at_no_buffer)
{
	uint64_t readable = region_make(self->fd, self->kind | MEMTUG_REGION_READ, self->mem, 1);

	EXPECT_EQ(0, region_get(self->fd, self->cookie, 0, NULL, 0));
	EXPECT_EQ(0, region_put(self->fd, self->cookie, AREA, to_pointer(KERNEL_ADDRESS), 0));
	EXPECT_REFUSED(ERANGE, region_get(self->fd, self->cookie, AREA + 1, NULL, 0));
	EXPECT_REFUSED(ENOENT, region_get(self->fd, self->cookie + 1, 0, NULL, 0));
	EXPECT_REFUSED(EACCES, region_put(self->fd, readable, 0, NULL, 0));
}

TEST_F(region, a_bad_buffer_is_refused)
{
	const uint64_t bad[] = { 0, to_u64(self->buf + AREA), KERNEL_ADDRESS };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_COPY_REFUSED(EFAULT,
				    copy_request(MEMTUG_COPY_GET, self->cookie, 0, bad[i], 8));
		EXPECT_COPY_REFUSED(EFAULT,
				    copy_request(MEMTUG_COPY_PUT, self->cookie, 0, bad[i], 8));
	}
}

TEST_F(region, a_get_stops_at_a_read_only_page_and_says_how_far_it_got)
{
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_GET, self->cookie, 5,
						   to_u64(self->buf + 99), 6 * PAGE);

	ASSERT_EQ(0, mprotect(self->buf + 3 * PAGE, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, copy_run(self->fd, &copy));
	EXPECT_LT(2 * PAGE, copy.copied);
	ASSERT_GE(3 * PAGE - 99, copy.copied);
	EXPECT_TRUE(got_exactly(self, 5, 99, copy.copied));
}

/* copy_from_user() would fill what it could not read with zeroes. */
TEST_F(region, a_put_stops_at_a_bad_page_and_leaves_the_rest_alone)
{
	size_t at = AREA - 2 * PAGE - 99;
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_PUT, self->cookie, 5,
						   to_u64(self->buf + at), 6 * PAGE);

	EXPECT_EQ(-EFAULT, copy_run(self->fd, &copy));
	EXPECT_LT(PAGE, copy.copied);
	ASSERT_GE(AREA - at, copy.copied);
	EXPECT_TRUE(put_exactly(self, 5, at, copy.copied));
}

TEST_F(region, an_untouched_buffer_is_faulted_in)
{
	char *fresh = memory_fresh(2 * AREA);

	EXPECT_EQ(0, region_get(self->fd, self->cookie, 0, fresh, AREA));
	EXPECT_TRUE(pattern_holds(fresh, AREA, SEED_OWNER, 0));
	EXPECT_EQ(0, region_put(self->fd, self->cookie, 0, fresh + AREA, AREA));
	EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_ZEROES, 0));
}

TEST_F(region, a_mapping_of_the_same_region_can_be_the_buffer)
{
	struct mapping map = map_make(self->fd, MEMTUG_MAP_WRITE, self->cookie, AREA);

	EXPECT_EQ(0, region_get(self->fd, self->cookie, 0, map.mem + AREA / 2, AREA / 2));
	EXPECT_TRUE(pattern_holds(self->mem + AREA / 2, AREA / 2, SEED_OWNER, 0));
}

TEST_F(region, iovecs_scatter_and_gather_from_an_offset)
{
	const struct memtug_ioc_iovec iov[] = {
		range(NULL, 10),
		range(self->buf + 4 * PAGE, 7),
		{ KERNEL_ADDRESS, 0 },
		range(self->buf + 1, 2 * PAGE),
		range(self->buf + 6 * PAGE, PAGE),
	};
	struct memtug_ioc_copy copy = iovec_request(MEMTUG_COPY_GET, self->cookie, iov,
						    ARRAY_SIZE(iov), 2 * PAGE);

	copy.offset = 50;
	copy.local_offset = 13;
	ASSERT_EQ(0, copy_run(self->fd, &copy));
	EXPECT_TRUE(pattern_holds(self->buf + 4 * PAGE + 3, 4, SEED_OWNER, 50));
	pattern_fill(self->buf + 4 * PAGE + 3, 4, SEED_PEER, 4 * PAGE + 3);
	EXPECT_TRUE(got_exactly(self, 54, 1, 2 * PAGE - 4));
	pattern_fill(self->buf, AREA, SEED_PEER, 0);

	copy.flags ^= MEMTUG_COPY_GET | MEMTUG_COPY_PUT;
	ASSERT_EQ(0, copy_run(self->fd, &copy));
	EXPECT_TRUE(pattern_holds(self->mem + 50, 4, SEED_PEER, 4 * PAGE + 3));
	pattern_fill(self->mem + 50, 4, SEED_OWNER, 50);
	EXPECT_TRUE(put_exactly(self, 54, 1, 2 * PAGE - 4));
}

TEST_F(region, the_most_iovecs_work_and_one_more_is_refused)
{
	uint32_t most = self->info.max_iov;
	struct memtug_ioc_iovec *iov = (void *)memory_fresh((most + 1) * sizeof(*iov));
	struct memtug_ioc_copy copy = iovec_request(MEMTUG_COPY_GET, self->cookie, iov, most,
						    3ULL * most);

	for (uint32_t i = 0; i <= most; i++)
		iov[i] = range(self->buf + 3UL * i, 3);
	EXPECT_COPY_REFUSED(EMSGSIZE,
			    iovec_request(MEMTUG_COPY_GET, self->cookie, iov, most + 1, 1));
	EXPECT_EQ(0, copy_run(self->fd, &copy));
	EXPECT_TRUE(got_exactly(self, 0, 0, copy.length));
}

TEST_F(region, iovecs_that_are_too_short_or_unreadable_are_refused)
{
	struct memtug_ioc_iovec *last = (void *)(memory_fresh(PAGE) + PAGE - sizeof(*last));
	struct memtug_ioc_copy copy = iovec_request(MEMTUG_COPY_GET, self->cookie, last, 1, 10);

	*last = range(self->buf, 10);
	EXPECT_COPY_REFUSED(ERANGE, iovec_request(MEMTUG_COPY_GET, self->cookie, last, 1, 11));
	EXPECT_COPY_REFUSED(ERANGE, iovec_request(MEMTUG_COPY_PUT, self->cookie, last, 0, 1));
	EXPECT_COPY_REFUSED(EFAULT, iovec_request(MEMTUG_COPY_GET, self->cookie, last, 2, 11));
	copy.local_offset = 1;
	EXPECT_COPY_REFUSED(ERANGE, copy);
}

TEST_F(region, a_copy_stops_at_a_bad_iovec)
{
	const struct memtug_ioc_iovec iov[] = {
		range(self->buf, 100),
		{ KERNEL_ADDRESS, 100 },
		range(self->buf + PAGE, 100),
	};
	struct memtug_ioc_copy copy = iovec_request(MEMTUG_COPY_GET, self->cookie, iov, 3, 300);

	EXPECT_EQ(-EFAULT, copy_run(self->fd, &copy));
	ASSERT_GE(100, copy.copied);
	EXPECT_TRUE(got_exactly(self, 0, 0, copy.copied));
}

TEST_F(region, region_to_region_works_both_ways_for_a_third_process)
{
	uint64_t second = region_make(self->fd, self->kind | RIGHTS_RW, self->buf + 1, AREA - 1);
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_GET | MEMTUG_COPY_REGION,
						   self->cookie, 77, second, 3 * PAGE);
	struct child third;

	copy.local_offset = PAGE;
	in_child(&third)
		EXPECT_EQ(0, copy_run(self->fd, &copy));
	EXPECT_EQ(0, child_wait(&third));
	EXPECT_TRUE(got_exactly(self, 77, PAGE + 1, 3 * PAGE));
	pattern_fill(self->buf, AREA, SEED_PEER, 0);

	copy.flags ^= MEMTUG_COPY_GET | MEMTUG_COPY_PUT;
	EXPECT_EQ(0, copy_run(self->fd, &copy));
	EXPECT_TRUE(put_exactly(self, 77, PAGE + 1, 3 * PAGE));
}

TEST_F(region, the_second_region_is_checked_like_the_first)
{
	uint64_t second = region_make(self->fd, self->kind | RIGHTS_RW, self->buf, PAGE);

	EXPECT_REFUSED(ENOENT, region_to_region(self->fd, self->cookie, second + 1, 1));
	EXPECT_REFUSED(ERANGE, region_to_region(self->fd, self->cookie, second, PAGE + 1));
	EXPECT_REFUSED(ERANGE, region_to_region(self->fd, second, self->cookie, PAGE + 1));
}

TEST_F(region, an_overlapping_copy_stays_inside_its_destination)
{
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_GET | MEMTUG_COPY_REGION,
						   self->cookie, PAGE, self->cookie, 4 * PAGE);

	copy.local_offset = PAGE + 9;
	EXPECT_EQ(0, copy_run(self->fd, &copy));
	EXPECT_EQ(0, region_get(self->fd, self->cookie, PAGE + 20, self->mem + PAGE + 9, 4 * PAGE));
	EXPECT_EQ(0, region_put(self->fd, self->cookie, PAGE + 9, self->mem + PAGE, 4 * PAGE));
	EXPECT_TRUE(pattern_holds_around(self->mem, AREA, SEED_OWNER, PAGE + 9, 4 * PAGE));
}

TEST_HARNESS_MAIN
