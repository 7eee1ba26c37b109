/* SPDX-License-Identifier: GPL-2.0 */
/* The state of the whole node. Only disruptive tests may change it, or expect it to keep still. */
#ifndef SELFTESTS_MODULE_NODE_H
#define SELFTESTS_MODULE_NODE_H

#include <stdbool.h>
#include <stddef.h>

#define MODULE_DIR "/sys/module/memtug"
#define PARAMETER(name) MODULE_DIR "/parameters/" name

/* Whether we are root and MEMTUG_TEST_DISRUPTIVE is set. */
bool node_is_ours(void);

/* Write to a file in /proc or /sys, until node_restore(). Returns 0 or -errno. */
int node_set_text(const char *path, const char *text);
int node_set(const char *path, long long value);

/* Undo those writes, whichever of the test's processes made them. */
void node_restore(void);

/* Pages that anyone has pinned, by the kernel's own counters. */
long long node_pinned_pages(void);

/* Whether that count comes back down to @baseline. Direct I/O pins pages for a moment too. */
bool node_pins_return_to(long long baseline);

/* Private hugetlb memory, from a pool grown by enough to copy it once; NULL if there is none. */
char *node_hugetlb_memory(size_t len);

/* Compact all memory, which migrates pages. */
void node_compact(void);

/* Whether nothing holds the module in. */
bool module_is_idle(void);

/* The module's file, from MEMTUG_TEST_MODULE, or NULL. */
const char *module_file(void);

/* Unload the module and load that file, with @parameters. Returns 0 or -errno. */
int module_reload(const char *parameters);

#endif
