// SPDX-License-Identifier: GPL-2.0
/*
 * A program of release 1, on today's module. It does not see the uapi header, and stands for
 * programs that are out of our reach: if it fails, mend the module and not the test.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#ifdef HAVE_LIBURING
#include <liburing.h>
#endif

#include "kselftest_harness.h"

#include "env.h"
#include "release1.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT env_timeout()

#define RIGHTS (V1_REGION_READ | V1_REGION_WRITE | V1_REGION_MAP)
#define ADDRESS(pointer) ((__u64)(uintptr_t)(pointer))
#define POINTER(address) ((void *)(uintptr_t)(address))

static char *pages(size_t count)
{
	char *start = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	if (start == MAP_FAILED)
		die("mmap");
	return start;
}

/* Returns 0 or an errno. The struct ends where its page does, so a module that looks further fails. */
static int call(int fd, enum v1_command command, void *argument, __u32 size)
{
	char *start = pages(2), *copy = start + PAGE - size;
	int err;

	if (mprotect(start + PAGE, PAGE, PROT_NONE))
		die("mprotect");
	*(__u32 *)argument = size;
	memcpy(copy, argument, size);
	err = ioctl(fd, command, copy) ? errno : 0;
	memcpy(argument, copy, size);
	munmap(start, 2 * PAGE);
	return err;
}

#define CALL(command, argument) call(self->fd, command, &(argument), sizeof(argument))

static __u64 offer(int fd, __u32 flags, __u64 address, __u64 length)
{
	struct v1_iovec range = { address, length };
	struct v1_register region = {
		.flags = flags,
		.iov = ADDRESS(&range),
		.nr_iov = 1,
	};

	errno = call(fd, V1_REGISTER, &region, sizeof(region));
	if (errno)
		die("registering with flags %#x", flags);
	return region.cookie;
}

static struct v1_copy copy_of(__u32 flags, __u64 cookie, __u64 offset, const void *local,
			      __u64 length)
{
	return (struct v1_copy){ sizeof(struct v1_copy), flags, cookie, offset, length,
				 ADDRESS(local),	 0,	0,	1,	0 };
}

FIXTURE(release1)
{
	int fd;
	struct v1_info info;
	char *bytes; /* the region's, which start 8 bytes into a page */
	__u64 cookie;
};

