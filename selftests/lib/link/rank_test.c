// SPDX-License-Identifier: GPL-2.0
/* Links between the ranks of a job: what they cost, and how they end. */
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "harness.h"
#include "member.h"
#include "team.h"

#define RANKS 3

FIXTURE(rank)
{
	struct member *member[RANKS];
	struct node *node[RANKS]; /* the first is the test's own process */
};

FIXTURE_VARIANT(rank)
{
	bool in_directory;
};

FIXTURE_VARIANT_ADD(rank, abstract){ false };
FIXTURE_VARIANT_ADD(rank, directory){ true };

/* Afterwards the member's node has the job's endpoint. */
static void join_as_node(struct node *node, void *arg)
{
	struct member *member = arg;

	member_join(node, member);
	MUST(member->result);
	node->endpoint = memtug_job_endpoint(member->job);
	node->address.size = MUST(memtug_endpoint_address(node->endpoint, node->address.bytes,
							  sizeof(node->address.bytes)));
	MUST(memtug_am_set_handler(node->endpoint, STREAM_ID, stream_receive, node));
}

static void leave_as_node(struct node *node, void *member)
{
	member_leave(node, member);
	node->endpoint = NULL;
}

FIXTURE_SETUP(rank)
{
	test_begin();
	if (variant->in_directory)
		SYS(setenv("MEMTUG_SOCKET_DIR", temporary_directory(), 1));
	for (int rank = 1; rank < RANKS; rank++)
		self->member[rank] = member_of("ranks", rank, RANKS, "");
	self->member[0] = shared(sizeof(struct member));
	self->member[0]->options.size = sizeof(struct memtug_job_options);
	self->member[0]->node = node_local();
	SYS(setenv("MEMTUG_JOB", text("ranks.%d", getpid()), 1));
	SYS(setenv("MEMTUG_RANK", "0", 1));
	SYS(setenv("MEMTUG_SIZE", text("%d", RANKS), 1));
	for (int rank = 0; rank < RANKS; rank++)
		self->node[rank] = self->member[rank]->node;
}

static void join_all(FIXTURE_DATA(rank) *self)
{
	for (int rank = 1; rank < RANKS; rank++)
		node_post(self->node[rank], join_as_node, self->member[rank]);
	join_as_node(self->node[0], self->member[0]);
	for (int rank = 1; rank < RANKS; rank++)
		node_wait(self->node[rank]);
}

FIXTURE_TEARDOWN(rank)
{
	if (_metadata->exit_code == KSFT_PASS) {
		for (int rank = 0; rank < RANKS; rank++)
			if (self->node[rank]->pid >= 0 && self->member[rank]->job)
				node_call(self->node[rank], leave_as_node, self->member[rank]);
		test_end();
	}
	remove_temporary_directory();
}

TEST_F(rank, a_peer_costs_no_descriptor_and_at_most_a_mebibyte)
{
	struct node **node = self->node;
	struct resources before;
	uint64_t mapped;

	join_all(self);
	before = resources_count();
	mapped = segments_size();
	for (int lap = 0; lap < 3; lap++) {
		node_send(node[0], node[1], 100, 32 * KIB);
		node_send(node[1], node[0], 100, 32 * KIB);
		node_deliver(node[0], node[1], 8);
		node_deliver(node[1], node[0], 8);
	}
	EXPECT_TRUE(peer_info(peer_of(node[0], node[1])).flags & MEMTUG_PEER_FAST_RECEIVE);
	EXPECT_EQ(before.descriptors, resources_count().descriptors);
	EXPECT_LE(segments_size(), mapped + MIB);
	node_kill(node[1]);
	ASSERT_EQ(-ECONNRESET, failure_of(peer_of(node[0], node[1])));
	tick();
	EXPECT_EQ(mapped, segments_size());
}

TEST_F(rank, what_was_sent_before_a_death_or_a_leave_arrives_though_nobody_had_looked)
{
	struct node **node = self->node;

	join_all(self);
	node_pause(node[0]);
	for (int rank = 1; rank < RANKS; rank++) {
		node_send(node[rank], node[0], 1, 8);
		node_send(node[rank], node[0], 2, 40 * KIB);
		node_flush(node[rank]);
	}
	node_kill(node[1]);
	node_call(node[2], leave_as_node, self->member[2]);
	node[0]->paused = false;
	for (int rank = 1; rank < RANKS; rank++) {
		EXPECT_EQ(-ECONNRESET, failure_of(peer_of(node[0], node[rank])));
		EXPECT_EQ(3, stream_received(peer_of(node[0], node[rank])));
	}
}

