/* SPDX-License-Identifier: BSD-2-Clause */
/* What the commands share: exit codes, messages, options and JSON. */
#ifndef CLI_H
#define CLI_H

#include <getopt.h>
#include <memtug.h>
#include <stdbool.h>

#include "config/units.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define printf_like(text, first) __attribute__((__format__(printf, text, first)))

enum status {
	STATUS_OK,
	STATUS_FAILED, /* a process died, data was wrong, or a resource ran out */
	STATUS_USAGE, /* a bad argument or setting */
	STATUS_UNAVAILABLE, /* no allowed path works here */
};

/* Each command takes the arguments from its own name on. */
enum status info_main(int argc, char **argv);
enum status doctor_main(int argc, char **argv);
enum status top_main(int argc, char **argv);
enum status run_main(int argc, char **argv);
enum status exec_main(int argc, char **argv);
enum status bench_main(int argc, char **argv);
enum status tune_main(int argc, char **argv);

/* memtug info --transports */
enum status show_transports(bool json);

/* Prints a line on standard error. */
void complain(const char *format, ...) printf_like(1, 2);

/* Prints a line on standard error, points to @command's help, and exits. */
_Noreturn void bad_usage(const char *command, const char *format, ...) printf_like(2, 3);

/* getopt_long() with -h as the one short option, and no abbreviations. It exits on a bad one. */
int next_option(int argc, char **argv, const struct option *options);

/* The same with getopt's string of short options, which must ask for ':' to be returned. */
int next_option_of(int argc, char **argv, const char *letters, const struct option *options);

/* A memtug_log_fn that prints on standard error. */
void print_log(enum memtug_log_level level, const char *text, void *arg);

/* A memtug_log_fn for when another process reports. With none, the library itself would. */
void ignore_log(enum memtug_log_level level, const char *text, void *arg);

/* Opens an endpoint, which prints any warnings about the settings. Exits if that fails. */
struct memtug_endpoint *open_endpoint(const char *const *settings);

/* The value of a setting that exists. It lasts until the next look at a setting. */
const char *setting_value(struct memtug_endpoint *endpoint, const char *name);

/* Reads the value of the option just met, in decimal. Exits if it is no number in the range. */
uint64_t number_argument(const char *command, const char *option, uint64_t least, uint64_t most);

/* Prints @before, then "@name":"@value", or "@name":null. */
void json_string(const char *before, const char *name, const char *value);

#endif
