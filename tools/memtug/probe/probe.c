// SPDX-License-Identifier: BSD-2-Clause
/* Starts the two workers, and takes them through a trial. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"
#include "procfs.h"

#define EXIT_TIMEOUT_MS 5000

int probe_msg_send(int fd, const struct probe_msg *msg)
{
	sighandler_t before = signal(SIGPIPE, SIG_IGN);
	ssize_t sent = write(fd, msg, sizeof(*msg));

	signal(SIGPIPE, before);
	return sent == sizeof(*msg) ? 0 : -EPIPE;
}

int probe_msg_receive(int fd, struct probe_msg *msg, int timeout_ms)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	for (size_t have = 0; have < sizeof(*msg);) {
		ssize_t got;

		if (!poll(&input, 1, timeout_ms))
			return -ETIMEDOUT;
		got = read(fd, (char *)msg + have, sizeof(*msg) - have);
		if (got <= 0)
			return have ? -EPROTO : -EPIPE;
		have += got;
		if (have >= sizeof(msg->magic) && msg->magic != PROBE_MAGIC)
			return -EPROTO;
	}
	return 0;
}

static _Noreturn void run_command(char **command)
{
	size_t count = 0;
	char **words;

	while (command[count])
		count++;
	words = calloc(count + 3, sizeof(*words));
	if (words) {
		memcpy(words, command, count * sizeof(*words));
		words[count] = (char *)"doctor";
		words[count + 1] = (char *)"--serve";
		execvp(*words, words);
	}
	complain("cannot run %s: %s", *command, strerror(errno));
	_exit(127);
}

/* A worker sees the end of its requests only if nobody else holds its pipe. */
static _Noreturn void run_worker(struct worker workers[PAIR], char **command, int input, int output)
{
	for (int i = 0; i < PAIR; i++) {
		if (workers[i].pid) {
			close(workers[i].requests);
			close(workers[i].replies);
		}
	}
	dup2(input, STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	close(input);
	close(output);
	if (command)
		run_command(command);
	exit(probe_serve());
}

/* Keeps a pipe from taking the number of a standard stream that is closed. */
static void fill_standard_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			return;
}

static int start_worker(struct worker workers[PAIR], struct worker *worker)
{
	int requests[2] = { -1, -1 }, replies[2] = { -1, -1 }, err;

	fill_standard_streams();
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);
	worker->pid = pipe(requests) || pipe(replies) ? -1 : fork();
	worker->requests = requests[1];
	worker->replies = replies[0];
	err = worker->pid < 0 ? -errno : 0;
	if (!worker->pid) {
		worker->pid = getpid();
		run_worker(workers, worker->command, requests[0], replies[1]);
	}
	close(requests[0]);
	close(replies[1]);
	if (err) {
		close(requests[1]);
		close(replies[0]);
		worker->pid = 0;
	}
	return err;
}

/* Returns its wait status. */
static int stop_worker(struct worker *worker, int timeout_ms)
{
	int status = 0;

	close(worker->requests);
	close(worker->replies);
	while (!waitpid(worker->pid, &status, WNOHANG)) {
		if (!timeout_ms--)
			kill(worker->pid, SIGKILL);
		usleep(1000);
	}
	worker->pid = 0;
	return status;
}

void probe_end(struct worker workers[PAIR])
{
	for (int i = 0; i < PAIR; i++)
		if (workers[i].pid)
			stop_worker(&workers[i], EXIT_TIMEOUT_MS);
}

