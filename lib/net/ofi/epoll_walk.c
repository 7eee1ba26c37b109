// SPDX-License-Identifier: BSD-2-Clause
/* Finding the sockets under a provider's descriptor, which no call of libfabric's will name. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/ofi/conduit.h"

#define FDINFO "/proc/thread-self/fdinfo"
#define SETS_MAX 16 /* epoll sets, nested */

struct walk {
	int sets[SETS_MAX];
	unsigned int set_count;
	epoll_visit_fn visit;
	void *arg;
};

bool epoll_walk_possible(void)
{
	return !access(FDINFO, R_OK);
}

static uint64_t fdinfo_field(const char *line, const char *name, int base)
{
	const char *field = strstr(line, name);

	return field ? strtoull(field + strlen(name), NULL, base) : 0;
}

/* A set can outlive a member's descriptor, whose number may then be another file's. */
static void walk_member(struct walk *walk, int set, const char *line)
{
	const struct epoll_member member = {
		.set = set,
		.fd = (int)fdinfo_field(line, "tfd:", 10),
		.event.events = fdinfo_field(line, "events:", 16),
		.event.data.u64 = fdinfo_field(line, "data:", 16),
	};
	struct sockaddr_storage peer = { 0 };
	socklen_t size = sizeof(peer);
	struct stat status;

	if (fstat(member.fd, &status) || status.st_ino != fdinfo_field(line, "ino:", 16))
		return;
	if (!getpeername(member.fd, (struct sockaddr *)&peer, &size))
		walk->visit(&member, peer.ss_family, walk->arg);
	else if (errno == ENOTSOCK && walk->set_count < SETS_MAX)
		walk->sets[walk->set_count++] = member.fd;
}

static void walk_set(struct walk *walk, int set)
{
	char line[256];
	FILE *file;

	snprintf(line, sizeof(line), FDINFO "/%d", set);
	file = fopen(line, "re");
	if (!file)
		return;
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, "tfd:", 4))
			walk_member(walk, set, line);
	fclose(file);
}

void epoll_walk_sockets(int fd, epoll_visit_fn visit, void *arg)
{
	struct walk walk = { { fd }, 1, visit, arg };

	for (unsigned int i = 0; i < walk.set_count; i++)
		walk_set(&walk, walk.sets[i]);
}
