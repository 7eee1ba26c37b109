// SPDX-License-Identifier: GPL-2.0
/* Puppets and hecklers. Only the puppet whose turn it is may touch the stage's order and buffer. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "puppet.h"
#include "ring.h"

/* The state of this puppet. */
static int my_slot;
static int my_device;
static struct ring my_ring = { .fd = -1 };

struct stage *stage_new(void)
{
	struct stage *stage = memory_shared(sizeof(*stage));

	stage->buffer = memory_shared(ARENA_SIZE);
	stage->director = getpid();
	sem_init(&stage->done, 1, 0);
	if (prctl(PR_SET_CHILD_SUBREAPER, 1))
		die("prctl");
	return stage;
}

/* Sleep @factor times as long as the work since @start took, so as not to starve the orders. */
static void rest(double start, double factor)
{
	usleep((useconds_t)((now() - start) * factor * 1e6));
}

static void *churn_arena(void *unused)
{
	for (unsigned int seed = getpid();;) {
		char *mem = to_pointer(ARENA + rand_r(&seed) % (ARENA_PAGES - 3) * PAGE);
		double start = now();

		if (rand_r(&seed) % 2)
			madvise(mem, 4 * PAGE, MADV_PAGEOUT);
		else
			memory_migrate(mem, 4 * PAGE, rand_r(&seed) % 2);
		rest(start, 30);
	}
	return NULL;
}

static void take_slot(struct stage *stage, int slot)
{
	pthread_t thread;

	my_slot = slot;
	sem_init(&stage->turn[slot], 1, 0);
	stage->pids[slot] = getpid();
	if (!eventually(getppid() == stage->director) || prctl(PR_SET_PDEATHSIG, SIGKILL) ||
	    pthread_create(&thread, NULL, churn_arena, NULL))
		die("cannot start a puppet");
}

/* The process in between exits, which hands the new puppet to the director. */
static int fork_puppet(struct stage *stage, int slot)
{
	pid_t between = fork();

	if (between)
		return waitpid(between, NULL, 0) == between ? 0 : -errno;
	if (fork())
		_exit(0);
	if (my_ring.fd >= 0)
		ring_close(&my_ring);
	my_ring.fd = -1;
	take_slot(stage, slot);
	return 0;
}

static int copy_in_batch(struct memtug_ioc_copy *copy)
{
	struct memtug_ioc_batch batch = batch_request(copy, 1);
	int ret = device_call(my_device, MEMTUG_IOC_BATCH, &batch);

	if (batch.nr_done != 1 || batch.nr_failed != !!ret)
		die("a batch of one miscounts");
	return ret;
}

static int copy_in_ring(struct memtug_ioc_copy *copy, uint8_t flags)
{
	if (my_ring.fd < 0 && ring_open(&my_ring, 0))
		die("io_uring_setup");
	ring_queue_copy(&my_ring, my_device, copy)->flags = flags;
	return ring_wait(&my_ring);
}

static int move_bytes(const struct order *order, void *to, const void *from)
{
	uint64_t begun = order->mapping.status ? map_begin(&order->mapping) : 0;
	int signal = try_copy(to, from, order->length);

	if (!order->mapping.status)
		return signal;
	if (signal == SIGBUS)
		die("SIGBUS in spite of scratch pages");
	if (signal || map_was_good(&order->mapping, begun))
		return signal;
	return map_reset(my_device, order->mapping.mem) ?: SIGBUS;
}

