// SPDX-License-Identifier: BSD-2-Clause
/*
 * scale TEST NUMBER
 *
 * How the library's costs grow. Every message is checked. Results are printed as memtug bench --json
 * does, and one that has "as" is what the other result of its name is to be compared with.
 *
 *   all-to-all ROUNDS  in a job: each rank sends to every other, once to connect and ROUNDS more times
 *   unexpected LIMIT   in a job: all flood rank 0, which has that unexpected_limit and no receive
 *   clients COUNT      a server's resources after 100 clients have come and gone, and after COUNT
 *   masks COUNT        matching COUNT messages in the worst order, and an eighth as many
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <memtug.h>

#define MUST(call) must(#call, call)
#define FEW_CLIENTS 100
#define MASKS 1000
#define IDLE_MS 2500 /* long enough for two rounds of the library's housekeeping */
#define TAG_REPORT UINT64_MAX
#define TAG_GO (UINT64_MAX - 1)

struct payload {
	uint64_t words[8];
};

/* What a rank has used. Rank 0 adds the times up, and takes the most of the rest. */
struct usage {
	double cpu_ns;
	long descriptors, addresses_kib;
};

static struct memtug_endpoint *endpoint;
static struct memtug_job *job;
static int rank, ranks = 2; /* the report takes two to mean that ranks are beside the point */

static int must(const char *what, int result)
{
	if (result < 0)
		errx(1, "%s: %s: %s", what, strerror(-result), memtug_last_error());
	return result;
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		err(1, "calloc");
	return memory;
}

static double clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static long status_kib(const char *field)
{
	FILE *file = fopen("/proc/self/status", "re");
	char line[256];

	while (file && fgets(line, sizeof(line), file)) {
		if (strncmp(line, field, strlen(field)))
			continue;
		fclose(file);
		return strtol(line + strlen(field), NULL, 10);
	}
	errx(1, "cannot read %s in /proc/self/status", field);
}

