// SPDX-License-Identifier: GPL-2.0
/* Thin wrappers of the ioctls. They add nothing but checks that hold for every call. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "device.h"
#include "memory.h"

#define RUBBISH 0x5a5a5a5a

int device_open(void)
{
	int fd = open(MEMTUG_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		die("cannot open " MEMTUG_DEVICE_PATH);
	return fd;
}

int device_call(int fd, unsigned long command, void *arg)
{
	int ret = ioctl(fd, command, arg);

	if (ret > 0)
		die("command %#lx returned %d", command, ret);
	return ret ? -errno : 0;
}

struct memtug_ioc_info device_info(int fd)
{
	struct memtug_ioc_info info = { .size = sizeof(info) };

	if (device_call(fd, MEMTUG_IOC_INFO, &info))
		die("MEMTUG_IOC_INFO");
	return info;
}

bool usage_is(int fd, uint64_t regions, uint64_t mappings, uint64_t pinned_bytes)
{
	struct memtug_ioc_info info = device_info(fd);

	return info.user_regions == regions && info.user_mappings == mappings &&
	       info.user_pinned_bytes == pinned_bytes;
}

struct memtug_ioc_register register_request(uint32_t flags, const struct memtug_ioc_iovec *iov,
					    uint32_t nr_iov)
{
	return (struct memtug_ioc_register){
		.size = sizeof(struct memtug_ioc_register),
		.flags = flags,
		.iov = to_u64(iov),
		.nr_iov = nr_iov,
	};
}

int64_t register_run(int fd, struct memtug_ioc_register request)
{
	int ret = device_call(fd, MEMTUG_IOC_REGISTER, &request);

	if (!ret && (int64_t)request.cookie <= 0)
		die("a cookie is zero, or has 64 bits");
	return ret ? ret : (int64_t)request.cookie;
}

int64_t region_register_for(int fd, uint32_t flags, const void *mem, uint64_t len, uint32_t id)
{
	struct memtug_ioc_iovec iov = range(mem, len);
	struct memtug_ioc_register request = register_request(flags, &iov, 1);

	request.uid = flags & MEMTUG_REGION_GRANT_USER ? id : 0;
	request.gid = flags & MEMTUG_REGION_GRANT_GROUP ? id : 0;
	return register_run(fd, request);
}

int64_t region_register(int fd, uint32_t flags, const void *mem, uint64_t len)
{
	return region_register_for(fd, flags, mem, len, 0);
}

uint64_t region_make(int fd, uint32_t flags, const void *mem, uint64_t len)
{
	int64_t cookie = region_register(fd, flags, mem, len);

	if (cookie < 0)
		die("MEMTUG_IOC_REGISTER");
	return cookie;
}

int region_deregister(int fd, uint64_t cookie)
{
	struct memtug_ioc_deregister request = { .size = sizeof(request), .cookie = cookie };

	return device_call(fd, MEMTUG_IOC_DEREGISTER, &request);
}

int region_query(int fd, uint64_t cookie, struct memtug_ioc_query *query)
{
	struct memtug_ioc_query request = { .size = sizeof(request), .cookie = cookie };
	int ret = device_call(fd, MEMTUG_IOC_QUERY, &request);

	if (query)
		*query = request;
	return ret;
}

struct memtug_ioc_copy copy_request(uint32_t flags, uint64_t cookie, uint64_t offset,
				    uint64_t local, uint64_t len)
{
	return (struct memtug_ioc_copy){
		.size = sizeof(struct memtug_ioc_copy),
		.flags = flags,
		.cookie = cookie,
		.offset = offset,
		.length = len,
		.local = local,
		.result = RUBBISH,
		.copied = RUBBISH,
	};
}

int copy_run(int fd, struct memtug_ioc_copy *copy)
{
	int ret = device_call(fd, MEMTUG_IOC_COPY, copy);

	if (copy->result != ret || copy->copied > copy->length ||
	    (!ret && copy->copied != copy->length))
		die("a copy of %llu bytes returned %d, but reports %d and %llu bytes", copy->length,
		    ret, copy->result, copy->copied);
	return ret;
}

static int copy_once(int fd, struct memtug_ioc_copy copy)
{
	return copy_run(fd, &copy);
}

int region_get(int fd, uint64_t cookie, uint64_t offset, void *buf, uint64_t len)
{
	return copy_once(fd, copy_request(MEMTUG_COPY_GET, cookie, offset, to_u64(buf), len));
}

int region_put(int fd, uint64_t cookie, uint64_t offset, const void *buf, uint64_t len)
{
	return copy_once(fd, copy_request(MEMTUG_COPY_PUT, cookie, offset, to_u64(buf), len));
}

int region_to_region(int fd, uint64_t from, uint64_t to, uint64_t len)
{
	return copy_once(fd, copy_request(MEMTUG_COPY_GET | MEMTUG_COPY_REGION, from, 0, to, len));
}

bool region_holds(int fd, uint64_t cookie, uint64_t offset, size_t len, uint64_t seed,
		  uint64_t from)
{
	char *buf = malloc(len);
	bool holds;

	if (!buf)
		die("malloc");
	/* The heap may still hold what an earlier call fetched. */
	pattern_fill(buf, len, seed + 1, from);
	holds = !region_get(fd, cookie, offset, buf, len) && pattern_holds(buf, len, seed, from);
	free(buf);
	return holds;
}

