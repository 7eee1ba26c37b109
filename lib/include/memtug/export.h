/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mapping another process's addresses, with no endpoint. Include <memtug.h>, not this file.
 *
 * An export is a live region of the kernel module, and there is no other path to fall back on. Any
 * thread may use a device at any time. A forked child may use its parent's device, but inherits
 * neither exports nor mappings.
 */
#ifndef MEMTUG_EXPORT_H
#define MEMTUG_EXPORT_H

#include <memtug/base.h>
#include <memtug/settings.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * memtug_device_open() - Open the kernel module.
 * @options: Where to find the export_users setting, or null. Its flags are zero.
 * @device: Receives the handle. Release it with memtug_device_close().
 *
 * Return: 0, -ENODEV if the module is not loaded, -EOPNOTSUPP if it has no live regions, -EINVAL
 * for a bad setting, -ENOMEM, or the error from opening /dev/memtug.
 */
MEMTUG_API int memtug_device_open(const struct memtug_options *options,
				  struct memtug_device **device);

/**
 * memtug_device_close() - Let go of the module.
 * @device: The device.
 *
 * Mappings stay. The exports that were made through @device end, whoever else has it open.
 */
MEMTUG_API void memtug_device_close(struct memtug_device *device);

/* The length of an export at address null that covers everything, so that offsets are addresses. */
#define MEMTUG_EXPORT_ALL UINT64_MAX

/**
 * memtug_export_create() - Let those who are told a cookie map a range of this process's addresses.
 * @device: The device.
 * @address: The first byte. Nothing is pinned, and nothing need be there yet. A mapping reaches all
 *           of every page that the range touches.
 * @length: How many bytes, at least 1.
 * @mode: Who may read and write, as for a file; at most 0777.
 * @cookie: Receives the export's name, a secret from 1 to INT64_MAX. The export lasts until
 *          memtug_export_withdraw(), exit or exec.
 *
 * Nobody gets more than @mode says, not even root, and some get less. The bits of the group and of
 * others count only as far as the export_users setting and the administrator allow. Writing needs
 * reading. The group gets at most what the owner does; others get at most what the group does, and
 * if that is anything the group gets the same.
 *
 * Return: 0, -EINVAL, -EOVERFLOW if the range wraps, -ECONNREFUSED if this process is not dumpable,
 * -EMFILE at the administrator's cap, -ESHUTDOWN while the module is drained, or -ENOMEM.
 */
MEMTUG_API int memtug_export_create(struct memtug_device *device, void *address, uint64_t length,
				    unsigned int mode, uint64_t *cookie);

/**
 * memtug_export_withdraw() - End an export of this process.
 * @device: Any device.
 * @cookie: The export.
 *
 * This never waits for a peer. On return no mapping reaches the memory through @cookie.
 *
 * Return: 0, -ESTALE if there is no such export, or -EPERM if it is another process's.
 */
MEMTUG_API int memtug_export_withdraw(struct memtug_device *device, uint64_t cookie);

/**
 * struct memtug_export_info - What an export offers this process.
 * @size: sizeof(struct memtug_export_info).
 * @access: The MEMTUG_ACCESS_* bits that it may map with.
 * @length: The export's length.
 */
struct memtug_export_info {
	uint32_t size;
	uint32_t access;
	uint64_t length;
};

/**
 * memtug_export_query() - Ask about anyone's export.
 * @device: The device.
 * @cookie: The export.
 * @info: Filled in.
 *
 * Return: 0, -ESTALE if there is no such export, or -EACCES if this process may not map it at all.
 */
MEMTUG_API int memtug_export_query(struct memtug_device *device, uint64_t cookie,
				   struct memtug_export_info *info);

/**
 * struct memtug_mapping_options - What to map, and where.
 * @size: sizeof(struct memtug_mapping_options).
 * @access: MEMTUG_ACCESS_* bits. Reading is always included.
 * @offset: The first byte of the export to map, at any alignment.
 * @length: How many bytes, at least 1.
 * @fixed_address: Null, or the page at which the mapping must start. It replaces what is there.
 */
struct memtug_mapping_options {
	uint32_t size;
	uint32_t access;
	uint64_t offset;
	uint64_t length;
	void *fixed_address;
};

/**
 * memtug_mapping_create() - Map part of an export, which may be this process's own.
 * @device: The device.
 * @cookie: The export.
 * @options: What to map.
 * @address: Receives the place of the first byte. Release it with memtug_mapping_remove().
 *
 * The mapping shows whatever the owner has there at the time of each access. An access raises
 * SIGBUS where the owner could not make it, and everywhere once the export has ended. To outlive an
 * owner, use an endpoint's regions instead.
 *
 * Return: 0, -EINVAL, -ESTALE if there is no such export, -EACCES if its mode forbids this, -ERANGE
 * beyond its end or that of user space, -EMFILE at the administrator's cap, or -ENOMEM.
 */
MEMTUG_API int memtug_mapping_create(struct memtug_device *device, uint64_t cookie,
				     const struct memtug_mapping_options *options, void **address);

/**
 * struct memtug_mapping_info - The pages of a mapping.
 * @size: sizeof(struct memtug_mapping_info).
 * @reserved: Zero.
 * @length: How many bytes they hold.
 * @start: The first of them.
 */
struct memtug_mapping_info {
	uint32_t size;
	uint32_t reserved;
	uint64_t length;
	void *start;
};

/**
 * memtug_mapping_query() - Find the mapping that holds an address.
 * @device: Any device.
 * @address: Any address.
 * @info: Filled in.
 *
 * Return: 0, or -ENOENT if no mapping of the module's is there.
 */
MEMTUG_API int memtug_mapping_query(struct memtug_device *device, const void *address,
				    struct memtug_mapping_info *info);

/**
 * memtug_mapping_remove() - Unmap a mapping, whether or not its export has ended.
 * @device: Any device.
 * @address: Any address inside it.
 *
 * Return: 0, or -ENOENT if no mapping of the module's is there. Other memory is never unmapped.
 */
MEMTUG_API int memtug_mapping_remove(struct memtug_device *device, const void *address);

#ifdef __cplusplus
}
#endif

#endif
