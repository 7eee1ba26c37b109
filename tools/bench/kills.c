// SPDX-License-Identifier: BSD-2-Clause
/*
 * kills COUNT
 *
 * Kills publishers and subscribers COUNT times, at random moments, and starts each again. Publishers
 * take turns to wait and to drop. A subscriber checks each sample when it comes, and again when it has
 * held it for a while. After each kill all must get on; and whenever the subscribers have all been
 * killed, the publisher must have every buffer back. Any fault ends the run with status 1.
 * The result is printed as memtug bench --json does.
 */
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <memtug.h>

#define SUBSCRIBERS 3
#define PUBLISHER SUBSCRIBERS /* its index among the children */
#define WORDS 2048
#define HELD 2
#define AUDIT_PERIOD 16
#define PATIENCE_S 90

static struct {
	atomic_ulong received[SUBSCRIBERS];
	atomic_bool audit; /* the publisher clears it once it is alone with all its buffers */
} * board;

static char name[64];
static pid_t children[SUBSCRIBERS + 1];

static int must(int result)
{
	if (result < 0)
		errx(1, "%s", memtug_last_error());
	return result;
}

static void audit(struct memtug_publisher *publisher)
{
	struct memtug_publisher_info info = MEMTUG_INIT(info);

	must(memtug_publisher_query(publisher, &info));
	if (info.subscribers)
		return;
	if (info.buffers_in_use)
		errx(1, "%u buffers are lost", info.buffers_in_use);
	board->audit = false;
}

static void publish(bool waits)
{
	struct memtug_publisher_options options =
		MEMTUG_INIT(options, .flags = waits ? MEMTUG_PUBLISHER_WAIT : 0, .queue_length = 2,
			    .max_held = HELD);
	struct memtug_publisher *publisher;
	uint64_t *words;

	must(memtug_publisher_open(name, WORDS * sizeof(*words), &options, &publisher));
	for (uint64_t sequence = 0;; sequence++) {
		if (board->audit)
			audit(publisher);
		must(memtug_publisher_borrow(publisher, WORDS * sizeof(*words), MEMTUG_FOREVER,
					     (void **)&words));
		for (int i = 0; i < WORDS; i++)
			words[i] = sequence + i;
		must(memtug_publisher_publish(publisher, words, WORDS * sizeof(*words)));
		if (sequence % 8 == 7)
			sched_yield();
	}
}

static void check_whole(const struct memtug_sample *sample)
{
	const uint64_t *words = sample->data;

	for (int i = 0; i < WORDS; i++)
		if (words[i] != sample->sequence + i)
			errx(1, "sample %ju is torn", (uintmax_t)sample->sequence);
}

static void subscribe(int index)
{
	const struct memtug_sample *sample, *held = NULL;
	struct memtug_subscriber *subscriber;

	must(memtug_subscriber_open(name, NULL, &subscriber));
	for (;;) {
		int result = memtug_subscriber_receive(subscriber, MEMTUG_FOREVER, &sample);

		if (result == -ECONNRESET)
			continue;
		must(result);
		check_whole(sample);
		if (held)
			check_whole(held);
		memtug_sample_release(held);
		held = sample;
		board->received[index]++;
	}
}

static void start_child(int index)
{
	static unsigned int publishers;

	publishers += index == PUBLISHER;
	children[index] = fork();
	if (children[index] < 0)
		err(1, "fork");
	if (children[index])
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (index == PUBLISHER)
		publish(publishers % 2);
	else
		subscribe(index);
}

static void kill_child(int index)
{
	int status;

	if (kill(children[index], SIGKILL) || waitpid(children[index], &status, 0) < 0)
		err(1, "killing a child");
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		errx(1, "a child has failed");
}

static void pause_since(time_t start)
{
	if (waitpid(-1, NULL, WNOHANG) > 0)
		errx(1, "a child has failed");
	if (time(NULL) - start > PATIENCE_S)
		errx(1, "nothing has happened for %d s", PATIENCE_S);
	usleep(100);
}

/* They get more than a dead publisher can have left. */
static void await_samples(void)
{
	for (int i = 0; i < SUBSCRIBERS; i++) {
		unsigned long goal = board->received[i] + 4;

		for (time_t start = time(NULL); board->received[i] < goal;)
			pause_since(start);
	}
}

/* These two return how many they have killed. */
static int kill_all_subscribers(void)
{
	for (int i = 0; i < SUBSCRIBERS; i++)
		kill_child(i);
	board->audit = true;
	for (time_t start = time(NULL); board->audit;)
		pause_since(start);
	for (int i = 0; i < SUBSCRIBERS; i++)
		start_child(i);
	return SUBSCRIBERS;
}

/* Some die as they start. */
static int kill_one(void)
{
	int index = random() % 2 ? PUBLISHER : (int)(random() % SUBSCRIBERS), kills = 0;

	do {
		usleep(random() % 1000);
		kill_child(index);
		start_child(index);
		kills++;
	} while (random() % 3 == 0);
	return kills;
}

int main(int argc, char **argv)
{
	long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0, kills = 0;

	if (count <= 0)
		errx(2, "usage: kills COUNT");
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (board == MAP_FAILED)
		err(1, "mmap");
	snprintf(name, sizeof(name), "kills %d/%jd", getpid(), (intmax_t)time(NULL));
	for (int i = 0; i <= PUBLISHER; i++)
		start_child(i);
	for (int round = 1; kills < count; round++) {
		kills += round % AUDIT_PERIOD ? kill_one() : kill_all_subscribers();
		await_samples();
	}
	for (int i = 0; i <= PUBLISHER; i++)
		kill_child(i);
	for (int rival = 0; rival < 2; rival++)
		printf("{\"test\":\"torn samples, lost buffers and hangs in %ld kills\",\"ranks\":2,"
		       "\"size\":0,\"unit\":\"faults\",\"median\":0%s}\n",
		       count, rival ? ",\"as\":\"none\"" : "");
	return 0;
}
