// SPDX-License-Identifier: BSD-2-Clause
/*
 * The tests of tagged messages. The origin is the receiver where there is only one. Each message
 * holds a pattern made of the step's number and its sender.
 */
#include <inttypes.h>
#include <sys/resource.h>
#include <time.h>

#include "bench.h"
#include "pattern.h"

/* How long a receiver has slept when its message comes, as in limits.c. */
#define ASLEEP_NS 200000

/* How long it sleeps to show what that costs. */
#define IDLE_NS 200000000

/* The buffers of a test that has two. */
enum {
	OUT,
	IN
};

static inline uint64_t number_from(const struct buffers *buffers, unsigned int sender)
{
	return buffers->transfers + ((uint64_t)sender << 48);
}

static inline void *fill_buffer(const struct buffers *buffers, unsigned int buffer)
{
	void *data = buffer_at(buffers, buffer);

	pattern_write(data, buffers->size, number_from(buffers, buffers->rank->id) + buffer);
	return data;
}

/* Checks that buffer @in holds what @sender wrote to its buffer @out. */
static inline void check_buffer(const struct buffers *buffers, unsigned int in, unsigned int sender,
				unsigned int out)
{
	if (!pattern_holds(buffer_at(buffers, in), buffers->size,
			   number_from(buffers, sender) + out))
		rank_fail(buffers->rank, STATUS_FAILED,
			  "a message of %" PRIu64 " bytes was damaged, lost or out of order",
			  buffers->size);
}

static void run_ring(void *arg, uint64_t count)
{
	struct buffers *buffers = arg;
	struct rank *rank = buffers->rank;
	unsigned int ranks = rank->plan->measuring;
	unsigned int next = (rank->id + 1) % ranks, previous = (rank->id + ranks - 1) % ranks;

	while (count--) {
		buffers->transfers++;
		if (rank->id == ORIGIN)
			transport.send(rank, next, fill_buffer(buffers, OUT), buffers->size);
		transport.receive(rank, previous, buffer_at(buffers, IN), buffers->size);
		check_buffer(buffers, IN, previous, OUT);
		if (rank->id != ORIGIN)
			transport.send(rank, next, fill_buffer(buffers, OUT), buffers->size);
	}
}

void bench_latency(struct buffers *buffers, struct samples *samples)
{
	sample_batches(buffers->rank, run_ring, buffers, buffers->rank->plan->measuring, samples);
	find_path(buffers->rank, buffers, run_ring, samples);
}

static void send_burst(struct buffers *buffers)
{
	struct rank *rank = buffers->rank;

	for (unsigned int i = 0; i < BURST; i++)
		transport.start_send(rank, ORIGIN, fill_buffer(buffers, i), buffers->size);
	transport.finish(rank);
	transport.receive(rank, ORIGIN, buffers->data, 0);
}

static void receive_bursts(struct buffers *buffers)
{
	struct rank *rank = buffers->rank;
	unsigned int ranks = rank->plan->measuring;

	for (unsigned int sender = 1, in = 0; sender < ranks; sender++)
		for (unsigned int i = 0; i < BURST; i++)
			transport.start_receive(rank, sender, buffer_at(buffers, in++),
						buffers->size);
	transport.finish(rank);
	for (unsigned int sender = 1; sender < ranks; sender++)
		transport.send(rank, sender, buffers->data, 0);
	for (unsigned int sender = 1, in = 0; sender < ranks; sender++)
		for (unsigned int i = 0; i < BURST; i++)
			check_buffer(buffers, in++, sender, i);
}

static void run_bursts(void *arg, uint64_t count)
{
	struct buffers *buffers = arg;

	while (count--) {
		/* An odd step, so that the last byte of a buffer does not soon repeat. */
		buffers->transfers += BURST + 1;
		if (buffers->rank->id == ORIGIN)
			receive_bursts(buffers);
		else
			send_burst(buffers);
	}
}

void bench_rate(struct buffers *buffers, struct samples *samples)
{
	struct rank *rank = buffers->rank;

	sample_batches(rank, run_bursts, buffers, BURST * (rank->plan->measuring - 1), samples);
	find_path(buffers->rank, buffers, run_bursts, samples);
}

