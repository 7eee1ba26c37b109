// SPDX-License-Identifier: BSD-2-Clause
/*
 * The socket bootstrap on rank 0, which collects every rank's address in a shared table.
 *
 * It serves several clients at a time, so that one that is stopped blocks nobody. A client of
 * another user or job is rejected, and the bootstrap goes on. One of this job that disagrees about
 * the release, the size or the ranks fails it for all, since nobody can tell who is right.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "job/bootstrap.h"
#include "job/census.h"
#include "util/fd.h"
#include "shm/socket.h"

#define CLIENTS_MAX 32
#define IN_FLIGHT_NS (5000 * NS_PER_MS) /* with no reply sent, for want of room for descriptors */
#define FAILED_MAX 8

enum slot {
	SLOT_EXIT_FD,
	SLOT_LISTENER,
	SLOT_CLIENTS,
	SLOTS = SLOT_CLIENTS + CLIENTS_MAX,
};

struct bootstrap_root {
	struct bootstrap *bootstrap;
	struct addr_table_writer writer;
	int listener;
	int pipe[2];
	/* A client with no events is in the table, and its reply waits for room in the kernel. */
	struct pollfd slot[SLOTS + 1];
	int clients;
	int replies_pending;
	uint64_t starved_since; /* or 0 */
	bool out_of_fds; /* accept no more until a client disconnects */
	struct bootstrap_reply failure; /* the first that a rank has reported */
	/* Ranks that have failed wait here, or their next join would reach this bootstrap. */
	int failed[FAILED_MAX];
	int failed_count;
	struct census census;
};

static void root_close_client(struct bootstrap_root *root, struct pollfd *client)
{
	socket_close(&client->fd);
	root->replies_pending -= !client->events;
	*client = root->slot[SLOT_CLIENTS + --root->clients];
	root->out_of_fds = false;
}

static void root_reject_client(struct bootstrap_root *root, struct pollfd *client, int err)
{
	struct bootstrap_reply reply = { .error = err };

	snprintf(reply.reason, sizeof(reply.reason), "%s", memtug_last_error());
	socket_send(client->fd, &reply, sizeof(reply), NULL);
	root_close_client(root, client);
}

static void root_send_reply(struct bootstrap_root *root, struct pollfd *client)
{
	struct socket_fds fds = { REPLY_FDS, { root->writer.segment.id.fd, root->pipe[0] } };
	struct bootstrap_reply reply = { 0 };

	if (socket_send(client->fd, &reply, sizeof(reply), &fds) != -EAGAIN) {
		root_close_client(root, client);
		root->starved_since = 0;
	} else if (errno == ETOOMANYREFS && !root->starved_since) {
		root->starved_since = clock_now();
	}
}

/* The other ranks get this text too, so it says whose view it is. */
static int root_check_request(const struct bootstrap_request *request, int length)
{
	int err = job_check_release(request->release, request->rank);

	if (err)
		return fail(err, "rank 0 reports that %s", memtug_last_error());
	if (length != sizeof(*request))
		return fail(-EPROTO, "a rank's request to join has %d bytes", length);
	if (request->error > 0 || request->error < INT_MIN)
		return fail(-EPROTO, "a rank's request to join has an error that is no errno");
	return 0;
}

static int root_add_rank(struct bootstrap_root *root, const struct bootstrap_request *request)
{
	int ranks = root->writer.ranks;

	if (request->ranks != ranks)
		return fail(-EINVAL, "rank %d says that the job has %d ranks, and rank 0 says %d",
			    request->rank, request->ranks, ranks);
	if (request->rank < 0 || request->rank >= ranks || !request->length ||
	    request->length > sizeof(request->address))
		return fail(-EPROTO, "a rank's request to join makes no sense");
	if (request->node != root->bootstrap->self.node)
		addr_table_set_spans_nodes(&root->writer);
	return addr_table_add(&root->writer, request->rank, request->id, request->address,
			      request->length);
}

/* A rank may fail after it has been added, so being added twice is no error here. */
static void root_add_failed_rank(struct bootstrap_root *root, struct pollfd *client,
				 const struct bootstrap_request *request)
{
	struct bootstrap *bootstrap = root->bootstrap;

	if (!root->failure.error) {
		root->failure.error = (int)request->error;
		snprintf(root->failure.reason, sizeof(root->failure.reason),
			 "rank %d failed to start: %.200s", request->rank, request->address);
		bootstrap->deadline = min_u64(bootstrap->deadline,
					      clock_now() + BOOTSTRAP_LINGER_NS);
	}
	root_add_rank(root, request);
	if (root->failed_count < FAILED_MAX) {
		root->failed[root->failed_count++] = client->fd;
		client->fd = -1;
	}
	root_close_client(root, client);
}

