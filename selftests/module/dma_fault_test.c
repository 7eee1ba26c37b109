// SPDX-License-Identifier: GPL-2.0
/* DMA engines that are limited, slow, failing, hung or removed, as the mock driver plays them. */
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "dma.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

/* The mock as ioatdma, which resets a channel when it is released, and as idxd, which does not. */
#define LIKE_IOATDMA "terminate=0 name=ioatdma"
#define LIKE_IDXD "terminate=0 unordered=1"
/* The file and the text that unbind a driver from the first engine, and from its queue. */
#define UNBIND_ENGINE MOCK_DEVICE ".0/driver/unbind", "memtug_dma_mock.0"
#define UNBIND_QUEUE MOCK_DEVICE "_queue.0/driver/unbind", "memtug_dma_mock_queue.0"

/*
 * A copy holds its destination's mmap lock while the engine has it. So whatever is to wait for a
 * paused engine runs in a child, and the test itself stays free to act.
 */

static bool sleeps_in_kernel(pid_t pid)
{
	char *stat = file_read("/proc/%d/stat", pid);
	bool sleeps = stat && strstr(stat, ") D ");

	free(stat);
	return sleeps;
}

static bool has_answered(const struct child *child, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = child->channel, .events = POLLIN }, 1, timeout_ms);
}

/* Whether the child goes to sleep in the kernel and stays there, instead of answering. */
static bool is_kept_waiting(const struct child *child)
{
	return eventually(has_answered(child, 0) || sleeps_in_kernel(child->pid)) &&
	       !has_answered(child, 50);
}

/*
 * Has a child put @ends' buffer, and returns once the paused engine has the first step. The child's
 * next two words are the result and the count.
 */
static void start_held_put(struct child *holder, const struct ends *ends)
{
	mock_hold(true);
	in_child(holder) {
		struct memtug_ioc_copy put = copy_request(DMA_PUT, ends->cookie, 0,
							  to_u64(ends->buf), ends->len);

		child_send(holder, copy_run(device_open(), &put));
		child_send(holder, put.copied);
	}
	if (!eventually(mock_has_work()))
		die("the copy did not reach the engine");
}

/* A child with a region over @ends' memory, which calls @act when it is told to, and answers. */
static void start_owner(struct child *owner, struct ends *ends, uint32_t kind,
			bool (*act)(int fd, const struct ends *ends))
{
	in_child(owner) {
		int fd = device_open();

		ends->cookie = region_make(fd, kind | RIGHTS_RW, ends->mem, ends->len);
		child_step(owner, ends->cookie);
		child_step(owner, act(fd, ends));
	}
	ends->cookie = child_receive(owner);
}

static struct ends unregistered_ends(size_t len)
{
	return (struct ends){ memory_filled(len, SEED_OWNER), memory_filled(len, SEED_PEER), len,
			      0 };
}

static bool has_first_step_only(const struct ends *ends)
{
	return pattern_holds(ends->mem, STEP, SEED_PEER, 0) &&
	       pattern_holds(ends->mem + STEP, ends->len - STEP, SEED_OWNER, STEP);
}

static bool deregisters(int fd, const struct ends *ends)
{
	return !region_deregister(fd, ends->cookie) && has_first_step_only(ends);
}

static bool closes(int fd, const struct ends *ends)
{
	return !close(fd) && has_first_step_only(ends);
}

static bool looks_at_first_step(int fd, const struct ends *ends)
{
	return has_first_step_only(ends);
}

static bool looks(int fd, const struct ends *ends)
{
	return pattern_holds(ends->mem, ends->len, SEED_PEER, 0);
}

static bool deregisters_and_looks(int fd, const struct ends *ends)
{
	return !region_deregister(fd, ends->cookie) && looks(fd, ends);
}

static bool protects(int fd, const struct ends *ends)
{
	return !mprotect(ends->mem, ends->len, PROT_READ) && looks(fd, ends);
}

static bool replaces(int fd, const struct ends *ends)
{
	memory_replace(ends->mem, ends->len, SEED_LATER);
	return pattern_holds(ends->mem, ends->len, SEED_LATER, 0);
}

static bool forks(int fd, const struct ends *ends)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(!looks(fd, ends));
	return waitpid(child, &status, 0) == child && !status && looks(fd, ends);
}

