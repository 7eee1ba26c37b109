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

#define FAREWELL_MS 5000

int note_send(int fd, const struct note *note)
{
	sighandler_t before = signal(SIGPIPE, SIG_IGN);
	ssize_t sent = write(fd, note, sizeof(*note));

	signal(SIGPIPE, before);
	return sent == sizeof(*note) ? 0 : -EPIPE;
}

int note_receive(int fd, struct note *note, int timeout_ms)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	for (size_t have = 0; have < sizeof(*note);) {
		ssize_t got;

		if (!poll(&input, 1, timeout_ms))
			return -ETIMEDOUT;
		got = read(fd, (char *)note + have, sizeof(*note) - have);
		if (got <= 0)
			return have ? -EPROTO : -EPIPE;
		have += got;
		if (have >= sizeof(note->mark) && note->mark != NOTE_MARK)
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

/* A worker sees the end of its orders only if nobody else holds its pipe. */
static _Noreturn void be_worker(struct worker workers[PAIR], char **command, int input, int output)
{
	for (int i = 0; i < PAIR; i++) {
		if (workers[i].pid) {
			close(workers[i].orders);
			close(workers[i].answers);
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

static int start(struct worker workers[PAIR], struct worker *worker)
{
	int orders[2] = { -1, -1 }, answers[2] = { -1, -1 }, err;

	fill_standard_streams();
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);
	worker->pid = pipe(orders) || pipe(answers) ? -1 : fork();
	worker->orders = orders[1];
	worker->answers = answers[0];
	err = worker->pid < 0 ? -errno : 0;
	if (!worker->pid) {
		worker->pid = getpid();
		be_worker(workers, worker->command, orders[0], answers[1]);
	}
	close(orders[0]);
	close(answers[1]);
	if (err) {
		close(orders[1]);
		close(answers[0]);
		worker->pid = 0;
	}
	return err;
}

/* Returns its wait status. */
static int stop(struct worker *worker, int patience_ms)
{
	int status = 0;

	close(worker->orders);
	close(worker->answers);
	while (!waitpid(worker->pid, &status, WNOHANG)) {
		if (!patience_ms--)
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
			stop(&workers[i], FAREWELL_MS);
}

static int mourn(struct worker *worker, struct trial *trial, int err)
{
	int status = stop(worker, err == -EPIPE ? FAREWELL_MS : 0);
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

/* The answer takes the order's place, and so carries an address or a key to the next step. */
static int order(struct worker workers[PAIR], struct trial *trial, unsigned int side,
		 enum step step, struct note *note)
{
	struct worker *worker = &workers[side];
	int err;

	trial->step = step;
	trial->side = side;
	note->step = step;
	err = note_send(worker->orders, note);
	if (!err)
		err = note_receive(worker->answers, note, 2 * PROBE_PATIENCE_MS);
	if (err)
		return mourn(worker, trial, err);
	make_printable(&note->outcome);
	trial->outcome = note->outcome;
	return note->outcome.error;
}

static int open_side(struct worker workers[PAIR], struct trial *trial, unsigned int side,
		     struct note *note)
{
	struct worker *worker = &workers[side];
	int err = 0;

	if (!worker->pid) {
		trial->step = STEP_START;
		trial->side = side;
		err = start(workers, worker);
		trial->outcome.error = err;
		if (err) {
			snprintf(trial->outcome.text, REASON_MAX, "cannot start a process: %s",
				 strerror(-err));
			return err;
		}
		err = order(workers, trial, side, STEP_START, note);
		if (!err)
			worker->facts = note->facts;
	}
	note->warns = trial->warns && (!side || worker->command);
	if (!err)
		err = order(workers, trial, side, STEP_OPEN, note);
	if (err)
		return err;
	memcpy(worker->directory, note->outcome.directory, sizeof(worker->directory));
	if (!trial->path)
		strcpy(worker->paths, note->outcome.paths);
	return 0;
}

int probe_try(struct worker workers[PAIR], struct trial *trial)
{
	struct note note = { NOTE_MARK, .memory = trial->memory, .access = trial->access,
			     .background = trial->background, .size = trial->size };
	unsigned int origin = trial->origin, owner = !origin;
	int err;

	trial->outcome = (struct outcome){ 0 };
	trial->signal = 0;
	if (trial->path)
		snprintf(note.settings[0], sizeof(*note.settings), "paths=%s", trial->path);
	if (trial->setting)
		snprintf(note.settings[1], sizeof(*note.settings), "%s", trial->setting);
	err = open_side(workers, trial, origin, &note);
	if (!err)
		err = open_side(workers, trial, owner, &note);
	if (!err)
		err = order(workers, trial, origin, STEP_CONNECT, &note);
	if (!err && trial->size)
		err = order(workers, trial, owner, STEP_OFFER, &note);
	if (!err && trial->access)
		err = order(workers, trial, origin, STEP_MOVE, &note);
	if (!err && (trial->access & MEMTUG_ACCESS_WRITE))
		err = order(workers, trial, owner, STEP_CHECK, &note);
	return err;
}
