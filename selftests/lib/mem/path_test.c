// SPDX-License-Identifier: GPL-2.0
/* How a path is chosen, forced, explained, and given up for the next. */
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "harness.h"

#define LENGTH (300 * KIB)
#define GET MEMTUG_ACCESS_READ
#define PUT MEMTUG_ACCESS_WRITE

PLAIN_FIXTURE(path)

static struct target *spawn_target(enum memory memory)
{
	return target_create(node_spawn(""), memory, LENGTH, READ_WRITE);
}

/* Move data both ways, and return the remote. */
static struct memtug_remote *exercised(struct node *node, struct target *target)
{
	struct memtug_remote *remote = target_open(node, target);

	connected(node, target->owner);
	target_exercise(node, remote, target);
	return remote;
}

static bool blames(struct memtug_remote *remote, unsigned int access, int path, const char *word)
{
	const char *why = memtug_remote_obstacle(remote, access, path);

	if (why && !strchr(why, '\n') && strstr(why, word))
		return true;
	fprintf(stderr, "# the obstacle of %s is: %s\n", memtug_path_name(path), why ?: "none");
	return false;
}

TEST_F(path, the_best_is_taken_and_each_better_one_is_explained)
{
	int best = cma_skip_reason() ? MEMTUG_PATH_COPY : MEMTUG_PATH_CMA;
	struct node *node = node_open("");
	struct memtug_remote *remote = exercised(node, spawn_target(FROM_MALLOC));

	best = module_skip_reason() ? best : MEMTUG_PATH_MAPPED;
	EXPECT_EQ(best, memtug_remote_path(remote, GET));
	EXPECT_EQ(best, memtug_remote_path(remote, PUT));
	for (int path = 0; path < best; path++)
		CHECK(blames(remote, GET, path, path < MEMTUG_PATH_CMA ? "module" : ""));
	EXPECT_NULL(memtug_remote_obstacle(remote, GET, best));
	EXPECT_NULL(memtug_remote_obstacle(remote, PUT, MEMTUG_PATH_COPY));

	remote = exercised(node, spawn_target(FROM_ALLOCATOR));
	EXPECT_EQ(MEMTUG_PATH_MAPPED, memtug_remote_path(remote, GET));
}

TEST_F(path, the_setting_gives_the_order_and_leaves_others_out)
{
	struct target *target = spawn_target(FROM_ALLOCATOR);
	struct memtug_remote *remote = exercised(node_open("paths=copy,mapped"), target);
	void *pointer;

	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, GET));
	EXPECT_TRUE(blames(remote, GET, MEMTUG_PATH_CMA, "paths"));
	EXPECT_EQ(0, memtug_remote_pointer(remote, &pointer));

	remote = exercised(node_open("paths=copy"), target);
	EXPECT_EQ(-EOPNOTSUPP, memtug_remote_pointer(remote, &pointer));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "paths"));
}

TEST_F(path, allocator_memory_can_be_reached_by_cma)
{
	struct target *target = spawn_target(FROM_ALLOCATOR);

	SKIP_IF(cma_skip_reason());
	EXPECT_EQ(MEMTUG_PATH_CMA, node_exercise(node_open("paths=cma"), target));
}

TEST_F(path, allocator_memory_can_be_reached_by_the_device)
{
	struct target *target = spawn_target(FROM_ALLOCATOR);

	SKIP_IF(module_skip_reason());
	EXPECT_EQ(MEMTUG_PATH_DEVICE, node_exercise(node_open("paths=device"), target));
}

static int try_open(struct node *node, const struct target *target)
{
	struct memtug_remote *remote;

	return memtug_remote_open(peer_of(node, target->owner), target->key.bytes, target->key.size,
				  &remote);
}

TEST_F(path, a_forced_path_that_cannot_work_says_why)
{
	struct node *owner = node_fork();
	struct target *target;

	/* Where the module is loaded, this owner cannot talk to it. */
	node_deny(owner, SYS_ioctl, EPERM);
	ASSERT_EQ(0, node_start(owner, ""));
	target = target_create(owner, FROM_MALLOC, LENGTH, READ_WRITE);
	EXPECT_EQ(-EOPNOTSUPP, try_open(node_open("paths=device"), target));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "module"));
	EXPECT_EQ(-EOPNOTSUPP, try_open(node_open("paths=mapped"), target));
	EXPECT_TRUE(strstr(memtug_last_error(), "allocator") ||
		    strstr(memtug_last_error(), "memtug_memory_alloc"));
	node_deny_cma(node_local());
	EXPECT_EQ(-EOPNOTSUPP, try_open(node_open("paths=cma"), target));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "cma"));
	exercised(node_open(""), target);
}

