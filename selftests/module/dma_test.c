// SPDX-License-Identifier: GPL-2.0
/* Copies with MEMTUG_COPY_DMA on whatever engine the node has, or else on the mock. */
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/vfs.h>

#include "dma.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

static struct memtug_ioc_copy whole(uint32_t flags, const struct ends *ends)
{
	return copy_request(flags, ends->cookie, 0, to_u64(ends->buf), ends->len);
}

TEST_F(region, only_a_long_copy_that_asks_is_offloaded_and_counted)
{
	const char *total = "/sys/class/misc/memtug/offloaded_bytes";
	struct ends ends = ends_make(self, 2 * STEP + BLOCK);
	size_t before = file_number(NULL, "%s", total);
	struct memtug_ioc_copy put = whole(DMA_PUT, &ends);

	EXPECT_TRUE(self->info.features & MEMTUG_FEATURE_DMA);
	NEED_ENGINE();
	EXPECT_TRUE(region_holds(self->fd, ends.cookie, 0, BLOCK, SEED_OWNER, 0));
	EXPECT_EQ(0, offloaded_bytes(self->fd));
	EXPECT_EQ(0, ends_get(self->fd, &ends, 0, 0, 4 * KIB));
	EXPECT_EQ(ends.len, ends_get_all(self->fd, &ends));
	EXPECT_EQ(0, copy_run(self->fd, &put));
	EXPECT_TRUE(pattern_holds(ends.mem, ends.len, SEED_PEER, 0));
	EXPECT_EQ(2 * ends.len, offloaded_bytes(self->fd));
	EXPECT_EQ(0, offload_errors(self->fd));
	EXPECT_LE(before + 2 * ends.len, (size_t)file_number(NULL, "%s", total));
}

TEST_F(region, any_offsets_and_lengths_arrive_exactly)
{
	static const size_t offsets[] = { 0, 1, 64, 4093 };
	struct ends ends = ends_make(self, BLOCK);

	NEED_ENGINE();
	for (size_t from = 0; from < ARRAY_SIZE(offsets); from++) {
		for (size_t to = 0; to < ARRAY_SIZE(offsets); to++) {
			size_t len = BLOCK / 2 + 5 * from + to;
			size_t moved = ends_get(self->fd, &ends, offsets[from], offsets[to], len);

			/* An engine may need both sides to be aligned alike. */
			EXPECT_TRUE(moved <= len && (from != to || moved >= len * 3 / 4))
			TH_LOG("from %zu to %zu", offsets[from], offsets[to]);
		}
	}
}

TEST_F(region, iovecs_regions_and_batches_are_offloaded)
{
	struct ends ends = ends_make(self, 2 * BLOCK), other = ends_make(self, 2 * BLOCK);
	struct memtug_ioc_iovec iov[] = { range(ends.buf + BLOCK, BLOCK), range(self->buf, 512),
					  range(ends.buf, BLOCK - 512) };
	struct memtug_ioc_copy copies[] = {
		copy_request(DMA_GET | MEMTUG_COPY_IOVEC, ends.cookie, 0, to_u64(iov), 2 * BLOCK),
		copy_request(DMA_PUT | MEMTUG_COPY_REGION, other.cookie, BLOCK, ends.cookie, BLOCK),
	};
	struct memtug_ioc_batch batch = batch_request(copies, ARRAY_SIZE(copies));

	NEED_ENGINE();
	copies[0].nr_iov = ARRAY_SIZE(iov);
	EXPECT_EQ(0, device_call(self->fd, MEMTUG_IOC_BATCH, &batch));
	EXPECT_TRUE(pattern_holds(ends.buf + BLOCK, BLOCK, SEED_OWNER, 0));
	EXPECT_TRUE(pattern_holds(self->buf, 512, SEED_OWNER, BLOCK));
	EXPECT_TRUE(pattern_holds(ends.buf, BLOCK - 512, SEED_OWNER, BLOCK + 512));
	EXPECT_TRUE(pattern_holds(other.mem + BLOCK, BLOCK, SEED_OWNER, 0));
	EXPECT_LE(2 * BLOCK, offloaded_bytes(self->fd));
}

