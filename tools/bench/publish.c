// SPDX-License-Identifier: BSD-2-Clause
/*
 * publish SAMPLES
 *
 * The time from borrowing a sample to having read it in another process: half a round trip, with both
 * sides polling on CPUs of their own. Only a sample's first word is written and read. It compares
 * 8 MiB with 64 bytes or, as bench-iceoryx, each with iceoryx. The contenders take turns, and a
 * ratio is the median of those of the turns. Results are printed as memtug bench --json does, and one
 * that has "as" is what the other result of its name and size is to be compared with.
 */
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <memtug.h>

#include "publish.h"

#define SAMPLES_MAX 101
#define TRIPS 4000
#define WARM_TRIPS 500

struct channel {
	struct memtug_publisher *publisher;
	struct memtug_subscriber *subscriber;
	uint32_t size;
};

struct entrant {
	const struct contender *contender;
	uint32_t size;
	void *channel;
	double ns[SAMPLES_MAX];
};

static pid_t first_pid;

static void must(int result)
{
	if (result < 0)
		errx(1, "%s", memtug_last_error());
}

static void *channel_open(int side, uint32_t size)
{
	struct channel *channel = malloc(sizeof(*channel));
	char names[2][64];

	if (!channel)
		err(1, "malloc");
	for (int i = 0; i < 2; i++)
		snprintf(names[i], sizeof(*names), "bench %d/%u/%d", first_pid, size, i);
	channel->size = size;
	must(memtug_subscriber_open(names[!side], NULL, &channel->subscriber));
	must(memtug_publisher_open(names[side], size, NULL, &channel->publisher));
	must(memtug_publisher_wait(channel->publisher, 1, MEMTUG_FOREVER));
	return channel;
}

static void channel_send(void *arg, uint64_t word)
{
	const struct channel *channel = arg;
	void *buffer;

	must(memtug_publisher_borrow(channel->publisher, channel->size, 0, &buffer));
	*(uint64_t *)buffer = word;
	must(memtug_publisher_publish(channel->publisher, buffer, channel->size));
}

static uint64_t channel_receive(void *arg)
{
	const struct channel *channel = arg;
	const struct memtug_sample *sample;
	uint64_t word;
	int result;

	while ((result = memtug_subscriber_receive(channel->subscriber, 0, &sample)) == -ETIMEDOUT)
		;
	must(result);
	word = *(const uint64_t *)sample->data;
	memtug_sample_release(sample);
	return word;
}

static const struct contender memtug = {
	.name = "memtug",
	.open = channel_open,
	.send = channel_send,
	.receive = channel_receive,
};

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void bind_side(int side)
{
	cpu_set_t allowed, own;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2)
		errx(1, "two CPUs are needed");
	CPU_ZERO(&own);
	for (int cpu = 0; !CPU_COUNT(&own); cpu++)
		if (CPU_ISSET(cpu, &allowed) && !side--)
			CPU_SET(cpu, &own);
	sched_setaffinity(0, sizeof(own), &own);
}

static double time_trips(const struct entrant *entrant, int side, uint64_t trips)
{
	const struct contender *contender = entrant->contender;
	double start = now_ns();

	for (uint64_t trip = 1; trip <= trips; trip++) {
		if (!side)
			contender->send(entrant->channel, trip);
		if (contender->receive(entrant->channel) != trip)
			errx(1, "%s has delivered the wrong sample", contender->name);
		if (side)
			contender->send(entrant->channel, trip);
	}
	return (now_ns() - start) / (double)trips / 2;
}

/* How long a cache line takes to cross between the two CPUs. */
static double time_line(atomic_uint *line, int side)
{
	static unsigned int turn;
	double start = now_ns();

	for (int trip = 0; trip < WARM_TRIPS; trip++, turn += 2) {
		while (atomic_load_explicit(line, memory_order_acquire) != turn + side)
			;
		atomic_store_explicit(line, turn + side + 1, memory_order_release);
	}
	return (now_ns() - start) / WARM_TRIPS / 2;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count)
{
	qsort(values, count, sizeof(*values), by_value);
	return values[count / 2];
}

static void report(struct entrant *mine, struct entrant *other, int samples, double line_ns)
{
	const char *as = other->contender == &memtug ? "64 bytes" : other->contender->name;
	double ratios[SAMPLES_MAX];

	for (int i = 0; i < samples; i++)
		ratios[i] = other->ns[i] / mine->ns[i];
	printf("{\"test\":\"publish\",\"ranks\":2,\"size\":%u,\"unit\":\"ns\",\"median\":%.1f,"
	       "\"ratio\":%.3f,\"line_ns\":[%.0f]}\n",
	       mine->size, median(mine->ns, samples), median(ratios, samples), line_ns);
	printf("{\"test\":\"publish\",\"size\":%u,\"unit\":\"ns\",\"median\":%.1f,\"as\":\"%s\"}\n",
	       mine->size, median(other->ns, samples), as);
}

/* Each of memtug's is followed by its rival. */
static void run_side(int side, struct entrant *entrants, int count, int samples, atomic_uint *line)
{
	double line_ns[SAMPLES_MAX];

	/* A rival's own threads are left free to move. */
	for (int i = 0; i < count; i++)
		entrants[i].channel = entrants[i].contender->open(side, entrants[i].size);
	bind_side(side);
	for (int sample = 0; sample < samples; sample++) {
		for (int i = 0; i < count; i++) {
			time_trips(&entrants[i], side, WARM_TRIPS);
			entrants[i].ns[sample] = time_trips(&entrants[i], side, TRIPS);
		}
		line_ns[sample] = time_line(line, side);
	}
	for (int i = 0; !side && i < count; i += 2)
		report(&entrants[i], &entrants[i + 1], samples, median(line_ns, samples));
}

/* A rival ends its part in exit handlers, so both sides are children. */
static void start_side(int side, int samples, atomic_uint *line)
{
	struct entrant sizes[] = { { .contender = &memtug, .size = LONG_SAMPLE },
				   { .contender = &memtug, .size = SHORT_SAMPLE } };
	struct entrant rivals[] = { { .contender = &memtug, .size = SHORT_SAMPLE },
				    { .contender = &iceoryx, .size = SHORT_SAMPLE },
				    { .contender = &memtug, .size = LONG_SAMPLE },
				    { .contender = &iceoryx, .size = LONG_SAMPLE } };
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	run_side(side, &iceoryx ? rivals : sizes, &iceoryx ? 4 : 2, samples, line);
	exit(0);
}

int main(int argc, char **argv)
{
	long samples = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	atomic_uint *line = mmap(NULL, sizeof(*line), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int status = 0;

	if (samples < 1 || samples > SAMPLES_MAX)
		errx(2, "usage: publish SAMPLES, from 1 to %d", SAMPLES_MAX);
	if (line == MAP_FAILED)
		err(1, "mmap");
	first_pid = getpid();
	if (&iceoryx)
		iceoryx.start();
	for (int side = 0; side < 2; side++)
		start_side(side, (int)samples, line);
	for (int side = 0; side < 2; side++)
		if (wait(&status) < 0 || status)
			errx(1, "a process has failed");
	if (&iceoryx)
		iceoryx.stop();
	return 0;
}
