// SPDX-License-Identifier: BSD-2-Clause
/*
 * Naming the resource limit behind an error.
 *
 * One errno stands for several limits, and may have come from a peer or the module. So a limit is
 * named only if this process is found to be at it. Memory may have run out, so nothing here
 * allocates.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "util/error.h"
#include "util/system.h"

/* What a call that failed may have wanted, or given back before it was reported. */
#define SPARE_DESCRIPTORS 8
#define SPARE_MAPPINGS 8
#define SPARE_BYTES (UINT64_C(1) << 20)

#define BLAME "; the limit is "

static uint64_t soft_limit(int resource)
{
	struct rlimit limit;

	return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX :
										limit.rlim_cur;
}

/* The number after @label in a short file, or 0. */
static uint64_t read_number(const char *path, const char *label)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[4096] = "", *at;

	if (fd < 0)
		return 0;
	at = read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, label) : NULL;
	close(fd);
	return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static uint64_t count_mappings(void)
{
	int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	uint64_t lines = 0;
	char text[4096];

	if (fd < 0)
		return 0;
	for (ssize_t length; (length = read(fd, text, sizeof(text))) > 0;)
		while (length--)
			lines += text[length] == '\n';
	close(fd);
	return lines;
}

static void blame(const char *name, uint64_t value)
{
	if (!strstr(memtug_last_error(), BLAME))
		error_set(0, "%s" BLAME "%s (%ju)", memtug_last_error(), name, (uintmax_t)value);
}

static void blame_descriptors(void)
{
	uint64_t limit = soft_limit(RLIMIT_NOFILE);
	unsigned int spare = 0;

	for (int fd = (int)min_u64(limit, INT32_MAX); fd-- && spare <= SPARE_DESCRIPTORS;)
		spare += fcntl(fd, F_GETFD) < 0;
	if (spare <= SPARE_DESCRIPTORS)
		blame("RLIMIT_NOFILE", limit);
}

static bool would_exceed(int resource, const char *label, uint64_t size)
{
	uint64_t limit = soft_limit(resource);

	return limit != UINT64_MAX && read_number("/proc/self/status", label) * 1024 + size > limit;
}

/* After mlockall(MCL_FUTURE), and only then, a mapping past RLIMIT_MEMLOCK gives EAGAIN. */
static bool would_lock_too_much(uint64_t size)
{
	void *probe = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (probe == MAP_FAILED)
		return errno == EAGAIN;
	munmap(probe, size);
	return false;
}

/* Returns whether a limit forbids @size more bytes. RLIMIT_DATA counts only @private ones. */
static bool blame_memory(uint64_t size, bool private)
{
	uint64_t mappings = read_number("/proc/sys/vm/max_map_count", "");

	if (would_exceed(RLIMIT_AS, "VmSize:", size))
		blame("RLIMIT_AS", soft_limit(RLIMIT_AS));
	else if (private && would_exceed(RLIMIT_DATA, "VmData:", size))
		blame("RLIMIT_DATA", soft_limit(RLIMIT_DATA));
	else if (would_lock_too_much(size))
		blame("RLIMIT_MEMLOCK", soft_limit(RLIMIT_MEMLOCK));
	else if (mappings && count_mappings() + SPARE_MAPPINGS >= mappings)
		blame("vm.max_map_count", mappings);
	else
		return false;
	return true;
}

void error_blame_limit(int err)
{
	int saved = errno;

	if (err == -EMFILE)
		blame_descriptors();
	else if (err == -ENOMEM)
		blame_memory(SPARE_BYTES, true);
	else if (err == -ENFILE && !strstr(memtug_last_error(), BLAME))
		error_set(0, "%s" BLAME "fs.file-max", memtug_last_error());
	errno = saved;
}

void error_blame_any_limit(void)
{
	error_blame_limit(-EMFILE);
	error_blame_limit(-ENOMEM);
}

void error_set_mmap(uint64_t size, const char *what)
{
	int err = errno == EAGAIN ? -ENOMEM : -errno;

	error_set(err, "cannot map %ju bytes of %s", (uintmax_t)size, what);
	if (err == -ENOMEM)
		blame_memory(size, false);
}

/* EAGAIN means either that there is no room for a stack, or that there are too many tasks. */
int fail_thread(int err, const char *what)
{
	uint64_t tasks = soft_limit(RLIMIT_NPROC);
	pthread_attr_t attributes;
	size_t stack = 0;

	error_set(err, "cannot start %s", what);
	pthread_attr_init(&attributes);
	pthread_attr_getstacksize(&attributes, &stack);
	pthread_attr_destroy(&attributes);
	if (err != -EAGAIN || blame_memory(stack + SPARE_BYTES, true))
		return err;
	/* The user's tasks are not counted anywhere that we can read, but all the node's are. */
	if (tasks <= read_number("/proc/loadavg", "/"))
		blame("RLIMIT_NPROC", tasks);
	else
		error_set(0, "%s" BLAME "the cgroup's pids.max or kernel.threads-max",
			  memtug_last_error());
	return err;
}
