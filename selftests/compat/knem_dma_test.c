// SPDX-License-Identifier: GPL-2.0
/* KNEM's DMA feature and flags. */
#include "dma.h"
#include "knem.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

TEST_F(region, the_dma_flag_is_offered_and_obeyed_where_there_is_an_engine)
{
	static const uint32_t flags[] = { KNEM_FLAG_DMA, KNEM_FLAG_DMA | KNEM_FLAG_ASYNCDMACOMPLETE,
					  KNEM_FLAG_DMA | KNEM_FLAG_DMATHREAD,
					  KNEM_FLAG_DMATHREAD };
	int fd = KNEM_START();
	char *mem = memory_filled(BLOCK, SEED_OWNER), *buf = memory_fresh(BLOCK);
	struct knem_cmd_param_iovec iov = piece(buf, BLOCK);
	struct knem_cmd_copy copy = { .src_cookie = knem_create(fd, buf, BLOCK, PROT_RW, 0),
				      .dst_cookie = knem_create(fd, mem, BLOCK, PROT_RW, 0),
				      .flags = KNEM_FLAG_DMA };
	struct knem_cmd_info info;

	NEED_ENGINE();
	ASSERT_EQ(0, device_call(fd, KNEM_CMD_GET_INFO, &info));
	EXPECT_EQ(KNEM_FEATURE_DMA, info.features);
	EXPECT_EQ(0, (info.ignored_flags | info.forced_flags) & KNEM_FLAG_DMA);
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		struct knem_cmd_inline_copy get = inline_request(&iov, 1, false, copy.dst_cookie,
								 0);
		size_t before = offloaded_bytes(fd);

		get.flags = flags[i];
		pattern_fill(buf, BLOCK, SEED_PEER, 0);
		EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_run(fd, KNEM_CMD_INLINE_COPY, &get));
		EXPECT_TRUE(pattern_holds(buf, BLOCK, SEED_OWNER, 0));
		EXPECT_EQ(flags[i] & KNEM_FLAG_DMA ? BLOCK : 0, offloaded_bytes(fd) - before);
	}
	pattern_fill(buf, BLOCK, SEED_LATER, 0);
	EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_run(fd, KNEM_CMD_COPY, &copy));
	EXPECT_TRUE(pattern_holds(mem, BLOCK, SEED_LATER, 0));
	EXPECT_EQ(4 * BLOCK, offloaded_bytes(fd));
}

TEST_HARNESS_MAIN
