// SPDX-License-Identifier: GPL-2.0
/*
 * A peer cannot block the owner, and every wait is killable. Peers here are stopped, or stuck in a
 * fault that userfaultfd never answers, so a module that waited for them would time the test out.
 */
#include <sys/time.h>
#include <time.h>

#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

/* Start a peer that copies the whole region, and gets stuck half way through its own buffer. */
static void stick_peer(FIXTURE_DATA(region) *self, struct child *peer, struct stall *stall,
		       uint32_t direction, uint64_t cookie)
{
	in_child(peer) {
		char *buf = memory_fresh(AREA);
		struct memtug_ioc_copy copy = copy_request(direction, cookie, 0, to_u64(buf), AREA);

		pattern_fill(buf, AREA / 2, SEED_PEER, 0);
		stall_start(stall, buf + AREA / 2, AREA / 2);
		stall_send(stall, peer);
		child_send(peer, copy_run(self->fd, &copy));
		child_send(peer, copy.copied);
		child_send(peer, pattern_holds(buf + AREA / 2, AREA / 2, SEED_ZEROES, 0));
	}
	stall_receive(stall, peer);
	stall_await(stall);
}

/* Let the peer go on. Its copy must stop where it was, and leave the rest of its buffer alone. */
static bool peer_was_cut_off(struct child *peer, const struct stall *stall)
{
	stall_end(stall);
	return (int)child_receive(peer) == -ENOENT && child_receive(peer) <= AREA / 2 &&
	       child_receive(peer) && !child_wait(peer);
}

TEST_F(region, a_stuck_get_does_not_delay_deregistration)
{
	struct stall stall;
	struct child peer;

	NEED_STALLS();
	stick_peer(self, &peer, &stall, MEMTUG_COPY_GET, self->cookie);
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_TRUE(usage_is(self->fd, 0, 0, 0));
	if (node_is_ours())
		EXPECT_TRUE(node_pins_return_to(self->node_pins));
	EXPECT_TRUE(peer_was_cut_off(&peer, &stall));
}

TEST_F(region, a_stuck_put_writes_nothing_after_deregistration)
{
	struct stall stall;
	struct child peer;

	NEED_STALLS();
	stick_peer(self, &peer, &stall, MEMTUG_COPY_PUT, self->cookie);
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	pattern_fill(self->mem, AREA, SEED_LATER, 0);
	EXPECT_TRUE(peer_was_cut_off(&peer, &stall));
	EXPECT_TRUE(pattern_holds(self->mem, AREA, SEED_LATER, 0));
}

TEST_F(region, a_stuck_copy_does_not_delay_the_owners_exit)
{
	struct child owner, peer;
	struct stall stall;

	NEED_STALLS();
	in_child(&owner)
		child_step(&owner,
			   region_make(device_open(), self->kind | RIGHTS_RW, self->mem, AREA));
	stick_peer(self, &peer, &stall, MEMTUG_COPY_GET, child_receive(&owner));
	EXPECT_TRUE(child_kill(&owner));
	EXPECT_TRUE(eventually(usage_is(self->fd, 1, 0, CHARGE(AREA))));
	EXPECT_TRUE(peer_was_cut_off(&peer, &stall));
}

TEST_F(region, a_stuck_copy_does_not_keep_a_single_use_region_from_its_owner)
{
	uint32_t flags = self->kind | RIGHTS_RW | MEMTUG_REGION_SINGLE_USE;
	uint64_t cookie = region_make(self->fd, flags, self->mem, AREA);
	struct stall stall;
	struct child peer;
	int ret;

	NEED_STALLS();
	stick_peer(self, &peer, &stall, MEMTUG_COPY_PUT, cookie);
	ret = region_deregister(self->fd, cookie);
	EXPECT_TRUE(ret == 0 || ret == -ENOENT);
	EXPECT_TRUE(usage_is(self->fd, 1, 0, CHARGE(AREA)));
	EXPECT_TRUE(peer_was_cut_off(&peer, &stall));
}

TEST_F(region, a_stuck_copy_hinders_nobody_and_finishes_when_it_can)
{
	struct stall stall;
	struct child peer;

	NEED_STALLS();
	stick_peer(self, &peer, &stall, MEMTUG_COPY_GET, self->cookie);
	EXPECT_EQ(0, mprotect(self->mem, AREA, PROT_READ));
	EXPECT_TRUE(region_holds(self->fd, self->cookie, 0, AREA, SEED_OWNER, 0));
	EXPECT_TRUE(
		pattern_holds(map_make(self->fd, 0, self->cookie, AREA).mem, AREA, SEED_OWNER, 0));
	EXPECT_EQ(0,
		  region_deregister(self->fd, region_make(self->fd, RIGHTS_RW, self->buf, AREA)));
	stall_end(&stall);
	EXPECT_EQ(0, child_receive(&peer));
	EXPECT_EQ(AREA, child_receive(&peer));
}

