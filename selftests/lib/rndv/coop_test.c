// SPDX-License-Identifier: GPL-2.0
/*
 * A sender that copies part of its message, and what can befall it in the middle of a chunk.
 *
 * Each side passes a gate as it starts its first chunk. On cma that is the wrapper of the system
 * call. On mapped it is a fault, since each side has closed its own view of its buffer. The
 * receiver waits at its gate for the sender to reach the other, so every run has the same order.
 */
#include <sys/syscall.h>

#include "harness.h"

#define LENGTH (4 * MIB)

/* How long the receiver waits for a copy that should not come, and the sender delays a close. */
#define PAUSE_MS 100

enum action {
	GO_ON,
	STOP,
	DIE,
	DAWDLE,
	OUTWAIT, /* the receiver, until that sleeps */
	REFUSE, /* the system call fails */
};

struct state {
	struct node *from, *to;
	enum memory memory;
	enum action action; /* of the sender, at its gate */
	bool no_coop; /* is expected */
	bool refuse_reads; /* of the receiver, after its first */
	bool arrived, passed; /* the sender, at its gate */
	bool reading; /* the receiver has reached its own */
	bool waiting; /* the receiver, in the library */
	bool roused; /* by the end of the sender's chunk */
	bool sent;
	int send_status;
};

static struct state *state;

/* This process's side. */
static bool sending, gated;
static unsigned char *buffer;

static void sender_gate(void)
{
	STORE(state->arrived, true);
	if (state->action == STOP)
		raise(SIGSTOP);
	else if (state->action == DIE)
		raise(SIGKILL);
	else if (state->action == DAWDLE)
		usleep(1000 * PAUSE_MS);
	else if (state->action == OUTWAIT)
		IDLE_UNTIL(LOAD(state->waiting) && is_asleep(getppid()));
	STORE(state->passed, true);
}

static void pass_gate(void)
{
	int64_t enough = now_ms() + PAUSE_MS;

	if (!gated)
		return;
	gated = false;
	if (sending) {
		sender_gate();
		return;
	}
	STORE(state->reading, true);
	IDLE_UNTIL(LOAD(state->arrived) || (state->no_coop && now_ms() > enough));
}

/* Run by run, as the kernel goes, so that the gate comes after any short probe before the chunk. */
static ssize_t cross(long call, bool refuse, pid_t pid, const struct iovec *lvec,
		     unsigned long liovcnt, const struct iovec *rvec, unsigned long riovcnt)
{
	ssize_t total = 0, moved;

	CHECK(liovcnt == riovcnt);
	for (unsigned long i = 0; i < liovcnt; i++) {
		if (lvec[i].iov_len >= 4 * KIB)
			pass_gate();
		if (lvec[i].iov_len >= 4 * KIB && refuse) {
			errno = EPERM;
			return -1;
		}
		moved = syscall(call, pid, lvec + i, 1, rvec + i, 1, 0);
		if (moved < 0)
			return total ?: moved;
		total += moved;
	}
	return total;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
			 const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
	return cross(SYS_process_vm_readv, state && state->refuse_reads && !gated, pid, lvec,
		     liovcnt, rvec, riovcnt);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
			  const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
	return cross(SYS_process_vm_writev, state && state->action == REFUSE, pid, lvec, liovcnt,
		     rvec, riovcnt);
}

static void take_fault(int number, siginfo_t *info, void *context)
{
	CHECK((uintptr_t)info->si_addr - (uintptr_t)buffer < LENGTH);
	pass_gate();
	SYS(mprotect(buffer, LENGTH, PROT_READ | PROT_WRITE));
}

static void close_gate(struct node *node, bool sender)
{
	struct sigaction action = { .sa_sigaction = take_fault, .sa_flags = SA_SIGINFO };

	if (state->memory == FROM_ALLOCATOR)
		MUST(memtug_memory_alloc(node->endpoint, LENGTH, NULL, (void **)&buffer));
	else
		buffer = map_pages(LENGTH, PROT_READ | PROT_WRITE);
	if (sender)
		memcpy(buffer, noise(1), LENGTH);
	sending = sender;
	gated = true;
	if (state->memory != FROM_ALLOCATOR)
		return;
	SYS(sigaction(SIGSEGV, &action, NULL));
	SYS(mprotect(buffer, LENGTH, PROT_NONE));
}

