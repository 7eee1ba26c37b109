// SPDX-License-Identifier: GPL-2.0
/* Gets and puts that run as io_uring commands, and the ways back to ioctls and other paths. */
#include <pthread.h>
#include <sys/syscall.h>

#include "harness.h"

#define LENGTH (4 * MIB)

static const struct memtug_op marked = { .size = sizeof(marked), .flags = MEMTUG_OP_BACKGROUND };

PLAIN_FIXTURE(hint)

TEST_F(hint, is_ignored_where_it_cannot_be_taken_and_the_reason_can_be_asked)
{
	static const char *const settings[][2] = {
		{ "async_threshold=never", "async_threshold" },
		{ "paths=mapped,cma,copy", "paths" },
	};
	struct target *target = target_create(node_spawn(""), FROM_MALLOC, 999, READ_WRITE);

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		struct node *node = node_open(settings[i][0]);
		unsigned char *buffer = scratch(999);

		ASSERT_EQ(0, memtug_get(target_open(node, target), 0, buffer, 999, &marked, NULL));
		ASSERT_EQ(0, flush(peer_of(node, target->owner)));
		EXPECT_TRUE(same(target->model, buffer, 999));
		EXPECT_NE(NULL, strstr(memtug_endpoint_background_obstacle(node->endpoint),
				       settings[i][1]));
	}
	EXPECT_NE(NULL, memtug_endpoint_background_obstacle(NULL));
}

TEST_F(hint, a_missing_module_is_given_as_the_reason)
{
	SKIP_IF(module_skip_reason() ? NULL : "the module is loaded");
	CHECK(strstr(memtug_endpoint_background_obstacle(node_open("")->endpoint), "module"));
}

FIXTURE(background)
{
	struct node *node;
	struct memtug_peer *peer;
	struct target *target;
	struct memtug_remote *remote;
	unsigned char *buffer;
	struct memtug_request *request;
};

FIXTURE_SETUP(background)
{
	test_begin();
	SKIP_IF(background_skip_reason());
	self->target = target_create(node_spawn(""), FROM_MALLOC, LENGTH, READ_WRITE);
	self->node = node_open("paths=device,copy async_threshold=1M");
	self->peer = connected(self->node, self->target->owner);
	self->remote = target_open(self->node, self->target);
	self->buffer = scratch(LENGTH);
}

CHECKED_TEARDOWN(background)

static void get_marked(FIXTURE_DATA(background) *self, uint64_t length)
{
	MUST(memtug_get(self->remote, 0, self->buffer, length, &marked, &self->request));
}

TEST_F(background, a_long_get_runs_while_the_caller_makes_no_call)
{
	node_pause(self->node);
	node_stop(self->target->owner);
	ASSERT_EQ(0, memtug_get(self->remote, 0, self->buffer, LENGTH, NULL, &self->request));
	/* The worker outlives its work by seconds. */
	WAIT_UNTIL(process_status("Threads") > 1);
	WAIT_UNTIL(!memcmp(self->target->model, self->buffer, LENGTH));
	EXPECT_EQ(0, memtug_request_wait(self->request, MEMTUG_FOREVER));
	memtug_request_free(self->request);
	node_continue(self->target->owner);
}

TEST_F(background, a_program_that_asks_for_none_never_sets_a_ring_up)
{
	struct resources before = resources_count();

	ASSERT_EQ(0, target_get(self->remote, self->target, 0, MIB - 1));
	EXPECT_TRUE(resources_unchanged(&before));
	ASSERT_EQ(0, target_get(self->remote, self->target, 0, MIB));
	EXPECT_EQ(before.descriptors + 1, resources_count().descriptors);
}

TEST_F(background, a_marked_get_starts_at_the_next_progress_call_even_if_mapped)
{
	self->node = node_open("");
	self->remote = target_open(self->node, self->target);
	ASSERT_EQ(MEMTUG_PATH_MAPPED, memtug_remote_path(self->remote, MEMTUG_ACCESS_READ));
	get_marked(self, 100);
	memtug_remote_close(self->remote);
	EXPECT_EQ(-EINPROGRESS, memtug_request_status(self->request));
	EXPECT_TRUE(all_zero(self->buffer, 100));
	EXPECT_EQ(0, finish(self->request));
	EXPECT_TRUE(same(self->target->model, self->buffer, 100));
}

TEST_F(background, more_than_the_ring_holds_all_end)
{
	struct memtug_piece pieces[300];

	for (uint64_t i = 0; i < 1000; i++)
		MUST(memtug_put(self->remote, i * 100, noise(1) + i * 100, 100, &marked, NULL));
	ASSERT_EQ(0, flush(self->peer));
	memcpy(self->target->model, noise(1), 100000);
	EXPECT_TRUE(target_intact(self->target));

	for (size_t count = 253; count <= 257; count++) {
		for (size_t i = 0; i < count; i++)
			pieces[i] = (struct memtug_piece){ self->buffer + i * 10, count + i * 10,
							   10 };
		MUST(memtug_get_vector(self->remote, pieces, count, &marked, NULL));
		memset(pieces, 0xff, sizeof(pieces));
		ASSERT_EQ(0, flush(self->peer));
		EXPECT_TRUE(same(self->target->model + count, self->buffer, count * 10));
	}
}