struct memtug_ioc_batch batch_request(struct memtug_ioc_copy *entries, uint32_t nr_entries)
{
	return (struct memtug_ioc_batch){
		.size = sizeof(struct memtug_ioc_batch),
		.entries = to_u64(entries),
		.nr_entries = nr_entries,
		.entry_size = sizeof(*entries),
		.nr_done = RUBBISH,
		.nr_failed = RUBBISH,
	};
}

struct memtug_ioc_map map_request(uint32_t flags, uint64_t cookie, uint64_t offset, uint64_t len)
{
	return (struct memtug_ioc_map){
		.size = sizeof(struct memtug_ioc_map),
		.flags = flags,
		.cookie = cookie,
		.offset = offset,
		.length = len,
	};
}

struct mapping mapping_from(const struct memtug_ioc_map *answer)
{
	return (struct mapping){
		.mem = to_pointer(answer->address),
		.status = (void *)to_pointer(answer->status),
		.start = to_pointer(answer->map_address),
		.size = answer->map_length,
	};
}

int map_run(int fd, struct memtug_ioc_map request, struct mapping *mapping)
{
	int ret = device_call(fd, MEMTUG_IOC_MAP, &request);
	struct mapping made = mapping_from(&request);

	if (ret)
		return ret;
	if (to_u64(made.start) != request.map_address)
		die("a mapping lies beyond the reach of a pointer");
	if (mapping)
		*mapping = made;
	else
		map_remove(&made);
	return 0;
}

int map_try(int fd, uint32_t flags, uint64_t cookie, uint64_t offset, uint64_t len)
{
	return map_run(fd, map_request(flags, cookie, offset, len), NULL);
}

struct mapping map_make(int fd, uint32_t flags, uint64_t cookie, uint64_t len)
{
	struct mapping mapping;

	if (map_run(fd, map_request(flags, cookie, 0, len), &mapping))
		die("MEMTUG_IOC_MAP");
	return mapping;
}

void map_remove(const struct mapping *mapping)
{
	if (munmap(mapping->start, mapping->size))
		die("cannot unmap a mapping");
}

int map_reset(int fd, const void *address)
{
	struct memtug_ioc_map_reset request = { .size = sizeof(request),
						.address = to_u64(address) };

	return device_call(fd, MEMTUG_IOC_MAP_RESET, &request);
}

uint64_t map_begin(const struct mapping *mapping)
{
	return __atomic_load_n(&mapping->status->cleared, __ATOMIC_ACQUIRE);
}

bool map_was_good(const struct mapping *mapping, uint64_t begun)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return __atomic_load_n(&mapping->status->faults, __ATOMIC_RELAXED) == begun;
}
