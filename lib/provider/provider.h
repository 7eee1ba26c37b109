/* SPDX-License-Identifier: BSD-2-Clause */
/* What all of the libfabric provider shares: its limits, its parameters and the fabric. */
#ifndef PROVIDER_PROVIDER_H
#define PROVIDER_PROVIDER_H

#include <errno.h>
#include <memtug.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "util/spin.h"

/* Of the provider, its fabric and its domain. */
#define PROVIDER_NAME "memtug"

#define INJECT_MAX 4096
#define IOV_LIMIT 4

#define COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* The flags that an endpoint's operations can have by default. */
#define TX_FLAGS (FI_COMPLETION | FI_INJECT | COMPLETION_LEVELS)
#define RX_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* What the FI_MEMTUG_* variables say. They are read once, at load. */
struct parameters {
	size_t name_size;
	int yield_after; /* negative if not given */
};

extern struct fi_provider provider;
extern struct parameters parameters;

/* Every object starts with its libfabric handle, so a pointer to one is a pointer to the other. */
struct fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

/*
 * libfabric calls through its tables without looking, so every slot needs a function. One that
 * takes no arguments and returns the widest result serves for all that are not supported.
 */
ssize_t op_not_supported(void);
#define OP_ENOSYS ((void *)op_not_supported)

#define FID_OPS(on_close, on_bind, on_control)                                     \
	{                                                                          \
		.size = sizeof(struct fi_ops), .close = on_close, .bind = on_bind, \
		.control = on_control, .ops_open = OP_ENOSYS,                      \
	}

bool fabric_is_ours(const struct fid_fabric *fid);

/* Logs memtug_last_error(), and returns @err. */
int log_failure(const char *what, int err);

/* fi_cq_strerror() and fi_eq_strerror(). */
const char *describe_error(int prov_errno, char *buffer, size_t size);

/* False in an MPI program whose user has not named the provider. */
bool provider_is_wanted(const struct fi_info *hints);

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **result);

/* Whether an endpoint can be what @info describes. */
bool info_is_supported(const struct fi_info *info);

/* The kinds of transfer that @hints ask for, in both directions unless they name one. */
uint64_t info_caps(const struct fi_info *hints);

int eq_open(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **result, void *context);

#endif
