// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds and ends what is left of a job.
 *
 * Only our own children are signalled, and their pids cannot be reused until we reap them. We adopt
 * orphans, so killing one generation hands us the next, whatever sessions it has made.
 */
#include <dirent.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "run.h"

static bool is_child(idtype_t type, pid_t pid)
{
	siginfo_t info;

	return !waitid(type, pid, &info, WEXITED | WNOHANG | WNOWAIT);
}

struct children children_list(void)
{
	DIR *processes = is_child(P_ALL, 0) ? opendir("/proc") : NULL;
	struct children children = { 0 };
	const struct dirent *entry;

	while (processes && (entry = readdir(processes))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		pid_t *longer;

		if (pid <= 0 || !is_child(P_PID, pid))
			continue;
		longer = reallocarray(children.pid, children.count + 1, sizeof(pid));
		if (!longer)
			break;
		children.pid = longer;
		children.pid[children.count++] = pid;
	}
	if (processes)
		closedir(processes);
	return children;
}

static bool children_contain(const struct children *children, pid_t pid)
{
	for (size_t i = 0; i < children->count; i++)
		if (children->pid[i] == pid)
			return true;
	return false;
}

size_t children_terminate(struct children *told)
{
	struct children children = children_list();

	for (size_t i = 0; i < children.count; i++)
		if (!children_contain(told, children.pid[i]) && !kill(children.pid[i], SIGTERM))
			kill(children.pid[i], SIGCONT);
	free(told->pid);
	*told = children;
	return children.count;
}

/* Returns how many it ended. A set-id child may be out of our reach. */
static size_t kill_children(const struct children *spared)
{
	struct children children = children_list();
	size_t killed = 0;

	for (size_t i = 0; i < children.count; i++)
		if (!children_contain(spared, children.pid[i]) && !kill(children.pid[i], SIGKILL))
			children.pid[killed++] = children.pid[i];
	for (size_t i = 0; i < killed; i++)
		waitpid(children.pid[i], NULL, 0);
	free(children.pid);
	return killed;
}

/* An endpoint that opens removes from socket_dir the sockets of processes that have died. */
void remove_stale_sockets(void)
{
	const struct memtug_options options = { .size = sizeof(options), .log = ignore_log };
	struct memtug_endpoint *endpoint;

	if (!memtug_endpoint_open(&options, &endpoint))
		memtug_endpoint_close(endpoint);
}

void children_kill_all(const struct children *spared)
{
	while (kill_children(spared))
		;
	remove_stale_sockets();
}
