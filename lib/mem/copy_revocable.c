// SPDX-License-Identifier: BSD-2-Clause
/* Copies as restartable sequences. They are in assembly, since no instruction may lie outside one. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "mem/copy_kernels.h"
#include "mem/copy_revocable.h"

#if __has_include(<sys/rseq.h>) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#include <sys/rseq.h>

#define TRIES 8 /* a debugger that steps through the copy would restart it for ever */

/* A struct rseq_cs at label 9, for the code from label 1 to label 7, which goes on at label 8. */
#define DESCRIPTOR                               \
	".pushsection .data.rel.ro, \"aw\"\n"    \
	".balign 32\n"                           \
	"9: .long 0, 0; .quad 1f, 7f - 1f, 8f\n" \
	".popsection\n"

/* Returns how many blocks are left, of which the first may be partly stored. */
static force_inline uint64_t copy_sequence(struct rseq *area, char *to, uint64_t to_step,
					   const char *from, uint64_t size, uint64_t count,
					   struct revocation revocation)
{
	uint64_t word, at, last;

	/* clang-format off */
#ifdef __x86_64__
	if (count == 1 && copy_suits_rep_movsb(to, from, size)) {
		__asm__ volatile(DESCRIPTOR
			"	lea 9b(%%rip), %[word]; mov %[word], %[cs]\n"
			"1:	mov %[number], %k[word]; sub (%[below]), %k[word]; js 8f\n"
			"	rep movsb\n"
			"7:	jmp 8f\n"
			"	.byte 0x0f, 0xb9, 0x3d; .long %c[signature]\n"
			"8:	movq $0, %[cs]\n"
			: "+&D"(to), "+&S"(from), "+&c"(size), [word] "=&r"(word), [cs] "+m"(area->rseq_cs)
			: [below] "r"(revocation.below), [number] "r"(revocation.number),
			  [signature] "i"(RSEQ_SIG)
			: "cc", "memory");
		return size != 0;
	}
	__asm__ volatile(DESCRIPTOR
		"	lea 9b(%%rip), %[word]; mov %[word], %[cs]\n"
		"1:	mov %[number], %k[word]; sub (%[below]), %k[word]; js 8f\n"
		"	cmp $8, %[size]; jne 2f\n"
		"11:	mov (%[from]), %[word]; mov %[word], (%[to])\n"
		"	add $8, %[from]; add %[step], %[to]; dec %[count]; jnz 11b\n"
		"	jmp 7f\n"
		"2:	xor %k[at], %k[at]\n"
		"	mov %[size], %[last]; sub $32, %[last]; jb 3f\n"
		"21:	prefetcht0 512(%[from], %[at])\n"
		"	movups (%[from], %[at]), %%xmm0; movups 16(%[from], %[at]), %%xmm1\n"
		"	movups %%xmm0, (%[to], %[at]); movups %%xmm1, 16(%[to], %[at])\n"
		"	add $32, %[at]; cmp %[last], %[at]; jb 21b\n"
		"	movups (%[from], %[last]), %%xmm0; movups 16(%[from], %[last]), %%xmm1\n"
		"	movups %%xmm0, (%[to], %[last]); movups %%xmm1, 16(%[to], %[last])\n"
		"	jmp 6f\n"
		"3:	add $24, %[last]; js 4f\n"
		"31:	mov (%[from], %[at]), %[word]; mov %[word], (%[to], %[at])\n"
		"	add $8, %[at]; cmp %[last], %[at]; jb 31b\n"
		"	mov (%[from], %[last]), %[word]; mov %[word], (%[to], %[last])\n"
		"	jmp 6f\n"
		"4:	add $4, %[last]; js 5f\n"
		"	mov (%[from]), %k[word]; mov %k[word], (%[to]); jz 6f\n"
		"	mov (%[from], %[last]), %k[word]; mov %k[word], (%[to], %[last])\n"
		"	jmp 6f\n"
		"5:	movzbl (%[from], %[at]), %k[word]; mov %b[word], (%[to], %[at])\n"
		"	inc %[at]; cmp %[size], %[at]; jb 5b\n"
		"6:	add %[size], %[from]; add %[step], %[to]; dec %[count]; jnz 2b\n"
		"7:	jmp 8f\n"
		"	.byte 0x0f, 0xb9, 0x3d; .long %c[signature]\n"
		"8:	movq $0, %[cs]\n"
		: [to] "+&r"(to), [from] "+&r"(from), [count] "+&r"(count), [word] "=&r"(word),
		  [at] "=&r"(at), [last] "=&r"(last), [cs] "+m"(area->rseq_cs)
		: [step] "r"(to_step), [size] "r"(size), [below] "r"(revocation.below),
		  [number] "r"(revocation.number), [signature] "i"(RSEQ_SIG)
		: "xmm0", "xmm1", "cc", "memory");
#else
	__asm__ volatile(DESCRIPTOR
		"	adrp %[word], 9b; add %[word], %[word], :lo12:9b; str %[word], %[cs]\n"
		"1:	ldr %w[word], [%[below]]; cmp %w[number], %w[word]; b.mi 8f\n"
		"2:	mov %[at], #0\n"
		"	subs %[last], %[size], #16; b.lo 3f\n"
		"21:	ldr q0, [%[from], %[at]]; str q0, [%[to], %[at]]\n"
		"	add %[at], %[at], #16; cmp %[at], %[last]; b.lo 21b\n"
		"	ldr q0, [%[from], %[last]]; str q0, [%[to], %[last]]\n"
		"	b 6f\n"
		"3:	adds %[last], %[last], #8; b.mi 4f\n"
		"	ldr %[word], [%[from]]; str %[word], [%[to]]; b.eq 6f\n"
		"	ldr %[word], [%[from], %[last]]; str %[word], [%[to], %[last]]\n"
		"	b 6f\n"
		"4:	adds %[last], %[last], #4; b.mi 5f\n"
		"	ldr %w[word], [%[from]]; str %w[word], [%[to]]; b.eq 6f\n"
		"	ldr %w[word], [%[from], %[last]]; str %w[word], [%[to], %[last]]\n"
		"	b 6f\n"
		"5:	ldrb %w[word], [%[from], %[at]]; strb %w[word], [%[to], %[at]]\n"
		"	add %[at], %[at], #1; cmp %[at], %[size]; b.lo 5b\n"
		"6:	add %[from], %[from], %[size]; add %[to], %[to], %[step]\n"
		"	subs %[count], %[count], #1; b.ne 2b\n"
		"7:	b 8f\n"
		"	.inst %c[signature]\n"
		"8:	str xzr, %[cs]\n"
		: [to] "+&r"(to), [from] "+&r"(from), [count] "+&r"(count), [word] "=&r"(word),
		  [at] "=&r"(at), [last] "=&r"(last), [cs] "+Q"(area->rseq_cs)
		: [step] "r"(to_step), [size] "r"(size), [below] "r"(revocation.below),
		  [number] "r"(revocation.number), [signature] "i"(RSEQ_SIG_CODE)
		: "v0", "cc", "memory");
#endif
	/* clang-format on */
	return count;
}

