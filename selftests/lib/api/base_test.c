// SPDX-License-Identifier: GPL-2.0
/* The rules that hold for every call: errors, null pointers, sized structs and good manners. */
#include <fcntl.h>
#include <pthread.h>

#include "harness.h"

#define NEWER(type)            \
	struct {               \
		type known;    \
		uint64_t more; \
	}

PLAIN_FIXTURE(base)

TEST_F(base, version_matches_the_header)
{
	EXPECT_STREQ(text("%d.%d.%d", MEMTUG_VERSION_MAJOR, MEMTUG_VERSION_MINOR,
			  MEMTUG_VERSION_PATCH),
		     memtug_version());
}

TEST_F(base, paths_have_the_names_that_the_setting_reads)
{
	EXPECT_STREQ("mapped", memtug_path_name(MEMTUG_PATH_MAPPED));
	EXPECT_STREQ("device", memtug_path_name(MEMTUG_PATH_DEVICE));
	EXPECT_STREQ("cma", memtug_path_name(MEMTUG_PATH_CMA));
	EXPECT_STREQ("copy", memtug_path_name(MEMTUG_PATH_COPY));
	EXPECT_NULL(memtug_path_name(MEMTUG_PATH_COPY + 1));
	EXPECT_NULL(memtug_path_name(-1));
}

TEST_F(base, module_query_agrees_with_the_device)
{
	struct memtug_module_info info = { .size = sizeof(info) };
	int fd = open("/dev/memtug", O_RDWR);

	if (fd < 0) {
		int expected = errno == ENOENT ? -ENODEV : -errno;

		EXPECT_EQ(expected, memtug_module_query(&info));
		EXPECT_STRNE("", memtug_last_error());
		return;
	}
	close(fd);
	ASSERT_EQ(0, memtug_module_query(&info));
	EXPECT_TRUE(info.abi_version && info.features && info.max_regions && info.max_mappings);
	info.size = 0;
	EXPECT_EQ(-EINVAL, memtug_module_query(&info));
	EXPECT_EQ(-EINVAL, memtug_module_query(NULL));
}

static void *fail_in_thread(void *unused)
{
	CHECK_EQ(-EINVAL, memtug_endpoint_open(NULL, NULL));
	return (void *)text("%s", memtug_last_error());
}

TEST_F(base, last_error_is_one_line_for_each_thread)
{
	struct node *node = node_open("");
	const char *mine;
	pthread_t thread;
	void *theirs;
	char byte;

	ASSERT_EQ(-ENOBUFS, memtug_endpoint_address(node->endpoint, &byte, 1));
	mine = text("%s", memtug_last_error());
	EXPECT_TRUE(*mine && !strchr(mine, '\n'));
	ASSERT_EQ(0, pthread_create(&thread, NULL, fail_in_thread, NULL));
	ASSERT_EQ(0, pthread_join(thread, &theirs));
	EXPECT_STRNE(mine, theirs);
	EXPECT_STREQ(mine, memtug_last_error());
}

TEST_F(base, routine_results_leave_the_last_error)
{
	struct node *a = node_open("max_requests=16"), *b = node_open("");
	struct memtug_peer *peer = connected(a, b);
	struct memtug_request *request;
	const char *before;
	int result;

	ASSERT_EQ(-EINVAL, memtug_endpoint_open(NULL, NULL));
	before = text("%s", memtug_last_error());
	stream_fill(peer, 100);
	ASSERT_EQ(0, stream_post(peer, 100, NULL, &request));
	EXPECT_EQ(-EINPROGRESS, memtug_request_status(request));
	EXPECT_EQ(-ETIMEDOUT, memtug_request_wait(request, 1));
	EXPECT_EQ(-ETIMEDOUT, memtug_peer_flush(peer, 1));
	do {
		result = stream_post(peer, 100, NULL, NULL);
	} while (!result);
	EXPECT_EQ(-EAGAIN, result);
	EXPECT_STREQ(before, memtug_last_error());
	memtug_request_free(request);
}

