/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A client of /dev/knem. Like the real ones, it leaves rubbish in whatever KNEM does not read.
 *
 * In the live variant of the module's fixture, RLIMIT_MEMLOCK leaves no room for pins.
 */
#ifndef SELFTESTS_COMPAT_KNEM_H
#define SELFTESTS_COMPAT_KNEM_H

#include <knem_io.h>

#include "fixture.h"
#include "origin.h"

#define KNEM_PATH "/dev/knem"
#define PROT_RW (PROT_READ | PROT_WRITE)

static inline int knem_start(struct __test_metadata *_metadata, FIXTURE_DATA(region) *self)
{
	const struct rlimit none = { 0, 0 };
	char *enabled = file_read(PARAMETER("knem"));
	int fd;

	ASSERT_NE(NULL, enabled);
	if (*enabled != 'Y') {
		SKIP_UNLESS(node_is_ours(), "needs the knem parameter, or leave to set it");
		ASSERT_EQ(0, node_set(PARAMETER("knem"), 1));
	}
	free(enabled);
	ASSERT_EQ(0, region_deregister(self->fd, self->cookie));
	if (self->kind)
		ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &none));
	fd = open(KNEM_PATH, O_RDWR);
	ASSERT_LE(0, fd);
	return fd;
}

/* Opens the device. The test's user then holds nothing. */
#define KNEM_START() knem_start(_metadata, self)

#define RUBBISH(object) memset(&(object), 0xa5, sizeof(object))

static inline struct knem_cmd_param_iovec piece(const void *mem, uint64_t len)
{
	return (struct knem_cmd_param_iovec){ to_u64(mem), len };
}

/* These two return a cookie, which is positive, or -errno. */
static inline int64_t knem_create_vector(int fd, const struct knem_cmd_param_iovec *iov,
					 uint32_t count, uint32_t protection, uint32_t flags)
{
	struct knem_cmd_create_region request;

	RUBBISH(request);
	request.iovec_array = to_u64(iov);
	request.iovec_nr = count;
	request.flags = flags;
	request.protection = protection;
	return device_call(fd, KNEM_CMD_CREATE_REGION, &request) ?: (int64_t)request.cookie;
}

static inline int64_t knem_create(int fd, const void *mem, uint64_t len, uint32_t protection,
				  uint32_t flags)
{
	struct knem_cmd_param_iovec iov = piece(mem, len);

	return knem_create_vector(fd, &iov, 1, protection, flags);
}

static inline int knem_destroy(int fd, uint64_t cookie)
{
	return device_call(fd, KNEM_CMD_DESTROY_REGION, &cookie);
}

static inline struct knem_cmd_inline_copy inline_request(const struct knem_cmd_param_iovec *iov,
							 uint32_t count, bool write,
							 uint64_t cookie, uint64_t offset)
{
	struct knem_cmd_inline_copy request;

	RUBBISH(request);
	request.local_iovec_array = to_u64(iov);
	request.local_iovec_nr = count;
	request.write = write;
	request.remote_cookie = cookie;
	request.remote_offset = offset;
	request.flags = 0;
	return request;
}

static inline volatile uint8_t *map_statuses(int fd, size_t count, off_t offset)
{
	return mmap(NULL, count, PROT_RW, MAP_SHARED, fd, offset);
}

/* Makes a copy, and yields its status or -errno. */
#define knem_run(fd, command, request) \
	(device_call(fd, command, request) ?: (int)(request)->current_status)

static inline int knem_move(int fd, bool write, uint64_t cookie, uint64_t offset, const void *mem,
			    uint64_t len)
{
	struct knem_cmd_param_iovec iov = piece(mem, len);
	struct knem_cmd_inline_copy request = inline_request(&iov, 1, write, cookie, offset);

	return knem_run(fd, KNEM_CMD_INLINE_COPY, &request);
}

#define knem_read(fd, ...) knem_move(fd, false, __VA_ARGS__)
#define knem_write(fd, ...) knem_move(fd, true, __VA_ARGS__)

#endif
