// SPDX-License-Identifier: BSD-2-Clause
/* Settings that are not numbers: one of several words, a list of paths, or text. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "config/setting.h"
#include "config/text.h"

static const char *const path_names[PATH_COUNT + 1] = {
	[MEMTUG_PATH_MAPPED] = "mapped",
	[MEMTUG_PATH_DEVICE] = "device",
	[MEMTUG_PATH_CMA] = "cma",
	[MEMTUG_PATH_COPY] = "copy",
};

const char *memtug_path_name(int path)
{
	return path >= 0 && path < PATH_COUNT ? path_names[path] : NULL;
}

static void print_words(const char *const *words, const char *before_last, FILE *out)
{
	fputs(*words, out);
	while (*++words)
		fprintf(out, "%s%s", words[1] ? ", " : before_last, *words);
}

_Static_assert(sizeof(enum huge_policy) == sizeof(unsigned int), "a choice is an unsigned int");

static int choice_parse(const struct setting *setting, const char *text, void *member)
{
	for (unsigned int i = 0; setting->choices[i]; i++) {
		if (text_is(text, setting->choices[i])) {
			*(unsigned int *)member = i;
			return 0;
		}
	}
	return fail(-EINVAL, "is not a choice");
}

static void choice_print(const struct setting *setting, const void *member, FILE *out)
{
	fputs(setting->choices[*(const unsigned int *)member], out);
}

static void choice_print_range(const struct setting *setting, FILE *out)
{
	print_words(setting->choices, " or ", out);
}

const struct setting_type setting_choice = { choice_parse, choice_print, choice_print_range, NULL };

/* Takes a name off the front of *@text, with the comma or white space after it. */
static int take_path(const char **text)
{
	for (int path = 0; path < PATH_COUNT; path++) {
		const char *rest = text_after(*text, path_names[path]);

		if (!rest || (*rest && *rest != ',' && !text_blanks(rest)))
			continue;
		rest += text_blanks(rest);
		if (*rest == ',')
			rest += 1 + text_blanks(rest + 1);
		*text = rest;
		return path;
	}
	return fail(-EINVAL, "is not a list of paths");
}

static int paths_parse(const struct setting *setting, const char *text, void *member)
{
	struct path_order order = { .automatic = text_is(text, "auto") };
	unsigned int seen = 0;

	if (order.automatic)
		text = "mapped,device,cma,copy";
	do {
		int path = take_path(&text);

		if (path < 0)
			return path;
		if (seen & (1u << path))
			return fail(-EINVAL, "names %s twice", path_names[path]);
		seen |= 1u << path;
		order.path[order.count++] = path;
	} while (*text);
	*(struct path_order *)member = order;
	return 0;
}

static void paths_print(const struct setting *setting, const void *member, FILE *out)
{
	const struct path_order *order = member;

	if (order->automatic) {
		fputs("auto", out);
		return;
	}
	for (unsigned int i = 0; i < order->count; i++)
		fprintf(out, "%s%s", i ? "," : "", path_names[order->path[i]]);
}

static void paths_print_range(const struct setting *setting, FILE *out)
{
	fputs("auto, or a list from ", out);
	print_words(path_names, " and ", out);
}

const struct setting_type setting_paths = { paths_parse, paths_print, paths_print_range, NULL };

void setting_text_release(void *member)
{
	char **text = member;

	free(*text);
	*text = NULL;
}

static int text_parse(const struct setting *setting, const char *text, void *member)
{
	char *copy = NULL;

	if (strlen(text) >= PATH_MAX)
		return fail(-EINVAL, "is too long");
	for (const char *at = text; *at; at++)
		if ((unsigned char)*at < ' ')
			return fail(-EINVAL, "holds a control character");
	if (*text) {
		copy = strdup(text);
		if (!copy)
			return fail(-ENOMEM, "does not fit in memory");
	}
	setting_text_release(member);
	*(char **)member = copy;
	return 0;
}

void setting_text_print(const struct setting *setting, const void *member, FILE *out)
{
	const char *text = *(char *const *)member;

	text_print_value(text ? text : "", out);
}

static void directory_print_range(const struct setting *setting, FILE *out)
{
	fputs("a directory, or nothing", out);
}

const struct setting_type setting_directory = { text_parse, setting_text_print,
						directory_print_range, setting_text_release };

static void text_print_range(const struct setting *setting, FILE *out)
{
	fputs("any text, or nothing", out);
}

const struct setting_type setting_text = { text_parse, setting_text_print, text_print_range,
					   setting_text_release };
