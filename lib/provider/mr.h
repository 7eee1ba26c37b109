/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory registration. */
#ifndef PROVIDER_MR_H
#define PROVIDER_MR_H

#include "endpoint.h"

extern struct fi_ops_mr mr_ops;

/*
 * Gets the rkey with which the endpoint's peers access the memory registered under @key. Returns
 * its length, -ESTALE if there is no such memory, or why it cannot be accessed.
 */
int mr_get_rkey(struct endpoint *endpoint, uint64_t key, void *bytes, size_t size);

/* Finds the bytes that a peer wants to reach with the MEMTUG_ACCESS_* bits in @access. */
int mr_resolve(struct endpoint *endpoint, uint64_t key, uint64_t offset, size_t length,
	       unsigned int access, char **address);

/* Deregisters every region that mr_get_rkey() made for an endpoint. */
void mr_unbind_endpoint(struct endpoint *endpoint);

#endif
