// SPDX-License-Identifier: BSD-2-Clause
/*
 * PR_SET_PTRACER admits one process and its descendants. A fork does not inherit it, so a launcher
 * cannot set it for a program that a wrapper script starts: the program has to.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "mem/yama.h"

#define GENERATIONS_MAX 64

/* 0 if it has none in sight. */
static pid_t parent_of(pid_t pid)
{
	char text[256], *name_end;
	FILE *file;

	snprintf(text, sizeof(text), "/proc/%d/stat", pid);
	file = fopen(text, "re");
	if (!file)
		return 0;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	/* "PID (NAME) S PARENT", where the name may hold anything. */
	name_end = strrchr(text, ')');
	return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

/* The variable outlives the launcher and crosses pid namespaces, so it may name a stranger. */
static pid_t find_launcher(void)
{
	const char *text = secure_getenv("MEMTUG_RUN_PID");
	long launcher = text ? strtol(text, NULL, 10) : 0;
	pid_t pid = launcher > 0 ? getppid() : 0;

	for (int i = 0; i < GENERATIONS_MAX && pid > 0; i++, pid = parent_of(pid))
		if (pid == launcher)
			return pid;
	return 0;
}

void yama_permit(const struct config *config)
{
	unsigned long ptracer = 0;

	if (config->ptracer == PTRACER_AUTO)
		ptracer = find_launcher();
	else if (config->ptracer == PTRACER_PARENT)
		ptracer = getppid();
	else if (config->ptracer == PTRACER_ANY)
		ptracer = PR_SET_PTRACER_ANY;
	/* A kernel without Yama says EINVAL, and needs nothing. */
	if (ptracer && prctl(PR_SET_PTRACER, ptracer, 0, 0, 0) && errno != EINVAL)
		log_print(&config->log, MEMTUG_LOG_WARNING, "ptracer: cannot permit it: %s",
			  error_name(-errno));
}