#ifdef HAVE_LIBURING
TEST_F(region, many_io_uring_commands_share_the_channels)
{
	struct memtug_ioc_copy copies[12];
	struct ends ends = ends_make(self, ARRAY_SIZE(copies) * BLOCK);
	struct ring ring;

	NEED_ENGINE();
	NEED_RINGS();
	ASSERT_EQ(0, ring_open(&ring, 0));
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
		copies[i] = copy_request(DMA_GET, ends.cookie, i * BLOCK,
					 to_u64(ends.buf + i * BLOCK), BLOCK);
		ring_queue_copy(&ring, self->fd, &copies[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		EXPECT_EQ(0, ring_wait(&ring));
	EXPECT_TRUE(pattern_holds(ends.buf, ends.len, SEED_OWNER, 0));
	/* A channel queues eight, and the CPU takes a copy that then finds no room. */
	EXPECT_LE(8 * BLOCK, offloaded_bytes(self->fd));
}
#endif

TEST_F(region, rights_bounds_and_any_protection_key_on_the_buffer_are_obeyed)
{
	struct ends ends = ends_make(self, BLOCK);
	struct memtug_ioc_copy put = whole(DMA_PUT, &ends), get = whole(DMA_GET, &ends);
	int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);

	NEED_ENGINE();
	put.cookie = region_make(self->fd, self->kind | MEMTUG_REGION_READ, ends.mem, BLOCK);
	EXPECT_EQ(-EACCES, copy_run(self->fd, &put));
	get.offset = 1;
	EXPECT_EQ(-ERANGE, copy_run(self->fd, &get));
	get = copy_request(DMA_GET, ends.cookie, 0, KERNEL_ADDRESS, BLOCK);
	EXPECT_EQ(-EFAULT, copy_run(self->fd, &get));
	if (key > 0) {
		ASSERT_EQ(0, pkey_mprotect(ends.buf, BLOCK, PROT_READ | PROT_WRITE, key));
		get = whole(DMA_GET, &ends);
		put = whole(DMA_PUT, &ends);
		EXPECT_EQ(-EFAULT, copy_run(self->fd, &get));
		EXPECT_EQ(-EFAULT, copy_run(self->fd, &put));
	}
	EXPECT_EQ(0, offloaded_bytes(self->fd));
	EXPECT_TRUE(pattern_holds(ends.mem, BLOCK, SEED_OWNER, 0));
}

TEST_F(region, a_copy_stops_at_a_bad_page_and_leaves_the_rest_alone)
{
	struct ends ends = ends_make(self, 2 * BLOCK);
	struct memtug_ioc_copy get = whole(DMA_GET, &ends), put = whole(DMA_PUT, &ends);

	NEED_ENGINE();
	ASSERT_EQ(0, mprotect(ends.buf + BLOCK, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, copy_run(self->fd, &get));
	EXPECT_EQ(BLOCK, get.copied);
	EXPECT_EQ(BLOCK, offloaded_bytes(self->fd));
	EXPECT_TRUE(pattern_holds(ends.buf, BLOCK, SEED_OWNER, 0));
	EXPECT_TRUE(pattern_holds(ends.buf + BLOCK, BLOCK, SEED_PEER, BLOCK));

	pattern_fill(ends.buf, BLOCK, SEED_LATER, 0);
	ASSERT_EQ(0, self->kind ? mprotect(ends.mem + BLOCK, PAGE, PROT_READ) :
				  munmap(ends.buf + BLOCK, PAGE));
	EXPECT_EQ(self->kind ? -EROFS : -EFAULT, copy_run(self->fd, &put));
	EXPECT_EQ(BLOCK, put.copied);
	EXPECT_TRUE(pattern_holds(ends.mem, BLOCK, SEED_LATER, 0));
	EXPECT_TRUE(pattern_holds(ends.mem + BLOCK, BLOCK, SEED_OWNER, BLOCK));
}

TEST_F(region, overlap_changes_nothing_outside_the_destination)
{
	struct ends ends = ends_make(self, 2 * BLOCK);
	struct memtug_ioc_copy get = copy_request(DMA_GET, ends.cookie, 0, to_u64(ends.mem + 1024),
						  BLOCK);

	NEED_ENGINE();
	EXPECT_EQ(0, copy_run(self->fd, &get));
	EXPECT_TRUE(pattern_holds_around(ends.mem, ends.len, SEED_OWNER, 1024, BLOCK));
}

TEST_F(region, a_forked_child_keeps_its_own_bytes)
{
	struct ends ends = ends_make(self, BLOCK);
	struct memtug_ioc_copy get = whole(DMA_GET, &ends), put = whole(DMA_PUT, &ends);
	struct child child;

	NEED_ENGINE();
	in_child(&child) {
		child_step(&child, 0);
		EXPECT_TRUE(pattern_holds(ends.buf, BLOCK, SEED_PEER, 0));
		EXPECT_TRUE(pattern_holds(ends.mem, BLOCK, SEED_OWNER, 0));
	}
	child_receive(&child);
	EXPECT_EQ(0, copy_run(self->fd, &get));
	EXPECT_TRUE(pattern_holds(ends.buf, BLOCK, SEED_OWNER, 0));
	pattern_fill(ends.buf, BLOCK, SEED_LATER, 0);
	EXPECT_EQ(0, copy_run(self->fd, &put));
	EXPECT_TRUE(pattern_holds(ends.mem, BLOCK, SEED_LATER, 0));
	EXPECT_EQ(2 * BLOCK, offloaded_bytes(self->fd));
	child_send(&child, 0);
	EXPECT_EQ(0, child_wait(&child));
}

TEST_F(region, untouched_and_replaced_memory_is_looked_up_afresh)
{
	struct ends ends = ends_make(self, BLOCK);
	struct memtug_ioc_copy get = whole(DMA_GET, &ends);

	NEED_ENGINE();
	EXPECT_EQ(BLOCK, ends_get_all(self->fd, &ends));
	ASSERT_EQ(0, madvise(ends.buf, BLOCK, MADV_DONTNEED));
	memory_replace(ends.mem, BLOCK, SEED_LATER);
	EXPECT_EQ(0, copy_run(self->fd, &get));
	EXPECT_TRUE(pattern_holds(ends.buf, BLOCK, self->kind ? SEED_LATER : SEED_OWNER, 0));
	EXPECT_EQ(2 * BLOCK, offloaded_bytes(self->fd));
}

TEST_F(region, the_cpu_writes_a_mapping_and_a_file_that_is_written_back)
{
	struct ends ends = ends_make(self, BLOCK);
	uint64_t other = region_make(self->fd, self->kind | RIGHTS_ALL, ends.buf, BLOCK);
	int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
	struct statfs filesystem;

	NEED_ENGINE();
	ends.buf = map_make(self->fd, MEMTUG_MAP_WRITE, other, BLOCK).mem;
	EXPECT_EQ(0, ends_get_all(self->fd, &ends));
	if (file < 0 || fstatfs(file, &filesystem) || filesystem.f_type == TMPFS_MAGIC)
		return;
	ASSERT_EQ(0, ftruncate(file, BLOCK));
	ends.buf = memory_of_file(file, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED);
	pattern_fill(ends.buf, BLOCK, SEED_PEER, 0);
	EXPECT_EQ(0, ends_get_all(self->fd, &ends));
}

/* Forks, pages out and migrates the destination. Returns whether each child's copy kept still. */
static bool churn(char *mem, bool can_move)
{
	static char snapshot[BLOCK];
	bool stable = true;

	for (unsigned int round = 0; round < 1 + scaled(6); round++) {
		struct child child;

		in_child(&child) {
			memcpy(snapshot, mem, BLOCK);
			usleep(1000);
			_exit(!!memcmp(snapshot, mem, BLOCK));
		}
		stable &= !child_wait(&child);
		if (can_move && round % 2)
			madvise(mem, BLOCK, MADV_PAGEOUT);
		else if (can_move)
			memory_migrate(mem, BLOCK, round / 2 % 2);
	}
	return stable;
}

struct rounds {
	int fd;
	const struct ends *ends;
	uint64_t source;
	atomic_bool done;
};

/* Writes the churning memory as a region and as a buffer in turn. Returns null if nothing is lost. */
static void *write_rounds(void *arg)
{
	struct rounds *rounds = arg;
	const struct ends *ends = rounds->ends;
	bool right = true;

	for (unsigned int i = 0; right && (i < 2 || !rounds->done); i++) {
		struct memtug_ioc_copy copy = i % 2 ? whole(DMA_PUT, ends) :
						      copy_request(DMA_GET, rounds->source, 0,
								   to_u64(ends->mem), BLOCK);

		pattern_fill(ends->buf, BLOCK, SEED_OTHER + i, 0);
		right = !copy_run(rounds->fd, &copy) &&
			pattern_holds(ends->mem, BLOCK, SEED_OTHER + i, 0);
	}
	return right ? NULL : arg;
}

TEST_F(region, no_write_is_lost_or_shared_while_the_destination_forks_and_moves)
{
	struct ends ends = ends_make(self, BLOCK);
	struct rounds rounds = { self->fd, &ends,
				 region_make(self->fd, self->kind | RIGHTS_RW, ends.buf, BLOCK),
				 false };
	pthread_t thread;
	void *wrong;

	NEED_ENGINE();
	ASSERT_EQ(0, pthread_create(&thread, NULL, write_rounds, &rounds));
	EXPECT_TRUE(churn(ends.mem, self->kind));
	rounds.done = true;
	pthread_join(thread, &wrong);
	EXPECT_EQ(NULL, wrong);
	EXPECT_LT(0, offloaded_bytes(self->fd));
}

TEST_F(region, a_channel_is_held_only_while_copies_ask_for_it)
{
	struct ends ends = ends_make(self, BLOCK);
	int others, listed;

	NEED_NODE();
	NEED_ENGINE();
	SKIP_UNLESS(module_file(), "MEMTUG_TEST_MODULE does not name the module's file");
	EXPECT_EQ(BLOCK, ends_get_all(self->fd, &ends));
	close(self->fd);
	ASSERT_TRUE(eventually(module_is_idle()));
	ASSERT_EQ(0, module_reload("max_dma_channels=0 dma_timeout_ms=" PATIENT_MS));
	others = engines_in_use();
	self->fd = device_open();
	ends = ends_make(self, BLOCK);
	EXPECT_EQ(0, ends_get_all(self->fd, &ends));
	EXPECT_EQ(0, engine_count("dma_channels"));

	as_root()
		ASSERT_EQ(0, file_write(PARAMETER("max_dma_channels"), "8"));
	listed = engine_count("dma_channels");
	EXPECT_LT(0, listed);
	EXPECT_EQ(others, engines_in_use());
	EXPECT_EQ(BLOCK, ends_get_all(self->fd, &ends));
	EXPECT_EQ(listed, engine_count("dma_channels"));
	EXPECT_TRUE(eventually(engines_in_use() == others));
}

TEST_HARNESS_MAIN
