/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A copy that another process can call off, even if this one is stopped in the middle of it.
 *
 * It runs as a restartable sequence (rseq) that begins by reading a word. Whenever the thread loses its
 * CPU or takes a signal, the kernel sends it back to that start. So once the other process has changed
 * the word, and has then seen every thread of this one off its CPU, no more bytes are stored.
 */
#ifndef MEM_COPY_REVOCABLE_H
#define MEM_COPY_REVOCABLE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "util/util.h"

/* The copy is revoked once *@below has passed @number. Both wrap. */
struct revocation {
	const _Atomic uint32_t *below;
	uint32_t number;
};

/* It needs Linux 4.18, a glibc that registers its threads, as 2.35 does, and x86-64 or arm64. */
bool copy_revocable_works(void);

/*
 * Spreads @count blocks of @size bytes, neither of which is 0, from @from, where they are packed.
 * Returns false, perhaps with some bytes stored, if it is revoked, keeps being interrupted or does not
 * work here.
 */
bool copy_revocable(void *to, uint64_t to_step, const void *from, uint64_t size, uint64_t count,
		    struct revocation revocation);

/* Returns 1 if each thread of the process was seen off its CPU, 0 if not, and -1 if /proc cannot say. */
int process_was_off_cpu(pid_t pid);

#endif
