// SPDX-License-Identifier: GPL-2.0
/*
 * A rank for the tests of launchers. Its arguments are steps, which it takes in order:
 *
 *   join, leave
 *   ring          pass a message to the next rank, and print who this is
 *   all           send each rank $ROUNDS messages of $BYTES bytes, and receive as many
 *   star          exchange a message between rank 0 and each rank
 *   usage         once all ranks are here, print what this one holds
 *   cma           read the next rank's memory by cross-memory attach, and print the outcome
 *   lure, peek    print a pid and an address, and wait; read $LURE from outside the job
 *   outlive       wait for the next rank to fail
 *   die           be killed
 *   exhaust       use up all descriptors
 *   system        run the shell command in $COMMAND
 *   fork          have a forked child try to join, and print its error
 *
 * Each message holds $TOKEN, so that one from another job is noticed.
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <memtug.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS 600000
#define SECRET 0x5ec2e7

enum tag {
	TAG_RING,
	TAG_ALL,
	TAG_BARRIER
};

struct spot {
	long pid;
	void *address;
};

static struct memtug_job *job;
static int rank, size;
static long secret = SECRET;

static int must(int result)
{
	if (result < 0)
		errx(1, "%s: %s", strerror(-result), memtug_last_error());
	return result;
}

static long number(const char *variable, long fallback)
{
	const char *text = getenv(variable);

	return text ? strtol(text, NULL, 10) : fallback;
}

static struct memtug_peer *peer_at(int distance)
{
	struct memtug_peer *peer;

	must(memtug_job_peer(job, (rank + size + distance) % size, &peer));
	return peer;
}

static void send_to(int distance, enum tag tag, const void *data, size_t length)
{
	must(memtug_tag_send(peer_at(distance), tag, data, length, NULL, NULL));
}

/* From any source, so that it does not connect. Returns the sender's rank. */
static int receive(enum tag tag, void *data, size_t length)
{
	struct memtug_envelope envelope = { .size = sizeof(envelope) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &envelope };

	must(memtug_tag_receive_wait(memtug_job_endpoint(job), NULL, tag, 0, data, length, &op,
				     PATIENCE_MS, NULL));
	return must(memtug_job_rank_of(job, envelope.peer));
}

static void flush(void)
{
	must(memtug_endpoint_flush(memtug_job_endpoint(job), PATIENCE_MS));
}

/* Twice round the ring, so that it takes no more connections than that. */
static void barrier(void)
{
	for (int lap = 0; lap < 2; lap++) {
		if (rank)
			receive(TAG_BARRIER, NULL, 0);
		send_to(1, TAG_BARRIER, NULL, 0);
		if (!rank)
			receive(TAG_BARRIER, NULL, 0);
	}
	flush();
}

static void step_join(void)
{
	/* A job that is never left stays in reach, or the leak checker would report it. */
	static struct memtug_job *volatile joined[16];
	static unsigned int joins;

	must(memtug_job_join(NULL, &job));
	joined[joins++ % (sizeof(joined) / sizeof(*joined))] = job;
	rank = memtug_job_rank(job);
	size = memtug_job_size(job);
}

static void step_leave(void)
{
	flush();
	must(memtug_job_leave(job));
}

static void step_ring(void)
{
	long mine = number("TOKEN", 0), heard;

	send_to(1, TAG_RING, &mine, sizeof(mine));
	if (receive(TAG_RING, &heard, sizeof(heard)) != (rank + size - 1) % size || heard != mine)
		errx(1, "rank %d heard from a stranger", rank);
	flush();
	printf("rank %d of %d by %s\n", rank, size, memtug_job_launcher(job));
}

static void step_all(void)
{
	long bytes = number("BYTES", 8), rounds = number("ROUNDS", 1);
	long *out = calloc(1, bytes), *in = calloc(1, bytes), *count = calloc(size, sizeof(long));

	if (!out || !in || !count)
		err(1, "calloc");
	*out = number("TOKEN", 0) + rank;
	for (int distance = 0; distance < size; distance++)
		for (long round = 0; round < rounds; round++)
			send_to(distance, TAG_ALL, out, bytes);
	for (long left = size * rounds; left; left--) {
		int from = receive(TAG_ALL, in, bytes);

		if (*in != number("TOKEN", 0) + from || ++count[from] > rounds)
			errx(1, "rank %d got a wrong message from rank %d", rank, from);
	}
	flush();
	free(count);
	free(in);
	free(out);
}

static void step_star(void)
{
	int heard;

	if (rank)
		send_to(-rank, TAG_ALL, &rank, sizeof(rank));
	for (int left = rank ? 1 : size - 1; left; left--) {
		int from = receive(TAG_ALL, &heard, sizeof(heard));

		if (from != heard)
			errx(1, "rank %d took rank %d for rank %d", rank, heard, from);
		if (!rank)
			send_to(from, TAG_ALL, &rank, sizeof(rank));
	}
	flush();
}