static long count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	long count = -1; /* for the folder's own */

	if (!folder)
		err(1, "/proc/self/fd");
	for (struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

static void print_result(const char *test, const char *as, double value, const char *unit)
{
	printf("{\"test\": \"%s\", \"size\": 0, \"ranks\": %d, \"median\": %.1f, \"unit\": \"%s\"",
	       test, ranks, value, unit);
	if (as)
		printf(", \"as\": \"%s\"", as);
	puts("}");
}

static struct payload payload_of(uint64_t from, uint64_t to, uint64_t number)
{
	struct payload payload;

	for (int i = 0; i < 8; i++)
		payload.words[i] = ((from << 44 ^ to << 24 ^ number) * 8 + i + 1) *
				   0x9e3779b97f4a7c15;
	return payload;
}

static void check(const struct payload *got, uint64_t from, uint64_t to, uint64_t number)
{
	struct payload expected = payload_of(from, to, number);

	if (memcmp(got, &expected, sizeof(expected)))
		errx(1, "message %ju from %ju to %ju has wrong data", number, from, to);
}

static void send_wait(struct memtug_peer *peer, uint64_t tag, const void *data, size_t length)
{
	MUST(memtug_tag_send_wait(peer, tag, data, length, NULL, MEMTUG_FOREVER, NULL));
}

static void receive_wait(struct memtug_peer *source, uint64_t tag, void *buffer, size_t length)
{
	MUST(memtug_tag_receive_wait(endpoint, source, tag, 0, buffer, length, NULL, MEMTUG_FOREVER,
				     NULL));
}

/* Every full queue needs progress to empty. */
static void send_queued(struct memtug_peer *peer, uint64_t tag, const struct payload *payload)
{
	int err;

	while ((err = memtug_tag_send(peer, tag, payload, sizeof(*payload), NULL, NULL)) == -EAGAIN)
		MUST(memtug_endpoint_wait(endpoint, MEMTUG_FOREVER));
	must("memtug_tag_send", err);
}

static void join(const char *setting)
{
	const char *settings[2] = { setting, NULL };
	struct memtug_options options = { .size = sizeof(options), .settings = settings };
	struct memtug_job_options job_options = { .size = sizeof(job_options),
						  .endpoint = &options };

	MUST(memtug_job_join(&job_options, &job));
	endpoint = memtug_job_endpoint(job);
	rank = memtug_job_rank(job);
	ranks = memtug_job_size(job);
	if (ranks < 2)
		errx(2, "this test needs a job of several ranks");
}

static struct memtug_peer *peer_of(int other)
{
	struct memtug_peer *peer;

	MUST(memtug_job_peer(job, other, &peer));
	return peer;
}

/* Rank 0 waits for all to get here, and gets their totals. They wait for release_ranks(). */
static void gather_ranks(struct usage *total)
{
	if (rank) {
		send_wait(peer_of(0), TAG_REPORT, total, sizeof(*total));
		return;
	}
	for (int i = 1; i < ranks; i++) {
		struct usage other;

		receive_wait(NULL, TAG_REPORT, &other, sizeof(other));
		total->cpu_ns += other.cpu_ns;
		total->descriptors = MAX(total->descriptors, other.descriptors);
		total->addresses_kib = MAX(total->addresses_kib, other.addresses_kib);
	}
}

static void release_ranks(void)
{
	if (rank)
		receive_wait(peer_of(0), TAG_GO, NULL, 0);
	for (int i = 1; i < ranks && !rank; i++)
		send_wait(peer_of(i), TAG_GO, NULL, 0);
}

static void exchange_with_all(struct payload *out, uint64_t round)
{
	for (int i = 1; i < ranks; i++) {
		int to = (rank + i) % ranks;

		out[to] = payload_of(rank, to, round);
		send_queued(peer_of(to), round, &out[to]);
	}
	for (int i = 1; i < ranks; i++) {
		int from = (rank + ranks - i) % ranks;
		struct payload in = { 0 };

		receive_wait(peer_of(from), round, &in, sizeof(in));
		check(&in, from, rank, round);
	}
	MUST(memtug_endpoint_flush(endpoint, MEMTUG_FOREVER));
}

static void time_exchanges(const char *name, long first, long rounds)
{
	struct payload *out = allocate(ranks, sizeof(*out));
	double messages = (double)rounds * ranks * (ranks - 1), start = clock_ns(CLOCK_MONOTONIC);
	struct usage usage = { 0 };
	char test[64];

	release_ranks();
	usage.cpu_ns = -clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	for (long round = first; round < first + rounds; round++)
		exchange_with_all(out, round);
	usage.cpu_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	gather_ranks(&usage);
	free(out);
	if (rank)
		return;
	snprintf(test, sizeof(test), "time a message, %s", name);
	print_result(test, NULL, (clock_ns(CLOCK_MONOTONIC) - start) / messages, "ns");
	snprintf(test, sizeof(test), "CPU time a message, %s", name);
	print_result(test, NULL, usage.cpu_ns / messages, "ns");
}

static void run_all_to_all(long rounds)
{
	struct usage usage = { 0 };

	join(NULL);
	gather_ranks(&usage);
	time_exchanges("first all-to-all", 0, 1);
	time_exchanges("later all-to-all", 1, rounds);
	release_ranks();
	usage = (struct usage){ 0, count_descriptors(), status_kib("VmPeak:") };
	gather_ranks(&usage);
	release_ranks();
	if (!rank) {
		print_result("descriptors a rank", NULL, (double)usage.descriptors, "open");
		print_result("addresses a rank", NULL, (double)usage.addresses_kib / 1024, "MiB");
	}
	MUST(memtug_job_leave(job));
}

static void flood(long count)
{
	struct payload *out = allocate(count, sizeof(*out));

	for (long i = 0; i < count; i++) {
		out[i] = payload_of(rank, 0, i);
		send_queued(peer_of(0), 0, &out[i]);
	}
	MUST(memtug_endpoint_flush(endpoint, MEMTUG_FOREVER));
	free(out);
}

/* Reads until the senders stand still, and then receives. Returns the most private memory it had. */
static long absorb_flood(long count)
{
	struct memtug_envelope envelope = { .size = sizeof(envelope) };
	struct memtug_op op = { .size = sizeof(op), .envelope = &envelope };
	long *received = allocate(ranks, sizeof(*received)), most = 0;
	int err;

	while (!(err = memtug_endpoint_wait(endpoint, IDLE_MS)))
		;
	must("memtug_endpoint_wait", err == -ETIMEDOUT ? 0 : err);
	for (long i = 0; i < count * (ranks - 1); i++) {
		struct payload in = { 0 };
		int from;

		if (i % 1024 == 0)
			most = MAX(most, status_kib("RssAnon:"));
		MUST(memtug_tag_receive_wait(endpoint, NULL, 0, 0, &in, sizeof(in), &op,
					     MEMTUG_FOREVER, NULL));
		from = MUST(memtug_job_rank_of(job, envelope.peer));
		check(&in, from, 0, received[from]++);
	}
	free(received);
	return most;
}

/* The payloads alone come to twice the limit. */
static void run_unexpected(long limit)
{
	const char *test = "memory for unexpected messages";
	char setting[64];
	long count, before;

	snprintf(setting, sizeof(setting), "unexpected_limit=%ld", limit);
	join(setting);
	count = 2 * limit / (long)sizeof(struct payload) / (ranks - 1) + 1;
	gather_ranks(&(struct usage){ 0 });
	release_ranks();
	before = status_kib("RssAnon:");
	if (rank) {
		flood(count);
	} else {
		print_result(test, NULL, (double)(absorb_flood(count) - before) / 1024, "MiB");
		print_result(test, "unexpected_limit", (double)limit / (1 << 20), "MiB");
	}
	/* What a rank leaves behind is counted apart, so all stay until the end. */
	release_ranks();
	MUST(memtug_job_leave(job));
}

/* An odd client gets an answer. The server never sees the handle of an even one. */
static void be_client(const char *address, long number)
{
	struct payload payload = payload_of(1, 0, number);
	struct memtug_peer *server;

	MUST(memtug_endpoint_open(NULL, &endpoint));
	MUST(memtug_peer_add(endpoint, address, MEMTUG_ADDRESS_MAX, &server));
	MUST(memtug_peer_connect(server, MEMTUG_FOREVER));
	send_wait(server, number, &payload, sizeof(payload));
	if (number % 2) {
		receive_wait(server, number, &payload, sizeof(payload));
		check(&payload, 0, 1, number);
	}
	MUST(memtug_endpoint_close(endpoint));
}

static void serve_client(long number)
{
	struct memtug_envelope envelope = { .size = sizeof(envelope) };
	struct memtug_op op = { .size = sizeof(op), .envelope = number % 2 ? &envelope : NULL };
	struct payload payload = { 0 };

	/* With a time-out, since no error would come of a client that failed to start. */
	MUST(memtug_tag_receive_wait(endpoint, NULL, number, 0, &payload, sizeof(payload), &op,
				     60000, NULL));
	check(&payload, 1, 0, number);
	if (!envelope.peer)
		return;
	payload = payload_of(0, 1, number);
	send_wait(envelope.peer, number, &payload, sizeof(payload));
	if (memtug_tag_probe(endpoint, envelope.peer, 0, 0, NULL, MEMTUG_FOREVER, NULL) !=
	    -ECONNRESET)
		errx(1, "client %ld did not simply close", number);
	while (memtug_peer_remove(envelope.peer) == -EBUSY)
		MUST(memtug_endpoint_progress(endpoint));
}

static void serve_clients(long count)
{
	char address[MEMTUG_ADDRESS_MAX];
	int status;
	pid_t pid;

	MUST(memtug_endpoint_address(endpoint, address, sizeof(address)));
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (long i = 0; i < count; i++)
			be_client(address, i);
		_exit(0);
	}
	for (long i = 0; i < count; i++)
		serve_client(i);
	if (waitpid(pid, &status, 0) < 0 || status)
		errx(1, "a client has failed");
	for (double end = clock_ns(CLOCK_MONOTONIC) + IDLE_MS * 1e6;
	     clock_ns(CLOCK_MONOTONIC) < end;)
		memtug_endpoint_wait(endpoint, 100);
}

