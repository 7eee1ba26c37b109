/* SPDX-License-Identifier: BSD-2-Clause */
/* The tables of RMA and atomics, and the course of a read or a write. */
#ifndef PROVIDER_RMA_COMMON_H
#define PROVIDER_RMA_COMMON_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "conn.h"

extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

int atomic_query(struct fid_domain *fid, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags);

/* Runs an operation whose &struct rma_op is filled in. From here on, errors go to the queue. */
void rma_op_begin(struct operation *operation);

void rma_op_rkey_reply(struct operation *operation, int status, const void *key, size_t length);

#endif
