/* SPDX-License-Identifier: BSD-2-Clause */
/* What RMA and atomics share: finding the region, and ending. */
#ifndef PROVIDER_ACCESS_H
#define PROVIDER_ACCESS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "contact.h"

extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

int atomic_query(struct fid_domain *fid, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags);

/* Runs an operation whose &struct access is filled in. From here on, errors go to the queue. */
void access_begin(struct operation *operation);

/* The memtug_done_fn for what &access.start starts. That adds a part for each. */
void access_end_part(int status, void *arg);

void access_answered(struct operation *operation, int status, const void *key, size_t length);

#endif
