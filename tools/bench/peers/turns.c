// SPDX-License-Identifier: BSD-2-Clause
/* The FIFOs by which two jobs take turns. The driver removes their folder. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "turns.h"

static const char *folder;
static bool goes_first;

bool turns_parse(int *argc, char ***argv)
{
	char **words = *argv;

	if (*argc < 4 || strcmp(words[1], "--turns"))
		return false;
	folder = words[2];
	goes_first = !strcmp(words[3], "first");
	words[3] = words[0];
	*argv += 3;
	*argc -= 3;
	return true;
}

/* This waits for the twin, so neither job measures while the other is starting. */
static int open_fifo(const char *name, unsigned int rank, bool write)
{
	char path[PATH_MAX];
	int fd = -1;

	snprintf(path, sizeof(path), "%s/%s-%u", folder, name, rank);
	if (!mkfifo(path, 0600) || errno == EEXIST)
		fd = open(path, (write ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

void turns_take(unsigned int rank)
{
	static int to_second = -1, to_first;
	char byte = 0;

	if (!folder)
		return;
	if (to_second < 0) {
		signal(SIGPIPE, SIG_IGN);
		to_second = open_fifo("to-second", rank, goes_first);
		to_first = open_fifo("to-first", rank, !goes_first);
		if (goes_first)
			return;
	} else if (write(goes_first ? to_second : to_first, &byte, 1) != 1) {
		return;
	}
	while (read(goes_first ? to_first : to_second, &byte, 1) < 0 && errno == EINTR)
		;
}
