// SPDX-License-Identifier: BSD-2-Clause
/* The copy kernels, for programs that move data through pointers to shared memory themselves. */
#include <memtug.h>

#include "mem/copy.h"
#include "mem/pack.h"

void memtug_copy(void *to, const void *from, size_t length)
{
	copy_bytes(to, from, length);
}

void memtug_copy_strided(void *to, size_t to_step, const void *from, size_t from_step,
			 size_t length, size_t count)
{
	copy_blocks(to, to_step, from, from_step, length, count);
}
