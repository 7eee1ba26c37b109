/* SPDX-License-Identifier: BSD-2-Clause */
/* The only names that the preloaded object defines. Both are hooks that the toolchain looks for. */
#ifndef MPI_PMPI_PRELOAD_EXPORTS_H
#define MPI_PMPI_PRELOAD_EXPORTS_H

__attribute__((__visibility__("default"))) void __gmon_start__(void);
__attribute__((__visibility__("default"))) const char *__asan_default_options(void);

#endif
