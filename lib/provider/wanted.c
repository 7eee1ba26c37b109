// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps MPI from choosing the provider merely because it is installed.
 *
 * libfabric lists us last, so a program that takes the first match never gets us by accident. But MPI
 * libraries search the whole list for any provider that they do not know to be slow, and then prefer
 * it to their own shared memory.
 */
#include <dlfcn.h>
#include <link.h>

#include "provider.h"

static bool list_names_us(const char *list)
{
	if (!list || *list == '^')
		return false;
	for (size_t length; *list; list += length + !!list[length]) {
		length = strcspn(list, ",");
		if (length == strlen(PROVIDER_NAME) && !strncasecmp(list, PROVIDER_NAME, length))
			return true;
	}
	return false;
}

static int is_mpi_library(struct dl_phdr_info *object, size_t size, void *arg)
{
	return !strncmp(basename(object->dlpi_name), "libmpi", strlen("libmpi"));
}

/* An interpreter may have loaded MPI without making its symbols global. */
static bool is_mpi_program(void)
{
	return dlsym(RTLD_DEFAULT, "PMPI_Get_library_version") ||
	       dl_iterate_phdr(is_mpi_library, NULL);
}

/* Open MPI's parameters may come from a file, so we ask it. */
static const char *open_mpi_parameter(const char *name)
{
	int (*find)(const char *, int *) = dlsym(RTLD_DEFAULT, "mca_base_var_find_by_name");
	int (*get)(int, const void *, void *, void *) = dlsym(RTLD_DEFAULT,
							      "mca_base_var_get_value");
	const char **value = NULL;
	int index;

	if (!find || !get || find(name, &index) || get(index, &value, NULL, NULL) || !value)
		return NULL;
	return *value;
}

static bool hints_name_us(const struct fi_info *hints)
{
	const struct fi_fabric_attr *fabric = hints ? hints->fabric_attr : NULL;
	const struct fi_domain_attr *domain = hints ? hints->domain_attr : NULL;

	return (fabric && (list_names_us(fabric->prov_name) || list_names_us(fabric->name))) ||
	       (domain && list_names_us(domain->name));
}

bool provider_is_wanted(const struct fi_info *hints)
{
	static const char *const variables[] = {
		"FI_PROVIDER",
		"OMPI_MCA_opal_common_ofi_provider_include",
		"OMPI_MCA_mtl_ofi_provider_include",
	};

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		if (list_names_us(getenv(variables[i])))
			return true;
	return hints_name_us(hints) || !is_mpi_program() ||
	       list_names_us(open_mpi_parameter("opal_common_ofi_provider_include")) ||
	       list_names_us(open_mpi_parameter("mtl_ofi_provider_include"));
}
