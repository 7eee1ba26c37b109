// SPDX-License-Identifier: BSD-2-Clause
/* Finds out which launcher a command is, if any. It runs nothing, since that would delay the job. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exec.h"
#include "run/run.h"

/* The file that execvp() would run, with links resolved, or null. */
static char *resolve_program(const char *name)
{
	const char *path = getenv("PATH") ?: "/bin:/usr/bin";
	char *found = NULL;

	if (strchr(name, '/'))
		return realpath(name, NULL);
	for (bool more = true; more && !found;) {
		int length = strcspn(path, ":");
		char *file = format_text("%.*s%s%s", length, path, length ? "/" : "", name);

		if (!access(file, X_OK))
			found = realpath(file, NULL);
		free(file);
		more = path[length];
		path += length + 1;
	}
	return found;
}

/* @path is absolute. */
static void strip_last_component(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		*slash = '\0';
}

/* Every MPI has an mpirun and an mpiexec. Most are links to a name that tells whose they are. */
static bool is_open_mpi_launcher(const char *file)
{
	static const char *const own_names[] = { "orterun", "prterun", "mpirun.openmpi",
						 "mpiexec.openmpi" };
	const char *name = basename(file);
	char *sibling;
	bool found;

	for (size_t i = 0; i < ARRAY_SIZE(own_names); i++)
		if (!strcmp(name, own_names[i]))
			return true;
	if (strcmp(name, "mpirun") && strcmp(name, "mpiexec"))
		return false;
	sibling = format_text("%.*sompi_info", (int)(name - file), file);
	found = !access(sibling, X_OK);
	free(sibling);
	return found;
}

static enum launcher_kind classify_launcher(const char *word, const char *file)
{
	const char *name = basename(word);

	if (file && is_open_mpi_launcher(file))
		return LAUNCHER_OPEN_MPI;
	if (!strcmp(name, "srun") || (file && !strcmp(basename(file), "mpiexec.hydra")))
		return LAUNCHER_OTHER;
	return LAUNCHER_NONE;
}

/* Our other files lie beside the library that this program is using, wherever that was installed. */
static char *find_libdir(void)
{
	Dl_info info;
	char *path = dladdr(memtug_version(), &info) ? realpath(info.dli_fname, NULL) : NULL;

	if (!path)
		run_die("cannot find libmemtug");
	strip_last_component(path);
	return path;
}

void command_init(struct command *command, char **words)
{
	char *file = *words ? resolve_program(*words) : NULL;
	size_t count = 0;

	command->launcher = *words ? classify_launcher(*words, file) : LAUNCHER_NONE;
	if (command->launcher != LAUNCHER_OPEN_MPI) {
		free(file);
		file = resolve_program("mpirun");
	}
	for (int i = 0; i < 2 && file; i++)
		strip_last_component(file);
	command->prefix = file;
	command->libdir = find_libdir();
	while (words[count])
		count++;
	command->words = calloc(count + 1, sizeof(*words));
	if (!command->words)
		run_die("memory");
	while (count--)
		command->words[count] = format_text("%s", words[count]);
}

void command_release(struct command *command)
{
	for (char **word = command->words; *word; word++)
		free(*word);
	free(command->words);
	free(command->prefix);
	free(command->libdir);
}
