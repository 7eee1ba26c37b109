// SPDX-License-Identifier: GPL-2.0
/* Every call that waits: its time-out's range, and the ways in which a program can end it. */
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "harness.h"

#ifdef __SANITIZE_ADDRESS__
/*
 * Cancelling a thread leaves stale poison on its stack. AddressSanitizer calls this to clear that,
 * and its own version would first report the poison under its argument.
 */
__attribute__((no_sanitize_address)) int sigaltstack(const stack_t *stack, stack_t *old)
{
	return (int)syscall(SYS_sigaltstack, stack, old);
}
#endif

FIXTURE(waiting)
{
	struct node *node, *stopped;
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer;
	struct memtug_request *request;
	struct memtug_counter *counter;
	int (*call)(FIXTURE_DATA(waiting) *self, int timeout_ms);
	pid_t thread_id;
	int result;
};

FIXTURE_VARIANT(waiting)
{
	int (*call)(FIXTURE_DATA(waiting) *self, int timeout_ms);
};

static uint64_t word, value;

#define CALL(name, expression)                                           \
	static int wait_##name(FIXTURE_DATA(waiting) *self, int timeout) \
	{                                                                \
		return expression;                                       \
	}                                                                \
	FIXTURE_VARIANT_ADD(waiting, name)                               \
	{                                                                \
		wait_##name                                              \
	}

CALL(request, memtug_request_wait(self->request, timeout));
CALL(counter, memtug_counter_wait(self->counter, 1, timeout));
CALL(peer_flush, memtug_peer_flush(self->peer, timeout));
CALL(endpoint_flush, memtug_endpoint_flush(self->endpoint, timeout));
CALL(word, memtug_word_wait(self->endpoint, &word, 8, &value, timeout));
CALL(probe, memtug_tag_probe(self->endpoint, NULL, 1, 0, NULL, timeout, NULL));
CALL(receive, memtug_tag_receive_wait(self->endpoint, NULL, 1, 0, &word, 8, NULL, timeout, NULL));
CALL(swap, memtug_tag_send_receive(self->peer, 1, "", 1, NULL, 1, 0, &word, 8, NULL, timeout));

FIXTURE_SETUP(waiting)
{
	test_begin();
	self->stopped = node_spawn("");
	self->node = node_with(node_local(), MEMTUG_ENDPOINT_SHARED, "");
	self->endpoint = self->node->endpoint;
	self->peer = connected(self->node, self->stopped);
	self->call = variant->call;
	node_stop(self->stopped);
	MUST(memtug_counter_create(self->endpoint, &self->counter));
	MUST(memtug_tag_send(self->peer, 0, tag_op_payload(0, MIB, 0), MIB, NULL, &self->request));
}

/* Whatever became of the wait, the endpoint works, and no receive was left posted. */
static void check_and_release(FIXTURE_DATA(waiting) *self)
{
	node_continue(self->stopped);
	CHECK_EQ(0, outcome(RECEIVE(self->stopped, .length = MIB)));
	CHECK_EQ(0, finish(self->request));
	SEND(self->stopped, self->node, .tag = 1, .length = 8);
	WAIT_UNTIL(holds(self->node, 1, 0));
	memtug_counter_destroy(self->counter);
}

CHECKED_TEARDOWN(waiting)

TEST_F(waiting, a_time_out_is_kept_and_a_negative_one_refused)
{
	EXPECT_EQ(-EINVAL, self->call(self, -2));
	EXPECT_EQ(-EINVAL, self->call(self, INT32_MIN));
	EXPECT_EQ(-ETIMEDOUT, self->call(self, 5));
	check_and_release(self);
}

static void take_signal(int number)
{
}

TEST_F(waiting, a_signal_whose_handler_does_not_restart_ends_it)
{
	struct itimerval often = { { 0, 5000 }, { 0, 5000 } }, never = {};

	SYS(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = take_signal }, NULL));
	SYS(setitimer(ITIMER_REAL, &often, NULL));
	EXPECT_EQ(-EINTR, self->call(self, PATIENCE_MS));
	SYS(setitimer(ITIMER_REAL, &never, NULL));
	check_and_release(self);
}

