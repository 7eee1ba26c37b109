/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Setting up the structs that start with their size. Include <memtug.h>, not this file.
 *
 * This is a system header, since C++ compilers would otherwise warn of each member that is left zero.
 */
#ifndef MEMTUG_INIT_H
#define MEMTUG_INIT_H

#if __INCLUDE_LEVEL__
#pragma GCC system_header
#endif

/*
 * Initialises a struct whose first member is size. The first argument is the variable or its type, and
 * any others set members by name: struct memtug_op op = MEMTUG_INIT(op, .flags = MEMTUG_OP_SYNC);
 */
#define MEMTUG_INIT(object, ...)                    \
	{                                           \
		.size = sizeof(object), __VA_ARGS__ \
	}

#endif
