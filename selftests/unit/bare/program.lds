/* SPDX-License-Identifier: GPL-2.0 */
/* A flat image at 1 MiB that starts with its entry point, and holds its own zeroes. */
SECTIONS {
	. = 0x100000;
	.all : { *(.entry) *(.text*) *(.rodata*) *(.got*) *(.data*) *(.bss*) *(COMMON) }
	/DISCARD/ : { *(.eh_frame) *(.init_array*) }
}
