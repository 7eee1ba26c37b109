// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which process is the rank. A rank's children inherit its launcher's variables, and so does the
 * real rank from a wrapper script. The rank is the outermost of them that has this library.
 *
 * Two marks show it, both named after the job and the rank. A process that loads the library maps
 * an empty file, which its descendants find in /proc, so a rank need not have joined yet. While a
 * job is open its rank also binds an abstract socket, which even an orphan finds. A mark that
 * cannot be made is left out. Nothing here needs a lock.
 */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "job/join.h"
#include "util/fd.h"
#include "util/fork.h"
#include "util/procfs.h"

#define MARK_SIZE 48

static char
	loaded_as[MARK_SIZE]; /* the mark that this process, or one that it forked from, mapped */
static atomic_uint joined_in; /* the fork_generation() of the process that has joined */

static void mark_name(char *name, const struct launcher *launcher, uint64_t job_name)
{
	snprintf(name, MARK_SIZE, "job-%016" PRIx64 "-rank-%.8s.", job_name,
		 launcher_getenv(launcher->rank_var) ?: "");
}

static __attribute__((__constructor__)) void mark_on_load(void)
{
	const struct launcher *launcher = launcher_detect("auto");
	int saved = errno, fd;

	/* The memtug command has the library too, but as "memtug exec" it is only a wrapper. */
	if (launcher->bootstrap == BOOTSTRAP_SINGLETON ||
	    !strcmp(program_invocation_short_name, "memtug"))
		return;
	mark_name(loaded_as, launcher, launch_id_read(launcher).name);
	fd = memfd_create(loaded_as, MFD_CLOEXEC);
	if (fd >= 0 && mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		*loaded_as = '\0';
	if (fd >= 0)
		close(fd);
	errno = saved;
}

/* A process that set the variables itself, after it was loaded, did not inherit them. */
static pid_t find_marked_ancestor(const char *name)
{
	pid_t pid = strcmp(name, loaded_as) ? 0 : procfs_parent(PROCFS_SELF);

	for (int i = 0; i < PROCFS_GENERATIONS_MAX && pid > 0; i++, pid = procfs_parent(pid))
		if (procfs_contains(pid, "maps", '\n', name))
			return pid;
	return 0;
}

/* Returns a socket or -errno. It never listens, so nothing can connect to it. */
static int bind_mark(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int err, fd;

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "memtug.%u.%s", geteuid(),
		 name);
	fd_private_begin();
	fd = fd_private_end(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	if (fd < 0 ||
	    !bind(fd, (struct sockaddr *)&address,
		  offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1)))
		return fd;
	err = -errno;
	fd_close(&fd);
	return err;
}

int claim_check(const struct launcher *launcher, const struct launch_id *id, bool named)
{
	const char *rank = launcher_getenv(launcher->rank_var);
	char name[MARK_SIZE];
	pid_t ancestor;
	int fd;

	if (joined_in == fork_generation())
		return 0;
	mark_name(name, launcher, id->name);
	fd = bind_mark(name);
	if (fd == -EADDRINUSE)
		return fail(fd, "another process has joined as rank %s of this %s job; %s", rank,
			    launcher->name, "set MEMTUG_LAUNCHER=none to run as a job of one");
	fd_close(&fd);
	ancestor = named ? 0 : find_marked_ancestor(name);
	if (!ancestor)
		return 0;
	return fail(-EADDRINUSE,
		    "rank %s is process %d, which started this one; set MEMTUG_LAUNCHER=none to "
		    "run as a job of one, or MEMTUG_LAUNCHER=%s to join in its place",
		    rank, ancestor, launcher->name);
}

int claim_take(const struct launcher *launcher, const struct launch_id *id)
{
	char name[MARK_SIZE];

	joined_in = fork_generation();
	mark_name(name, launcher, id->name);
	return bind_mark(name);
}
