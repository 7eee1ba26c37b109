/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric, loaded on demand. Its other calls are inline, and go through the objects it makes. */
#ifndef NET_OFI_LIBRARY_H
#define NET_OFI_LIBRARY_H

/* First, since libfabric defines container_of() unless that has been done. */
#include "util/error.h"
#include "util/interpose.h"
#include "util/stdfd.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

struct libfabric {
	__typeof__(&fi_getinfo) getinfo;
	__typeof__(&fi_dupinfo) dupinfo;
	__typeof__(&fi_freeinfo) freeinfo;
	__typeof__(&fi_fabric) fabric;
	__typeof__(&fi_strerror) strerror;
	__typeof__(&fi_version) version;
};

/* Valid once libfabric_load() has returned 0. */
extern struct libfabric libfabric;

/* Returns 0 or -ELIBACC. */
int libfabric_load(void);

static inline bool libfabric_before(uint32_t major, uint32_t minor)
{
	return libfabric.version() < FI_VERSION(major, minor);
}

/* Passes on what the call named @what returned. An error gets a text, and becomes an errno. */
int libfabric_check(ssize_t result, const char *what);

#define libfabric_close(object)                   \
	do {                                      \
		if (object)                       \
			fi_close(&(object)->fid); \
		(object) = NULL;                  \
	} while (0)

#endif
