// SPDX-License-Identifier: GPL-2.0
/* Copies as io_uring commands, and what happens when something goes away in the middle of one. */

#ifdef HAVE_LIBURING
#include "fixture.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

/* Too long to run during submission. */
#define LONG MIB

/* A ring, and a get of a long region that holds SEED_OTHER into an untouched buffer. */
struct flight {
	struct ring ring;
	struct memtug_ioc_copy copy;
	struct stall stall;
	char *buf;
};

static uint64_t long_region(FIXTURE_DATA(region) *self)
{
	return region_make(self->fd, self->kind | RIGHTS_RW, memory_filled(LONG, SEED_OTHER), LONG);
}

static void flight_prepare(struct flight *flight, uint64_t cookie, unsigned int ring_flags)
{
	flight->buf = memory_fresh(LONG);
	flight->copy = copy_request(MEMTUG_COPY_GET, cookie, 0, to_u64(flight->buf), LONG);
	if (ring_open(&flight->ring, ring_flags))
		die("io_uring_setup");
}

/* Submit the get, and return when it is stuck in its buffer. So it cannot be running in this thread. */
static void flight_stick(struct flight *flight, int fd, uint64_t cookie)
{
	flight_prepare(flight, cookie, 0);
	stall_start(&flight->stall, flight->buf + LONG / 4, PAGE);
	ring_queue_copy(&flight->ring, fd, &flight->copy);
	ring_submit(&flight->ring, 0);
	stall_await(&flight->stall);
}

/* Whether the struct has this result, and the buffer has just the bytes that it reports. */
static bool flight_ended_with(const struct flight *flight, int result)
{
	uint64_t copied = flight->copy.copied;

	return flight->copy.result == result && (result ? copied < LONG : copied == LONG) &&
	       pattern_holds(flight->buf, copied, SEED_OTHER, 0) &&
	       pattern_holds(flight->buf + copied, LONG - copied, SEED_ZEROES, 0);
}

#define EXPECT_LANDS(flight, result)                               \
	do {                                                       \
		stall_end(&(flight).stall);                        \
		EXPECT_EQ(result, ring_wait(&(flight).ring));      \
		EXPECT_TRUE(flight_ended_with(&(flight), result)); \
	} while (0)

static struct memtug_ioc_copy short_get(FIXTURE_DATA(region) *self, size_t offset, size_t len)
{
	return copy_request(MEMTUG_COPY_GET, self->cookie, offset, to_u64(self->buf + offset), len);
}

TEST_F(region, sixty_four_short_copies_finish_within_one_system_call)
{
	struct memtug_ioc_copy copies[64];
	struct io_uring_cqe completion;
	const size_t each = AREA / ARRAY_SIZE(copies);
	struct ring ring;

	NEED_RINGS();
	ASSERT_EQ(0, ring_open(&ring, 0));
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
		copies[i] = short_get(self, i * each, each);
		ring_queue_copy(&ring, self->fd, &copies[i]);
	}
	/* The call does not ask to wait, so these ran inline. */
	ASSERT_EQ(64, ring_submit(&ring, 0));
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
		ASSERT_TRUE(ring_peek(&ring, &completion));
		EXPECT_EQ(to_u64(&copies[i]), completion.user_data);
		EXPECT_EQ(0, completion.res);
		EXPECT_EQ(each, copies[i].copied);
	}
	EXPECT_TRUE(pattern_holds(self->buf, AREA, SEED_OWNER, 0));
	EXPECT_EQ(1, file_number("Threads", "/proc/self/status"));
}

