/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Redirecting a shared library's functions, for all callers, without defining their names.
 *
 * Changing the library's symbol table redirects every later binding and dlsym(). References that are
 * bound already are then rewritten. Either way, only what would have reached that very function
 * changes, so a name that something else defines first stays with that.
 *
 * The caller must hold the dynamic linker's list still, as a library's constructor does.
 */
#ifndef MPI_PMPI_PRELOAD_ELF_H
#define MPI_PMPI_PRELOAD_ELF_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* Null if it has none. */
const char *elf_soname(const struct dl_phdr_info *object);

/* The address of a function that @object itself exports, or 0. */
Elf64_Addr elf_function(const struct dl_phdr_info *object, const char *name);

/* Makes a function that @object exports lie at @address. Returns false if that cannot be done. */
bool elf_redefine(const struct dl_phdr_info *object, const char *name, Elf64_Addr address);

/* In every loaded object, changes each reference to @from[i] into @to[i]. Likewise. */
bool elf_rebind(const Elf64_Addr *from, const Elf64_Addr *to, size_t count);

#endif
