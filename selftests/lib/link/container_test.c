// SPDX-License-Identifier: GPL-2.0
/* Peers in namespaces of their own, as containers have them. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "harness.h"

#define LENGTH (300 * KIB)
#define ALL_NAMESPACES (CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS | CLONE_NEWUTS)

/* Every process has its own copy at one address, so a copy with the wrong process would succeed. */
static unsigned char bait[LENGTH];

FIXTURE(container)
{
	const char *settings;
};

FIXTURE_SETUP(container)
{
	test_begin();
	SKIP_IF(namespace_skip_reason(ALL_NAMESPACES));
	self->settings = text("socket_dir=%s single_copy_threshold=64K", temporary_directory());
}

CHECKED_TEARDOWN(container)

/* The child goes on as the node. The parent passes its status on, if its own bait is untouched. */
static void continue_in_child(void)
{
	pid_t child = (pid_t)SYS(fork());
	int status;

	if (!child) {
		SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
		return;
	}
	SYS(waitpid(child, &status, 0));
	CHECK(all_zero(bait, LENGTH));
	_exit(status != 0);
}

static void enter_container(struct node *node, void *pid)
{
	enter_namespaces(ALL_NAMESPACES, false);
	do {
		continue_in_child();
	} while (getpid() < (intptr_t)pid);
	/* The leak checker needs this. A runtime that masks parts of /proc forbids it. */
	if (mount("proc", "/proc", "proc", 0, NULL))
		forgo_heap_check();
}

static struct node *spawn_contained(const char *settings, intptr_t pid)
{
	struct node *node = node_fork();

	node_call(node, enter_container, (void *)pid);
	MUST(node_start(node, settings));
	return node;
}

static void offer_bait(struct node *node, void *arg)
{
	struct target *target = arg;

	memcpy(bait, target->model, LENGTH);
	MUST(memtug_region_register(node->endpoint, bait, LENGTH, READ_WRITE, &target->region));
	target->key = key_of(target->region);
}

static void take_bait(struct node *node, void *arg)
{
	struct target *target = arg;
	struct memtug_remote *remote = target_open(node, target);

	MUST(target_get(remote, target, 0, LENGTH));
	MUST(target_put(remote, target, 0, LENGTH));
	MUST(flush(peer_of(node, target->owner)));
	CHECK(all_zero(bait, LENGTH));
	CHECK(memtug_remote_obstacle(remote, MEMTUG_ACCESS_WRITE, MEMTUG_PATH_CMA));
	CHECK_EQ(module_skip_reason() ? MEMTUG_PATH_COPY : MEMTUG_PATH_MAPPED,
		 memtug_remote_path(remote, MEMTUG_ACCESS_WRITE));
}

static void check_bait(struct node *node, void *arg)
{
	const struct target *target = arg;

	CHECK(same(target->model, bait, LENGTH));
}

static void expect_mapped(struct node *node, struct target *target)
{
	CHECK_EQ(MEMTUG_PATH_MAPPED, node_exercise(node, target));
}

static void work_together(struct node *node, struct node *owner)
{
	struct target *target = shared(sizeof(*target));

	*target = (struct target){ .owner = owner, .model = shared(LENGTH) };
	memcpy(target->model, noise(99), LENGTH);
	node_call(owner, offer_bait, target);
	node_call(node, take_bait, target);
	node_call(owner, check_bait, target);

	/* Both allocate alike, so that their descriptors have equal numbers too. */
	target_create(node, FROM_ALLOCATOR, LENGTH, READ_WRITE);
	expect_mapped(node, target_create(owner, FROM_ALLOCATOR, LENGTH, READ_WRITE));
	node_deliver(node, owner, MIB);
	node_deliver(owner, node, MIB);
	node_tell(node, owner, 2 * MIB, FROM_MALLOC);
	node_tell(owner, node, 2 * MIB, FROM_ALLOCATOR);
}

TEST_F(container, peers_with_equal_pids_connect_through_a_shared_directory)
{
	work_together(spawn_contained(self->settings, 1), spawn_contained(self->settings, 1));
}

TEST_F(container, a_third_process_with_the_peers_pid_is_never_touched)
{
	work_together(spawn_contained(self->settings, 2), spawn_contained(self->settings, 1));
}

TEST_F(container, the_host_and_a_container_reach_each_other)
{
	struct node *inside = spawn_contained(self->settings, 1), *host = node_open(self->settings);

	node_exercise(host, target_create(inside, FROM_MALLOC, LENGTH, READ_WRITE));
	work_together(inside, host);
	node_kill(inside);
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(host, inside)));
}

TEST_F(container, an_abstract_socket_in_another_network_namespace_is_explained)
{
	struct node *inside = spawn_contained("", 1);

	EXPECT_EQ(-ECONNREFUSED, node_refusal(node_open(""), inside));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "socket_dir"));
}

static void enter_unmapped(struct node *node, void *arg)
{
	enter_namespaces(0, true);
}

TEST_F(container, users_that_all_read_as_nobody_are_not_taken_for_one)
{
	struct node *nodes[2];

	SKIP_IF(users_skip_reason());
	for (int i = 0; i < 2; i++) {
		nodes[i] = node_fork();
		node_become(nodes[i], i ? SECOND_USER : FIRST_USER);
		node_call(nodes[i], enter_unmapped, NULL);
		ASSERT_EQ(0, node_start(nodes[i], ""));
	}
	EXPECT_EQ(-EACCES, node_refusal(nodes[0], nodes[1]));
	EXPECT_EQ(0, nodes[1]->received);
}

/* Cover a directory with an empty one that cannot be written, in this process's view alone. */
static void cover(struct node *node, void *path)
{
	SYS(mount("none", path, "tmpfs", MS_RDONLY, NULL));
}

static void enter_mount_namespace(struct node *node, void *arg)
{
	enter_namespaces(CLONE_NEWNS, false);
}

static void use_everything(struct node *a, struct node *b)
{
	node_send(a, b, 1000, 8);
	node_deliver(a, b, NOISE_MAX);
	node_deliver(b, a, NOISE_MAX);
	for_each_size(size) {
		node_tell(a, b, size, FROM_MALLOC);
		node_tell(b, a, size, FROM_ALLOCATOR);
	}
	expect_mapped(a, target_create(b, FROM_ALLOCATOR, 2 * MIB, READ_WRITE));
	expect_mapped(b, target_create(a, FROM_ALLOCATOR, 2 * MIB, READ_WRITE));
	node_exercise(a, target_create(b, FROM_MALLOC, LENGTH, READ_WRITE));
}

TEST_F(container, neither_dev_shm_nor_tmp_is_needed)
{
	struct node *node = node_fork();

	node_call(node, enter_mount_namespace, NULL);
	node_call(node, cover, (void *)"/dev");
	node_call(node, cover, (void *)"/tmp");
	ASSERT_EQ(0, node_start(node, ""));
	use_everything(node, node_spawn(""));
}

TEST_F(container, proc_is_not_needed)
{
	struct node *node = node_fork(), *other = node_spawn("");

	node_call(node, enter_mount_namespace, NULL);
	node_call(node, cover, (void *)"/proc");
	ASSERT_EQ(0, node_start(node, ""));
	use_everything(node, other);
	node_kill(node);
}

TEST_F(container, pidfds_are_not_needed)
{
	struct node *node = node_open(""), *other;

	node_deny(node, SYS_pidfd_open, ENOSYS);
	other = node_spawn("");
	use_everything(node, other);
	node_kill(other);
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(node, other)));
}

TEST_HARNESS_MAIN
