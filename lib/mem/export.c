// SPDX-License-Identifier: BSD-2-Clause
/*
 * Exports and their mappings.
 *
 * The module ends exports with the last close of their descriptor, which a forked child puts off. So
 * a device remembers its cookies, and withdraws them as it closes. Its lists only grow until then,
 * and their entries are reused by compare-and-swap, so nothing here needs a lock or a fork handler.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config/config.h"
#include "mem/command.h"
#include "util/abi.h"

#define BUCKETS 256

struct export_entry {
	_Atomic uint64_t cookie; /* or 0 */
	struct export_entry *next;
};

struct memtug_device {
	int fd;
	enum export_users users;
	struct export_entry *_Atomic exports[BUCKETS];
};

/* Changes an entry of @cookie's bucket from @old to @new. Returns false if none holds @old. */
static bool exports_swap(struct memtug_device *device, uint64_t cookie, uint64_t old, uint64_t new)
{
	for (struct export_entry *entry = device->exports[cookie % BUCKETS]; entry;
	     entry = entry->next)
		if (atomic_compare_exchange_strong(&entry->cookie, &(uint64_t){ old }, new))
			return true;
	return false;
}

static int exports_add(struct memtug_device *device, uint64_t cookie)
{
	struct export_entry *entry;

	if (exports_swap(device, cookie, 0, cookie))
		return 0;
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	atomic_init(&entry->cookie, cookie);
	while (!atomic_compare_exchange_weak(&device->exports[cookie % BUCKETS], &entry->next,
					     entry))
		;
	return 0;
}

static int export_ioctl(const struct memtug_device *device, unsigned long number, void *argument)
{
	return ioctl(device->fd, number, argument) ? command_status(-errno) : 0;
}

static int export_deregister(const struct memtug_device *device, uint64_t cookie)
{
	struct memtug_ioc_deregister request = { .size = sizeof(request), .cookie = cookie };

	return export_ioctl(device, MEMTUG_IOC_DEREGISTER, &request);
}

/* In a forked child the module refuses to end the parent's. */
static void exports_end(const struct memtug_device *device, struct export_entry *entry)
{
	for (struct export_entry *next; entry; entry = next) {
		next = entry->next;
		if (entry->cookie)
			export_deregister(device, entry->cookie);
		free(entry);
	}
}

static int device_start(int fd, const struct memtug_options *options, struct memtug_device **device)
{
	struct memtug_device *fresh;
	struct config config;
	int err = config_load(&config, options);

	if (err)
		return err;
	fresh = malloc(sizeof(*fresh));
	if (fresh) {
		*fresh = (struct memtug_device){ .fd = fd, .users = config.export_users };
		*device = fresh;
	}
	config_release(&config);
	return fresh ? 0 : fail(-ENOMEM, "no memory for a device");
}

int memtug_device_open(const struct memtug_options *options, struct memtug_device **device)
{
	struct device module;
	int err;

	if (!device)
		return fail_null("result pointer");
	device_open(&module);
	if (module.fd < 0)
		return fail(module.fd, "opening the module: %s", device_explain(module.fd));
	if (module.can_map && module.can_follow)
		err = device_start(module.fd, options, device);
	else
		err = fail(-EOPNOTSUPP, "the module has no live regions on this kernel");
	if (err)
		close(module.fd);
	return err;
}

/* Not fd_close(): its lock would make this unsafe in a fork handler. */
void memtug_device_close(struct memtug_device *device)
{
	if (!device)
		return;
	for (int i = 0; i < BUCKETS; i++)
		exports_end(device, device->exports[i]);
	close(device->fd);
	free(device);
}

static int fail_refused(int err, const char *doing)
{
	if (err == -ESTALE)
		return fail(err, "%s: the cookie is wrong, or its export has ended", doing);
	return fail(err, "%s: %s", doing, device_explain(err));
}

/* The module has one set of rights for the owner's user, and one for all that it grants to. */
static uint32_t grants_of(unsigned int mode, enum export_users users)
{
	unsigned int group = users >= EXPORT_GROUP ? mode >> 3 : 0;
	unsigned int others = users >= EXPORT_ANYONE ? mode & group : 0;

	if (others & S_IROTH)
		return MEMTUG_REGION_GRANT_ANYONE |
		       (others & S_IWOTH ? 0 : MEMTUG_REGION_GRANT_READ_ONLY);
	if (group & S_IROTH)
		return MEMTUG_REGION_GRANT_GROUP |
		       (group & S_IWOTH ? 0 : MEMTUG_REGION_GRANT_READ_ONLY);
	return 0;
}

static int register_range(const struct memtug_device *device, struct memtug_ioc_iovec range,
			  uint32_t flags, uint64_t *cookie)
{
	struct memtug_ioc_register request = {
		.size = sizeof(request),
		.flags = MEMTUG_REGION_LIVE | MEMTUG_REGION_READ | flags,
		.iov = (uintptr_t)&range,
		.nr_iov = 1,
		.gid = flags & MEMTUG_REGION_GRANT_GROUP ? getegid() : 0,
	};
	int err = export_ioctl(device, MEMTUG_IOC_REGISTER, &request);

	if (!err)
		*cookie = request.cookie;
	return err;
}

