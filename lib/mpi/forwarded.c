// SPDX-License-Identifier: BSD-2-Clause
/* Restores the variables that memtug exec sent to another node under an alias, as we are loaded. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "forwarded.h"
#include "summary_wire.h"

#define ALIASED FORWARDED_ALIAS FORWARDED_PREFIX

/* It runs before the constructors that read them. */
static __attribute__((constructor(101))) void restore_forwarded_variables(void)
{
	/* A rank that inherited the real variables keeps whatever the job script did to them. */
	if (getenv(SUMMARY_SOCKETS_VARIABLE) ||
	    !secure_getenv(FORWARDED_ALIAS SUMMARY_SOCKETS_VARIABLE))
		return;
	/* setenv() may move the array, but only adds to its end. */
	for (size_t i = 0; environ[i]; i++) {
		const char *entry = environ[i], *equals = strchr(entry, '=');
		char *name;

		if (!equals || strncmp(entry, ALIASED, strlen(ALIASED)))
			continue;
		entry += strlen(FORWARDED_ALIAS);
		name = strndup(entry, equals - entry);
		if (name)
			setenv(name, equals + 1, 0);
		free(name);
	}
}
