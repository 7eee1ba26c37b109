// SPDX-License-Identifier: GPL-2.0
/* Connecting in a process that has run short, locks its memory, or has changed its user. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "harness.h"
#include "member.h"

#define IN_FLIGHT_MAX 40

PLAIN_FIXTURE(shortage)

static uint64_t plenty;

static void run_out_of_descriptors(struct node *node, void *arg)
{
	int lowest = dup(STDERR_FILENO);

	close(lowest);
	plenty = set_limit(RLIMIT_NOFILE, lowest);
}

static void run_out_of_addresses(struct node *node, void *arg)
{
	plenty = set_limit(RLIMIT_AS, process_status("VmSize") * KIB + 256 * KIB);
}

static void recover(struct node *node, void *resource)
{
	set_limit((int)(intptr_t)resource, plenty);
}

static bool fails_naming(const struct memtug_peer *peer, int err, const char *limit)
{
	return failure_of(peer) == err && strstr(memtug_last_error(), limit);
}

TEST_F(shortage, of_descriptors_at_the_receiver_is_named_to_both_and_passes)
{
	struct node *receiver = node_spawn(""), *sender = node_open("");

	node_call(receiver, run_out_of_descriptors, NULL);
	stream_send(peer_of(sender, receiver), 8);
	EXPECT_TRUE(fails_naming(peer_of(sender, receiver), -EMFILE, "RLIMIT_NOFILE"));
	node_call(receiver, recover, (void *)RLIMIT_NOFILE);
	EXPECT_NE(NULL, strstr(receiver->last_log, "RLIMIT_NOFILE"));
	node_deliver(node_open(""), receiver, 8);
}

TEST_F(shortage, of_descriptors_loses_nothing_from_a_sender_that_has_gone)
{
	struct node *receiver = node_spawn(""), *sender = node_open("");

	node_call(receiver, run_out_of_descriptors, NULL);
	ASSERT_EQ(0, stream_try(peer_of(sender, receiver), 8));
	node_close(sender);
	WAIT_UNTIL(receiver->received == 1);
	node_call(receiver, recover, (void *)RLIMIT_NOFILE);
}

static void greet_and_run_out(struct node *node, void *to)
{
	stream_send(peer_of(node, to), 8);
	run_out_of_descriptors(node, NULL);
}

TEST_F(shortage, of_descriptors_after_the_hello_stops_nothing)
{
	struct node *sender = node_spawn(""), *receiver = node_open("");

	node_pause(receiver);
	node_call(sender, greet_and_run_out, receiver);
	receiver->paused = false;
	WAIT_UNTIL(receiver->received);
	node_deliver(receiver, sender, 8);
	node_call(sender, recover, (void *)RLIMIT_NOFILE);
}

TEST_F(shortage, of_addresses_at_the_receiver_is_named_to_both)
{
	struct node *receiver, *sender;

	SKIP_IF(SANITIZED ? "the sanitizer cannot run short of address space" : NULL);
	receiver = node_spawn("");
	sender = node_open("");
	node_call(receiver, run_out_of_addresses, NULL);
	stream_send(peer_of(sender, receiver), 8);
	EXPECT_TRUE(fails_naming(peer_of(sender, receiver), -ENOMEM, "RLIMIT_AS"));
	node_call(receiver, recover, (void *)RLIMIT_AS);
	EXPECT_NE(NULL, strstr(receiver->last_log, "RLIMIT_AS"));
}

static void *heap_blocks;

static void use_up_the_heap(struct node *node, void *arg)
{
	plenty = set_limit(RLIMIT_AS, 0);
	for (void **block; (block = malloc(64 * KIB)); heap_blocks = block)
		*block = heap_blocks;
}

static void free_the_heap(struct node *node, void *arg)
{
	recover(node, (void *)RLIMIT_AS);
	for (void **block; (block = heap_blocks); free(block))
		heap_blocks = *block;
}

TEST_F(shortage, of_addresses_delays_an_active_message_or_fails_its_send_alone)
{
	struct node *receiver, *sender;
	struct memtug_request *request;
	struct memtug_peer *peer;

	SKIP_IF(SANITIZED ? "the sanitizer cannot run short of address space" : NULL);
	receiver = node_spawn("");
	sender = node_open("paths=copy");
	peer = peer_of(sender, receiver);
	stream_promote(sender, receiver);
	node_deliver(sender, receiver, 8);
	receiver->received = 0;
	node_call(receiver, use_up_the_heap, NULL);
	MUST(memtug_am_send(peer, STREAM_ID, noise(0), 2 * MIB, NULL, &request));
	EXPECT_EQ(-ENOMEM, finish(request));
	MUST(stream_post(peer, 100 * KIB, NULL, &request));
	EXPECT_EQ(0, finish(request));
	tick_for(50);
	node_call(receiver, free_the_heap, NULL);
	WAIT_UNTIL(receiver->received || memtug_peer_status(peer));
	EXPECT_EQ(0, memtug_peer_status(peer));
}

/* The kernel caps a user's descriptors in flight at the sender's RLIMIT_NOFILE. */
static void lower_limit(struct node *node, void *dumpable)
{
	drop_capabilities();
	SYS(prctl(PR_SET_DUMPABLE, (long)dumpable));
	set_limit(RLIMIT_NOFILE, IN_FLIGHT_MAX);
}

