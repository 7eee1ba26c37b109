// SPDX-License-Identifier: BSD-2-Clause
/* The copy kernels in NEON, which every 64-bit Arm CPU has. */
#include "mem/copy_kernels.h"

#ifdef __aarch64__
#define VECTOR_BYTES 16
#define VECTOR_TARGET
#include "mem/copy_vector.h"

/* Arm's cores stream a run of whole lines by themselves, so long as those are not prefetched. */
static vector_inline void stream_vector(char *to, const bytes_v *vector)
{
	*(unaligned_v *)to = *vector;
}

static vector_inline void stream_fence(void)
{
}

static bool neon_usable(void)
{
	return true;
}

const struct copy_kernels copy_neon = { "neon", neon_usable, copy_vectors_cached,
					copy_vectors_streaming };
#endif
