// SPDX-License-Identifier: GPL-2.0
/* KNEM's asynchronous DMA copies, on a mock engine that the test pauses. */
#include "dma.h"
#include "knem.h"

RUN_ON_PINNED_REGIONS;

#define ASYNC_DMA (KNEM_FLAG_DMA | KNEM_FLAG_ASYNCDMACOMPLETE)

/* Yields the status or -errno. */
static int start_copy(int fd, bool write, uint64_t cookie, char *buf, size_t len, uint32_t flags,
		      uint32_t slot)
{
	struct knem_cmd_param_iovec iov = piece(buf, len);
	struct knem_cmd_inline_copy request = inline_request(&iov, 1, write, cookie, 0);

	request.flags = flags;
	request.async_status_index = slot;
	return knem_run(fd, KNEM_CMD_INLINE_COPY, &request);
}

TEST_F(region, an_asynchronous_copy_returns_before_the_engine_has_run)
{
	int fd = KNEM_START();
	char *mem = memory_filled(BLOCK, SEED_OWNER), *buf = memory_fresh(BLOCK);
	char *later = memory_filled(BLOCK, SEED_LATER), *other = memory_fresh(BLOCK);
	int64_t cookie = knem_create(fd, mem, BLOCK, PROT_RW, 0);
	struct knem_cmd_copy copy = {
		.src_cookie = cookie,
		.dst_cookie = knem_create(fd, other, BLOCK, PROT_WRITE, KNEM_FLAG_SINGLEUSE),
		.flags = ASYNC_DMA,
		.async_status_index = 2,
	};
	volatile uint8_t *slots = map_statuses(fd, PAGE, 0);

	NEED_MOCK("hold=1");
	slots[0] = KNEM_STATUS_FAILED;
	EXPECT_EQ(KNEM_STATUS_PENDING, start_copy(fd, false, cookie, buf, BLOCK, ASYNC_DMA, 0));
	EXPECT_EQ(KNEM_STATUS_PENDING, start_copy(fd, true, cookie, later, BLOCK,
						  KNEM_FLAG_DMA | KNEM_FLAG_DMATHREAD, 1));
	EXPECT_EQ(KNEM_STATUS_PENDING, knem_run(fd, KNEM_CMD_COPY, &copy));
	EXPECT_EQ(-EINVAL, knem_run(fd, KNEM_CMD_COPY, &copy));
	EXPECT_EQ(-EINVAL, start_copy(fd, false, cookie ^ 1, buf, BLOCK, ASYNC_DMA, 3));
	EXPECT_EQ(KNEM_STATUS_PENDING, slots[0]);

	mock_hold(false);
	EXPECT_TRUE(eventually(slots[2] == KNEM_STATUS_SUCCESS));
	EXPECT_TRUE(slots[0] == KNEM_STATUS_SUCCESS && slots[1] == KNEM_STATUS_SUCCESS);
	EXPECT_TRUE(pattern_holds(buf, BLOCK, SEED_OWNER, 0));
	EXPECT_TRUE(pattern_holds(other, BLOCK, SEED_LATER, 0));
	EXPECT_EQ(3 * BLOCK, offloaded_bytes(fd));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, BLOCK));
}

TEST_F(region, a_copy_that_cannot_pin_both_sides_ends_during_its_call)
{
	const struct rlimit room_for_one = { BLOCK, BLOCK };
	int fd = KNEM_START();
	char *mem = memory_filled(BLOCK, SEED_OWNER), *buf = memory_fresh(BLOCK);
	int64_t pinned = knem_create(fd, mem, BLOCK, PROT_READ, 0), live;
	volatile uint8_t *slots = map_statuses(fd, PAGE, 0);

	NEED_ENGINE();
	EXPECT_EQ(KNEM_STATUS_FAILED, start_copy(fd, false, pinned, NULL, BLOCK, ASYNC_DMA, 0));
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &room_for_one));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, start_copy(fd, false, pinned, buf, BLOCK, ASYNC_DMA, 0));
	live = knem_create(fd, mem, BLOCK, PROT_READ, KNEM_FLAG_SINGLEUSE);
	EXPECT_EQ(0, knem_destroy(fd, pinned));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, start_copy(fd, false, live, buf, BLOCK, ASYNC_DMA, 1));
	EXPECT_TRUE(slots[0] == KNEM_STATUS_SUCCESS && slots[1] == KNEM_STATUS_SUCCESS);
	EXPECT_TRUE(pattern_holds(buf, BLOCK, SEED_OWNER, 0));
	EXPECT_EQ(2 * BLOCK, offloaded_bytes(fd));
	EXPECT_TRUE(usage_is(self->fd, 0, 0, 0));
}

