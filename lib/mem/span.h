/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer for RDMA, with the range around it that may stay registered after the transfer. */
#ifndef MEM_SPAN_H
#define MEM_SPAN_H

#include <stdint.h>

struct mem_span {
	void *start;
	uint64_t length;
	/*
	 * The region or allocation that contains it, or null. Mapped until registry_invalidate().
	 */
	void *enclosing;
	uint64_t enclosing_length;
	bool maybe_sparse; /* the enclosing range may have pages that were never touched */
};

#endif
