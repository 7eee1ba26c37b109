// SPDX-License-Identifier: GPL-2.0
/*
 * Running jobs go on by other paths while the module drains, let go of it, and take up the next.
 *
 * The switch is the whole node's, so these run only with MEMTUG_TEST_DISRUPTIVE=1.
 */
#include <fcntl.h>
#include <sys/syscall.h>

#include "harness.h"

#define SWITCH "/sys/module/memtug/parameters/drain"
#define SETTINGS "single_copy_threshold=64K"
#define LENGTH (256 * KIB)

FIXTURE(drain){};

static const char *drain_skip_reason(void)
{
	if (strcmp(getenv("MEMTUG_TEST_DISRUPTIVE") ?: "", "1") != 0)
		return "drains the module, which needs MEMTUG_TEST_DISRUPTIVE=1";
	return module_skip_reason() ?: access(SWITCH, W_OK) ? "needs to write " SWITCH : NULL;
}

static void set_drain(bool on)
{
	int fd = (int)SYS(open(SWITCH, O_WRONLY));

	SYS(write(fd, on ? "1" : "0", 1));
	close(fd);
}

/* The kernel lets go of a closed descriptor a little later. */
static void unload_module(void)
{
	IDLE_UNTIL(!syscall(SYS_delete_module, "memtug", O_NONBLOCK));
}

static void load_module(void)
{
	int fd = (int)SYS(open(getenv("MEMTUG_TEST_MODULE") ?: "", O_RDONLY));

	SYS(syscall(SYS_finit_module, fd, "", 0));
	close(fd);
}

FIXTURE_SETUP(drain)
{
	test_begin();
	SKIP_IF(drain_skip_reason());
}

/* In the parent, so that the switch goes back even if the test crashes. */
FIXTURE_TEARDOWN_PARENT(drain)
{
	if (access(SWITCH, F_OK))
		load_module();
	set_drain(false);
}

static void expect_drained(struct node *node, struct target *target)
{
	struct memtug_remote *remote = target_open(node, target);

	target_exercise(node, remote, target);
	CHECK(memtug_remote_path(remote, MEMTUG_ACCESS_READ) >= MEMTUG_PATH_CMA);
	CHECK(strstr(memtug_remote_obstacle(remote, MEMTUG_ACCESS_READ, MEMTUG_PATH_DEVICE),
		     "drain"));
	memtug_remote_close(remote);
}

/* Both nodes are local, so this process's descriptors and mappings are all that they hold. */
static bool holds_module(void)
{
	return module_count("descriptors") || file_mentions("/proc/self/maps", "/dev/memtug");
}

TEST_F(drain, a_job_that_starts_meanwhile_takes_other_paths_and_the_module_later)
{
	struct memtug_module_info info = { .size = sizeof(info) };
	struct node *a, *b;

	set_drain(true);
	EXPECT_EQ(-ESHUTDOWN, memtug_module_query(&info));
	a = node_open(SETTINGS);
	b = node_open(SETTINGS);
	expect_drained(a, target_create(b, FROM_MALLOC, LENGTH, READ_WRITE));
	node_deliver(a, b, LENGTH);
	EXPECT_FALSE(holds_module());

	set_drain(false);
	WAIT_UNTIL(module_count("descriptors") == 2);
	EXPECT_EQ(MEMTUG_PATH_MAPPED,
		  node_exercise(a, target_create(b, FROM_MALLOC, LENGTH, READ_WRITE)));
	test_end();
}

TEST_F(drain, a_running_job_loses_nothing_and_lets_go_when_its_regions_end)
{
	struct node *a = node_open(SETTINGS " async_threshold=1K"), *b = node_open(SETTINGS);
	struct node *c = node_open(SETTINGS " paths=device,copy async_threshold=1K");
	struct target *old = target_create(b, FROM_MALLOC, LENGTH, READ_WRITE);
	struct memtug_remote *mapped = target_open(a, old), *by_device = target_open(c, old);

	node_deliver(a, b, LENGTH);
	node_deliver(b, a, LENGTH);
	target_exercise(c, by_device, old);
	set_drain(true);
	expect_drained(a, target_create(b, FROM_MALLOC, LENGTH, READ_WRITE));
	for (int64_t end = now_ms() + 1500; now_ms() < end; tick_for(50)) {
		node_deliver(a, b, LENGTH);
		node_deliver(b, a, LENGTH);
		target_exercise(a, mapped, old);
		target_exercise(c, by_device, old);
	}
	EXPECT_TRUE(holds_module());

	memtug_remote_close(mapped);
	target_deregister(old);
	WAIT_UNTIL(!holds_module());
	node_deliver(a, b, LENGTH);
	EXPECT_EQ(-ESTALE, target_get(by_device, old, 0, LENGTH));
	test_end();
}

static const char *reload_skip_reason(void)
{
	return getenv("MEMTUG_TEST_MODULE") ? NULL :
					      "needs the module's file in MEMTUG_TEST_MODULE";
}

TEST_F(drain, a_module_that_is_loaded_late_serves_the_very_next_region)
{
	struct node *a, *b;

	SKIP_IF(reload_skip_reason());
	unload_module();
	a = node_open(SETTINGS);
	b = node_open(SETTINGS);
	EXPECT_LE(MEMTUG_PATH_CMA,
		  node_exercise(a, target_create(b, FROM_MALLOC, LENGTH, READ_WRITE)));
	load_module();
	EXPECT_EQ(MEMTUG_PATH_MAPPED,
		  node_exercise(a, target_create(b, FROM_MALLOC, LENGTH, READ_WRITE)));
	test_end();
}

TEST_F(drain, messages_take_up_a_late_module_and_then_its_successor)
{
	struct node *a, *b;

	SKIP_IF(reload_skip_reason());
	unload_module();
	a = node_open(SETTINGS " paths=device,copy");
	b = node_open(SETTINGS " paths=device,copy");
	for (int round = 0; round < 2; round++) {
		EXPECT_EQ(MEMTUG_PATH_COPY, node_tell(a, b, LENGTH, FROM_MALLOC));
		load_module();
		WAIT_UNTIL(module_count("descriptors") == 2);
		EXPECT_EQ(MEMTUG_PATH_DEVICE, node_tell(a, b, LENGTH, FROM_MALLOC));
		set_drain(true);
		WAIT_UNTIL(!holds_module());
		unload_module();
	}
	test_end();
}

TEST_HARNESS_MAIN
