/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fixture of every module test. A file chooses the kinds of region that its tests run on with
 * RUN_ON_PINNED_REGIONS and RUN_ON_LIVE_REGIONS.
 *
 * A test starts as the unprivileged user OWNER, with the usual RLIMIT_MEMLOCK and one region. Once
 * its processes have gone, the teardown checks that its users hold nothing. Where the node is ours
 * it also checks that the kernel's pin counters balance and that the module could be unloaded.
 *
 * "self" is shared with the test's children, so they must not write to it.
 */
#ifndef SELFTESTS_MODULE_FIXTURE_H
#define SELFTESTS_MODULE_FIXTURE_H

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "kselftest_harness.h"

#include "child.h"
#include "device.h"
#include "engine.h"
#include "env.h"
#include "memory.h"
#include "node.h"
#include "ring.h"
#include "user.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT env_timeout()

#define AREA (8 * PAGE)
#define USUAL_MEMLOCK (8 * MIB)

FIXTURE(region)
{
	int fd;
	/* The flag that selects the variant's kind of region. */
	uint32_t kind;
	struct memtug_ioc_info info;
	/* AREA bytes of SEED_OWNER, and a region over them with every right. */
	char *mem;
	uint64_t cookie;
	/* AREA bytes of SEED_PEER. */
	char *buf;
	long long node_pins;
};

FIXTURE_VARIANT(region)
{
	uint32_t kind;
	uint64_t feature;
};

/* clang-format off */
#define RUN_ON_PINNED_REGIONS \
	FIXTURE_VARIANT_ADD(region, pinned) { 0, MEMTUG_FEATURE_PINNED }
#define RUN_ON_LIVE_REGIONS \
	FIXTURE_VARIANT_ADD(region, live) { MEMTUG_REGION_LIVE, MEMTUG_FEATURE_LIVE }
/* clang-format on */

/* A skip must not hide a check that has already failed. */
#define SKIP_UNLESS(condition, reason)                \
	do {                                          \
		if (!(condition)) {                   \
			if (_metadata->exit_code)     \
				_exit(0);             \
			SKIP(_exit(0), "%s", reason); \
		}                                     \
	} while (0)

#define NEED_ROOT() SKIP_UNLESS(started_by_root(), "needs root")
#define NEED_CONTAINERS() SKIP_UNLESS(containers_work(), "needs unprivileged user namespaces")
#define NEED_STALLS() SKIP_UNLESS(stalls_work(), "needs userfaultfd for kernel faults, so root")
#define NEED_RINGS() SKIP_UNLESS(rings_work(&self->info), "io_uring is denied or unsupported")
#define NEED_NODE() \
	SKIP_UNLESS(node_is_ours(), "disturbs the node: needs root and MEMTUG_TEST_DISRUPTIVE=1")

/* What the variant's kind of region is charged for @bytes of whole pages. */
#define CHARGE(bytes) (self->kind ? 0 : (uint64_t)(bytes))

#define EXPECT_UNTOUCHED()                                                  \
	do {                                                                \
		EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_OWNER, 0)); \
		EXPECT_TRUE(pattern_holds(self->buf, AREA, SEED_PEER, 0));  \
	} while (0)

/* The call fails with this errno, changes no memory, and leaves no region, mapping or pin. */
#define EXPECT_REFUSED(error, call)                                     \
	do {                                                            \
		struct memtug_ioc_info had_ = device_info(self->fd);    \
		EXPECT_EQ(-(error), call);                              \
		EXPECT_TRUE(eventually(usage_within(self->fd, &had_))); \
		EXPECT_UNTOUCHED();                                     \
	} while (0)

static inline bool usage_within(int fd, const struct memtug_ioc_info *limit)
{
	struct memtug_ioc_info info = device_info(fd);

	return info.user_regions <= limit->user_regions &&
	       info.user_mappings <= limit->user_mappings &&
	       info.user_pinned_bytes <= limit->user_pinned_bytes;
}

FIXTURE_SETUP(region)
{
	const struct rlimit memlock = { USUAL_MEMLOCK, USUAL_MEMLOCK };
	const struct rlimit no_core = { 0, 0 };

	SKIP_UNLESS(!access(MEMTUG_DEVICE_PATH, F_OK), "the module is not loaded");
	SKIP_UNLESS(!setrlimit(RLIMIT_MEMLOCK, &memlock), "needs an RLIMIT_MEMLOCK of 8 MiB");
	ASSERT_EQ(0, setrlimit(RLIMIT_CORE, &no_core));
	if (node_is_ours())
		self->node_pins = node_pinned_pages();

	become(OWNER);
	self->fd = device_open();
	self->info = device_info(self->fd);
	SKIP_UNLESS(self->info.features & variant->feature, "this kernel lacks the kind of region");
	SKIP_UNLESS(started_by_root() || usage_is(self->fd, 0, 0, 0),
		    "this user's other jobs use the module: run as root or as another user");

	self->kind = variant->kind;
	self->mem = memory_filled(AREA, SEED_OWNER);
	self->buf = memory_filled(AREA, SEED_PEER);
	self->cookie = region_make(self->fd, self->kind | RIGHTS_ALL, self->mem, AREA);
}

FIXTURE_TEARDOWN_PARENT(region)
{
	int fd;

	mock_unload();
	node_restore();
	fd = device_open();
	for (enum user user = OWNER; user < NR_USERS; user++) {
		become(user);
		EXPECT_TRUE(eventually(usage_is(fd, 0, 0, 0)));
	}
	close(fd);
	if (node_is_ours()) {
		EXPECT_TRUE(node_pins_return_to(self->node_pins));
		EXPECT_TRUE(eventually(module_is_idle()));
	}
}

#endif
