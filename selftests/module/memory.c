// SPDX-License-Identifier: GPL-2.0
/* Patterns, mappings with guard pages, guarded accesses and userfaultfd stalls. */
#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <linux/perf_event.h>
#include <linux/userfaultfd.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memory.h"
#include "user.h"

static uint64_t pattern_word(uint64_t seed, uint64_t index)
{
	uint64_t word = (index + (seed << 40)) * 0x9e3779b97f4a7c15ULL;

	return seed == SEED_ZEROES ? 0 : word ^ (word >> 29);
}

/* Generate a block of whole words. Returns where in it byte @from lies, and trims @len to it. */
static const char *pattern_block(uint64_t seed, uint64_t from, size_t *len)
{
	static __thread uint64_t words[256];
	size_t skip = from % sizeof(*words);

	if (*len > sizeof(words) - skip)
		*len = sizeof(words) - skip;
	for (size_t i = 0; i * sizeof(*words) < skip + *len; i++)
		words[i] = pattern_word(seed, from / sizeof(*words) + i);
	return (char *)words + skip;
}

void pattern_fill(void *mem, size_t len, uint64_t seed, uint64_t from)
{
	for (size_t done = 0, part; done < len; done += part) {
		const char *block;

		part = len - done;
		block = pattern_block(seed, from + done, &part);
		memcpy((char *)mem + done, block, part);
	}
}

bool pattern_holds(const void *mem, size_t len, uint64_t seed, uint64_t from)
{
	for (size_t done = 0, part; done < len; done += part) {
		const char *block;

		part = len - done;
		block = pattern_block(seed, from + done, &part);
		if (memcmp((const char *)mem + done, block, part) != 0)
			return false;
	}
	return true;
}

bool pattern_holds_around(const void *mem, size_t len, uint64_t seed, size_t at, size_t gap)
{
	return pattern_holds(mem, at, seed, 0) &&
	       pattern_holds((const char *)mem + at + gap, len - at - gap, seed, at + gap);
}