static struct rseq *rseq_area(void)
{
	return (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
}

bool copy_revocable_works(void)
{
	return __rseq_size && (int32_t)__atomic_load_n(&rseq_area()->cpu_id, __ATOMIC_RELAXED) >= 0;
}

bool copy_revocable(void *to, uint64_t to_step, const void *from, uint64_t size, uint64_t count,
		    struct revocation revocation)
{
	for (int tries = copy_revocable_works() ? TRIES : 0; tries && count; tries--) {
		uint64_t done = count - copy_sequence(rseq_area(), to, to_step, from, size, count,
						      revocation);

		to = (char *)to + done * to_step;
		from = (const char *)from + done * size;
		count -= done;
	}
	return !count;
}
#else
bool copy_revocable_works(void)
{
	return false;
}

bool copy_revocable(void *to, uint64_t to_step, const void *from, uint64_t size, uint64_t count,
		    struct revocation revocation)
{
	return false;
}
#endif

/* The kernel shows a thread's registers only once it has been switched out, and else "running". */
static int thread_was_off_cpu(int threads, const char *name)
{
	char path[NAME_MAX + sizeof("/syscall")], first = 'r';
	int fd, result;

	snprintf(path, sizeof(path), "%s/syscall", name);
	fd = openat(threads, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT && faccessat(threads, name, F_OK, 0) ? 1 : -1;
	result = read(fd, &first, 1) == 1 ? first != 'r' : errno == ESRCH ? 1 : -1;
	close(fd);
	return result;
}

/* In a /proc of another pid namespace, the number would be another process's. */
static bool proc_is_ours(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

int process_was_off_cpu(pid_t pid)
{
	char path[sizeof("/proc//task") + 11];
	const struct dirent *entry;
	DIR *threads;
	int result = 1;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	threads = proc_is_ours() ? opendir(path) : NULL;
	if (!threads)
		return -1;
	while (result > 0 && (errno = 0, entry = readdir(threads)))
		if (entry->d_name[0] != '.')
			result = thread_was_off_cpu(dirfd(threads), entry->d_name);
	if (result > 0 && errno)
		result = -1;
	closedir(threads);
	return result;
}
