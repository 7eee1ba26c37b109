/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer for RDMA, with the range around it that may stay registered after the transfer. */
#ifndef MEM_SPAN_H
#define MEM_SPAN_H

#include <stdint.h>

struct net_span {
	void *start;
	uint64_t length;
	/* The region or allocation that contains it, or null. Mapped until registry_invalidate(). */
	void *hull;
	uint64_t hull_length;
};

#endif
