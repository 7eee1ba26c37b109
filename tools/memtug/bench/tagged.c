// SPDX-License-Identifier: BSD-2-Clause
/* The tests of tagged messages. The origin is the receiver where there is only one. */
#include <sys/resource.h>
#include <time.h>

#include "bench.h"

/* How long a receiver has slept when its message comes, as in limits.c. */
#define ASLEEP_NS 200000

/* How long it sleeps to show what that costs. */
#define IDLE_NS 200000000

static inline void send_one(struct buffers *buffers, unsigned int to, uint64_t number)
{
	struct rank *rank = buffers->rank;

	rank->transport->send(rank, to, write_block(buffers, 0, number_from(number, rank->id)),
			      buffers->blocks.size);
}

static inline void receive_one(struct buffers *buffers, unsigned int from, uint64_t number)
{
	buffers->rank->transport->receive(buffers->rank, from, buffers->in, buffers->blocks.size);
	check_block(buffers, 0, number_from(number, from));
}

uint64_t step_ring(struct buffers *buffers)
{
	unsigned int id = buffers->rank->id, ranks = buffers->rank->plan->measuring;
	uint64_t number = take_numbers(buffers, 1);

	if (id == ORIGIN) {
		send_one(buffers, OWNER, number);
		receive_one(buffers, ranks - 1, number);
	} else {
		receive_one(buffers, id - 1, number);
		send_one(buffers, id + 1 < ranks ? id + 1 : ORIGIN, number);
	}
	return ranks;
}

static void send_burst(struct buffers *buffers, uint64_t first)
{
	struct rank *rank = buffers->rank;
	const struct transport *transport = rank->transport;

	for (unsigned int i = 0; i < BURST; i++)
		transport->start_send(rank, ORIGIN, write_block(buffers, i, first + i),
				      buffers->blocks.size);
	transport->finish(rank);
	transport->receive(rank, ORIGIN, buffers->in, 0);
}

static void receive_bursts(struct buffers *buffers, uint64_t first)
{
	struct rank *rank = buffers->rank;
	const struct transport *transport = rank->transport;

	for (unsigned int i = 0; i < buffers->blocks.count; i++)
		transport->start_receive(rank, i / BURST + 1, in_block(buffers, i),
					 buffers->blocks.size);
	transport->finish(rank);
	for (unsigned int sender = 1; sender < rank->plan->measuring; sender++)
		transport->send(rank, sender, buffers->out, 0);
	check_blocks(buffers, first);
}

uint64_t step_rate(struct buffers *buffers)
{
	uint64_t messages = BURST * (buffers->rank->plan->measuring - 1);
	uint64_t first = take_numbers(buffers, messages);

	if (buffers->rank->id == ORIGIN)
		receive_bursts(buffers, first);
	else
		send_burst(buffers, first + BURST * (buffers->rank->id - 1));
	return messages;
}

uint64_t step_bandwidth(struct buffers *buffers)
{
	uint64_t number = take_numbers(buffers, 1);

	if (buffers->rank->id == ORIGIN)
		receive_one(buffers, OWNER, number);
	else
		send_one(buffers, ORIGIN, number);
	return 1;
}

uint64_t step_exchange(struct buffers *buffers)
{
	uint64_t number = take_numbers(buffers, 1), size = buffers->blocks.size;
	struct rank *rank = buffers->rank;

	write_block(buffers, 0, number_from(number, rank->id));
	rank->transport->start_receive(rank, !rank->id, buffers->in, size);
	rank->transport->start_send(rank, !rank->id, buffers->out, size);
	rank->transport->finish(rank);
	check_block(buffers, 0, number_from(number, !rank->id));
	return PAIR;
}

uint64_t step_strided_send(struct buffers *buffers)
{
	struct rank *rank = buffers->rank;

	for (unsigned int sender = 0; sender < PAIR; sender++) {
		uint64_t first = take_numbers(buffers, buffers->blocks.count);

		if (rank->id == sender) {
			write_blocks(buffers, first);
			rank->transport->send_strided(rank, !sender, buffers->out,
						      &buffers->blocks);
		} else {
			rank->transport->receive_strided(rank, sender, buffers->in,
							 &buffers->blocks);
			check_blocks(buffers, first);
		}
	}
	return PAIR;
}

/* A sender that has a CPU spins, as in limits.c, so that it has not just woken itself. */
static void delay_send(const struct rank *rank, uint64_t ns)
{
	struct timespec time = { (time_t)(ns / 1000000000), (long)(ns % 1000000000) };

	if (rank->shares_cpu || ns >= IDLE_NS)
		nanosleep(&time, NULL);
	else
		compute_for(ns);
}

/* In the origin, returns the time from the send until it had the message. */
static uint64_t wake_after(struct buffers *buffers, uint64_t ns)
{
	uint64_t number = take_numbers(buffers, 1), sent = 0, received = 0;
	struct rank *rank = buffers->rank;

	rank_barrier(rank, WAIT_IDLE);
	if (rank->id == ORIGIN) {
		rank->transport->receive_asleep(rank, OWNER, buffers->in, buffers->blocks.size);
		check_block(buffers, 0, number_from(number, OWNER));
		received = now_ns();
	} else {
		delay_send(rank, ns);
		sent = now_ns();
		send_one(buffers, ORIGIN, number);
	}
	rank_broadcast(rank, OWNER, &sent, sizeof(sent));
	return received - sent;
}

uint64_t step_wake(struct buffers *buffers)
{
	struct rank *rank = buffers->rank;
	uint64_t spin_ns = rank->transport->spin_ns ? rank->transport->spin_ns(rank) : 0;

	buffers->timed_ns += wake_after(buffers, ASLEEP_NS + spin_ns);
	return 1;
}

static long sleep_count(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static double cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

void after_wake(const struct test *test, struct series *series)
{
	double slept = 0, start;

	for (unsigned int i = 0; i < BURST; i++) {
		long before = sleep_count();

		step_wake(&series->buffers);
		slept += sleep_count() > before;
	}
	start = cpu_ns();
	wake_after(&series->buffers, IDLE_NS);
	series->extras[0] = (struct extra){ "idle_percent", (cpu_ns() - start) * 100 / IDLE_NS };
	series->extras[1] = (struct extra){ "asleep_percent", slept * 100 / BURST };
}
