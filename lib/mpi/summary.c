// SPDX-License-Identifier: BSD-2-Clause
/*
 * A rank's side of memtug exec's summary. Each shared object that holds this file has its own counts.
 *
 * The table of counts only grows, under the lock. An entry's key is written before the count of
 * entries shows it, so a search needs no lock.
 */
#include <memtug.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "summary.h"
#include "util/stdfd.h"

#define COUNTS_MAX 256

struct count {
	enum summary_kind kind;
	const char *what;
	const char *detail;
	atomic_uint_least64_t calls;
	atomic_uint_least64_t bytes;
};

bool summary_counting;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct count counts[COUNTS_MAX];
static atomic_uint counts_used;
/* A child of fork() inherits the counts, which are not its own to send. */
static pid_t owner;

static uint32_t job_size(void)
{
	const char *size = getenv("OMPI_COMM_WORLD_SIZE") ?: getenv("PMI_SIZE");

	return strtoul(size ?: getenv("SLURM_STEP_NUM_TASKS") ?: "", NULL, 10);
}

/* On another node nothing listens. A listener that is stopped delays us, but only once. */
static void send_to(const char *name, size_t length, const struct summary_record *record)
{
	static atomic_bool timed_out;
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval patience = { .tv_sec = 2 };
	int fd;

	if (length >= sizeof(address.sun_path))
		return;
	fd = fd_above_stdio(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	if (fd < 0)
		return;
	memcpy(address.sun_path + 1, name, length);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (sendto(fd, record, sizeof(*record), MSG_NOSIGNAL | (timed_out ? MSG_DONTWAIT : 0),
		   (struct sockaddr *)&address,
		   offsetof(struct sockaddr_un, sun_path) + 1 + length) < 0 &&
	    errno == EAGAIN)
		timed_out = true;
	close(fd);
}

static void send_record(enum summary_kind kind, const char *what, const char *detail,
			uint64_t calls, uint64_t bytes)
{
	const char *names = secure_getenv(SUMMARY_SOCKETS_VARIABLE) ?: "", *end;
	struct summary_record record = { kind, job_size(), calls, bytes, "", "" };
	int saved_errno = errno;

	snprintf(record.what, sizeof(record.what), "%s", what);
	snprintf(record.detail, sizeof(record.detail), "%s", detail);
	for (; (end = strchr(names, ':')); names = end + 1)
		send_to(names, end - names, &record);
	errno = saved_errno;
}

void summary_active(const char *part)
{
	send_record(SUMMARY_ACTIVE, part, "", 0, 0);
}

void summary_declined(const char *part, const char *format, ...)
{
	char reason[sizeof(((struct summary_record *)NULL)->detail)];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	send_record(SUMMARY_DECLINED, part, reason, 0, 0);
}

static struct count *find_count(enum summary_kind kind, const char *what, const char *detail)
{
	unsigned int used = atomic_load_explicit(&counts_used, memory_order_acquire);

	for (struct count *count = counts; count < counts + used; count++)
		if (count->what == what && count->detail == detail && count->kind == kind)
			return count;
	return NULL;
}

/* Two threads may add the same key, which memtug exec then sums. Null if the table is full. */
static struct count *add_count(enum summary_kind kind, const char *what, const char *detail)
{
	struct count *count = NULL;

	pthread_mutex_lock(&lock);
	if (counts_used < COUNTS_MAX) {
		count = &counts[counts_used];
		count->kind = kind;
		count->what = what;
		count->detail = detail;
		counts_used++;
	}
	pthread_mutex_unlock(&lock);
	return count;
}

void summary_count(enum summary_kind kind, const char *what, const char *detail, size_t bytes)
{
	struct count *count = find_count(kind, what, detail) ?: add_count(kind, what, detail);

	if (!count) {
		send_record(kind, what, detail, 1, bytes);
		return;
	}
	atomic_fetch_add_explicit(&count->calls, 1, memory_order_relaxed);
	atomic_fetch_add_explicit(&count->bytes, bytes, memory_order_relaxed);
}

/* Also run at unloading, for a process that never had an endpoint to close. */
static __attribute__((destructor)) void send_counts(void)
{
	unsigned int used = counts_used;

	if (!used || getpid() != owner)
		return;
	for (struct count *count = counts; count < counts + used; count++)
		if (count->calls)
			send_record(count->kind, count->what, count->detail,
				    atomic_exchange(&count->calls, 0),
				    atomic_exchange(&count->bytes, 0));
}

static void send_path(const char *name, const char *detail, uint64_t bytes)
{
	if (bytes)
		send_record(SUMMARY_PATH, name, detail, 0, bytes);
}

/* Only the side that makes a single copy counts it, but both ends of a ring do. */
static void send_paths(void)
{
	int room = memtug_traffic_read(getpid(), NULL, 0), found;
	struct memtug_traffic *entries = room > 0 ? calloc(room, sizeof(*entries)) : NULL;
	uint64_t mapped = 0, device = 0, cma = 0, copy = 0, conduit = 0;

	if (!entries)
		return;
	entries->size = sizeof(*entries);
	found = memtug_traffic_read(getpid(), entries, room);
	for (int i = 0; i < found && i < room; i++) {
		mapped += entries[i].mapped.in + entries[i].mapped.out;
		device += entries[i].device.in + entries[i].device.out;
		cma += entries[i].cma.in + entries[i].cma.out;
		copy += entries[i].copy.out;
		conduit += entries[i].conduit.in;
	}
	free(entries);
	send_path("mapped", "one copy, through a mapping", mapped);
	send_path("device", "one copy, by the module", device);
	send_path("cma", "one copy, by cross-memory attach", cma);
	send_path("copy", "two copies, through rings, with headers", copy);
	send_path("conduit", "from other nodes", conduit);
}

void summary_send(void)
{
	if (!summary_counting)
		return;
	send_counts();
	send_paths();
}

static __attribute__((constructor)) void read_variables(void)
{
	summary_counting = secure_getenv(SUMMARY_COUNT_VARIABLE);
	owner = getpid();
}
