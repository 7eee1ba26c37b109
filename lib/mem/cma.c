// SPDX-License-Identifier: BSD-2-Clause
/* Gets and puts by process_vm_readv() and process_vm_writev(). */
#include <sys/uio.h>

#include "mem/cma.h"
#include "util/error.h"

static struct iovec remote_range(uint64_t address, uint64_t length)
{
	return (struct iovec){ (void *)(uintptr_t)address, length };
}

int cma_check_guard(const struct cma_target *target)
{
	uint64_t token = 0;
	struct iovec local = { &token, sizeof(token) };
	struct iovec remote = remote_range(target->guard, sizeof(token));

	if (process_vm_readv(target->pid, &local, 1, &remote, 1, 0) < 0 && errno != EFAULT)
		return -errno;
	return token == target->token ? 0 : -ESTALE;
}

int cma_probe(const struct cma_target *target, bool write)
{
	/* Both directions need the same ptrace right, but a seccomp filter can tell them apart. */
	if (write && process_vm_writev(target->pid, NULL, 0, NULL, 0, 0) < 0)
		return -errno;
	return cma_check_guard(target);
}

int cma_move(const struct cma_target *target, bool write, const struct memtug_piece *pieces,
	     unsigned int count, bool guarded)
{
	struct iovec local[PIECES_MAX + 1], remote[PIECES_MAX + 1];
	uint64_t token = target->token, total = 0;
	ssize_t moved;
	int err;

	for (unsigned int i = 0; i < count; i++) {
		local[i] = (struct iovec){ pieces[i].buffer, pieces[i].length };
		remote[i] = remote_range(target->address + pieces[i].offset, pieces[i].length);
		total += pieces[i].length;
	}
	if (guarded && write) {
		err = cma_check_guard(target);
		if (err)
			return err;
	} else if (guarded) {
		local[count] = (struct iovec){ &token, sizeof(token) };
		remote[count++] = remote_range(target->guard, sizeof(token));
		total += sizeof(token);
	}
	moved = write ? process_vm_writev(target->pid, local, count, remote, count, 0) :
			process_vm_readv(target->pid, local, count, remote, count, 0);
	if (moved >= 0 && (uint64_t)moved == total)
		return token == target->token ? 0 : -ESTALE;
	if (moved < 0 && errno != EFAULT)
		return -errno;
	err = cma_check_guard(target);
	return err ? err : -EFAULT;
}

const char *cma_explain(int err)
{
	switch (err) {
	case -EPERM:
		return "not permitted: Yama, a seccomp filter, a user namespace, or an owner that is not dumpable";
	case -ENOSYS:
		return "the kernel lacks it, or a seccomp filter hides it";
	case -ESRCH:
		return "the owner's process, or its first thread, has exited";
	default:
		return error_name(err);
	}
}
