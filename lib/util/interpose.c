// SPDX-License-Identifier: BSD-2-Clause
/* Wrappers for another library's calls, and the editing of its ELF tables. */
#include <dlfcn.h>
#include <link.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "util/interpose.h"
#include "util/system.h"

#if UINTPTR_MAX > UINT32_MAX
#define RELOCATION_SYMBOL ELF64_R_SYM
#else
#define RELOCATION_SYMBOL ELF32_R_SYM
#endif

typedef void (*function)(void);

_Thread_local unsigned int private_sockets_depth;
static function exit_hook, first_destructor;

static void socket_begin(void)
{
	if (private_sockets_depth)
		fd_private_begin();
}

static int socket_end(int fd)
{
	if (!private_sockets_depth)
		return fd_above_stdio(fd);
	fd = fd_private_end(fd);
	if (fd >= 0)
		return fd;
	errno = -fd;
	return -1;
}

static int wrap_socket(int domain, int type, int protocol)
{
	socket_begin();
	return socket_end(socket(domain, type | SOCK_CLOEXEC, protocol));
}

static int wrap_accept(int listener, struct sockaddr *address, socklen_t *size)
{
	socket_begin();
	return socket_end(accept4(listener, address, size, SOCK_CLOEXEC));
}

static int wrap_socketpair(int domain, int type, int protocol, int ends[2])
{
	guard_stdio();

	return socketpair(domain, type | SOCK_CLOEXEC, protocol, ends);
}

static int wrap_epoll_create(int size)
{
	return fd_above_stdio(epoll_create1(EPOLL_CLOEXEC));
}

static int wrap_close(int fd)
{
	fd_close(&fd);
	return 0;
}

static const struct {
	const char *name;
	function wrapper;
} wrappers[] = {
	{ "close", (function)wrap_close },
	{ "socket", (function)wrap_socket },
	{ "accept", (function)wrap_accept },
	{ "socketpair", (function)wrap_socketpair },
	{ "epoll_create", (function)wrap_epoll_create },
};

struct object {
	struct link_map *map;
	uintptr_t relro_start; /* the pages that the loader made read-only after relocating them */
	uintptr_t relro_end;
};

static int find_relro(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct object *object = arg;

	for (int i = 0; info->dlpi_addr == object->map->l_addr && i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &info->dlpi_phdr[i];
		uintptr_t start = info->dlpi_addr + header->p_vaddr;

		if (header->p_type != PT_GNU_RELRO)
			continue;
		object->relro_start = align_down(start, page_size());
		object->relro_end = align_down(start + header->p_memsz, page_size());
	}
	return 0;
}

/* In a static program the library has a C library of its own, whose errno is not ours. */
static bool object_find(struct object *object, void *handle)
{
	int *(*their_errno)(void) = (int *(*)(void))dlsym(handle, "__errno_location");

	*object = (struct object){ 0 };
	if (!their_errno || their_errno() != &errno ||
	    dlinfo(handle, RTLD_DI_LINKMAP, &object->map))
		return false;
	dl_iterate_phdr(find_relro, object);
	return true;
}

static uintptr_t dynamic_value(const struct object *object, long tag)
{
	for (const ElfW(Dyn) *entry = object->map->l_ld; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* Which of these addresses the loader has relocated depends on the tag and the architecture. */
static void *dynamic_table(const struct object *object, long tag)
{
	uintptr_t address = dynamic_value(object, tag), base = object->map->l_addr;

	return (void *)(address < base ? base + address : address);
}

static bool replace_pointer(const struct object *object, function *slot, function value)
{
	uintptr_t page = align_down((uintptr_t)slot, page_size());
	bool read_only = page >= object->relro_start && page < object->relro_end;

	if (read_only && mprotect((void *)page, page_size(), PROT_READ | PROT_WRITE))
		return false;
	__atomic_store_n(slot, value, __ATOMIC_RELEASE);
	if (read_only)
		mprotect((void *)page, page_size(), PROT_READ);
	return true;
}

/* Both kinds of relocation start with the same two fields. */
static void wrap_imports(const struct object *object, long table_tag, long size_tag, long kind)
{
	const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
	size_t step = kind == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
	const char *names = dynamic_table(object, DT_STRTAB);
	const char *table = dynamic_table(object, table_tag);
	size_t size = dynamic_value(object, size_tag);

	for (size_t at = 0; at < size; at += step) {
		const ElfW(Rel) *entry = (const void *)(table + at);
		const char *name = names + symbols[RELOCATION_SYMBOL(entry->r_info)].st_name;
		function *slot = (function *)(object->map->l_addr + entry->r_offset);

		for (size_t i = 0; *name && i < ARRAY_SIZE(wrappers); i++)
			if (!strcmp(name, wrappers[i].name))
				replace_pointer(object, slot, wrappers[i].wrapper);
	}
}

void interpose_descriptors(void *handle)
{
	struct object object;

	if (!object_find(&object, handle))
		return;
	wrap_imports(&object, DT_JMPREL, DT_PLTRELSZ, (long)dynamic_value(&object, DT_PLTREL));
	wrap_imports(&object, DT_RELA, DT_RELASZ, DT_RELA);
	wrap_imports(&object, DT_REL, DT_RELSZ, DT_REL);
}

static void wrap_destructor(void)
{
	exit_hook();
	first_destructor();
}

bool interpose_destructor(void *handle, void (*hook)(void))
{
	struct object object;
	function *last;
	size_t count;

	if (!object_find(&object, handle))
		return false;
	count = dynamic_value(&object, DT_FINI_ARRAYSZ) / sizeof(function);
	if (!count)
		return false;
	/* The array is run backwards. */
	last = (function *)dynamic_table(&object, DT_FINI_ARRAY) + count - 1;
	exit_hook = hook;
	first_destructor = *last;
	return replace_pointer(&object, last, wrap_destructor);
}
