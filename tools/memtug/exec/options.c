// SPDX-License-Identifier: BSD-2-Clause
/*
 * The options that put Open MPI on the provider. They go in the environment, so that they reach an
 * mpirun inside a script, and so that the user's own --mca options come first.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "exec.h"
#include "run/run.h"

#define PROVIDER "memtug"
#define PROVIDER_FILE "libmemtug-fi.so"

static const struct {
	const char *name;
	const char *value;
	bool one_sided;
} options[] = {
	{ "OMPI_MCA_pml", "cm", false },
	{ "OMPI_MCA_mtl", "ofi", false },
	/* Under the name mtl_ofi_provider_include, one-sided operations would not see it. */
	{ "OMPI_MCA_opal_common_ofi_provider_include", PROVIDER, false },
	{ "OMPI_MCA_btl", "self,ofi", true },
	{ "OMPI_MCA_osc", "sm,rdma", true },
	{ "OMPI_MCA_osc_rdma_btls", "ofi", true },
};

void exec_set(const char *name, const char *value, bool print)
{
	if (setenv(name, value, 1))
		run_die(name);
	if (!print)
		return;
	printf("export %s='", name);
	for (; *value; value++)
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	puts("'");
}

static void put_first(const char *name, const char *item, const char *separator, bool print)
{
	const char *old = getenv(name) ?: "";
	/* In the list of folders, this mark has to stay in front. */
	int mark = *old == '@';
	char *list;

	if (asprintf(&list, "%.*s%s%s%s", mark, old, item, old[mark] ? separator : "", old + mark) <
	    0)
		run_die(name);
	exec_set(name, list, print);
	free(list);
}

/* It lies beside the library that this program is using, wherever that was installed. */
static void find_provider(char *folder)
{
	char library[PATH_MAX], file[PATH_MAX + sizeof(PROVIDER_FILE)];
	Dl_info info;

	if (!dladdr(memtug_version(), &info) || !realpath(info.dli_fname, library))
		run_die("cannot find libmemtug");
	snprintf(folder, PATH_MAX, "%.*s/libfabric", (int)(strrchr(library, '/') - library),
		 library);
	snprintf(file, sizeof(file), "%s/" PROVIDER_FILE, folder);
	if (!access(file, R_OK))
		return;
	complain("%s: %s; it is built only where libfabric's headers are installed", file,
		 strerror(errno));
	exit(RUN_FAILED);
}

void exec_choose_provider(bool one_sided, bool print)
{
	const char *filter = getenv("FI_PROVIDER");
	char folder[PATH_MAX];

	find_provider(folder);
	put_first("FI_PROVIDER_PATH", folder, ":", print);
	/* Setting this where it was not would hide the providers that conduits use. */
	if (filter && *filter && *filter != '^')
		put_first("FI_PROVIDER", PROVIDER, ",", print);
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if (one_sided || !options[i].one_sided)
			exec_set(options[i].name, options[i].value, print);
}

void exec_random(char *text, size_t size)
{
	if (getrandom(text, size, 0) != (ssize_t)size)
		run_die("getrandom");
	for (size_t i = 0; i < size; i++)
		text[i] = "0123456789abcdef"[text[i] & 15];
	text[size - 1] = '\0';
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* Debian's are named mpirun.openmpi and so on. */
static bool is_mpirun(const char *name)
{
	return starts_with(name, "mpirun") || starts_with(name, "mpiexec") ||
	       starts_with(name, "orterun");
}

/* mpirun sends other nodes only its own variables, unless it is told to send more. */
static size_t list_variables(char ***result)
{
	size_t count = 0;
	char **names;

	while (environ[count])
		count++;
	names = calloc(count + 1, sizeof(*names));
	if (!names)
		run_die("memory");
	count = 0;
	for (char **entry = environ; *entry; entry++) {
		if (!starts_with(*entry, "FI_") && !starts_with(*entry, "MEMTUG_"))
			continue;
		names[count] = strndup(*entry, strcspn(*entry, "="));
		if (!names[count++])
			run_die("memory");
	}
	*result = names;
	return count;
}

/* mpirun refuses -x from a user of this list. */
static bool extend_env_list(char **command, char **names)
{
	static const char variable[] = "OMPI_MCA_mca_base_env_list";
	const char *separator = getenv("OMPI_MCA_mca_base_env_list_delimiter") ?: ";";

	for (; command[0] && command[1]; command++) {
		if (!strcmp(command[0], "mca_base_env_list")) {
			exec_set(variable, command[1], false);
			break;
		}
	}
	if (!getenv(variable))
		return false;
	for (; *names; names++)
		put_first(variable, *names, separator, false);
	if (command[0] && command[1])
		command[1] = getenv(variable);
	return true;
}

/* Each program of the command line, after a colon, has an environment of its own. */
static char **insert_exports(char **command, char **names, size_t count)
{
	size_t words = 0, programs = 1, used = 0;
	char **longer;

	for (; command[words]; words++)
		programs += !strcmp(command[words], ":");
	longer = calloc(words + 2 * count * programs + 1, sizeof(*longer));
	if (!longer)
		run_die("memory");
	for (size_t i = 0; i < words; i++) {
		longer[used++] = command[i];
		if (i && strcmp(command[i], ":"))
			continue;
		for (size_t k = 0; k < count; k++) {
			longer[used++] = (char *)"-x";
			longer[used++] = names[k];
		}
	}
	return longer;
}

char **exec_reach_other_nodes(char **command)
{
	const char *name = basename(command[0]);
	char key[33], **names;
	size_t count;

	/* Through any other command, the key might reach some ranks and not others. */
	if (!is_mpirun(name) && strcmp(name, "srun"))
		return command;
	if (!*(getenv("MEMTUG_JOB_KEY") ?: "")) {
		exec_random(key, sizeof(key));
		exec_set("MEMTUG_JOB_KEY", key, false);
	}
	if (!is_mpirun(name))
		return command;
	count = list_variables(&names);
	if (!extend_env_list(command, names))
		command = insert_exports(command, names, count);
	else
		while (count)
			free(names[--count]);
	free(names);
	return command;
}