static void run_clients(long count)
{
	long descriptors[2], kib[2];
	char test[64];

	if (count <= FEW_CLIENTS)
		errx(2, "this test needs more than %d clients", FEW_CLIENTS);
	MUST(memtug_endpoint_open(NULL, &endpoint));
	/* Measuring takes memory of its own, the first time. */
	count_descriptors();
	status_kib("RssAnon:");
	for (int i = 0; i < 2; i++) {
		serve_clients(i ? count - FEW_CLIENTS : FEW_CLIENTS);
		descriptors[i] = count_descriptors();
		kib[i] = status_kib("RssAnon:") + status_kib("RssShmem:");
	}
	for (int i = 0; i < 2; i++) {
		const char *as = i ? NULL : "after 100";

		snprintf(test, sizeof(test), "server's descriptors, after %ld clients", count);
		print_result(test, as, (double)descriptors[i], "open");
		snprintf(test, sizeof(test), "server's memory, after %ld clients", count);
		print_result(test, as, (double)kib[i], "KiB");
	}
	MUST(memtug_endpoint_close(endpoint));
}

static void send_to_self(struct memtug_peer *self, long count)
{
	for (long tag = 0; tag < count; tag++) {
		struct payload payload = payload_of(0, 0, tag);

		send_wait(self, tag, &payload, sizeof(payload));
	}
	while (MUST(memtug_endpoint_progress(endpoint)))
		;
}

