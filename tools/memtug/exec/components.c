// SPDX-License-Identifier: BSD-2-Clause
/*
 * Adds the folder of our components to those that Open MPI searches. They then win by priority,
 * unless the user's own selection leaves them out.
 *
 * Open MPI stops searching at the first folder that does not exist. So ours goes behind those that
 * do, where a node that lacks it loses nothing.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exec.h"

#define PART "Open MPI components"
#define PATH_VARIABLE "OMPI_MCA_mca_base_component_path"
#define DEFAULT_PATH "SYSTEM_DEFAULT:USER_DEFAULT"

/*
 * Open MPI 5 copies the variable to PMIx's, and PMIx then complains of every entry. It leaves a value
 * with a '=' alone, so the list ends with a folder that cannot exist.
 */
#define LAST_ENTRY "/dev/null/not=for-pmix"

/* The list's separator, and what a shell expands in the quotes that mpirun puts on ssh's line. */
#define UNSAFE_CHARACTERS ":\"$`\\\n"

static bool file_sets_path(const char *name)
{
	FILE *file = fopen(name, "re");
	bool found = false;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return false;
	while (!found && getline(&line, &size, file) > 0) {
		line[strcspn(line, "#")] = '\0';
		found = strstr(line, "mca_base_component_path") ||
			strstr(line, "mca_component_path");
	}
	free(line);
	fclose(file);
	if (found)
		report_obstacle(PART, "%s sets the component path, which must list ours", name);
	return found;
}

static bool folder_sets_path(const char *folder, const char *name)
{
	char *file = folder ? format_text("%s/%s", folder, name) : NULL;
	bool found = file && file_sets_path(file);

	free(file);
	return found;
}

static bool list_sets_path(const char *list)
{
	char *copy = format_text("%s", list ?: ""), *rest = copy, *name;
	bool found = false;

	while (!found && (name = strsep(&rest, ",:")))
		found = file_sets_path(name);
	free(copy);
	return found;
}

static bool names_parameter_files(const char *option)
{
	return list_contains("-tune --tune -am --am mca_base_param_files", option, " ");
}

/* Our variable would override a parameter file, so a file that sets the path rules it out. */
static bool parameter_file_sets_path(const struct command *command)
{
	const char *prefix = getenv("OPAL_PREFIX") ?: command->prefix;

	for (char **word = command->words; word[0] && word[1]; word++)
		if (command->launcher == LAUNCHER_OPEN_MPI && names_parameter_files(word[0]) &&
		    list_sets_path(word[1]))
			return true;
	return list_sets_path(getenv("OMPI_MCA_mca_base_param_files")) ||
	       folder_sets_path(getenv("HOME"), ".openmpi/mca-params.conf") ||
	       folder_sets_path(getenv("OPAL_SYSCONFDIR"), "openmpi-mca-params.conf") ||
	       folder_sets_path(prefix, "etc/openmpi-mca-params.conf") ||
	       (prefix && !strcmp(prefix, "/usr") &&
		folder_sets_path("/etc/openmpi", "openmpi-mca-params.conf"));
}

static bool folder_exists(const char *entry, int length)
{
	char *name = format_text("%.*s", length, entry);
	bool exists;

	if (list_contains("USER_DEFAULT USR_DEFAULT", name, " ")) {
		free(name);
		name = format_text("%s/.openmpi/components", getenv("HOME") ?: "");
	}
	exists = list_contains("SYSTEM_DEFAULT SYS_DEFAULT", name, " ") || *name == '~' ||
		 !access(name, R_OK);
	free(name);
	return exists;
}

static void insert_folder(const char *path, const char *folder)
{
	const char *rest = path;
	char *longer;

	if (list_contains(path, folder, ":")) {
		env_set(PATH_VARIABLE, path);
		return;
	}
	while (*rest && (*rest == ':' || folder_exists(rest, strcspn(rest, ":"))))
		rest += *rest == ':' ? 1 : strcspn(rest, ":");
	if (*rest)
		longer = format_text("%.*s%s:%s:" LAST_ENTRY, (int)(rest - path), path, folder,
				     rest);
	else
		longer = format_text("%s:%s:" LAST_ENTRY, path, folder);
	env_set(PATH_VARIABLE, longer);
	free(longer);
}

void components_enable(const struct command *command, bool one_sided)
{
	char *folder = format_text("%s/memtug/openmpi", command->libdir);
	char *own_path = format_text("%s", getenv(PATH_VARIABLE) ?: "");

	if (access(folder, R_OK))
		report_obstacle(PART, "%s is missing; it is built from Open MPI's own headers",
				folder);
	else if (strpbrk(folder, UNSAFE_CHARACTERS))
		report_obstacle(PART, "Open MPI cannot take the '%c' in %s",
				*strpbrk(folder, UNSAFE_CHARACTERS), folder);
	else if (getenv("OMPI_MCA_mca_component_path"))
		report_obstacle(PART, "OMPI_MCA_mca_component_path is set, and must list ours");
	else if (*own_path || !parameter_file_sets_path(command))
		insert_folder(*own_path ? own_path : DEFAULT_PATH, folder);
	if (!one_sided)
		env_set("OMPI_MCA_osc_memtug_priority", "-1");
	free(own_path);
	free(folder);
}