TEST_F(background, errors_end_the_one_operation_and_keep_the_ring)
{
	void *hole = map_pages(LENGTH, PROT_NONE);

	for (uint64_t length = 8; length <= LENGTH; length *= LENGTH / 8) {
		MUST(memtug_get(self->remote, 0, hole, length, &marked, NULL));
		get_marked(self, length);
		EXPECT_EQ(-EFAULT, flush(self->peer));
		EXPECT_EQ(0, finish(self->request));
	}
	get_marked(self, LENGTH);
	node_pause(self->node);
	target_deregister(self->target);
	self->node->paused = false;
	EXPECT_EQ(-ESTALE, finish(self->request));
	EXPECT_NULL(memtug_endpoint_background_obstacle(self->node->endpoint));
}

static void put_fence_get(FIXTURE_DATA(background) *self, uint64_t seed)
{
	MUST(memtug_put(self->remote, 0, noise(seed), LENGTH, &marked, NULL));
	MUST(memtug_peer_fence(self->peer));
	MUST(memtug_get(self->remote, LENGTH - 8, self->buffer, 8, NULL, NULL));
}

static void expect_in_order(FIXTURE_DATA(background) *self, uint64_t seed)
{
	MUST(flush(self->peer));
	CHECK(same(noise(seed) + LENGTH - 8, self->buffer, 8));
	memcpy(self->target->model, noise(seed), LENGTH);
	CHECK(target_intact(self->target));
}

TEST_F(background, a_fence_waits_for_it)
{
	put_fence_get(self, 1);
	expect_in_order(self, 1);
}

static void expect_ioctls(FIXTURE_DATA(background) *self)
{
	CHECK(strstr(memtug_endpoint_background_obstacle(self->node->endpoint), "io_uring"));
	node_pause(self->target->owner);
	target_exercise(self->node, self->remote, self->target);
	CHECK_EQ(MEMTUG_PATH_DEVICE, memtug_remote_path(self->remote, MEMTUG_ACCESS_READ));
}

TEST_F(background, io_uring_denied_from_the_start_leaves_ioctls)
{
	node_deny(self->node, SYS_io_uring_setup, EPERM);
	put_fence_get(self, 1);
	expect_in_order(self, 1);
	expect_ioctls(self);
}

TEST_F(background, io_uring_denied_with_copies_running_and_queued_leaves_ioctls)
{
	unsigned char *running = scratch(LENGTH / 2);
	struct target *other = target_create(self->target->owner, FROM_MALLOC, LENGTH / 2,
					     READ_WRITE);

	MUST(memtug_get(target_open(self->node, other), 0, running, LENGTH / 2, NULL, NULL));
	put_fence_get(self, 1);
	node_deny(self->node, SYS_io_uring_enter, EPERM);
	expect_in_order(self, 1);
	EXPECT_TRUE(same(other->model, running, LENGTH / 2));
	expect_ioctls(self);
}

TEST_F(background, a_copy_that_falls_to_the_copy_path_keeps_its_place)
{
	stream_send(self->peer, 2 * MIB);
	put_fence_get(self, 1);
	stream_send(self->peer, 8);
	node_deny(self->node, SYS_io_uring_enter, EPERM);
	node_deny(self->node, SYS_ioctl, EPERM);
	expect_in_order(self, 1);
	EXPECT_EQ(MEMTUG_PATH_COPY, memtug_remote_path(self->remote, MEMTUG_ACCESS_WRITE));
	WAIT_UNTIL(self->target->owner->received == 2);
}

/* Keep workers busy with the buffer, and have one more copy queued. */
static void start_many(FIXTURE_DATA(background) *self)
{
	for (int i = 0; i < 16; i++)
		MUST(memtug_get(self->remote, 0, self->buffer, LENGTH, NULL, NULL));
	get_marked(self, LENGTH);
}

static void expect_buffer_released(FIXTURE_DATA(background) *self)
{
	memset(self->buffer, 0, LENGTH);
	usleep(50000);
	CHECK(all_zero(self->buffer, LENGTH));
}

TEST_F(background, close_returns_only_when_the_kernel_has_let_go_of_the_buffers)
{
	int status;

	start_many(self);
	node_close(self->node);
	expect_buffer_released(self);
	status = finish(self->request);
	EXPECT_TRUE(status == -ECANCELED || !status);
}

TEST_F(background, close_does_so_even_if_it_cannot_cancel)
{
	start_many(self);
	node_deny(self->node, SYS_io_uring_enter, EPERM);
	node_close(self->node);
	expect_buffer_released(self);
	EXPECT_EQ(-ECANCELED, finish(self->request));
}

TEST_F(background, the_owners_death_ends_them_all)
{
	int status;

	start_many(self);
	node_kill(self->target->owner);
	ASSERT_EQ(-ECONNRESET, failure_of(self->peer));
	ASSERT_EQ(0, memtug_peer_remove(self->peer));
	expect_buffer_released(self);
	status = memtug_request_status(self->request);
	EXPECT_TRUE(status == -ECONNRESET || status == -ESTALE);
	memtug_request_free(self->request);
}

static void *start_in_thread(void *self)
{
	start_many(self);
	return NULL;
}

/* The kernel cancels the commands of a thread that exits. */
TEST_F(background, copies_outlive_the_thread_that_started_them)
{
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, start_in_thread, self));
	ASSERT_EQ(0, pthread_join(thread, NULL));
	EXPECT_EQ(0, finish(self->request));
	EXPECT_EQ(0, flush(self->peer));
	EXPECT_TRUE(same(self->target->model, self->buffer, LENGTH));
}

TEST_F(background, a_fork_meanwhile_takes_no_data_from_the_parent)
{
	ASSERT_EQ(0, memtug_get(self->remote, 0, self->buffer, LENGTH, NULL, NULL));
	node_kill(node_fork());
	EXPECT_EQ(0, flush(self->peer));
	EXPECT_TRUE(same(self->target->model, self->buffer, LENGTH));
}

TEST_HARNESS_MAIN