static void exercise_with_owner_paused(enum memory memory, const char *settings)
{
	struct target *target = spawn_target(memory);
	struct node *node = node_open(settings);

	node_pause(target->owner);
	target_exercise(node, target_open(node, target), target);
}

TEST_F(path, mapped_needs_no_progress_by_the_owner_ever)
{
	exercise_with_owner_paused(FROM_ALLOCATOR, "paths=mapped");
}

TEST_F(path, device_needs_no_progress_by_the_owner_ever)
{
	SKIP_IF(module_skip_reason());
	exercise_with_owner_paused(FROM_MALLOC, "paths=device");
}

TEST_F(path, cma_needs_no_progress_by_the_owner_ever)
{
	SKIP_IF(cma_skip_reason());
	exercise_with_owner_paused(FROM_MALLOC, "paths=cma");
}

TEST_F(path, cma_denied_before_start_up_is_passed_over)
{
	struct target *target = spawn_target(FROM_MALLOC);
	struct memtug_remote *remote;

	node_deny_cma(node_local());
	remote = target_open(node_open("paths=cma,copy"), target);
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, GET));
	EXPECT_TRUE(blames(remote, GET, MEMTUG_PATH_CMA, "seccomp"));
	EXPECT_EQ(0, target_get(remote, target, 0, LENGTH));
}

TEST_F(path, cma_denied_after_start_up_is_given_up_for_that_direction)
{
	struct target *target = spawn_target(FROM_MALLOC);
	struct node *node = node_open("paths=cma,copy log_level=info");
	struct memtug_remote *remote = exercised(node, target);
	unsigned int logged = node->logged[MEMTUG_LOG_INFO];

	SKIP_IF(cma_skip_reason());
	ASSERT_EQ(MEMTUG_PATH_CMA, memtug_remote_path(remote, PUT));
	node_deny(node, SYS_process_vm_writev, ENOSYS);
	target_exercise(node, remote, target);
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, PUT));
	EXPECT_TRUE(blames(remote, PUT, MEMTUG_PATH_CMA, "seccomp"));
	EXPECT_EQ(MEMTUG_PATH_CMA, memtug_remote_path(remote, GET));
	EXPECT_EQ(logged + 1, node->logged[MEMTUG_LOG_INFO]);

	node_deny(node, SYS_process_vm_readv, EPERM);
	target_exercise(node, remote, target);
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, GET));
}

TEST_F(path, a_forced_path_that_fails_later_is_an_error_and_the_peer_lives)
{
	struct target *target = spawn_target(FROM_MALLOC);
	struct node *node = node_open("paths=cma");
	struct memtug_remote *remote;

	SKIP_IF(cma_skip_reason());
	remote = exercised(node, target);
	node_deny_cma(node);
	EXPECT_EQ(-EOPNOTSUPP, target_get(remote, target, 0, LENGTH));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "seccomp"));
	EXPECT_EQ(-EOPNOTSUPP, target_put(remote, target, 0, LENGTH));
	EXPECT_EQ(-EOPNOTSUPP, memtug_remote_path(remote, GET));
	node_deliver(node, target->owner, 8);
	EXPECT_TRUE(target_intact(target));
}

TEST_F(path, the_device_denied_after_start_up_is_given_up)
{
	struct target *target = spawn_target(FROM_MALLOC);
	struct node *node = node_open("paths=device,copy");
	struct memtug_remote *remote = exercised(node, target);

	SKIP_IF(module_skip_reason());
	ASSERT_EQ(MEMTUG_PATH_DEVICE, memtug_remote_path(remote, GET));
	node_deny(node, SYS_ioctl, EPERM);
	node_deny(node, SYS_io_uring_enter, EPERM);
	target_exercise(node, remote, target);
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(remote, GET));
	EXPECT_TRUE(blames(remote, PUT, MEMTUG_PATH_DEVICE, strerror(EPERM)));
}

