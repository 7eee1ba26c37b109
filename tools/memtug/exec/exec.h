/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of memtug exec share. */
#ifndef EXEC_H
#define EXEC_H

#include "cli.h"

/* Exits if it cannot. With @print it also prints a line that does the same in a shell. */
void exec_set(const char *name, const char *value, bool print);

/* Makes libfabric find the provider, and Open MPI choose it. */
void exec_choose_provider(bool one_sided, bool print);

/* If @command is a launcher, makes sure that ranks on other nodes get what they need. */
char **exec_reach_other_nodes(char **command);

/* Fills @text with hexadecimal digits that nobody can guess. */
void exec_random(char *text, size_t size);

#endif
