/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a process can find out about its surroundings, to explain a failure with. It travels between
 * containers, so it has fixed types and no pointers.
 */
#ifndef FACTS_H
#define FACTS_H

#include "cli.h"

#define DEVICE_PATH "/dev/memtug"

enum namespace {
	NAMESPACE_PID,
	NAMESPACE_NET,
	NAMESPACE_USER,
	NAMESPACES,
};

/* What a system call is wanted for. */
enum use {
	USE_ANY = 1 << 0,
	USE_MODULE = 1 << 1,
	USE_CMA = 1 << 2,
	USE_BACKGROUND = 1 << 3,
	USE_OPTIONAL = 1 << 4,
};

/* Why the kernel loads only some modules, or none. */
enum module_bar {
	BAR_NONE,
	BAR_SECURE_BOOT,
	BAR_LOCKDOWN,
	BAR_SIG_ENFORCE,
	BAR_DISABLED,
};

struct facts {
	uint64_t namespaces[NAMESPACES]; /* inodes, or 0 without /proc */
	uint64_t descriptors; /* the soft limit */
	uint64_t descriptors_hard;
	uint64_t memlock;
	uint64_t pin_limit; /* see struct memtug_module_info */
	uint32_t denied_calls; /* see denied_calls() */
	int32_t yama; /* ptrace_scope, or 0 */
	int32_t uring_disabled;
	int32_t module_error; /* from memtug_module_query() */
	int32_t module_minor; /* of its device; negative unless it is loaded */
	uint32_t module_bar;
	uint32_t device_mode;
	uint32_t device_owner;
	uint8_t module_installed; /* for the running kernel */
	uint8_t device_nodev;
	uint8_t seccomp;
	uint8_t undumpable;
	uint8_t user_unmapped;
	uint8_t reserved[3];
	char boot[40]; /* tells one kernel from another */
};

void facts_gather(struct facts *facts);

/* Lists the calls for any of @uses that a seccomp filter denies. Returns whether there is one. */
bool denied_calls(const struct facts *facts, unsigned int uses, char *text, size_t size);

#endif
