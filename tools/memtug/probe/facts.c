// SPDX-License-Identifier: BSD-2-Clause
/* Finds out about this process's surroundings. It changes nothing, and needs no rights. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "facts.h"
#include "procfs.h"

#define SECURE_BOOT "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"

/* clang-format off */
#define CALL(name, use, answer, ...) { #name, SYS_##name, use, answer, { __VA_ARGS__ } }
/* clang-format on */

/* Each is made so that it does nothing, and is known by its answer to have reached the kernel. */
static const struct call {
	const char *name;
	long number;
	enum use use;
	int answer; /* an errno, or 0 */
	long arguments[6];
} calls[] = {
	CALL(memfd_create, USE_ANY, EFAULT, 0),
	CALL(fallocate, USE_ANY, EBADF, -1),
	CALL(getrandom, USE_ANY, 0, 0),
	CALL(epoll_create1, USE_ANY, EINVAL, -1),
	CALL(socket, USE_ANY, 0, AF_UNIX, SOCK_SEQPACKET),
	CALL(bind, USE_ANY, EBADF, -1),
	CALL(listen, USE_ANY, EBADF, -1),
	CALL(connect, USE_ANY, EBADF, -1),
	CALL(accept4, USE_ANY, EBADF, -1),
	CALL(sendmsg, USE_ANY, EBADF, -1),
	CALL(recvmsg, USE_ANY, EBADF, -1),
	CALL(ioctl, USE_MODULE, EBADF, -1),
	CALL(process_vm_readv, USE_CMA, 0, 0),
	CALL(process_vm_writev, USE_CMA, 0, 0),
	CALL(io_uring_setup, USE_BACKGROUND, EFAULT, 0),
	CALL(membarrier, USE_OPTIONAL, 0, 0),
	CALL(pidfd_open, USE_OPTIONAL, EINVAL, -1),
};

/* In a child, since a filter may kill instead of refusing. */
static bool is_denied(const struct call *call)
{
	const long *a = call->arguments;
	pid_t child = fork();
	int status;

	if (!child) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]) < 0 &&
		      errno != call->answer && errno != EMFILE);
	}
	return child > 0 && waitpid(child, &status, 0) == child && status;
}

bool denied_calls(const struct facts *facts, unsigned int uses, char *text, size_t size)
{
	*text = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		size_t used = strlen(text);

		if ((calls[i].use & uses) && (facts->denied_calls >> i & 1))
			snprintf(text + used, size - used, "%s%s", used ? ", " : "", calls[i].name);
	}
	return *text;
}

static void gather_seccomp(struct facts *facts)
{
	facts->seccomp = prctl(PR_GET_SECCOMP) > 0;
	for (size_t i = 0; facts->seccomp && i < ARRAY_SIZE(calls); i++)
		facts->denied_calls |= (uint32_t)is_denied(&calls[i]) << i;
}

/* Every user that a namespace does not map reads as the overflow id. */
static bool user_is_unmapped(void)
{
	char map[256];

	if (geteuid() != read_number("/proc/sys/kernel/overflowuid", 65534))
		return false;
	read_text(map, sizeof(map), "/proc/self/uid_map");
	return !strstr(map, " 4294967295");
}

static void gather_namespaces(struct facts *facts)
{
	static const char *const paths[NAMESPACES] = { "/proc/self/ns/pid", "/proc/self/ns/net",
						       "/proc/self/ns/user" };
	struct stat status;

	for (int i = 0; i < NAMESPACES; i++)
		facts->namespaces[i] = stat(paths[i], &status) ? 0 : status.st_ino;
	facts->user_unmapped = user_is_unmapped();
	read_text(facts->boot, sizeof(facts->boot), "/proc/sys/kernel/random/boot_id");
}

static enum module_bar module_bar(void)
{
	char text[128];

	if (read_number("/proc/sys/kernel/modules_disabled", 0))
		return BAR_DISABLED;
	/* Four bytes of attributes come before the value. */
	memset(text, 0, sizeof(text));
	if (read_text(text, sizeof(text), SECURE_BOOT) && text[4] == 1)
		return BAR_SECURE_BOOT;
	if (read_text(text, sizeof(text), "/sys/kernel/security/lockdown") && *text &&
	    !strstr(text, "[none]"))
		return BAR_LOCKDOWN;
	read_text(text, sizeof(text), "/sys/module/module/parameters/sig_enforce");
	return *text == 'Y' ? BAR_SIG_ENFORCE : BAR_NONE;
}

/* Returns the number that starts the first line with @word in it, or -1 if there is no such line. */
static int find_line(const char *path, const char *word)
{
	FILE *file = fopen(path, "re");
	char *line = NULL;
	size_t size = 0;
	int number = -1;

	if (!file)
		return -1;
	while (number < 0 && getline(&line, &size, file) > 0)
		if (strstr(line, word))
			number = abs((int)strtol(line, NULL, 10));
	free(line);
	fclose(file);
	return number;
}

static void gather_module(struct facts *facts)
{
	struct memtug_module_info info = { .size = sizeof(info) };
	struct statvfs filesystem;
	struct utsname system;
	struct stat status;
	char path[128];

	facts->module_error = denied_calls(facts, USE_MODULE, path, sizeof(path)) ?
				      -EPERM :
				      memtug_module_query(&info);
	facts->pin_limit = info.pin_limit;
	facts->module_minor = find_line("/proc/misc", " memtug\n");
	facts->module_bar = module_bar();
	if (!uname(&system)) {
		snprintf(path, sizeof(path), "/lib/modules/%s/modules.dep", system.release);
		facts->module_installed = find_line(path, "/memtug.ko") >= 0;
	}
	if (!stat(DEVICE_PATH, &status)) {
		facts->device_mode = status.st_mode;
		facts->device_owner = status.st_uid;
	}
	facts->device_nodev = !statvfs(DEVICE_PATH, &filesystem) && (filesystem.f_flag & ST_NODEV);
}

void facts_gather(struct facts *facts)
{
	struct rlimit descriptors = { 0 }, memlock = { 0 };

	getrlimit(RLIMIT_NOFILE, &descriptors);
	getrlimit(RLIMIT_MEMLOCK, &memlock);
	*facts = (struct facts){
		.descriptors = descriptors.rlim_cur,
		.descriptors_hard = descriptors.rlim_max,
		.memlock = memlock.rlim_cur == RLIM_INFINITY ? UINT64_MAX : memlock.rlim_cur,
		.yama = (int32_t)read_number("/proc/sys/kernel/yama/ptrace_scope", 0),
		.uring_disabled = (int32_t)read_number("/proc/sys/kernel/io_uring_disabled", 0),
		.undumpable = prctl(PR_GET_DUMPABLE) != 1,
	};
	gather_seccomp(facts);
	gather_namespaces(facts);
	gather_module(facts);
}
