// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gathers what ranks say about their use of memtug (lib/mpi/summary_wire.h), and prints it on standard
 * error. Equal records of different ranks are summed.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "exec.h"
#include "mpi/summary_wire.h"
#include "run/run.h"
#include "util/stdfd.h"

#define ROWS_MAX 1024

/* A kind of our own, for what memtug exec could not set up. */
#define OBSTACLE SUMMARY_KINDS

struct row {
	struct summary_record sum;
	unsigned int reports;
};

static struct row rows[ROWS_MAX];
static size_t row_count;

/* The processes that have reported, and the largest job that any belongs to. */
static pid_t *ranks;
static size_t rank_count;
static uint32_t job_size;

static int compare_rows(const void *a, const void *b)
{
	const struct summary_record *left = a, *right = b;

	return (int)left->kind - (int)right->kind      ?:
		       strcmp(left->what, right->what) ?:
							 strcmp(left->detail, right->detail);
}

static void make_printable(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (; *text; text++)
		if (iscntrl((unsigned char)*text))
			*text = ' ';
}

static void add_record(struct summary_record *record)
{
	struct row *row = rows;

	make_printable(record->what, sizeof(record->what));
	make_printable(record->detail, sizeof(record->detail));
	while (row < rows + row_count && compare_rows(&row->sum, record))
		row++;
	if (row == rows + ROWS_MAX)
		return;
	if (row == rows + row_count) {
		*row = (struct row){ *record, 1 };
		row_count++;
		return;
	}
	row->sum.calls += record->calls;
	row->sum.bytes += record->bytes;
	row->reports++;
}

static void add_rank(pid_t pid)
{
	for (size_t i = rank_count; i--;)
		if (ranks[i] == pid)
			return;
	ranks = reallocarray(ranks, rank_count + 1, sizeof(*ranks));
	if (!ranks)
		run_die("memory");
	ranks[rank_count++] = pid;
}

void report_obstacle(const char *part, const char *format, ...)
{
	struct summary_record record = { .kind = OBSTACLE };
	va_list args;

	va_start(args, format);
	vsnprintf(record.detail, sizeof(record.detail), format, args);
	va_end(args);
	snprintf(record.what, sizeof(record.what), "%s", part);
	add_record(&record);
}

void report_print_obstacles(void)
{
	for (struct row *row = rows; row < rows + row_count; row++)
		complain("no %s: %s", row->sum.what, row->sum.detail);
}

int report_listen(bool count)
{
	int fd = fd_above_stdio(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char *name = address.sun_path + 1, *names;

	if (fd < 0)
		return -1;
	random_text(stpcpy(name, "memtug-exec-"), 17);
	if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, (struct sockaddr *)&address,
		 offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name))) {
		close(fd);
		return -1;
	}
	names = format_text("%s%s:", getenv(SUMMARY_SOCKETS_VARIABLE) ?: "", name);
	env_set(SUMMARY_SOCKETS_VARIABLE, names);
	free(names);
	if (count)
		env_set(SUMMARY_COUNT_VARIABLE, "1");
	return fd;
}

/* Returns false once the socket is empty. Anyone can see its name, so other users are ignored. */
static bool receive_record(int fd)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(struct ucred))];
	} control = { 0 };
	struct summary_record record;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &record, sizeof(record) },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t length = recvmsg(fd, &message, MSG_TRUNC);
	struct ucred sender;

	if (length != sizeof(record) || control.header.cmsg_type != SCM_CREDENTIALS)
		return length >= 0;
	memcpy(&sender, CMSG_DATA(&control.header), sizeof(sender));
	if (sender.uid != getuid() || record.kind >= SUMMARY_KINDS)
		return true;
	if (record.job_size > job_size)
		job_size = record.job_size;
	add_rank(sender.pid);
	add_record(&record);
	return true;
}

/* The limit is above what the socket can hold, and keeps a flood from delaying signals. */
void report_receive(int fd)
{
	for (int i = 0; i < 4096 && receive_record(fd); i++)
		;
}

static const struct row *first_row(unsigned int kind)
{
	for (struct row *row = rows; row < rows + row_count; row++)
		if (row->sum.kind == kind)
			return row;
	return NULL;
}

/* What ranks say comes first, since they have seen the MPI. Several parts may give one reason. */
void report_print_if_unused(void)
{
	unsigned int kind = first_row(SUMMARY_DECLINED) ? SUMMARY_DECLINED : OBSTACLE;
	char reasons[768] = "";

	if (first_row(SUMMARY_ACTIVE))
		return;
	for (const struct row *row = rows; row < rows + row_count; row++) {
		size_t used = strlen(reasons);

		if (row->sum.kind == kind && !strstr(reasons, row->sum.detail))
			snprintf(reasons + used, sizeof(reasons) - used, "%s%s", used ? "; " : "",
				 row->sum.detail);
	}
	complain("no rank on this node used memtug: %s",
		 *reasons ? reasons :
			    "none finished MPI_Init in a shared library of Open MPI or MPICH");
}

static const char *format_bytes(uint64_t bytes, struct size_text *buffer)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	double amount = bytes;
	int unit = 0;

	for (; amount >= 1024; unit++)
		amount /= 1024;
	snprintf(buffer->text, sizeof(buffer->text), "%.*f %s", !!unit, amount, units[unit]);
	return buffer->text;
}

static void print_row(const struct row *row)
{
	const struct summary_record *sum = &row->sum;
	struct size_text buffer;
	char amount[64] = "";

	if (sum->kind == SUMMARY_ACTIVE || sum->kind == SUMMARY_DECLINED)
		snprintf(amount, sizeof(amount), "%11u ranks", row->reports);
	else if (sum->kind == SUMMARY_PATH)
		snprintf(amount, sizeof(amount), "%28s", format_bytes(sum->bytes, &buffer));
	else if (sum->kind != OBSTACLE)
		snprintf(amount, sizeof(amount), "%11" PRIu64 " calls %10s", sum->calls,
			 format_bytes(sum->bytes, &buffer));
	if (*sum->detail)
		fprintf(stderr, "  %-24s %-28s  %s\n", sum->what, amount, sum->detail);
	else
		fprintf(stderr, "  %-24s %s\n", sum->what, amount);
}

void report_print_summary(void)
{
	static const char *const headings[] = {
		[SUMMARY_ACTIVE] = "In use",	      [SUMMARY_DECLINED] = "Not in use",
		[SUMMARY_THROUGH] = "Through memtug", [SUMMARY_PATH] = "By path",
		[SUMMARY_BYPASS] = "Left to MPI",     [OBSTACLE] = "Not available",
	};
	static char buffer[16384];

	if (!rank_count)
		return;
	/* In front of each rank, several print at once. One write keeps each summary together. */
	setvbuf(stderr, buffer, _IOFBF, sizeof(buffer));
	if (rank_count < job_size)
		complain("summary of %zu of the job's %" PRIu32
			 " ranks; those on other nodes, or without memtug, are not counted",
			 rank_count, job_size);
	else
		complain("summary of the %zu rank%s on this node", rank_count,
			 rank_count == 1 ? "" : "s");
	qsort(rows, row_count, sizeof(*rows), compare_rows);
	for (struct row *row = rows; row < rows + row_count; row++) {
		if (row == rows || row[-1].sum.kind != row->sum.kind)
			fprintf(stderr, "%s:\n", headings[row->sum.kind]);
		print_row(row);
	}
	setvbuf(stderr, NULL, _IONBF, 0);
}
