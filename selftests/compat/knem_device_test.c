// SPDX-License-Identifier: GPL-2.0
/* /dev/knem: when it exists, and what it says of itself. */
#include <sys/stat.h>

#include "knem.h"

RUN_ON_PINNED_REGIONS;

TEST_F(region, built_against_the_makers_header)
{
	SKIP_UNLESS(!*WHY_NOT_THE_MAKERS_HEADERS, WHY_NOT_THE_MAKERS_HEADERS);
	EXPECT_EQ(0x0d, KNEM_ABI_VERSION);
}

TEST_F(region, the_device_exists_only_while_the_parameter_asks)
{
	int fd = KNEM_START();
	struct stat status;

	NEED_NODE();
	ASSERT_EQ(0, stat(KNEM_PATH, &status));
	EXPECT_EQ(S_IFCHR | 0666, status.st_mode);
	EXPECT_EQ(0, node_set(PARAMETER("knem"), 1));
	EXPECT_EQ(-EINVAL, node_set_text(PARAMETER("knem"), "perhaps"));
	EXPECT_EQ(0, node_set(PARAMETER("knem"), 0));
	EXPECT_EQ(-1, access(KNEM_PATH, F_OK));
	EXPECT_LT(0, knem_create(fd, self->mem, AREA, PROT_RW, 0));
	EXPECT_EQ(0, node_set(PARAMETER("knem"), 1));
	EXPECT_LE(0, open(KNEM_PATH, O_RDWR));
}

TEST_F(region, a_descriptor_holds_the_module_which_loads_with_the_device_only_if_asked)
{
	int fd = KNEM_START();

	NEED_NODE();
	SKIP_UNLESS(module_file(), "MEMTUG_TEST_MODULE does not name the module's file");
	close(self->fd);
	EXPECT_EQ(-EWOULDBLOCK, module_reload(""));
	close(fd);
	ASSERT_TRUE(eventually(module_is_idle()));
	ASSERT_EQ(0, module_reload("knem=1"));
	EXPECT_EQ(0, access(KNEM_PATH, F_OK));
	ASSERT_EQ(0, module_reload(""));
	EXPECT_EQ(-1, access(KNEM_PATH, F_OK));
}

TEST_F(region, info_gives_the_abi_and_the_flags_that_are_ignored)
{
	int fd = KNEM_START();
	bool has_dma = engine_count("dma_channels");
	struct knem_cmd_info info;

	RUBBISH(info);
	ASSERT_EQ(0, device_call(fd, KNEM_CMD_GET_INFO, &info));
	EXPECT_EQ(KNEM_ABI_VERSION, info.abi);
	EXPECT_EQ(has_dma ? KNEM_FEATURE_DMA : 0, info.features);
	EXPECT_EQ(0, info.forced_flags);
	EXPECT_EQ(KNEM_FLAG_ANY_COPY_MASK & ~(has_dma ? KNEM_FLAG_ANY_DMA_MASK : 0),
		  info.ignored_flags);
	EXPECT_EQ(-EFAULT, device_call(fd, KNEM_CMD_GET_INFO, NULL));
	EXPECT_EQ(-ENOTTY, device_call(fd, KNEM_CMD_GET_INFO + 15, &info));
	EXPECT_EQ(-ENOTTY, device_call(fd, MEMTUG_IOC_INFO, &self->info));
}

TEST_HARNESS_MAIN
