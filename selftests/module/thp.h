/* SPDX-License-Identifier: GPL-2.0 */
/* Transparent huge pages, whose size depends on that of a small page. */
#ifndef SELFTESTS_MODULE_THP_H
#define SELFTESTS_MODULE_THP_H

#include <stdbool.h>
#include <stddef.h>

#define THP_SIZE thp_size()

/* On a kernel with none, the size that they would have. */
size_t thp_size(void);

/* Inaccessible addresses that start at a huge page boundary. */
char *thp_reserve(size_t len);

/* Put new private memory at @mem, and touch all of it. Returns whether it is in pages as asked. */
bool thp_replace(char *mem, size_t len, bool huge);

/* Turn the small pages at @mem into huge ones. Returns whether the kernel can. */
bool thp_collapse(char *mem, size_t len);

/* Let this process pin @len bytes more than usual. Returns false if it may not. */
bool thp_allow_pins(size_t len);

#endif
