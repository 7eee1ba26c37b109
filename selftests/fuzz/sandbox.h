/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What stands between a fuzzed library and the machine.
 *
 * Whatever an address or a key says, the library connects only to sockets that this process has
 * named. It has no module and no libfabric, and makes no cross-memory call: those are played by
 * memmove(), within the ranges exposed here. Time passes only as the input says, so that a run can
 * be repeated.
 */
#ifndef SELFTESTS_SANDBOX_H
#define SELFTESTS_SANDBOX_H

#include <time.h>

#include "util/util.h"

/* Declares real_NAME() and stand_in_NAME(), for a function that tools/make/fuzz.mk wraps. */
#define STAND_IN(name)                                     \
	typeof(name) real_##name __asm__("__real_" #name); \
	typeof(name) stand_in_##name __asm__("__wrap_" #name)

void sandbox_reset(void);

void sandbox_expose(const void *start, uint64_t length);
void sandbox_hide(const void *start);

/* As between containers: descriptors cannot be had through /proc, so their owner has to lend them. */
void sandbox_deny_proc(void);

/* The next cross-memory call fails with this errno. */
void sandbox_fail_copy(int error);

void sandbox_pass_time(uint64_t ms);

/* clock_gettime() and nanosleep() are compiled as these. Wrappers would catch libFuzzer's calls too. */
int sandbox_clock(clockid_t clock, struct timespec *time);
int sandbox_sleep(const struct timespec *length, struct timespec *left);

#endif
