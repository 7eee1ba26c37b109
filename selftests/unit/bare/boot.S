/* SPDX-License-Identifier: GPL-2.0 */
/* A boot sector that enters long mode, turns AVX-512 on, and calls the program at 1 MiB. */
#define TABLES 0x1000
#define PRESENT_WRITABLE 0x3
#define LARGE_PAGE 0x80
#define CR4_PAE_SSE_XSAVE 0x40620
#define MSR_EFER 0xc0000080
#define EFER_LONG_MODE 0x100
#define CR0_PROTECTED_PAGED 0x80000013
#define XCR0_UP_TO_AVX512 0xe7

	.code16
	cli
	xor %eax, %eax
	mov %ax, %ds
	mov %ax, %es

	/* Three tables, which map the first 2 MiB to themselves. */
	mov $TABLES, %di
	mov $3 * 1024, %cx
	rep stosl
	movl $TABLES + 0x1000 + PRESENT_WRITABLE, TABLES
	movl $TABLES + 0x2000 + PRESENT_WRITABLE, TABLES + 0x1000
	movl $LARGE_PAGE + PRESENT_WRITABLE, TABLES + 0x2000
	mov $TABLES, %eax
	mov %eax, %cr3

	mov $CR4_PAE_SSE_XSAVE, %eax
	mov %eax, %cr4
	mov $MSR_EFER, %ecx
	rdmsr
	or $EFER_LONG_MODE, %eax
	wrmsr
	lgdt gdt_pointer
	mov $CR0_PROTECTED_PAGED, %eax
	mov %eax, %cr0
	ljmp $8, $long_mode

	.code64
long_mode:
	xor %ecx, %ecx
	xor %edx, %edx
	mov $XCR0_UP_TO_AVX512, %eax
	xsetbv
	mov $0x200000, %esp
	mov $0x100000, %eax
	call *%rax

gdt:
	.quad 0, 0x00209a0000000000
gdt_pointer:
	.word 15
	.long gdt

	.org 510
	.word 0xaa55
