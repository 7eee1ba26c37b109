// SPDX-License-Identifier: BSD-2-Clause
/*
 * What the module costs for a get and in page faults, and how its costs grow with its regions.
 *
 * Run it through tools/bench/module-costs, in a guest whose nanoseconds count instructions. On
 * hardware the same figures are times, and cache misses then count too. It prints one line for each
 * figure with its limit, and exits with 1 if any is missed, or 2 if it could not measure.
 *
 * A cost includes entering the kernel. That of a get is a mean, and is compared with
 * process_vm_readv() (CMA). Others are the median of many calls, less that of reading the clock.
 * Faults are counted while one process touches each page of another's resident small pages
 * through a new mapping. A query is of a random cookie, and the page that is unmapped lies between
 * two regions that another process maps.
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
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MIB (1UL << 20)
#define TOUCHED_MIB 64
#define GET_BYTES 4096
#define WALKED_BYTES (8 * MIB)
#define WALKED_GETS ((int)(WALKED_BYTES / GET_BYTES))
#define SCATTER 789 /* an odd stride visits every page */
#define THP_DIR "/sys/kernel/mm/transparent_hugepage"
#define SAMPLES 1001
#define FEW 10
#define MANY_COOKIES 100000
#define MANY_LIVE 10000
#define MAPPABLE (MEMTUG_REGION_READ | MEMTUG_REGION_WRITE | MEMTUG_REGION_MAP)

static size_t page;
static bool missed;

static void must(bool good, const char *what)
{
	if (!good) {
		fprintf(stderr, "module-costs: %s: %s\n", what, strerror(errno));
		exit(2);
	}
}

static void report(const char *what, double figure, double limit)
{
	printf("%-72s %6.2f  limit %.1f  %s\n", what, figure, limit,
	       figure <= limit ? "ok" : "MISSED");
	fflush(stdout);
	missed |= figure > limit;
}

static void report_growth(const char *what, int count, long few, long many, double limit)
{
	char text[100];

	snprintf(text, sizeof(text), "%s: %ld with %d, %ld with %d", what, many, count, few, FEW);
	report(text, (double)many / (double)few, limit);
}

/* The number after @key at the start of a line, or 0. */
static size_t file_number(const char *path, const char *key)
{
	FILE *file = fopen(path, "r");
	size_t number = 0;
	char line[256];

	must(file, path);
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, key, strlen(key)))
			number = strtoull(line + strlen(key), NULL, 10);
	}
	fclose(file);
	return number;
}

static int open_device(void)
{
	int fd = open(MEMTUG_DEVICE_PATH, O_RDWR);

	must(fd >= 0, MEMTUG_DEVICE_PATH);
	return fd;
}

/* Small pages, so that huge ones do not hide the work. */
static char *resident_memory(size_t len)
{
	char *mem = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(mem != MAP_FAILED, "mmap");
	madvise(mem, len, MADV_NOHUGEPAGE);
	return memset(mem, 1, len);
}

static __u64 offer(int fd, __u32 flags, char *mem, size_t len)
{
	const struct memtug_ioc_iovec range = { (uintptr_t)mem, len };
	struct memtug_ioc_register region = {
		.size = sizeof(region),
		.flags = flags,
		.iov = (uintptr_t)&range,
		.nr_iov = 1,
	};

	must(!ioctl(fd, MEMTUG_IOC_REGISTER, &region), "registering a region");
	return region.cookie;
}

static volatile char *map(int fd, __u64 cookie, size_t len)
{
	struct memtug_ioc_map request = {
		.size = sizeof(request),
		.flags = MEMTUG_MAP_WRITE,
		.cookie = cookie,
		.length = len,
	};

	must(!ioctl(fd, MEMTUG_IOC_MAP, &request), "mapping a region");
	return (char *)(uintptr_t)request.address;
}

static long faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

