// SPDX-License-Identifier: GPL-2.0
/* What lets a transfer do without the kernel: revocable copies, checks of pages, and lifelines. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/ptrace.h>

#include "kselftest_harness.h"
#include "mem/copy_revocable.h"
#include "mem/page_check.h"
#include "shm/lifeline.h"
#include "shm/segment.h"

#define ROOM 512

TEST(a_revocable_copy_moves_its_blocks_and_nothing_else)
{
	_Atomic uint32_t below = UINT32_MAX;
	unsigned char from[ROOM], to[ROOM], expected[ROOM];

	if (!copy_revocable_works())
		SKIP(return, "needs restartable sequences");
	for (int i = 0; i < ROOM; i++)
		from[i] = i % 255 + 1;
	for (uint64_t size = 1; size <= 130; size++) {
		uint64_t count = size % 3 + 1, step = size + size % 5;

		memset(to, 0, ROOM);
		memset(expected, 0, ROOM);
		EXPECT_FALSE(copy_revocable(to, step, from, size, count,
					    (struct revocation){ &below, UINT32_MAX - 1 }));
		memtug_copy_strided(expected + 3, step, from + 1, size, size, count);
		memtug_copy(expected + ROOM - 8, from, 8);
		ASSERT_TRUE(copy_revocable(to + 3, step, from + 1, size, count,
					   (struct revocation){ &below, UINT32_MAX }));
		ASSERT_TRUE(copy_revocable(to + ROOM - 8, 0, from, 8, 1,
					   (struct revocation){ &below, 0 }));
		ASSERT_EQ(0, memcmp(expected, to, ROOM));
	}
}

TEST(a_long_revocable_copy_is_whole_or_revoked)
{
	static unsigned char from[20000], to[sizeof(from) + 1];
	_Atomic uint32_t below = 2;

	if (!copy_revocable_works())
		SKIP(return, "needs restartable sequences");
	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = i % 255 + 1;
	EXPECT_FALSE(
		copy_revocable(to, 0, from, sizeof(from), 1, (struct revocation){ &below, 1 }));
	EXPECT_EQ(0, to[0]);
	EXPECT_TRUE(copy_revocable(to, 0, from, sizeof(from), 1, (struct revocation){ &below, 2 }));
	EXPECT_EQ(0, memcmp(to, from, sizeof(from)));
	EXPECT_EQ(0, to[sizeof(from)]);
}

/* Checks as a kernel would that can describe its mappings, or else as one that cannot. */
static bool check(int maps, const char *start, uint64_t length, bool write)
{
	struct range found = { 0 };
	bool allowed = page_check_range(
		&(struct page_check){ .write = write, .maps = &maps, .found = &found }, start,
		length);

	page_maps_close(&maps);
	return allowed;
}

static bool check_by_mapping(const char *start, uint64_t length, bool write)
{
	return check(0, start, length, write);
}

static bool check_by_advice(const char *start, uint64_t length, bool write)
{
	return check(-1, start, length, write);
}

TEST(each_way_to_check_pages_finds_the_bad_ones_and_changes_nothing)
{
	bool (*const ways[])(const char *, uint64_t, bool) = { check_by_mapping, check_by_advice,
							       page_check_each };
	size_t part = 4 * getpagesize();
	int fd = memfd_create("short", 0);
	char *pages = mmap(NULL, 3 * part, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			   0);
	char *file = mmap(NULL, part, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

	pages[1] = 7;
	ASSERT_EQ(0, mprotect(pages + part, part, PROT_READ) ||
			     mprotect(pages + 2 * part, part, PROT_NONE) ||
			     ftruncate(fd, part / 2));
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		EXPECT_TRUE(ways[i](pages + 1, part - 1, true));
		EXPECT_FALSE(ways[i](pages + 1, part, true));
		EXPECT_FALSE(ways[i](pages + part, part, true));
		EXPECT_FALSE(ways[i](pages + part, 1, true));
		EXPECT_TRUE(ways[i](pages + 1, 2 * part - 1, false));
		EXPECT_FALSE(ways[i](pages + 1, 2 * part, false));
		EXPECT_FALSE(ways[i](pages + 2 * part, part, false));
		EXPECT_FALSE(ways[i](pages + 2 * part, 1, false));
		EXPECT_FALSE(ways[i]((char *)1, 1, false));
		EXPECT_TRUE(ways[i](file, part / 2, true));
		EXPECT_FALSE(ways[i](file, part, false));
		EXPECT_EQ(7, pages[1]);
	}
	munmap(pages, 3 * part);
	munmap(file, part);
	close(fd);
}

FIXTURE(lifeline)
{
	struct segment segment;
	struct lifeline *held;
};

static void *hold(void *arg)
{
	FIXTURE_DATA(lifeline) *self = arg;

	self->held = lifeline_hold(self->segment.id.fd, 0);
	return NULL;
}

static void *release(void *arg)
{
	lifeline_release(((FIXTURE_DATA(lifeline) *)arg)->held);
	return NULL;
}

static int in_thread(void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, fn, arg) ?: pthread_join(thread, NULL);
}

FIXTURE_SETUP(lifeline)
{
	ASSERT_EQ(0, segment_create(&self->segment, "test", 4096, SEGMENT_PEERS_WRITE));
	hold(self);
	if (!self->held)
		SKIP(return, "needs robust mutexes");
	EXPECT_TRUE(lifeline_is_held(self->segment.base));
	release(self);
	EXPECT_FALSE(lifeline_is_held(self->segment.base));
}

FIXTURE_TEARDOWN(lifeline)
{
	segment_destroy(&self->segment);
}

/* The child is stopped as its exec ends, before the new program has run at all. */
TEST_F(lifeline, is_let_go_by_exec)
{
	char path[64];
	int status;
	pid_t child;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), self->segment.id.fd);
	child = fork();
	if (!child) {
		if (!ptrace(PTRACE_TRACEME, 0, 0, 0) && lifeline_hold(open(path, O_RDWR), 0) &&
		    !raise(SIGSTOP))
			execl("/bin/true", "true", NULL);
		_exit(0);
	}
	ASSERT_EQ(child, waitpid(child, &status, 0));
	if (!WIFSTOPPED(status))
		SKIP(return, "needs ptrace");
	EXPECT_TRUE(lifeline_is_held(self->segment.base));
	ASSERT_EQ(0, ptrace(PTRACE_CONT, child, 0, 0));
	ASSERT_EQ(child, waitpid(child, &status, 0));
	EXPECT_TRUE(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
	EXPECT_FALSE(lifeline_is_held(self->segment.base));
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

TEST_F(lifeline, is_held_by_the_main_thread_alone_and_released_by_any)
{
	for (int round = 0; round < 100; round++) {
		ASSERT_EQ(0, in_thread(hold, self));
		ASSERT_EQ(NULL, self->held);
		EXPECT_FALSE(lifeline_is_held(self->segment.base));
		hold(self);
		ASSERT_NE(NULL, self->held);
		ASSERT_EQ(0, in_thread(release, self));
		/* This finds the one before, which only this thread can unlock. */
		lifeline_release(lifeline_hold(self->segment.id.fd, LIFELINE_SIZE));
		EXPECT_FALSE(lifeline_is_held(self->segment.base));
	}
}

TEST_HARNESS_MAIN
