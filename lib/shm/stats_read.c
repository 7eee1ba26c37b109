// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reading the counters of another process.
 *
 * The reader may be root and the process anybody's, so its descriptors and every word in them are
 * suspect. Only ordinary shared memory that can neither shrink nor have holes made in it is mapped,
 * and only as far as it has memory. So no load faults, or makes the reader pay for a page.
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "util/abi.h"
#include "util/release.h"
#include "shm/stats.h"

#define FIRST_SIZE size_through(struct memtug_traffic, conduit)
#define KNOWN_FLAGS (MEMTUG_PEER_CONNECTED | MEMTUG_PEER_FAST_SEND | MEMTUG_PEER_FAST_RECEIVE)
#define SEALS (F_SEAL_SHRINK | F_SEAL_FUTURE_WRITE)
#define TABLE_MAX (64 << 20)
#define TABLES_MAX 4096
#define ROWS_MAX (1 << 18)
#define TRIES 4 /* a process may have been stopped with its sequence odd */

struct reading {
	char *entries;
	uint32_t stride;
	size_t room;
	uint32_t count;
	uint32_t tables;
	uint64_t rows; /* looked at, in use or not */
};

static uint64_t load_relaxed(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_RELAXED);
}

static struct memtug_flow flow_of(const struct stats_row *row, int path)
{
	return (struct memtug_flow){ load_relaxed(&row->bytes[path][STATS_IN]),
				     load_relaxed(&row->bytes[path][STATS_OUT]) };
}

static void add_row(struct reading *reading, uint64_t endpoint, const struct stats_row *row,
		    bool first)
{
	struct memtug_traffic *to, entry = {
		.flags = first ? 0 : load_relaxed(&row->flags) & KNOWN_FLAGS,
		.endpoint = endpoint,
		.peer = first ? 0 : load_relaxed(&row->peer),
		.mapped = flow_of(row, MEMTUG_PATH_MAPPED),
		.device = flow_of(row, MEMTUG_PATH_DEVICE),
		.cma = flow_of(row, MEMTUG_PATH_CMA),
		.copy = flow_of(row, MEMTUG_PATH_COPY),
		.conduit = flow_of(row, STATS_CONDUIT),
	};

	if ((!first && !entry.peer) || reading->count++ >= reading->room)
		return;
	to = (void *)(reading->entries + (size_t)(reading->count - 1) * reading->stride);
	to->size = reading->stride;
	abi_write(to, &entry, sizeof(entry), FIRST_SIZE);
}

static int read_table(struct reading *reading, const struct stats_head *head, uint64_t size)
{
	uint32_t release = atomic_load_explicit(&head->release, memory_order_acquire);
	uint32_t rows = atomic_load_explicit(&head->rows, memory_order_acquire);
	uint64_t endpoint = load_relaxed(&head->endpoint);
	uint32_t start = reading->count;

	if (!release)
		return 0;
	if (release_check(release, "the process"))
		return -EPROTONOSUPPORT;
	/* It may have grown since it was measured. */
	rows = min_u64(rows, (size - sizeof(*head)) / sizeof(struct stats_row));
	reading->rows += rows;
	if (reading->rows > ROWS_MAX)
		return -EOVERFLOW;
	for (int tries = 0; tries < TRIES; tries++) {
		uint32_t sequence = atomic_load_explicit(&head->sequence, memory_order_acquire);
		const struct stats_row *row = (const void *)(head + 1);

		reading->count = start;
		for (uint32_t i = 0; i < rows; i++)
			add_row(reading, endpoint, &row[i], !i);
		atomic_thread_fence(memory_order_acquire);
		if (sequence % 2 == 0 && sequence == atomic_load(&head->sequence))
			break;
		sched_yield();
	}
	return 0;
}

static int read_file(struct reading *reading, int fd)
{
	int err, seals = fcntl(fd, F_GET_SEALS);
	struct statfs filesystem;
	off_t size;
	void *base;

	if (seals < 0 || (seals & SEALS) != SEALS || fstatfs(fd, &filesystem) ||
	    filesystem.f_type != TMPFS_MAGIC)
		return 0;
	size = lseek(fd, 0, SEEK_HOLE);
	if (size < (off_t)sizeof(struct stats_head) || size > TABLE_MAX)
		return 0;
	base = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED)
		return -errno;
	err = read_table(reading, base, size);
	munmap(base, size);
	return err;
}

/*
 * The number may by now be some other file's, and opening a device or a FIFO has effects. So look
 * through O_PATH first, without asking a file server. A lease would block the open.
 */
static int open_regular(int directory, const char *name)
{
	int fd = -ENOENT, handle = openat(directory, name, O_PATH | O_CLOEXEC);
	struct statx status;
	char path[64];

	if (handle < 0)
		return -errno;
	if (!statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_NLINK,
		   &status) &&
	    S_ISREG(status.stx_mode) && !status.stx_nlink) {
		snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", handle);
		fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		fd = fd < 0 ? -errno : fd;
	}
	close(handle);
	return fd;
}

/* A descriptor that has gone, or is not what its name says, is no error. */
static int read_descriptor(struct reading *reading, int directory, const char *name)
{
	static const char wanted[] = "/memfd:" STATS_NAME " (deleted)";
	char target[sizeof(wanted)];
	ssize_t length = readlinkat(directory, name, target, sizeof(target));
	int fd, err;

	if (length < 0 && errno == EACCES)
		return -EACCES;
	if (length != sizeof(wanted) - 1 || memcmp(target, wanted, length) != 0)
		return 0;
	if (++reading->tables > TABLES_MAX)
		return -EOVERFLOW;
	fd = open_regular(directory, name);
	if (fd < 0)
		return fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM ? fd : 0;
	err = read_file(reading, fd);
	close(fd);
	return err;
}

static int read_process(struct reading *reading, int pid)
{
	const struct dirent *entry;
	DIR *directory;
	char path[32];
	int err = 0;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	directory = opendir(path);
	if (!directory)
		return errno == ENOENT ? -ESRCH : errno == EPERM ? -EACCES : -errno;
	while (!err && (entry = readdir(directory)))
		if (*entry->d_name != '.')
			err = read_descriptor(reading, dirfd(directory), entry->d_name);
	closedir(directory);
	return err;
}

int memtug_traffic_read(int pid, struct memtug_traffic *entries, size_t room)
{
	struct reading reading = { .entries = (char *)entries, .room = room };
	int err;

	if (pid <= 0)
		return fail(-EINVAL, "%d is no process id", pid);
	if (room) {
		err = entries ? abi_check(entries, FIRST_SIZE) : fail_null("array of entries");
		if (err)
			return err;
		if (entries->size % sizeof(uint64_t))
			return fail(-EINVAL, "%u is not the size of an entry", entries->size);
		reading.stride = entries->size;
	}
	err = read_process(&reading, pid);
	if (err == -EPROTONOSUPPORT)
		return fail(err, "cannot read process %d: %s", pid, memtug_last_error());
	if (err == -EOVERFLOW)
		return fail(err, "process %d claims too many endpoints or peers", pid);
	if (err)
		return fail(err, "cannot read process %d: %s", pid, error_name(err));
	return (int)reading.count;
}