static void send_and_wait(struct node *node, void *arg)
{
	struct memtug_request *request;

	close_gate(node, true);
	MUST(memtug_tag_send(peer_of(node, state->to), 0, buffer, LENGTH, NULL, &request));
	while (state->action == OUTWAIT && !state->passed)
		tick();
	state->roused = !is_asleep(getppid()) || !LOAD(state->waiting);
	state->send_status = memtug_request_wait(request, MEMTUG_FOREVER);
	memtug_request_free(request);
	STORE(state->sent, true);
}

FIXTURE(coop)
{
	const char *settings;
	struct memtug_request *request;
};

FIXTURE_VARIANT(coop)
{
	struct route route;
};

ROUTE_VARIANT(coop, mapped, MEMTUG_PATH_MAPPED, FROM_ALLOCATOR, ROUTE_PLAIN);
ROUTE_VARIANT(coop, cma, MEMTUG_PATH_CMA, FROM_MALLOC, ROUTE_PLAIN);

FIXTURE_SETUP(coop)
{
	test_begin();
	SKIP_IF(route_skip_reason(&variant->route));
	self->settings = text("paths=%s,copy", memtug_path_name(variant->route.path));
	state = shared(sizeof(*state));
	state->memory = variant->route.memory;
	state->from = node_fork();
	state->to = node_local();
}

CHECKED_TEARDOWN(coop)

static void start_with(FIXTURE_DATA(coop) *self, const char *sender, const char *receiver)
{
	MUST(node_start(state->to, text("%s %s", self->settings, receiver)));
	MUST(node_start(state->from, text("%s %s", self->settings, sender)));
	settle(state->from, state->to);
	state->from->may_die = state->action == DIE;
	node_post(state->from, send_and_wait, NULL);
	WAIT_UNTIL(holds(state->to, 0, 0));
	close_gate(state->to, false);
	MUST(memtug_tag_receive(state->to->endpoint, NULL, 0, 0, buffer, LENGTH, NULL,
				&self->request));
}

/* Returns once the sender has reached its gate. */
static void start(FIXTURE_DATA(coop) *self, enum action action)
{
	state->action = action;
	start_with(self, "", "");
	WAIT_UNTIL(LOAD(state->arrived));
}

static void await_stop(void)
{
	int status;

	SYS(waitpid(state->from->pid, &status, WUNTRACED));
	CHECK(WIFSTOPPED(status));
}

static bool arrives(FIXTURE_DATA(coop) *self)
{
	CHECK_EQ(0, finish(self->request));
	CHECK(same(noise(1), buffer, LENGTH));
	WAIT_UNTIL(LOAD(state->sent));
	return !state->send_status;
}

TEST_F(coop, a_waiting_sender_copies_too)
{
	start(self, GO_ON);
	EXPECT_TRUE(arrives(self));
}

TEST_F(coop, the_sender_can_turn_it_off)
{
	state->no_coop = true;
	start_with(self, "sender_help=off", "");
	EXPECT_TRUE(arrives(self));
	EXPECT_FALSE(state->arrived);
}

TEST_F(coop, the_receiver_can_turn_it_off)
{
	state->no_coop = true;
	start_with(self, "", "sender_help=off");
	EXPECT_TRUE(arrives(self));
	EXPECT_FALSE(state->arrived);
}

TEST_F(coop, a_sender_stopped_in_a_chunk_keeps_that_receive_open_and_no_other)
{
	struct node *other = node_spawn("");

	start(self, STOP);
	await_stop();
	EXPECT_EQ(-ETIMEDOUT, memtug_request_wait(self->request, PAUSE_MS));
	EXPECT_EQ(-EALREADY, memtug_request_cancel(self->request));
	node_tell(other, state->to, MIB, state->memory);
	EXPECT_EQ(-EINPROGRESS, memtug_request_status(self->request));
	node_continue(state->from);
	EXPECT_TRUE(arrives(self));
}