/* As the hellos to busy peers would. They stay until the returned socket is closed. */
static int use_up_descriptors_in_flight(void)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec byte = { &(char){ 0 }, 1 };
	struct msghdr message = {
		.msg_iov = &byte,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int ends[2], fd = STDERR_FILENO;

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	SYS(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	for (int i = 0; i <= IN_FLIGHT_MAX; i++)
		SYS(sendmsg(ends[0], &message, 0));
	close(ends[0]);
	return ends[1];
}

/* Which connection is kept when both connect at once depends on the random addresses. */
TEST_F(shortage, of_descriptors_in_flight_stops_no_connection_where_proc_serves)
{
	struct node *a = node_fork(), *b = node_fork();
	int hoard = use_up_descriptors_in_flight();

	node_call(a, lower_limit, (void *)1);
	node_call(b, lower_limit, (void *)1);
	for (int round = 0; round < 8; round++) {
		node_with(a, 0, round % 2 ? "trust=job" : "");
		node_with(b, 0, "");
		node_pause(a);
		node_pause(b);
		node_send(a, b, 1, 8);
		if (round >= 2)
			node_send(b, a, 1, 8);
		a->paused = b->paused = false;
		node_deliver(a, b, 100 * KIB);
		node_deliver(b, a, 100 * KIB);
		node_close(a);
		node_close(b);
	}
	close(hoard);
}

static void await_failure(struct node *node, void *to)
{
	CHECK(fails_naming(peer_of(node, to), -ETOOMANYREFS, "in flight"));
}

TEST_F(shortage, of_descriptors_in_flight_is_otherwise_named_to_both)
{
	struct node *sender = node_spawn(""), *receiver = node_open("");
	int hoard = use_up_descriptors_in_flight();

	peer_of(receiver, sender);
	node_call(sender, lower_limit, NULL);
	node_send(sender, receiver, 1, 8);
	node_call(sender, await_failure, receiver);
	await_failure(receiver, sender);
	node_kill(sender);
	close(hoard);
}

TEST_F(shortage, of_descriptors_in_flight_is_named_to_the_ranks_of_a_new_job)
{
	struct member *ranks[] = { member_of("job", 0, 2, ""), member_of("job", 1, 2, "") };
	int hoard = use_up_descriptors_in_flight();

	for (int i = 0; i < 2; i++) {
		node_call(ranks[i]->node, lower_limit, (void *)1);
		member_start(ranks[i]);
	}
	for (int i = 0; i < 2; i++)
		CHECK_FAILED(ranks[i], -ETOOMANYREFS, "in flight");
	close(hoard);
}

PLAIN_FIXTURE(surroundings)

/* Sums a field of smaps over the library's segments: all, or those that a core dump would hold. */
static long segments_kib(const char *field, bool dumped_only)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	long total = 0, value = 0;
	bool ours = false;
	char line[512];

	CHECK(smaps);
	while (fgets(line, sizeof(line), smaps)) {
		ours |= !!strstr(line, "memfd:memtug-");
		if (!strncmp(line, field, strlen(field)))
			value = strtol(line + strlen(field), NULL, 10);
		if (strncmp(line, "VmFlags:", 8) != 0)
			continue;
		total += ours && !(dumped_only && strstr(line, " dd")) ? value : 0;
		ours = false;
	}
	fclose(smaps);
	return total;
}

static void use_a_little(struct node *node, struct node *other)
{
	void *block;

	MUST(memtug_memory_alloc(node->endpoint, 256 * KIB, NULL, &block));
	node_deliver(node, other, 8);
}

TEST_F(surroundings, a_core_dump_would_hold_only_what_is_in_use)
{
	struct node *other = node_spawn(""), *node = node_open("");

	use_a_little(node, other);
	EXPECT_GE(segments_kib("Size:", true), 256);
	EXPECT_LE(segments_kib("Size:", true), 1024);
}

TEST_F(surroundings, locking_future_memory_locks_what_is_in_use_and_names_the_limit)
{
	struct node *other, *node;
	void *block;

	SKIP_IF(SANITIZED ? "the sanitizer's memory cannot be locked" : NULL);
	other = node_spawn("");
	drop_capabilities();
	set_limit(RLIMIT_MEMLOCK, 6 * MIB);
	SYS(mlockall(MCL_FUTURE));
	node = node_open("");
	use_a_little(node, other);
	EXPECT_GE(segments_kib("Locked:", false), 256);
	EXPECT_LE(segments_kib("Rss:", false), 1024);
	EXPECT_EQ(-ENOMEM, memtug_memory_alloc(node->endpoint, 8 * MIB, NULL, &block));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "RLIMIT_MEMLOCK"));
	SYS(munlockall());
}

TEST_F(surroundings, locking_current_memory_fills_in_no_arena)
{
	struct node *node;
	void *block;

	SKIP_IF(SANITIZED ? "the sanitizer's memory cannot be locked" : NULL);
	node = node_open("");
	MUST(memtug_memory_alloc(node->endpoint, 1, NULL, &block));
	SKIP_IF(mlockall(MCL_CURRENT) ? "needs CAP_IPC_LOCK" : NULL);
	EXPECT_LE(segments_kib("Rss:", false), 2048);
	SYS(munlockall());
}

TEST_F(surroundings, two_that_change_their_user_after_opening_connect_and_root_is_refused)
{
	SKIP_IF(users_skip_reason());
	SYS(chmod(temporary_directory(), 0777));
	for (int in_directory = 0; in_directory < 2; in_directory++) {
		const char *settings = in_directory ? text("socket_dir=%s", temporary_directory()) :
						      "";
		struct node *a = node_spawn(settings), *b = node_spawn(settings);
		struct node *root = node_spawn(settings), *other_root = node_spawn(settings);

		node_become(a, FIRST_USER);
		node_become(b, FIRST_USER);
		node_deliver(a, b, 8);
		EXPECT_EQ(-EACCES, node_refusal(a, root));
		EXPECT_EQ(-EACCES, node_refusal(other_root, b));
	}
}

TEST_HARNESS_MAIN