static bool (*const changes[])(int fd, const struct ends *ends) = { protects, replaces, forks };

TEST_F(region, with_no_channel_the_cpu_copies)
{
	struct ends ends = ends_make(self, BLOCK);

	NEED_MOCK("engines=0");
	EXPECT_EQ(0, ends_get_all(self->fd, &ends));
	EXPECT_EQ(0, offload_errors(self->fd));
}

TEST_F(region, the_cpu_copies_what_is_beyond_an_engines_limits)
{
	static const struct {
		const char *mock;
		size_t offset, at, len;
		size_t least, most; /* that the engine moves */
	} cases[] = {
		{ "align=8", 1, 257, BLOCK, BLOCK * 3 / 4, BLOCK - 256 },
		{ "align=8", 0, 64, BLOCK, 0, 0 },
		{ "descriptors=3 max_segment=1024", 0, 0, BLOCK, BLOCK, BLOCK },
		{ "max_segment=1024 " LIKE_IDXD, 0, 0, BLOCK, BLOCK, BLOCK },
		{ "max_segment=512", 0, 0, 3 * BLOCK, 3 * BLOCK, 3 * BLOCK },
		{ "descriptors=0", 0, 0, BLOCK, 0, 0 },
		{ "max_length=1024", 0, 0, BLOCK, 0, 0 },
		{ "address_bits=12", 0, 0, BLOCK, 0, 0 },
		{ "terminate=0", 0, 0, BLOCK, 0, 0 },
		{ "early=1", 0, 0, BLOCK, BLOCK, BLOCK },
	};
	struct ends ends = ends_make(self, 3 * BLOCK);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		size_t offloaded;

		NEED_MOCK(cases[i].mock);
		offloaded = ends_get(self->fd, &ends, cases[i].offset, cases[i].at, cases[i].len);
		EXPECT_TRUE(offloaded >= cases[i].least && offloaded <= cases[i].most)
		TH_LOG("%s: %zu", cases[i].mock, offloaded);
	}
	EXPECT_EQ(0, offload_errors(self->fd));
}

TEST_F(region, the_cpu_mends_what_an_engine_gets_wrong)
{
	struct ends ends = ends_make(self, BLOCK);

	NEED_MOCK("max_segment=4096 fail=3");
	EXPECT_EQ(0, ends_get_all(self->fd, &ends));
	EXPECT_EQ(1, offload_errors(self->fd));
	EXPECT_EQ(BLOCK, ends_get_all(self->fd, &ends));

	NEED_MOCK("max_segment=4096 fail=3 silent=1");
	EXPECT_EQ(BLOCK - 4096, ends_get_all(self->fd, &ends));
}

TEST_F(region, a_hung_engine_is_stopped_and_not_used_again)
{
	static const char *const mocks[] = { "hold=1", "hold=1 descriptors=1 " LIKE_IOATDMA };
	struct ends ends = ends_make(self, BLOCK);

	for (size_t i = 0; i < ARRAY_SIZE(mocks); i++) {
		NEED_MOCK(mocks[i]);
		ASSERT_EQ(0, node_set(PARAMETER("dma_timeout_ms"), 40));
		EXPECT_EQ(0, ends_get_all(self->fd, &ends));
		EXPECT_FALSE(mock_has_work());
		EXPECT_EQ(0, mock_in_use(0));
		EXPECT_EQ(1, engine_count("dma_hung_channels"));
		EXPECT_EQ(0, engine_count("dma_channels"));
		EXPECT_EQ(0, ends_get_all(self->fd, &ends));
		EXPECT_EQ(i + 1, offload_errors(self->fd));
	}
	NEED_MOCK("");
	EXPECT_EQ(0, engine_count("dma_hung_channels"));
	EXPECT_EQ(BLOCK, ends_get_all(self->fd, &ends));
}

