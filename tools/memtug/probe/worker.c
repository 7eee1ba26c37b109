// SPDX-License-Identifier: BSD-2-Clause
/* One of the two processes of a trial. Between orders it makes progress, to serve the other. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/pattern.h"
#include "probe.h"
#include "procfs.h"

/* Numbers of patterns. */
#define OFFERED 1
#define WRITTEN 2

/* A socket, and what a hello brings. */
#define DESCRIPTORS_TO_CONNECT 4

struct state {
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer;
	unsigned char *data; /* the owner's region */
	void *allocated; /* by malloc */
};

static int refuse(struct note *note, int err, const char *text)
{
	snprintf(note->outcome.text, REASON_MAX, "%s", text);
	return err;
}

static void release(struct state *state)
{
	memtug_endpoint_close(state->endpoint);
	free(state->allocated);
	*state = (struct state){ 0 };
}

static int gather(struct state *state, struct note *note)
{
	facts_gather(&note->facts);
	return 0;
}

/* A listener that has too few keeps its caller waiting, and says nothing. */
static bool has_descriptors_to_connect(void)
{
	int spare[DESCRIPTORS_TO_CONNECT], count = 0;

	for (; count < DESCRIPTORS_TO_CONNECT; count++) {
		spare[count] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
		if (spare[count] < 0)
			break;
	}
	for (int i = 0; i < count; i++)
		close(spare[i]);
	return count == DESCRIPTORS_TO_CONNECT;
}

/* Later messages are about failures that the trial reports itself. */
static void log_until_open(enum memtug_log_level level, const char *text, void *state)
{
	if (!((struct state *)state)->endpoint)
		print_log(level, text, NULL);
}

static void describe(struct memtug_endpoint *endpoint, struct outcome *outcome)
{
	struct stat status = { 0 };

	snprintf(outcome->paths, sizeof(outcome->paths), "%s", setting_value(endpoint, "paths"));
	stat(setting_value(endpoint, "socket_dir"), &status);
	outcome->directory[0] = status.st_dev;
	outcome->directory[1] = status.st_ino;
}

static int open_anew(struct state *state, struct note *note)
{
	/* The trial is of this node's paths, so nothing may lead it to a network. */
	const char *settings[ARRAY_SIZE(note->settings) + 3] = { "conduits=", "node=" };
	struct memtug_options options = {
		.size = sizeof(options),
		.settings = settings,
		.log = note->warns ? log_until_open : NULL,
		.log_arg = state,
	};
	int err, count = 2;

	release(state);
	for (size_t i = 0; i < ARRAY_SIZE(note->settings); i++) {
		note->settings[i][sizeof(*note->settings) - 1] = '\0';
		if (*note->settings[i])
			settings[count++] = note->settings[i];
	}
	err = memtug_endpoint_open(&options, &state->endpoint);
	if (err)
		return err;
	if (!has_descriptors_to_connect())
		return refuse(note, -EMFILE, "an endpoint leaves too few descriptors to connect");
	describe(state->endpoint, &note->outcome);
	return memtug_endpoint_address(state->endpoint, note->blob, sizeof(note->blob));
}

static int connect_to_owner(struct state *state, struct note *note)
{
	int err = memtug_peer_add(state->endpoint, note->blob, sizeof(note->blob), &state->peer);

	return err ? err : memtug_peer_connect(state->peer, PROBE_PATIENCE_MS);
}

static int64_t pinned_bytes(void)
{
	char status[4096];

	read_text(status, sizeof(status), "/proc/self/status");
	return text_field(status, "VmPin:") ? (int64_t)text_number(status, "VmPin:") * 1024 : -1;
}

static int allocate(struct state *state, struct note *note)
{
	void *data = NULL;
	int err = 0;

	if (note->memory == MEMORY_SHARED) {
		err = memtug_memory_alloc(state->endpoint, note->size, NULL, &data);
	} else {
		data = state->allocated = malloc(note->size);
		if (!data)
			return refuse(note, -ENOMEM, "no memory for the region");
	}
	state->data = data;
	return err;
}

static int offer(struct state *state, struct note *note)
{
	struct memtug_region *region;
	int err = allocate(state, note);

	if (err)
		return err;
	if (note->access)
		pattern_write(state->data, note->size, OFFERED);
	err = memtug_region_register(state->endpoint, state->data, note->size,
				     MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region);
	note->outcome.pinned = pinned_bytes();
	return err ? err : memtug_region_key(region, note->blob, sizeof(note->blob));
}

