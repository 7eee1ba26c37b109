// SPDX-License-Identifier: BSD-2-Clause
/* Reading the dynamic sections of loaded objects, and writing to their symbols and references. */
#include "mpi/pmpi/preload/elf.h"

#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

struct gnu_hash_table {
	uint32_t buckets;
	uint32_t first_symbol;
	uint32_t bloom_words;
	uint32_t bloom_shift;
	uintptr_t bloom[];
};

struct rebinding {
	const Elf64_Addr *from;
	const Elf64_Addr *to;
	size_t count;
};

static Elf64_Addr dynamic_value(const struct dl_phdr_info *object, Elf64_Sxword tag)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Dyn *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);

		for (; object->dlpi_phdr[i].p_type == PT_DYNAMIC && entry->d_tag; entry++)
			if (entry->d_tag == tag)
				return entry->d_un.d_val;
	}
	return 0;
}

/* The dynamic linker adds the object's base to these, unless the section is read-only. */
static void *dynamic_table(const struct dl_phdr_info *object, Elf64_Sxword tag)
{
	Elf64_Addr address = dynamic_value(object, tag);

	return (void *)(address && address < object->dlpi_addr ? object->dlpi_addr + address :
								 address);
}

const char *elf_soname(const struct dl_phdr_info *object)
{
	Elf64_Addr offset = dynamic_value(object, DT_SONAME);

	return offset ? (const char *)dynamic_table(object, DT_STRTAB) + offset : NULL;
}

static uint32_t gnu_hash(const char *name)
{
	uint32_t hash = 5381;

	while (*name)
		hash = hash * 33 + (unsigned char)*name++;
	return hash;
}

static Elf64_Sym *find_function(const struct dl_phdr_info *object, const char *name)
{
	const struct gnu_hash_table *table = dynamic_table(object, DT_GNU_HASH);
	const char *strings = dynamic_table(object, DT_STRTAB);
	Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
	const uint32_t *buckets, *chain;

	if (!table || !table->buckets)
		return NULL;
	buckets = (const uint32_t *)(table->bloom + table->bloom_words);
	chain = buckets + table->buckets;
	for (uint32_t index = buckets[gnu_hash(name) % table->buckets]; index; index++) {
		Elf64_Sym *symbol = &symbols[index];

		if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
		    !strcmp(strings + symbol->st_name, name))
			return symbol;
		if (chain[index - table->first_symbol] & 1)
			break;
	}
	return NULL;
}

Elf64_Addr elf_function(const struct dl_phdr_info *object, const char *name)
{
	const Elf64_Sym *symbol = find_function(object, name);

	return symbol ? object->dlpi_addr + symbol->st_value : 0;
}

/* The PROT_ bits that the dynamic linker has left on a page of @object. */
static int protection_of(const struct dl_phdr_info *object, uintptr_t address, uintptr_t page_size)
{
	int protection = 0;

	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr,
			  end = start + segment->p_memsz;

		if (segment->p_type == PT_GNU_RELRO && address >= (start & -page_size) &&
		    address < (end & -page_size))
			return PROT_READ;
		if (segment->p_type == PT_LOAD && address >= start && address < end)
			protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
				     (segment->p_flags & PF_X ? PROT_EXEC : 0);
	}
	return protection;
}

static bool write_word(const struct dl_phdr_info *object, Elf64_Addr *word, Elf64_Addr value)
{
	uintptr_t page_size = getauxval(AT_PAGESZ);
	int protection = protection_of(object, (uintptr_t)word, page_size);
	void *page = (void *)((uintptr_t)word & -page_size);
	bool read_only = !(protection & PROT_WRITE);

	if (!protection || (read_only && mprotect(page, page_size, protection | PROT_WRITE)))
		return false;
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
	return !read_only || !mprotect(page, page_size, protection);
}

bool elf_redefine(const struct dl_phdr_info *object, const char *name, Elf64_Addr address)
{
	Elf64_Sym *symbol = find_function(object, name);

	return symbol && write_word(object, &symbol->st_value, address - object->dlpi_addr);
}

/* Whether a relocation stores a symbol's address in a word. */
static bool stores_address(const Elf64_Rela *relocation)
{
	uint64_t type = ELF64_R_TYPE(relocation->r_info);

#if defined(__aarch64__)
	return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#else
	return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#endif
}

static bool rebind_table(const struct dl_phdr_info *object, const struct rebinding *rebinding,
			 const Elf64_Rela *table, size_t first, size_t bytes)
{
	for (size_t i = first; table && i < bytes / sizeof(*table); i++) {
		Elf64_Addr *word = (void *)(object->dlpi_addr + table[i].r_offset);

		if (!stores_address(&table[i]) || (uintptr_t)word % sizeof(*word) || !*word)
			continue;
		for (size_t call = 0; call < rebinding->count; call++)
			if (*word == rebinding->from[call] &&
			    !write_word(object, word, rebinding->to[call]))
				return false;
	}
	return true;
}

/* The relocations that name no symbol come first, and are most of a large library's. */
static int rebind_object(struct dl_phdr_info *object, size_t size, void *rebinding)
{
	return !rebind_table(object, rebinding, dynamic_table(object, DT_RELA),
			     dynamic_value(object, DT_RELACOUNT),
			     dynamic_value(object, DT_RELASZ)) ||
	       !rebind_table(object, rebinding, dynamic_table(object, DT_JMPREL), 0,
			     dynamic_value(object, DT_PLTRELSZ));
}

bool elf_rebind(const Elf64_Addr *from, const Elf64_Addr *to, size_t count)
{
	return !dl_iterate_phdr(rebind_object, &(struct rebinding){ from, to, count });
}
