// SPDX-License-Identifier: GPL-2.0
/* The ways in which a child's endpoint can come to its end. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "end_mode.h"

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

static void end_node(struct node *node, void *arg)
{
	enum end_mode end_mode = *(enum end_mode *)arg;

	tick_for(10);
	left_open = node->endpoint;
	if (end_mode == END_BY_CLOSE)
		node_close(node);
	else if (end_mode == END_BY_EXIT)
		exit(EXIT_SUCCESS);
	else if (end_mode == END_BY_SIGKILL)
		raise(SIGKILL);
	else
		exec_and_linger();
}

void node_end_soon(struct node *node, enum end_mode end_mode)
{
	enum end_mode *arg = shared(sizeof(*arg));

	*arg = end_mode;
	node->may_die = true;
	node_post(node, end_node, arg);
}
