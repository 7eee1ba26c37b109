/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * memtug exec runs a command in an environment in which MPI programs load memtug. It only adds to
 * the places where MPI looks, and selects nothing, so whatever the user has chosen still holds.
 */
#ifndef EXEC_H
#define EXEC_H

#include "cli.h"

enum launcher_kind {
	LAUNCHER_NONE, /* a script, which may call any launcher, or a program */
	LAUNCHER_OPEN_MPI,
	LAUNCHER_OTHER, /* one that sends its whole environment to every rank */
};

struct command {
	char **words; /* ends with a null, and is empty under --print */
	enum launcher_kind launcher;
	char *prefix; /* where its launcher, or else the mpirun in PATH, is installed; may be null */
	char *libdir; /* the folder of libmemtug */
};

/* command.c */
void command_init(struct command *command, char **words);
void command_release(struct command *command);

/* environment.c. These exit if memory runs out. */
char *format_text(const char *format, ...) printf_like(1, 2);
bool starts_with(const char *text, const char *start);

/* Fills @text with hexadecimal digits that nobody can guess. */
void random_text(char *text, size_t size);

/* From now on env_set() also prints a line that does the same in a shell. */
void env_start_printing(void);
void env_set(const char *name, const char *value);
bool list_contains(const char *list, const char *item, const char *separators);

/* Add @item to the list in a variable, unless it is there. */
void env_prepend(const char *name, const char *item, const char *separator);
void env_append(const char *name, const char *item, const char *separator);

/* The three ways into an MPI program. One that cannot be used tells report_obstacle() why. */
void components_enable(const struct command *command, bool one_sided);
void profiling_enable(const struct command *command);
void provider_enable(const struct command *command);

/* The file that profiling_enable() preloaded, or null. */
const char *profiling_library(void);

/* forward.c: makes our variables reach ranks on other nodes. This may lengthen the command. */
void forward_by_environment(void);
void forward_by_command(struct command *command);

/* report.c */
void report_obstacle(const char *part, const char *format, ...) printf_like(2, 3);
void report_print_obstacles(void);

/* Returns the socket on which ranks report, or -1. With @count they count their calls. */
int report_listen(bool count);
void report_receive(int fd);
void report_print_summary(void);

/* Prints one line if no rank used memtug. */
void report_print_if_unused(void);

/* supervise.c: runs the command, and returns its wait status. */
int supervise(char **words, int report_fd);

#endif