static int sleep_on(struct node *node, struct node *peer)
{
	return memtug_tag_receive_wait(node->endpoint, peer_of(node, peer), 0, 0, NULL, 0, NULL,
				       PATIENCE_MS, NULL);
}

TEST_F(rank, a_sleeper_finds_a_death_by_exec_while_all_others_are_stopped)
{
	struct node **node = self->node;

	join_all(self);
	node_stop(node[1]);
	node_end_soon(node[2], END_BY_EXEC);
	EXPECT_EQ(-ECONNRESET, sleep_on(node[0], node[2]));
	EXPECT_EQ(0, memtug_peer_connect(peer_of(node[0], node[1]), 0));
	node_continue(node[1]);
	node_kill(node[2]);
}

TEST_F(rank, one_progress_call_100_ms_after_a_death_sees_it)
{
	struct node **node = self->node;
	struct memtug_peer *peer;

	join_all(self);
	peer = connected(node[0], node[1]);
	node_pause(node[2]);
	node_kill(node[1]);
	usleep(100000);
	MUST(memtug_endpoint_progress(node[0]->endpoint));
	EXPECT_EQ(-ECONNRESET, memtug_peer_status(peer));
}

/* Its two sockets are named after its id, which follows the address's header, and after ~id. */
static void delete_socket_files(const struct node *node)
{
	uint64_t id;

	memcpy(&id, node->address.bytes + sizeof(id), sizeof(id));
	SYS(unlink(text("%s/memtug-%016" PRIx64, temporary_directory(), id)));
	SYS(unlink(text("%s/memtug-%016" PRIx64, temporary_directory(), ~id)));
}

TEST_F(rank, one_whose_socket_files_are_deleted_lives_until_it_dies)
{
	struct node **node = self->node;
	struct memtug_peer *peer;

	join_all(self);
	peer = connected(node[0], node[1]);
	node_stop(node[1]);
	if (variant->in_directory)
		delete_socket_files(node[1]);
	tick_for(200);
	ASSERT_EQ(0, memtug_peer_status(peer));
	node_continue(node[1]);
	node_deliver(node[0], node[1], 8);
	node_kill(node[1]);
	EXPECT_EQ(-ECONNRESET, failure_of(peer));
}

/* Behind the C library's back, so that it keeps the sockets. It lives as long as @pid does. */
static void clone_a_lingering_child(struct node *node, void *pid)
{
	if (SYS(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)))
		return;
	while (!kill((pid_t)(intptr_t)pid, 0))
		usleep(20000);
	_exit(0);
}

TEST_F(rank, a_death_is_seen_while_a_child_lives)
{
	struct node **node = self->node;

	join_all(self);
	node_call(node[1], clone_a_lingering_child, (void *)(intptr_t)node[2]->pid);
	node_kill(node[1]);
	EXPECT_EQ(-ECONNRESET, sleep_on(node[0], node[1]));
}

TEST_F(rank, a_stopped_rank_that_holds_fragments_blocks_nobody)
{
	struct node **node = self->node;

	SYS(setenv("MEMTUG_MAX_FRAGMENTS", "4", 1));
	join_all(self);
	node_stop(node[1]);
	EXPECT_EQ(4, stream_fill(peer_of(node[0], node[1]), 32 * KIB));
	node_deliver(node[0], node[2], 100 * KIB);
	node_deliver(node[2], node[0], 100 * KIB);
	node_continue(node[1]);
	WAIT_UNTIL(node[1]->received == 4);
}

static void hide(struct node *node, void *arg)
{
	node_deny(node, SYS_ioctl, EPERM);
	SYS(prctl(PR_SET_DUMPABLE, 0));
}

TEST_F(rank, memory_that_proc_does_not_show_is_handed_over)
{
	struct node **node = self->node;
	struct memtug_remote *remote;
	void *pointer;
	int result;

	drop_capabilities();
	node_call(node[1], hide, NULL);
	join_all(self);
	remote = target_open(node[0], target_create(node[1], FROM_ALLOCATOR, 100, READ_WRITE));
	WAIT_UNTIL((result = memtug_remote_pointer(remote, &pointer)) != -EAGAIN);
	EXPECT_EQ(0, result);
}

static uint64_t plenty;

static void run_out_of_addresses(struct node *node, void *other)
{
	peer_of(node, other);
	plenty = set_limit(RLIMIT_AS, 0);
}

