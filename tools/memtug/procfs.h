/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading the kernel's small text files, any of which may be absent or vanish. */
#ifndef PROCFS_H
#define PROCFS_H

#include "cli.h"

/* Reads as much as fits, and ends it with a zero. If that fails, @text is empty. */
bool read_text(char *text, size_t size, const char *path_format, ...) printf_like(3, 4);

/* The number that a file starts with, or @fallback. */
int64_t read_number(const char *path, int64_t fallback);

/* What follows @start on the first line of @text that begins with it, or null. */
const char *text_field(const char *text, const char *start);

/* The number there, or 0. */
uint64_t text_number(const char *text, const char *start);

/* Copies a line of somebody else's text, with '?' for all but printable ASCII. */
void copy_printable(char *to, size_t size, const char *from);

#endif