static long nanoseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static int by_value(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

/* The median of @sample, less that of reading the clock. */
static long median_cost(long (*sample)(void))
{
	static long costs[SAMPLES], idle[SAMPLES];

	for (int i = 0; i < SAMPLES; i++) {
		long start = nanoseconds();

		idle[i] = nanoseconds() - start;
		costs[i] = sample();
	}
	qsort(costs, SAMPLES, sizeof(*costs), by_value);
	qsort(idle, SAMPLES, sizeof(*idle), by_value);
	return costs[SAMPLES / 2] - idle[SAMPLES / 2];
}

/* Another process, which makes regions or mappings when told to, and ends when the pipes close. */
struct partner {
	pid_t pid;
	int in, out;
};

static bool partner_start(struct partner *partner)
{
	int down[2], up[2];

	must(!pipe(down) && !pipe(up), "pipe");
	partner->pid = fork();
	must(partner->pid >= 0, "fork");
	partner->in = partner->pid ? up[0] : down[0];
	partner->out = partner->pid ? down[1] : up[1];
	close(partner->pid ? up[1] : down[1]);
	close(partner->pid ? down[0] : up[0]);
	return !partner->pid;
}

static void partner_stop(const struct partner *partner)
{
	close(partner->out);
	close(partner->in);
	waitpid(partner->pid, NULL, 0);
}

static void send_word(const struct partner *partner, __u64 word)
{
	must(write(partner->out, &word, sizeof(word)) > 0, "write");
}

/* The partner exits here once it has been stopped. */
static __u64 receive_word(const struct partner *partner)
{
	__u64 word = 0;
	bool received = read(partner->in, &word, sizeof(word)) > 0;

	if (!received && !partner->pid)
		_exit(0);
	must(received, "the other process has gone");
	return word;
}

static void touch_pages(volatile char *mem, size_t len, bool backwards, bool stores)
{
	for (size_t at = 0; at < len; at += page) {
		volatile char *byte = mem + (backwards ? len - page - at : at);

		if (stores)
			*byte = 1;
		else
			must(*byte == 1, "wrong data");
	}
}

static void measure_first_touch(const char *kind_name, __u32 kind)
{
	const size_t len = TOUCHED_MIB * MIB;
	struct partner owner;
	int fd = open_device();
	__u64 cookie;

	if (partner_start(&owner)) {
		send_word(&owner, offer(fd, kind | MAPPABLE, resident_memory(len), len));
		receive_word(&owner);
	}
	cookie = receive_word(&owner);
	for (int way = 0; way < 4; way++) {
		volatile char *mem = map(fd, cookie, len);
		long before = faults();
		char what[100];
		double each;

		touch_pages(mem, len, way & 1, way & 2);
		each = (double)(faults() - before) / TOUCHED_MIB;
		snprintf(what, sizeof(what), "faults a MiB, first %s of a %s region, %s",
			 way & 2 ? "stores" : "loads", kind_name,
			 way & 1 ? "backwards" : "forwards");
		report(what, each, 2);
		munmap((char *)mem, len);
	}
	partner_stop(&owner);
	close(fd);
}

/* Memory from the C library's allocator, all in transparent huge pages. */
static char *huge_memory(size_t len)
{
	size_t huge = file_number(THP_DIR "/hpage_pmd_size", "");
	char *mem = aligned_alloc(huge ?: page, len);

	must(mem, "aligned_alloc");
	madvise(mem, len, MADV_HUGEPAGE);
	memset(mem, 1, len);
	must(file_number("/proc/self/smaps_rollup", "AnonHugePages:") >= len / 1024,
	     "getting transparent huge pages");
	return mem;
}

/* The module asks for huge entries only of a kernel that has them. */
static bool has_huge_entries(volatile char *mem)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	bool inside = false, huge = false;
	char line[512], *end;

	must(smaps, "/proc/self/smaps");
	while (fgets(line, sizeof(line), smaps)) {
		uintptr_t start = strtoull(line, &end, 16);

		if (*end == '-')
			inside = start == (uintptr_t)mem;
		else if (inside && !strncmp(line, "VmFlags:", 8))
			huge = strstr(line, " hg");
	}
	fclose(smaps);
	return huge;
}