static void prepare_one(struct buffers *buffers)
{
	if (buffers->rank->id != ORIGIN)
		fill_buffer(buffers, 0);
}

static void move_one(struct buffers *buffers)
{
	if (buffers->rank->id == ORIGIN)
		transport.receive(buffers->rank, OWNER, buffers->data, buffers->size);
	else
		transport.send(buffers->rank, ORIGIN, buffers->data, buffers->size);
}

static void check_one(struct buffers *buffers)
{
	if (buffers->rank->id == ORIGIN)
		check_buffer(buffers, 0, OWNER, 0);
}

static void one_message(void *buffers, uint64_t count)
{
	move_one(buffers);
}

void bench_bandwidth(struct buffers *buffers, struct samples *samples)
{
	static const struct transfer one_way = { prepare_one, move_one, check_one };
	double with_check = sample_moves(buffers, &one_way, samples);

	samples->extras[0] = (struct extra){ "read", (double)buffers->size / with_check };
	find_path(buffers->rank, buffers, one_message, samples);
}

static void prepare_both(struct buffers *buffers)
{
	fill_buffer(buffers, OUT);
}

static void move_both(struct buffers *buffers)
{
	struct rank *rank = buffers->rank;

	transport.start_receive(rank, !rank->id, buffer_at(buffers, IN), buffers->size);
	transport.start_send(rank, !rank->id, buffer_at(buffers, OUT), buffers->size);
	transport.finish(rank);
}

static void check_both(struct buffers *buffers)
{
	check_buffer(buffers, IN, !buffers->rank->id, OUT);
}

static void two_messages(void *buffers, uint64_t count)
{
	move_both(buffers);
}

void bench_exchange(struct buffers *buffers, struct samples *samples)
{
	static const struct transfer both_ways = { prepare_both, move_both, check_both };
	double with_check = sample_moves(buffers, &both_ways, samples) / PAIR;

	for (unsigned int i = 0; i < samples->count; i++)
		samples->ns[i] /= PAIR;
	samples->extras[0] = (struct extra){ "read", (double)buffers->size / with_check };
	find_path(buffers->rank, buffers, two_messages, samples);
}

/* A sender that has a CPU spins, as in limits.c, so that it has not just woken itself. */
static void delay_send(const struct rank *rank, uint64_t ns)
{
	struct timespec time = { (time_t)(ns / 1000000000), (long)(ns % 1000000000) };

	if (rank->shares_cpu || ns >= IDLE_NS)
		nanosleep(&time, NULL);
	else
		for (uint64_t end = now_ns() + ns; now_ns() < end;)
			;
}

/* In the origin, returns the time from the send until it had the message. */
static uint64_t wake_after(struct buffers *buffers, uint64_t ns)
{
	struct rank *rank = buffers->rank;
	uint64_t sent = 0, received = 0;

	buffers->transfers++;
	prepare_one(buffers);
	rank_barrier(rank, WAIT_IDLE);
	if (rank->id == ORIGIN) {
		transport.receive_asleep(rank, OWNER, buffers->data, buffers->size);
		received = now_ns();
	} else {
		delay_send(rank, ns);
		sent = now_ns();
		move_one(buffers);
	}
	check_one(buffers);
	rank_broadcast(rank, OWNER, &sent, sizeof(sent));
	return received - sent;
}

static long sleep_count(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

static double cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

void bench_wake(struct buffers *buffers, struct samples *samples)
{
	uint64_t ns = ASLEEP_NS + (transport.spin_ns ? transport.spin_ns(buffers->rank) : 0);
	double slept = 0, start;

	for (unsigned int i = 0; i < BURST; i++)
		wake_after(buffers, ns);
	for (unsigned int i = 0; i < samples->count; i++) {
		long before = sleep_count();

		samples->ns[i] = (double)wake_after(buffers, ns);
		slept += sleep_count() > before;
	}
	start = cpu_ns();
	wake_after(buffers, IDLE_NS);
	samples->extras[0] = (struct extra){ "idle_percent", (cpu_ns() - start) * 100 / IDLE_NS };
	samples->extras[1] = (struct extra){ "asleep_percent", slept * 100 / samples->count };
	find_path(buffers->rank, buffers, one_message, samples);
}
