// SPDX-License-Identifier: BSD-2-Clause
/*
 * Using /dev/memtug with nothing but <linux/memtug.h> and ioctl().
 *
 * An owner registers some of its memory and sends the cookies down a socket. A peer, which shares
 * nothing else with it, queries, copies and maps by those cookies. Every step checks its result.
 *
 * Exits with 0 if all is well, 1 if a check fails, and 4 if the module is not loaded.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/memtug.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Addresses are 64-bit numbers, so that 32-bit programs use the same structs. */
#define ADDRESS(pointer) ((__u64)(uintptr_t)(pointer))

/* A cookie is a secret. Send it only to those who should have the memory. */
struct cookies {
	__u64 greeting;
	__u64 inbox;
	__u64 ticket;
};

static void check(bool good, const char *step)
{
	if (!good) {
		fprintf(stderr, "failed: %s (errno: %s)\n", step, strerror(errno));
		exit(1);
	}
	printf("ok: %s\n", step);
	fflush(stdout);
}

/* Each process opens the device for itself. The descriptor alone gives no access to anything. */
static int open_device(void)
{
	/* Every struct starts with its size, which lets later versions add fields. */
	struct memtug_ioc_info info = { .size = sizeof(info) };
	int fd = open(MEMTUG_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	const __u64 needed = MEMTUG_FEATURE_PINNED | MEMTUG_FEATURE_MAP;

	check(fd >= 0 && !ioctl(fd, MEMTUG_IOC_INFO, &info), "open the device");
	check(info.abi_version == MEMTUG_ABI_VERSION && (info.features & needed) == needed &&
		      info.max_iov >= 2 && info.max_batch >= 3,
	      "it has the version, features and limits that we need");
	return fd;
}

/* Pins the ranges. To a holder they are one run of bytes, from offset 0. */
static __u64 offer(int fd, __u32 flags, const struct memtug_ioc_iovec *ranges, __u32 nr_ranges)
{
	struct memtug_ioc_register region = {
		.size = sizeof(region),
		.flags = flags,
		.iov = ADDRESS(ranges),
		.nr_iov = nr_ranges,
		/* Our own user always has access. GRANT_USER and .uid would name one more. */
		.gid = flags & MEMTUG_REGION_GRANT_GROUP ? getegid() : 0,
	};

	check(!ioctl(fd, MEMTUG_IOC_REGISTER, &region), "register a region");
	return region.cookie;
}

static void run_owner(int channel)
{
	/* A mapping shows whole pages, so a mappable region should have its pages to itself. */
	size_t page = sysconf(_SC_PAGESIZE);
	char *inbox = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char hello[] = "hello, ", world[] = "world", ticket[] = "admit one", byte;
	const struct memtug_ioc_iovec greeting[] = { { ADDRESS(hello), 7 }, { ADDRESS(world), 5 } };
	const struct memtug_ioc_iovec inbox_range = { ADDRESS(inbox), page };
	const struct memtug_ioc_iovec stub = { ADDRESS(ticket), sizeof(ticket) };
	int fd = open_device();
	const struct cookies cookies = {
		.greeting = offer(fd, MEMTUG_REGION_READ | MEMTUG_REGION_GRANT_GROUP, greeting, 2),
		.inbox = offer(fd, MEMTUG_REGION_READ | MEMTUG_REGION_WRITE | MEMTUG_REGION_MAP,
			       &inbox_range, 1),
		.ticket = offer(fd, MEMTUG_REGION_READ | MEMTUG_REGION_SINGLE_USE, &stub, 1),
	};
	struct memtug_ioc_deregister end = { .size = sizeof(end), .cookie = cookies.inbox };

	/* The owner takes no part in the transfers. It sleeps in read() through them all. */
	check(write(channel, &cookies, sizeof(cookies)) == sizeof(cookies) &&
		      read(channel, &byte, 1) == 1,
	      "send the cookies, and wait for the peer");
	check(!strcmp(inbox, "put world batch mapped"), "the owner sees what the peer wrote");

	/* When this returns, no copy and no mapping reaches the page. Exit ends the rest. */
	check(!ioctl(fd, MEMTUG_IOC_DEREGISTER, &end), "deregister");
	check(write(channel, &byte, 1) == 1 && read(channel, &byte, 1) == 1, "let the peer retry");
	check(inbox[0] == 'p', "the peer's late store did not arrive");
}

static struct memtug_ioc_copy copy_of(__u32 flags, __u64 cookie, __u64 offset, __u64 local,
				      __u64 length)
{
	return (struct memtug_ioc_copy){
		.size = sizeof(struct memtug_ioc_copy),
		.flags = flags,
		.cookie = cookie,
		.offset = offset,
		.length = length,
		.local = local,
	};
}

static void query_get_and_put(int fd, const struct cookies *cookies)
{
	struct memtug_ioc_query query = { .size = sizeof(query), .cookie = cookies->greeting };
	char text[16] = "", first[6] = "", second[8] = "";
	const struct memtug_ioc_iovec pieces[] = { { ADDRESS(first), 5 }, { ADDRESS(second), 7 } };
	struct memtug_ioc_copy copy;

	check(!ioctl(fd, MEMTUG_IOC_QUERY, &query) && query.length == 12, "query the length");

	copy = copy_of(MEMTUG_COPY_GET, cookies->greeting, 0, ADDRESS(text), query.length);
	check(!ioctl(fd, MEMTUG_IOC_COPY, &copy) && !strcmp(text, "hello, world"), "get");

	copy = copy_of(MEMTUG_COPY_GET | MEMTUG_COPY_IOVEC, cookies->greeting, 0, ADDRESS(pieces),
		       12);
	copy.nr_iov = COUNT(pieces);
	check(!ioctl(fd, MEMTUG_IOC_COPY, &copy) && !strcmp(first, "hello") &&
		      !strcmp(second, ", world"),
	      "get into iovecs");

	copy = copy_of(MEMTUG_COPY_PUT, cookies->inbox, 0, ADDRESS("put "), 4);
	check(!ioctl(fd, MEMTUG_IOC_COPY, &copy), "put");

	/* The local side can be a second region. Neither has to be the caller's. */
	copy = copy_of(MEMTUG_COPY_PUT | MEMTUG_COPY_REGION, cookies->inbox, 4, cookies->greeting,
		       5);
	copy.local_offset = 7;
	check(!ioctl(fd, MEMTUG_IOC_COPY, &copy), "copy from region to region");

	/* Each errno has one meaning. A copy also says how far it got. */
	copy = copy_of(MEMTUG_COPY_PUT, cookies->greeting, 0, ADDRESS(text), 1);
	check(ioctl(fd, MEMTUG_IOC_COPY, &copy) && errno == EACCES && copy.copied == 0,
	      "a put to a read-only region is refused");
}

static void use_once(int fd, __u64 cookie)
{
	char text[16] = "";
	struct memtug_ioc_copy copy = copy_of(MEMTUG_COPY_GET, cookie, 0, ADDRESS(text), 16);

	/* A copy that is refused spends nothing, and nor does one of no bytes. */
	check(ioctl(fd, MEMTUG_IOC_COPY, &copy) && errno == ERANGE, "a get past the end fails");
	copy.length = 0;
	check(!ioctl(fd, MEMTUG_IOC_COPY, &copy), "an empty get tests a cookie");
	copy.length = 9;
	check(!ioctl(fd, MEMTUG_IOC_COPY, &copy) && !strcmp(text, "admit one"),
	      "a single-use cookie works once");
	check(ioctl(fd, MEMTUG_IOC_COPY, &copy) && errno == ENOENT, "and is then gone");
}

static void copy_in_a_batch(int fd, const struct cookies *cookies)
{
	char text[16] = "";
	struct memtug_ioc_copy entries[] = {
		copy_of(MEMTUG_COPY_PUT, cookies->inbox, 9, ADDRESS(" batch"), 6),
		copy_of(MEMTUG_COPY_GET, cookies->ticket, 0, ADDRESS(text), 1),
		copy_of(MEMTUG_COPY_GET, cookies->inbox, 0, ADDRESS(text), 15),
	};
	struct memtug_ioc_batch batch = {
		.size = sizeof(batch),
		.entries = ADDRESS(entries),
		.nr_entries = COUNT(entries),
		.entry_size = sizeof(*entries),
	};

	/* Entries run in order. Without MEMTUG_COPY_BATCH_STOP a failure does not stop the rest. */
	check(ioctl(fd, MEMTUG_IOC_BATCH, &batch) && errno == ENOENT && batch.nr_done == 3 &&
		      batch.nr_failed == 1 && entries[1].result == -ENOENT,
	      "a batch reports its one spent cookie");
	check(!strcmp(text, "put world batch"), "and runs its other entries");
}

/* Returns whether the store reached the owner. It makes no system call. */
static bool store(const struct memtug_ioc_map *map, size_t offset, const char *text)
{
	const struct memtug_ioc_map_status *status = (void *)(uintptr_t)map->status;
	__u64 before = __atomic_load_n(&status->cleared, __ATOMIC_ACQUIRE);

	memcpy((char *)(uintptr_t)map->address + offset, text, strlen(text) + 1);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return __atomic_load_n(&status->faults, __ATOMIC_RELAXED) == before;
}

static void map_until_revoked(int fd, __u64 cookie, int channel)
{
	/* Without SCRATCH, touching the mapping after the region has ended would raise SIGBUS. */
	struct memtug_ioc_map map = {
		.size = sizeof(map),
		.flags = MEMTUG_MAP_WRITE | MEMTUG_MAP_SCRATCH,
		.cookie = cookie,
		.length = 32,
	};
	char byte = 0;

	check(!ioctl(fd, MEMTUG_IOC_MAP, &map), "map a region");
	check(store(&map, 15, " mapped"), "store through the mapping");
	check(write(channel, &byte, 1) == 1 && read(channel, &byte, 1) == 1, "wait for the owner");
	check(!store(&map, 0, "late") &&
		      ((const struct memtug_ioc_map_status *)(uintptr_t)map.status)->revoked,
	      "a store after deregistration lands on a scratch page, and is noticed");
	check(!munmap((void *)(uintptr_t)map.map_address, map.map_length) &&
		      write(channel, &byte, 1) == 1,
	      "unmap");
}

static void run_peer(int channel)
{
	struct cookies cookies;
	int fd = open_device();

	check(read(channel, &cookies, sizeof(cookies)) == sizeof(cookies), "receive the cookies");
	query_get_and_put(fd, &cookies);
	use_once(fd, cookies.ticket);
	copy_in_a_batch(fd, &cookies);
	map_until_revoked(fd, cookies.inbox, channel);
}

int main(void)
{
	int ends[2], status;
	pid_t peer;

	if (access(MEMTUG_DEVICE_PATH, F_OK)) {
		fputs(MEMTUG_DEVICE_PATH " is missing: load the memtug module\n", stderr);
		return 4;
	}
	check(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "make a socket pair");
	peer = fork();
	close(ends[peer == 0]);
	if (peer == 0) {
		run_peer(ends[0]);
		return 0;
	}
	check(peer > 0, "start the peer");
	run_owner(ends[1]);
	check(waitpid(peer, &status, 0) == peer && status == 0, "the peer is content");
	return 0;
}