/* Once submitted, an entry is the caller's to overwrite, even if its command has yet to run. */
TEST_F(region, sixty_four_long_copies_take_one_system_call_and_free_their_entries)
{
	const size_t each = LONG / 4;
	uint64_t cookie = long_region(self);
	struct memtug_ioc_copy copies[64];
	char *buf = memory_fresh(LONG);
	struct ring ring;

	NEED_RINGS();
	ASSERT_EQ(0, ring_open(&ring, 0));
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
		copies[i] = copy_request(MEMTUG_COPY_GET, cookie, i % 4 * each,
					 to_u64(buf + i % 4 * each), each);
		ring_queue_copy(&ring, self->fd, &copies[i]);
	}
	ASSERT_EQ(64, ring_submit(&ring, 0));
	memset(ring.entries, 0xff, RING_ENTRIES * ring.entry_size);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
		struct io_uring_cqe completion;

		ASSERT_TRUE(eventually(ring_peek(&ring, &completion)));
		ASSERT_EQ(0, completion.res);
	}
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		EXPECT_EQ(each, copies[i].copied);
	EXPECT_TRUE(pattern_holds(buf, LONG, SEED_OTHER, 0));
}

TEST_F(region, every_kind_of_ring_serves)
{
	static const unsigned int kinds[] = {
		0,
		IORING_SETUP_SQE128,
		IORING_SETUP_SQPOLL,
		IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN,
	};
	uint64_t cookie = long_region(self);
	struct flight flight;

	NEED_RINGS();
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct memtug_ioc_copy copy = short_get(self, i * PAGE, PAGE);

		flight_prepare(&flight, cookie, kinds[i]);
		EXPECT_EQ(0, ring_copy(&flight.ring, self->fd, &copy));
		EXPECT_TRUE(pattern_holds(self->buf, (i + 1) * PAGE, SEED_OWNER, 0));
		EXPECT_EQ(0, ring_copy(&flight.ring, self->fd, &flight.copy));
		EXPECT_TRUE(flight_ended_with(&flight, 0));
		ring_close(&flight.ring);
	}
}

TEST_F(region, linked_commands_of_every_form_run_in_order_and_stop_at_a_failure)
{
	static const int results[] = { 0, 0, -ERANGE, -ECANCELED };
	uint64_t from = long_region(self);
	uint64_t to = region_make(self->fd, self->kind | RIGHTS_RW, memory_fresh(LONG), LONG);
	const struct memtug_ioc_iovec iov[] = { range(self->buf, 1), range(self->buf + 1, 99) };
	struct memtug_ioc_copy copies[] = {
		copy_request(MEMTUG_COPY_PUT | MEMTUG_COPY_REGION, to, 0, from, LONG),
		copy_request(MEMTUG_COPY_GET | MEMTUG_COPY_IOVEC, to, LONG - 100, to_u64(iov), 100),
		short_get(self, AREA, 1),
		short_get(self, PAGE, 1),
	};
	struct ring ring;

	NEED_RINGS();
	ASSERT_EQ(0, ring_open(&ring, 0));
	copies[1].nr_iov = ARRAY_SIZE(iov);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		ring_queue_copy(&ring, self->fd, &copies[i])->flags = IOSQE_IO_LINK;
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		EXPECT_EQ(results[i], ring_wait(&ring));
	EXPECT_TRUE(pattern_holds(self->buf, 100, SEED_OTHER, LONG - 100));
	EXPECT_TRUE(pattern_holds_around(self->buf, AREA, SEED_PEER, 0, 100));
}

TEST_F(region, a_linked_command_runs_as_submitted_after_its_entry_and_the_owners_pages_change)
{
	struct memtug_ioc_copy copy = short_get(self, 0, AREA);
	struct io_uring_sqe *gate, *entry;
	struct ring ring;
	int ends[2];
	char byte;

	NEED_RINGS();
	ASSERT_EQ(0, ring_open(&ring, 0));
	ASSERT_EQ(0, pipe(ends));
	gate = ring_queue(&ring);
	gate->opcode = IORING_OP_READ;
	gate->flags = IOSQE_IO_LINK;
	gate->fd = ends[0];
	gate->addr = to_u64(&byte);
	gate->len = 1;
	entry = ring_queue_copy(&ring, self->fd, &copy);
	ASSERT_EQ(2, ring_submit(&ring, 0));

	memset(entry, 0xff, sizeof(*entry));
	memory_replace(self->mem, AREA, SEED_LATER);
	ASSERT_EQ(1, write(ends[1], "", 1));
	EXPECT_EQ(1, ring_wait(&ring));
	EXPECT_EQ(0, ring_wait(&ring));
	EXPECT_TRUE(pattern_holds(self->buf, AREA, self->kind ? SEED_LATER : SEED_OWNER, 0));
}