static char *map_anonymous(void *at, size_t len, int prot, int flags)
{
	char *mem = mmap(at, len, prot, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (mem == MAP_FAILED)
		die("cannot map %zu bytes", len);
	return mem;
}

char *memory_of_file(int file, size_t len, int prot, int flags)
{
	char *mem = mmap(NULL, len, prot, flags, file, 0);

	if (mem == MAP_FAILED)
		die("cannot map a file");
	return mem;
}

static char *map_guarded(size_t len, size_t align)
{
	char *mem = map_anonymous(NULL, len + align + PAGE, PROT_NONE, MAP_PRIVATE);

	mem += align - (uintptr_t)mem % align;
	return map_anonymous(mem, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED);
}

char *memory_fresh(size_t len)
{
	char *mem = map_guarded(len, PAGE);

	madvise(mem, len, MADV_NOHUGEPAGE);
	return mem;
}

char *memory_filled(size_t len, uint64_t seed)
{
	char *mem = memory_fresh(len);

	pattern_fill(mem, len, seed, 0);
	return mem;
}

char *memory_aligned(size_t len)
{
	return map_guarded(len, HUGE_SIZE);
}

void *memory_shared(size_t len)
{
	return map_anonymous(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED);
}

int memory_file(size_t len, uint64_t seed)
{
	int fd = memfd_create("memtug-test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	char *mem = memory_filled(len, seed);

	if (fd < 0 || write(fd, mem, len) != (ssize_t)len)
		die("memfd");
	munmap(mem, len);
	return fd;
}

void memory_replace(void *mem, size_t len, uint64_t seed)
{
	map_anonymous(mem, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED);
	pattern_fill(mem, len, seed, 0);
}

char *memory_move_away(void *mem, size_t len)
{
	char *away = memory_fresh(len);

	if (mremap(mem, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, away) != away)
		die("mremap");
	return away;
}

char *memory_named(const char *name)
{
	char *maps = file_read("/proc/self/maps");
	char *line = maps ? strstr(maps, name) : NULL;
	uintptr_t start = 0;

	if (line) {
		while (line > maps && line[-1] != '\n')
			line--;
		start = strtoull(line, NULL, 16);
	}
	free(maps);
	return (char *)start;
}

/* Copy out the rest of the line for @key, in the smaps entry of the mapping that holds @mem. */
static void smaps_value(const void *mem, const char *key, char *value, size_t size)
{
	char *smaps = file_read("/proc/self/smaps");
	uintptr_t address = (uintptr_t)mem;
	bool inside = false;
	char *rest = smaps;

	snprintf(value, size, "-1");
	while (rest) {
		char *line = strsep(&rest, "\n"), *end;
		uintptr_t start = strtoull(line, &end, 16);

		if (*end == '-')
			inside = start <= address && address < strtoull(end + 1, NULL, 16);
		else if (inside && !strncmp(line, key, strlen(key)) && line[strlen(key)] == ':')
			snprintf(value, size, "%s", line + strlen(key) + 1);
	}
	free(smaps);
}

long long memory_smaps(const void *mem, const char *key)
{
	char value[32];

	smaps_value(mem, key, value, sizeof(value));
	return strtoll(value, NULL, 10) * 1024;
}

bool memory_has_flag(const void *mem, const char *flag)
{
	char value[256];

	smaps_value(mem, "VmFlags", value, sizeof(value));
	return strstr(value, flag);
}

/* The kernel maps [vvar] by page frame on older versions, and a perf event's page on newer ones. */
char *memory_of_device(void)
{
	struct perf_event_attr event = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(event),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
	};
	char *mem = memory_named("[vvar]");
	int fd = -1;

	if (mem && memory_has_flag(mem, "pf"))
		return mem;
	as_root()
		fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return NULL;
	mem = memory_of_file(fd, PAGE, PROT_READ, MAP_SHARED);
	close(fd);
	return memory_has_flag(mem, "pf") ? mem : NULL;
}

bool memory_migrate(void *mem, size_t len, int node)
{
	unsigned long nodes = 1UL << node;

	return !syscall(SYS_mbind, mem, len, MPOL_BIND, &nodes, 8 * sizeof(nodes),
			MPOL_MF_MOVE | MPOL_MF_STRICT);
}

static __thread sigjmp_buf *landing;

static void on_fault(int number)
{
	if (landing)
		siglongjmp(*landing, number);
	/* Not a guarded access: let it fault again, and end the process. */
	signal(number, SIG_DFL);
}

int try_copy(void *to, const void *from, size_t len)
{
	static bool installed;
	sigjmp_buf here;
	int number;

	if (!installed) {
		struct sigaction action = { .sa_handler = on_fault, .sa_flags = SA_NODEFER };

		sigaction(SIGBUS, &action, NULL);
		sigaction(SIGSEGV, &action, NULL);
		installed = true;
	}
	number = sigsetjmp(here, 0);
	if (!number) {
		landing = &here;
		/* The compiler must neither drop the access nor move it. */
		asm volatile("" : : "r"(to), "r"(from) : "memory");
		memcpy(to, from, len);
		asm volatile("" : : : "memory");
	}
	landing = NULL;
	return number;
}

int try_read(const void *mem)
{
	char byte;

	return try_copy(&byte, mem, 1);
}

int try_write(void *mem, char value)
{
	return try_copy(mem, &value, 1);
}

long faults_taken(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

static int userfaultfd_open(void)
{
	struct uffdio_api api = { .api = UFFD_API };
	int fd = -1;

	as_root()
		fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	if (fd >= 0 && ioctl(fd, UFFDIO_API, &api))
		die("UFFDIO_API");
	return fd;
}

bool stalls_work(void)
{
	int fd = userfaultfd_open();

	return fd >= 0 && !close(fd);
}

void stall_start(struct stall *stall, char *mem, size_t len)
{
	struct uffdio_register request = {
		.range = { .start = (uintptr_t)mem, .len = len },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};

	*stall = (struct stall){ .mem = mem, .len = len, .fd = userfaultfd_open() };
	if (ioctl(stall->fd, UFFDIO_REGISTER, &request))
		die("UFFDIO_REGISTER");
}

void stall_send(const struct stall *stall, const struct child *child)
{
	child_send(child, (uintptr_t)stall->mem);
	child_send(child, stall->len);
	child_send_fd(child, stall->fd);
}

void stall_receive(struct stall *stall, const struct child *child)
{
	stall->mem = (char *)(uintptr_t)child_receive(child);
	stall->len = child_receive(child);
	stall->fd = child_receive_fd(child);
}

void stall_await(const struct stall *stall)
{
	struct uffd_msg message;

	if (TEMP_FAILURE_RETRY(read(stall->fd, &message, sizeof(message))) != sizeof(message) ||
	    message.event != UFFD_EVENT_PAGEFAULT)
		die("no fault came");
}

void stall_end(const struct stall *stall)
{
	struct uffdio_range range = { .start = (uintptr_t)stall->mem, .len = stall->len };

	/* Closing is not enough while a forked child holds the descriptor too. */
	if (ioctl(stall->fd, UFFDIO_UNREGISTER, &range))
		die("UFFDIO_UNREGISTER");
	close(stall->fd);
}
