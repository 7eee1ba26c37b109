// SPDX-License-Identifier: GPL-2.0
/* Without the module every call fails, as it does without XPMEM's, so that clients fall back. */
#include <memtug.h>

#include "kselftest_harness.h"

#include "client.h"

/* The makers' header leaves it out, but UCX's configure script links against it. */
int init_by_symbol(void) __asm__("xpmem_init");

TEST(every_call_fails_without_the_module)
{
	struct memtug_device *device;

	if (!access(MEMTUG_DEVICE_PATH, F_OK))
		SKIP(return, "the module is loaded");
	EXPECT_EQ(-ENODEV, memtug_device_open(NULL, &device));
	EXPECT_EQ(-ENOENT, outcome(init_by_symbol()));
	EXPECT_EQ(-ENOENT, outcome(xpmem_version()));
	EXPECT_EQ(-ENOENT, make(NULL, XPMEM_MAXADDR_SIZE, 0600));
	EXPECT_EQ(-ENOENT, outcome(xpmem_remove(1)));
	EXPECT_EQ(-ENOENT, get(1, XPMEM_RDWR));
	EXPECT_EQ(-ENOENT, outcome(xpmem_release(1)));
	EXPECT_EQ(-ENOENT, try_attach(1, 0, PAGE, NULL));
	EXPECT_EQ(-ENOENT, outcome(xpmem_detach(&device)));
}

TEST_HARNESS_MAIN
