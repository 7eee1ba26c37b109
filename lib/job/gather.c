// SPDX-License-Identifier: BSD-2-Clause
/*
 * A meeting, as rank 0 holds it.
 *
 * It talks to a few callers at a time, so that one that is stopped holds nobody up. A caller from
 * another user or job is turned away. One of this job that disagrees about it ends the meeting for
 * all, since nobody can tell who is right.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "job/meeting.h"
#include "util/fd.h"
#include "shm/socket.h"

#define CALLERS_MAX 32

enum slot {
	SLOT_WATCH,
	SLOT_LISTENER,
	SLOT_CALLERS,
	SLOTS = SLOT_CALLERS + CALLERS_MAX,
};

struct gathering {
	const struct meeting *meeting;
	struct roster_writer writer;
	int listener;
	int pipe[2];
	/* A caller with no events is in the roster, and its welcome waits for room in the kernel. */
	struct pollfd slot[SLOTS];
	int callers;
	int owed;
	bool crowded; /* no descriptor is left for another caller, until one hangs up */
};

static void hang_up(struct gathering *gathering, struct pollfd *caller)
{
	socket_close(&caller->fd);
	gathering->owed -= !caller->events;
	*caller = gathering->slot[SLOT_CALLERS + --gathering->callers];
	gathering->crowded = false;
}

static void refuse(struct gathering *gathering, struct pollfd *caller, int err)
{
	struct welcome refusal = { .error = err };

	snprintf(refusal.reason, sizeof(refusal.reason), "%s", memtug_last_error());
	socket_send(caller->fd, &refusal, sizeof(refusal), NULL);
	hang_up(gathering, caller);
}

static void welcome(struct gathering *gathering, struct pollfd *caller)
{
	struct socket_fds fds = { WELCOME_FDS,
				  { gathering->writer.segment.id.fd, gathering->pipe[0] } };
	struct welcome packet = { 0 };

	if (socket_send(caller->fd, &packet, sizeof(packet), &fds) != -EAGAIN)
		hang_up(gathering, caller);
}

static int check_job(const struct arrival *arrival, const struct arrival *self)
{
	if (arrival->format != MEETING_FORMAT)
		return fail(-EPROTONOSUPPORT,
			    "rank 0 has library %s, which meets in format %u, not %u",
			    memtug_version(), MEETING_FORMAT, arrival->format);
	if (arrival->check != self->check)
		return fail(-EADDRINUSE, "another job holds this job's meeting place");
	return 0;
}

static int enrol(struct gathering *gathering, const struct arrival *arrival)
{
	int ranks = gathering->writer.ranks;

	if (arrival->ranks != ranks)
		return fail(-EINVAL, "rank %d says that the job has %d ranks, and rank 0 says %d",
			    arrival->rank, arrival->ranks, ranks);
	if (arrival->rank < 0 || arrival->rank >= ranks || !arrival->length ||
	    arrival->length > sizeof(arrival->address))
		return fail(-EPROTO, "a rank's request to join makes no sense");
	if (arrival->node != gathering->meeting->self.node)
		roster_set_spans_nodes(&gathering->writer);
	return roster_add(&gathering->writer, arrival->rank, arrival->id, arrival->address,
			  arrival->length);
}

/* Returns an error only if the meeting must end. */
static int hear(struct gathering *gathering, struct pollfd *caller)
{
	struct arrival arrival;
	struct socket_fds fds;
	int stranger, err = socket_receive(caller->fd, &arrival, sizeof(arrival), &fds);

	socket_fds_close(&fds);
	if (err < 0) {
		if (err != -EAGAIN)
			hang_up(gathering, caller);
		return 0;
	}
	stranger = check_job(&arrival, &gathering->meeting->self);
	err = stranger ? stranger : enrol(gathering, &arrival);
	if (err) {
		refuse(gathering, caller, err);
		return stranger ? 0 : err;
	}
	caller->events = 0;
	gathering->owed++;
	welcome(gathering, caller);
	return 0;
}

