// SPDX-License-Identifier: BSD-2-Clause
/* What the commands share. Results go to standard output, and all else to standard error. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

/* One write, so that the lines of two ranks do not mix. */
static printf_like(1, 0) void print_line(const char *format, va_list args)
{
	char text[1024];

	vsnprintf(text, sizeof(text), format, args);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
}

void complain(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(format, args);
	va_end(args);
}

_Noreturn void bad_usage(const char *command, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(format, args);
	va_end(args);
	fprintf(stderr, "Try '%s %s%s--help'.\n", program_invocation_short_name, command,
		*command ? " " : "");
	exit(STATUS_USAGE);
}

/* Whether @word is the option's whole name, with or without a value. */
static bool spells(const char *word, const struct option *option)
{
	size_t length = strcspn(word + 2, "=");

	return length == strlen(option->name) && !strncmp(word + 2, option->name, length);
}

static _Noreturn void refuse_option(const char *command, const char *word, bool lacks_value,
				    const struct option *options)
{
	bool is_long = !strncmp(word, "--", 2);

	while (is_long && options->name && !spells(word, options))
		options++;
	if (is_long && !options->name)
		bad_usage(command, "unknown option %s", word);
	if (lacks_value)
		bad_usage(command, "%s needs a value", word);
	if (is_long)
		bad_usage(command, "--%s takes no value", options->name);
	bad_usage(command, "unknown option -%c", optopt);
}

int next_option_of(int argc, char **argv, const char *letters, const struct option *options)
{
	int index = -1, option = getopt_long(argc, argv, letters, options, &index);
	const char *word = argv[optind - 1];

	if (option == ':' || option == '?')
		refuse_option(argv[0], word, option == ':', options);
	if (index < 0)
		return option;
	if (optarg == word)
		word = argv[optind - 2];
	/* A script that abbreviated would break when a later release adds an option. */
	if (!spells(word, &options[index]))
		bad_usage(argv[0], "unknown option %s; did you mean --%s?", word,
			  options[index].name);
	return option;
}

int next_option(int argc, char **argv, const struct option *options)
{
	return next_option_of(argc, argv, ":h", options);
}

void print_log(enum memtug_log_level level, const char *text, void *arg)
{
	static const char *const levels[] = { "log", "error", "warning", "info", "debug" };

	complain("%s: %s", levels[level < ARRAY_SIZE(levels) ? level : 0], text);
}

void ignore_log(enum memtug_log_level level, const char *text, void *arg)
{
}

uint64_t number_argument(const char *command, const char *option, uint64_t least, uint64_t most)
{
	uint64_t number = strtoull(optarg, NULL, 10);

	if (!*optarg || optarg[strspn(optarg, "0123456789")] || number < least || number > most)
		bad_usage(command, "%s: \"%s\" is not a number from %" PRIu64 " to %" PRIu64,
			  option, optarg, least, most);
	return number;
}

void json_string(const char *before, const char *name, const char *value)
{
	printf("%s\"%s\":%s", before, name, value ? "\"" : "null");
	if (!value)
		return;
	for (; *value; value++) {
		if ((unsigned char)*value < ' ')
			printf("\\u%04x", *value);
		else
			printf("%s%c", *value == '"' || *value == '\\' ? "\\" : "", *value);
	}
	putchar('"');
}
