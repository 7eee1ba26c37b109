// SPDX-License-Identifier: BSD-2-Clause
/*
 * Lets libfabric find the provider, for programs that ask for it by name. MPI never picks it unasked.
 *
 * Once FI_PROVIDER_PATH is set, libfabric no longer looks in its usual places. That could hide the
 * provider of the site's own network, so unless ours is asked for we set it only where it cannot.
 */
#include <dlfcn.h>
#include <glob.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exec.h"

#define PATH_VARIABLE "FI_PROVIDER_PATH"
#define PROVIDER "memtug"
#define PROVIDER_FILE "libmemtug-fi.so"

static bool provider_is_named(const struct command *command)
{
	static const char *const variables[] = {
		"FI_PROVIDER",
		"OMPI_MCA_opal_common_ofi_provider_include",
		"OMPI_MCA_mtl_ofi_provider_include",
	};

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		if (list_contains(getenv(variables[i]), PROVIDER, ","))
			return true;
	for (char **word = command->words; *word; word++)
		if (list_contains(*word, PROVIDER, ",=") || !strcmp(*word, PATH_VARIABLE))
			return true;
	return false;
}

static bool folder_has_other_provider(const char *folder)
{
	char *pattern = format_text("%s/{.,libfabric}/lib*-fi.so", folder);
	bool found = false;
	glob_t files;

	if (!glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &files)) {
		for (size_t i = 0; i < files.gl_pathc; i++)
			found |= !!strcmp(basename(files.gl_pathv[i]), PROVIDER_FILE);
		globfree(&files);
	}
	free(pattern);
	return found;
}

static bool site_has_loadable_provider(const struct command *command)
{
	Dl_info info;
	const char *libc = dladdr(gnu_get_libc_version(), &info) ? info.dli_fname : "";
	char *folders = format_text("%.*s:/usr/local/lib:%s/lib:%s", (int)(basename(libc) - libc),
				    libc, command->prefix ?: "", getenv("LD_LIBRARY_PATH") ?: "");
	char *rest = folders, *folder;
	bool found = false;

	while (!found && (folder = strsep(&rest, ":")))
		found = *folder && folder_has_other_provider(folder);
	free(folders);
	return found;
}

/* In the list of folders, a leading @ has to stay in front. */
static void put_folder_first(const char *folder, const char *path)
{
	int mark = *path == '@';
	char *longer;

	if (list_contains(path + mark, folder, ":"))
		longer = format_text("%s", path);
	else
		longer = format_text("%.*s%s%s%s", mark, path, folder, path[mark] ? ":" : "",
				     path + mark);
	env_set(PATH_VARIABLE, longer);
	free(longer);
}

void provider_enable(const struct command *command)
{
	char *folder = format_text("%s/libfabric", command->libdir);
	char *file = format_text("%s/" PROVIDER_FILE, folder);
	const char *path = getenv(PATH_VARIABLE) ?: "";
	bool named = provider_is_named(command);

	if (access(file, R_OK) || strchr(folder, ':')) {
		if (named)
			report_obstacle("libfabric provider", "%s is missing, or has a ':'", file);
	} else if (named || (command->launcher == LAUNCHER_NONE &&
			     (*path || !site_has_loadable_provider(command)))) {
		put_folder_first(folder, path);
	}
	free(file);
	free(folder);
}
