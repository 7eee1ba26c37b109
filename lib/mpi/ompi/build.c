// SPDX-License-Identifier: BSD-2-Clause
/*
 * Compares the libmpi and libopen-pal that are loaded with those that were installed at compile
 * time, whose identities tools/make/library-id gave: a build ID, or else a file's size and time.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "mpi/ompi/build.h"

#define ID_MAX 130

/* Both libraries have had these functions in every release. */
extern void ompi_mpi_finalize(void) __attribute__((__weak__));
extern void opal_progress(void) __attribute__((__weak__));

struct library {
	const char *path;
	char id[ID_MAX];
};

static void read_build_id(const char *note, const char *end, size_t align, char *id)
{
	while (note + sizeof(ElfW(Nhdr)) <= end) {
		const ElfW(Nhdr) *header = (const void *)note;
		size_t start = (sizeof(*header) + header->n_namesz + align - 1) & -align;
		const unsigned char *bytes = (const unsigned char *)note + start;

		if (header->n_type == NT_GNU_BUILD_ID && 2 * header->n_descsz < ID_MAX &&
		    !strcmp((const char *)(header + 1), "GNU"))
			for (size_t i = 0; i < header->n_descsz; i++)
				sprintf(id + 2 * i, "%02x", bytes[i]);
		note += (start + header->n_descsz + align - 1) & -align;
	}
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *arg)
{
	struct library *library = arg;

	if (strcmp(object->dlpi_name, library->path))
		return 0;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const char *start = (const char *)(object->dlpi_addr + segment->p_vaddr);

		if (segment->p_type == PT_NOTE)
			read_build_id(start, start + segment->p_memsz,
				      segment->p_align == 8 ? 8 : 4, library->id);
	}
	return 1;
}

/* Whether the library that defines @function has the identity @id. */
static bool library_is(void (*function)(void), const char *id)
{
	struct library library = { 0 };
	struct stat file;
	Dl_info info;

	if (!function || !dladdr((void *)function, &info))
		return false;
	library.path = info.dli_fname;
	dl_iterate_phdr(visit_object, &library);
	if (!*library.id && !stat(library.path, &file))
		snprintf(library.id, sizeof(library.id), "%lld-%lld", (long long)file.st_size,
			 (long long)file.st_mtime);
	return *id && !strcmp(library.id, id);
}

const char *build_obstacle(void)
{
	if (library_is(ompi_mpi_finalize, LIBMPI_ID) && library_is(opal_progress, LIBOPAL_ID))
		return NULL;
	return "memtug's components were compiled for another build of Open MPI";
}