/* The dearest of loads and stores, forwards and backwards, with the loop that touches each page. */
static void measure_huge_touch(const char *kind_name, __u32 kind, double limit)
{
	const size_t len = TOUCHED_MIB * MIB;
	struct partner owner;
	int fd = open_device();
	bool huge = false;
	char what[100];
	long most = 0;
	__u64 cookie;

	if (partner_start(&owner)) {
		send_word(&owner, offer(fd, kind | MAPPABLE, huge_memory(len), len));
		receive_word(&owner);
	}
	cookie = receive_word(&owner);
	for (int way = 0; way < 4; way++) {
		volatile char *mem = map(fd, cookie, len);
		long start = nanoseconds(), cost;

		touch_pages(mem, len, way & 1, way & 2);
		cost = nanoseconds() - start;
		most = MAX(most, cost);
		huge = has_huge_entries(mem);
		munmap((char *)mem, len);
	}
	snprintf(what, sizeof(what),
		 "millions, first touch of %d MiB of huge pages, %s, %s entries", TOUCHED_MIB,
		 kind_name, huge ? "huge" : "small");
	if (huge)
		report(what, (double)most / 1e6, limit);
	else
		printf("%-72s %6.2f  no limit\n", what, (double)most / 1e6);
	partner_stop(&owner);
	close(fd);
}

static struct {
	int fd;
	pid_t owner;
	char *remote; /* WALKED_BYTES in the owner, which are also the region */
	char *local;
	__u64 cookie;
	size_t order[WALKED_GETS]; /* the offset of each get */
} transfer;

static void get_by_ioctl(size_t offset)
{
	struct memtug_ioc_copy copy = {
		.size = sizeof(copy),
		.flags = MEMTUG_COPY_GET,
		.cookie = transfer.cookie,
		.offset = offset,
		.length = GET_BYTES,
		.local = (uintptr_t)transfer.local,
	};

	must(!ioctl(transfer.fd, MEMTUG_IOC_COPY, &copy), "get");
}

static void get_by_cma(size_t offset)
{
	struct iovec local = { transfer.local, GET_BYTES };
	struct iovec remote = { transfer.remote + offset, GET_BYTES };

	must(process_vm_readv(transfer.owner, &local, 1, &remote, 1, 0) == GET_BYTES,
	     "process_vm_readv");
}

/* The mean, so that a rare but dear get counts. */
static long mean_get_cost(void (*get)(size_t offset))
{
	long start, cost;

	memset(transfer.local, 0, GET_BYTES);
	start = nanoseconds();
	for (int i = 0; i < WALKED_GETS; i++)
		get(transfer.order[i]);
	cost = (nanoseconds() - start) / WALKED_GETS;
	must(!memchr(transfer.local, 0, GET_BYTES), "wrong data");
	return cost;
}

/* Bare system calls, between aligned buffers. A new owner has had none of its pages read. */
static void measure_get(const char *pattern, __u32 kind, size_t stride, bool again, double limit)
{
	struct partner owner;
	char what[100];
	long ours, cma;

	transfer.fd = open_device();
	if (partner_start(&owner)) {
		char *mem = resident_memory(WALKED_BYTES);

		send_word(&owner, (uintptr_t)mem);
		send_word(&owner, offer(transfer.fd, kind | MAPPABLE, mem, WALKED_BYTES));
		receive_word(&owner);
	}
	transfer.owner = owner.pid;
	transfer.remote = (char *)(uintptr_t)receive_word(&owner);
	transfer.cookie = receive_word(&owner);
	transfer.local = resident_memory(GET_BYTES);
	for (size_t i = 0; i < WALKED_GETS; i++)
		transfer.order[i] = i * stride % WALKED_GETS * GET_BYTES;

	if (again)
		mean_get_cost(get_by_ioctl);
	ours = mean_get_cost(get_by_ioctl);
	cma = mean_get_cost(get_by_cma);
	snprintf(what, sizeof(what), "4 KiB get, %s: %ld, CMA %ld", pattern, ours, cma);
	report(what, (double)ours / (double)cma, limit);
	partner_stop(&owner);
	close(transfer.fd);
}

