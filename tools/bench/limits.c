// SPDX-License-Identifier: BSD-2-Clause
/*
 * limits BYTES
 *
 * What this machine allows two processes on the first two CPUs that they may use, with no library
 * in the way. It prints results as memtug bench --json does, with these names under "as":
 *
 *   line_ns      half a round trip of one cache line between two spinning processes
 *   wake_ns      from a futex wake-up until a process that has slept for 200 us runs
 *   ring_M       8-byte messages through a bare ring of 256 cache lines
 *   cma, mapped  the receiver copies BYTES, by cross-memory attach or by memcpy() in shared memory
 *   ... both     the same, with each side copying one half
 *   two-copy     a pipeline of 16 chunks of 16 KiB in shared memory
 *
 * Every figure is a median of many short samples. Transfers run back to back, as in memtug bench:
 * the sender writes all of the data first, and the receiver reads it afterwards.
 */
#include <err.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SMALLEST 4096ul
#define LARGEST (64ul << 20)
#define PUBLISH(p, v) atomic_store_explicit(p, v, memory_order_release)

#define SAMPLES 101
#define BANDWIDTH_SAMPLES 15
#define SAMPLE_BYTES (4ul << 20)
#define CELLS 256
#define CHUNK 16384
#define CHUNKS 16

enum way {
	CMA,
	CMA_BOTH,
	MAPPED,
	MAPPED_BOTH,
	TWO_COPY,
	WAYS
};

static const char *const way_names[] = { "cma", "cma both", "mapped", "mapped both", "two-copy" };

struct line {
	_Alignas(128) atomic_uint v;
};

struct ctrl_block {
	struct line flag[2], arrived[2], credit, head, tail;
	struct {
		_Alignas(64) atomic_uint stamp;
		long payload;
	} cell[CELLS];
	pid_t pid[2];
	double woken_at;
	atomic_bool cma_denied;

	_Alignas(4096) char chunk[CHUNKS][CHUNK];
};

static struct ctrl_block *sh;
static char *shared, *private;
static int me;

static double now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static double median(double *v, int n)
{
	qsort(v, n, sizeof(*v), compare);
	return v[n / 2];
}

static void barrier(void)
{
	static unsigned int n;

	PUBLISH(&sh->arrived[me].v, ++n);
	while ((int)(sh->arrived[!me].v - n) < 0)
		;
}

static double seconds_per(void (*step)(unsigned int), int batch)
{
	double s[SAMPLES];
	unsigned int n = 0;

	for (int i = 0; i < SAMPLES; i++) {
		double start;

		barrier();
		start = now();
		for (int k = 0; k < batch; k++)
			step(++n);
		s[i] = (now() - start) / batch;
	}
	return median(s, SAMPLES);
}

static void spinning_round_trip(unsigned int n)
{
	for (int turn = 0; turn < 2; turn++) {
		if (turn == me)
			PUBLISH(&sh->flag[turn].v, n);
		else
			while (sh->flag[turn].v != n)
				;
	}
}

/* From the wake-up call until the other process runs, after it has slept for 200 us. */
static double seconds_to_wake(void)
{
	atomic_uint *flag = &sh->flag[0].v;
	double s[SAMPLES];

	for (unsigned int i = 0; i < SAMPLES; i++) {
		barrier();
		if (!me) {
			for (double start = now(); now() < start + 200e-6;)
				;
			sh->woken_at = now();
			*flag = i;
			syscall(SYS_futex, flag, FUTEX_WAKE, 1, NULL, NULL, 0);
		}
		for (unsigned int seen; (seen = *flag) != i;)
			syscall(SYS_futex, flag, FUTEX_WAIT, seen, NULL, NULL, 0);
		s[i] = now() - sh->woken_at;
	}
	return median(s, SAMPLES);
}

static void streamed_message(unsigned int n)
{
	static unsigned int credit;

	if (!me) {
		while (n - credit > CELLS)
			credit = sh->credit.v;
		sh->cell[n % CELLS].payload = n;
		PUBLISH(&sh->cell[n % CELLS].stamp, n);
		return;
	}
	while (sh->cell[n % CELLS].stamp != n)
		;
	if (sh->cell[n % CELLS].payload != n)
		errx(1, "a message arrived wrong");
	if (n % 64 == 0)
		PUBLISH(&sh->credit.v, n);
}

static bool try_cma(void *p, size_t n)
{
	struct iovec v = { p, n };

	return (me ? process_vm_readv : process_vm_writev)(sh->pid[!me], &v, 1, &v, 1, 0) ==
	       (ssize_t)n;
}

static void cma(char *p, size_t n)
{
	if (!try_cma(p, n))
		err(1, "cross-memory attach");
}

static void two_copy(size_t size)
{
	static unsigned int n;

	for (size_t at = 0; at < size; at += CHUNK, n++) {
		size_t len = size - at < CHUNK ? size - at : CHUNK;

		while (me ? sh->head.v == n : n - sh->tail.v >= CHUNKS)
			;
		if (me)
			memcpy(private + at, sh->chunk[n % CHUNKS], len);
		else
			memcpy(sh->chunk[n % CHUNKS], private + at, len);
		PUBLISH(me ? &sh->tail.v : &sh->head.v, n + 1);
	}
}

