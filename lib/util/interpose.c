// SPDX-License-Identifier: BSD-2-Clause
/*
 * Wrappers for another library's calls, and the editing of its ELF tables.
 *
 * A process may hold two copies of this library, each with its own private sockets. So the wrappers
 * that track those pass every other call to the wrapper that they replaced, with no lock held.
 */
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

static int wrap_socket(int domain, int type, int protocol)
{
	return fd_above_stdio(socket(domain, type | SOCK_CLOEXEC, protocol));
}

static int wrap_accept(int listener, struct sockaddr *address, socklen_t *size)
{
	return fd_above_stdio(accept4(listener, address, size, SOCK_CLOEXEC));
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

static function next_socket = (function)wrap_socket;
static function next_accept = (function)wrap_accept;
static function next_close = (function)close;

static int private_socket_end(int fd)
{
	fd = fd_private_end(fd);
	if (fd >= 0)
		return fd;
	errno = -fd;
	return -1;
}

static int track_socket(int domain, int type, int protocol)
{
	if (!private_sockets_depth)
		return ((__typeof__(&wrap_socket))next_socket)(domain, type, protocol);
	fd_private_begin();
	return private_socket_end(wrap_socket(domain, type, protocol));
}

static int track_accept(int listener, struct sockaddr *address, socklen_t *size)
{
	if (!private_sockets_depth)
		return ((__typeof__(&wrap_accept))next_accept)(listener, address, size);
	fd_private_begin();
	return private_socket_end(wrap_accept(listener, address, size));
}

static int track_close(int fd)
{
	if (!fd_is_private(fd))
		return ((__typeof__(&close))next_close)(fd);
	fd_close(&fd);
	return 0;
}

static const struct import {
	const char *name;
	function wrapper;
	function tracker; /* in its place, for the library that has private sockets */
	function *next; /* what the tracker passes calls to */
	function original;
} imports[] = {
	{ "close", NULL, (function)track_close, &next_close, (function)close },
	{ "socket", (function)wrap_socket, (function)track_socket, &next_socket, (function)socket },
	{ "accept", (function)wrap_accept, (function)track_accept, &next_accept, (function)accept },
	{ .name = "socketpair", .wrapper = (function)wrap_socketpair },
	{ .name = "epoll_create", .wrapper = (function)wrap_epoll_create },
};

struct object {
	struct link_map *map;
	uintptr_t relro_start; /* the pages that the loader made read-only after relocating them */
	uintptr_t relro_end;
	bool tracked; /* it has private sockets */
};

static struct link_map *map_holding(function address)
{
	struct link_map *map;
	Dl_info info;

	return dladdr1((void *)address, &info, (void **)&map, RTLD_DL_LINKMAP) ? map : NULL;
}

/* A plugin that was linked with the static library could be unloaded from under its wrappers. */
static bool pin_wrappers(void)
{
	const struct link_map *map = map_holding((function)wrap_socket);

	return map &&
	       (!*map->l_name || dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE));
}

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
	    dlinfo(handle, RTLD_DI_LINKMAP, &object->map) || !pin_wrappers())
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

static void wrap_import(const struct object *object, const struct import *import, function *slot)
{
	function old = *slot;

	if (!object->tracked || !import->tracker) {
		if (import->wrapper)
			replace_pointer(object, slot, import->wrapper);
		return;
	}
	/* A slot that is yet to be bound leads to the object's own stub, which would overwrite it. */
	if (old && old != import->tracker && old != import->original &&
	    map_holding(old) != object->map)
		*import->next = old;
	replace_pointer(object, slot, import->tracker);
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

		for (size_t i = 0; *name && i < ARRAY_SIZE(imports); i++)
			if (!strcmp(name, imports[i].name))
				wrap_import(object, &imports[i], slot);
	}
}

static void wrap_descriptors(void *handle, bool tracked)
{
	struct object object;

	if (!object_find(&object, handle))
		return;
	object.tracked = tracked;
	wrap_imports(&object, DT_JMPREL, DT_PLTRELSZ, (long)dynamic_value(&object, DT_PLTREL));
	wrap_imports(&object, DT_RELA, DT_RELASZ, DT_RELA);
	wrap_imports(&object, DT_REL, DT_RELSZ, DT_REL);
}

void interpose_descriptors(void *handle)
{
	wrap_descriptors(handle, false);
}

void interpose_private_descriptors(void *handle)
{
	wrap_descriptors(handle, true);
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