static struct {
	int fd;
	int count;
	__u64 cookies[MANY_COOKIES];
} regions;

static void grow_regions(int count, char *mem, size_t stride)
{
	for (; regions.count < count; regions.count++)
		regions.cookies[regions.count] = offer(regions.fd, MEMTUG_REGION_LIVE | MAPPABLE,
						       mem + regions.count * stride, page);
}

/* A query is the cheapest call that looks a cookie up. */
static long sample_look_up(void)
{
	struct memtug_ioc_query query = {
		.size = sizeof(query),
		.cookie = regions.cookies[random() % regions.count],
	};
	long start = nanoseconds();

	must(!ioctl(regions.fd, MEMTUG_IOC_QUERY, &query), "query");
	return nanoseconds() - start;
}

static void measure_look_up(void)
{
	char *mem = resident_memory(page);
	long few;

	regions.fd = open_device();
	regions.count = 0;
	grow_regions(FEW, mem, 0);
	few = median_cost(sample_look_up);
	grow_regions(MANY_COOKIES, mem, 0);
	report_growth("query by cookie", MANY_COOKIES, few, median_cost(sample_look_up), 1.2);
	close(regions.fd);
}

static char *unrelated;

static long sample_munmap(void)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE;
	long start;

	must(mmap(unrelated, page, PROT_READ | PROT_WRITE, flags, -1, 0) == unrelated, "mmap");
	start = nanoseconds();
	munmap(unrelated, page);
	return nanoseconds() - start;
}

/* Each region is one page of every two. The unrelated page lies between two of them. */
static void measure_munmap(const char *what, bool mapped)
{
	struct partner holder;
	long costs[2];
	char *mem;

	regions.fd = open_device();
	regions.count = 0;
	if (partner_start(&holder))
		for (;;)
			send_word(&holder, *map(regions.fd, receive_word(&holder), page));
	mem = resident_memory(2 * page * MANY_LIVE);
	unrelated = mem + (FEW + 1) * page;
	for (int many = 0, held = 0; many < 2; many++) {
		grow_regions(many ? MANY_LIVE : FEW, mem, 2 * page);
		for (; mapped && held < regions.count; held++) {
			send_word(&holder, regions.cookies[held]);
			must(receive_word(&holder) == 1, "wrong data");
		}
		costs[many] = median_cost(sample_munmap);
	}
	report_growth(what, MANY_LIVE, costs[0], costs[1], 1.5);
	partner_stop(&holder);
	close(regions.fd);
	munmap(mem, 2 * page * MANY_LIVE);
}

int main(void)
{
	page = sysconf(_SC_PAGESIZE);
	measure_get("pinned", 0, 1, true, 0.5);
	measure_get("live, the same page again", MEMTUG_REGION_LIVE, 0, true, 0.5);
	measure_get("live, through 8 MiB again", MEMTUG_REGION_LIVE, 1, true, 0.6);
	measure_get("live, each page once", MEMTUG_REGION_LIVE, 1, false, 1);
	measure_get("live, each page once, scattered", MEMTUG_REGION_LIVE, SCATTER, false, 1);
	measure_huge_touch("pinned", 0, 0.5);
	measure_huge_touch("live", MEMTUG_REGION_LIVE, 1);
	measure_first_touch("pinned", 0);
	measure_first_touch("live", MEMTUG_REGION_LIVE);
	measure_look_up();
	measure_munmap("unrelated munmap, live regions", false);
	measure_munmap("unrelated munmap, live regions all mapped", true);
	return missed;
}
