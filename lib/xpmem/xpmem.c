// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls of libxpmem. Each runs under one lock, which fork() takes too, and opens the module
 * unless it is open. No load or store through an attachment comes near this library.
 */
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "process.h"

#define VERSION 0x27004 /* 2.7.4, as in cray-xpmem.pc */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct xpmem_process process;
static int cancel_state; /* of the thread that holds the lock */

static void take_lock(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&lock);
	cancel_state = state;
}

static void drop_lock(void)
{
	int state = cancel_state;

	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(state, NULL);
}

/*
 * The descriptor would work in the child, but the child may close it, or never need it and keep the
 * module loaded. The permits stay, so that using one gives XPMEM's error.
 */
static void atfork_child(void)
{
	memtug_device_close(process.device);
	tdestroy(process.segments, free);
	tdestroy(process.attachments, free);
	process.device = NULL;
	process.segments = NULL;
	process.attachments = NULL;
	process.forks++;
	drop_lock();
}

__attribute__((__constructor__)) static void register_fork_handlers(void)
{
	pthread_atfork(take_lock, drop_lock, atfork_child);
}

/* Takes the lock, even if it fails. */
static int xpmem_enter(void)
{
	take_lock();
	return process.device ? 0 : to_xpmem_error(memtug_device_open(NULL, &process.device));
}

static int64_t xpmem_exit(int64_t result)
{
	drop_lock();
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

int xpmem_init(void)
{
	return (int)xpmem_exit(xpmem_enter());
}

/* UCX decides by this call alone, and cannot fall back once xpmem_make() has refused it. */
int xpmem_version(void)
{
	return (int)xpmem_exit(xpmem_enter() ?: prctl(PR_GET_DUMPABLE) == 1 ? VERSION : -EACCES);
}

xpmem_segid_t xpmem_make(void *vaddr, size_t size, int permit_type, void *permit_value)
{
	return xpmem_exit(
		xpmem_enter() ?:
			segment_make(&process, vaddr, size, permit_type, (uintptr_t)permit_value));
}

int xpmem_remove(xpmem_segid_t segid)
{
	return (int)xpmem_exit(xpmem_enter() ?: segment_remove(&process, segid));
}

xpmem_apid_t xpmem_get(xpmem_segid_t segid, int flags, int permit_type, void *permit_value)
{
	return xpmem_exit(xpmem_enter() ?: permit_get(&process, segid, flags, permit_type));
}

int xpmem_release(xpmem_apid_t apid)
{
	return (int)xpmem_exit(xpmem_enter() ?: permit_release(&process, apid));
}

void *xpmem_attach(struct xpmem_addr addr, size_t size, void *vaddr)
{
	return xpmem_exit(xpmem_enter() ?: permit_attach(&process, addr, size, &vaddr)) ?
		       MAP_FAILED :
		       vaddr;
}

int xpmem_detach(void *vaddr)
{
	return (int)xpmem_exit(xpmem_enter() ?: permit_detach(&process, vaddr));
}