/* Returns an error only if the bootstrap must fail for all ranks. */
static int root_handle_request(struct bootstrap_root *root, struct pollfd *client)
{
	struct bootstrap_request request;
	struct socket_fds fds;
	int err, length = socket_receive(client->fd, &request, sizeof(request), &fds);

	socket_fds_close(&fds);
	if (length < 0) {
		if (length != -EAGAIN)
			root_close_client(root, client);
		return 0;
	}
	if (length < (int)offsetof(struct bootstrap_request, id) ||
	    request.check != root->bootstrap->self.check) {
		root_reject_client(root, client,
				   fail(-EADDRINUSE,
					"another job holds this job's bootstrap socket"));
		return 0;
	}
	err = root_check_request(&request, length);
	if (!err && request.error < 0) {
		root_add_failed_rank(root, client, &request);
		return 0;
	}
	if (!err)
		err = root_add_rank(root, &request);
	if (err) {
		root_reject_client(root, client, err);
		return err;
	}
	client->events = 0;
	root->replies_pending++;
	root_send_reply(root, client);
	return 0;
}

static int root_accept_clients(struct bootstrap_root *root)
{
	for (int tries = CLIENTS_MAX - root->clients; tries; tries--) {
		int fd = socket_accept(root->listener);

		if (fd == -EAGAIN || fd == -ECONNABORTED)
			break;
		if (fd < 0 && !root->clients)
			return fail(fd, "rank 0 cannot accept a connection: %s", error_name(fd));
		if (fd < 0) {
			root->out_of_fds = true;
			break;
		}
		if (socket_peer(fd) < 0)
			socket_close(&fd);
		else
			root->slot[SLOT_CLIENTS + root->clients++] =
				(struct pollfd){ .fd = fd, .events = POLLIN };
	}
	return 0;
}

static int root_progress(struct bootstrap_root *root)
{
	const struct bootstrap *bootstrap = root->bootstrap;
	bool full = root->out_of_fds || root->clients == CLIENTS_MAX;
	struct pollfd *slot = root->slot;
	int err;

	slot[SLOT_EXIT_FD] = (struct pollfd){ bootstrap->launch->exit_fd, POLLIN, 0 };
	slot[SLOT_LISTENER] = (struct pollfd){ full ? -1 : root->listener, POLLIN, 0 };
	err = bootstrap_poll(bootstrap, slot, SLOT_CLIENTS + root->clients,
			     root->replies_pending	 ? 1 :
			     bootstrap->launch->launcher ? CENSUS_PERIOD_MS :
							   -1);
	if (err < 0)
		return err == -ETIMEDOUT ?
			       bootstrap_fail_missing(bootstrap, err, BOOTSTRAP_TIMED_OUT) :
			       err;
	if (slot[SLOT_EXIT_FD].revents ||
	    census_lacks_rank(&root->census, bootstrap->launch->launcher, bootstrap->self.ranks))
		return bootstrap_fail_missing(bootstrap, -ECONNRESET, BOOTSTRAP_RANK_ENDED);
	/* Backwards, since the last client takes the slot of one that is closed. */
	for (int i = SLOT_CLIENTS + root->clients - 1; i >= SLOT_CLIENTS; i--) {
		if (!slot[i].events) {
			root_send_reply(root, &slot[i]);
		} else if (slot[i].revents) {
			err = root_handle_request(root, &slot[i]);
			if (err)
				return err;
		}
	}
	if (root->starved_since && clock_now() - root->starved_since >= IN_FLIGHT_NS)
		return fail_in_flight();
	return slot[SLOT_LISTENER].revents ? root_accept_clients(root) : 0;
}

static int root_listen(struct bootstrap_root *root)
{
	const struct bootstrap *bootstrap = root->bootstrap;
	int *ends = root->pipe;

	guard_stdio();

	/* A forked child that kept the write end would keep the others asleep. */
	fd_private_begin();
	ends[1] = fd_private_end(pipe2(ends, O_CLOEXEC) ? -1 : ends[1]);
	if (ends[1] < 0)
		return fail(ends[1], "cannot make a pipe: %s", error_name(ends[1]));
	root->listener = socket_listen(bootstrap->directory, bootstrap->launch->name);
	if (root->listener == -EADDRINUSE)
		return fail(-EADDRINUSE, "another process is rank 0 of a job with this identity");
	return root->listener < 0 ? root->listener : 0;
}

