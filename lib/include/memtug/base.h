/* SPDX-License-Identifier: BSD-2-Clause */
/* Handles, versions and error text. Include <memtug.h>, not this file. */
#ifndef MEMTUG_BASE_H
#define MEMTUG_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MEMTUG_VERSION_MAJOR 1
#define MEMTUG_VERSION_MINOR 1
#define MEMTUG_VERSION_PATCH 0

#define MEMTUG_API __attribute__((visibility("default")))

/*
 * A time-out that never ends. A time-out of 0 makes one progress call, and any other negative one is
 * -EINVAL. Every call that waits may also return -EINTR: see memtug_endpoint_interrupt().
 */
#define MEMTUG_FOREVER (-1)

struct memtug_claim;
struct memtug_conduit;
struct memtug_counter;
struct memtug_device;
struct memtug_endpoint;
struct memtug_group;
struct memtug_job;
struct memtug_peer;
struct memtug_region;
struct memtug_remote;
struct memtug_request;
struct memtug_segment;

/**
 * memtug_version() - The version of the library in use.
 *
 * Return: "MAJOR.MINOR.PATCH".
 */
MEMTUG_API const char *memtug_version(void);

/**
 * memtug_last_error() - Why this thread's last failed call failed.
 *
 * -EAGAIN, -EINPROGRESS and -ETIMEDOUT are routine, and leave the text as it was.
 *
 * Return: One line for a person to read, valid until the thread's next call into the library.
 */
MEMTUG_API const char *memtug_last_error(void);

/**
 * struct memtug_module_info - What the kernel module offers this process.
 * @size: sizeof(struct memtug_module_info).
 * @abi_version: The version of the module's ioctl interface.
 * @features: MEMTUG_FEATURE_* bits, as in <linux/memtug.h>.
 * @max_regions: How many regions may be registered.
 * @max_mappings: How many mappings may exist.
 * @pin_limit: How many bytes may be pinned: the lower of the administrator's cap and
 *             RLIMIT_MEMLOCK, which CAP_IPC_LOCK lifts.
 */
struct memtug_module_info {
	uint32_t size;
	uint32_t abi_version;
	uint64_t features;
	uint64_t max_regions;
	uint64_t max_mappings;
	uint64_t pin_limit;
};

/**
 * memtug_module_query() - Ask the kernel module about itself.
 * @info: Filled in.
 *
 * Return: 0, -ENODEV if the module is not loaded, or the error from opening /dev/memtug.
 */
MEMTUG_API int memtug_module_query(struct memtug_module_info *info);

#ifdef __cplusplus
}
#endif

#endif
