// SPDX-License-Identifier: GPL-2.0
/* The stand-ins that tools/make/fuzz.mk links in place of the library's ways out of the process. */
#include <stdlib.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mem/device.h"
#include "input.h"
#include "net/contact.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/system.h"
#include "mem/atomic.h"
#include "sandbox.h"
#include "shm/segment.h"
#include "shm/socket.h"

STAND_IN(random_fill);
STAND_IN(socket_connect);
STAND_IN(segment_open_via_proc);
STAND_IN(device_open);
STAND_IN(process_vm_readv);
STAND_IN(process_vm_writev);
STAND_IN(word_update);

#define RANGES_MAX 128
#define TICK_NS (4 * NS_PER_MS)

static struct {
	uint64_t drawn;
	uint64_t now;
	bool no_proc;
	int copy_error;
	struct iovec exposed[RANGES_MAX];
} sandbox;

/* Ids count up from here. It is random so that fuzzers side by side have sockets of their own. */
static uint64_t first_id;

void sandbox_reset(void)
{
	if (!first_id) {
		REQUIRE(!real_random_fill(&first_id, sizeof(first_id)));
		first_id = (first_id | UINT64_C(1) << 62) & ~(uint64_t)UINT16_MAX;
		REQUIRE(!clearenv() && !setenv("MEMTUG_SETTINGS_FILE", "/dev/null", 1));
	}
	memset(&sandbox, 0, sizeof(sandbox));
	sandbox.now = TICK_NS;
}

int stand_in_random_fill(void *buffer, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = first_id + sandbox.drawn++;

		memcpy((char *)buffer + at, &word, min_u64(size - at, sizeof(word)));
	}
	return 0;
}

/* An endpoint's id is a hash of its secret, which is the next two words drawn. */
static bool is_own_id(uint64_t id)
{
	for (uint64_t word = first_id; word - first_id < sandbox.drawn; word++) {
		const uint64_t secret[] = { word, word + 1 };

		if (id == word || id == contact_id_of(secret))
			return true;
	}
	return false;
}

int stand_in_socket_connect(int directory, uint64_t id)
{
	if (directory != SOCKET_ABSTRACT || !is_own_id(id))
		return fail(-ECONNREFUSED, "nothing listens at the peer's address");
	return real_socket_connect(directory, id);
}

void sandbox_deny_proc(void)
{
	sandbox.no_proc = true;
}

int stand_in_segment_open_via_proc(pid_t pid, const struct segment_id *id)
{
	REQUIRE(pid == getpid());
	return sandbox.no_proc ? -ENOENT : real_segment_open_via_proc(pid, id);
}

void stand_in_device_open(struct device *device)
{
	*device = (struct device){ .fd = -ENODEV };
}

static struct iovec *range_at(const void *start)
{
	struct iovec *range = sandbox.exposed;

	while (range->iov_base != start)
		REQUIRE(++range < sandbox.exposed + RANGES_MAX);
	return range;
}

void sandbox_expose(const void *start, uint64_t length)
{
	*range_at(NULL) = (struct iovec){ (void *)start, length };
}

void sandbox_hide(const void *start)
{
	*range_at(start) = (struct iovec){ 0 };
}

static bool is_exposed(const struct iovec *wanted)
{
	for (const struct iovec *range = sandbox.exposed; range < sandbox.exposed + RANGES_MAX;
	     range++)
		if (range->iov_base &&
		    range_within((uintptr_t)wanted->iov_base - (uintptr_t)range->iov_base,
				 wanted->iov_len, range->iov_len))
			return true;
	return false;
}

void sandbox_fail_copy(int error)
{
	sandbox.copy_error = error;
}

/* The library pairs each local piece with a remote one of the same length. */
static ssize_t cross(pid_t pid, const struct iovec *local, const struct iovec *remote,
		     unsigned long count, bool write)
{
	ssize_t moved = 0;

	REQUIRE(pid == getpid());
	if (sandbox.copy_error) {
		errno = sandbox.copy_error;
		sandbox.copy_error = 0;
		return -1;
	}
	for (unsigned long i = 0; i < count; i++) {
		REQUIRE(local[i].iov_len == remote[i].iov_len);
		if (!is_exposed(&remote[i])) {
			errno = EFAULT;
			return moved ? moved : -1;
		}
		memmove((write ? remote : local)[i].iov_base, (write ? local : remote)[i].iov_base,
			local[i].iov_len);
		moved += (ssize_t)local[i].iov_len;
	}
	return moved;
}

ssize_t stand_in_process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
				  const struct iovec *remote, unsigned long remote_count,
				  unsigned long flags)
{
	return cross(pid, local, remote, local_count, false);
}

ssize_t stand_in_process_vm_writev(pid_t pid, const struct iovec *local, unsigned long local_count,
				   const struct iovec *remote, unsigned long remote_count,
				   unsigned long flags)
{
	return cross(pid, local, remote, local_count, true);
}

/* Most CPUs trap on an atomic that is not aligned. x86 does not, and no sanitizer looks. */
void stand_in_word_update(void *word, const struct memtug_update *update, void *fetched)
{
	REQUIRE((uintptr_t)word % update->width == 0);
	real_word_update(word, update, fetched);
}

void sandbox_pass_time(uint64_t ms)
{
	sandbox.now += ms * NS_PER_MS;
}

int sandbox_clock(clockid_t clock, struct timespec *time)
{
	sandbox.now += 3000;
	*time = clock_timespec(clock == CLOCK_MONOTONIC_COARSE ? sandbox.now / TICK_NS * TICK_NS :
								 sandbox.now);
	return 0;
}