static void recover(struct node *node, void *other)
{
	set_limit(RLIMIT_AS, plenty);
	CHECK_ERROR(-ENOMEM, "RLIMIT_AS", failure_of(peer_of(node, other)));
	MUST(memtug_peer_remove(peer_of(node, other)));
}

TEST_F(rank, a_shortage_of_addresses_is_named_to_both_and_they_can_connect_again)
{
	struct node **node = self->node;
	struct memtug_peer *peer;

	SKIP_IF(SANITIZED ? "the sanitizer cannot run short of address space" : NULL);
	join_all(self);
	node_call(node[1], run_out_of_addresses, node[0]);
	stream_send(peer = peer_of(node[0], node[1]), 8);
	EXPECT_EQ(-ENOMEM, failure_of(peer));
	EXPECT_NE(NULL, strstr(memtug_last_error(), "RLIMIT_AS"));
	node_call(node[1], recover, node[0]);
	ASSERT_EQ(0, memtug_peer_remove(peer));
	node_deliver(node[0], node[1], MIB);
	node_deliver(node[1], node[0], MIB);
}

TEST_F(rank, a_peer_outside_the_job_is_served_beside_the_ranks)
{
	struct node **node = self->node, *outsider = node_spawn("trust=job");

	join_all(self);
	node_deliver(outsider, node[0], MIB);
	node_deliver(node[0], outsider, MIB);
	node_deliver(node[1], node[0], MIB);
}

PLAIN_FIXTURE(crowd)

#define CROWD_DESCRIPTORS 32

/* No rank looks until all have sent, so a descriptor for each connection would stay in flight. */
static void send_to_all_then_receive(struct team_member *me)
{
	struct memtug_peer *peer;
	int word;

	drop_capabilities();
	set_limit(RLIMIT_NOFILE, CROWD_DESCRIPTORS);
	for (int rank = 0; rank < me->size; rank++) {
		word = me->rank * me->size + rank;
		MUST(memtug_job_peer(me->job, rank, &peer));
		MUST(memtug_tag_send_wait(peer, 0, &word, sizeof(word), NULL, PATIENCE_MS, NULL));
	}
	team_barrier(me, me->size);
	for (int rank = 0; rank < me->size; rank++) {
		MUST(memtug_job_peer(me->job, rank, &peer));
		MUST(memtug_tag_receive_wait(me->endpoint, peer, 0, 0, &word, sizeof(word), NULL,
					     PATIENCE_MS, NULL));
		CHECK_EQ(rank * me->size + me->rank, word);
	}
}

TEST_F(crowd, more_ranks_than_descriptors_send_all_to_all)
{
	struct team team = { .size = CROWD_DESCRIPTORS + 8, .ungrouped = true };

	SKIP_IF(team_skip_reason(team.size));
	team_run(&team, send_to_all_then_receive);
}

static void enter_own_pid_namespace(int rank)
{
	int status;

	enter_namespaces(CLONE_NEWPID, false);
	if (SYS(fork())) {
		SYS(wait(&status));
		_exit(status != 0);
	}
	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
	forgo_heap_check();
}

static void meet_and_send(struct team_member *me)
{
	MUST(memtug_barrier(me->group));
	send_to_all_then_receive(me);
}

TEST_F(crowd, ranks_in_pid_namespaces_of_their_own_make_a_group)
{
	SKIP_IF(namespace_skip_reason(CLONE_NEWPID));
	team_run(&(struct team){ .size = 3, .before_joining = enter_own_pid_namespace },
		 meet_and_send);
}

static void close_input(int rank)
{
	close(STDIN_FILENO);
}

static bool holds_the_nodes_file(void)
{
	for (int fd = 0; fd < 128; fd++) {
		char target[64] = "";

		if (readlink(text("/proc/self/fd/%d", fd), target, sizeof(target) - 1) > 0 &&
		    strstr(target, "memtug-node"))
			return true;
	}
	return false;
}

static void look_for_the_nodes_file(struct team_member *me)
{
	int status;

	CHECK_EQ(-1, fcntl(STDIN_FILENO, F_GETFD));
	CHECK(holds_the_nodes_file());
	if (!SYS(fork()))
		_exit(holds_the_nodes_file());
	SYS(wait(&status));
	CHECK_EQ(0, status);
	SYS(open("/dev/null", O_RDONLY));
}

TEST_F(crowd, the_nodes_file_is_above_2_and_closed_in_a_child)
{
	team_run(&(struct team){ .size = 2, .ungrouped = true, .before_joining = close_input },
		 look_for_the_nodes_file);
}

TEST_HARNESS_MAIN