TEST_F(path, long_messages_arrive_when_cma_is_denied_before_or_after_start_up)
{
	static const char settings[] = "paths=cma,copy single_copy_threshold=64K";
	struct node *sender = node_spawn(settings), *late = node_spawn(settings);
	struct node *early = node_fork(), *forced = node_fork();

	node_deny_cma(early);
	ASSERT_EQ(0, node_start(early, settings));
	node_deliver(sender, early, MIB);
	node_deliver(sender, late, MIB);
	node_deny_cma(late);
	node_deliver(sender, late, MIB);
	node_deliver(sender, late, MIB);
	node_deny_cma(forced);
	ASSERT_EQ(0, node_start(forced, "paths=cma"));
	node_deliver(sender, forced, MIB);
	node_flush(sender);
}

static void hide(struct node *node, void *arg)
{
	SYS(prctl(PR_SET_DUMPABLE, 0));
}

TEST_F(path, one_peer_of_three_that_cma_cannot_reach_falls_back_alone)
{
	struct node *node = node_open("paths=cma,copy"), *owners[3];
	struct memtug_remote *remotes[3];
	struct target *targets[3];

	drop_capabilities();
	SKIP_IF(cma_skip_reason());
	for (int i = 0; i < 3; i++) {
		owners[i] = node_spawn("paths=cma,copy");
		targets[i] = target_create(owners[i], FROM_MALLOC, LENGTH, READ_WRITE);
		remotes[i] = exercised(node, targets[i]);
	}
	node_call(owners[1], hide, NULL);
	for (int i = 0; i < 3; i++) {
		target_exercise(node, remotes[i], targets[i]);
		EXPECT_EQ(i == 1 ? MEMTUG_PATH_COPY : MEMTUG_PATH_CMA,
			  memtug_remote_path(remotes[i], GET));
	}
	EXPECT_EQ(MEMTUG_PATH_CMA,
		  node_exercise(owners[1], target_create(node, FROM_MALLOC, LENGTH, READ_WRITE)));
}

/* Without ptrace rights the owner's descriptors cannot be opened through /proc. */
static struct target *hidden_target(void)
{
	struct node *owner;

	drop_capabilities();
	owner = node_fork();
	node_deny(owner, SYS_ioctl, EPERM);
	node_call(owner, hide, NULL);
	MUST(node_start(owner, ""));
	return target_create(owner, FROM_ALLOCATOR, LENGTH, READ_WRITE);
}

TEST_F(path, allocator_memory_is_handed_over_where_proc_does_not_show_it)
{
	struct target *target = hidden_target();
	struct node *node = node_open("");
	struct memtug_remote *remote, *closed;
	unsigned char *buffer = scratch(LENGTH);
	void *pointer;

	node_pause(target->owner);
	remote = target_open(node, target);
	closed = target_open(node, target);
	EXPECT_EQ(-EAGAIN, memtug_remote_pointer(remote, &pointer));
	ASSERT_EQ(0, memtug_get(closed, 0, buffer, LENGTH, NULL, NULL));
	memtug_remote_close(closed);
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(peer_of(node, target->owner), 20));
	target->owner->paused = false;
	ASSERT_EQ(0, flush(peer_of(node, target->owner)));
	EXPECT_TRUE(same(target->model, buffer, LENGTH));

	WAIT_UNTIL(!memtug_remote_pointer(remote, &pointer));
	EXPECT_EQ(MEMTUG_PATH_MAPPED, memtug_remote_path(remote, GET));
	node_pause(target->owner);
	target_exercise(node, remote, target);
}

TEST_F(path, a_get_that_waits_for_the_handover_ends_if_the_region_or_its_owner_goes)
{
	for (int killed = 0; killed < 2; killed++) {
		struct target *target = hidden_target();
		struct node *node = node_open("paths=mapped");
		struct memtug_request *request;

		connected(node, target->owner);
		node_pause(target->owner);
		MUST(memtug_get(target_open(node, target), 0, scratch(8), 8, NULL, &request));
		if (killed)
			node_kill(target->owner);
		else
			target_deregister(target);
		target->owner->paused = false;
		EXPECT_EQ(killed ? -ECONNRESET : -ESTALE, finish(request));
	}
}

