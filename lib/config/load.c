// SPDX-License-Identifier: BSD-2-Clause
/*
 * Loads the settings: defaults, then the file, the environment and the options, each overwriting
 * the last. So a bad value is an error even where a stronger source would hide it. Warnings are
 * held back to the end, when the log level is known. Those about a value that would otherwise be
 * lost or misread in silence go to standard error, if the program has no log callback.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "config/file.h"
#include "config/setting.h"
#include "config/text.h"
#include "util/abi.h"

#define DEFAULT_FILE "/etc/memtug.conf"
#define PREFIX "MEMTUG_"
#define FILE_VARIABLE PREFIX "SETTINGS_FILE="
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* How much of a file's name a message shows, so that the rest of the message fits. */
#define FILE_NAME_SHOWN 200

/* The first byte of a held warning says whether it is printed when there is no log callback. */
#define URGENT "!"
#define ROUTINE " "

struct loader {
	struct config *config;
	enum source source;
	char place[FILE_NAME_SHOWN + 32]; /* where the text being read stands, for messages */
	FILE *warnings; /* one a line */
};

/* How the variables that are not settings start. */
static const char *const other_variables[] = {
	FILE_VARIABLE,
	/* The launcher's. */
	PREFIX "JOB=",
	PREFIX "RANK=",
	PREFIX "SIZE=",
	PREFIX "RUN_",
	PREFIX "EXEC_",
	/* Those of the tests, the build and the packages. */
	PREFIX "TEST_",
	PREFIX "VM_",
	PREFIX "BUILD",
	PREFIX "CACHE",
	PREFIX "OWN_HEADERS=",
	PREFIX "PREFIX=",
	PREFIX "LIBDIR=",
	PREFIX "VERSION=",
	/* What Autoconf, CMake and environment modules call the flags and the folder of a package. */
	PREFIX "CFLAGS=",
	PREFIX "LIBS=",
	PREFIX "DIR=",
	PREFIX "ROOT=",
	PREFIX "HOME=",
};

static int bad_value(const struct loader *loader, const struct setting *setting, const char *value,
		     int err)
{
	struct excerpt shown;
	char range[128] = "";
	FILE *out = fmemopen(range, sizeof(range) - 1, "w");

	if (out) {
		fputs("; it takes ", out);
		setting->type->print_range(setting, out);
		fclose(out);
	}
	return fail(err, "%s: %s: \"%s\" %s%s", loader->place, setting->name,
		    text_excerpt(value, &shown), memtug_last_error(), range);
}

static int assign(struct loader *loader, unsigned int index, char *text)
{
	const struct setting *setting = setting_at(index);
	const char *value = text_value(text, loader->source == SOURCE_FILE);
	unsigned char *source = &loader->config->source[index];
	struct excerpt shown;
	int err;

	if (!value)
		return bad_value(loader, setting, text_trim(text),
				 fail(-EINVAL, "does not end with its closing quote"));
	err = setting->type->parse(setting, value, setting_member(setting, loader->config));
	if (err < 0)
		return bad_value(loader, setting, value, err);
	if (err == SETTING_DOUBTFUL)
		fprintf(loader->warnings, URGENT "%s: %s: \"%s\" %s\n", loader->place,
			setting->name, text_excerpt(value, &shown), memtug_last_error());
	/* A program may well append to its options in order to override them. */
	if (*source == loader->source && *source != SOURCE_OPTIONS)
		fprintf(loader->warnings, ROUTINE "%s: %s is set twice, and this value counts\n",
			loader->place, setting->name);
	*source = loader->source;
	return 0;
}

/* Lines of a shell script or an environment file can be pasted as they are. */
static const char *bare_name(const char *name)
{
	const char *rest = text_after(name, "export");

	if (rest && text_blanks(rest))
		name = rest + text_blanks(rest);
	rest = text_after(name, PREFIX);
	return rest ? rest : name;
}

static bool is_name(const char *name)
{
	return *name && !name[strspn(name, LETTERS "0123456789_-.")];
}

/* Takes "name=value", which it overwrites. */
static int load_entry(struct loader *loader, char *entry)
{
	char *equals = strchr(entry, '=');
	struct excerpt shown;
	const char *name;
	int index;

	text_excerpt(entry, &shown);
	if (equals)
		*equals = '\0';
	name = bare_name(text_trim(entry));
	if (!equals || (!is_name(name) && loader->source != SOURCE_ENVIRONMENT))
		return fail(-EINVAL, "%s: \"%s\" is not of the form name = value", loader->place,
			    shown.text);
	index = setting_find(name);
	if (index >= 0)
		return assign(loader, index, equals + 1);
	/* A file or a program may be meant for several releases, but a variable is likely misspelt. */
	fprintf(loader->warnings, "%s%s: unknown setting \"%s\" is ignored\n",
		loader->source == SOURCE_ENVIRONMENT ? URGENT : ROUTINE, loader->place,
		text_excerpt(name, &shown));
	return 0;
}

static int load_copy(struct loader *loader, const char *entry)
{
	char *copy = strdup(entry);
	int err;

	if (!copy)
		return fail(-ENOMEM, "%s: no memory to read a setting", loader->place);
	err = load_entry(loader, copy);
	free(copy);
	return err;
}

static int load_defaults(struct config *config)
{
	int err = 0;

	for (unsigned int i = 0; !err && setting_at(i); i++) {
		const struct setting *setting = setting_at(i);

		err = setting->type->parse(setting, setting->default_value,
					   setting_member(setting, config));
	}
	return err;
}

