/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Fails one chosen allocation of the library, and counts the blocks that it holds. The program is
 * linked with the library's objects and --wrap, so libc's and libfabric's own allocations are spared.
 */
#ifndef SELFTESTS_FAULT_INJECT_H
#define SELFTESTS_FAULT_INJECT_H

#include <stdbool.h>

/* From the linker. MEMTUG_TEST_VERBOSE prints each fault as an offset from it, for addr2line. */
extern const char program_start[] __asm__("__executable_start");

/* Fail the @nth allocation from now, counting from 1, or none if @nth is 0. */
void fault_arm(long nth);

/* Whether that allocation has been reached. */
bool fault_injected(void);

/* The calling thread's allocations no longer count, and never fail. */
void fault_exempt_thread(void);

/* How many blocks are allocated and not yet freed. */
long fault_live_blocks(void);

#endif
