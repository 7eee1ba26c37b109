// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: deny refuse|absent|kill CALL[,CALL...] PROGRAM [ARGUMENT...]
 * Runs a program under a seccomp filter, which answers those calls with EPERM, ENOSYS or SIGSYS.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct word {
	const char *name;
	unsigned int value;
};

static const struct word actions[] = {
	{ "refuse", SECCOMP_RET_ERRNO | EPERM },
	{ "absent", SECCOMP_RET_ERRNO | ENOSYS },
	{ "kill", SECCOMP_RET_KILL_PROCESS },
	{},
};

static const struct word calls[] = {
	{ "bind", SYS_bind },
	{ "io_uring_setup", SYS_io_uring_setup },
	{ "ioctl", SYS_ioctl },
	{ "membarrier", SYS_membarrier },
	{ "memfd_create", SYS_memfd_create },
	{ "pidfd_open", SYS_pidfd_open },
	{ "process_vm_readv", SYS_process_vm_readv },
	{ "process_vm_writev", SYS_process_vm_writev },
	{ "sendmsg", SYS_sendmsg },
	{},
};

static unsigned int look_up(const struct word *words, const char *name)
{
	for (; words->name; words++)
		if (!strcmp(words->name, name))
			return words->value;
	errx(125, "unknown word %s", name);
}

static void deny(unsigned int call, unsigned int action)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { .len = sizeof(filter) / sizeof(*filter), .filter = filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		err(125, "seccomp");
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(125, "name an action, some calls and a program");
	while (argv[2])
		deny(look_up(calls, strsep(&argv[2], ",")), look_up(actions, argv[1]));
	execvp(argv[3], argv + 3);
	err(127, "%s", argv[3]);
}
