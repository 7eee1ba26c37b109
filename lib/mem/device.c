// SPDX-License-Identifier: BSD-2-Clause
/* The ioctls of /dev/memtug. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "mem/command.h"
#include "util/abi.h"
#include "util/error.h"
#include "util/memcheck.h"
#include "util/system.h"

static _Atomic uint64_t mappings_made;

static int device_ioctl(int fd, unsigned long command, void *argument)
{
	return likely(!ioctl(fd, command, argument)) ? 0 : command_status(-errno);
}

static int open_and_query(struct memtug_ioc_info *info)
{
	int fd = fd_above_stdio(open(MEMTUG_DEVICE_PATH, O_RDWR | O_CLOEXEC));
	int err;

	*info = (struct memtug_ioc_info){ .size = sizeof(*info) };
	if (fd < 0)
		return errno == ENOENT || errno == ENXIO ? -ENODEV : -errno;
	err = device_ioctl(fd, MEMTUG_IOC_INFO, info);
	if (!err && info->abi_version != MEMTUG_ABI_VERSION)
		err = -EPROTONOSUPPORT;
	if (err)
		close(fd);
	return err ? err : fd;
}

void device_open(struct device *device)
{
	struct memtug_ioc_info info;
	int fd = open_and_query(&info);
	uint64_t features = fd < 0 ? 0 : info.features;

	*device = (struct device){
		.fd = fd,
		.can_map = features & MEMTUG_FEATURE_MAP,
		.can_follow = features & MEMTUG_FEATURE_LIVE,
		.can_queue = features & MEMTUG_FEATURE_URING,
		.can_offload = features & MEMTUG_FEATURE_DMA,
	};
}

void device_close(struct device *device, int why)
{
	fd_close(&device->fd);
	*device = (struct device){ .fd = why };
}

bool device_draining(void)
{
	int fd = open(MEMTUG_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	bool draining = fd < 0 && errno == ESHUTDOWN;

	fd_close(&fd);
	return draining;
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
	case -ESHUTDOWN:
		return "the administrator is draining the module";
	case -ECONNREFUSED:
		return "the owner is not dumpable";
	case -EOPNOTSUPP:
		return "the module has no live regions on this kernel";
	case -EDQUOT:
		return "pinning would exceed RLIMIT_MEMLOCK";
	case -EMFILE:
		return "Too many open files, or the administrator's cap on regions or mappings";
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
	int fd = open_and_query(&answer);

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

int device_register(const struct device *device, uint64_t address, uint64_t length,
		    unsigned int access, unsigned int flags, uint64_t *cookie)
{
	struct memtug_ioc_iovec range = { address, length };
	struct memtug_ioc_register request = {
		.size = sizeof(request),
		.flags = (access & MEMTUG_ACCESS_READ ? MEMTUG_REGION_READ : 0) |
			 (access & MEMTUG_ACCESS_WRITE ? MEMTUG_REGION_WRITE : 0) |
			 (flags & DEVICE_MAPPABLE ? MEMTUG_REGION_MAP : 0) |
			 (flags & DEVICE_LIVE ? MEMTUG_REGION_LIVE : 0),
		.iov = (uintptr_t)&range,
		.nr_iov = 1,
	};
	int err = device->fd < 0 ? device->fd :
				   device_ioctl(device->fd, MEMTUG_IOC_REGISTER, &request);

	*cookie = err ? 0 : request.cookie;
	return err;
}

void device_deregister(const struct device *device, uint64_t cookie)
{
	struct memtug_ioc_deregister request = { .size = sizeof(request), .cookie = cookie };

	device_ioctl(device->fd, MEMTUG_IOC_DEREGISTER, &request);
}

int device_probe(const struct device *device, uint64_t cookie)
{
	struct memtug_ioc_query request = { .size = sizeof(request), .cookie = cookie };

	return device_ioctl(device->fd, MEMTUG_IOC_QUERY, &request);
}

static noinline int move_batch(int fd, const struct device_target *target, bool write,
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
		entries[i] = command_copy(target, write, &pieces[i]);
	return device_ioctl(fd, MEMTUG_IOC_BATCH, &batch);
}

int device_move(const struct device *device, const struct device_target *target, bool write,
		const struct memtug_piece *pieces, unsigned int count)
{
	struct memtug_ioc_copy copy;

	for (unsigned int i = 0; !write && i < count; i++)
		memcheck_written(pieces[i].buffer, pieces[i].length);
	if (count != 1)
		return move_batch(device->fd, target, write, pieces, count);
	copy = command_copy(target, write, pieces);
	return device_ioctl(device->fd, MEMTUG_IOC_COPY, &copy);
}

/* Whoever hands the pointer to another thread orders the count with it. */
void device_count_mapping(void)
{
	atomic_fetch_add_explicit(&mappings_made, 1, memory_order_relaxed);
}

uint64_t device_mappings_made(void)
{
	return atomic_load_explicit(&mappings_made, memory_order_relaxed);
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
	int err = device_ioctl(device->fd, MEMTUG_IOC_MAP, &request);

	if (err)
		return err;
	device_count_mapping();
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

bool device_mapping_faulted(const struct device_mapping *mapping)
{
	const struct memtug_ioc_map_status *status = mapping->status;

	atomic_thread_fence(memory_order_acquire);
	return __atomic_load_n(&status->faults, __ATOMIC_ACQUIRE);
}

int device_mapping_check(const struct device_mapping *mapping)
{
	const struct memtug_ioc_map_status *status = mapping->status;
	bool faulted = device_mapping_faulted(mapping);

	if (__atomic_load_n(&status->revoked, __ATOMIC_RELAXED))
		return -ESTALE;
	return faulted ? -ENXIO : 0;
}
