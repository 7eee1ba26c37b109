// SPDX-License-Identifier: BSD-2-Clause
/*
 * The object that memtug exec preloads into every process of a job, MPI or not.
 *
 * It defines no name of MPI's, so a program that looks for one finds just what it would without
 * memtug, and serial stubs and profiling tools are called as before. Instead, when a known MPI library
 * is loaded, it puts stubs in place of that library's collectives, under both their MPI_ and their
 * PMPI_ names. So it lies below every tool, and the Fortran bindings reach it too. The stubs go
 * straight on to the MPI until MPI_Init has loaded the profiling layer, and that has agreed to start.
 *
 * Attaching runs under the dynamic linker's lock. After that, only MPI_Init changes anything.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "mpi/pmpi/calls.h"
#include "mpi/pmpi/preload/elf.h"
#include "mpi/pmpi/preload/exports.h"

#define SYMBOL_MAX 32

static struct call_table calls;
static const char *soname; /* of the MPI that has the stubs */
static bool may_start; /* every stub is in place, and the MPI has not been initialised */

/* Every argument of these calls is an integer or a pointer, and travels as a word in any MPI. */
#define WORDS_1(type) type a
#define WORDS_5(type) type a, type b, type c, type d, type e
#define WORDS_6(type) WORDS_5(type), type f
#define WORDS_7(type) WORDS_6(type), type g
#define WORDS_8(type) WORDS_7(type), type h
#define WORDS_9(type) WORDS_8(type), type i

#define STUB(name, count)                                                              \
	static int stub_##name(WORDS_##count(uintptr_t))                               \
	{                                                                              \
		return ((int (*)(WORDS_##count(uintptr_t)))calls.target[CALL_##name])( \
			WORDS_##count());                                              \
	}
#define STUBS(name, count) STUB(name, count) STUB(name##_c, count)

FOR_EACH_COUNTED_CALL(STUBS)
STUB(Barrier, 1)

/* The layer for an MPI lies beside this file, and is named after the MPI's library. */
static const struct pmpi_layer *load_layer(void)
{
	const struct pmpi_layer *layer = NULL;
	char path[PATH_MAX];
	const char *slash;
	void *handle;
	Dl_info self;

	slash = dladdr(&calls, &self) ? strrchr(self.dli_fname, '/') : NULL;
	if (!slash || snprintf(path, sizeof(path), "%.*s/pmpi-%s", (int)(slash - self.dli_fname),
			       self.dli_fname, soname) >= (int)sizeof(path))
		return NULL;
	handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (handle)
		layer = dlsym(handle, "memtug_pmpi_layer");
	dlerror();
	return layer;
}

static const struct pmpi_layer *before_init(void)
{
	const struct pmpi_layer *layer = may_start ? load_layer() : NULL;

	may_start = false;
	return layer && layer->prepare(&calls) ? layer : NULL;
}

static int after_init(const struct pmpi_layer *layer, int err)
{
	if (layer && !err)
		layer->start();
	return err;
}

static int stub_Init(int *argc, char ***argv)
{
	const struct pmpi_layer *layer = before_init();

	return after_init(layer, ((int (*)(int *, char ***))calls.stock[CALL_Init])(argc, argv));
}

static int stub_Init_thread(int *argc, char ***argv, int required, int *provided)
{
	int (*init)(int *, char ***, int, int *) = (void *)calls.stock[CALL_Init_thread];
	const struct pmpi_layer *layer = before_init();

	return after_init(layer, init(argc, argv, required, provided));
}

static int stub_Session_init(uintptr_t info, uintptr_t handler, void *session)
{
	int (*init)(uintptr_t, uintptr_t, void *) = (void *)calls.stock[CALL_Session_init];

	if (may_start)
		calls.has_session = true;
	return init(info, handler, session);
}

#define ENTRY(name) { #name, (any_fn)stub_##name },
#define ENTRIES(name, ...) ENTRY(name) ENTRY(name##_c)

/* In the order of enum call_id. */
static const struct {
	const char *name;
	any_fn function;
} stubs[CALLS] = { FOR_EACH_COUNTED_CALL(ENTRIES) ENTRY(Barrier) ENTRY(Init) ENTRY(Init_thread)
			   ENTRY(Session_init) };

/* The MPI_ name is an alias of the PMPI_ one, or else a function that calls it. */
static bool redefine_call(const struct dl_phdr_info *library, enum call_id call)
{
	Elf64_Addr stock, stub = (Elf64_Addr)stubs[call].function;
	char name[SYMBOL_MAX] = "PMPI_";

	strcat(name, stubs[call].name);
	stock = elf_function(library, name);
	calls.stock[call] = calls.target[call] = (any_fn)stock;
	if (elf_function(library, name + 1) != stock)
		return false;
	return !stock ||
	       (elf_redefine(library, name, stub) && elf_redefine(library, name + 1, stub));
}

static bool attach(const struct dl_phdr_info *library)
{
	Elf64_Addr from[CALLS], to[CALLS];

	for (enum call_id call = 0; call < CALLS; call++) {
		if (!redefine_call(library, call))
			return false;
		from[call] = (Elf64_Addr)calls.stock[call];
		to[call] = (Elf64_Addr)stubs[call].function;
	}
	return elf_rebind(from, to, CALLS);
}

struct search {
	struct dl_phdr_info library;
	const char *soname;
	bool settled; /* no object is new, or one that has the stubs is still loaded */
};

static const char *known_soname(const struct dl_phdr_info *object)
{
	static const char *const known[] = { "libmpi.so.40", "libmpi.so.12", "libmpich.so.12" };
	const char *name = strstr(object->dlpi_name, "libmpi") ? elf_soname(object) : NULL;

	for (size_t i = 0; name && i < sizeof(known) / sizeof(*known); i++)
		if (!strcmp(name, known[i]))
			return known[i];
	return NULL;
}

static int consider_object(struct dl_phdr_info *object, size_t size, void *arg)
{
	const char *name = known_soname(object);
	struct search *search = arg;

	if (name && elf_function(object, "PMPI_Bcast") == (Elf64_Addr)stub_Bcast)
		search->settled = true;
	if (name && !search->soname) {
		search->library = *object;
		search->soname = name;
	}
	return search->settled;
}

static int count_loads(struct dl_phdr_info *object, size_t size, void *loads)
{
	*(unsigned long long *)loads = object->dlpi_adds;
	return 1;
}

/* A program may unload an MPI that it has only looked at, and then load another. */
static __attribute__((__constructor__)) void look_for_mpi(void)
{
	static unsigned long long loads_seen;
	struct search search = { .settled = false };
	unsigned long long loads = 0;
	int saved_errno = errno;

	dl_iterate_phdr(count_loads, &loads);
	if (loads == loads_seen)
		return;
	loads_seen = loads;
	dl_iterate_phdr(consider_object, &search);
	if (search.soname && !search.settled) {
		soname = search.soname;
		may_start = attach(&search.library);
	}
	errno = saved_errno;
}

/*
 * The start-up code of every shared library calls this if it exists, for gprof's sake, once all the
 * objects that are being loaded have been relocated and before their constructors. That tells us of
 * each dlopen(), which we could not wrap without changing where it searches.
 */
void __gmon_start__(void)
{
	look_for_mpi();
}

/* AddressSanitizer would refuse to run after another library, lest that define malloc(). */
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