TEST_F(region, a_user_has_copies_pending_on_only_four_descriptors)
{
	int fds[5] = { KNEM_START() };
	char *buf = memory_fresh(BLOCK), *tail = memory_fresh(BLOCK);
	char *mem = memory_filled(BLOCK, SEED_OWNER);
	int64_t cookie = knem_create(fds[0], mem, BLOCK, PROT_READ, 0);
	struct knem_cmd_param_iovec iov = piece(tail, BLOCK);
	/* The region's end cuts this copy short, so it does not wait for the paused engine. */
	struct knem_cmd_inline_copy last = inline_request(&iov, 1, false, cookie, BLOCK - PAGE);
	volatile uint8_t *slots[5];

	NEED_MOCK("hold=1");
	last.flags = ASYNC_DMA;
	last.async_status_index = 1;
	for (int i = 0; i < 5; i++) {
		if (i)
			fds[i] = open(KNEM_PATH, O_RDWR);
		slots[i] = map_statuses(fds[i], PAGE, 0);
	}
	for (int i = 0; i < 4; i++)
		EXPECT_EQ(KNEM_STATUS_PENDING,
			  start_copy(fds[i], false, cookie, buf, BLOCK, ASYNC_DMA, 0));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_run(fds[4], KNEM_CMD_INLINE_COPY, &last));
	EXPECT_EQ(0, memcmp(tail, mem + BLOCK - PAGE, PAGE));
	EXPECT_EQ(KNEM_STATUS_PENDING, knem_run(fds[0], KNEM_CMD_INLINE_COPY, &last));

	mock_hold(false);
	for (int i = 0; i < 4; i++)
		EXPECT_TRUE(eventually(slots[i][0] == KNEM_STATUS_SUCCESS));
	EXPECT_EQ(KNEM_STATUS_PENDING, knem_run(fds[4], KNEM_CMD_INLINE_COPY, &last));
	EXPECT_TRUE(eventually(slots[4][1] == KNEM_STATUS_SUCCESS));
}

TEST_F(region, destroying_a_region_lets_the_descriptors_pending_copy_finish)
{
	const size_t len = STEP + BLOCK;
	int fd = KNEM_START();
	char *buf = memory_fresh(len);
	int64_t cookie = knem_create(fd, memory_filled(len, SEED_OWNER), len, PROT_READ, 0);
	volatile uint8_t *slots = map_statuses(fd, PAGE, 0);
	struct child admin;

	NEED_MOCK("hold=1");
	ASSERT_EQ(KNEM_STATUS_PENDING, start_copy(fd, false, cookie, buf, len, ASYNC_DMA, 0));
	in_child(&admin) {
		/* Time for a wrong module to end the region. A right one passes in any case. */
		usleep(50000);
		mock_hold(false);
	}
	EXPECT_EQ(0, knem_destroy(fd, cookie));
	EXPECT_EQ(0, child_wait(&admin));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, slots[0]);
	EXPECT_TRUE(pattern_holds(buf, len, SEED_OWNER, 0));
}

/* The mock warns if the pages that it then writes have been freed. */
TEST_F(region, a_client_that_dies_with_copies_pending_waits_only_for_the_engine)
{
	const size_t len = STEP + BLOCK;
	int fd = KNEM_START();
	char *mem = memory_filled(len, SEED_OWNER), *other = memory_fresh(len);
	struct knem_cmd_copy copy = { .src_cookie = knem_create(fd, mem, len, PROT_READ, 0),
				      .dst_cookie = knem_create(fd, other, len, PROT_WRITE, 0),
				      .flags = ASYNC_DMA };
	struct child client;

	NEED_MOCK("hold=1");
	in_child(&client) {
		int own = open(KNEM_PATH, O_RDWR);

		map_statuses(own, PAGE, 0);
		EXPECT_EQ(KNEM_STATUS_PENDING, start_copy(own, false, copy.src_cookie,
							  memory_fresh(len), len, ASYNC_DMA, 1));
		child_step(&client, knem_run(own, KNEM_CMD_COPY, &copy));
	}
	EXPECT_EQ(KNEM_STATUS_PENDING, child_receive(&client));
	EXPECT_TRUE(eventually(mock_has_work()));
	kill(client.pid, SIGKILL);
	usleep(50000);
	EXPECT_TRUE(usage_is(self->fd, 3, 0, 3 * len));
	mock_hold(false);
	EXPECT_EQ(-SIGKILL, child_wait(&client));
	EXPECT_TRUE(usage_is(self->fd, 2, 0, 2 * len));
	EXPECT_FALSE(mock_has_work());
}

TEST_HARNESS_MAIN