static int record_worker_loss(struct worker *worker, struct trial *trial, int err)
{
	int status = stop_worker(worker, err == -EPIPE ? EXIT_TIMEOUT_MS : 0);
	char *text = trial->outcome.text;

	/* A command such as a shell passes a signal on as its status. */
	if (err == -EPIPE && (WIFSIGNALED(status) || WEXITSTATUS(status) == 128 + SIGSYS))
		trial->signal = WIFSIGNALED(status) ? WTERMSIG(status) : SIGSYS;
	if (err == -ETIMEDOUT)
		snprintf(text, REASON_MAX, "a process did not answer in time");
	else if (err == -EPROTO)
		snprintf(text, REASON_MAX, "a process did not answer as this memtug does");
	else if (trial->signal)
		snprintf(text, REASON_MAX, "a process was killed by signal %d (%s)", trial->signal,
			 strsignal(trial->signal));
	else
		snprintf(text, REASON_MAX, "a process exited with status %d", WEXITSTATUS(status));
	trial->outcome.error = -ECHILD;
	return -ECHILD;
}

/* The worker may be some other container's, and its words go to a terminal. */
static void make_printable(struct outcome *outcome)
{
	copy_printable(outcome->paths, sizeof(outcome->paths), outcome->paths);
	copy_printable(outcome->text, REASON_MAX, outcome->text);
	for (int path = 0; path < PATHS; path++)
		copy_printable(outcome->obstacle[path], REASON_MAX, outcome->obstacle[path]);
}

/* The reply takes the request's place, and so carries an address or a key to the next step. */
static int request_step(struct worker workers[PAIR], struct trial *trial, unsigned int side,
			enum step step, struct probe_msg *msg)
{
	struct worker *worker = &workers[side];
	int err;

	trial->step = step;
	trial->side = side;
	msg->step = step;
	err = probe_msg_send(worker->requests, msg);
	if (!err)
		err = probe_msg_receive(worker->replies, msg, 2 * PROBE_TIMEOUT_MS);
	if (err)
		return record_worker_loss(worker, trial, err);
	make_printable(&msg->outcome);
	trial->outcome = msg->outcome;
	return msg->outcome.error;
}

static int open_side(struct worker workers[PAIR], struct trial *trial, unsigned int side,
		     struct probe_msg *msg)
{
	struct worker *worker = &workers[side];
	int err = 0;

	if (!worker->pid) {
		trial->step = STEP_START;
		trial->side = side;
		err = start_worker(workers, worker);
		trial->outcome.error = err;
		if (err) {
			snprintf(trial->outcome.text, REASON_MAX, "cannot start a process: %s",
				 strerror(-err));
			return err;
		}
		err = request_step(workers, trial, side, STEP_START, msg);
		if (!err)
			worker->facts = msg->facts;
	}
	msg->warns = trial->warns && (!side || worker->command);
	if (!err)
		err = request_step(workers, trial, side, STEP_OPEN, msg);
	if (err)
		return err;
	memcpy(worker->directory, msg->outcome.directory, sizeof(worker->directory));
	if (!trial->path)
		strcpy(worker->paths, msg->outcome.paths);
	return 0;
}

int probe_try(struct worker workers[PAIR], struct trial *trial)
{
	struct probe_msg msg = { PROBE_MAGIC, .memory = trial->memory, .access = trial->access,
				 .background = trial->background, .size = trial->size };
	unsigned int origin = trial->origin, owner = !origin;
	int err;

	trial->outcome = (struct outcome){ 0 };
	trial->signal = 0;
	if (trial->path)
		snprintf(msg.settings[0], sizeof(*msg.settings), "paths=%s", trial->path);
	if (trial->setting)
		snprintf(msg.settings[1], sizeof(*msg.settings), "%s", trial->setting);
	err = open_side(workers, trial, origin, &msg);
	if (!err)
		err = open_side(workers, trial, owner, &msg);
	if (!err)
		err = request_step(workers, trial, origin, STEP_CONNECT, &msg);
	if (!err && trial->size)
		err = request_step(workers, trial, owner, STEP_REGISTER, &msg);
	if (!err && trial->access)
		err = request_step(workers, trial, origin, STEP_TRANSFER, &msg);
	if (!err && (trial->access & MEMTUG_ACCESS_WRITE))
		err = request_step(workers, trial, owner, STEP_CHECK, &msg);
	return err;
}