static int admit(struct gathering *gathering)
{
	for (int tries = CALLERS_MAX - gathering->callers; tries; tries--) {
		int fd = socket_accept(gathering->listener);

		if (fd == -EAGAIN || fd == -ECONNABORTED)
			break;
		if (fd < 0 && !gathering->callers)
			return fail(fd, "rank 0 cannot take a call: %s", error_name(fd));
		if (fd < 0) {
			gathering->crowded = true;
			break;
		}
		if (socket_peer(fd) < 0)
			socket_close(&fd);
		else
			gathering->slot[SLOT_CALLERS + gathering->callers++] =
				(struct pollfd){ .fd = fd, .events = POLLIN };
	}
	return 0;
}

static int serve(struct gathering *gathering)
{
	const struct meeting *meeting = gathering->meeting;
	bool full = gathering->crowded || gathering->callers == CALLERS_MAX;
	struct pollfd *slot = gathering->slot;
	int err;

	slot[SLOT_WATCH] = (struct pollfd){ meeting->launch->watch, POLLIN, 0 };
	slot[SLOT_LISTENER] = (struct pollfd){ full ? -1 : gathering->listener, POLLIN, 0 };
	err = meeting_poll(meeting, slot, SLOT_CALLERS + gathering->callers,
			   gathering->owed ? 1 : -1);
	if (err < 0)
		return err == -ETIMEDOUT ? meeting_fail_absent(meeting, err, MEETING_LATE) : err;
	if (slot[SLOT_WATCH].revents)
		return meeting_fail_absent(meeting, -ECONNRESET, MEETING_ENDED);
	/* Backwards, since the last caller takes the slot of one that hangs up. */
	for (int i = SLOT_CALLERS + gathering->callers - 1; i >= SLOT_CALLERS; i--) {
		if (!slot[i].events) {
			welcome(gathering, &slot[i]);
		} else if (slot[i].revents) {
			err = hear(gathering, &slot[i]);
			if (err)
				return err;
		}
	}
	return slot[SLOT_LISTENER].revents ? admit(gathering) : 0;
}

static int open_doors(struct gathering *gathering)
{
	const struct meeting *meeting = gathering->meeting;
	int *ends = gathering->pipe;

	/* A forked child that kept the write end would keep the others asleep. */
	fd_private_begin();
	ends[1] = fd_private_end(pipe2(ends, O_CLOEXEC) ? -1 : ends[1]);
	if (ends[1] < 0)
		return fail(ends[1], "cannot make a pipe: %s", error_name(ends[1]));
	gathering->listener = socket_listen(meeting->directory, meeting->launch->name);
	if (gathering->listener == -EADDRINUSE)
		return fail(-EADDRINUSE, "another process is rank 0 of a job with this identity");
	return gathering->listener < 0 ? gathering->listener : 0;
}

int meeting_gather(const struct meeting *meeting)
{
	struct gathering gathering = { .meeting = meeting, .listener = -1, .pipe = { -1, -1 } };
	int ranks = meeting->self.ranks;
	int err = roster_create(&gathering.writer, meeting->roster, ranks);

	if (err)
		return err;
	err = enrol(&gathering, &meeting->self);
	if (!err && ranks > 1)
		err = open_doors(&gathering);
	while (!err && (roster_absence(meeting->roster).count || gathering.owed))
		err = serve(&gathering);
	roster_close(&gathering.writer, err);
	socket_unlisten(&gathering.listener, meeting->directory, meeting->launch->name);
	while (gathering.callers)
		refuse(&gathering, &gathering.slot[SLOT_CALLERS],
		       err ? err : fail(-EINVAL, "the job has all its ranks already"));
	fd_close(&gathering.pipe[0]);
	fd_close(&gathering.pipe[1]);
	roster_writer_destroy(&gathering.writer);
	return err;
}
