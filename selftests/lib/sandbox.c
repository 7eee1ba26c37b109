// SPDX-License-Identifier: GPL-2.0
/* Seccomp filters, users, namespaces and limits, applied to the test's own processes only. */
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox.h"

struct denial {
	long call;
	int error;
};

static const char *directory;

static void deny(struct node *node, void *arg)
{
	const struct denial *denial = arg;
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, denial->call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | denial->error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { .len = sizeof(filter) / sizeof(*filter), .filter = filter };

	SYS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	SYS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

void node_deny(struct node *node, long call, int error)
{
	struct denial *denial = shared(sizeof(*denial));

	*denial = (struct denial){ .call = call, .error = error };
	node_call(node, deny, denial);
}

void node_deny_cma(struct node *node)
{
	node_deny(node, SYS_process_vm_readv, EPERM);
	node_deny(node, SYS_process_vm_writev, EPERM);
}

static int try_become(int uid)
{
	return setgroups(0, NULL) || setresgid(uid, uid, uid) || setresuid(uid, uid, uid) ? -1 : 0;
}

static void become(struct node *node, void *uid)
{
	SYS(try_become(*(int *)uid));
	SYS(prctl(PR_SET_DUMPABLE, 1));
	/* A change of user clears it. */
	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

void node_become(struct node *node, uid_t uid)
{
	node_call(node, become, memcpy(shared(sizeof(uid)), &uid, sizeof(uid)));
}

void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	SYS(syscall(SYS_capset, &header, none));
}

void forbid_pins(void)
{
	drop_capabilities();
	set_limit(RLIMIT_MEMLOCK, 0);
}

static int write_file(const char *path, const char *content)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	ssize_t written;

	if (fd < 0)
		return -1;
	written = write(fd, content, strlen(content));
	close(fd);
	return written < 0 ? -1 : 0;
}

static int try_enter(int flags)
{
	const char *users = text("0 %u 1", geteuid()), *groups = text("0 %u 1", getegid());

	if (unshare(CLONE_NEWUSER | flags) || write_file("/proc/self/setgroups", "deny") ||
	    write_file("/proc/self/uid_map", users))
		return -1;
	return write_file("/proc/self/gid_map", groups);
}

void enter_namespaces(int flags, bool unmapped)
{
	SYS(unmapped ? unshare(CLONE_NEWUSER | flags) : try_enter(flags));
	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

const char *try_in_child(int (*attempt)(int), int arg, const char *need)
{
	pid_t pid = (pid_t)SYS(fork());
	int status;

	if (!pid)
		_exit(attempt(arg) ? errno : 0);
	SYS(waitpid(pid, &status, 0));
	CHECK(WIFEXITED(status));
	return status ? text("needs %s: %s", need, strerror(WEXITSTATUS(status))) : NULL;
}

const char *users_skip_reason(void)
{
	return try_in_child(try_become, FIRST_USER, "the right to change user");
}

const char *namespace_skip_reason(int flags)
{
	return try_in_child(try_enter, flags, "user namespaces");
}

void use_one_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

uint64_t set_limit(int resource, uint64_t value)
{
	struct rlimit limit;
	uint64_t old;

	SYS(getrlimit(resource, &limit));
	old = limit.rlim_cur;
	limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
	SYS(setrlimit(resource, &limit));
	return old;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

void remove_temporary_directory(void)
{
	if (directory)
		SYS(nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT));
}

const char *temporary_directory(void)
{
	char path[] = "/tmp/memtug-test-XXXXXX";

	if (!directory) {
		CHECK(mkdtemp(path));
		SYS(chmod(path, 01777));
		directory = text("%s", path);
	}
	return directory;
}
