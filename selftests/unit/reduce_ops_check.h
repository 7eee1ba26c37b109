/* SPDX-License-Identifier: GPL-2.0 */
/* Compares reduction kernels with the scalar reference. It needs no libc, so it runs anywhere. */
#ifndef REDUCE_OPS_CHECK_H
#define REDUCE_OPS_CHECK_H

#include "coll/reduce_ops.h"

/*
 * For an emulator that rounds to half wrongly: kernels that have been checked on real hardware. They
 * stand in for the reference in whole runs of 16 halves, and so meet the same fault.
 */
extern const struct reduce_kernels *half_stand_in;

/* Returns true if all agree. Otherwise @bad is the reduction that does not. */
bool kernels_agree(const struct reduce_kernels *kernels, struct reduce_args *bad);

#endif