TEST_F(region, malformed_commands_are_refused)
{
	struct memtug_ioc_copy copy = short_get(self, 0, AREA);
	struct ring ring;

	NEED_RINGS();
	ASSERT_EQ(0, ring_open(&ring, 0));
	ring_queue_copy(&ring, self->fd, &copy)->cmd_op = MEMTUG_IOC_BATCH;
	EXPECT_REFUSED(ENOTTY, ring_wait(&ring));
	ring_queue_copy(&ring, self->fd, &copy)->uring_cmd_flags = 1U << 20;
	EXPECT_REFUSED(EINVAL, ring_wait(&ring));
	EXPECT_REFUSED(EFAULT, ring_copy(&ring, self->fd, NULL));
	copy.size--;
	EXPECT_REFUSED(EINVAL, ring_copy(&ring, self->fd, &copy));
	copy.size = PAGE + 1;
	EXPECT_REFUSED(E2BIG, ring_copy(&ring, self->fd, &copy));
}

TEST_F(region, a_long_copy_says_how_far_it_got)
{
	struct flight flight;

	NEED_RINGS();
	flight_prepare(&flight, long_region(self), 0);
	ASSERT_EQ(0, mprotect(flight.buf + LONG / 2, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, ring_copy(&flight.ring, self->fd, &flight.copy));
	EXPECT_EQ(LONG / 2, flight.copy.copied);
	EXPECT_TRUE(flight_ended_with(&flight, -EFAULT));
}

/* The first attempt, which hands a long copy to a worker, must not count as the one use. */
TEST_F(region, a_long_copy_uses_a_single_use_cookie_once)
{
	uint32_t flags = self->kind | RIGHTS_RW | MEMTUG_REGION_SINGLE_USE;
	struct flight flight;

	NEED_RINGS();
	flight_prepare(&flight, region_make(self->fd, flags, memory_filled(LONG, SEED_OTHER), LONG),
		       0);
	EXPECT_EQ(0, ring_copy(&flight.ring, self->fd, &flight.copy));
	EXPECT_TRUE(flight_ended_with(&flight, 0));
	EXPECT_EQ(-ENOENT, ring_copy(&flight.ring, self->fd, &flight.copy));
}

TEST_F(region, a_command_has_its_submitters_user_and_memory_whoever_made_the_ring)
{
	struct flight flight;
	struct child child;

	NEED_RINGS();
	NEED_ROOT();
	flight_prepare(&flight, long_region(self), 0);
	in_child(&child) {
		EXPECT_EQ(0, ring_copy(&flight.ring, self->fd, &flight.copy));
		EXPECT_TRUE(flight_ended_with(&flight, 0));
		become(STRANGER);
		EXPECT_EQ(-EPERM, ring_copy(&flight.ring, self->fd, &flight.copy));
	}
	EXPECT_EQ(0, child_wait(&child));
	EXPECT_TRUE(pattern_holds(flight.buf, LONG, SEED_ZEROES, 0));
}

#define NEED_FLIGHTS()         \
	do {                   \
		NEED_RINGS();  \
		NEED_STALLS(); \
	} while (0)

TEST_F(region, a_long_copy_runs_while_the_caller_does_other_things)
{
	struct memtug_ioc_copy copy = short_get(self, 0, AREA);
	struct flight flight;

	NEED_FLIGHTS();
	flight_stick(&flight, self->fd, long_region(self));
	EXPECT_EQ(0, ring_copy(&flight.ring, self->fd, &copy));
	EXPECT_EQ(AREA, copy.copied);
	EXPECT_LANDS(flight, 0);
}

TEST_F(region, a_running_copy_outlasts_its_descriptor)
{
	int fd = device_open();
	struct flight flight;

	NEED_FLIGHTS();
	flight_stick(&flight, fd, long_region(self));
	close(fd);
	EXPECT_LANDS(flight, 0);
}

TEST_F(region, a_running_copy_stops_when_its_region_ends)
{
	uint64_t cookie = long_region(self);
	struct flight flight;

	NEED_FLIGHTS();
	flight_stick(&flight, self->fd, cookie);
	EXPECT_EQ(0, region_deregister(self->fd, cookie));
	EXPECT_LANDS(flight, -ENOENT);
}

TEST_F(region, a_running_copy_stops_when_the_owner_dies)
{
	struct flight flight;
	struct child owner;

	NEED_FLIGHTS();
	in_child(&owner)
		child_step(&owner, long_region(self));
	flight_stick(&flight, self->fd, child_receive(&owner));
	EXPECT_TRUE(child_kill(&owner));
	EXPECT_LANDS(flight, -ENOENT);
}

TEST_F(region, a_running_copy_can_be_cancelled)
{
	struct io_uring_sqe *cancel;
	struct flight flight;
	int first, second;

	NEED_FLIGHTS();
	flight_stick(&flight, self->fd, long_region(self));
	cancel = ring_queue(&flight.ring);
	cancel->opcode = IORING_OP_ASYNC_CANCEL;
	cancel->addr = to_u64(&flight.copy);
	first = ring_wait(&flight.ring);
	stall_end(&flight.stall);
	second = ring_wait(&flight.ring);
	EXPECT_TRUE((first == -EALREADY && second == -EINTR) ||
		    (first == -EINTR && second == -EALREADY))
	TH_LOG("the completions are %d and %d", first, second);
	EXPECT_TRUE(flight_ended_with(&flight, -EINTR));
	EXPECT_EQ(0, ring_copy(&flight.ring, self->fd, &flight.copy));
}

/* The command holds its descriptor, so the end of that descriptor's region shows it has finished. */
TEST_F(region, closing_the_ring_ends_a_running_copy)
{
	int fd = device_open();
	uint64_t witness = region_make(fd, self->kind | RIGHTS_RW, self->mem, 1);
	struct flight flight;

	NEED_FLIGHTS();
	flight_stick(&flight, fd, long_region(self));
	close(fd);
	ring_close(&flight.ring);
	EXPECT_EQ(0, region_query(self->fd, witness, NULL));
	stall_end(&flight.stall);
	ASSERT_TRUE(eventually(region_query(self->fd, witness, NULL) == -ENOENT));
	/* The kernel cancels in the background, so the copy may have got to its end first. */
	EXPECT_TRUE(flight_ended_with(&flight, flight.copy.result ? -EINTR : 0));
}

TEST_F(region, a_caller_can_be_killed_with_a_copy_stuck)
{
	uint64_t cookie = long_region(self);
	struct flight flight;
	struct child caller;

	NEED_FLIGHTS();
	in_child(&caller) {
		flight_stick(&flight, self->fd, cookie);
		stall_send(&flight.stall, &caller);
		child_idle();
	}
	/* With this descriptor open, the caller's death does not answer the fault. */
	stall_receive(&flight.stall, &caller);
	EXPECT_TRUE(child_kill(&caller));
	EXPECT_EQ(0, region_deregister(self->fd, cookie));
}

TEST_F(region, a_caller_can_exit_or_exec_with_copies_running)
{
	uint64_t cookie = long_region(self);
	struct flight flight;
	struct child caller;

	NEED_RINGS();
	for (unsigned int round = 0; round < 2 * scaled(3); round++) {
		in_child(&caller) {
			flight_prepare(&flight, cookie, 0);
			for (int i = 0; i < 32; i++)
				ring_queue_copy(&flight.ring, self->fd, &flight.copy);
			EXPECT_EQ(0, ring_wait(&flight.ring));
			if (round % 2)
				child_exec_idle(&caller, self->fd);
		}
		if (round % 2) {
			child_receive(&caller);
			EXPECT_TRUE(child_kill(&caller));
		} else {
			EXPECT_EQ(0, child_wait(&caller));
		}
	}
	EXPECT_TRUE(region_holds(self->fd, cookie, 0, LONG, SEED_OTHER, 0));
}
#else
#include "kselftest_harness.h"

TEST(copies_as_io_uring_commands)
{
	SKIP(return, "the tests were built without liburing");
}
#endif

TEST_HARNESS_MAIN
