// SPDX-License-Identifier: GPL-2.0
/* What repeated operations cost in system calls and page faults, which no load can change. */
#include <linux/mempolicy.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "harness.h"
#include "trace.h"

#define LENGTH (256 * KIB)
#define REPEATS 100
#define BATCH 64

struct cost {
	long calls; /* but for those that the clock sets off */
	long ioctls;
	long faults;
};

/* Both endpoints are in one traced child, so that the cost is that of both sides. */
struct bench {
	struct node *child;
	struct node *owner;
	struct target *target;
	struct memtug_peer *peer;
	struct memtug_remote *remote;
	unsigned char *buffer;
	const char *settings;
	enum memory memory;
	void (*operation)(struct bench *bench);
	long faults;
};

FIXTURE(cost)
{
	struct bench *bench;
};

FIXTURE_SETUP(cost)
{
	test_begin();
	SKIP_IF(SANITIZED ? "the sanitizer has costs of its own" : trace_prepare());
	self->bench = shared(sizeof(*self->bench));
}

CHECKED_TEARDOWN(cost)

static void set_up(struct node *child, void *arg)
{
	struct bench *bench = arg;

	/* With no policy, NUMA balancing unmaps pages now and then to see who touches them. */
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
	/* So does khugepaged, to collapse them. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	forbid_pins();
	MUST(node_start(child, bench->settings));
	bench->owner = node_open(bench->settings);
	bench->peer = connected(child, bench->owner);
	bench->target = target_create(bench->owner, bench->memory, LENGTH, READ_WRITE);
	bench->remote = target_open(child, bench->target);
	bench->buffer = noise_copy(1, LENGTH);
}

static long faults_so_far(void)
{
	struct rusage usage;

	SYS(getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt + usage.ru_majflt;
}

/* The two calls of getrusage() mark the stretch for the tracer. */
static void repeat(struct node *child, void *arg)
{
	struct bench *bench = arg;
	long before;

	trace_me();
	before = faults_so_far();
	for (int i = 0; i < REPEATS; i++)
		bench->operation(bench);
	bench->faults = faults_so_far() - before;
}

/* A look at the sockets or the peer once a tick, and at the module and the peer's process less often. */
static bool is_periodic(long call)
{
#ifdef SYS_poll
	if (call == SYS_poll || call == SYS_epoll_wait)
		return true;
#endif
	return call == SYS_ppoll || call == SYS_epoll_pwait || call == SYS_openat ||
	       call == SYS_close || call == SYS_getsockopt || call == SYS_pidfd_open;
}

static struct cost measure_once(struct bench *bench)
{
	int64_t start = now_ms();
	struct cost cost = {};
	long call, periodic = 0;

	node_post(bench->child, repeat, bench);
	trace_attach(bench->child);
	while (trace_step(bench->child) != SYS_getrusage)
		continue;
	while ((call = trace_step(bench->child)) != SYS_getrusage) {
		periodic += is_periodic(call);
		cost.calls += call >= 0 && !is_periodic(call) && call != SYS_clock_gettime;
		cost.ioctls += call == SYS_ioctl;
	}
	trace_detach(bench->child);
	node_wait(bench->child);
	CHECK(periodic <= 3 * (now_ms() - start) + 8);
	cost.faults = bench->faults;
	return cost;
}

/* Enough to go round every ring, so that each page has been touched. */
static void warm_up(struct node *child, void *arg)
{
	struct bench *bench = arg;

	for (int i = 0; i < 3 * REPEATS; i++)
		bench->operation(bench);
}

/* The first traced round is slow enough to warm up what the library does once a tick. */
static struct cost measure(struct bench *bench, const char *settings, enum memory memory,
			   void (*operation)(struct bench *bench))
{
	*bench = (struct bench){ .settings = settings, .memory = memory, .operation = operation };
	bench->child = node_fork();
	node_call(bench->child, set_up, bench);
	node_call(bench->child, warm_up, bench);
	measure_once(bench);
	return measure_once(bench);
}

static void get_and_put(struct bench *bench)
{
	MUST(memtug_get(bench->remote, 0, bench->buffer, LENGTH, NULL, NULL));
	MUST(memtug_put(bench->remote, 0, bench->buffer, LENGTH, NULL, NULL));
	MUST(memtug_peer_flush(bench->peer, 0));
}

TEST_F(cost, mapped_allocator_memory_takes_no_call_and_no_fault)
{
	struct cost cost = measure(self->bench, "", FROM_ALLOCATOR, get_and_put);

	EXPECT_EQ(0, cost.calls);
	EXPECT_EQ(0, cost.faults);
}

TEST_F(cost, mapped_malloc_memory_takes_no_call_and_no_fault)
{
	struct cost cost;

	SKIP_IF(module_skip_reason());
	cost = measure(self->bench, "", FROM_MALLOC, get_and_put);
	EXPECT_EQ(0, cost.calls);
	EXPECT_EQ(0, cost.faults);
}

TEST_F(cost, the_device_takes_one_ioctl_a_transfer)
{
	struct cost cost;

	SKIP_IF(module_skip_reason());
	cost = measure(self->bench, "paths=device", FROM_MALLOC, get_and_put);
	EXPECT_EQ(2 * REPEATS, cost.calls);
	EXPECT_EQ(2 * REPEATS, cost.ioctls);
}

TEST_F(cost, cma_takes_one_call_a_get_and_at_most_two_a_put)
{
	SKIP_IF(cma_skip_reason());
	EXPECT_GE(3 * REPEATS, measure(self->bench, "paths=cma", FROM_MALLOC, get_and_put).calls);
}

static void queue_a_batch(struct bench *bench)
{
	struct memtug_op op = { .size = sizeof(op), .flags = MEMTUG_OP_BACKGROUND };

	for (uint64_t at = 0; at < BATCH * KIB; at += KIB)
		MUST(memtug_get(bench->remote, at, bench->buffer + at, KIB, &op, NULL));
	MUST(memtug_peer_flush(bench->peer, MEMTUG_FOREVER));
	CHECK(same(bench->target->model, bench->buffer, BATCH * KIB));
}

TEST_F(cost, sixty_four_queued_copies_take_one_call)
{
	struct cost cost;

	SKIP_IF(background_skip_reason());
	cost = measure(self->bench, "", FROM_MALLOC, queue_a_batch);
	EXPECT_EQ(REPEATS, cost.calls);
	EXPECT_EQ(0, cost.ioctls);
}

static void check_message(struct memtug_peer *peer, const void *data, uint64_t length, void *arg)
{
	struct bench *bench = arg;

	CHECK(same(bench->buffer, data, length));
	bench->owner->received++;
}

static void send_buffer(struct bench *bench, uint64_t length)
{
	uint64_t before = bench->owner->received;

	bench->buffer[length - 1]++;
	MUST(memtug_am_set_handler(bench->owner->endpoint, 0, check_message, bench));
	MUST(memtug_am_send(bench->peer, 0, bench->buffer, length, NULL, NULL));
	while (bench->owner->received == before || peer_info(bench->peer).pending) {
		MUST(memtug_endpoint_progress(bench->owner->endpoint));
		MUST(memtug_endpoint_progress(bench->child->endpoint));
	}
}

static void send_short_ones(struct bench *bench)
{
	for (int i = 0; i < 20; i++)
		send_buffer(bench, 8 << i % 12);
}

static void send_a_long_one(struct bench *bench)
{
	send_buffer(bench, LENGTH);
}

TEST_F(cost, short_messages_take_no_call_and_no_fault)
{
	struct cost cost = measure(self->bench, "", FROM_MALLOC, send_short_ones);

	EXPECT_EQ(0, cost.calls);
	EXPECT_EQ(0, cost.faults);
}

static void tell(struct bench *bench, const void *data, void *buffer, uint64_t length)
{
	struct memtug_request *request;

	MUST(memtug_tag_receive(bench->owner->endpoint, NULL, length, 0, buffer, length, NULL,
				&request));
	MUST(memtug_tag_send(bench->peer, length, data, length, NULL, NULL));
	while (memtug_request_status(request) || peer_info(bench->peer).pending) {
		MUST(memtug_endpoint_progress(bench->owner->endpoint));
		MUST(memtug_endpoint_progress(bench->child->endpoint));
	}
	memtug_request_free(request);
}

static void tell_short_ones(struct bench *bench)
{
	for (int i = 0; i < 20; i++)
		tell(bench, noise(0), bench->buffer, 8 << i % 12);
}

static void add_one(struct bench *bench)
{
	struct memtug_update update = { target_word(bench->target), 1, 0, MEMTUG_ATOMIC_ADD, 8 };

	MUST(memtug_atomic(bench->remote, &update, bench->buffer, NULL, NULL));
}

TEST_F(cost, short_tagged_messages_and_mapped_atomics_take_no_call_and_no_fault)
{
	struct cost cost = measure(self->bench, "", FROM_MALLOC, tell_short_ones);

	EXPECT_EQ(0, cost.calls);
	EXPECT_EQ(0, cost.faults);
	cost = measure(self->bench, "", FROM_ALLOCATOR, add_one);
	EXPECT_EQ(0, cost.calls);
	EXPECT_EQ(0, cost.faults);
}

TEST_F(cost, a_long_message_from_the_same_malloc_buffer_takes_no_call_and_no_fault)
{
	struct cost cost;

	SKIP_IF(module_skip_reason());
	/* So few records go round only a small ring. A list of paths keeps the pipeline from being tried. */
	cost = measure(self->bench,
		       "single_copy_threshold=64K fast_box_size=4K paths=mapped,device",
		       FROM_MALLOC, send_a_long_one);
	EXPECT_EQ(0, cost.calls);
	EXPECT_EQ(0, cost.faults);

	/* It is the cache that saves them: otherwise each is registered, copied and withdrawn. */
	cost = measure(
		self->bench,
		"single_copy_threshold=64K registration_cache=0 paths=device sender_help=off",
		FROM_MALLOC, send_a_long_one);
	EXPECT_EQ(3 * REPEATS, cost.ioctls);
}

TEST_HARNESS_MAIN
