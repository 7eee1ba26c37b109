// SPDX-License-Identifier: BSD-2-Clause
/*
 * One rank of a benchmark. Ranks synchronise through a control block in shared memory, and not
 * through the library under test, so that every library is timed between the same barriers.
 */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "ctrl_block.h"
#include "transport.h"

#define NS_PER_S UINT64_C(1000000000)

/* An idle rank makes progress after this long, in case another has come to depend on it. */
#define IDLE_LIMIT_S 1

/* Spins between two looks at the clock. */
#define SPINS 65536

#define CPUS_MAX 8192

#define LINE_TRIPS 100
#define LINE_TRIES 5

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void compute_for(uint64_t ns)
{
	for (uint64_t end = now_ns() + ns; now_ns() < end;)
		;
}

_Noreturn void rank_fail(const struct rank *rank, enum status status, const char *format, ...)
{
	struct ctrl_block *ctrl = rank->ctrl;
	int none = STATUS_OK;
	va_list args;

	/* The parent must not hear of the second failure while the first is being written down. */
	if (!atomic_compare_exchange_strong(&ctrl->status, &none, status))
		_exit(STATUS_OK);
	va_start(args, format);
	vsnprintf(ctrl->failure, sizeof(ctrl->failure), format, args);
	va_end(args);
	if (!ctrl->has_parent)
		complain("%s", ctrl->failure);
	_exit(status);
}

void *rank_calloc(const struct rank *rank, size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		rank_fail(rank, STATUS_FAILED, "rank %u is out of memory", rank->id);
	return memory;
}

void rank_idle(const struct rank *rank)
{
	if (rank->shares_cpu)
		sched_yield();
}

static void sleep_on(atomic_uint *word, unsigned int old, const struct timespec *limit)
{
	syscall(SYS_futex, word, FUTEX_WAIT, old, limit, NULL, 0);
}