TEST_F(region, an_engine_that_cannot_be_stopped_is_awaited_and_holds_up_nobody_else)
{
	static const char *const mocks[] = { LIKE_IDXD, "stubborn=1" };
	struct ends other = ends_make(self, BLOCK), ends = unregistered_ends(BLOCK);

	for (size_t i = 0; i < ARRAY_SIZE(mocks); i++) {
		struct child owner, holder;

		NEED_MOCK(mocks[i]);
		ASSERT_EQ(0, node_set(PARAMETER("dma_timeout_ms"), 200));
		start_owner(&owner, &ends, self->kind, looks);
		start_held_put(&holder, &ends);
		EXPECT_EQ(0, ends_get_all(self->fd, &other));
		EXPECT_TRUE(eventually(mock_in_use(0) == 0));
		EXPECT_FALSE(has_answered(&holder, 300));

		mock_hold(false);
		EXPECT_EQ(0, child_receive(&holder));
		EXPECT_TRUE(child_step(&owner, 0));
		EXPECT_EQ(0, child_wait(&holder));
		child_kill(&owner);
	}
}

TEST_F(region, a_hung_engines_pages_stay_pinned_until_its_driver_has_disabled_it)
{
	/* Few enough pages for idxd's queue to take them all at once. */
	struct ends ends = unregistered_ends(AREA);
	struct child owner, holder, admin;

	NEED_MOCK(LIKE_IDXD " linger=1");
	ASSERT_EQ(0, node_set(PARAMETER("dma_timeout_ms"), 40));
	start_owner(&owner, &ends, self->kind, deregisters_and_looks);
	start_held_put(&holder, &ends);
	child_send(&owner, 0);
	ASSERT_TRUE(eventually(engine_count("dma_hung_channels")));
	in_child(&admin)
		mock_set(UNBIND_QUEUE);
	EXPECT_TRUE(eventually(!engine_count("dma_hung_channels")));
	EXPECT_FALSE(has_answered(&owner, 300));
	EXPECT_FALSE(has_answered(&holder, 0));
	EXPECT_LE((long long)(CHARGE(AREA) + ends.len) / (long long)PAGE, node_pinned_pages());

	mock_set(MOCK_PARAMETER("linger"), "0");
	EXPECT_EQ(0, child_wait(&admin));
	EXPECT_EQ(0, child_receive(&holder));
	EXPECT_TRUE(child_receive(&owner));
	EXPECT_EQ(0, child_wait(&holder));
	child_kill(&owner);
}

TEST_F(region, deregistration_and_close_wait_for_the_engine_and_not_for_a_stopped_holder)
{
	static bool (*const enders[])(int fd, const struct ends *ends) = { deregisters, closes };
	struct ends ends = unregistered_ends(STEP + BLOCK);

	NEED_MOCK("");
	for (size_t i = 0; i < ARRAY_SIZE(enders); i++) {
		struct child owner, holder;

		start_owner(&owner, &ends, self->kind, enders[i]);
		start_held_put(&holder, &ends);
		kill(holder.pid, SIGSTOP);
		child_send(&owner, 0);
		EXPECT_TRUE(eventually(region_query(self->fd, ends.cookie, NULL) == -ENOENT));
		EXPECT_TRUE(is_kept_waiting(&owner));
		EXPECT_TRUE(usage_is(self->fd, 2, 0, CHARGE(AREA + ends.len)));
		mock_hold(false);
		EXPECT_TRUE(child_receive(&owner));
		kill(holder.pid, SIGCONT);
		EXPECT_EQ(-ENOENT, (int)child_receive(&holder));
		EXPECT_EQ(STEP, child_receive(&holder));
		EXPECT_EQ(0, child_wait(&holder));
		child_kill(&owner);
	}
}

/* The mock warns if the pages that it then writes have been freed. */
TEST_F(region, the_pages_of_an_owner_that_dies_stay_until_the_engine_has_finished)
{
	struct ends ends = unregistered_ends(STEP + BLOCK);
	struct child owner, holder;

	NEED_MOCK("");
	start_owner(&owner, &ends, self->kind, looks);
	start_held_put(&holder, &ends);
	kill(owner.pid, SIGKILL);
	EXPECT_TRUE(eventually(region_query(self->fd, ends.cookie, NULL) == -ENOENT));
	EXPECT_LE((long long)(STEP / PAGE), node_pinned_pages());
	mock_hold(false);
	EXPECT_EQ(-ENOENT, (int)child_receive(&holder));
	EXPECT_EQ(0, child_wait(&holder));
	EXPECT_EQ(-SIGKILL, child_wait(&owner));
}

