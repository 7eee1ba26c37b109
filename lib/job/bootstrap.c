// SPDX-License-Identifier: BSD-2-Clause
/* The socket bootstrap: its entry point, and the client's side, which every rank but 0 runs. */
#include <limits.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "core/endpoint.h"
#include "job/bootstrap.h"
#include "job/census.h"
#include "util/fd.h"
#include "shm/socket.h"

#define RETRY_MAX_MS 64

int bootstrap_poll(const struct bootstrap *bootstrap, struct pollfd *fds, int count, int limit_ms)
{
	uint64_t now = clock_now();
	uint64_t left = bootstrap->deadline > now ? (bootstrap->deadline - now) / NS_PER_MS + 1 : 0;
	int ready = signal_filter_poll_fds(bootstrap->signals, fds, count,
					   (int)min_u64(left, limit_ms < 0 ? INT_MAX : limit_ms));

	if (ready < 0)
		return fail(ready, "a signal whose handler lacks SA_RESTART ended rank %d's join",
			    bootstrap->self.rank);
	return left ? ready : -ETIMEDOUT;
}

int bootstrap_fail_missing(const struct bootstrap *bootstrap, int err, const char *what)
{
	struct missing_ranks missing = addr_table_missing(bootstrap->addr_table);

	if (missing.count <= 0)
		return fail(err, "%s, and rank 0 has not finished the join", what);
	if (missing.count == 1)
		return fail(err, "%s, and rank %d has not joined", what, missing.lowest);
	return fail(err, "%s, and rank %d and %d more have not joined", what, missing.lowest,
		    missing.count - 1);
}

static int fail_no_root(const struct bootstrap *bootstrap)
{
	return fail(-ETIMEDOUT,
		    BOOTSTRAP_TIMED_OUT ", and rank 0 has not joined, has given up, or %s",
		    bootstrap->directory == SOCKET_ABSTRACT ?
			    "is in another network namespace and socket_dir is not set" :
			    "has another socket_dir");
}

static int fail_root_gone(void)
{
	return fail(-ECONNRESET, "rank 0 ended or gave up during start-up");
}

/* Returns a socket. Nothing tells when a name starts to listen, so this has to try again. */
static int client_connect(const struct bootstrap *bootstrap)
{
	struct pollfd exit_fd[2] = { { .fd = bootstrap->launch->exit_fd, .events = POLLIN } };
	struct census census = { 0 };

	for (int pause_ms = 1;; pause_ms = (int)min_u64(2ULL * pause_ms, RETRY_MAX_MS)) {
		int fd = socket_connect(bootstrap->directory, bootstrap->launch->name);
		int ready;

		if (fd == -EACCES)
			return fail(fd, "another user holds the job's bootstrap socket");
		if (fd != -ECONNREFUSED && fd != -EAGAIN)
			return fd;
		ready = bootstrap_poll(bootstrap, exit_fd, 1, pause_ms);
		if (ready > 0 ||
		    census_lacks_rank(&census, bootstrap->launch->launcher, bootstrap->self.ranks))
			return fail(-ECONNRESET,
				    BOOTSTRAP_RANK_ENDED ", and rank 0 is not waiting");
		if (ready)
			return ready == -ETIMEDOUT ? fail_no_root(bootstrap) : ready;
	}
}

static int client_request(const struct bootstrap *bootstrap, int fd, struct bootstrap_reply *reply,
			  struct socket_fds *fds)
{
	struct pollfd readable[2] = { { .fd = fd, .events = POLLIN } };
	bool sent = false;
	int err;

	for (;;) {
		sent = sent ||
		       socket_send(fd, &bootstrap->self, sizeof(bootstrap->self), NULL) != -EAGAIN;
		err = socket_receive(fd, reply, sizeof(*reply), fds);
		if (err != -EAGAIN)
			break;
		err = bootstrap_poll(bootstrap, readable, 1, sent ? -1 : 1);
		if (err == -ETIMEDOUT)
			return fail(err, BOOTSTRAP_TIMED_OUT ", and rank 0 does not answer");
		if (err < 0)
			return err;
	}
	if (err == -EMFILE)
		return fail(err, "no descriptors are left to join the job with");
	if (err < 0)
		return fail_root_gone();
	return err == sizeof(*reply) ? 0 : fail(-EPROTO, "rank 0's reply has %d bytes", err);
}

static int client_check_reply(const struct bootstrap_reply *reply, const struct socket_fds *fds)
{
	if (reply->error == -EPROTONOSUPPORT)
		return fail(reply->error, "this rank has memtug %s; %.*s", memtug_version(),
			    (int)sizeof(reply->reason), reply->reason);
	if (reply->error < 0)
		return fail(reply->error, "%.*s", (int)sizeof(reply->reason), reply->reason);
	return fds->count < REPLY_FDS ? fail(-EPROTO, "rank 0 sent no address table") : 0;
}

static int client_register(const struct bootstrap *bootstrap, struct socket_fds *fds)
{
	struct bootstrap_reply reply;
	int fd = client_connect(bootstrap);
	int err;

	if (fd < 0)
		return fd;
	err = socket_peer(fd);
	if (err < 0)
		err = fail(err, "another user holds the job's bootstrap socket: %s",
			   memtug_last_error());
	else
		err = client_request(bootstrap, fd, &reply, fds);
	socket_close(&fd);
	return err ? err : client_check_reply(&reply, fds);
}

static int client_wait_for_table(const struct bootstrap *bootstrap, int pipe)
{
	struct pollfd end[2] = { { .fd = pipe, .events = POLLIN } };
	int ready, status;

	do
		ready = bootstrap_poll(bootstrap, end, 1, -1);
	while (!ready);
	status = addr_table_status(bootstrap->addr_table);
	if (status != -EINPROGRESS)
		return status;
	if (ready == -ETIMEDOUT)
		return bootstrap_fail_missing(bootstrap, ready, BOOTSTRAP_TIMED_OUT);
	return ready < 0 ? ready : fail_root_gone();
}

