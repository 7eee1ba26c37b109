// SPDX-License-Identifier: BSD-2-Clause
/*
 * PR_SET_PTRACER admits one process and its descendants. A fork does not inherit it, so a launcher
 * cannot set it for a program that a wrapper script starts: the program has to.
 */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "mem/yama.h"
#include "util/procfs.h"

/* The variable outlives the launcher and crosses pid namespaces, so it may name a stranger. */
static pid_t find_launcher(void)
{
	const char *text = secure_getenv("MEMTUG_RUN_PID");
	long launcher = text ? strtol(text, NULL, 10) : 0;
	pid_t pid = launcher > 0 ? getppid() : 0;

	for (int i = 0; i < PROCFS_GENERATIONS_MAX && pid > 0; i++, pid = procfs_parent(pid))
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
