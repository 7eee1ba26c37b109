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

static vector_inline u32_v zero_extend_shorts(short_v shorts)
{
	return (u32_v)vmovl_u16((uint16x4_t)shorts);
}

static vector_inline short_v narrow_to_shorts(u32_v words)
{
	return (short_v)vmovn_u32((uint32x4_t)words);
}

static vector_inline short_v sign_extend_bytes(byte_v bytes)
{
	return (short_v)vget_low_s16(vmovl_s8(vcreate_s8((uint32_t)bytes)));
}

static vector_inline byte_v narrow_to_bytes(short_v shorts)
{
	uint16x8_t twice = vcombine_u16((uint16x4_t)shorts, (uint16x4_t)shorts);

	return (byte_v)vget_lane_u32((uint32x2_t)vmovn_u16(twice), 0);
}

/* Arm's cores stream a run of whole lines by themselves. */
static vector_inline void stream_packed(char *to, struct packed packed, enum memtug_type type)
{
	store_packed(to, packed, type);
}

static vector_inline void stream_fence(void)
{
}

static vector_inline bool any_nan(u64_v a, u64_v b, bool doubles)
{
	/* These maxima pass a NaN on. */
	if (doubles)
		return __builtin_isnan(vmaxvq_f64(vmaxq_f64((float64x2_t)a, (float64x2_t)b)));
	return __builtin_isnan(vmaxvq_f32(vmaxq_f32((float32x4_t)a, (float32x4_t)b)));
}

static bool neon_usable(void)
{
	return true;
}

const struct reduce_kernels kernels_neon = { "neon", neon_usable, reduce_vectors };
#endif