/* Like secure_getenv(), which cannot list variables, this hides them from a set-id program. */
static char *const *variables(void)
{
	static char *const none[] = { NULL };

	return environ && !getauxval(AT_SECURE) ? environ : none;
}

static bool has_value(const char *variable)
{
	const char *equals = strchr(variable, '=');

	return equals && equals[1 + text_blanks(equals + 1)];
}

static const char *file_from_environment(void)
{
	for (char *const *variable = variables(); *variable; variable++)
		if (text_after(*variable, FILE_VARIABLE) && has_value(*variable))
			return *variable + strlen(FILE_VARIABLE);
	return NULL;
}

static void set_file_place(struct loader *loader, const char *path, unsigned int line)
{
	size_t hidden = strlen(path) - min_u64(strlen(path), FILE_NAME_SHOWN);

	/* A precision of 0 prints nothing for line 0. */
	snprintf(loader->place, sizeof(loader->place), "%s%s%s%.0u", hidden ? "..." : "",
		 path + hidden, line ? ":" : "", line);
	/* A message is one line. */
	for (char *end = strpbrk(loader->place, "\r\n"); end; end = strpbrk(end, "\r\n"))
		*end = '?';
}

static int load_lines(struct loader *loader, const char *path, char *text)
{
	int err = 0;

	for (unsigned int number = 1; !err; number++) {
		char *line = config_file_line(&text);

		if (!line)
			break;
		line += text_blanks(line);
		if (!*line || *line == '#' || *line == ';')
			continue;
		set_file_place(loader, path, number);
		err = load_entry(loader, line);
	}
	return err;
}

static int load_file(struct loader *loader, const char *path)
{
	char *text;
	int err;

	if (!path)
		path = file_from_environment();
	if (!path)
		path = access(DEFAULT_FILE, F_OK) ? "" : DEFAULT_FILE;
	if (!*path)
		return 0;
	loader->source = SOURCE_FILE;
	set_file_place(loader, path, 0);
	err = config_file_read(path, &text);
	if (err)
		return fail(err, "%s: %s", loader->place, memtug_last_error());
	err = load_lines(loader, path, text);
	free(text);
	return err;
}

static bool is_setting_variable(const char *variable)
{
	for (size_t i = 0; i < ARRAY_SIZE(other_variables); i++)
		if (text_after(variable, other_variables[i]))
			return false;
	return text_after(variable, PREFIX) && has_value(variable);
}

static int load_environment(struct loader *loader)
{
	int err = 0;

	loader->source = SOURCE_ENVIRONMENT;
	for (char *const *variable = variables(); !err && *variable; variable++) {
		if (!is_setting_variable(*variable))
			continue;
		snprintf(loader->place, sizeof(loader->place), "environment variable %.*s",
			 (int)strcspn(*variable, "=\r\n"), *variable);
		err = load_copy(loader, *variable);
	}
	return err;
}

static int load_options(struct loader *loader, const char *const *entries)
{
	int err = 0;

	loader->source = SOURCE_OPTIONS;
	snprintf(loader->place, sizeof(loader->place), "options");
	for (; !err && entries && *entries; entries++)
		err = load_copy(loader, *entries);
	return err;
}

static int load_sources(struct loader *loader, const struct memtug_options *options)
{
	int err = load_defaults(loader->config);

	if (!err)
		err = load_file(loader, options->settings_file);
	if (!err)
		err = load_environment(loader);
	if (!err)
		err = load_options(loader, options->settings);
	return err;
}

/* A process prints for one load only, since each of its endpoints would say the same. */
static void log_warnings(const struct log *log, char *warnings)
{
	static atomic_flag printed = ATOMIC_FLAG_INIT;
	bool print = false;

	for (char *line = config_file_line(&warnings); line; line = config_file_line(&warnings)) {
		log_print(log, MEMTUG_LOG_WARNING, "%s", line + 1);
		if (*line != *URGENT || log->fn || log->level < MEMTUG_LOG_WARNING)
			continue;
		print = print || !atomic_flag_test_and_set(&printed);
		if (print)
			fprintf(stderr, "memtug: warning: %s\n", line + 1);
	}
}

static int load(struct config *config, const struct memtug_options *options)
{
	struct loader loader = { .config = config };
	char *warnings;
	size_t length;
	int err;

	loader.warnings = open_memstream(&warnings, &length);
	if (!loader.warnings)
		return fail_errno("reading the settings");
	err = load_sources(&loader, options);
	if (text_stream_close(loader.warnings, &warnings))
		return fail(-ENOMEM, "no memory to read the settings");
	if (!err)
		log_warnings(&config->log, warnings);
	free(warnings);
	return err;
}

int config_load(struct config *config, const struct memtug_options *options)
{
	struct memtug_options known;
	int err;

	memset(config, 0, sizeof(*config));
	err = abi_read(&known, sizeof(known), options,
		       size_through(struct memtug_options, log_arg));
	if (err)
		return err;
	if (known.flags &
	    ~(MEMTUG_ENDPOINT_SHARED | MEMTUG_ENDPOINT_PROGRESS_THREAD | MEMTUG_ENDPOINT_NO_CANCEL))
		return fail(-EINVAL, "the options have unknown flags %#x", known.flags);
	config->flags = known.flags;
	config->log.fn = known.log;
	config->log.arg = known.log_arg;
	err = load(config, &known);
	if (err)
		config_release(config);
	return err;
}

void config_release(struct config *config)
{
	for (unsigned int i = 0; setting_at(i); i++) {
		const struct setting *setting = setting_at(i);

		if (setting->type->release)
			setting->type->release(setting_member(setting, config));
	}
	free(config->description);
	config->description = NULL;
}