TEST_F(waiting, an_interrupt_that_comes_first_ends_one_wait)
{
	memtug_endpoint_interrupt(self->endpoint);
	EXPECT_EQ(-EINTR, self->call(self, PATIENCE_MS));
	EXPECT_EQ(-ETIMEDOUT, self->call(self, 5));
	check_and_release(self);
}

static void *wait_in_thread(void *arg)
{
	FIXTURE_DATA(waiting) *self = arg;

	STORE(self->thread_id, gettid());
	self->result = self->call(self, PATIENCE_MS);
	return NULL;
}

static pthread_t start_sleeper(FIXTURE_DATA(waiting) *self)
{
	pthread_t thread;

	CHECK_EQ(0, pthread_create(&thread, NULL, wait_in_thread, self));
	IDLE_UNTIL(LOAD(self->thread_id) && is_asleep(self->thread_id));
	return thread;
}

TEST_F(waiting, another_thread_ends_it)
{
	pthread_t thread = start_sleeper(self);

	memtug_endpoint_interrupt(self->endpoint);
	ASSERT_EQ(0, pthread_join(thread, NULL));
	EXPECT_EQ(-EINTR, self->result);
	check_and_release(self);
}

TEST_F(waiting, a_thread_that_is_cancelled_in_it_holds_up_no_other)
{
	pthread_t thread = start_sleeper(self);
	void *exit_value;

	ASSERT_EQ(0, pthread_cancel(thread));
	ASSERT_EQ(0, pthread_join(thread, &exit_value));
	EXPECT_EQ(PTHREAD_CANCELED, exit_value);
	check_and_release(self);
}

PAIR_FIXTURE(unshared)

/* The pause makes the next progress call look at the sockets. */
static void cancel_self(void)
{
	usleep(20000);
	CHECK_EQ(0, pthread_cancel(pthread_self()));
}

static void *receive_when_cancelled(void *endpoint)
{
	cancel_self();
	memtug_tag_receive_wait(endpoint, NULL, 1, 0, &word, 8, NULL, PATIENCE_MS, NULL);
	return NULL;
}

static void *poll_when_cancelled(void *endpoint)
{
	cancel_self();
	for (int64_t end = now_ms() + PATIENCE_MS; now_ms() < end;)
		memtug_endpoint_progress(endpoint);
	return NULL;
}

TEST_F(unshared, a_thread_that_is_cancelled_while_awake_leaves_the_endpoint_usable)
{
	void *(*const bodies[])(void *) = { receive_when_cancelled, poll_when_cancelled };
	pthread_t thread;
	void *exit_value;

	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
		ASSERT_EQ(0, pthread_create(&thread, NULL, bodies[i], self->to->endpoint));
		ASSERT_EQ(0, pthread_join(thread, &exit_value));
		EXPECT_EQ(PTHREAD_CANCELED, exit_value);
		ASSERT_LE(0, memtug_endpoint_progress(self->to->endpoint));
	}
	SEND(self->from, self->to, .tag = 1, .length = 8);
	WAIT_UNTIL(holds(self->to, 1, 0));
}

static int probe_for(const struct node *node, int timeout_ms)
{
	return memtug_tag_probe(node->endpoint, NULL, 1, 0, NULL, timeout_ms, NULL);
}

/* A signal that comes before the sleep ends nothing, so this may take several tries. */
TEST_F(unshared, a_handler_that_was_installed_just_now_ends_a_wait)
{
	struct sigaction restarting = { .sa_handler = take_signal, .sa_flags = SA_RESTART };
	struct itimerval soon = { .it_value = { 0, 20000 } };
	int result = 0;

	for (int i = 0; i < 20 && result != -EINTR; i++) {
		SYS(sigaction(SIGALRM, &restarting, NULL));
		usleep(60000);
		ASSERT_EQ(-ETIMEDOUT, probe_for(self->to, 5));
		SYS(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = take_signal }, NULL));
		SYS(setitimer(ITIMER_REAL, &soon, NULL));
		result = probe_for(self->to, 100);
	}
	EXPECT_EQ(-EINTR, result);
}

TEST_HARNESS_MAIN
