// SPDX-License-Identifier: BSD-2-Clause
/* The ioctls of /dev/memtug. */
#include <fcntl.h>
#include <linux/memtug.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "copy/device.h"
#include "os/abi.h"
#include "os/error.h"
#include "os/system.h"

static int call(int fd, unsigned long command, void *argument)
{
	if (likely(!ioctl(fd, command, argument)))
		return 0;
	return errno == ENOENT ? -ESTALE : -errno;
}

static int open_and_ask(struct memtug_ioc_info *info)
{
	int fd = open(MEMTUG_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	int err;

	*info = (struct memtug_ioc_info){ .size = sizeof(*info) };
	if (fd < 0)
		return errno == ENOENT || errno == ENXIO ? -ENODEV : -errno;
	err = call(fd, MEMTUG_IOC_INFO, info);
	if (!err && info->abi_version != MEMTUG_ABI_VERSION)
		err = -EPROTONOSUPPORT;
	if (err)
		close(fd);
	return err ? err : fd;
}

void device_open(struct device *device)
{
	struct memtug_ioc_info info;

	device->fd = open_and_ask(&info);
	device->can_map = device->fd >= 0 && (info.features & MEMTUG_FEATURE_MAP);
}

void device_close(struct device *device)
{
	fd_close(&device->fd);
}

const char *device_explain(int err)
{
	switch (err) {
	case -ENODEV:
		return "the memtug module is not loaded, or " MEMTUG_DEVICE_PATH " is missing";
	case -EPROTONOSUPPORT:
		return "the module has another ABI version";
	case -ECANCELED:
		return "the paths setting leaves the module out";
	case -EDQUOT:
		return "pinning would exceed RLIMIT_MEMLOCK";
	case -ENOSPC:
		return "pinning would exceed the administrator's cap";
	case -EMEDIUMTYPE:
		return "the module cannot share this kind of memory";
	default:
		return error_name(err);
	}
}

static uint64_t pin_limit(const struct memtug_ioc_info *info)
{
	uint64_t cap = min_u64(info->max_user_pinned_bytes, info->max_pinned_bytes);
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return cap;
	return min_u64(cap, limit.rlim_cur);
}

int memtug_module_query(struct memtug_module_info *info)
{
	struct memtug_module_info result;
	struct memtug_ioc_info answer;
	int fd = open_and_ask(&answer);

	if (fd == -ENODEV)
		return fail(fd, "%s", device_explain(fd));
	if (fd < 0)
		return fail(fd, MEMTUG_DEVICE_PATH ": %s", device_explain(fd));
	close(fd);
	result = (struct memtug_module_info){
		.abi_version = answer.abi_version,
		.features = answer.features,
		.max_regions = min_u64(answer.max_user_regions, answer.max_regions),
		.max_mappings = answer.max_user_mappings,
		.pin_limit = pin_limit(&answer),
	};
	return abi_write(info, &result, sizeof(result),
			 size_through(struct memtug_module_info, pin_limit));
}

int device_register(const struct device *device, void *address, uint64_t length,
		    unsigned int access, bool mappable, uint64_t *cookie)
{
	struct memtug_ioc_iovec range = { (uintptr_t)address, length };
	struct memtug_ioc_register request = {
		.size = sizeof(request),
		.flags = (access & MEMTUG_ACCESS_READ ? MEMTUG_REGION_READ : 0) |
			 (access & MEMTUG_ACCESS_WRITE ? MEMTUG_REGION_WRITE : 0) |
			 (mappable ? MEMTUG_REGION_MAP : 0),
		.iov = (uintptr_t)&range,
		.nr_iov = 1,
	};
	int err = device->fd < 0 ? device->fd : call(device->fd, MEMTUG_IOC_REGISTER, &request);

	*cookie = err ? 0 : request.cookie;
	return err;
}

void device_deregister(const struct device *device, uint64_t cookie)
{
	struct memtug_ioc_deregister request = { .size = sizeof(request), .cookie = cookie };

	call(device->fd, MEMTUG_IOC_DEREGISTER, &request);
}

int device_probe(const struct device *device, uint64_t cookie)
{
	struct memtug_ioc_query request = { .size = sizeof(request), .cookie = cookie };

	return call(device->fd, MEMTUG_IOC_QUERY, &request);
}

static struct memtug_ioc_copy make_copy(uint64_t cookie, bool write,
					const struct memtug_piece *piece)
{
	return (struct memtug_ioc_copy){
		.size = sizeof(struct memtug_ioc_copy),
		.flags = write ? MEMTUG_COPY_PUT : MEMTUG_COPY_GET,
		.cookie = cookie,
		.offset = piece->offset,
		.length = piece->length,
		.local = (uintptr_t)piece->buffer,
	};
}

static noinline int move_batch(int fd, uint64_t cookie, bool write,
			       const struct memtug_piece *pieces, unsigned int count)
{
	struct memtug_ioc_copy entries[PIECES_MAX];
	struct memtug_ioc_batch batch = {
		.size = sizeof(batch),
		.flags = MEMTUG_COPY_BATCH_STOP,
		.entries = (uintptr_t)entries,
		.nr_entries = count,
		.entry_size = sizeof(*entries),
	};

	for (unsigned int i = 0; i < count; i++)
		entries[i] = make_copy(cookie, write, &pieces[i]);
	return call(fd, MEMTUG_IOC_BATCH, &batch);
}

int device_move(const struct device *device, uint64_t cookie, bool write,
		const struct memtug_piece *pieces, unsigned int count)
{
	struct memtug_ioc_copy copy = make_copy(cookie, write, pieces);
	int err = count == 1 ? call(device->fd, MEMTUG_IOC_COPY, &copy) :
			       move_batch(device->fd, cookie, write, pieces, count);

	return err == -ENXIO || err == -EROFS ? -EFAULT : err;
}

int device_map(const struct device *device, uint64_t cookie, uint64_t length, bool write,
	       struct device_mapping *mapping)
{
	struct memtug_ioc_map request = {
		.size = sizeof(request),
		.flags = MEMTUG_MAP_SCRATCH | (write ? MEMTUG_MAP_WRITE : 0),
		.cookie = cookie,
		.length = length,
	};
	int err = call(device->fd, MEMTUG_IOC_MAP, &request);

	if (err)
		return err;
	*mapping = (struct device_mapping){
		.base = (void *)(uintptr_t)request.map_address,
		.size = request.map_length,
		.data = (char *)(uintptr_t)request.address,
		.status = (const void *)(uintptr_t)request.status,
	};
	return 0;
}

void device_unmap(struct device_mapping *mapping)
{
	if (mapping->base)
		munmap(mapping->base, mapping->size);
	memset(mapping, 0, sizeof(*mapping));
}

bool device_mapping_good(const struct device_mapping *mapping)
{
	const struct memtug_ioc_map_status *status = mapping->status;

	atomic_thread_fence(memory_order_acquire);
	return !__atomic_load_n(&status->faults, __ATOMIC_RELAXED) &&
	       !__atomic_load_n(&status->revoked, __ATOMIC_RELAXED);
}
