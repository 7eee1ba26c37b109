// SPDX-License-Identifier: GPL-2.0
/* A forked child neither harms its parent's endpoint nor hides its parent's end. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "harness.h"

PLAIN_FIXTURE(fork)

static void close_inherited(struct node *child, void *parent)
{
	CHECK_EQ(0, memtug_endpoint_close(((struct node *)parent)->endpoint));
}

TEST_F(fork, a_child_that_closes_and_exits_leaves_its_parent_unharmed)
{
	const char *settings = text("socket_dir=%s", temporary_directory());
	struct node *other = node_spawn(settings), *node = node_open(settings), *child;
	struct target *mine = target_create(node, FROM_MALLOC, MIB, READ_WRITE);
	struct target *theirs = target_create(other, FROM_MALLOC, MIB, READ_WRITE);
	struct memtug_remote *remote = target_open(node, theirs);

	node_deliver(node, other, 8);
	node_exercise(other, mine);
	child = node_fork();
	node_call(child, close_inherited, node);
	memcpy(mine->model, noise(1), MIB);
	target_rewrite(mine);
	node_exercise(other, mine);
	node_end_soon(child, END_BY_EXIT);
	EXPECT_EQ(0, node_reap(child));

	tick_for(150);
	node_deliver(node, other, MIB);
	node_deliver(node_spawn(settings), node, 8);
	node_exercise(other, mine);
	target_exercise(node, remote, theirs);
}

TEST_F(fork, a_child_that_closes_and_exits_leaves_its_parents_messages_waiting)
{
	struct node *other = node_spawn(""), *node = node_open(""), *child;
	struct tag_op *sends[] = { SEND(node, other, .length = MIB, .memory = FROM_ALLOCATOR),
				   SEND(other, node, .length = MIB) };

	settle(node, other);
	child = node_fork();
	node_call(child, close_inherited, node);
	node_kill(child);
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(0, outcome(RECEIVE(sends[i]->peer, .length = MIB)));
		EXPECT_EQ(0, outcome(sends[i]));
	}
}

struct estate {
	struct node *parent;
	struct target *target;
	struct memtug_remote *remote;
	void *block;
};

/* As a program's exit handlers and destructors would. */
static void release_inherited(struct node *child, void *arg)
{
	struct estate *estate = arg;

	memtug_remote_close(estate->remote);
	memtug_region_deregister(estate->target->region);
	memtug_memory_free(estate->parent->endpoint, estate->block);
	close_inherited(child, estate->parent);
}

TEST_F(fork, a_child_that_releases_everything_leaves_its_parent_unharmed)
{
	struct node *other = node_spawn(""), *node = node_open(""), *child;
	struct target *theirs = target_create(other, FROM_ALLOCATOR, MIB, READ_WRITE);
	struct estate estate = {
		.parent = node,
		.target = target_create(node, FROM_ALLOCATOR, MIB, READ_WRITE),
		.remote = target_open(node, theirs),
	};

	MUST(memtug_memory_alloc(node->endpoint, MIB, NULL, &estate.block));
	memcpy(estate.block, noise(1), MIB);
	child = node_fork();
	node_call(child, release_inherited, &estate);
	node_kill(child);
	EXPECT_TRUE(same(noise(1), estate.block, MIB));
	EXPECT_EQ(MEMTUG_PATH_MAPPED, node_exercise(other, estate.target));
	target_exercise(node, estate.remote, theirs);
}

/* An orphan lives until the test closes its end of a pipe. */
static void linger(const int *fds)
{
	char byte;

	close(fds[1]);
	_exit(read(fds[0], &byte, 1) != 0);
}

static void fork_a_child(struct node *node, void *fds)
{
	if (!SYS(fork()))
		linger(fds);
}

/* Behind the C library's back, so that no fork handler can tidy up. */
static void clone_a_child(struct node *node, void *fds)
{
	if (!SYS(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)))
		linger(fds);
}

/* The test must see the parent's end although a child may keep the sockets open. */
static void outlive(node_fn *birth, enum end_mode end_mode, bool answered)
{
	struct node *parent, *node;
	struct memtug_peer *peer;
	struct tag_op *receive;
	int *fds = shared(2 * sizeof(*fds)), status;

	SYS(prctl(PR_SET_CHILD_SUBREAPER, 1));
	SYS(pipe(fds));
	parent = node_spawn("");
	node = node_open("");
	peer = answered ? connected(node, parent) : peer_of(node, parent);
	node_pause(parent);
	stream_send(peer, MIB);
	receive = RECEIVE(node, .peer = parent);
	node_call(parent, birth, fds);
	node_end_soon(parent, end_mode);
	CHECK_EQ(-ECONNRESET, flush(peer));
	CHECK_EQ(-ECONNRESET, outcome(receive));
	node_kill(parent);
	close(fds[0]);
	close(fds[1]);
	SYS(wait(&status));
	CHECK_EQ(0, status);
}

TEST_F(fork, a_death_is_seen_while_a_child_lives)
{
	outlive(clone_a_child, END_BY_SIGKILL, true);
	outlive(clone_a_child, END_BY_SIGKILL, false);
}

TEST_F(fork, an_exec_is_seen_while_a_child_lives)
{
	outlive(fork_a_child, END_BY_EXEC, true);
}

TEST_F(fork, a_close_is_seen_while_a_child_lives)
{
	outlive(clone_a_child, END_BY_CLOSE, true);
	outlive(clone_a_child, END_BY_CLOSE, false);
}

static void connect_and_fail(struct node *node, void *to)
{
	int result = memtug_peer_connect(peer_of(node, to), PATIENCE_MS);

	CHECK(result == -ECONNREFUSED || result == -ECONNRESET);
}

TEST_F(fork, a_dead_parents_address_leads_nowhere_while_its_child_lives)
{
	struct node *late = node_spawn(""), *parent;
	int *fds = shared(2 * sizeof(*fds));

	SYS(pipe(fds));
	parent = node_spawn("");
	node_call(parent, fork_a_child, fds);
	node_kill(parent);
	node_call(late, connect_and_fail, parent);
	EXPECT_EQ(0, close(fds[0]) | close(fds[1]));
}

/* Nothing stays on a number that a daemon has closed, and nothing is left to a new program. */
TEST_F(fork, descriptors_are_above_2_and_close_on_exec)
{
	const char *settings = text("socket_dir=%s", temporary_directory());
	struct node *callee = node_spawn(settings), *caller = node_spawn(settings), *node;
	struct target *theirs = target_create(callee, FROM_ALLOCATOR, MIB, READ_WRITE);
	int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 200);
	bool was_open[128];

	close(STDIN_FILENO);
	for (int fd = 0; fd < 128; fd++)
		was_open[fd] = fcntl(fd, F_GETFD) >= 0;
	node = node_with(node_local(), MEMTUG_ENDPOINT_SHARED, settings);
	MUST(memtug_endpoint_fd(node->endpoint));
	memtug_endpoint_arm(node->endpoint);
	node_deliver(node, callee, MIB);
	node_deliver(caller, node, MIB);
	target_exercise(node, target_open(node, theirs), theirs);
	node_exercise(caller, target_create(node, FROM_ALLOCATOR, MIB, READ_WRITE));
	EXPECT_EQ(-1, fcntl(STDIN_FILENO, F_GETFD));
	for (int fd = 0; fd < 128; fd++)
		EXPECT_TRUE(was_open[fd] || fcntl(fd, F_GETFD));
	dup2(input, STDIN_FILENO);
	close(input);
}

TEST_HARNESS_MAIN
