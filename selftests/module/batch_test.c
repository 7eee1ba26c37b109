// SPDX-License-Identifier: GPL-2.0
/* MEMTUG_IOC_BATCH: order, each entry's result, and faults of the batch itself. */
#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

#define PIECE 4

/* An entry that gets the @index-th piece of the region into the same place in the buffer. */
static struct memtug_ioc_copy piece(FIXTURE_DATA(region) *self, size_t index)
{
	return copy_request(MEMTUG_COPY_GET, self->cookie, index * PIECE,
			    to_u64(self->buf + index * PIECE), PIECE);
}

static struct memtug_ioc_copy *pieces(FIXTURE_DATA(region) *self, size_t count)
{
	struct memtug_ioc_copy *entries = (void *)memory_fresh(count * sizeof(*entries));

	for (size_t i = 0; i < count; i++)
		entries[i] = piece(self, i);
	return entries;
}

/* Whether the entry reports @result, and its piece of the buffer agrees. */
static bool ended_with(FIXTURE_DATA(region) *self, const struct memtug_ioc_copy *entry,
		       size_t index, int result)
{
	return entry->result == result && entry->copied == (result ? 0 : PIECE) &&
	       pattern_holds(self->buf + index * PIECE, PIECE, result ? SEED_PEER : SEED_OWNER,
			     index * PIECE);
}

static int batch_run(int fd, struct memtug_ioc_batch *batch)
{
	return device_call(fd, MEMTUG_IOC_BATCH, batch);
}

#define EXPECT_COUNTS(batch, done, failed)            \
	do {                                          \
		EXPECT_EQ(done, (batch).nr_done);     \
		EXPECT_EQ(failed, (batch).nr_failed); \
	} while (0)

TEST_F(region, the_most_entries_run_and_one_more_is_refused)
{
	uint32_t most = self->info.max_batch;
	struct memtug_ioc_copy *entries = pieces(self, most + 1);
	struct memtug_ioc_batch batch = batch_request(entries, most + 1);

	ASSERT_GE(AREA, (size_t)most * PIECE);
	EXPECT_REFUSED(EMSGSIZE, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, 0, 0);

	batch.nr_entries = most;
	EXPECT_EQ(0, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, most, 0);
	for (uint32_t i = 0; i < most; i++)
		ASSERT_TRUE(ended_with(self, &entries[i], i, 0));
}

TEST_F(region, an_empty_batch_succeeds)
{
	struct memtug_ioc_batch batch = batch_request(NULL, 0);

	EXPECT_EQ(0, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, 0, 0);
}

TEST_F(region, entries_of_every_form_run_in_order)
{
	char *middle = memory_fresh(PAGE), *last = memory_fresh(PAGE);
	uint64_t second = region_make(self->fd, self->kind | RIGHTS_RW, middle, PAGE);
	const struct memtug_ioc_iovec iov[] = { range(last, 1), range(last + 1, PAGE - 1) };
	struct memtug_ioc_copy entries[] = {
		copy_request(MEMTUG_COPY_PUT, self->cookie, 0, to_u64(self->buf), PAGE),
		copy_request(MEMTUG_COPY_PUT | MEMTUG_COPY_REGION, second, 0, self->cookie, PAGE),
		copy_request(MEMTUG_COPY_GET | MEMTUG_COPY_IOVEC, second, 0, to_u64(iov), PAGE),
	};
	struct memtug_ioc_batch batch = batch_request(entries, ARRAY_SIZE(entries));

	entries[2].nr_iov = ARRAY_SIZE(iov);
	EXPECT_EQ(0, batch_run(self->fd, &batch));
	EXPECT_TRUE(pattern_holds(last, PAGE, SEED_PEER, 0));
}

