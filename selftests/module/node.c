// SPDX-License-Identifier: GPL-2.0
/* Settings of the kernel and the module, the kernel's pin counters, and reloading the module. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memory.h"
#include "node.h"
#include "user.h"

#define MAX_CHANGES 32

/* Shared, so that the fixture's teardown can undo what a test that crashed had changed. */
static struct {
	unsigned int count;
	struct {
		char path[128];
		char text[32];
	} old[MAX_CHANGES];
} * changes;

__attribute__((constructor)) static void changes_init(void)
{
	changes = memory_shared(sizeof(*changes));
}

bool node_is_ours(void)
{
	return started_by_root() && env_disruptive();
}

static int remember_and_write(const char *path, const char *text)
{
	char *old = file_read("%s", path);
	unsigned int slot = changes->count;

	if (!old)
		return -errno;
	if (slot == MAX_CHANGES)
		die("too many changes of settings");
	snprintf(changes->old[slot].path, sizeof(changes->old[slot].path), "%s", path);
	snprintf(changes->old[slot].text, sizeof(changes->old[slot].text), "%s", old);
	changes->count++;
	free(old);
	return file_write(path, "%s", text);
}

int node_set_text(const char *path, const char *text)
{
	int ret = 0;

	if (!node_is_ours())
		die("only a disruptive test may write %s", path);
	as_root()
		ret = remember_and_write(path, text);
	return ret;
}

int node_set(const char *path, long long value)
{
	char text[32];

	snprintf(text, sizeof(text), "%lld", value);
	return node_set_text(path, text);
}

void node_restore(void)
{
	while (changes->count) {
		unsigned int slot = --changes->count;

		as_root()
			if (file_write(changes->old[slot].path, "%s", changes->old[slot].text))
				die("cannot restore %s", changes->old[slot].path);
	}
}

static long long pin_balance(void)
{
	long long balance;
	char *counters;

	/* Fold in what each CPU has counted on its own. */
	as_root()
		file_write("/proc/sys/vm/stat_refresh", "1");
	counters = file_read("/proc/vmstat");
	balance = text_number(counters, "nr_foll_pin_acquired") -
		  text_number(counters, "nr_foll_pin_released");
	free(counters);
	return balance;
}

long long node_pinned_pages(void)
{
	double start = now();

	/* A release can be folded in before its acquisition. */
	do {
		long long balance = pin_balance();

		if (balance >= 0)
			return balance;
	} while (keep_waiting(start));
	die("more pages have been unpinned than pinned");
}

bool node_pins_return_to(long long baseline)
{
	return eventually(node_pinned_pages() <= baseline);
}

char *node_hugetlb_memory(size_t len)
{
	const char *pool = "/proc/sys/vm/nr_hugepages";
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB;
	char *mem;

	if (file_number("Hugepagesize", "/proc/meminfo") * KIB != HUGE_SIZE ||
	    node_set(pool, file_number(NULL, "%s", pool) + (long long)(2 * len / HUGE_SIZE)))
		return NULL;
	mem = mmap(NULL, len, PROT_READ | PROT_WRITE, flags, -1, 0);
	return mem == MAP_FAILED ? NULL : mem;
}

void node_compact(void)
{
	struct child root;

	/* In a child, because a change of user would make the caller undumpable for a moment. */
	in_child(&root)
		as_root()
			file_write("/proc/sys/vm/compact_memory", "1");
	child_wait(&root);
}

bool module_is_idle(void)
{
	return file_number(NULL, MODULE_DIR "/refcnt") == 0;
}

const char *module_file(void)
{
	return getenv("MEMTUG_TEST_MODULE");
}

static int unload_and_load(const char *parameters)
{
	int fd = open(module_file(), O_RDONLY | O_CLOEXEC);
	int ret = 0;

	if (fd < 0)
		return -errno;
	if (syscall(SYS_delete_module, "memtug", O_NONBLOCK) ||
	    syscall(SYS_finit_module, fd, parameters, 0))
		ret = -errno;
	close(fd);
	return ret;
}

int module_reload(const char *parameters)
{
	int ret = 0;

	as_root()
		ret = unload_and_load(parameters);
	return ret;
}
