// SPDX-License-Identifier: GPL-2.0
/* The ways in which a child's endpoint can come to its end. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "fate.h"

/* The same program, told to list its tests to a full pipe that nobody reads, waits for ever. */
static void exec_and_linger(void)
{
	static const char block[4096];
	int fds[2];

	SYS(pipe2(fds, O_NONBLOCK));
	while (write(fds[1], block, sizeof(block)) > 0)
		continue;
	SYS(fcntl(fds[1], F_SETFL, 0));
	SYS(dup2(fds[1], STDERR_FILENO));
	SYS(execl("/proc/self/exe", "linger", "-l", NULL));
}

/* The leak checker runs at exit(), and does not look in shared memory. */
static struct memtug_endpoint *volatile left_open;

static void meet_fate(struct node *node, void *arg)
{
	enum fate fate = *(enum fate *)arg;

	tick_for(10);
	left_open = node->endpoint;
	if (fate == FATE_CLOSE)
		node_close(node);
	else if (fate == FATE_EXIT)
		exit(EXIT_SUCCESS);
	else if (fate == FATE_KILLED)
		raise(SIGKILL);
	else
		exec_and_linger();
}

void node_doom(struct node *node, enum fate fate)
{
	enum fate *arg = shared(sizeof(*arg));

	*arg = fate;
	node->doomed = true;
	node_post(node, meet_fate, arg);
}