TEST_F(region, each_entry_has_its_own_result_and_the_call_has_the_first_error)
{
	static const int results[] = { 0, -ERANGE, 0, -ENOENT, -EFAULT, -EINVAL, -EINVAL, 0 };
	struct memtug_ioc_copy *entries = pieces(self, ARRAY_SIZE(results));
	struct memtug_ioc_batch batch = batch_request(entries, ARRAY_SIZE(results));

	entries[1].offset = AREA;
	entries[3].cookie++;
	entries[4].local = 0;
	entries[5].flags = 0;
	entries[6].size += 8;
	EXPECT_EQ(-ERANGE, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, ARRAY_SIZE(results), 5);
	for (size_t i = 0; i < ARRAY_SIZE(results); i++) {
		EXPECT_TRUE(ended_with(self, &entries[i], i, results[i]))
		TH_LOG("entry %zu has result %d", i, entries[i].result);
	}
}

TEST_F(region, the_stop_flag_cancels_what_follows_a_failure)
{
	static const int results[] = { 0, -ENOENT, -ECANCELED, -ECANCELED };
	struct memtug_ioc_copy *entries = pieces(self, ARRAY_SIZE(results));
	struct memtug_ioc_batch batch = batch_request(entries, ARRAY_SIZE(results));

	batch.flags = MEMTUG_COPY_BATCH_STOP;
	entries[1].cookie++;
	EXPECT_EQ(-ENOENT, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, ARRAY_SIZE(results), 3);
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		EXPECT_TRUE(ended_with(self, &entries[i], i, results[i]));
}

TEST_F(region, an_inaccessible_entry_ends_the_batch)
{
	uint32_t per_page = PAGE / sizeof(struct memtug_ioc_copy);
	struct memtug_ioc_copy *entries = pieces(self, 2UL * per_page);
	static const int protections[] = { PROT_READ, PROT_NONE };

	entries[0].cookie++;
	for (size_t i = 0; i < ARRAY_SIZE(protections); i++) {
		struct memtug_ioc_batch batch = batch_request(entries, 2 * per_page);

		ASSERT_EQ(0, mprotect(entries + per_page, PAGE, protections[i]));
		EXPECT_EQ(-EFAULT, batch_run(self->fd, &batch));
		EXPECT_COUNTS(batch, per_page, 1);
		EXPECT_TRUE(ended_with(self, &entries[per_page - 1], per_page - 1, 0));
		/* The entry that could not be answered may have run, but none after it. */
		EXPECT_TRUE(pattern_holds_around(self->buf, AREA, SEED_PEER, PIECE,
						 (size_t)per_page * PIECE));
	}
}

TEST_F(region, an_unreadable_array_is_refused)
{
	struct memtug_ioc_batch batch = batch_request(NULL, 1);

	EXPECT_REFUSED(EFAULT, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, 0, 0);
	batch.entries = KERNEL_ADDRESS;
	EXPECT_REFUSED(EFAULT, batch_run(self->fd, &batch));
}

TEST_F(region, a_bad_entry_size_is_refused)
{
	struct memtug_ioc_batch batch = batch_request(pieces(self, 1), 1);

	batch.entry_size = sizeof(struct memtug_ioc_copy) - 1;
	EXPECT_REFUSED(EINVAL, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, 0, 0);
	batch.entry_size = PAGE + 1;
	EXPECT_REFUSED(E2BIG, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, 0, 0);
}

TEST_F(region, longer_entries_run_if_their_excess_is_zero)
{
	struct {
		struct memtug_ioc_copy copy;
		uint64_t excess;
	} entries[] = { { piece(self, 0), 0 }, { piece(self, 1), 1 }, { piece(self, 2), 0 } };
	struct memtug_ioc_batch batch = batch_request(&entries[0].copy, ARRAY_SIZE(entries));

	batch.entry_size = sizeof(*entries);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		entries[i].copy.size = sizeof(*entries);
	EXPECT_EQ(-E2BIG, batch_run(self->fd, &batch));
	EXPECT_COUNTS(batch, 3, 1);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		EXPECT_TRUE(ended_with(self, &entries[i].copy, i, entries[i].excess ? -E2BIG : 0));
}

TEST_HARNESS_MAIN