TEST_F(path, a_put_on_its_way_by_copy_does_not_land_in_the_regions_successor)
{
	struct node *node = node_open("paths=copy"), *owner = node_open("");
	struct target *old = target_create(owner, FROM_MALLOC, LENGTH, READ_WRITE), *successor;
	struct memtug_peer *peer = connected(node, owner);

	ASSERT_EQ(0, memtug_put(target_open(node, old), 0, noise(1), 100, NULL, NULL));
	target_deregister(old);
	successor = target_create(owner, FROM_MALLOC, LENGTH, READ_WRITE);
	EXPECT_EQ(-ESTALE, flush(peer));
	EXPECT_TRUE(target_intact(old) && target_intact(successor));
}

struct blind {
	struct target *target;
	struct memtug_remote *remotes[2];
};

static void open_twice(struct node *node, void *arg)
{
	struct blind *blind = arg;

	for (int i = 0; i < 2; i++) {
		blind->remotes[i] = target_open(node, blind->target);
		MUST(target_put(blind->remotes[i], blind->target, 0, 8));
	}
}

static void expect_stale(struct node *node, void *arg)
{
	struct blind *blind = arg;

	CHECK_EQ(-ESTALE, target_get(blind->remotes[0], blind->target, 0, LENGTH));
	CHECK_EQ(-ESTALE, target_put(blind->remotes[1], blind->target, 0, LENGTH));
}

/* With no /proc and an owner that makes no progress, cma is all that the initiator has. */
TEST_F(path, cma_alone_finds_that_a_region_was_withdrawn)
{
	struct blind *blind = shared(sizeof(*blind));
	struct node *node;

	SKIP_IF(cma_skip_reason());
	blind->target = spawn_target(FROM_MALLOC);
	node_pause(blind->target->owner);
	node = node_spawn("paths=cma");
	node_deny(node, SYS_openat, ENOENT);
	node_call(node, open_twice, blind);
	target_deregister(blind->target);
	node_call(node, expect_stale, blind);
	EXPECT_TRUE(target_intact(blind->target));
	node_kill(node);
}

FIXTURE(kernel)
{
	struct ends ends;
	struct target *target;
	struct memtug_remote *remote;
};

FIXTURE_VARIANT(kernel)
{
	struct route route;
};

ROUTE_VARIANT(kernel, device, MEMTUG_PATH_DEVICE, FROM_MALLOC, ROUTE_PLAIN);
ROUTE_VARIANT(kernel, cma, MEMTUG_PATH_CMA, FROM_MALLOC, ROUTE_PLAIN);

FIXTURE_SETUP(kernel)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	self->target = spawn_target(FROM_MALLOC);
	self->ends.route = variant->route;
	self->ends.initiator =
		node_open(text("paths=%s,copy", memtug_path_name(variant->route.path)));
	self->ends.peer = connected(self->ends.initiator, self->target->owner);
	self->remote = ends_reach(&self->ends, self->target);
}

CHECKED_TEARDOWN(kernel)

TEST_F(kernel, a_bad_local_address_is_an_error_that_costs_no_path)
{
	size_t page = page_size();
	unsigned char *pages = map_pages(3 * page, PROT_READ | PROT_WRITE);
	struct memtug_peer *peer = self->ends.peer;
	struct memtug_remote *remote = self->remote;

	SYS(mprotect(pages + page, page, PROT_NONE));
	EXPECT_EQ(-EFAULT, memtug_get(remote, 0, pages, 3 * page, NULL, NULL) ?: flush(peer));
	EXPECT_TRUE(all_zero(pages + 2 * page, page));
	EXPECT_EQ(-EFAULT, memtug_get(remote, 0, (void *)noise(0), 8, NULL, NULL) ?: flush(peer));
	EXPECT_EQ(-EFAULT, memtug_put(remote, 0, pages + page, 8, NULL, NULL) ?: flush(peer));
	EXPECT_EQ(-EFAULT, memtug_put(remote, 0, (void *)-65536L, 8, NULL, NULL) ?: flush(peer));
	EXPECT_TRUE(target_intact(self->target));
	target_exercise(self->ends.initiator, remote, self->target);
	EXPECT_EQ((int)variant->route.path, memtug_remote_path(remote, GET));
	EXPECT_EQ((int)variant->route.path, memtug_remote_path(remote, PUT));
}

TEST_HARNESS_MAIN
