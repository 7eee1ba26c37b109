// SPDX-License-Identifier: GPL-2.0
/* Following a child from one system call to the next. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox.h"
#include "trace.h"

static int try_trace(int unused)
{
	return (int)ptrace(PTRACE_TRACEME, 0, NULL, NULL);
}

const char *trace_prepare(void)
{
	/* Tracer and tracee take turns, which is slow across virtual CPUs. */
	use_one_cpu();
	return try_in_child(try_trace, 0, "ptrace");
}

void trace_me(void)
{
	SYS(try_trace(0));
	SYS(kill(getpid(), SIGSTOP));
}

static void await_stop(struct node *child, int number)
{
	int status;

	SYS(waitpid(child->pid, &status, 0));
	CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == number);
}

void trace_attach(struct node *child)
{
	await_stop(child, SIGSTOP);
	SYS(ptrace(PTRACE_SETOPTIONS, child->pid, NULL, PTRACE_O_TRACESYSGOOD));
}

long trace_step(struct node *child)
{
	struct __ptrace_syscall_info info;

	SYS(ptrace(PTRACE_SYSCALL, child->pid, NULL, NULL));
	await_stop(child, SIGTRAP | 0x80);
	SYS(ptrace(PTRACE_GET_SYSCALL_INFO, child->pid, sizeof(info), &info));
	return info.op == PTRACE_SYSCALL_INFO_ENTRY ? (long)info.entry.nr : -1;
}

void trace_detach(struct node *child)
{
	SYS(ptrace(PTRACE_DETACH, child->pid, NULL, NULL));
}