/* The receives are posted in the opposite order to the messages. Returns the CPU time of each. */
static double time_matching(long count, bool unexpected)
{
	static const char *const settings[] = { "max_requests=1M", NULL };
	struct memtug_options options = { .size = sizeof(options), .settings = settings };
	struct payload *in = allocate(count, sizeof(*in));
	struct memtug_op op = { .size = sizeof(op) };
	char address[MEMTUG_ADDRESS_MAX];
	struct memtug_peer *self;
	double took;

	MUST(memtug_endpoint_open(&options, &endpoint));
	MUST(memtug_endpoint_address(endpoint, address, sizeof(address)));
	MUST(memtug_peer_add(endpoint, address, sizeof(address), &self));
	MUST(memtug_counter_create(endpoint, &op.counter));
	took = -clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	if (unexpected)
		send_to_self(self, count);
	for (long tag = count - 1; tag >= 0; tag--)
		MUST(memtug_tag_receive(endpoint, self, tag, (uint64_t)tag % MASKS << 32, &in[tag],
					sizeof(*in), &op, NULL));
	if (!unexpected)
		send_to_self(self, count);
	MUST(memtug_counter_wait(op.counter, count, MEMTUG_FOREVER));
	took += clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	for (long tag = 0; tag < count; tag++)
		check(&in[tag], 0, 0, tag);
	memtug_counter_destroy(op.counter);
	MUST(memtug_endpoint_close(endpoint));
	free(in);
	return took / (double)count;
}

static void run_masks(long count)
{
	char test[96], as[32];

	if (count < 8 * MASKS)
		errx(2, "this test needs at least %d messages", 8 * MASKS);
	snprintf(as, sizeof(as), "%ld messages", count / 8);
	for (int unexpected = 0; unexpected < 2; unexpected++) {
		snprintf(test, sizeof(test), "matching, %d masks, %ld %s messages", MASKS, count,
			 unexpected ? "unexpected" : "expected");
		print_result(test, as, time_matching(count / 8, unexpected), "ns");
		print_result(test, NULL, time_matching(count, unexpected), "ns");
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long number);
	} tests[] = {
		{ "all-to-all", run_all_to_all },
		{ "unexpected", run_unexpected },
		{ "clients", run_clients },
		{ "masks", run_masks },
	};
	char *end = NULL;
	long number = argc == 3 ? strtol(argv[2], &end, 10) : 0;

	for (size_t i = 0; i < sizeof(tests) / sizeof(*tests); i++) {
		if (number < 1 || number > 1L << 30 || *end || strcmp(argv[1], tests[i].name))
			continue;
		tests[i].run(number);
		return 0;
	}
	errx(2, "usage: scale all-to-all|unexpected|clients|masks NUMBER");
}
