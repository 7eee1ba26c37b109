// SPDX-License-Identifier: GPL-2.0
/* /dev/knem: every form of copy, where each ends, and how it reports. */
#include "knem.h"

RUN_ON_PINNED_REGIONS;
RUN_ON_LIVE_REGIONS;

/* More than the module's own interface takes. */
#define MANY 3000

static struct knem_cmd_copy_bounded bounded_request(uint64_t source, uint64_t source_offset,
						    uint64_t target, uint64_t target_offset,
						    uint64_t length)
{
	struct knem_cmd_copy_bounded request;

	RUBBISH(request);
	request.src_cookie = source;
	request.src_offset = source_offset;
	request.dst_cookie = target;
	request.dst_offset = target_offset;
	request.length = length;
	request.flags = 0;
	return request;
}

/* Whether @self->buf has @len of the owner's bytes, from @from on, at @at, and is otherwise whole. */
static bool arrived(FIXTURE_DATA(region) *self, size_t at, size_t from, size_t len)
{
	bool good = pattern_holds(self->buf + at, len, SEED_OWNER, from) &&
		    pattern_holds_around(self->buf, AREA, SEED_PEER, at, len);

	pattern_fill(self->buf, AREA, SEED_PEER, 0);
	return good;
}

TEST_F(region, another_process_reads_and_writes_and_is_counted)
{
	int fd = KNEM_START();
	int64_t cookie = knem_create(fd, self->mem + 3, AREA - 3, PROT_RW, 0);
	struct child peer;

	in_child(&peer) {
		int own = open(KNEM_PATH, O_RDWR);

		EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_read(own, cookie, 5, self->buf + 1, 2 * PAGE));
		EXPECT_TRUE(arrived(self, 1, 8, 2 * PAGE));
		EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_write(own, cookie, PAGE, self->buf, 100));
		EXPECT_EQ(2, file_number("memtug-copies", "/proc/self/fdinfo/%d", own));
		EXPECT_EQ(2 * (long long)PAGE + 100,
			  file_number("memtug-copied-bytes", "/proc/self/fdinfo/%d", own));
	}
	EXPECT_EQ(0, child_wait(&peer));
	EXPECT_TRUE(pattern_holds(self->mem + PAGE + 3, 100, SEED_PEER, 0));
	EXPECT_TRUE(pattern_holds_around(self->mem, AREA, SEED_OWNER, PAGE + 3, 100));
}

TEST_F(region, an_inline_copy_ends_with_the_region_the_buffer_or_its_bound)
{
	const struct {
		uint64_t offset, room, bound, moved;
	} cases[] = {
		{ 0, AREA, UINT64_MAX, 1000 },
		{ 990, AREA, UINT64_MAX, 10 },
		{ 10, 20, UINT64_MAX, 20 },
		{ 10, 20, 7, 7 },
		{ 10, 20, 0, 0 },
		{ 10, 0, 7, 0 },
		{ 1000, 20, 7, 0 },
		{ UINT64_MAX, 20, 7, 0 },
	};
	int fd = KNEM_START();
	int64_t cookie = knem_create(fd, self->mem, 1000, PROT_READ, 0);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct knem_cmd_param_iovec iov = piece(self->buf, cases[i].room);
		struct knem_cmd_inline_copy_bounded request = {
			.local_iovec_array = to_u64(&iov),
			.local_iovec_nr = 1,
			.remote_cookie = cookie,
			.remote_offset = cases[i].offset,
			.length = cases[i].bound,
		};

		EXPECT_EQ(KNEM_STATUS_SUCCESS,
			  knem_run(fd, KNEM_CMD_INLINE_COPY_BOUNDED, &request));
		EXPECT_TRUE(arrived(self, 0, cases[i].offset, cases[i].moved))
		TH_LOG("case %zu", i);
	}
}

TEST_F(region, a_third_process_copies_between_regions_up_to_either_end_or_its_bound)
{
	const struct {
		uint64_t from, to, bound, moved;
	} cases[] = {
		{ 1, 2, 3 * PAGE, 3 * PAGE },
		{ AREA - 9, 0, UINT64_MAX, 9 },
		{ 0, AREA - 9, UINT64_MAX, 9 },
		{ AREA + 1, 0, 9, 0 },
	};
	int fd = KNEM_START();
	int64_t source = knem_create(fd, self->mem, AREA, PROT_READ, 0);
	int64_t target = knem_create(fd, self->buf, AREA, PROT_WRITE, 0);
	struct child third;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct knem_cmd_copy_bounded request =
			bounded_request(source, cases[i].from, target, cases[i].to, cases[i].bound);

		in_child(&third)
			EXPECT_EQ(KNEM_STATUS_SUCCESS,
				  knem_run(fd, KNEM_CMD_COPY_BOUNDED, &request));
		EXPECT_EQ(0, child_wait(&third));
		EXPECT_TRUE(arrived(self, cases[i].to, cases[i].from, cases[i].moved))
		TH_LOG("case %zu", i);
	}
}

