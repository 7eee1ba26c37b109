// SPDX-License-Identifier: BSD-2-Clause
/* Naming the job from its launcher's variables, and binding and finding the ranks' sockets. */
#include "mpi/pmpi/presence.h"

#include <errno.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/stdfd.h"
#include "util/util.h"

/* How many ranks, from 0, have their answer kept. */
#define KNOWN_RANKS 4096

static int own_socket = -1;
static uint64_t job_hash = UINT64_C(0xcbf29ce484222325);

/* FNV-1a. */
static void hash_add(const void *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		job_hash = (job_hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
}

/* Returns whether it is set. */
static bool hash_variable(const char *name)
{
	const char *value = getenv(name) ?: "";

	hash_add(value, strlen(value) + 1);
	return *value;
}

/* Hydra names the job only within its protocol, but starts a proxy for each job on each node. */
static bool hash_pmi_server(void)
{
	const char *fd = getenv("PMI_FD");
	socklen_t size = sizeof(struct ucred);
	struct ucred server;
	struct stat pids;

	if (!fd || getsockopt((int)strtol(fd, NULL, 10), SOL_SOCKET, SO_PEERCRED, &server, &size) ||
	    server.pid <= 0 || stat("/proc/self/ns/pid", &pids))
		return false;
	hash_add(&server.pid, sizeof(server.pid));
	hash_add(&pids.st_ino, sizeof(pids.st_ino));
	return true;
}

/* Returns this process's rank as its launcher gives it, or null if no launcher names the job. */
static const char *identify_job(void)
{
#ifdef MPICH
	if (getenv("PMI_RANK") && hash_pmi_server())
		return getenv("PMI_RANK");
	if (getenv("PMI_PORT"))
		return NULL;
#else
	(void)hash_pmi_server;
#endif
	/* Two launchers may give one namespace, but not one server. */
	hash_variable("PMIX_SERVER_URI2");
	hash_variable("PMIX_SERVER_TMPDIR");
	return hash_variable("PMIX_NAMESPACE") ? getenv("PMIX_RANK") : NULL;
}

static socklen_t address_of(struct sockaddr_un *address, long rank)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			"memtug-mpi-%u-%016jx-%ld", getuid(), (uintmax_t)job_hash, rank);
}

const char *presence_announce(void)
{
	const char *rank = identify_job();
	struct sockaddr_un address;

	/* Hydra's proxy also serves the parents, who would be mistaken for this job's ranks. */
	if (getenv("PMI_SPAWNED"))
		return "the process was spawned";
	if (!rank)
		return "no launcher that memtug knows has started the program";
	own_socket = fd_above_stdio(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	if (own_socket < 0)
		return "it cannot make a socket";
	if (!bind(own_socket, (struct sockaddr *)&address,
		  address_of(&address, strtol(rank, NULL, 10))))
		return NULL;
	close(own_socket);
	return "another process claims the same rank";
}

/* This needs no new descriptor, which one rank might lack. */
bool presence_of(int world_rank)
{
	static atomic_bool known[KNOWN_RANKS];
	struct sockaddr_un address;

	if (world_rank < KNOWN_RANKS && known[world_rank])
		return true;
	/* A socket that is itself connected to another refuses with EPERM. */
	if (connect(own_socket, (struct sockaddr *)&address, address_of(&address, world_rank)) &&
	    errno != EPERM)
		return false;
	if (world_rank < KNOWN_RANKS)
		known[world_rank] = true;
	return true;
}