/* Sends rank 0 an error in place of an address, and waits at most @linger_ns for the outcome. */
static int client_send_error(const struct bootstrap *given, int err, const char *reason,
			     uint64_t linger_ns)
{
	struct bootstrap bootstrap = *given;
	struct socket_fds fds = { 0 };
	struct bootstrap_reply reply;
	int fd;

	bootstrap.deadline = min_u64(bootstrap.deadline, clock_now() + linger_ns);
	bootstrap.self.error = err == -EINTR ? -ECONNRESET : err;
	bootstrap.self.length = 1;
	snprintf(bootstrap.self.address, sizeof(bootstrap.self.address), "%s", reason);
	fd = client_connect(&bootstrap);
	if (fd < 0)
		return fd;
	if (socket_peer(fd) >= 0)
		client_request(&bootstrap, fd, &reply, &fds);
	socket_close(&fd);
	socket_fds_close(&fds);
	return 0;
}

/* For an error of this rank's own, when rank 0 may have its address already. Returns @err, with its text. */
static int client_fail(const struct bootstrap *bootstrap, int err)
{
	char reason[ERROR_TEXT_MAX];

	snprintf(reason, sizeof(reason), "%s", memtug_last_error());
	client_send_error(bootstrap, err, reason, 0);
	error_set(0, "%s", reason);
	return err;
}

int bootstrap_check_descriptors(int rank)
{
	/* Rank 0 also has the pipe's other end and the listener. */
	int fd[REPLY_FDS + 3], wanted = REPLY_FDS + (rank ? 1 : 3), count = 0, err = 0;

	while (!err && count < wanted) {
		fd_private_begin();
		fd[count] = fd_private_end(eventfd(0, EFD_CLOEXEC));
		err = fd[count] < 0 ? fd[count] : 0;
		count++;
	}
	if (err)
		err = fail(err, "no descriptors are left to join the job with");
	while (count)
		fd_close(&fd[--count]);
	return err;
}

static int client_run(const struct bootstrap *bootstrap)
{
	struct socket_fds fds = { 0 };
	int err = client_register(bootstrap, &fds);

	if (!err) {
		err = addr_table_map(bootstrap->addr_table, fds.fd[REPLY_FD_TABLE],
				     bootstrap->self.ranks);
		err = err ? client_fail(bootstrap, err) :
			    client_wait_for_table(bootstrap, fds.fd[REPLY_FD_PIPE]);
	}
	socket_fds_close(&fds);
	return err == -EINTR ? client_fail(bootstrap, err) : err;
}

int bootstrap_report_failure(const struct launch_id *launch, const char *socket_dir, int rank,
			     int ranks, int err, const char *reason)
{
	struct signal_filter signals = SIGNAL_FILTER_INIT;
	struct bootstrap bootstrap = {
		.launch = launch,
		.signals = &signals,
		.self = { .release = RELEASE,
			  .rank = rank,
			  .ranks = ranks,
			  .check = launch->check },
		.deadline = UINT64_MAX,
		.directory = socket_dir ? socket_open_directory(socket_dir) : SOCKET_ABSTRACT,
	};
	int listener = -1;

	if (socket_dir && bootstrap.directory < 0)
		return bootstrap.directory;
	err = rank ? client_send_error(&bootstrap, err, reason, BOOTSTRAP_LINGER_NS) :
		     bootstrap_root_refuse(&bootstrap, &listener, ranks - 1, err, reason);
	fd_close(&bootstrap.directory);
	signal_filter_destroy(&signals);
	return err;
}

static int bootstrap_run(const struct bootstrap *bootstrap)
{
	return bootstrap->self.rank ? client_run(bootstrap) : bootstrap_root_run(bootstrap);
}

static int bootstrap_allgather(const void *mine, void *all, size_t size, void *first)
{
	struct bootstrap bootstrap = *(const struct bootstrap *)first;
	struct addr_table addr_table = { 0 };
	int err;

	bootstrap.addr_table = &addr_table;
	bootstrap.self.length = size;
	memcpy(bootstrap.self.address, mine, size);
	err = bootstrap_run(&bootstrap);
	for (int rank = 0; !err && rank < addr_table.ranks; rank++)
		memcpy((char *)all + rank * size, addr_table_get(&addr_table, rank), size);
	addr_table_unmap(&addr_table);
	return err;
}

int bootstrap_join(struct memtug_job *job, const struct launch_id *launch)
{
	struct signal_filter signals = SIGNAL_FILTER_INIT;
	struct bootstrap bootstrap = {
		.addr_table = &job->addr_table,
		.signals = &signals,
		.launch = launch,
		.self = {
			.release = RELEASE,
			.rank = job->rank,
			.ranks = job->ranks,
			.check = launch->check,
			.id = job->endpoint->host.address.id,
			.node = job->endpoint->host.contact.node,
		},
		.deadline = job_deadline(job),
		.directory = job->endpoint->host.directory,
	};
	int length = memtug_endpoint_address(job->endpoint, bootstrap.self.address,
					     sizeof(bootstrap.self.address));
	int err;

	if (length < 0)
		return length;
	bootstrap.self.length = length;
	err = bootstrap_run(&bootstrap);
	if (!err && addr_table_spans_nodes(&job->addr_table)) {
		addr_table_unmap(&job->addr_table);
		err = modex_join(job, bootstrap_allgather, &bootstrap, 0);
	}
	signal_filter_destroy(&signals);
	return err;
}