TEST_F(region, a_killed_holder_finishes_only_the_step_that_the_engine_has)
{
	struct ends ends = unregistered_ends(STEP + BLOCK);
	struct child owner, holder;

	NEED_MOCK("");
	start_owner(&owner, &ends, self->kind, looks_at_first_step);
	start_held_put(&holder, &ends);
	kill(holder.pid, SIGKILL);
	EXPECT_TRUE(is_kept_waiting(&holder));
	mock_hold(false);
	EXPECT_EQ(-SIGKILL, child_wait(&holder));
	EXPECT_TRUE(child_step(&owner, 0));
	child_kill(&owner);
}

static long long context_switches(pid_t pid)
{
	return file_number("voluntary_ctxt_switches", "/proc/%d/status", pid);
}

TEST_F(region, a_copy_sleeps_while_the_engine_works)
{
	struct ends ends = unregistered_ends(BLOCK);
	struct child owner, holder;
	long long switches;

	NEED_MOCK("");
	start_owner(&owner, &ends, self->kind, looks);
	start_held_put(&holder, &ends);
	EXPECT_TRUE(is_kept_waiting(&holder));
	switches = context_switches(holder.pid);
	EXPECT_FALSE(has_answered(&holder, 100));
	EXPECT_TRUE(sleeps_in_kernel(holder.pid));
	EXPECT_EQ(switches, context_switches(holder.pid));
	mock_hold(false);
	EXPECT_EQ(0, child_wait(&holder));
	child_kill(&owner);
}

static void *get_in_thread(void *arg)
{
	const struct ends *ends = arg;
	struct memtug_ioc_copy get = copy_request(DMA_GET, ends->cookie, 0, to_u64(ends->mem),
						  ends->len);

	return to_pointer(copy_run(device_open(), &get));
}

/* A child that gets into @ends' memory in one thread, and calls @act in another when told to. */
static void start_held_get(struct child *holder, struct ends *ends,
			   bool (*act)(int fd, const struct ends *ends))
{
	mock_hold(true);
	in_child(holder) {
		pthread_t thread;

		pthread_create(&thread, NULL, get_in_thread, ends);
		child_receive(holder);
		child_step(holder, act(-1, ends));
	}
	if (!eventually(mock_has_work()))
		die("the copy did not reach the engine");
}

TEST_F(region, a_change_to_the_destination_waits_for_the_engine)
{
	struct ends ends = unregistered_ends(BLOCK);

	NEED_MOCK("");
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		struct child changer, holder;

		/* A pinned region keeps its pages, so that variant has a local buffer instead. */
		if (self->kind) {
			start_owner(&changer, &ends, self->kind, changes[i]);
			start_held_put(&holder, &ends);
		} else {
			ends.cookie = region_make(self->fd, RIGHTS_RW, ends.buf, BLOCK);
			start_held_get(&changer, &ends, changes[i]);
		}
		child_send(&changer, 0);
		EXPECT_TRUE(is_kept_waiting(&changer));
		mock_hold(false);
		EXPECT_TRUE(child_receive(&changer));
		EXPECT_TRUE(!self->kind || !child_wait(&holder));
		child_kill(&changer);
	}
}

static bool reuses(int fd, const struct ends *ends)
{
	pattern_fill(memory_move_away(ends->mem, ends->len), ends->len, SEED_OTHER, 0);
	return replaces(fd, ends);
}

static bool takes_its_mmap_lock(int fd, const struct ends *ends)
{
	return memory_fresh(PAGE);
}

/*
 * A held put keeps the channel, and a live target's mmap lock once the target's owner wants that too.
 * While a copy waits for either, its source's owner moves the pages away and reuses them.
 */
