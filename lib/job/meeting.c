// SPDX-License-Identifier: BSD-2-Clause
/* A meeting, as the ranks other than 0 take part in it. */
#include <limits.h>

#include "core/endpoint.h"
#include "job/meeting.h"
#include "util/fd.h"
#include "shm/socket.h"

#define RETRY_MAX_MS 64

int meeting_poll(const struct meeting *meeting, struct pollfd *fds, int count, int limit_ms)
{
	uint64_t now = clock_now();
	uint64_t left = meeting->deadline > now ? (meeting->deadline - now) / NS_PER_MS + 1 : 0;
	int ready = poll(fds, count, (int)min_u64(left, limit_ms < 0 ? INT_MAX : limit_ms));

	if (ready < 0)
		return errno == EINTR ? 0 : fail_errno("waiting for the other ranks");
	return left ? ready : -ETIMEDOUT;
}

int meeting_fail_absent(const struct meeting *meeting, int err, const char *what)
{
	struct absence absence = roster_absence(meeting->roster);

	if (absence.count <= 0)
		return fail(err, "%s, and rank 0 has not finished the join", what);
	if (absence.count == 1)
		return fail(err, "%s, and rank %d has not joined", what, absence.lowest);
	return fail(err, "%s, and rank %d and %d more have not joined", what, absence.lowest,
		    absence.count - 1);
}

static int fail_no_gatherer(const struct meeting *meeting)
{
	return fail(-ETIMEDOUT, MEETING_LATE ", and rank 0 has not joined, has given up, or %s",
		    meeting->directory == SOCKET_ABSTRACT ?
			    "is in another network namespace and socket_dir is not set" :
			    "has another socket_dir");
}

static int fail_gatherer_gone(void)
{
	return fail(-ECONNRESET, "rank 0 ended or gave up during start-up");
}

/* Returns a socket. Nothing tells when a name starts to listen, so this has to try again. */
static int call(const struct meeting *meeting)
{
	struct pollfd watch = { .fd = meeting->launch->watch, .events = POLLIN };

	for (int pause_ms = 1;; pause_ms = (int)min_u64(2ULL * pause_ms, RETRY_MAX_MS)) {
		int fd = socket_connect(meeting->directory, meeting->launch->name);
		int ready;

		if (fd == -EACCES)
			return fail(fd, "another user holds the job's meeting place");
		if (fd != -ECONNREFUSED && fd != -EAGAIN)
			return fd;
		ready = meeting_poll(meeting, &watch, 1, pause_ms);
		if (ready > 0)
			return fail(-ECONNRESET, MEETING_ENDED ", and rank 0 is not waiting");
		if (ready)
			return ready == -ETIMEDOUT ? fail_no_gatherer(meeting) : ready;
	}
}

static int converse(const struct meeting *meeting, int fd, struct welcome *welcome,
		    struct socket_fds *fds)
{
	struct pollfd answer = { .fd = fd, .events = POLLIN };
	bool sent = false;
	int err;

	for (;;) {
		sent = sent ||
		       socket_send(fd, &meeting->self, sizeof(meeting->self), NULL) != -EAGAIN;
		err = socket_receive(fd, welcome, sizeof(*welcome), fds);
		if (err != -EAGAIN)
			break;
		err = meeting_poll(meeting, &answer, 1, sent ? -1 : 1);
		if (err == -ETIMEDOUT)
			return fail(err, MEETING_LATE ", and rank 0 does not answer");
		if (err < 0)
			return err;
	}
	if (err == -EMFILE)
		return fail(err, "no descriptors are left to join the job with");
	return err < 0 ? fail_gatherer_gone() : 0;
}

static int check_welcome(const struct welcome *welcome, const struct socket_fds *fds)
{
	if (welcome->error < 0)
		return fail(welcome->error, "%.*s", (int)sizeof(welcome->reason), welcome->reason);
	return fds->count < WELCOME_FDS ? fail(-EPROTO, "rank 0 sent no roster") : 0;
}

static int hand_in(const struct meeting *meeting, struct socket_fds *fds)
{
	struct welcome welcome;
	int fd = call(meeting);
	int err;

	if (fd < 0)
		return fd;
	err = socket_peer(fd);
	if (err < 0)
		err = fail(err, "another user holds the job's meeting place: %s",
			   memtug_last_error());
	else
		err = converse(meeting, fd, &welcome, fds);
	socket_close(&fd);
	return err ? err : check_welcome(&welcome, fds);
}

static int await_roster(const struct meeting *meeting, int pipe)
{
	struct pollfd end = { .fd = pipe, .events = POLLIN };
	int ready, status;

	do
		ready = meeting_poll(meeting, &end, 1, -1);
	while (!ready);
	status = roster_status(meeting->roster);
	if (status != -EINPROGRESS)
		return status;
	if (ready == -ETIMEDOUT)
		return meeting_fail_absent(meeting, ready, MEETING_LATE);
	return ready < 0 ? ready : fail_gatherer_gone();
}

static int attend(const struct meeting *meeting)
{
	struct socket_fds fds = { 0 };
	int err = hand_in(meeting, &fds);

	if (!err)
		err = roster_map(meeting->roster, fds.fd[WELCOME_ROSTER], meeting->self.ranks);
	if (!err)
		err = await_roster(meeting, fds.fd[WELCOME_PIPE]);
	socket_fds_close(&fds);
	return err;
}

static int meet(const struct meeting *meeting)
{
	return meeting->self.rank ? attend(meeting) : meeting_gather(meeting);
}

static int allgather(const void *mine, void *all, size_t size, void *first)
{
	struct meeting meeting = *(const struct meeting *)first;
	struct roster roster = { 0 };
	int err;

	meeting.roster = &roster;
	meeting.self.length = size;
	memcpy(meeting.self.address, mine, size);
	err = meet(&meeting);
	for (int rank = 0; !err && rank < roster.ranks; rank++)
		memcpy((char *)all + rank * size, roster_address(&roster, rank), size);
	roster_unmap(&roster);
	return err;
}

int meeting_join(struct memtug_job *job, const struct launch *launch)
{
	struct meeting meeting = {
		.roster = &job->roster,
		.launch = launch,
		.self = {
			.format = MEETING_FORMAT,
			.rank = job->rank,
			.ranks = job->ranks,
			.check = launch->check,
			.id = job->endpoint->host.address.id,
			.node = job->endpoint->host.contact.node,
		},
		.deadline = job_deadline(job),
		.directory = job->endpoint->host.directory,
	};
	int length = memtug_endpoint_address(job->endpoint, meeting.self.address,
					     sizeof(meeting.self.address));
	int err;

	if (length < 0)
		return length;
	meeting.self.length = length;
	err = meet(&meeting);
	if (err || !roster_spans_nodes(&job->roster))
		return err;
	roster_unmap(&job->roster);
	return exchange_join(job, allgather, &meeting, 0);
}