TEST_F(region, a_stuck_copy_can_be_killed)
{
	struct stall stall;
	struct child peer;

	NEED_STALLS();
	stick_peer(self, &peer, &stall, MEMTUG_COPY_PUT, self->cookie);
	EXPECT_TRUE(child_kill(&peer));
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
}

TEST_F(region, a_peer_stuck_on_its_iovecs_does_not_delay_deregistration)
{
	struct stall stall;
	struct child peer;

	NEED_STALLS();
	in_child(&peer) {
		struct memtug_ioc_copy copy = copy_request(MEMTUG_COPY_GET | MEMTUG_COPY_IOVEC,
							   self->cookie, 0, 0, 1);

		stall_start(&stall, memory_fresh(PAGE), PAGE);
		stall_send(&stall, &peer);
		copy.local = to_u64(stall.mem);
		copy.nr_iov = 1;
		copy_run(self->fd, &copy);
	}
	stall_receive(&stall, &peer);
	stall_await(&stall);
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_TRUE(child_kill(&peer));
}

TEST_F(region, a_stuck_registration_hinders_nobody_and_can_be_killed)
{
	struct stall stall;
	struct child other;

	NEED_STALLS();
	in_child(&other) {
		char *mem = memory_fresh(AREA);

		stall_start(&stall, mem + AREA / 2, AREA / 2);
		stall_send(&stall, &other);
		region_register(self->fd, RIGHTS_RW, mem, AREA);
	}
	stall_receive(&stall, &other);
	stall_await(&stall);
	EXPECT_EQ(0, region_deregister(self->fd, self->cookie));
	EXPECT_LT(0, region_register(self->fd, self->kind | RIGHTS_RW, self->mem, AREA));
	EXPECT_TRUE(child_kill(&other));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, CHARGE(AREA)));
}

TEST_F(region, a_stopped_peer_does_not_delay_deregistration)
{
	char *mem = memory_filled(MIB, SEED_OTHER);

	for (unsigned int i = 0; i < scaled(5); i++) {
		uint64_t cookie = region_make(self->fd, self->kind | RIGHTS_ALL, mem, MIB);
		struct child peer;

		in_child(&peer) {
			struct mapping map = map_make(self->fd, 0, cookie, MIB);
			int ret;

			child_send(&peer, try_read(map.mem));
			do
				ret = region_get(self->fd, cookie, 0, mem, MIB);
			while (!ret);
			EXPECT_EQ(-ENOENT, ret);
			EXPECT_EQ(SIGBUS, try_read(map.mem));
		}
		EXPECT_EQ(0, child_receive(&peer));
		usleep(1000 * i);
		child_stop(&peer);
		EXPECT_EQ(0, region_deregister(self->fd, cookie));
		kill(peer.pid, SIGCONT);
		EXPECT_EQ(0, child_wait(&peer));
	}
}

static unsigned int signals_handled;

static void count_signal(int number)
{
	__atomic_fetch_add(&signals_handled, 1, __ATOMIC_RELAXED);
}

/* With no SA_RESTART, a call that gave way to the signal would fail with EINTR. */
static void handle_alarms(void)
{
	const struct sigaction action = { .sa_handler = count_signal };

	sigaction(SIGALRM, &action, NULL);
}

TEST_F(region, handled_signals_fail_no_call)
{
	const struct itimerval often = { { 0, 2000 }, { 0, 2000 } }, never = { 0 };

	handle_alarms();
	ASSERT_EQ(0, setitimer(ITIMER_REAL, &often, NULL));
	do {
		char *mem = memory_fresh(MIB), *buf = memory_fresh(MIB);
		int64_t cookie = region_register(self->fd, self->kind | RIGHTS_ALL, mem, MIB);

		ASSERT_LT(0, cookie);
		ASSERT_EQ(0, region_get(self->fd, cookie, 0, buf, MIB));
		ASSERT_EQ(0, map_try(self->fd, 0, cookie, 0, MIB));
		ASSERT_EQ(0, region_deregister(self->fd, cookie));
		munmap(mem, MIB);
		munmap(buf, MIB);
	} while (__atomic_load_n(&signals_handled, __ATOMIC_RELAXED) < scaled(100));
	setitimer(ITIMER_REAL, &never, NULL);
}

