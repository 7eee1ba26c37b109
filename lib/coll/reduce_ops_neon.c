// SPDX-License-Identifier: BSD-2-Clause
/* The vector kernels in NEON, which every 64-bit Arm CPU has. */
#include "coll/reduce_ops.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define VECTOR_BYTES 16
#define VECTOR_TARGET
#include "coll/reduce_ops_vector.h"

static vector_inline f32_v widen_halves(short_v halves)
{
	return (f32_v)vcvt_f32_f16((float16x4_t)halves);
}

static vector_inline short_v narrow_halves(f32_v floats)
{
	return (short_v)vcvt_f16_f32((float32x4_t)floats);
}

static bool neon_usable(void)
{
	return true;
}

const struct reduce_kernels kernels_neon = { "neon", neon_usable, reduce_vectors };
#endif