TEST_F(region, a_copy_between_regions_checks_both_and_then_spends_both)
{
	int fd = KNEM_START();
	int64_t source = knem_create(fd, self->mem, AREA, PROT_READ, KNEM_FLAG_SINGLEUSE);
	int64_t target = knem_create(fd, self->buf, AREA, PROT_WRITE, KNEM_FLAG_SINGLEUSE);
	struct knem_cmd_copy wrong = { .src_cookie = source, .dst_cookie = target ^ 1 };
	struct knem_cmd_copy reversed = { .src_cookie = target, .dst_cookie = source };
	struct knem_cmd_copy right = { source, 7, target, 11, 0, 0, 0, 0 };

	EXPECT_REFUSED(EINVAL, knem_run(fd, KNEM_CMD_COPY, &wrong));
	EXPECT_REFUSED(EACCES, knem_run(fd, KNEM_CMD_COPY, &reversed));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_run(fd, KNEM_CMD_COPY, &right));
	EXPECT_TRUE(arrived(self, 11, 7, AREA - 11));
	EXPECT_TRUE(usage_is(self->fd, 0, 0, 0));
}

TEST_F(region, both_sides_may_have_thousands_of_pieces)
{
	static struct knem_cmd_param_iovec iov[MANY];
	int fd = KNEM_START();
	struct knem_cmd_inline_copy request;
	int64_t cookie;

	/* Each piece is charged for its page, so every other one is empty. */
	for (size_t i = 0; i < MANY; i++)
		iov[i] = i % 2 ? piece(NULL, 0) : piece(self->mem + i * 3, 6);
	cookie = knem_create_vector(fd, iov, MANY, PROT_READ, 0);
	for (size_t i = 0; i < MANY; i++)
		iov[i] = piece(self->buf + i * 3, 3);
	request = inline_request(iov, MANY, false, cookie, 0);
	EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_run(fd, KNEM_CMD_INLINE_COPY, &request));
	EXPECT_TRUE(arrived(self, 0, 0, 3 * (size_t)MANY));

	request.local_iovec_nr = UINT32_MAX;
	EXPECT_REFUSED(ENOMEM, knem_run(fd, KNEM_CMD_INLINE_COPY, &request));
}

TEST_F(region, a_bad_request_fails_the_call_and_a_bad_buffer_the_status)
{
	int fd = KNEM_START();
	int64_t cookie = knem_create(fd, self->mem, AREA, PROT_RW, 0);
	struct knem_cmd_inline_copy request = inline_request(NULL, 1, false, cookie, 0);

	EXPECT_REFUSED(EFAULT, knem_run(fd, KNEM_CMD_INLINE_COPY, &request));
	EXPECT_REFUSED(EFAULT, device_call(fd, KNEM_CMD_INLINE_COPY, NULL));
	EXPECT_REFUSED(EINVAL, knem_read(fd, 0, 0, self->buf, AREA));
	EXPECT_EQ(KNEM_STATUS_FAILED, knem_write(fd, cookie, 0, NULL, AREA));
	EXPECT_EQ(KNEM_STATUS_FAILED, knem_write(fd, cookie, 0, to_pointer(KERNEL_ADDRESS), 8));
	EXPECT_UNTOUCHED();
	EXPECT_EQ(KNEM_STATUS_FAILED, knem_read(fd, cookie, 0, self->buf + PAGE, AREA));
}

TEST_F(region, after_munmap_a_pinned_region_keeps_its_pages_and_a_live_one_fails)
{
	int fd = KNEM_START();
	int64_t cookie = knem_create(fd, self->mem, AREA, PROT_RW, 0);

	ASSERT_EQ(0, munmap(self->mem, AREA));
	EXPECT_EQ(self->kind ? KNEM_STATUS_FAILED : KNEM_STATUS_SUCCESS,
		  knem_read(fd, cookie, 0, self->buf, AREA));
	EXPECT_TRUE(arrived(self, 0, 0, CHARGE(AREA)));
}

TEST_F(region, a_copy_has_ended_on_return_whatever_its_flags)
{
	int fd = KNEM_START();
	int64_t cookie = knem_create(fd, self->mem, AREA, PROT_READ, 0);
	struct knem_cmd_param_iovec iov = piece(self->buf, AREA);

	for (uint32_t flag = 1; flag; flag <<= 1) {
		struct knem_cmd_inline_copy request = inline_request(&iov, 1, false, cookie, 0);

		request.flags = flag;
		EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_run(fd, KNEM_CMD_INLINE_COPY, &request));
		EXPECT_TRUE(arrived(self, 0, 0, AREA));
	}
}