static int root_accept_one(const struct bootstrap *bootstrap, int listener)
{
	for (;;) {
		struct pollfd fds[3] = { { listener, POLLIN, 0 },
					 { bootstrap->launch->exit_fd, POLLIN, 0 } };
		int result = socket_accept(listener);

		if (result != -EAGAIN && result != -ECONNABORTED)
			return result;
		result = bootstrap_poll(bootstrap, fds, 2, -1);
		if (result < 0 || fds[1].revents)
			return -ECANCELED;
	}
}

int bootstrap_root_refuse(const struct bootstrap *given, int *listener, int count, int err,
			  const char *reason)
{
	struct bootstrap_reply reply = { .error = err };
	struct bootstrap bootstrap = *given;
	int fd = -1;

	snprintf(reply.reason, sizeof(reply.reason), "rank 0 failed to start: %.200s", reason);
	bootstrap.deadline = min_u64(bootstrap.deadline, clock_now() + BOOTSTRAP_LINGER_NS);
	if (*listener < 0)
		*listener = socket_listen(bootstrap.directory, bootstrap.launch->name);
	if (*listener < 0)
		return *listener;
	while (count > 0 && (fd = root_accept_one(&bootstrap, *listener)) >= 0) {
		bool ours = socket_peer(fd) >= 0;

		if (ours && !--count)
			socket_unlisten(listener, bootstrap.directory, bootstrap.launch->name);
		if (ours)
			socket_send(fd, &reply, sizeof(reply), NULL);
		socket_close(&fd);
	}
	socket_unlisten(listener, bootstrap.directory, bootstrap.launch->name);
	return count > 0 ? fd : 0;
}

static bool is_shortage(int err)
{
	return err == -EMFILE || err == -ETOOMANYREFS || err == -ENFILE || err == -ENOMEM;
}

/* Frees descriptors, and uses them to tell the ranks that have yet to come. Returns @err. */
static int root_report_shortage(struct bootstrap_root *root, int missing, int err)
{
	char reason[ERROR_TEXT_MAX];

	snprintf(reason, sizeof(reason), "%s", memtug_last_error());
	fd_close(&root->pipe[0]);
	addr_table_writer_destroy(&root->writer);
	if (missing > 0)
		bootstrap_root_refuse(root->bootstrap, &root->listener, missing, err, reason);
	error_set(0, "%s", reason);
	return err;
}

static int root_collect(struct bootstrap_root *root)
{
	const struct bootstrap *bootstrap = root->bootstrap;
	int err = root_add_rank(root, &bootstrap->self);

	if (!err && bootstrap->self.ranks > 1)
		err = root_listen(root);
	while (!err && (addr_table_missing(bootstrap->addr_table).count || root->replies_pending))
		err = root_progress(root);
	if (root->failure.error && err != -EINTR) {
		error_set(0, "%s", root->failure.reason);
		return root->failure.error;
	}
	return err;
}

int bootstrap_root_run(const struct bootstrap *given)
{
	struct bootstrap bootstrap = *given;
	struct bootstrap_root root = { .bootstrap = &bootstrap,
				       .listener = -1,
				       .pipe = { -1, -1 } };
	int err = addr_table_create(&root.writer, bootstrap.addr_table, bootstrap.self.ranks);
	int outcome; /* for the other ranks */

	if (err)
		return root_report_shortage(&root, bootstrap.self.ranks - 1, err);
	err = root_collect(&root);
	outcome = err == -EINTR ? -ECONNRESET : err;
	addr_table_commit(&root.writer, outcome);
	if (is_shortage(err) && !root.failure.error)
		root_report_shortage(&root,
				     addr_table_missing(bootstrap.addr_table).count - root.clients,
				     err);
	socket_unlisten(&root.listener, bootstrap.directory, bootstrap.launch->name);
	while (root.clients)
		root_reject_client(&root, &root.slot[SLOT_CLIENTS],
				   err ? outcome :
					 fail(-EINVAL, "the job has all its ranks already"));
	while (root.failed_count)
		socket_close(&root.failed[--root.failed_count]);
	fd_close(&root.pipe[0]);
	fd_close(&root.pipe[1]);
	addr_table_writer_destroy(&root.writer);
	return err;
}
