/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the frozen tests share. They stand for programs of release 1 that cannot be
 * rebuilt, so they see none of the library's headers. If one fails, mend the library and not the test.
 */
#ifndef FROZEN_SUPPORT_H
#define FROZEN_SUPPORT_H

#include <string.h>

#include "check.h"
#include "release1.h"

/* Longer than PATIENCE_MS, since a wait that gives up can say what it waited for. */
#define FROZEN_TIMEOUT 300

/* A struct that ends where its page does, so that a library which looks further faults. */
#define AT_EDGE(type, ...) \
	((struct type *)at_edge(&(struct type){ __VA_ARGS__ }, sizeof(struct type)))
#define SIZED(type, ...) AT_EDGE(type, .size = sizeof(struct type), __VA_ARGS__)

void *at_edge(const void *value, size_t size);

/* Drops the node's MEMTUG_* variables and its settings file. */
void forget_environment(void);

/* Takes one setting or two; either may be null. */
struct memtug_endpoint *open_endpoint(const char *setting, const char *another);

/* Bytes that differ by place and by seed. They last until the test ends. */
char *pattern(size_t length, unsigned int seed);

#define CHECK_BYTES(expected, seen, length) CHECK(!memcmp(expected, seen, length))

#endif
