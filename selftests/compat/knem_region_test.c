// SPDX-License-Identifier: GPL-2.0
/* /dev/knem: how its regions begin, are guarded and end. */
#include <sys/prctl.h>

#include "knem.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

/* As UCX does. */
TEST_F(region, one_byte_of_the_stack_makes_a_region)
{
	int fd = KNEM_START();
	char byte = 'x', copy = 0;
	int64_t cookie = knem_create(fd, &byte, 1, PROT_RW, 0);

	ASSERT_LT(0, cookie);
	EXPECT_TRUE(usage_is(self->fd, 1, 0, CHARGE(PAGE)));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_read(fd, cookie, 0, &copy, 1));
	EXPECT_EQ('x', copy);
	EXPECT_EQ(0, knem_destroy(fd, cookie));
	EXPECT_TRUE(usage_is(self->fd, 0, 0, 0));
	EXPECT_EQ(-EINVAL, knem_destroy(fd, cookie));
	EXPECT_EQ(-EINVAL, knem_read(fd, cookie, 0, &copy, 1));
	EXPECT_EQ(-EINVAL, knem_destroy(fd, 0));
}

TEST_F(region, more_than_the_memlock_limit_can_be_registered)
{
	const size_t size = USUAL_MEMLOCK * 3 / 4;
	int fd = KNEM_START();
	char *mem = memory_fresh(3 * size);
	int64_t first = knem_create(fd, mem, size, PROT_RW, 0);
	int64_t second = knem_create(fd, mem + size, 2 * size, PROT_RW, 0);
	struct child peer;

	ASSERT_LT(0, first);
	ASSERT_LT(0, second);
	EXPECT_TRUE(usage_is(self->fd, 2, 0, CHARGE(size)));
	in_child(&peer) {
		EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_write(fd, first, 0, self->buf, AREA));
		EXPECT_EQ(KNEM_STATUS_SUCCESS,
			  knem_write(fd, second, 2 * size - AREA, self->buf, AREA));
	}
	EXPECT_EQ(0, child_wait(&peer));
	EXPECT_TRUE(pattern_holds(mem, AREA, SEED_PEER, 0));
	EXPECT_TRUE(pattern_holds(mem + 3 * size - AREA, AREA, SEED_PEER, 0));
}

TEST_F(region, the_administrators_caps_hold)
{
	int fd = KNEM_START();

	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("max_user_pinned_bytes"), 0));
	ASSERT_EQ(0, node_set(PARAMETER("max_user_regions"), 1));
	EXPECT_LT(0, knem_create(fd, self->mem, AREA, PROT_RW, 0));
	EXPECT_TRUE(usage_is(self->fd, 1, 0, 0));
	EXPECT_REFUSED(ENOMEM, knem_create(fd, self->mem, AREA, PROT_RW, 0));

	ASSERT_EQ(0, node_set(PARAMETER("drain"), 1));
	EXPECT_REFUSED(ESHUTDOWN, knem_create(fd, self->mem, AREA, PROT_RW, 0));
	EXPECT_EQ(-1, open(KNEM_PATH, O_RDWR));
	EXPECT_EQ(ESHUTDOWN, errno);
}

TEST_F(region, a_shared_mapping_of_an_ordinary_file_can_be_written)
{
	int fd = KNEM_START(), file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
	char *mem;

	SKIP_UNLESS(file >= 0, "cannot make a file in /var/tmp");
	ASSERT_EQ(0, ftruncate(file, AREA));
	mem = memory_of_file(file, AREA, PROT_RW, MAP_SHARED);
	EXPECT_EQ(KNEM_STATUS_SUCCESS,
		  knem_write(fd, knem_create(fd, mem, AREA, PROT_RW, 0), 0, self->buf, AREA));
	EXPECT_TRUE(pattern_holds(mem, AREA, SEED_PEER, 0));
}

TEST_F(region, an_owner_that_is_not_dumpable_gets_only_what_can_be_pinned)
{
	int fd = KNEM_START();
	int64_t cookie;

	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 0));
	cookie = knem_create(fd, self->mem, AREA, PROT_RW, 0);
	EXPECT_EQ(self->kind ? -ENOMEM : KNEM_STATUS_SUCCESS,
		  cookie < 0 ? cookie : knem_read(fd, cookie, 0, self->buf, AREA));
}