FIXTURE_VARIANT(release1)
{
	__u32 kind;
	__u64 features;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(release1, pinned) { 0, V1_FEATURE_PINNED | V1_FEATURE_MAP };
FIXTURE_VARIANT_ADD(release1, live) { V1_REGION_LIVE, V1_FEATURE_LIVE | V1_FEATURE_MAP };
/* clang-format on */

FIXTURE_SETUP(release1)
{
	self->fd = open("/dev/memtug", O_RDWR);
	if (self->fd < 0 && errno == ENOENT)
		SKIP(return, "the module is not loaded");
	ASSERT_EQ(0, CALL(V1_INFO, self->info));
	if (variant->features & ~self->info.features)
		SKIP(return, "this kernel lacks the kind of region, or mappings");
	self->bytes = strcpy(pages(1) + 8, "0123456789");
	self->cookie = offer(self->fd, variant->kind | RIGHTS, ADDRESS(self->bytes), 100);
}

FIXTURE_TEARDOWN(release1)
{
	close(self->fd);
}

TEST_F(release1, info_and_query)
{
	struct v1_query query = { .cookie = self->cookie };

	ASSERT_EQ(0, CALL(V1_INFO, self->info));
	EXPECT_EQ(1, self->info.abi_version);
	EXPECT_EQ(PAGE, self->info.page_size);
	EXPECT_TRUE(self->info.max_iov && self->info.max_batch && self->info.user_regions);
	ASSERT_EQ(0, CALL(V1_QUERY, query));
	EXPECT_EQ(100, query.length);
	EXPECT_EQ(8, query.page_offset);
	EXPECT_EQ(variant->kind | RIGHTS, query.region_flags);
}

TEST_F(release1, every_form_of_copy)
{
	char got[8] = ".....";
	struct v1_iovec iov[] = { { ADDRESS(got + 2), 3 }, { ADDRESS(got), 2 } };
	struct v1_copy put = copy_of(V1_COPY_PUT, self->cookie, 1, "ab", 2);
	struct v1_copy get = copy_of(V1_COPY_GET | V1_COPY_IOVEC, self->cookie, 0, iov, 4);
	struct v1_copy across = copy_of(V1_COPY_GET | V1_COPY_REGION, self->cookie, 0, NULL, 2);

	ASSERT_EQ(0, CALL(V1_COPY, put));
	EXPECT_TRUE(put.result == 0 && put.copied == 2);
	get.nr_iov = 2;
	get.local_offset = 1;
	ASSERT_EQ(0, CALL(V1_COPY, get));
	EXPECT_STREQ("b3.0a", got);
	across.local = self->cookie;
	across.local_offset = 8;
	ASSERT_EQ(0, CALL(V1_COPY, across));
	EXPECT_STREQ("0ab345670a", self->bytes);
}

TEST_F(release1, a_batch_stops_at_its_failure)
{
	struct v1_copy entries[] = {
		copy_of(V1_COPY_PUT, self->cookie, 0, "a", 1),
		copy_of(V1_COPY_PUT, self->cookie, 100, "b", 1),
		copy_of(V1_COPY_PUT, self->cookie, 2, "c", 1),
	};
	struct v1_batch batch = {
		0, V1_COPY_BATCH_STOP, ADDRESS(entries), 3, sizeof(*entries), 0, 0
	};

	EXPECT_EQ(ERANGE, CALL(V1_BATCH, batch));
	EXPECT_TRUE(batch.nr_done == 3 && batch.nr_failed == 2);
	EXPECT_TRUE(!entries[0].result && entries[1].result == -ERANGE);
	EXPECT_EQ(-ECANCELED, entries[2].result);
	EXPECT_STREQ("a123456789", self->bytes);
}

TEST_F(release1, rights_and_single_use)
{
	__u64 cookie = offer(self->fd, variant->kind | V1_REGION_READ | V1_REGION_SINGLE_USE,
			     ADDRESS(self->bytes), 4);
	char got[4] = "";
	struct v1_copy put = copy_of(V1_COPY_PUT, cookie, 0, "a", 1);
	struct v1_copy get = copy_of(V1_COPY_GET, cookie, 0, got, 3);

	EXPECT_EQ(EACCES, CALL(V1_COPY, put));
	EXPECT_EQ(0, CALL(V1_COPY, get));
	EXPECT_STREQ("012", got);
	EXPECT_EQ(ENOENT, CALL(V1_COPY, get));
}

TEST_F(release1, a_mapping_outlasts_its_region)
{
	struct v1_map map = {
		.flags = V1_MAP_WRITE | V1_MAP_SCRATCH | V1_MAP_FIXED,
		.cookie = self->cookie,
		.offset = 2,
		.length = 4,
		.map_address = ADDRESS(pages(2)),
	};
	struct v1_deregister deregister = { .cookie = self->cookie };
	struct v1_map_query query = { .address = map.map_address + 1 };
	struct v1_map_reset reset = { .address = map.map_address };
	volatile const struct v1_map_status *status;

	ASSERT_EQ(0, CALL(V1_MAP, map));
	ASSERT_EQ(reset.address + 10, map.address);
	status = POINTER(map.status);
	*(volatile char *)POINTER(map.address) = 'x';
	EXPECT_TRUE(self->bytes[2] == 'x' && !status->faults && !status->revoked);
	ASSERT_EQ(0, CALL(V1_MAP_QUERY, query));
	EXPECT_TRUE(query.map_address == map.map_address && query.map_length == 2 * PAGE);

	ASSERT_EQ(0, CALL(V1_DEREGISTER, deregister));
	*(volatile char *)POINTER(map.address) = 'y';
	EXPECT_TRUE(self->bytes[2] == 'x' && status->faults == 1 && status->revoked == 1);
	ASSERT_EQ(0, CALL(V1_MAP_RESET, reset));
	EXPECT_EQ(1, status->cleared);
	EXPECT_EQ(0, munmap(POINTER(map.map_address), map.map_length));
	EXPECT_EQ(ENOENT, CALL(V1_DEREGISTER, deregister));
}

TEST_F(release1, a_copy_through_io_uring)
{
#ifdef HAVE_LIBURING
	struct v1_copy put = copy_of(V1_COPY_PUT, self->cookie, 0, "ab", 2);
	struct io_uring_sqe *entry;
	struct io_uring_cqe *done;
	struct io_uring ring;

	if (!(self->info.features & V1_FEATURE_URING) || io_uring_queue_init(1, &ring, 0))
		SKIP(return, "io_uring is denied or unsupported");
	entry = io_uring_get_sqe(&ring);
	*entry = (struct io_uring_sqe){ .opcode = IORING_OP_URING_CMD,
					.fd = self->fd,
					.user_data = ADDRESS(&put) };
	entry->cmd_op = V1_COPY;
	ASSERT_EQ(1, io_uring_submit(&ring));
	ASSERT_EQ(0, io_uring_wait_cqe(&ring, &done));
	EXPECT_TRUE(!done->res && !put.result && put.copied == 2);
	EXPECT_STREQ("ab23456789", self->bytes);
	io_uring_queue_exit(&ring);
#else
	SKIP(return, "the tests were built without liburing");
#endif
}

TEST_HARNESS_MAIN
