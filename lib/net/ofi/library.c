// SPDX-License-Identifier: BSD-2-Clause
/* Loading libfabric, once for the process. It is never unloaded, since it may leave threads. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "net/ofi/library.h"

struct libfabric libfabric;
static char obstacle[ERROR_TEXT_MAX];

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

static void load_once(void)
{
	void *handle = open_library();

	if (!handle || !FIND(getinfo) || !FIND(dupinfo) || !FIND(freeinfo) || !FIND(fabric) ||
	    !FIND(strerror) || !FIND(version))
		snprintf(obstacle, sizeof(obstacle), "cannot load libfabric: %s", dlerror());
}

int libfabric_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_once);
	return *obstacle ? fail(-ELIBACC, "%s", obstacle) : 0;
}

int libfabric_check(ssize_t result, const char *what)
{
	if (result >= 0)
		return 0;
	return fail(result > -FI_ERRNO_OFFSET ? (int)result : -EIO, "%s: %s", what,
		    libfabric.strerror((int)-result));
}