TEST_F(region, bad_memory_is_refused_when_the_region_is_made)
{
	int fd = KNEM_START();
	char *holed = memory_filled(AREA, SEED_OTHER), *sealed = memory_filled(AREA, SEED_OTHER);
	struct knem_cmd_param_iovec iov[] = { piece(self->mem, AREA), piece(holed, AREA) };

	ASSERT_EQ(0, munmap(holed + PAGE, PAGE));
	ASSERT_EQ(0, mprotect(sealed + PAGE, PAGE, PROT_READ));
	EXPECT_REFUSED(EFAULT, knem_create_vector(fd, iov, 2, PROT_READ, 0));
	EXPECT_REFUSED(EFAULT, knem_create(fd, NULL, 1, PROT_READ, 0));
	EXPECT_REFUSED(EFAULT, knem_create(fd, self->mem, AREA + 1, PROT_READ, 0));
	EXPECT_REFUSED(EFAULT, knem_create(fd, self->mem, 1ULL << 60, PROT_READ, 0));
	EXPECT_REFUSED(EFAULT, knem_create(fd, self->mem, UINT64_MAX, PROT_READ, 0));
	EXPECT_REFUSED(EFAULT, knem_create(fd, to_pointer(KERNEL_ADDRESS), 1, PROT_READ, 0));
	EXPECT_REFUSED(EFAULT, knem_create(fd, sealed, AREA, PROT_RW, 0));
	EXPECT_REFUSED(EFAULT, knem_create_vector(fd, NULL, 1, PROT_READ, 0));
	EXPECT_REFUSED(ENOMEM, knem_create_vector(fd, iov, UINT32_MAX, PROT_READ, 0));
	EXPECT_LT(0, knem_create(fd, sealed, AREA, PROT_READ, 0));
}

TEST_F(region, a_request_that_cannot_be_answered_leaves_no_region)
{
	int fd = KNEM_START();
	struct knem_cmd_create_region *request = (void *)memory_fresh(PAGE);
	struct knem_cmd_param_iovec iov = piece(self->mem, AREA);

	request->iovec_array = to_u64(&iov);
	request->iovec_nr = 1;
	request->protection = PROT_READ;
	ASSERT_EQ(0, mprotect(request, PAGE, PROT_READ));
	EXPECT_REFUSED(EFAULT, device_call(fd, KNEM_CMD_CREATE_REGION, request));
	EXPECT_REFUSED(EFAULT, device_call(fd, KNEM_CMD_CREATE_REGION, NULL));
}

TEST_F(region, a_region_may_be_empty)
{
	int fd = KNEM_START();
	int64_t cookies[] = { knem_create(fd, NULL, 0, PROT_RW, 0),
			      knem_create_vector(fd, NULL, 0, PROT_RW, 0) };

	for (size_t i = 0; i < ARRAY_SIZE(cookies); i++) {
		EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_read(fd, cookies[i], 0, self->buf, AREA));
		EXPECT_EQ(0, region_query(self->fd, cookies[i], NULL));
		EXPECT_REFUSED(ERANGE, region_get(self->fd, cookies[i], 0, self->buf, 1));
		EXPECT_EQ(0, knem_destroy(fd, cookies[i]));
	}
}

TEST_F(region, protection_binds_copies_and_never_allows_a_mapping)
{
	int fd = KNEM_START();

	for (uint32_t protection = 0; protection <= PROT_RW; protection++) {
		int64_t cookie = knem_create(fd, self->mem, AREA, protection | PROT_EXEC, 0);
		char byte = *self->mem;

		EXPECT_EQ(protection & PROT_READ ? KNEM_STATUS_SUCCESS : -EACCES,
			  knem_read(fd, cookie, 0, &byte, 1));
		EXPECT_EQ(protection & PROT_WRITE ? KNEM_STATUS_SUCCESS : -EACCES,
			  knem_write(fd, cookie, 0, &byte, 1));
		EXPECT_REFUSED(EACCES, map_try(self->fd, 0, cookie, 0, 1));
	}
}

TEST_F(region, a_single_use_region_ends_with_its_first_copy_even_of_nothing)
{
	int fd = KNEM_START();

	for (size_t len = 0; len <= 1; len++) {
		int64_t cookie = knem_create(fd, self->mem, AREA, PROT_READ, KNEM_FLAG_SINGLEUSE);
		char byte;

		EXPECT_EQ(-EACCES, knem_write(fd, cookie, 0, self->buf, len));
		EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_read(fd, cookie, 0, &byte, len));
		EXPECT_TRUE(usage_is(self->fd, 0, 0, 0));
		EXPECT_REFUSED(EINVAL, knem_read(fd, cookie, 0, self->buf, len));
		EXPECT_EQ(-EINVAL, knem_destroy(fd, cookie));
	}
}

