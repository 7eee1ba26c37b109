/* SPDX-License-Identifier: BSD-2-Clause */
/* Public structs that start with their size, so that either side may be the newer one. */
#ifndef UTIL_ABI_H
#define UTIL_ABI_H

#include <stddef.h>

/* The size that a struct had when @member was its last. */
#define size_through(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/*
 * Reads the caller's struct into the @size bytes at @to, with zeroes for what it lacks, or for all
 * of it if @from is null. @first_size is the struct's size in the first release.
 */
int abi_read(void *to, size_t size, const void *from, size_t first_size);

/* Checks the size member of a struct that is to be filled in later. */
int abi_check(const void *user, size_t first_size);

/* Fills the caller's struct from the @size bytes at @from, leaving its size member alone. */
int abi_write(void *to, const void *from, size_t size, size_t first_size);

#endif
