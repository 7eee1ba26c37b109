// SPDX-License-Identifier: BSD-2-Clause
/*
 * The reaper: ends the job if the parent and the supervisor are both killed.
 *
 * It waits as a shell, in a session of its own, so that killing memtug by name or by process group
 * misses it. Its input is the lifeline. If that ends with no line, it becomes memtug again. By then
 * the job's processes are orphans, so it knows them by what they inherited: the job's id in the
 * environment, or the lifeline.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "run.h"

#define JOB_VARIABLE "MEMTUG_RUN_REAP"
#define SETTLE_US 100000

static _Noreturn void become_reaper(const struct run *run)
{
	int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
	char program[PATH_MAX] = "", job[64];

	snprintf(job, sizeof(job), "%d:%s", run->lifeline[0], run->job);
	/* The path is not an argument, where a search of command lines would find it. */
	if (setsid() >= 0 && readlink("/proc/self/exe", program, sizeof(program) - 1) > 0 &&
	    !setenv("MEMTUG_RUN_PROGRAM", program, 1) && !setenv(JOB_VARIABLE, job, 1) &&
	    dup2(run->lifeline[0], STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
	    dup2(null, STDERR_FILENO) >= 0)
		execl("/bin/sh", "sh", "-c", "read -r line || exec \"$MEMTUG_RUN_PROGRAM\" run",
		      NULL);
	_exit(RUN_FAILED);
}

pid_t reaper_start(const struct run *run)
{
	pid_t pid = fork();

	if (pid < 0)
		run_die("fork");
	if (!pid)
		become_reaper(run);
	return pid;
}

static bool has_job_id(pid_t pid, const char *job)
{
	static const char name[] = "MEMTUG_JOB=";
	char path[64], *entry = NULL;
	bool found = false;
	size_t size = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/environ", pid);
	file = fopen(path, "re");
	if (!file)
		return false;
	while (!found && getdelim(&entry, &size, '\0', file) > 0)
		found = !strncmp(entry, name, strlen(name)) && !strcmp(entry + strlen(name), job);
	free(entry);
	fclose(file);
	return found;
}

/* Compares the links, since a stat() of some stranger's file could hang. */
static bool has_lifeline(pid_t pid, int fd)
{
	char path[64], ours[64] = "", theirs[64] = "";

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	return readlink(path, theirs, sizeof(theirs) - 1) > 0 &&
	       readlink("/proc/self/fd/0", ours, sizeof(ours) - 1) > 0 &&
	       !strncmp(ours, "pipe:", strlen("pipe:")) && !strcmp(ours, theirs);
}

/* Returns whether it found a process. */
static bool kill_job(const char *job, int lifeline)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;
	bool found = false;

	if (!processes)
		return false;
	while ((entry = readdir(processes))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && pid != getpid() &&
		    (has_job_id(pid, job) || has_lifeline(pid, lifeline)))
			found |= !kill(pid, SIGKILL);
	}
	closedir(processes);
	return found;
}

bool reaper_main(void)
{
	char *job = getenv(JOB_VARIABLE);
	int lifeline = job ? (int)strtol(job, &job, 10) : 0;

	if (lifeline <= STDERR_FILENO || *job++ != ':' || strlen(job) != JOB_ID_LENGTH)
		return false;
	while (kill_job(job, lifeline))
		usleep(SETTLE_US / 10);
	/* A dying process drops out of sight a moment before its sockets close. */
	usleep(SETTLE_US);
	remove_stale_sockets();
	return true;
}