static int change_memory(const struct order *order)
{
	char *mem = to_pointer(order->address);

	switch (order->action) {
	case DO_MMAP:
		return mmap(mem, order->length, PROT_READ | PROT_WRITE,
			    (int)order->argument | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != mem;
	case DO_MUNMAP:
		return munmap(mem, order->length);
	case DO_MPROTECT:
		return mprotect(mem, order->length, (int)order->argument);
	case DO_MADVISE:
		return madvise(mem, order->length, (int)order->argument);
	default:
		return mremap(mem, order->length, order->length, MREMAP_MAYMOVE | MREMAP_FIXED,
			      to_pointer(order->argument)) == MAP_FAILED;
	}
}

static int carry_out(struct stage *stage, struct order *order)
{
	switch (order->action) {
	case DO_IOCTL:
		return device_call(my_device, order->command, &order->request);
	case DO_BATCH:
		return copy_in_batch(&order->request.copy);
	case DO_RING:
		return copy_in_ring(&order->request.copy, order->argument);
	case DO_LOAD:
		return move_bytes(order, stage->buffer, to_pointer(order->address));
	case DO_STORE:
		return move_bytes(order, to_pointer(order->address), stage->buffer);
	case DO_SET_DUMPABLE:
		return prctl(PR_SET_DUMPABLE, (unsigned long)order->argument);
	case DO_REOPEN:
		close(my_device);
		my_device = device_open();
		return 0;
	case DO_FORK:
		return fork_puppet(stage, (int)order->argument);
	case DO_EXIT:
		_exit(0);
	default:
		return change_memory(order) ? -errno : 0;
	}
}

static void await_done(struct stage *stage)
{
	struct timespec limit;

	clock_gettime(CLOCK_MONOTONIC, &limit);
	limit.tv_sec += env_timeout() / 2;
	if (TEMP_FAILURE_RETRY(sem_clockwait(&stage->done, CLOCK_MONOTONIC, &limit)))
		die("a puppet hangs or has crashed, in action %d", stage->order.action);
}

void puppet_start(struct stage *stage, int slot, enum user user)
{
	if (fork()) {
		await_done(stage);
		return;
	}
	become(user);
	my_device = device_open();
	take_slot(stage, slot);
	for (;;) {
		sem_post(&stage->done);
		if (TEMP_FAILURE_RETRY(sem_wait(&stage->turn[my_slot])))
			die("sem_wait");
		stage->order.result = carry_out(stage, &stage->order);
	}
}

int puppet_obey(struct stage *stage, int slot)
{
	sem_post(&stage->turn[slot]);
	await_done(stage);
	/* Both the parent and the child answer. */
	if (stage->order.action == DO_FORK)
		await_done(stage);
	return stage->order.result;
}

void puppet_end(struct stage *stage, int slot, bool by_signal)
{
	int status;

	stage->order.action = DO_EXIT;
	if (by_signal)
		kill(stage->pids[slot], SIGKILL);
	else
		sem_post(&stage->turn[slot]);
	if (waitpid(stage->pids[slot], &status, 0) < 0 || status != (by_signal ? SIGKILL : 0))
		die("puppet %d did not end as it was told to", slot);
}

/* What a heckler reads of the stage may be torn, so ERANGE is among the clean failures. */
static void expect_clean(int ret)
{
	static const int clean[] = { 0, ENOENT, EPERM, EACCES, ERANGE, EXDEV, ENXIO, ECONNREFUSED };

	for (size_t i = 0; i < sizeof(clean) / sizeof(*clean); i++)
		if (ret == -clean[i])
			return;
	die("a heckler's call gave %d", ret);
}

static void heckle_by_mapping(int fd, struct memtug_ioc_map request, char *sink)
{
	struct mapping map;
	int ret = map_run(fd, request, &map);

	expect_clean(ret);
	if (ret)
		return;
	for (int pass = 0; pass < 4; pass++) {
		for (size_t at = 0; at < request.length; at += PAGE)
			if (try_copy(sink, map.mem + at, 1) && map.status)
				die("a signal in spite of scratch pages");
		if (map.status)
			expect_clean(map_reset(fd, map.mem));
	}
	map_remove(&map);
}

void heckle(struct stage *stage)
{
	char *sink = memory_fresh(ARENA_SIZE);
	int fd = device_open();

	for (unsigned int seed = getpid();;) {
		__typeof__(*stage->shown) shown = stage->shown[rand_r(&seed) % NR_SHOWN];
		uint32_t flags = rand_r(&seed) % 2 ? MEMTUG_MAP_SCRATCH : 0;
		double start = now();

		if (!shown.length || rand_r(&seed) % 2)
			expect_clean(
				region_get(fd, shown.cookie, shown.offset, sink, shown.length));
		else
			heckle_by_mapping(
				fd, map_request(flags, shown.cookie, shown.offset, shown.length),
				sink);
		rest(start, 0.25);
	}
}
