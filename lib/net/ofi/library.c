// SPDX-License-Identifier: BSD-2-Clause
/* Loading libfabric, once for the process. It is never unloaded, since it may leave threads. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "net/driver.h"
#include "net/ofi/library.h"
#include "util/system.h"

struct libfabric libfabric;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool loaded;

/* Some of the libraries that libfabric links take these over as they load. */
static const int coveted[] = { SIGINT, SIGILL, SIGABRT, SIGBUS, SIGSEGV, SIGTERM };

static void *open_library(void)
{
	struct sigaction before[ARRAY_SIZE(coveted)], after;
	void *handle;

	for (size_t i = 0; i < ARRAY_SIZE(coveted); i++)
		sigaction(coveted[i], NULL, &before[i]);
	handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
	for (size_t i = 0; i < ARRAY_SIZE(coveted); i++)
		if (!sigaction(coveted[i], NULL, &after) &&
		    after.sa_handler != before[i].sa_handler)
			sigaction(coveted[i], &before[i], NULL);
	return handle;
}

#define FIND(name) (libfabric.name = (__typeof__(libfabric.name))dlsym(handle, "fi_" #name))

static int load(void)
{
	void *handle = open_library();

	if (!handle || !FIND(getinfo) || !FIND(dupinfo) || !FIND(freeinfo) || !FIND(fabric) ||
	    !FIND(strerror) || !FIND(version)) {
		error_set(0, "cannot load libfabric: %s", dlerror());
		error_blame_any_limit();
		return -ELIBACC;
	}
	/* An exit handler is second best, since those of the program may still send after it. */
	if (!interpose_destructor(handle, net_exit_all) && atexit(net_exit_all))
		return fail(-ENOMEM, "no room for an exit handler");
	interpose_private_descriptors(handle);
	return 0;
}

/* A failure may be for want of descriptors or memory, so the next call tries again. */
int libfabric_load(void)
{
	int err;

	if (loaded)
		return 0;
	if (program_is_static())
		return fail(-ELIBACC, "cannot load libfabric: the program is linked statically");
	pthread_mutex_lock(&lock);
	err = loaded ? 0 : load();
	loaded = !err;
	pthread_mutex_unlock(&lock);
	return err;
}

int libfabric_check(ssize_t result, const char *what)
{
	if (result >= 0)
		return 0;
	return fail(result > -FI_ERRNO_OFFSET ? (int)result : -EIO, "%s: %s", what,
		    libfabric.strerror((int)-result));
}