TEST_F(region, an_asynchronous_copy_also_reports_in_its_slot)
{
	int fd = KNEM_START();
	volatile uint8_t *slots = map_statuses(fd, 2 * PAGE, 0);
	struct knem_cmd_param_iovec iov = piece(self->buf, AREA);
	struct knem_cmd_inline_copy request =
		inline_request(&iov, 1, false, knem_create(fd, self->mem, AREA, PROT_READ, 0), 0);

	ASSERT_NE(MAP_FAILED, (void *)slots);
	request.async_status_index = 2 * PAGE - 1;
	EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_run(fd, KNEM_CMD_INLINE_COPY, &request));
	EXPECT_TRUE(pattern_holds((void *)slots, 2 * PAGE, SEED_ZEROES, 0));

	request.flags = KNEM_FLAG_MEMCPYTHREAD;
	EXPECT_EQ(KNEM_STATUS_SUCCESS, knem_run(fd, KNEM_CMD_INLINE_COPY, &request));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, slots[2 * PAGE - 1]);
	iov.base = 0;
	EXPECT_EQ(KNEM_STATUS_FAILED, knem_run(fd, KNEM_CMD_INLINE_COPY, &request));
	EXPECT_EQ(KNEM_STATUS_FAILED, slots[2 * PAGE - 1]);

	request.async_status_index = 2 * PAGE;
	EXPECT_EQ(KNEM_STATUS_FAILED, knem_run(fd, KNEM_CMD_INLINE_COPY, &request));
	EXPECT_TRUE(pattern_holds((void *)slots, 2 * PAGE - 1, SEED_ZEROES, 0));
}

TEST_F(region, the_status_array_is_mapped_once_and_after_any_binding)
{
	struct knem_cmd_bind_offload bind = { .flags = KNEM_BIND_FLAG_CURRENT },
				     bad = { .flags = 3 };
	int fd = KNEM_START();

	EXPECT_EQ(MAP_FAILED, (void *)map_statuses(fd, PAGE, (off_t)PAGE));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(MAP_FAILED, (void *)map_statuses(fd, 1024 * MIB, 0));
	EXPECT_EQ(ENOMEM, errno);
	EXPECT_EQ(-EINVAL, device_call(fd, KNEM_CMD_BIND_OFFLOAD, &bad));
	EXPECT_EQ(0, device_call(fd, KNEM_CMD_BIND_OFFLOAD, &bind));

	EXPECT_NE(MAP_FAILED, (void *)map_statuses(fd, 1, 0));
	EXPECT_EQ(MAP_FAILED, (void *)map_statuses(fd, 1, 0));
	EXPECT_EQ(EBUSY, errno);
	EXPECT_EQ(-EBUSY, device_call(fd, KNEM_CMD_BIND_OFFLOAD, &bind));
}

TEST_F(region, the_older_calls_send_once_and_receive)
{
	int fd = KNEM_START();
	struct knem_cmd_param_iovec from = piece(self->mem, 500), to = piece(self->buf, AREA);
	struct knem_cmd_init_send_param send = { to_u64(&from), 1, 0, 0 };
	struct knem_cmd_sync_recv_param at_once = { to_u64(&to), 1, 0, 0, 0, 0 };
	struct knem_cmd_init_async_recv_param later = { to_u64(&to), 1, 9, 0, 0, 0 };
	volatile uint8_t *slots;

	ASSERT_EQ(0, device_call(fd, KNEM_CMD_INIT_SEND, &send));
	EXPECT_REFUSED(EACCES, knem_write(fd, send.send_cookie, 0, self->buf, 1));
	at_once.send_cookie = send.send_cookie;
	EXPECT_EQ(0, device_call(fd, KNEM_CMD_SYNC_RECV, &at_once));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, at_once.status);
	EXPECT_TRUE(arrived(self, 0, 0, 500));
	EXPECT_REFUSED(EINVAL, device_call(fd, KNEM_CMD_SYNC_RECV, &at_once));

	ASSERT_EQ(0, device_call(fd, KNEM_CMD_INIT_SEND, &send));
	later.send_cookie = send.send_cookie;
	EXPECT_REFUSED(EINVAL, device_call(fd, KNEM_CMD_INIT_ASYNC_RECV, &later));
	slots = map_statuses(fd, PAGE, 0);
	EXPECT_EQ(0, device_call(fd, KNEM_CMD_INIT_ASYNC_RECV, &later));
	EXPECT_EQ(KNEM_STATUS_SUCCESS, slots[9]);
	EXPECT_TRUE(arrived(self, 0, 0, 500));
}

TEST_HARNESS_MAIN
