// SPDX-License-Identifier: BSD-2-Clause
/* One of the two processes of a trial. Between requests it makes progress, for the other's sake. */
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
#define REGISTERED 1
#define WRITTEN 2

/* A socket, and those that the handshake passes. */
#define DESCRIPTORS_TO_CONNECT 4

struct state {
	struct memtug_endpoint *endpoint;
	struct memtug_peer *peer;
	unsigned char *data; /* the owner's region */
	void *allocated; /* by malloc */
};

static int fail_step(struct probe_msg *msg, int err, const char *text)
{
	snprintf(msg->outcome.text, REASON_MAX, "%s", text);
	return err;
}

static void release_state(struct state *state)
{
	memtug_endpoint_close(state->endpoint);
	free(state->allocated);
	*state = (struct state){ 0 };
}

static int gather_facts(struct state *state, struct probe_msg *msg)
{
	facts_gather(&msg->facts);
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

static void describe_endpoint(struct memtug_endpoint *endpoint, struct outcome *outcome)
{
	struct stat status = { 0 };

	snprintf(outcome->paths, sizeof(outcome->paths), "%s", setting_value(endpoint, "paths"));
	stat(setting_value(endpoint, "socket_dir"), &status);
	outcome->directory[0] = status.st_dev;
	outcome->directory[1] = status.st_ino;
}

static int reopen_endpoint(struct state *state, struct probe_msg *msg)
{
	/* The trial is of the paths between ranks on this node, so nothing may lead it to a network. */
	const char *settings[ARRAY_SIZE(msg->settings) + 4] = { "conduits=", "node=",
								"trust=user" };
	struct memtug_options options = {
		.size = sizeof(options),
		.settings = settings,
		.log = msg->warns ? log_until_open : ignore_log,
		.log_arg = state,
	};
	int err, count = 3;

	release_state(state);
	for (size_t i = 0; i < ARRAY_SIZE(msg->settings); i++) {
		msg->settings[i][sizeof(*msg->settings) - 1] = '\0';
		if (*msg->settings[i])
			settings[count++] = msg->settings[i];
	}
	err = memtug_endpoint_open(&options, &state->endpoint);
	if (err)
		return err;
	if (!has_descriptors_to_connect())
		return fail_step(msg, -EMFILE, "an endpoint leaves too few descriptors to connect");
	describe_endpoint(state->endpoint, &msg->outcome);
	return memtug_endpoint_address(state->endpoint, msg->blob, sizeof(msg->blob));
}

static int connect_to_owner(struct state *state, struct probe_msg *msg)
{
	int err = memtug_peer_add(state->endpoint, msg->blob, sizeof(msg->blob), &state->peer);

	return err ? err : memtug_peer_connect(state->peer, PROBE_TIMEOUT_MS);
}

static int64_t pinned_bytes(void)
{
	char status[4096];

	read_text(status, sizeof(status), "/proc/self/status");
	return text_field(status, "VmPin:") ? (int64_t)text_number(status, "VmPin:") * 1024 : -1;
}

static int allocate_region(struct state *state, struct probe_msg *msg)
{
	void *data = NULL;
	int err = 0;

	if (msg->memory == MEMORY_SHARED) {
		err = memtug_memory_alloc(state->endpoint, msg->size, NULL, &data);
	} else {
		data = state->allocated = malloc(msg->size);
		if (!data)
			return fail_step(msg, -ENOMEM, "no memory for the region");
	}
	state->data = data;
	return err;
}

static int register_region(struct state *state, struct probe_msg *msg)
{
	struct memtug_region *region;
	int err = allocate_region(state, msg);

	if (err)
		return err;
	if (msg->access)
		pattern_write(state->data, msg->size, REGISTERED);
	err = memtug_region_register(state->endpoint, state->data, msg->size,
				     MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE, &region);
	msg->outcome.pinned = pinned_bytes();
	return err ? err : memtug_region_key(region, msg->blob, sizeof(msg->blob));
}

static int verify_pattern(struct probe_msg *msg, const unsigned char *data, uint64_t number)
{
	return pattern_holds(data, msg->size, number) ?
		       0 :
		       fail_step(msg, -EILSEQ, "the data arrived wrong");
}

/* By nature, or by the order in the paths setting. */
static bool is_better(int path, int than, const char *order)
{
	const char *place = strstr(order, memtug_path_name(path));
	const char *other = strstr(order, memtug_path_name(than));

	return path < than || (place && other && place < other);
}

static int record_path(struct state *state, struct memtug_remote *remote, unsigned int access,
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

static int get_or_put(struct state *state, struct probe_msg *msg, struct memtug_remote *remote,
		      unsigned int access, const struct memtug_op *op)
{
	unsigned char *data = state->allocated;
	bool get = access == MEMTUG_ACCESS_READ;
	int err;

	pattern_write(data, msg->size, WRITTEN);
	err = get ? memtug_get(remote, 0, data, msg->size, op, NULL) :
		    memtug_put(remote, 0, data, msg->size, op, NULL);
	if (!err)
		err = memtug_peer_flush(state->peer, PROBE_TIMEOUT_MS);
	if (!err && get)
		err = verify_pattern(msg, data, REGISTERED);
	return err ? err : record_path(state, remote, access, &msg->outcome);
}

static int run_transfers(struct state *state, struct probe_msg *msg)
{
	struct memtug_op op = { .size = sizeof(op),
				.flags = msg->background ? MEMTUG_OP_BACKGROUND : 0 };
	struct memtug_remote *remote;
	const char *obstacle;
	void *pointer;
	int err;

	state->allocated = calloc(1, msg->size);
	if (!state->allocated)
		return fail_step(msg, -ENOMEM, "no memory for a buffer");
	err = memtug_remote_open(state->peer, msg->blob, sizeof(msg->blob), &remote);
	if (err)
		return err;
	/* Another path stands in while a mapping is on its way, and is not the one to report. */
	while (!err && memtug_remote_pointer(remote, &pointer) == -EAGAIN)
		err = memtug_endpoint_wait(state->endpoint, PROBE_TIMEOUT_MS);
	if (!err && (msg->access & MEMTUG_ACCESS_READ))
		err = get_or_put(state, msg, remote, MEMTUG_ACCESS_READ, &op);
	if (err >= 0 && (msg->access & MEMTUG_ACCESS_WRITE))
		err = get_or_put(state, msg, remote, MEMTUG_ACCESS_WRITE, &op);
	obstacle = err >= 0 && op.flags ? memtug_endpoint_background_obstacle(state->endpoint) :
					  NULL;
	return obstacle ? fail_step(msg, -EOPNOTSUPP, obstacle) : err;
}

static int check_region(struct state *state, struct probe_msg *msg)
{
	return state->data ? verify_pattern(msg, state->data, WRITTEN) : -EINVAL;
}

static void handle_request(struct state *state, struct probe_msg *msg)
{
	static typeof(gather_facts) *const steps[] = {
		[STEP_START] = gather_facts,	   [STEP_OPEN] = reopen_endpoint,
		[STEP_CONNECT] = connect_to_owner, [STEP_REGISTER] = register_region,
		[STEP_TRANSFER] = run_transfers,   [STEP_CHECK] = check_region,
	};
	int err = msg->step < ARRAY_SIZE(steps) ? steps[msg->step](state, msg) : -EINVAL;

	msg->outcome.error = err < 0 ? err : 0;
	if (err < 0 && !*msg->outcome.text)
		fail_step(msg, err,
			  err == -ETIMEDOUT ? "the other process did not answer in time" :
					      memtug_last_error());
}

enum status probe_serve(void)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	struct state state = { 0 };
	struct probe_msg msg;
	int err;

	/* To be killed by a seccomp filter is an answer, and should leave no file. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(SIGCHLD, SIG_DFL);
	do {
		while (state.endpoint && !poll(&input, 1, 0))
			memtug_endpoint_wait(state.endpoint, 1);
		err = probe_msg_receive(STDIN_FILENO, &msg, -1);
		if (!err) {
			handle_request(&state, &msg);
			err = probe_msg_send(STDOUT_FILENO, &msg);
		}
	} while (!err);
	release_state(&state);
	if (err == -EPROTO)
		complain("the orders do not come from this version of memtug doctor");
	return err == -EPROTO ? STATUS_FAILED : STATUS_OK;
}