static int register_with_mode(const struct memtug_device *device, struct memtug_ioc_iovec range,
			      unsigned int mode, uint64_t *cookie)
{
	/*
	 * Every region has some right, so one that nobody may read lies where there is no memory.
	 */
	const struct memtug_ioc_iovec nowhere = { UINT64_MAX - 1, 1 };
	uint32_t rights = MEMTUG_REGION_MAP | (mode & S_IWUSR ? MEMTUG_REGION_WRITE : 0);
	uint32_t grants = grants_of(mode, device->users);
	int err;

	if (!(mode & S_IRUSR))
		return register_range(device, nowhere, 0, cookie);
	err = register_range(device, range, rights | grants, cookie);
	return err == -EPERM && grants ? register_range(device, range, rights, cookie) : err;
}

int memtug_export_create(struct memtug_device *device, void *address, uint64_t length,
			 unsigned int mode, uint64_t *cookie)
{
	const struct memtug_ioc_iovec range = { (uintptr_t)address, length };
	int err;

	if (!device || !cookie)
		return fail_null(device ? "result pointer" : "device");
	if (mode & ~ACCESSPERMS)
		return fail(-EINVAL, "the mode %#o has bits beyond 0777", mode);
	if (!length)
		return fail(-EINVAL, "an export needs at least one byte");
	if (length > UINT64_MAX - range.address)
		return fail(-EOVERFLOW, "the range to export wraps");
	/* The module would take the export, and raise SIGBUS in whoever touched it. */
	if (prctl(PR_GET_DUMPABLE) != 1)
		return fail_refused(-ECONNREFUSED, "exporting");
	err = register_with_mode(device, range, mode, cookie);
	if (!err && exports_add(device, *cookie)) {
		export_deregister(device, *cookie);
		return fail(-ENOMEM, "no memory for an export");
	}
	return err ? fail_refused(err, "exporting") : 0;
}

int memtug_export_withdraw(struct memtug_device *device, uint64_t cookie)
{
	int err;

	if (!device)
		return fail_null("device");
	err = export_deregister(device, cookie);
	if (!err)
		exports_swap(device, cookie, cookie, 0);
	return err ? fail_refused(err, "withdrawing an export") : 0;
}

int memtug_export_query(struct memtug_device *device, uint64_t cookie,
			struct memtug_export_info *info)
{
	struct memtug_ioc_query request = { .size = sizeof(request), .cookie = cookie };
	struct memtug_export_info result = { .access = MEMTUG_ACCESS_READ };
	int err;

	if (!device)
		return fail_null("device");
	err = export_ioctl(device, MEMTUG_IOC_QUERY, &request);
	if (err == -EPERM || (!err && !(request.region_flags & MEMTUG_REGION_MAP)))
		err = -EACCES;
	if (err)
		return fail_refused(err, "asking about an export");
	if (request.region_flags & MEMTUG_REGION_WRITE)
		result.access |= MEMTUG_ACCESS_WRITE;
	result.length = request.length;
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_export_info, length));
}

static int export_map_range(const struct memtug_device *device, uint64_t cookie,
			    const struct memtug_mapping_options *options, void **address)
{
	struct memtug_ioc_map request = {
		.size = sizeof(request),
		.flags = (options->access & MEMTUG_ACCESS_WRITE ? MEMTUG_MAP_WRITE : 0) |
			 (options->fixed_address ? MEMTUG_MAP_FIXED : 0),
		.cookie = cookie,
		.offset = options->offset,
		.length = options->length,
		.map_address = (uintptr_t)options->fixed_address,
	};
	int err = export_ioctl(device, MEMTUG_IOC_MAP, &request);

	if (err == -ERANGE || err == -EOVERFLOW || err == -EFAULT)
		return fail(-ERANGE,
			    "the bytes to map lie beyond the export, or beyond user space");
	if (err == -EINVAL)
		return fail(err,
			    "a mapping needs at least one byte, and a fixed address a usable page");
	if (err)
		return fail_refused(err == -EPERM ? -EACCES : err, "mapping an export");
	device_count_mapping();
	*address = (void *)(uintptr_t)request.address;
	return 0;
}

int memtug_mapping_create(struct memtug_device *device, uint64_t cookie,
			  const struct memtug_mapping_options *options, void **address)
{
	struct memtug_mapping_options known;
	int err;

	if (!device || !address)
		return fail_null(device ? "result pointer" : "device");
	err = abi_read(&known, sizeof(known), options,
		       size_through(struct memtug_mapping_options, fixed_address));
	if (err)
		return err;
	if (known.access & ~(MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE))
		return fail(-EINVAL, "the access %#x has unknown bits", known.access);
	return export_map_range(device, cookie, &known, address);
}

int memtug_mapping_query(struct memtug_device *device, const void *address,
			 struct memtug_mapping_info *info)
{
	struct memtug_ioc_map_query request = {
		.size = sizeof(request),
		.address = (uintptr_t)address,
	};
	struct memtug_mapping_info result = {};
	int err;

	if (!device)
		return fail_null("device");
	err = export_ioctl(device, MEMTUG_IOC_MAP_QUERY, &request);
	if (err == -EINVAL)
		return fail(-ENOENT, "no mapping of an export holds %p", address);
	if (err)
		return fail_refused(err, "asking about a mapping");
	result.start = (void *)(uintptr_t)request.map_address;
	result.length = request.map_length;
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_mapping_info, start));
}

int memtug_mapping_remove(struct memtug_device *device, const void *address)
{
	struct memtug_mapping_info info = { .size = sizeof(info) };
	int err = memtug_mapping_query(device, address, &info);

	if (err)
		return err;
	/*
	 * MPI libraries hook munmap(), and detach with locks held that their hooks take. They never
	 * saw this mapping made, so they need not see it go.
	 */
	return syscall(SYS_munmap, info.start, (size_t)info.length) ? fail_errno("munmap") : 0;
}