TEST_F(coop, the_end_of_a_chunk_wakes_the_receiver)
{
	start(self, OUTWAIT);
	STORE(state->waiting, true);
	EXPECT_EQ(0, memtug_request_wait(self->request, PATIENCE_MS));
	STORE(state->waiting, false);
	EXPECT_TRUE(arrives(self));
	EXPECT_TRUE(state->roused);
}

static void send_one_chunk(struct node *node, void *arg)
{
	struct memtug_request *request; /* or the close would finish the send */

	close_gate(node, true);
	MUST(memtug_tag_send(peer_of(node, state->to), 0, buffer, 300 * KIB, NULL, &request));
	IDLE_UNTIL(LOAD(state->reading));
	node_close(node);
	memtug_request_free(request);
	if (state->memory == FROM_MALLOC)
		memset(buffer, 0, LENGTH);
	STORE(state->arrived, true);
}

/* Here the receiver's gate opens once the sender has closed and reused its buffer. */
TEST_F(coop, a_sender_that_closes_under_the_receivers_copy_gives_an_error_and_no_wrong_data)
{
	MUST(node_start(state->to, self->settings));
	MUST(node_start(state->from, self->settings));
	settle(state->from, state->to);
	node_post(state->from, send_one_chunk, NULL);
	close_gate(state->to, false);
	EXPECT_EQ(-ECONNRESET, memtug_tag_receive_wait(state->to->endpoint, NULL, 0, 0, buffer,
						       LENGTH, NULL, PATIENCE_MS, NULL));
}

TEST_F(coop, a_sender_killed_in_a_chunk_ends_the_receive)
{
	start(self, DIE);
	EXPECT_EQ(-ECONNRESET, finish(self->request));
	EXPECT_EQ(SIGKILL, node_reap(state->from));
	EXPECT_EQ(-ECONNRESET, failure_of(peer_of(state->to, state->from)));
	EXPECT_EQ(0, memtug_peer_remove(peer_of(state->to, state->from)));
}

TEST_F(coop, nothing_lands_in_the_buffer_once_a_close_has_returned)
{
	bool kept = state->memory == FROM_MALLOC;
	int result;

	start(self, DAWDLE);
	node_close(state->to);
	result = finish(self->request);
	EXPECT_TRUE(result == -ECANCELED || !result);
	if (kept) {
		EXPECT_TRUE(LOAD(state->passed));
		memset(buffer, 0, LENGTH);
	}
	WAIT_UNTIL(LOAD(state->sent));
	EXPECT_TRUE(state->send_status == -ECONNRESET || !state->send_status);
	EXPECT_TRUE(!kept || all_zero(buffer, LENGTH));
}

static void kill_the_sender(int number)
{
	kill(state->from->pid, SIGKILL);
}

TEST_F(coop, a_close_that_waits_for_a_chunk_ends_when_the_sender_dies)
{
	start(self, STOP);
	await_stop();
	signal(SIGALRM, kill_the_sender);
	ualarm(1000 * PAUSE_MS, 0);
	node_close(state->to);
	EXPECT_EQ(SIGKILL, node_reap(state->from));
	EXPECT_GT(0, finish(self->request));
}

FIXTURE(denied)
{
	FIXTURE_DATA(coop) coop;
};

FIXTURE_SETUP(denied)
{
	static const FIXTURE_VARIANT(coop) cma = { { .path = MEMTUG_PATH_CMA } };

	coop_setup(_metadata, &self->coop, &cma);
}

CHECKED_TEARDOWN(denied)

TEST_F(denied, a_chunk_that_the_sender_cannot_write_comes_another_way)
{
	start(&self->coop, REFUSE);
	EXPECT_TRUE(arrives(&self->coop));
}

TEST_F(denied, a_receiver_that_loses_its_path_half_way_gets_the_rest_by_copy)
{
	state->refuse_reads = true;
	start(&self->coop, DAWDLE);
	EXPECT_TRUE(arrives(&self->coop));
}

TEST_F(denied, both_may_lose_the_path_at_once)
{
	state->refuse_reads = true;
	start(&self->coop, REFUSE);
	EXPECT_TRUE(arrives(&self->coop));
}

TEST_HARNESS_MAIN