TEST_F(base, null_handles_are_refused)
{
	struct memtug_setting_info setting = { .size = sizeof(setting) };
	struct memtug_peer_info info = { .size = sizeof(info) };
	struct memtug_counter *counter;
	struct memtug_region *region;
	struct memtug_remote *remote;
	struct memtug_piece piece = {};
	struct memtug_peer *peer;
	char bytes[256] = {};
	void *pointer;

	EXPECT_EQ(-EINVAL, memtug_endpoint_address(NULL, bytes, sizeof(bytes)));
	EXPECT_EQ(-EINVAL, memtug_endpoint_progress(NULL));
	EXPECT_EQ(-EINVAL, memtug_endpoint_flush(NULL, 0));
	EXPECT_EQ(-EINVAL, memtug_endpoint_setting(NULL, 0, &setting));
	EXPECT_EQ(-EINVAL, memtug_peer_add(NULL, bytes, sizeof(bytes), &peer));
	EXPECT_EQ(-EINVAL, memtug_peer_connect(NULL, 0));
	EXPECT_EQ(-EINVAL, memtug_peer_status(NULL));
	EXPECT_EQ(-EINVAL, memtug_peer_flush(NULL, 0));
	EXPECT_EQ(-EINVAL, memtug_peer_fence(NULL));
	EXPECT_EQ(-EINVAL, memtug_peer_query(NULL, &info));
	EXPECT_EQ(-EINVAL, memtug_am_set_handler(NULL, 0, stream_receive, NULL));
	EXPECT_EQ(-EINVAL, memtug_am_send(NULL, 0, bytes, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_am_try_send(NULL, 0, bytes, 1));
	EXPECT_EQ(-EINVAL, memtug_am_reserve(NULL, 1, &pointer));
	EXPECT_EQ(-EINVAL, memtug_am_commit(NULL, 0, 1));
	EXPECT_EQ(-EINVAL, memtug_request_status(NULL));
	EXPECT_EQ(-EINVAL, memtug_request_wait(NULL, 0));
	EXPECT_EQ(-EINVAL, memtug_counter_create(NULL, &counter));
	EXPECT_EQ(-EINVAL, memtug_counter_read(NULL, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_counter_wait(NULL, 0, 0));
	EXPECT_EQ(-EINVAL, memtug_region_register(NULL, bytes, 1, READ_WRITE, &region));
	EXPECT_EQ(-EINVAL, memtug_region_key(NULL, bytes, sizeof(bytes)));
	EXPECT_EQ(-EINVAL, memtug_memory_alloc(NULL, 1, NULL, &pointer));
	EXPECT_EQ(-EINVAL, memtug_memory_free(NULL, bytes));
	EXPECT_EQ(-EINVAL, memtug_remote_open(NULL, bytes, sizeof(bytes), &remote));
	EXPECT_EQ(-EINVAL, memtug_remote_path(NULL, MEMTUG_ACCESS_READ));
	EXPECT_EQ(-EINVAL, memtug_remote_pointer(NULL, &pointer));
	EXPECT_EQ(-EINVAL, memtug_remote_check(NULL));
	EXPECT_EQ(-EINVAL, memtug_remote_test(NULL));
	EXPECT_EQ(-EINVAL, memtug_get(NULL, 0, bytes, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_put(NULL, 0, bytes, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_get_vector(NULL, &piece, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_put_vector(NULL, &piece, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_get_strided(NULL, &piece, NULL, 0, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_put_strided(NULL, &piece, NULL, 0, NULL, NULL));
}

TEST_F(base, null_handles_are_harmless_where_no_error_can_be_returned)
{
	EXPECT_EQ(0, memtug_endpoint_close(NULL));
	EXPECT_EQ(0, memtug_peer_remove(NULL));
	memtug_request_free(NULL);
	memtug_counter_destroy(NULL);
	memtug_region_deregister(NULL);
	memtug_remote_close(NULL);
	memtug_am_abort(NULL);
	memtug_peer_set_context(NULL, self);
	EXPECT_NULL(memtug_peer_context(NULL));
	EXPECT_FALSE(memtug_endpoint_eager_limit(NULL));
	EXPECT_FALSE(memtug_remote_length(NULL));
	memtug_remote_obstacle(NULL, MEMTUG_ACCESS_READ, MEMTUG_PATH_COPY);
}

TEST_F(base, null_results_and_null_data_are_refused)
{
	struct node *node = node_open("");
	struct target *target = target_create(node, FROM_ALLOCATOR, 100, READ_WRITE);
	struct memtug_remote *remote = target_open(node, target);
	struct memtug_endpoint *endpoint = node->endpoint;
	struct memtug_peer *peer = peer_of(node, node);
	struct memtug_region *region;

	EXPECT_EQ(-EINVAL, memtug_endpoint_setting(endpoint, 0, NULL));
	EXPECT_EQ(-EINVAL, memtug_peer_add(endpoint, node->address.bytes, 256, NULL));
	EXPECT_EQ(-EINVAL, memtug_peer_query(peer, NULL));
	EXPECT_EQ(-EINVAL, memtug_am_reserve(peer, 1, NULL));
	EXPECT_EQ(-EINVAL, memtug_counter_create(endpoint, NULL));
	EXPECT_EQ(-EINVAL, memtug_region_register(endpoint, target->bytes, 1, READ_WRITE, NULL));
	EXPECT_EQ(-EINVAL, memtug_memory_alloc(endpoint, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, memtug_remote_open(peer, target->key.bytes, 256, NULL));
	EXPECT_EQ(-EINVAL, memtug_remote_pointer(remote, NULL));

	EXPECT_EQ(-EFAULT, memtug_endpoint_address(endpoint, NULL, 256));
	EXPECT_EQ(-EFAULT, memtug_region_key(target->region, NULL, 256));
	EXPECT_EQ(-EFAULT, memtug_am_send(peer, STREAM_ID, NULL, 1, NULL, NULL));
	EXPECT_EQ(-EFAULT, memtug_am_try_send(peer, STREAM_ID, NULL, 1));
	EXPECT_EQ(-EFAULT, memtug_region_register(endpoint, NULL, 1, READ_WRITE, &region));
	EXPECT_EQ(-EFAULT, memtug_remote_open(peer, NULL, 256, &remote));
	EXPECT_EQ(-EFAULT, memtug_peer_add(endpoint, NULL, 256, &peer));
}

TEST_F(base, options_may_come_from_a_newer_header)
{
	NEWER(struct memtug_options) options = { .known.size = sizeof(options) };
	struct memtug_endpoint *endpoint;

	ASSERT_EQ(0, memtug_endpoint_open(&options.known, &endpoint));
	EXPECT_EQ(0, memtug_endpoint_close(endpoint));
	options.more = 1;
	EXPECT_EQ(-E2BIG, memtug_endpoint_open(&options.known, &endpoint));
	options.known = (struct memtug_options){ .size = sizeof(options.known), .flags = 1u << 31 };
	EXPECT_EQ(-EINVAL, memtug_endpoint_open(&options.known, &endpoint));
	options.known = (struct memtug_options){};
	EXPECT_EQ(-EINVAL, memtug_endpoint_open(&options.known, &endpoint));
}

TEST_F(base, an_op_may_come_from_a_newer_header)
{
	NEWER(struct memtug_op) op = { .known.size = sizeof(op) };
	struct node *node = node_open("");
	struct target *target = target_create(node, FROM_MALLOC, 100, READ_WRITE);
	struct memtug_remote *remote = target_open(node, target);
	struct memtug_peer *peer = peer_of(node, node);

	EXPECT_EQ(0, stream_post(peer, 8, &op.known, NULL));
	op.more = 1;
	EXPECT_EQ(-E2BIG, stream_post(peer, 8, &op.known, NULL));
	EXPECT_EQ(-E2BIG, memtug_put(remote, 0, noise(0), 8, &op.known, NULL));
	op.known = (struct memtug_op){ .size = sizeof(op.known), .flags = 1u << 31 };
	EXPECT_EQ(-EINVAL, stream_post(peer, 8, &op.known, NULL));
	EXPECT_EQ(-EINVAL, memtug_put(remote, 0, noise(0), 8, &op.known, NULL));
	op.known = (struct memtug_op){};
	EXPECT_EQ(-EINVAL, stream_post(peer, 8, &op.known, NULL));
	EXPECT_EQ(-EINVAL, memtug_put(remote, 0, noise(0), 8, &op.known, NULL));
	node_deliver(node, node, 8);
	EXPECT_EQ(2, node->received);
	EXPECT_TRUE(target_intact(target));
}

TEST_F(base, a_newer_result_struct_gets_zeroes_where_the_library_knows_nothing)
{
	NEWER(struct memtug_peer_info) info = { .known.size = sizeof(info), .more = 1 };
	struct node *node = node_open("");
	struct memtug_peer *peer = connected(node, node);

	ASSERT_EQ(0, memtug_peer_query(peer, &info.known));
	EXPECT_EQ(sizeof(info), info.known.size);
	EXPECT_TRUE(info.known.flags & MEMTUG_PEER_CONNECTED);
	EXPECT_EQ(0, info.more);
	info.known.size = 0;
	EXPECT_EQ(-EINVAL, memtug_peer_query(peer, &info.known));
}

/* Connect, copy, and send to a peer that has died: the classic source of SIGPIPE and complaints. */
static void have_a_bad_day(void)
{
	struct node *owner = node_spawn(""), *node = node_local();
	struct target *target = target_create(owner, FROM_MALLOC, 64 * KIB, READ_WRITE);
	const char *const settings[] = { "log_level=debug", "no_such_setting=1", NULL };
	struct memtug_options options = { .size = sizeof(options), .settings = settings };
	struct memtug_peer *peer;

	MUST(memtug_endpoint_open(&options, &node->endpoint));
	peer = connected(node, owner);
	target_exercise(node, target_open(node, target), target);
	node_kill(owner);
	for (int i = 0; i < 100; i++)
		stream_post(peer, 20 * KIB, NULL, NULL);
	CHECK_EQ(-ECONNRESET, failure_of(peer));
}

TEST_F(base, the_library_prints_nothing_and_takes_no_signal_or_thread)
{
	int capture = memfd_create("output", 0), out = dup(1), err = dup(2);
	struct sigaction before[NSIG] = {}, after;

	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &before[number]);
	ASSERT_TRUE(dup2(capture, 1) == 1 && dup2(capture, 2) == 2);
	have_a_bad_day();
	fflush(NULL);
	ASSERT_TRUE(dup2(out, 1) == 1 && dup2(err, 2) == 2);

	EXPECT_EQ(0, lseek(capture, 0, SEEK_END));
	EXPECT_EQ(1, process_status("Threads"));
	for (int number = 1; number < NSIG; number++)
		CHECK(sigaction(number, NULL, &after) ||
		      after.sa_handler == before[number].sa_handler);
	close(capture);
	close(out);
	close(err);
}

TEST_HARNESS_MAIN