/* Process 0 sends and process 1 receives. In the "both" ways each copies one half. */
static void transfer(enum way way, size_t size)
{
	size_t half = size / 2, at = me * half;

	if (way == CMA && me)
		cma(private, size);
	else if (way == CMA_BOTH)
		cma(private + at, half);
	else if (way == MAPPED && me)
		memcpy(shared + LARGEST, shared, size);
	else if (way == MAPPED_BOTH)
		memcpy(shared + LARGEST + at, shared + at, half);
	else if (way == TWO_COPY)
		two_copy(size);
}

/* A single copy has to wait until the data is written, and the next write until it is done. */
static void move_fresh_data(enum way way, char *buf, size_t size)
{
	static char value;

	value++;
	if (!me)
		memset(buf, value, size);
	if (way != TWO_COPY)
		barrier();
	transfer(way, size);
	if (way != TWO_COPY)
		barrier();
	if (me && (*buf != value || memchr(buf, (char)(value - 1), size)))
		errx(1, "a transfer arrived wrong");
}

static void bandwidth(enum way way, size_t size)
{
	bool is_shared = way == MAPPED || way == MAPPED_BOTH;
	int n = size > SAMPLE_BYTES ? BANDWIDTH_SAMPLES / 3 : BANDWIDTH_SAMPLES;
	size_t batch = (SAMPLE_BYTES + size - 1) / size;
	double s[BANDWIDTH_SAMPLES];

	for (int i = 0; i < n; i++) {
		double start = now();

		for (size_t k = 0; k < batch; k++)
			move_fresh_data(way, is_shared ? shared + me * LARGEST : private, size);
		s[i] = (now() - start) / (double)batch;
	}
	if (me)
		printf("{\"as\":\"%s\",\"test\":\"bandwidth\",\"size\":%zu,\"unit\":\"GB/s\","
		       "\"median\":%.2f,\"memory\":\"%s\"}\n",
		       way_names[way], size, (double)size / median(s, n) / 1e9,
		       is_shared ? "shared" : "malloc");
}

static void print_result(const char *name, const char *test, const char *unit, double value)
{
	printf("{\"as\":\"%s\",\"test\":\"%s\",\"size\":8,\"unit\":\"%s\",\"median\":%.1f}\n", name,
	       test, unit, value);
}

static void measure_messages(void)
{
	double line = seconds_per(spinning_round_trip, 2000) / 2;
	double wake = seconds_to_wake();
	double message = seconds_per(streamed_message, 20000);

	if (!me)
		return;
	print_result("line_ns", "latency", "ns", line * 1e9);
	print_result("wake_ns", "wake", "ns", wake * 1e9);
	print_result("ring_M", "rate", "Mmsg/s", 1e-6 / message);
}

static void measure_bandwidth(size_t size)
{
	if (!try_cma(private, 1))
		sh->cma_denied = true;
	barrier();
	for (enum way way = sh->cma_denied ? MAPPED : CMA; way < WAYS; way++)
		bandwidth(way, size);
}

static void *map(size_t size, int flags)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static void pin(cpu_set_t *cpus)
{
	int cpu = -1;

	for (int found = 0; found <= me;)
		found += CPU_ISSET(++cpu, cpus);
	CPU_ZERO(cpus);
	CPU_SET(cpu, cpus);
	if (sched_setaffinity(0, sizeof(*cpus), cpus))
		err(1, "moving to CPU %d", cpu);
}

/* The child prints the figures, so its end is the program's, whenever that comes. */
static void on_child_end(int signal)
{
	int how;

	_exit(wait(&how) < 0 || how);
}

/* Neither process may be left spinning for the other. */
static void become_two(void)
{
	struct sigaction action = { .sa_handler = on_child_end, .sa_flags = SA_NOCLDSTOP };
	pid_t parent = getpid(), child;

	sigaction(SIGCHLD, &action, NULL);
	/* Under Yama, this lets the child read its parent. */
	prctl(PR_SET_PTRACER, parent);
	child = fork();
	if (child < 0)
		err(1, "fork");
	me = !child;
	if (me && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
		exit(1);
	sh->pid[me] = getpid();
}

int main(int argc, char **argv)
{
	char *rest = NULL;
	size_t size = argc == 2 ? strtoul(argv[1], &rest, 10) : 0;
	cpu_set_t cpus;

	if (size < SMALLEST || size > LARGEST || size % 128 || *rest)
		errx(2, "usage: limits BYTES, a multiple of 128 from %lu to %lu", SMALLEST,
		     LARGEST);
	if (sched_getaffinity(0, sizeof(cpus), &cpus) || CPU_COUNT(&cpus) < 2)
		errx(3, "two CPUs are needed");
	sh = map(sizeof(*sh), MAP_SHARED);
	shared = map(2 * LARGEST, MAP_SHARED);
	private = map(LARGEST, MAP_PRIVATE);
	become_two();
	pin(&cpus);
	memset(private, 1, size);
	memset(shared, 1, size);
	memset(shared + LARGEST, 1, size);
	measure_messages();
	measure_bandwidth(size);
	while (!me)
		pause();
	return 0;
}
