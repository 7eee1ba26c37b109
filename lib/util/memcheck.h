/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Telling valgrind's memcheck about writes that it cannot see: by a peer, the module or a NIC.
 *
 * A client request is a run of instructions that does nothing on a real CPU. It is spelt out here, so
 * that a library built without valgrind's headers has it too.
 */
#ifndef UTIL_MEMCHECK_H
#define UTIL_MEMCHECK_H

#include "util/util.h"

#define MEMCHECK_DEFINE 0x4d430002 /* make a range addressable and initialised */
#define MEMCHECK_DEFINE_IF_ADDRESSABLE 0x4d43000b
#define MEMCHECK_CHANGE_SILENCE 0x1801 /* of this thread's error reports, by 1 or -1 */

/* Returns 0 unless memcheck is there to answer. */
static inline uintptr_t memcheck_request(uintptr_t request, const void *start, uint64_t length)
{
	const uintptr_t words[6] = { request, (uintptr_t)start, (uintptr_t)length };
	uintptr_t answer = 0;

#if defined(__x86_64__)
	__asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
			 "xchgq %%rbx, %%rbx"
			 : "+d"(answer)
			 : "a"(words)
			 : "cc", "memory");
#elif defined(__aarch64__)
	__asm__ volatile("mov x3, %0; mov x4, %1; ror x12, x12, #3; ror x12, x12, #13;"
			 "ror x12, x12, #51; ror x12, x12, #61; orr x10, x10, x10; mov %0, x3"
			 : "+r"(answer)
			 : "r"(words)
			 : "x3", "x4", "cc", "memory");
#else
	(void)words;
#endif
	return answer;
}

static inline void memcheck_written(const void *start, uint64_t length)
{
	memcheck_request(MEMCHECK_DEFINE_IF_ADDRESSABLE, start, length);
}

static inline void memcheck_silence(bool on)
{
	memcheck_request(MEMCHECK_CHANGE_SILENCE, (void *)(on ? 1L : -1L), 0);
}

static inline bool memcheck_running(void)
{
	return memcheck_request(MEMCHECK_DEFINE, NULL, 0);
}

#endif