static int verify(struct note *note, const unsigned char *data, uint64_t number)
{
	return pattern_holds(data, note->size, number) ?
		       0 :
		       refuse(note, -EILSEQ, "the data arrived wrong");
}

/* By nature, or by the order in the paths setting. */
static bool is_better(int path, int than, const char *order)
{
	const char *place = strstr(order, memtug_path_name(path));
	const char *other = strstr(order, memtug_path_name(than));

	return path < than || (place && other && place < other);
}

static int note_path(struct state *state, struct memtug_remote *remote, unsigned int access,
		     struct outcome *outcome)
{
	const char *obstacle;

	outcome->path = memtug_remote_path(remote, access);
	for (int path = 0; outcome->path >= 0 && path < PATHS; path++) {
		if (!is_better(path, outcome->path, setting_value(state->endpoint, "paths")))
			continue;
		obstacle = memtug_remote_obstacle(remote, access, path);
		snprintf(outcome->obstacle[path], REASON_MAX, "%s", obstacle ? obstacle : "");
	}
	return outcome->path;
}

static int transfer(struct state *state, struct note *note, struct memtug_remote *remote,
		    unsigned int access, const struct memtug_op *op)
{
	unsigned char *data = state->allocated;
	bool get = access == MEMTUG_ACCESS_READ;
	int err;

	pattern_write(data, note->size, WRITTEN);
	err = get ? memtug_get(remote, 0, data, note->size, op, NULL) :
		    memtug_put(remote, 0, data, note->size, op, NULL);
	if (!err)
		err = memtug_peer_flush(state->peer, PROBE_PATIENCE_MS);
	if (!err && get)
		err = verify(note, data, OFFERED);
	return err ? err : note_path(state, remote, access, &note->outcome);
}

static int move(struct state *state, struct note *note)
{
	struct memtug_op op = { .size = sizeof(op),
				.flags = note->background ? MEMTUG_OP_BACKGROUND : 0 };
	struct memtug_remote *remote;
	const char *obstacle;
	void *pointer;
	int err;

	state->allocated = calloc(1, note->size);
	if (!state->allocated)
		return refuse(note, -ENOMEM, "no memory for a buffer");
	err = memtug_remote_open(state->peer, note->blob, sizeof(note->blob), &remote);
	if (err)
		return err;
	/* Another path stands in while a mapping is on its way, and is not the one to report. */
	while (!err && memtug_remote_pointer(remote, &pointer) == -EAGAIN)
		err = memtug_endpoint_wait(state->endpoint, PROBE_PATIENCE_MS);
	if (!err && (note->access & MEMTUG_ACCESS_READ))
		err = transfer(state, note, remote, MEMTUG_ACCESS_READ, &op);
	if (err >= 0 && (note->access & MEMTUG_ACCESS_WRITE))
		err = transfer(state, note, remote, MEMTUG_ACCESS_WRITE, &op);
	obstacle = err >= 0 && op.flags ? memtug_endpoint_background_obstacle(state->endpoint) :
					  NULL;
	return obstacle ? refuse(note, -EOPNOTSUPP, obstacle) : err;
}

static int check(struct state *state, struct note *note)
{
	return state->data ? verify(note, state->data, WRITTEN) : -EINVAL;
}

static void obey(struct state *state, struct note *note)
{
	static typeof(gather) *const steps[] = {
		[STEP_START] = gather, [STEP_OPEN] = open_anew, [STEP_CONNECT] = connect_to_owner,
		[STEP_OFFER] = offer,  [STEP_MOVE] = move,	[STEP_CHECK] = check,
	};
	int err = note->step < ARRAY_SIZE(steps) ? steps[note->step](state, note) : -EINVAL;

	note->outcome.error = err < 0 ? err : 0;
	if (err < 0 && !*note->outcome.text)
		refuse(note, err,
		       err == -ETIMEDOUT ? "the other process did not answer in time" :
					   memtug_last_error());
}

enum status probe_serve(void)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	struct state state = { 0 };
	struct note note;
	int err;

	/* To be killed by a seccomp filter is an answer, and should leave no file. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(SIGCHLD, SIG_DFL);
	do {
		while (state.endpoint && !poll(&input, 1, 0))
			memtug_endpoint_wait(state.endpoint, 1);
		err = note_receive(STDIN_FILENO, &note, -1);
		if (!err) {
			obey(&state, &note);
			err = note_send(STDOUT_FILENO, &note);
		}
	} while (!err);
	release(&state);
	if (err == -EPROTO)
		complain("the orders do not come from this version of memtug doctor");
	return err == -EPROTO ? STATUS_FAILED : STATUS_OK;
}