static void wake_all(atomic_uint *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void rank_barrier_all(struct rank *rank)
{
	struct ctrl_block *ctrl = rank->ctrl;
	unsigned int old = ctrl->generation;

	if (++ctrl->arrivals % rank->plan->ranks == 0) {
		ctrl->generation++;
		wake_all(&ctrl->generation);
	}
	while (ctrl->generation == old)
		sleep_on(&ctrl->generation, old, NULL);
}

static void wait_idle(const struct rank *rank, atomic_uint *word, unsigned int old)
{
	const struct timespec limit = { .tv_sec = IDLE_LIMIT_S };
	uint64_t end = 0;

	if (rank->shares_cpu && *word == old) {
		sleep_on(word, old, &limit);
		return;
	}
	for (unsigned int spins = 1; *word == old; spins++) {
		if (spins % SPINS)
			continue;
		if (!end)
			end = now_ns() + IDLE_LIMIT_S * NS_PER_S;
		else if (now_ns() > end)
			return;
	}
}

void rank_barrier(struct rank *rank, enum waiting waiting)
{
	struct rank_slot *slots = rank->ctrl->slots;
	atomic_uint *mine = &slots[rank->id].barriers;
	unsigned int old = rank->barriers++;

	atomic_store_explicit(mine, old + 1, memory_order_release);
	if (rank->shares_cpu)
		wake_all(mine);
	for (unsigned int id = 0; id < rank->plan->measuring; id++) {
		if (id == rank->id)
			continue;
		if (waiting == WAIT_IDLE)
			wait_idle(rank, &slots[id].barriers, old);
		while (slots[id].barriers == old)
			rank->transport->progress(rank);
	}
}

void rank_broadcast(struct rank *rank, unsigned int root, void *data, size_t size)
{
	if (rank->id == root)
		memcpy(rank->ctrl->broadcast, data, size);
	rank_barrier(rank, WAIT_PROGRESS);
	if (rank->id != root)
		memcpy(data, rank->ctrl->broadcast, size);
	rank_barrier(rank, WAIT_PROGRESS);
}

void rank_publish(struct rank *rank, const void *data, size_t size)
{
	if (size > PUBLISH_MAX)
		rank_fail(rank, STATUS_FAILED, "an address of %zu bytes is too long", size);
	memcpy(rank->ctrl->slots[rank->id].published, data, size);
}

const void *rank_published(const struct rank *rank, unsigned int from)
{
	return rank->ctrl->slots[from].published;
}

static uint64_t time_line_trips(struct rank *rank)
{
	struct rank_slot *slots = rank->ctrl->slots;
	unsigned int trip = slots[rank->id].line;
	uint64_t start = now_ns();

	for (int i = 0; i < LINE_TRIPS; i++) {
		trip++;
		while (rank->id && slots[0].line != trip)
			;
		atomic_store_explicit(&slots[rank->id].line, trip, memory_order_release);
		while (!rank->id && slots[1].line != trip)
			;
	}
	return now_ns() - start;
}

double rank_line_ns(struct rank *rank)
{
	uint64_t best = UINT64_MAX;

	if (rank->plan->measuring != PAIR || rank->shares_cpu)
		return 0;
	rank_barrier(rank, WAIT_PROGRESS);
	for (int try = 0; try < LINE_TRIES; try++) {
		uint64_t took = time_line_trips(rank);

		if (took < best)
			best = took;
	}
	return (double)best / (2 * LINE_TRIPS);
}

void rank_bind(struct rank *rank)
{
	unsigned int measuring = rank->plan->measuring, found = 0;
	cpu_set_t cpus[CPUS_MAX / CPU_SETSIZE];
	int cpu = -1;

	if (sched_getaffinity(0, sizeof(cpus), cpus))
		rank_fail(rank, STATUS_FAILED, "cannot list the CPUs: %s", strerror(errno));
	rank->cpus = CPU_COUNT_S(sizeof(cpus), cpus);
	rank->shares_cpu = rank->cpus < measuring || rank->id >= measuring;
	if (rank->shares_cpu)
		return;
	rank->cpus = measuring;
	while (found <= rank->id)
		found += CPU_ISSET_S(++cpu, sizeof(cpus), cpus);
	CPU_ZERO_S(sizeof(cpus), cpus);
	CPU_SET_S(cpu, sizeof(cpus), cpus);
	if (sched_setaffinity(0, sizeof(cpus), cpus))
		rank_fail(rank, STATUS_FAILED, "cannot move to CPU %d: %s", cpu, strerror(errno));
}

/* A message each way, since a library may set a connection up on first use. */
static void connect_sleepers(struct rank *rank)
{
	const struct plan *plan = rank->plan;
	uint64_t word = 0;

	for (unsigned int id = 0; id < plan->ranks; id++) {
		if (rank->id >= plan->measuring && id < plan->measuring) {
			rank->transport->send(rank, id, &word, sizeof(word));
			rank->transport->receive(rank, id, &word, sizeof(word));
		} else if (rank->id < plan->measuring && id >= plan->measuring) {
			rank->transport->receive(rank, id, &word, sizeof(word));
			rank->transport->send(rank, id, &word, sizeof(word));
		}
	}
}

const struct transport *rank_use(struct rank *rank, unsigned int contender)
{
	rank->port = rank->ports[contender];
	rank->transport = rank->plan->contenders[contender].transport;
	return rank->transport;
}

void rank_main(struct rank *rank)
{
	const struct plan *plan = rank->plan;

	for (unsigned int i = 0; i < plan->contender_count; i++) {
		rank_use(rank, i)->open(rank, plan->contenders[i].settings);
		rank->ports[i] = rank->port;
		connect_sleepers(rank);
		rank_barrier_all(rank);
	}
	if (rank->id < plan->measuring) {
		plan->body(rank, plan->arg);
		rank_barrier(rank, WAIT_PROGRESS);
	}
	rank_barrier_all(rank);
	for (unsigned int i = 0; i < plan->contender_count; i++)
		rank_use(rank, i)->close(rank);
}
