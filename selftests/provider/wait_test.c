// SPDX-License-Identifier: GPL-2.0
/* Blocking reads, descriptors, and giving up the core. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "harness.h"

#define THREADS 3

PAIR_FIXTURE(wait);

/* These take the place of the C library's, so that the machine's load plays no part. */
static atomic_int yields;
static bool contended; /* another thread runs during each yield */

int sched_yield(void)
{
	yields++;
	return contended ? usleep(10) : 0;
}

int getrusage(__rusage_who_t who, struct rusage *usage)
{
	*usage = (struct rusage){ .ru_nivcsw = contended ? yields : 0 };
	return 0;
}

struct waiter {
	struct test_ep *tep;
	uint64_t threshold; /* of the receive counter, or 0 to read the queue */
	pthread_t thread;
	atomic_int tid;
	ssize_t result;
};

static void *waiter_thread(void *arg)
{
	struct waiter *waiter = arg;
	struct fi_cq_tagged_entry entry;

	waiter->tid = gettid();
	if (waiter->threshold)
		waiter->result = fi_cntr_wait(waiter->tep->received, waiter->threshold, -1);
	else
		waiter->result = fi_cq_sread(waiter->tep->cq, &entry, 1, NULL, -1);
	return NULL;
}

static bool is_asleep(int tid)
{
	char path[64], state = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
	file = fopen(path, "r");
	CHECK(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
	fclose(file);
	return state == 'S';
}

/* Returns once it is asleep. One that spins for ever fails the test. */
static void waiter_start(struct waiter *waiter)
{
	int64_t end = now_ms() + PATIENCE_MS;

	CHECK(!pthread_create(&waiter->thread, NULL, waiter_thread, waiter));
	for (int naps = 0; naps < 3; usleep(2000)) {
		naps = waiter->tid && is_asleep(waiter->tid) ? naps + 1 : 0;
		CHECK(now_ms() < end);
	}
}

static ssize_t waiter_join(struct waiter *waiter)
{
	CHECK(!pthread_join(waiter->thread, NULL));
	return waiter->result;
}

TEST_F(wait, a_blocking_read_sleeps_until_a_message_a_signal_or_its_time_out)
{
	struct waiter first = { .tep = B }, second = { .tep = B };
	int64_t before;

	B->wait = FI_WAIT_UNSPEC;
	test_ep_pair(A, B);
	MUST(fi_recv(B->ep, NULL, 0, NULL, PEER, NULL));
	waiter_start(&first);
	MUST(fi_inject(A->ep, NULL, 0, PEER));
	EXPECT_EQ(1, waiter_join(&first));
	waiter_start(&second);
	MUST(fi_cq_signal(B->cq));
	EXPECT_EQ(-FI_EAGAIN, waiter_join(&second));
	before = now_ms();
	EXPECT_EQ(-FI_EAGAIN, fi_cq_sread(B->cq, NULL, 0, NULL, 20));
	EXPECT_EQ(-FI_ETIMEDOUT, fi_cntr_wait(B->received, 2, 20));
	EXPECT_LE(40, now_ms() - before);
}

TEST_F(wait, each_of_several_sleepers_wakes_for_its_own_threshold)
{
	struct waiter waiters[THREADS] = { 0 };

	B->threading = FI_THREAD_SAFE;
	B->wait = FI_WAIT_UNSPEC;
	test_ep_pair(A, B);
	for (int i = 0; i < THREADS; i++) {
		waiters[i].tep = B;
		waiters[i].threshold = i + 1;
		waiter_start(&waiters[i]);
	}
	MUST(fi_recv(B->ep, NULL, 0, NULL, PEER, NULL));
	MUST(fi_inject(A->ep, NULL, 0, PEER));
	EXPECT_EQ(0, waiter_join(&waiters[0]));
	MUST(fi_cntr_add(B->received, 1));
	EXPECT_EQ(0, waiter_join(&waiters[1]));
	MUST(fi_cntr_adderr(B->received, 1));
	EXPECT_EQ(-FI_EAVAIL, waiter_join(&waiters[2]));
}

/* The message is there already, so no peer will wake the sleeper. */
TEST_F(wait, a_sleeper_wakes_for_what_another_thread_posts)
{
	struct waiter waiter = { .tep = B };

	B->threading = FI_THREAD_SAFE;
	B->wait = FI_WAIT_UNSPEC;
	test_ep_pair(A, B);
	MUST(fi_inject(A->ep, NULL, 0, PEER));
	test_ep_drain(B);
	waiter_start(&waiter);
	MUST(fi_recv(B->ep, NULL, 0, NULL, PEER, NULL));
	EXPECT_EQ(1, waiter_join(&waiter));
}

TEST_F(wait, the_descriptor_becomes_readable_after_trywait)
{
	struct pollfd ready = { .events = POLLIN };
	struct fid *fid;

	B->wait = FI_WAIT_FD;
	test_ep_pair(A, B);
	fid = &B->cq->fid;
	MUST(fi_control(fid, FI_GETWAIT, &ready.fd));
	for (int i = 0; i < 50; i++) {
		MUST(fi_recv(B->ep, NULL, 0, NULL, PEER, NULL));
		while (fi_trywait(B->fabric, &fid, 1) || poll(&ready, 1, 0))
			ASSERT_EQ(-FI_EAGAIN, fi_cq_read(B->cq, NULL, 0));
		while (fi_inject(A->ep, NULL, 0, PEER))
			;
		ASSERT_EQ(1, poll(&ready, 1, 0));
		while (fi_cntr_read(B->received) <= (uint64_t)i)
			;
		ASSERT_EQ(-FI_EAGAIN, fi_trywait(B->fabric, &fid, 1));
		test_ep_expect(B, NULL, 0);
	}
}

static int yields_with(struct test_ep *tep, int ranks)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", ranks);
	setenv("OMPI_COMM_WORLD_SIZE", text, 1);
	setenv("OMPI_COMM_WORLD_LOCAL_SIZE", text, 1);
	test_ep_open(tep);
	yields = 0;
	for (int i = 0; i < 4000; i++)
		CHECK_EQ(-FI_EAGAIN, fi_cq_read(tep->cq, NULL, 0));
	return yields;
}

static int cores(void)
{
	cpu_set_t set;

	SYS(sched_getaffinity(0, sizeof(set), &set));
	return CPU_COUNT(&set);
}

TEST_F(wait, an_empty_poll_gives_up_the_core_when_ranks_outnumber_cores)
{
	EXPECT_LE(400, yields_with(A, cores() + 1));
}

TEST_F(wait, a_rank_bound_to_a_core_of_its_own_seldom_yields)
{
	int ranks = cores();
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	SYS(sched_setaffinity(0, sizeof(one), &one));
	EXPECT_EQ(4000 / 256, yields_with(A, ranks));
}

TEST_F(wait, a_core_that_the_launcher_did_not_know_to_be_shared_is_given_up)
{
	contended = true;
	EXPECT_LE(400, yields_with(A, 1));
}

TEST_F(wait, yield_after_overrides_the_policy)
{
	setenv("FI_MEMTUG_YIELD_AFTER", "1000", 1);
	EXPECT_EQ(4, yields_with(A, cores() + 1));
}

TEST_F(wait, yield_after_0_never_yields)
{
	setenv("FI_MEMTUG_YIELD_AFTER", "0", 1);
	EXPECT_EQ(0, yields_with(A, cores() + 1));
}

TEST_HARNESS_MAIN
