// SPDX-License-Identifier: GPL-2.0
/* Exiting with no close: what was sent is delivered, or a warning says that it may not have been. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "harness.h"

#define COUNT 200

FIXTURE(exiting)
{
	struct node *to;
	int errors; /* the sender's standard error */
};

FIXTURE_SETUP(exiting)
{
	test_begin();
	self->to = node_spawn("");
	self->errors = (int)SYS(memfd_create("errors", 0));
}

FIXTURE_TEARDOWN(exiting)
{
	close(self->errors);
	if (_metadata->exit_code == KSFT_PASS)
		test_end();
}

static struct memtug_peer *add(struct node *node, const struct node *to)
{
	struct memtug_peer *peer;

	MUST(memtug_peer_add(node->endpoint, to->address.bytes, to->address.size, &peer));
	return peer;
}

static void must_not_run(int status, void *arg)
{
	_exit(3);
}

/* Leaves messages of every kind in the queue, and a receive with a callback. */
static void queue_messages(struct node *node, void *to)
{
	struct memtug_op op = { .size = sizeof(op), .done = must_not_run };
	struct memtug_peer *peer = add(node, to);

	MUST(memtug_tag_receive(node->endpoint, NULL, 0, 0, NULL, 0, &op, NULL));
	for (uint64_t i = 0; i < COUNT; i++)
		stream_send(peer, i % 100 ? i * 70 : MIB);
	MUST(memtug_tag_send(peer, 0, tag_op_payload(0, MIB, 0), MIB, NULL, NULL));
}

static void queue_and_exit(struct node *node, void *to)
{
	queue_messages(node, to);
	exit(0);
}

static void exit_on_signal(int number)
{
	exit(0);
}

static void queue_and_exit_in_a_handler(struct node *node, void *to)
{
	queue_messages(node, to);
	SYS(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = exit_on_signal }, NULL));
	raise(SIGUSR1);
}

/* Returns whether the sender printed a warning. A @timeout_ms of 0 takes the default. */
static bool run_sender(FIXTURE_DATA(exiting) *self, unsigned int flags, int timeout_ms, node_fn *fn)
{
	char errors[512] = "";
	int status;
	pid_t pid;

	fflush(NULL);
	pid = (pid_t)SYS(fork());
	if (!pid) {
		const char *settings[2] = { timeout_ms ? text("close_timeout_ms=%d", timeout_ms) :
							 NULL,
					    NULL };
		struct memtug_options options = { .size = sizeof(options),
						  .flags = flags,
						  .settings = settings,
						  .settings_file = "" };
		static struct node node;

		SYS(dup2(self->errors, STDERR_FILENO));
		MUST(memtug_endpoint_open(&options, &node.endpoint));
		fn(&node, self->to);
		_exit(2);
	}
	SYS(waitpid(pid, &status, 0));
	SYS(pread(self->errors, errors, sizeof(errors) - 1, 0));
	if (status)
		FAIL("The sender ended with status %#x: %s", status, errors);
	return strstr(errors, "may be lost");
}

TEST_F(exiting, queued_messages_are_delivered)
{
	static const unsigned int flags[] = { 0, MEMTUG_ENDPOINT_PROGRESS_THREAD };

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		struct tag_op *receive = RECEIVE(self->to, .length = MIB);

		ASSERT_FALSE(run_sender(self, flags[i], PATIENCE_MS, queue_and_exit));
		WAIT_UNTIL(LOAD(self->to->received) == (i + 1) * COUNT);
		EXPECT_EQ(0, outcome(receive));
	}
}

TEST_F(exiting, what_nobody_takes_in_time_is_reported)
{
	EXPECT_TRUE(run_sender(self, 0, 0, queue_and_exit));
}

TEST_F(exiting, a_signal_handler_only_reports)
{
	EXPECT_TRUE(run_sender(self, 0, PATIENCE_MS, queue_and_exit_in_a_handler));
}

static void send_from_the_stack(struct node *node, void *to)
{
	unsigned char bytes[KIB];

	memcpy(bytes, tag_op_payload(0, KIB, 0), KIB);
	MUST(memtug_tag_send(add(node, to), 0, bytes, KIB,
			     &(struct memtug_op){ .size = sizeof(struct memtug_op),
						  .flags = MEMTUG_OP_SYNC },
			     NULL));
	exit(0);
}

TEST_F(exiting, a_buffer_on_the_stack_of_the_caller_of_exit_is_sent)
{
	struct tag_op *receive = RECEIVE(self->to, .length = KIB);

	ASSERT_FALSE(run_sender(self, 0, PATIENCE_MS, send_from_the_stack));
	EXPECT_EQ(0, outcome(receive));
}

TEST_HARNESS_MAIN