TEST_F(region, other_users_need_the_any_user_flag_and_none_can_destroy)
{
	int fd = KNEM_START();
	int64_t private = knem_create(fd, self->mem, AREA, PROT_RW, ~0xffU);
	int64_t public = knem_create(fd, self->mem, AREA, PROT_READ, KNEM_FLAG_ANY_USER_ACCESS);
	struct child stranger;

	NEED_ROOT();
	in_child(&stranger) {
		EXPECT_EQ(-EINVAL, knem_destroy(fd, private));
		become(STRANGER);
		EXPECT_REFUSED(EPERM, knem_read(fd, private, 0, self->buf, AREA));
		as_root()
			EXPECT_EQ(-EPERM, knem_read(fd, private, 0, self->buf, AREA));
		EXPECT_REFUSED(EACCES, knem_write(fd, public, 0, self->buf, AREA));
		EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_read(fd, public, 0, self->buf, AREA));
		EXPECT_TRUE(pattern_holds(self->buf, AREA, SEED_OWNER, 0));
		EXPECT_EQ(-EINVAL, knem_destroy(fd, public));
	}
	EXPECT_EQ(0, child_wait(&stranger));
	EXPECT_TRUE(usage_is(self->fd, 2, 0, CHARGE(2 * AREA)));
}

TEST_F(region, the_any_user_flag_is_ignored_where_grants_are_forbidden)
{
	int fd = KNEM_START();
	struct knem_cmd_info info;
	int64_t cookie;

	NEED_NODE();
	ASSERT_EQ(0, node_set(PARAMETER("allow_grants"), 0));
	ASSERT_EQ(0, device_call(fd, KNEM_CMD_GET_INFO, &info));
	EXPECT_TRUE(info.ignored_flags & KNEM_FLAG_ANY_USER_ACCESS);
	cookie = knem_create(fd, self->mem, AREA, PROT_RW, KNEM_FLAG_ANY_USER_ACCESS);
	ASSERT_LT(0, cookie);
	ASSERT_EQ(0, node_set(PARAMETER("allow_grants"), 1));
	become(STRANGER);
	EXPECT_REFUSED(EPERM, knem_read(fd, cookie, 0, self->buf, AREA));
}

TEST_F(region, regions_end_with_their_descriptor_or_their_owner)
{
	int fd = KNEM_START(), second = open(KNEM_PATH, O_RDWR);
	int64_t cookie = knem_create(second, self->mem, AREA, PROT_RW, 0);
	struct child owner;

	ASSERT_LT(0, cookie);
	close(second);
	EXPECT_REFUSED(EINVAL, knem_read(fd, cookie, 0, self->buf, AREA));

	in_child(&owner) {
		child_send(&owner, knem_create(fd, self->mem, AREA, PROT_RW, 0));
		child_idle();
	}
	cookie = (int64_t)child_receive(&owner);
	EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_write(fd, cookie, 0, self->buf, AREA));
	EXPECT_TRUE(child_kill(&owner));
	EXPECT_REFUSED(EINVAL, knem_read(fd, cookie, 0, self->buf, AREA));
	EXPECT_TRUE(usage_is(self->fd, 0, 0, 0));
}

TEST_F(region, a_peer_that_is_stuck_in_a_fault_does_not_hold_up_the_owner)
{
	int fd = KNEM_START();
	int64_t cookie = knem_create(fd, self->mem, AREA, PROT_RW, 0);
	struct stall stall;
	struct child peer;

	NEED_STALLS();
	in_child(&peer) {
		char *buf = memory_fresh(AREA);

		stall_start(&stall, buf, AREA);
		stall_send(&stall, &peer);
		EXPECT_EQ(KNEM_STATUS_FAILED, knem_read(fd, cookie, 0, buf, AREA));
		EXPECT_TRUE(pattern_holds(buf, AREA, SEED_ZEROES, 0));
	}
	stall_receive(&stall, &peer);
	stall_await(&stall);
	EXPECT_EQ(0, knem_destroy(fd, cookie));
	stall_end(&stall);
	EXPECT_EQ(0, child_wait(&peer));
}

TEST_HARNESS_MAIN
