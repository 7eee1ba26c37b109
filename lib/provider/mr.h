/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory registration. */
#ifndef PROVIDER_MR_H
#define PROVIDER_MR_H

#include "endpoint.h"

extern struct fi_ops_mr mr_ops;

/*
 * Gets the memtug key with which the endpoint's peers reach the memory registered under @key.
 * Returns its length, -ESTALE if there is no such memory, or why it cannot be reached.
 */
int mr_expose(struct endpoint *endpoint, uint64_t key, void *bytes, size_t size);

/* Takes back all that mr_expose() gave out for an endpoint. */
void mr_withdraw_all(struct endpoint *endpoint);

#endif
