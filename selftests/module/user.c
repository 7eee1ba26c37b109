// SPDX-License-Identifier: GPL-2.0
/* Changes of user, capabilities, namespace and seccomp filter. */
#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "child.h"
#include "env.h"
#include "user.h"

#define FIRST_ID 0x7e000000

static bool have_root;
static uid_t user_outside_root;

__attribute__((constructor)) static void look_for_root(void)
{
	char *map = file_read("/proc/self/uid_map");

	/* The root of a container has only some of the ids. */
	have_root = !geteuid() && (!map || strstr(map, "4294967295"));
	free(map);
}

bool started_by_root(void)
{
	return have_root;
}

uid_t user_id(enum user user)
{
	/* The harness gives each test a process group. */
	return have_root ? FIRST_ID + getpgrp() * NR_USERS + user : geteuid();
}

void capabilities_enable(bool all)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets))
		die("capget");
	sets[0].effective = all ? sets[0].permitted : 1U << CAP_KILL;
	sets[1].effective = all ? sets[1].permitted : 0;
	if (syscall(SYS_capset, &header, sets) ||
	    (all && prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP)))
		die("cannot change capabilities");
}

static void set_user(uid_t real, uid_t effective)
{
	if (setresuid(real, effective, effective))
		die("cannot become user %u", effective);
	/* A change of user resets both. */
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void become_ids(uid_t real, uid_t effective, gid_t gid, gid_t extra_group)
{
	capabilities_enable(true);
	if (setgroups(!!extra_group, &extra_group) || setresgid(gid, gid, gid))
		die("cannot join group %u", gid);
	set_user(real, effective);
	capabilities_enable(false);
}

void become(enum user user)
{
	if (have_root)
		become_ids(user_id(user), user_id(user), user_id(user), 0);
}

void root_enter(void)
{
	if (!have_root)
		return;
	user_outside_root = geteuid();
	capabilities_enable(true);
	set_user(0, 0);
}

void root_leave(void)
{
	if (!have_root)
		return;
	set_user(user_outside_root, user_outside_root);
	capabilities_enable(!user_outside_root);
}

int enter_container(uid_t inner_id, int flags)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	if (unshare(CLONE_NEWUSER | flags))
		return -errno;
	have_root = false;
	return file_write("/proc/self/setgroups", "deny")			  ?:
		       file_write("/proc/self/uid_map", "%u %u 1", inner_id, uid) ?:
		       file_write("/proc/self/gid_map", "%u %u 1", inner_id, gid);
}

bool containers_work(void)
{
	struct child probe;

	in_child(&probe)
		_exit(!!enter_container(0, CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC));
	return !child_wait(&probe);
}

void allow_only_syscall(int number)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { .len = sizeof(filter) / sizeof(*filter), .filter = filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		die("seccomp");
}
