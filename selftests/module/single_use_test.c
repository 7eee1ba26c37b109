// SPDX-License-Identifier: GPL-2.0
/* Single-use regions: which calls spend the cookie, and that only one ever does. */
#include <pthread.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

static uint64_t single_use(FIXTURE_DATA(region) *self, uint32_t rights, char *mem)
{
	return region_make(self->fd, self->kind | MEMTUG_REGION_SINGLE_USE | rights, mem, AREA);
}

TEST_F(region, one_copy_of_any_size_ends_the_region)
{
	uint64_t cookie = single_use(self, RIGHTS_RW, self->mem);

	EXPECT_TRUE(region_holds(self->fd, cookie, 8, 8, SEED_OWNER, 8));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, CHARGE(AREA)));
	EXPECT_REFUSED(ENOENT, region_put(self->fd, cookie, 0, self->buf, 1));
	EXPECT_REFUSED(ENOENT, region_query(self->fd, cookie, NULL));
	EXPECT_REFUSED(ENOENT, region_deregister(self->fd, cookie));
}

TEST_F(region, refused_copies_queries_and_empty_copies_spend_nothing)
{
	uint64_t cookie = single_use(self, MEMTUG_REGION_READ, self->mem);

	EXPECT_EQ(0, region_query(self->fd, cookie, NULL));
	EXPECT_EQ(0, region_get(self->fd, cookie, 0, self->buf, 0));
	EXPECT_REFUSED(ERANGE, region_get(self->fd, cookie, 1, self->buf, AREA));
	EXPECT_REFUSED(EACCES, region_put(self->fd, cookie, 0, self->buf, 1));
	EXPECT_REFUSED(EACCES, map_try(self->fd, 0, cookie, 0, 1));
	EXPECT_REFUSED(ENOENT, region_to_region(self->fd, cookie, self->cookie + 1, 1));
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OWNER, 0));
}

TEST_F(region, another_user_cannot_spend_it)
{
	uint64_t cookie = single_use(self, RIGHTS_RW, self->mem);
	struct child stranger;

	NEED_ROOT();
	in_child(&stranger) {
		become(STRANGER);
		EXPECT_REFUSED(EPERM, region_get(self->fd, cookie, 0, self->buf, 1));
	}
	EXPECT_EQ(0, child_wait(&stranger));
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, AREA, SEED_OWNER, 0));
}

TEST_F(region, a_copy_that_stops_short_spends_it)
{
	uint64_t cookie = single_use(self, RIGHTS_RW, self->mem);

	EXPECT_EQ(-EFAULT, region_get(self->fd, cookie, 0, memory_fresh(PAGE), AREA));
	EXPECT_REFUSED(ENOENT, region_get(self->fd, cookie, 0, self->buf, 1));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, CHARGE(AREA)));
}

TEST_F(region, the_owner_can_withdraw_it_unused)
{
	uint64_t cookie = single_use(self, RIGHTS_RW, self->mem);

	EXPECT_EQ(0, region_deregister(self->fd, cookie));
	EXPECT_REFUSED(ENOENT, region_get(self->fd, cookie, 0, self->buf, 1));
}

TEST_F(region, region_to_region_spends_both_or_neither)
{
	uint64_t from = single_use(self, MEMTUG_REGION_READ, self->mem);
	uint64_t to = single_use(self, MEMTUG_REGION_WRITE, self->buf);
	uint64_t spent = single_use(self, RIGHTS_RW, self->mem);

	ASSERT_TRUE(region_holds(self->fd, spent, 0, 8, SEED_OWNER, 0));
	EXPECT_REFUSED(ENOENT, region_to_region(self->fd, from, spent, 1));
	EXPECT_REFUSED(ENOENT, region_to_region(self->fd, spent, to, 1));
	EXPECT_REFUSED(EACCES, region_to_region(self->fd, from, from, 1));

	EXPECT_EQ(0, region_to_region(self->fd, from, to, AREA));
	EXPECT_TRUE(pattern_holds(self->buf, AREA, SEED_OWNER, 0));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, CHARGE(AREA)));
}

TEST_F(region, a_copy_within_one_region_is_one_use)
{
	uint64_t cookie = single_use(self, RIGHTS_RW, self->mem);
	struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_PUT | MEMTUG_COPY_REGION, cookie,
						   PAGE, cookie, PAGE);

	EXPECT_EQ(0, copy_run(self->fd, &copy));
	EXPECT_TRUE(pattern_holds(self->mem + PAGE, PAGE, SEED_OWNER, 0));
	EXPECT_EQ(-ENOENT, region_query(self->fd, cookie, NULL));
}

TEST_F(region, a_batch_can_use_it_only_once)
{
	struct memtug_ioc_copy entry = copy_request(MEMTUG_COPY_GET,
						    single_use(self, RIGHTS_RW, self->mem), 0,
						    to_u64(self->buf), 1);
	struct memtug_ioc_copy entries[] = { entry, entry };
	struct memtug_ioc_batch batch = batch_request(entries, ARRAY_SIZE(entries));

	EXPECT_EQ(-ENOENT, device_call(self->fd, MEMTUG_IOC_BATCH, &batch));
	EXPECT_EQ(0, entries[0].result);
	EXPECT_EQ(-ENOENT, entries[1].result);
}

TEST_F(region, a_second_holder_is_refused_while_the_first_still_copies)
{
	uint64_t cookie = single_use(self, RIGHTS_RW, self->mem);
	struct child first;
	struct stall stall;

	NEED_STALLS();
	in_child(&first) {
		stall_start(&stall, memory_fresh(AREA), AREA);
		stall_send(&stall, &first);
		EXPECT_EQ(0, region_get(self->fd, cookie, 0, stall.mem, AREA));
		EXPECT_TRUE(pattern_holds(stall.mem, AREA, SEED_OWNER, 0));
	}
	stall_receive(&stall, &first);
	stall_await(&stall);
	EXPECT_REFUSED(ENOENT, region_get(self->fd, cookie, 0, self->buf, AREA));
	stall_end(&stall);
	EXPECT_EQ(0, child_wait(&first));
}

TEST_F(region, of_two_holders_at_once_exactly_one_succeeds)
{
	unsigned int count = scaled(200);
	uint64_t *cookies = (void *)memory_fresh(count * sizeof(*cookies));
	struct {
		pthread_barrier_t start;
		unsigned int wins[];
	} *race = memory_shared(sizeof(*race) + count * sizeof(*race->wins));
	pthread_barrierattr_t shared;
	struct child holders[2];

	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&race->start, &shared, ARRAY_SIZE(holders));
	for (unsigned int i = 0; i < count; i++)
		cookies[i] = single_use(self, RIGHTS_RW, self->mem);

	for (size_t holder = 0; holder < ARRAY_SIZE(holders); holder++) {
		in_child(&holders[holder]) {
			for (unsigned int i = 0; i < count; i++) {
				int ret;

				pthread_barrier_wait(&race->start);
				ret = region_get(self->fd, cookies[i], 0, self->buf, AREA);
				EXPECT_TRUE(ret == 0 || ret == -ENOENT);
				__atomic_fetch_add(&race->wins[i], !ret, __ATOMIC_RELAXED);
			}
		}
	}
	for (size_t holder = 0; holder < ARRAY_SIZE(holders); holder++)
		EXPECT_EQ(0, child_wait(&holders[holder]));
	for (unsigned int i = 0; i < count; i++)
		ASSERT_EQ(1, race->wins[i]);
}

TEST_HARNESS_MAIN
