// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes our variables reach ranks on other nodes. Hydra and Slurm send the whole environment, but
 * Open MPI's mpirun sends only OMPI_* and what it is told to.
 *
 * If mpirun is the command itself, we tell it on its command line. One inside a script can only be
 * reached through the environment, where mca_base_env_list is no use: Open MPI 4 refuses it along
 * with the script's own -x.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exec.h"
#include "mpi/forwarded.h"
#include "run/run.h"

#define ENV_LIST "mca_base_env_list"
#define ENV_LIST_VARIABLE "OMPI_MCA_" ENV_LIST

/* Open MPI 5 sends what this lists. */
#define HARVEST_VARIABLE "PMIX_MCA_pmdl_ompi_include_envars"

struct words {
	char **word; /* ends with a null; each is allocated */
	size_t count;
};

static void words_add(struct words *words, char *word)
{
	words->word = reallocarray(words->word, words->count + 2, sizeof(*words->word));
	if (!words->word)
		run_die("memory");
	words->word[words->count++] = word;
	words->word[words->count] = NULL;
}

static void words_free(struct words *words)
{
	while (words->count)
		free(words->word[--words->count]);
	free(words->word);
}

static void add_variables(struct words *names, const char *prefix)
{
	for (char **entry = environ; *entry; entry++)
		if (starts_with(*entry, prefix) && strchr(*entry, '='))
			words_add(names, format_text("%.*s", (int)strcspn(*entry, "="), *entry));
}

void forward_by_environment(void)
{
	struct words names = { 0 };

	add_variables(&names, FORWARDED_PREFIX);
	for (size_t i = 0; i < names.count; i++) {
		char *alias = format_text(FORWARDED_ALIAS "%s", names.word[i]);

		env_set(alias, getenv(names.word[i]));
		free(alias);
	}
	words_free(&names);
	if (!profiling_library())
		return;
	if (!getenv(HARVEST_VARIABLE))
		env_set(HARVEST_VARIABLE, "OMPI_*,OPAL_*");
	env_append(HARVEST_VARIABLE, "LD_PRELOAD", ",");
	env_append(HARVEST_VARIABLE, "ASAN_OPTIONS", ",");
}

/* Whether the user sets or sends @name with -x. Open MPI 5 refuses two values for one name. */
static bool has_export(char **part, const char *name)
{
	for (; part[0] && part[1] && strcmp(part[0], ":"); part++)
		if (list_contains("-x --x", part[0], " ") && starts_with(part[1], name) &&
		    strchr("=", part[1][strlen(name)]))
			return true;
	return false;
}

/* Each program of the command line, after a colon, has an environment of its own. */
static void insert_exports(struct command *command, const struct words *names)
{
	struct words longer = { 0 };

	for (char **word = command->words; *word; word++) {
		words_add(&longer, *word);
		if (word != command->words && (strcmp(*word, ":") || !word[1]))
			continue;
		for (size_t i = 0; i < names->count; i++) {
			if (has_export(word + 1, names->word[i]))
				continue;
			words_add(&longer, format_text("-x"));
			words_add(&longer, format_text("%s", names->word[i]));
		}
	}
	free(command->words);
	command->words = longer.word;
}

/* The value that the command line gives to an MCA parameter, or null. */
static char **find_parameter(char **words, const char *name)
{
	for (; words[0] && words[1]; words++)
		if (!strcmp(words[0], name))
			return words + 1;
	return NULL;
}

/* Takes over @list. Open MPI misreads a variable whose value has a '=', unless the list holds it. */
static char *add_to_env_list(char *list, const char *name, const char *separator)
{
	char *ends = format_text("%s=", separator), *longer;
	const char *value = getenv(name) ?: "";
	bool spelt_out = strchr(value, '=');

	if (!list_contains(list, name, ends) && !(spelt_out && strstr(value, separator))) {
		longer = format_text("%s%s%s%s%s", name, spelt_out ? "=" : "",
				     spelt_out ? value : "", separator, list);
		free(list);
		list = longer;
	}
	free(ends);
	return list;
}

/* Returns false if the user has no such list. */
static bool extend_env_list(struct command *command, const struct words *names)
{
	char **given = find_parameter(command->words, ENV_LIST);
	char **delimiter = find_parameter(command->words, ENV_LIST "_delimiter");
	const char *separator = delimiter ? *delimiter : getenv(ENV_LIST_VARIABLE "_delimiter");
	const char *own = given ? *given : getenv(ENV_LIST_VARIABLE);
	char *list;

	if (!own)
		return false;
	list = format_text("%s", own);
	for (size_t i = 0; i < names->count; i++)
		list = add_to_env_list(list, names->word[i], separator ?: ";");
	if (given) {
		free(*given);
		*given = list;
	} else {
		env_set(ENV_LIST_VARIABLE, list);
		free(list);
	}
	return true;
}

/* A launcher's option that replaces LD_PRELOAD would drop the profiling layer from some ranks. */
static void extend_preload_options(char **words, const char *library)
{
	for (; words[0] && words[1]; words++) {
		char **value = NULL, *longer;

		if (!list_contains("-x --x -env -genv --env --genv", words[0], " "))
			continue;
		if (starts_with(words[1], "LD_PRELOAD="))
			value = &words[1];
		else if (strstr(words[0], "env") && !strcmp(words[1], "LD_PRELOAD") && words[2])
			value = &words[2];
		if (!value || list_contains(*value, library, ": ="))
			continue;
		longer = format_text("%s:%s", *value, library);
		free(*value);
		*value = longer;
	}
}

static void tell_open_mpi(struct command *command)
{
	struct words names = { 0 };

	add_variables(&names, "FI_");
	add_variables(&names, "MEMTUG_");
	if (profiling_library()) {
		words_add(&names, format_text("LD_PRELOAD"));
		words_add(&names, format_text("ASAN_OPTIONS"));
	}
	if (!extend_env_list(command, &names))
		insert_exports(command, &names);
	words_free(&names);
}

void forward_by_command(struct command *command)
{
	char key[33];

	/* Conduits need a key. Through a script, it might reach some ranks and not others. */
	if (!*(getenv("MEMTUG_JOB_KEY") ?: "")) {
		random_text(key, sizeof(key));
		env_set("MEMTUG_JOB_KEY", key);
	}
	if (profiling_library())
		extend_preload_options(command->words, profiling_library());
	if (command->launcher == LAUNCHER_OPEN_MPI)
		tell_open_mpi(command);
}