static long anonymous_kib(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	char line[256];
	long kib = -1;

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, "Anonymous:", 10))
			kib = strtol(line + 10, NULL, 10);
	if (kib < 0)
		errx(1, "/proc does not show anonymous memory");
	fclose(file);
	return kib;
}

/*
 * Each segment is counted once: by its owner, who alone keeps a descriptor of it. That includes
 * pages that nobody has mapped. The roster has no owner, and is left out.
 */
/* The ranks all have the node's file open, so each counts its share. */
static long sharers_of(DIR *listing, const char *name)
{
	char target[64] = "";

	if (readlinkat(dirfd(listing), name, target, sizeof(target) - 1) < 0)
		err(1, "/proc/self/fd/%s", name);
	return strstr(target, "memtug-node") ? size : 1;
}

static void step_usage(void)
{
	long descriptors = 0, shared_kib = 0;
	const struct dirent *entry;
	struct stat status;
	DIR *listing;

	barrier();
	listing = opendir("/proc/self/fd");
	while (listing && (entry = readdir(listing))) {
		if (*entry->d_name == '.' || fstatat(dirfd(listing), entry->d_name, &status, 0))
			continue;
		descriptors++;
		if (S_ISREG(status.st_mode) && !status.st_nlink)
			shared_kib += status.st_blocks / 2 / sharers_of(listing, entry->d_name);
	}
	if (!listing || closedir(listing))
		err(1, "/proc/self/fd");
	printf("usage %ld %ld %ld\n", descriptors - 1, shared_kib, anonymous_kib());
	barrier();
}

static void read_secret(struct spot spot)
{
	long value = 0;
	struct iovec local = { &value, sizeof(value) }, remote = { spot.address, sizeof(value) };

	if (process_vm_readv((pid_t)spot.pid, &local, 1, &remote, 1, 0) < 0)
		printf("cma: %s\n", strerror(errno));
	else
		printf("cma: %s\n", value == SECRET ? "read" : "wrong");
}

static void step_cma(void)
{
	struct spot mine = { getpid(), &secret }, next;

	send_to(-1, TAG_RING, &mine, sizeof(mine));
	receive(TAG_RING, &next, sizeof(next));
	read_secret(next);
	barrier();
}

static void step_lure(void)
{
	printf("%d %p\n", getpid(), (void *)&secret);
	pause();
}

static void step_peek(void)
{
	char *rest = getenv("LURE");
	struct spot spot = { .pid = rest ? strtol(rest, &rest, 10) : 0 };

	if (!rest || sscanf(rest, "%p", &spot.address) != 1)
		errx(1, "LURE is not a pid and an address");
	read_secret(spot);
}

static void step_outlive(void)
{
	int err = memtug_tag_receive_wait(memtug_job_endpoint(job), peer_at(1), TAG_ALL, 0, NULL, 0,
					  NULL, PATIENCE_MS, NULL);

	if (err != -ECONNRESET && err != -ECONNREFUSED)
		errx(1, "a receive from a dead rank gave %d", err);
	printf("rank %d outlived the next\n", rank);
}

static void step_die(void)
{
	raise(SIGKILL);
}

static void step_exhaust(void)
{
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }))
		err(1, "setrlimit");
	while (dup(STDERR_FILENO) >= 0)
		;
}

static void step_system(void)
{
	/* NOLINTNEXTLINE(cert-env33-c) */
	if (system(getenv("COMMAND")))
		errx(1, "the command failed");
}

static void step_fork(void)
{
	struct memtug_job *own;

	if (!fork()) {
		printf("child: %s\n", memtug_job_join(NULL, &own) ? memtug_last_error() : "joined");
		_exit(0);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*take)(void);
	} steps[] = {
		{ "join", step_join },	     { "leave", step_leave },	  { "ring", step_ring },
		{ "all", step_all },	     { "usage", step_usage },	  { "cma", step_cma },
		{ "lure", step_lure },	     { "peek", step_peek },	  { "die", step_die },
		{ "outlive", step_outlive }, { "star", step_star },	  { "system", step_system },
		{ "fork", step_fork },	     { "exhaust", step_exhaust }, { NULL, NULL },
	};

	/* Ranks share both streams, and their lines must not mix. */
	setlinebuf(stdout);
	setlinebuf(stderr);
	while (*++argv) {
		size_t i = 0;

		while (steps[i].name && strcmp(*argv, steps[i].name) != 0)
			i++;
		if (!steps[i].name)
			errx(2, "unknown step %s", *argv);
		steps[i].take();
	}
	return 0;
}