TEST_F(region, a_copy_that_waits_reads_no_page_that_its_source_has_given_up_meanwhile)
{
	static const uint32_t flags[] = { DMA_GET, MEMTUG_COPY_GET };

	NEED_MOCK("");
	for (size_t i = 0; i < (self->kind ? ARRAY_SIZE(flags) : 1); i++) {
		struct ends from = unregistered_ends(BLOCK), to = unregistered_ends(BLOCK);
		struct child source, target, blocker, holder;

		start_owner(&source, &from, MEMTUG_REGION_LIVE, reuses);
		start_owner(&target, &to, self->kind, takes_its_mmap_lock);
		start_held_put(&blocker, &to);
		child_send(&target, 0);
		EXPECT_EQ(!!self->kind, is_kept_waiting(&target));
		in_child(&holder) {
			struct memtug_ioc_copy copy = copy_request(flags[i] | MEMTUG_COPY_REGION,
								   from.cookie, 0, to.cookie,
								   BLOCK);

			child_send(&holder, 0);
			child_send(&holder, copy_run(self->fd, &copy));
		}
		child_receive(&holder);
		EXPECT_TRUE(is_kept_waiting(&holder));
		EXPECT_TRUE(child_step(&source, 0));
		mock_hold(false);
		EXPECT_EQ(0, child_receive(&holder));
		EXPECT_TRUE(region_holds(self->fd, to.cookie, 0, BLOCK, SEED_LATER, 0));
		EXPECT_EQ(0, child_wait(&holder));
		EXPECT_EQ(0, child_wait(&blocker));
		child_kill(&source);
		child_kill(&target);
	}
	EXPECT_EQ(BLOCK, offloaded_bytes(self->fd));
}

/* The core warns if an ordinary driver goes with a channel in use, and KASAN of any later use. */
TEST_F(region, a_channel_is_given_back_before_its_driver_removes_it)
{
	static const struct {
		const char *mock, *path, *text;
	} removals[] = {
		{ "", UNBIND_ENGINE },
		{ LIKE_IDXD, UNBIND_QUEUE },
	};
	struct ends ends = unregistered_ends(STEP + BLOCK);

	for (size_t i = 0; i < ARRAY_SIZE(removals); i++) {
		struct child owner, holder, admin;

		NEED_MOCK(removals[i].mock);
		start_owner(&owner, &ends, self->kind, looks);
		start_held_put(&holder, &ends);
		in_child(&admin) {
			mock_set(removals[i].path, removals[i].text);
			child_send(&admin, 0);
		}
		EXPECT_TRUE(is_kept_waiting(&admin));
		mock_hold(false);
		EXPECT_EQ(0, child_wait(&admin));
		EXPECT_EQ(0, child_receive(&holder));
		EXPECT_TRUE(child_step(&owner, 0));
		EXPECT_EQ(0, engine_count("dma_channels"));
		EXPECT_EQ(0, child_wait(&holder));
		child_kill(&owner);
	}
}

static bool mock_is_unloading(void)
{
	char *state = file_read(MOCK_MODULE "/initstate");
	bool going = state && strstr(state, "going");

	free(state);
	return going;
}

/* Were it asked for that channel, dmaengine would crash as the unloading went on. */
TEST_F(region, a_driver_that_is_being_unloaded_is_not_asked_for_a_channel)
{
	struct ends ends = ends_make(self, BLOCK);
	struct child admin;

	NEED_MOCK("linger=1");
	in_child(&admin)
		as_root()
			EXPECT_EQ(0, syscall(SYS_delete_module, "memtug_dma_mock", O_NONBLOCK));
	EXPECT_TRUE(eventually(mock_is_unloading()));
	EXPECT_EQ(0, ends_get_all(self->fd, &ends));
	mock_set(MOCK_PARAMETER("linger"), "0");
	EXPECT_EQ(0, child_wait(&admin));
}

TEST_F(region, a_copy_takes_a_channel_on_its_own_node)
{
	SKIP_UNLESS(!access("/sys/devices/system/node/node1/cpu1", F_OK),
		    "needs a second NUMA node with the second CPU");
	for (int node = 0; node < 2; node++) {
		struct child owner, holder;
		struct ends held = unregistered_ends(BLOCK);
		cpu_set_t cpus;

		CPU_ZERO(&cpus);
		CPU_SET(node, &cpus);
		ASSERT_EQ(0, sched_setaffinity(0, sizeof(cpus), &cpus));
		NEED_MOCK("engines=2");
		start_owner(&owner, &held, self->kind, looks);
		start_held_put(&holder, &held);
		EXPECT_EQ(1, mock_in_use(node));
		EXPECT_EQ(0, mock_in_use(!node));
		mock_hold(false);
		EXPECT_EQ(0, child_wait(&holder));
		child_kill(&owner);
	}
}

TEST_HARNESS_MAIN
