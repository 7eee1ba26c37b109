// SPDX-License-Identifier: GPL-2.0
/* Child processes, and the channel to each: a socket pair that carries words and descriptors. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "device.h"
#include "env.h"

#define CHANNEL_VARIABLE "MEMTUG_TEST_EXEC_CHANNEL"
#define DEVICE_VARIABLE "MEMTUG_TEST_EXEC_DEVICE"

bool child_fork(struct child *child)
{
	pid_t parent = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		die("socketpair");
	child->pid = fork();
	if (child->pid < 0)
		die("fork");
	child->channel = ends[!child->pid];
	close(ends[!!child->pid]);
	if (child->pid)
		return false;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* A parent outside the child's pid namespace reads as 0. */
	if (getppid() && getppid() != parent)
		child_exit();
	return true;
}

void child_exit(void)
{
	_exit(0);
}

void child_send(const struct child *child, uint64_t word)
{
	if (TEMP_FAILURE_RETRY(send(child->channel, &word, sizeof(word), MSG_NOSIGNAL)) < 0)
		die("cannot send to the other process");
}

uint64_t child_receive(const struct child *child)
{
	uint64_t word;

	if (TEMP_FAILURE_RETRY(recv(child->channel, &word, sizeof(word), 0)) != sizeof(word))
		die("the other process has gone");
	return word;
}

uint64_t child_step(const struct child *child, uint64_t word)
{
	child_send(child, word);
	return child_receive(child);
}

struct fd_message {
	struct msghdr header;
	struct iovec iov;
	char byte;
	char control[CMSG_SPACE(sizeof(int))] __attribute__((aligned(sizeof(long))));
};

static struct cmsghdr *fd_message_init(struct fd_message *message)
{
	memset(message, 0, sizeof(*message));
	message->iov = (struct iovec){ &message->byte, 1 };
	message->header.msg_iov = &message->iov;
	message->header.msg_iovlen = 1;
	message->header.msg_control = message->control;
	message->header.msg_controllen = sizeof(message->control);
	return (struct cmsghdr *)message->control;
}

void child_send_fd(const struct child *child, int fd)
{
	struct fd_message message;
	struct cmsghdr *control = fd_message_init(&message);

	control->cmsg_level = SOL_SOCKET;
	control->cmsg_type = SCM_RIGHTS;
	control->cmsg_len = CMSG_LEN(sizeof(fd));
	memcpy(CMSG_DATA(control), &fd, sizeof(fd));
	if (sendmsg(child->channel, &message.header, MSG_NOSIGNAL) != 1)
		die("cannot send a descriptor");
}

int child_receive_fd(const struct child *child)
{
	struct fd_message message;
	struct cmsghdr *control = fd_message_init(&message);
	int fd;

	if (recvmsg(child->channel, &message.header, 0) != 1 || control->cmsg_type != SCM_RIGHTS)
		die("cannot receive a descriptor");
	memcpy(&fd, CMSG_DATA(control), sizeof(fd));
	return fd;
}

void child_idle(void)
{
	for (;;)
		pause();
}

static void keep_across_exec(const char *variable, int fd)
{
	char number[16];

	snprintf(number, sizeof(number), "%d", dup(fd));
	setenv(variable, number, 1);
}

void child_exec_idle(const struct child *child, int fd)
{
	keep_across_exec(CHANNEL_VARIABLE, child->channel);
	keep_across_exec(DEVICE_VARIABLE, fd);
	execl("/proc/self/exe", "idle", NULL);
	die("exec");
}

/* The far side of child_exec_idle(), which must run instead of the harness's main(). */
__attribute__((constructor)) static void idle_if_asked(void)
{
	struct child self = { .channel = (int)env_number(CHANNEL_VARIABLE, -1) };
	int fd = (int)env_number(DEVICE_VARIABLE, -1);

	for (int answer = 0; self.channel >= 0;)
		answer = region_query(fd, child_step(&self, answer), NULL);
}

int child_wait(struct child *child)
{
	int status;

	if (TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0)) != child->pid)
		die("waitpid");
	close(child->channel);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

bool child_kill(struct child *child)
{
	kill(child->pid, SIGKILL);
	return child_wait(child) == -SIGKILL;
}

void child_stop(const struct child *child)
{
	int status;

	kill(child->pid, SIGSTOP);
	if (waitpid(child->pid, &status, WUNTRACED) != child->pid || !WIFSTOPPED(status))
		die("the child did not stop");
}
