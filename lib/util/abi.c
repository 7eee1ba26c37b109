// SPDX-License-Identifier: BSD-2-Clause
/* The library's version, and structs that may come from an older or a newer header. */
#include <string.h>

#include "util/abi.h"
#include "util/error.h"

/* A size above this is a member that was never set, not a struct from the future. */
#define STRUCT_MAX 4096

#define TEXT(x) #x
#define VERSION(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *memtug_version(void)
{
	return VERSION(MEMTUG_VERSION_MAJOR, MEMTUG_VERSION_MINOR, MEMTUG_VERSION_PATCH);
}

static int stated_size(const void *user, size_t first_size)
{
	uint32_t size = *(const uint32_t *)user;

	if (size < first_size || size > STRUCT_MAX)
		return fail(-EINVAL, "a struct's size member is %u; set it to the struct's sizeof",
			    size);
	return (int)size;
}

int abi_check(const void *user, size_t first_size)
{
	int stated = stated_size(user, first_size);

	return stated < 0 ? stated : 0;
}

int abi_read(void *to, size_t size, const void *from, size_t first_size)
{
	int stated;

	memset(to, 0, size);
	if (!from)
		return 0;
	stated = stated_size(from, first_size);
	if (stated < 0)
		return stated;
	for (size_t at = size; at < (size_t)stated; at++)
		if (((const char *)from)[at])
			return fail(-E2BIG, "a struct sets a member that library %s does not know",
				    memtug_version());
	memcpy(to, from, min_u64(size, stated));
	return 0;
}

int abi_write(void *to, const void *from, size_t size, size_t first_size)
{
	int stated;

	if (!to)
		return fail(-EINVAL, "the struct to fill in is null");
	stated = stated_size(to, first_size);
	if (stated < 0)
		return stated;
	memset(to, 0, stated);
	memcpy(to, from, min_u64(size, stated));
	*(uint32_t *)to = stated;
	return 0;
}
