// SPDX-License-Identifier: BSD-2-Clause
/*
 * Preloads the profiling layer, which serves MPICH and any Open MPI that the components do not fit.
 * It goes behind the user's own libraries, so that a profiler among them still sees every call.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exec.h"

#define PART "profiling layer"
#define LIBRARY "memtug/libmemtug-preload.so"

/* The dynamic linker splits its list at the first two, and expands the third. */
#define UNSAFE_CHARACTERS " :$"

static char *preloaded;

const char *profiling_library(void)
{
	return preloaded;
}

void profiling_enable(const struct command *command)
{
	char *file = format_text("%s/" LIBRARY, command->libdir);

	if (access(file, R_OK)) {
		report_obstacle(PART, "%s is missing; it is built from an MPI's headers", file);
	} else if (strpbrk(file, UNSAFE_CHARACTERS)) {
		report_obstacle(PART, "LD_PRELOAD cannot take the '%c' in %s",
				*strpbrk(file, UNSAFE_CHARACTERS), file);
	} else {
		env_append("LD_PRELOAD", file, ":");
		/* A program built with AddressSanitizer refuses to start behind any other library. */
		env_prepend("ASAN_OPTIONS", "verify_asan_link_order=0", ":");
		preloaded = file;
		return;
	}
	free(file);
}
