// SPDX-License-Identifier: GPL-2.0
/* The other tests rely on the support code to notice failures and leaks in their children. */
#include <fcntl.h>

#include "harness.h"

static void behave(struct node *node, void *arg)
{
}

static void fail_a_check(struct node *node, void *arg)
{
	CHECK(arg);
}

static void crash(struct node *node, void *arg)
{
	raise(SIGKILL);
}

static void leak_a_descriptor(struct node *node, void *arg)
{
	SYS(dup(STDERR_FILENO));
}

static void leak_a_mapping(struct node *node, void *arg)
{
	int fd = memfd_create("leaked", 0);

	SYS(mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0));
	close(fd);
}

static void repeat_a_message(struct node *node, void *arg)
{
	struct memtug_peer *peer = peer_of(node, node);

	MUST(memtug_am_send(peer, STREAM_ID, stream_payload(peer, 8), 8, NULL, NULL));
	node_deliver(node, node, 8);
	WAIT_UNTIL(node->received == 2);
}

/* Whether a test passes in which a child, or else the test's own process, does @action. */
static bool passes(node_fn *action, bool in_child)
{
	pid_t pid = (pid_t)SYS(fork());
	int status;

	if (!pid) {
		SYS(dup2(open("/dev/null", O_WRONLY), STDERR_FILENO));
		test_begin();
		node_call(in_child ? node_spawn("") : node_open(""), action, NULL);
		test_end();
		_exit(EXIT_SUCCESS);
	}
	SYS(waitpid(pid, &status, 0));
	return !status;
}

static bool noticed(node_fn *action)
{
	return !passes(action, true) && !passes(action, false);
}

TEST(a_test_with_no_fault_passes)
{
	EXPECT_TRUE(passes(behave, true));
	EXPECT_TRUE(passes(behave, false));
}

TEST(a_failure_in_any_process_fails_the_test)
{
	EXPECT_TRUE(noticed(fail_a_check));
	EXPECT_TRUE(noticed(crash));
	EXPECT_TRUE(noticed(repeat_a_message));
}

TEST(a_descriptor_or_mapping_left_in_any_process_fails_the_test)
{
	EXPECT_TRUE(noticed(leak_a_descriptor));
	EXPECT_TRUE(noticed(leak_a_mapping));
}

static void leak_counters(struct node *node, void *arg)
{
	struct memtug_counter *counter;

	/* Several, since a stale pointer in a register can hide one. */
	for (int i = 0; i < 20; i++)
		MUST(memtug_counter_create(node->endpoint, &counter));
}

TEST(memory_lost_in_any_process_fails_the_test)
{
#ifndef __SANITIZE_ADDRESS__
	SKIP(return, "needs a build with AddressSanitizer");
#endif
	EXPECT_TRUE(noticed(leak_counters));
}

TEST_HARNESS_MAIN
