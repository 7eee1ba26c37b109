/* SPDX-License-Identifier: BSD-2-Clause */
/* What a conduit is asked for by: the text that memtug_conduit_open() describes. */
#ifndef CONFIG_ATTRIBUTES_H
#define CONFIG_ATTRIBUTES_H

#include "util/error.h"

#define ATTRIBUTES_MAX 512 /* bytes of one conduit's text */
#define WINDOW_MIN (UINT64_C(4) << 10)
#define WINDOW_MAX (UINT64_C(256) << 20)

/* The strings are null if not given, and otherwise lie in @text. */
struct attributes {
	unsigned int kinds; /* a bit for each enum memtug_transport_kind; 0 if not given */
	const char *provider;
	const char *interface;
	const char *include;
	const char *exclude;
	uint64_t priority; /* UINT64_MAX if not given */
	uint64_t window; /* 0 if not given */
	char text[ATTRIBUTES_MAX];
};

/* Reads @length bytes. The error text completes a sentence about them, as a setting's does. */
int attributes_parse(struct attributes *attributes, const char *text, size_t length);

/* Finds the next conduit in a value of the conduits setting. Returns its length, or 0. */
size_t attributes_next(const char **text);

/* Whether @name matches one of a list of patterns. */
bool attributes_match(const char *patterns, const char *name);

#endif
