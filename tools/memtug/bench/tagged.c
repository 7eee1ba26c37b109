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

static inline uint64_t number_from(const struct window *window, unsigned int sender)
{
	return window->transfers + ((uint64_t)sender << 48);
}

static inline void *written(const struct window *window, unsigned int buffer)
{
	void *data = window_buffer(window, buffer);

	pattern_write(data, window->size, number_from(window, window->rank->id) + buffer);
	return data;
}

/* Checks that buffer @in holds what @sender wrote to its buffer @out. */
static inline void check(const struct window *window, unsigned int in, unsigned int sender,
			 unsigned int out)
{
	if (!pattern_holds(window_buffer(window, in), window->size,
			   number_from(window, sender) + out))
		rank_fail(window->rank, STATUS_FAILED,
			  "a message of %" PRIu64 " bytes was damaged, lost or out of order",
			  window->size);
}

static void laps(void *arg, uint64_t count)
{
	struct window *window = arg;
	struct rank *rank = window->rank;
	unsigned int ranks = rank->plan->measuring;
	unsigned int next = (rank->id + 1) % ranks, previous = (rank->id + ranks - 1) % ranks;

	while (count--) {
		window->transfers++;
		if (rank->id == ORIGIN)
			transport.send(rank, next, written(window, OUT), window->size);
		transport.receive(rank, previous, window_buffer(window, IN), window->size);
		check(window, IN, previous, OUT);
		if (rank->id != ORIGIN)
			transport.send(rank, next, written(window, OUT), window->size);
	}
}

void bench_latency(struct window *window, struct samples *samples)
{
	sample_batches(window->rank, laps, window, window->rank->plan->measuring, samples);
	find_path(window->rank, window, laps, samples);
}

static void send_burst(struct window *window)
{
	struct rank *rank = window->rank;

	for (unsigned int i = 0; i < BURST; i++)
		transport.start_send(rank, ORIGIN, written(window, i), window->size);
	transport.finish(rank);
	transport.receive(rank, ORIGIN, window->data, 0);
}

static void receive_bursts(struct window *window)
{
	struct rank *rank = window->rank;
	unsigned int ranks = rank->plan->measuring;

	for (unsigned int sender = 1, in = 0; sender < ranks; sender++)
		for (unsigned int i = 0; i < BURST; i++)
			transport.start_receive(rank, sender, window_buffer(window, in++),
						window->size);
	transport.finish(rank);
	for (unsigned int sender = 1; sender < ranks; sender++)
		transport.send(rank, sender, window->data, 0);
	for (unsigned int sender = 1, in = 0; sender < ranks; sender++)
		for (unsigned int i = 0; i < BURST; i++)
			check(window, in++, sender, i);
}

static void bursts(void *arg, uint64_t count)
{
	struct window *window = arg;

	while (count--) {
		/* An odd step, so that the last byte of a buffer does not soon repeat. */
		window->transfers += BURST + 1;
		if (window->rank->id == ORIGIN)
			receive_bursts(window);
		else
			send_burst(window);
	}
}

void bench_rate(struct window *window, struct samples *samples)
{
	struct rank *rank = window->rank;

	sample_batches(rank, bursts, window, BURST * (rank->plan->measuring - 1), samples);
	find_path(window->rank, window, bursts, samples);
}

static void prepare_one(struct window *window)
{
	if (window->rank->id != ORIGIN)
		written(window, 0);
}

static void move_one(struct window *window)
{
	if (window->rank->id == ORIGIN)
		transport.receive(window->rank, OWNER, window->data, window->size);
	else
		transport.send(window->rank, ORIGIN, window->data, window->size);
}

static void check_one(struct window *window)
{
	if (window->rank->id == ORIGIN)
		check(window, 0, OWNER, 0);
}

static void one_message(void *window, uint64_t count)
{
	move_one(window);
}

void bench_bandwidth(struct window *window, struct samples *samples)
{
	static const struct transfer one_way = { prepare_one, move_one, check_one };
	double with_check = sample_moves(window, &one_way, samples);

	samples->extras[0] = (struct extra){ "read", (double)window->size / with_check };
	find_path(window->rank, window, one_message, samples);
}

static void prepare_both(struct window *window)
{
	written(window, OUT);
}

static void move_both(struct window *window)
{
	struct rank *rank = window->rank;

	transport.start_receive(rank, !rank->id, window_buffer(window, IN), window->size);
	transport.start_send(rank, !rank->id, window_buffer(window, OUT), window->size);
	transport.finish(rank);
}

static void check_both(struct window *window)
{
	check(window, IN, !window->rank->id, OUT);
}

static void two_messages(void *window, uint64_t count)
{
	move_both(window);
}

void bench_exchange(struct window *window, struct samples *samples)
{
	static const struct transfer both_ways = { prepare_both, move_both, check_both };
	double with_check = sample_moves(window, &both_ways, samples) / PAIR;

	for (unsigned int i = 0; i < samples->count; i++)
		samples->ns[i] /= PAIR;
	samples->extras[0] = (struct extra){ "read", (double)window->size / with_check };
	find_path(window->rank, window, two_messages, samples);
}

/* A sender that has a CPU spins, as in limits.c, so that it has not just woken itself. */
static void delay(const struct rank *rank, uint64_t ns)
{
	struct timespec time = { (time_t)(ns / 1000000000), (long)(ns % 1000000000) };

	if (rank->shares_cpu || ns >= IDLE_NS)
		nanosleep(&time, NULL);
	else
		for (uint64_t end = now_ns() + ns; now_ns() < end;)
			;
}

/* In the origin, returns the time from the send until it had the message. */
static uint64_t wake_after(struct window *window, uint64_t ns)
{
	struct rank *rank = window->rank;
	uint64_t sent = 0, received = 0;

	window->transfers++;
	prepare_one(window);
	rank_barrier(rank, WAIT_IDLE);
	if (rank->id == ORIGIN) {
		transport.receive_asleep(rank, OWNER, window->data, window->size);
		received = now_ns();
	} else {
		delay(rank, ns);
		sent = now_ns();
		move_one(window);
	}
	check_one(window);
	rank_broadcast(rank, OWNER, &sent, sizeof(sent));
	return received - sent;
}

static long sleeps(void)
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

void bench_wake(struct window *window, struct samples *samples)
{
	uint64_t ns = ASLEEP_NS + (transport.spin_ns ? transport.spin_ns(window->rank) : 0);
	double slept = 0, start;

	for (unsigned int i = 0; i < BURST; i++)
		wake_after(window, ns);
	for (unsigned int i = 0; i < samples->count; i++) {
		long before = sleeps();

		samples->ns[i] = (double)wake_after(window, ns);
		slept += sleeps() > before;
	}
	start = cpu_ns();
	wake_after(window, IDLE_NS);
	samples->extras[0] = (struct extra){ "idle_percent", (cpu_ns() - start) * 100 / IDLE_NS };
	samples->extras[1] = (struct extra){ "asleep_percent", slept * 100 / samples->count };
	find_path(window->rank, window, one_message, samples);
}
