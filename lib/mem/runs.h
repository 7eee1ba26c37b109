/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The inside of a buffer that is not contiguous: evenly spaced blocks, a list of runs, or a user's
 * function that alone knows the addresses.
 *
 * Reading and writing move its cursor, so it belongs to one operation, under the endpoint's lock.
 */
#ifndef MEM_RUNS_H
#define MEM_RUNS_H

#include "mem/buffer.h"
#include "mem/iov_iter.h"

/* Never empty. It starts in the message where the one before it ends. */
struct run {
	char *base;
	uint64_t end;
};

struct runs {
	uint64_t mean_length; /* of a block or a run; 0 with @pack */
	memtug_pack_fn pack; /* or null */
	bool strided;
	union {
		/* A piece's offset, and so each remote stride, is in the message. */
		struct {
			struct iov_iter iter;
			struct memtug_stride strides[MEMTUG_STRIDES_MAX];
		};
		size_t last; /* the run found last, which the next is likely to be near */
		void *pack_arg;
	};
	struct run run[]; /* the first only says that the second starts at 0 */
};

#endif
