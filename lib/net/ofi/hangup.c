// SPDX-License-Identifier: BSD-2-Clause
/*
 * A way round a fault in the TCP providers before libfabric 1.18. If an endpoint closes while the
 * data of a read is half in, they free the read twice and crash. They do end it properly when its
 * connection breaks. So break the connections first: they are the sockets under the queue's
 * descriptor.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/ofi/conduit.h"

#define FDINFO "/proc/thread-self/fdinfo"
#define SETS_MAX 16 /* epoll sets, nested */
#define POLLS_MAX 4096 /* a read whose request never went is not reported */

bool hangup_needed(const struct transport *transport)
{
	return libfabric_before(1, 18) && transport_uses(transport, "tcp+net");
}

/*
 * The sockets of the provider named net are all under one descriptor, whichever endpoint has them.
 */
bool hangup_possible(const struct transport *transport)
{
	return transport_uses(transport, "tcp") && !access(FDINFO, R_OK);
}

struct sets {
	int fd[SETS_MAX];
	unsigned int count;
};

/* A set can outlive a member's descriptor, whose number may then be another file's. */
static void hang_up_member(struct sets *sets, const char *line)
{
	int fd = (int)strtol(line + strlen("tfd:"), NULL, 10);
	const char *inode = strstr(line, "ino:");
	struct sockaddr_storage peer = { 0 };
	socklen_t size = sizeof(peer);
	struct stat status;

	if (!inode || fstat(fd, &status) ||
	    status.st_ino != strtoull(inode + strlen("ino:"), NULL, 16))
		return;
	if (!getpeername(fd, (struct sockaddr *)&peer, &size)) {
		if (peer.ss_family != AF_UNIX)
			shutdown(fd, SHUT_RDWR);
	} else if (errno == ENOTSOCK && sets->count < SETS_MAX) {
		sets->fd[sets->count++] = fd;
	}
}

static void hang_up_set(struct sets *sets, int fd)
{
	char line[256];
	FILE *file;

	snprintf(line, sizeof(line), FDINFO "/%d", fd);
	file = fopen(line, "re");
	if (!file)
		return;
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, "tfd:", 4))
			hang_up_member(sets, line);
	fclose(file);
}

static void discard_completion(struct ofi_conduit *conduit, const struct fi_cq_data_entry *entry,
			       int err)
{
	conduit->reads--;
}

void hangup_reads(struct ofi_conduit *conduit)
{
	struct sets sets = { { conduit->rdma.fd }, 1 };

	for (unsigned int i = 0; i < sets.count; i++)
		hang_up_set(&sets, sets.fd[i]);
	for (int i = 0; i < POLLS_MAX && conduit->reads; i++)
		port_poll(conduit, &conduit->rdma, discard_completion);
}