#define MOST_SIGNALS 100

/* Armed anew by each signal, so that even the slowest guest has time between two. */
static void signal_again_soon(int number)
{
	if (__atomic_fetch_add(&signals_handled, 1, __ATOMIC_RELAXED) < MOST_SIGNALS)
		/* NOLINTNEXTLINE(bugprone-signal-handler): it is a bare system call. */
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200 }, NULL);
}

/* The first call of an address space locks all of its mappings, which takes longer than that. */
static void map_many(void)
{
	int file = memory_file(PAGE, SEED_OTHER);

	for (unsigned int i = 0; i < scaled(4000); i++)
		memory_of_file(file, PAGE, PROT_READ, MAP_PRIVATE);
}

TEST_F(region, a_fast_timer_does_not_keep_a_first_registration_from_finishing)
{
	struct child child;

	in_child(&child) {
		map_many();
		signal(SIGALRM, signal_again_soon);
		raise(SIGALRM);
		EXPECT_LT(0, region_register(self->fd, self->kind | RIGHTS_RW, self->buf, AREA));
		EXPECT_GT(MOST_SIGNALS, __atomic_load_n(&signals_handled, __ATOMIC_RELAXED));
	}
	EXPECT_EQ(0, child_wait(&child));
}

static double cpu_seconds(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time))
		die("cannot read the child's CPU time");
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* The child gets a millisecond of CPU between two stops. It shares the parent's CPU, and gives way. */
TEST_F(region, frequent_stops_do_not_keep_a_first_registration_from_finishing)
{
	volatile bool *done = memory_shared(PAGE);
	struct child child;
	unsigned int stops;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(cpus), &cpus));
	in_child(&child) {
		map_many();
		ASSERT_EQ(0, setpriority(PRIO_PROCESS, 0, 19));
		child_send(&child, 0);
		EXPECT_LT(0, region_register(self->fd, self->kind | RIGHTS_RW, self->buf, AREA));
		*done = true;
		child_idle();
	}
	child_receive(&child);
	for (stops = 0; !*done && stops < MOST_SIGNALS; stops++) {
		double until = cpu_seconds(child.pid) + 0.001;

		while (!*done && cpu_seconds(child.pid) < until)
			usleep(500);
		child_stop(&child);
		kill(child.pid, SIGCONT);
	}
	EXPECT_GT(MOST_SIGNALS, stops);
	EXPECT_TRUE(child_kill(&child));
}

#ifdef HAVE_LIBURING
/* Each time-out interrupts the submitter with task work, which starts the next. */
TEST_F(region, io_uring_task_work_does_not_keep_a_first_registration_from_finishing)
{
	const struct __kernel_timespec soon = { .tv_nsec = 1000000 };
	struct child child;

	NEED_RINGS();
	in_child(&child) {
		struct io_uring_cqe completion;
		unsigned int expired = 0;
		struct ring ring;

		map_many();
		ASSERT_EQ(0, ring_open(&ring, 0));
		for (int i = 0; i < MOST_SIGNALS; i++)
			*ring_queue(&ring) = (struct io_uring_sqe){ .opcode = IORING_OP_TIMEOUT,
								    .flags = IOSQE_IO_HARDLINK,
								    .addr = to_u64(&soon),
								    .len = 1 };
		ring_submit(&ring, 0);
		EXPECT_LT(0, region_register(self->fd, self->kind | RIGHTS_RW, self->buf, AREA));
		while (ring_peek(&ring, &completion))
			expired++;
		EXPECT_GT(MOST_SIGNALS, expired);
	}
	EXPECT_EQ(0, child_wait(&child));
}
#endif

TEST_F(region, a_stuck_copy_outlasts_a_signal_and_a_stop)
{
	struct stall stall;
	struct child peer;

	NEED_STALLS();
	handle_alarms();
	stick_peer(self, &peer, &stall, MEMTUG_COPY_GET, self->cookie);
	kill(peer.pid, SIGALRM);
	kill(peer.pid, SIGSTOP);
	/* Time for a wrong module to give up. A right one passes however long this is. */
	usleep(50000);
	stall_end(&stall);
	kill(peer.pid, SIGCONT);
	EXPECT_EQ(0, (int)child_receive(&peer));
	EXPECT_EQ(AREA, child_receive(&peer));
}

TEST_HARNESS_MAIN
