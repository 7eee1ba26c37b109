/* SPDX-License-Identifier: GPL-2.0 */
/* The commands of /dev/memtug as functions. Unless noted they return 0 or -errno. */
#ifndef SELFTESTS_MODULE_DEVICE_H
#define SELFTESTS_MODULE_DEVICE_H

#include <linux/memtug.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RIGHTS_RW (MEMTUG_REGION_READ | MEMTUG_REGION_WRITE)
#define RIGHTS_ALL (RIGHTS_RW | MEMTUG_REGION_MAP)

/* An address that no process has. */
#define KERNEL_ADDRESS 0xffff888000000000ULL

static inline uint64_t to_u64(const void *pointer)
{
	return (uintptr_t)pointer;
}

static inline char *to_pointer(uint64_t address)
{
	return (char *)(uintptr_t)address;
}

static inline struct memtug_ioc_iovec range(const void *mem, uint64_t len)
{
	return (struct memtug_ioc_iovec){ .address = to_u64(mem), .length = len };
}

/* These two do not return on failure. */
int device_open(void);
struct memtug_ioc_info device_info(int fd);

int device_call(int fd, unsigned long command, void *arg);

/* Whether the calling user has exactly this many regions, mappings and pinned bytes. */
bool usage_is(int fd, uint64_t regions, uint64_t mappings, uint64_t pinned_bytes);

struct memtug_ioc_register register_request(uint32_t flags, const struct memtug_ioc_iovec *iov,
					    uint32_t nr_iov);

/* These three return a cookie, which is positive, or -errno. */
int64_t register_run(int fd, struct memtug_ioc_register request);
int64_t region_register(int fd, uint32_t flags, const void *mem, uint64_t len);
int64_t region_register_for(int fd, uint32_t flags, const void *mem, uint64_t len, uint32_t id);

/* Like region_register(), but does not return on failure. */
uint64_t region_make(int fd, uint32_t flags, const void *mem, uint64_t len);

int region_deregister(int fd, uint64_t cookie);

/* @query may be NULL. */
int region_query(int fd, uint64_t cookie, struct memtug_ioc_query *query);

/* A request whose out fields hold rubbish, so that a test notices if they are not written. */
struct memtug_ioc_copy copy_request(uint32_t flags, uint64_t cookie, uint64_t offset,
				    uint64_t local, uint64_t len);

/* Does not return if the out fields contradict what the call returned. */
int copy_run(int fd, struct memtug_ioc_copy *copy);

int region_get(int fd, uint64_t cookie, uint64_t offset, void *buf, uint64_t len);
int region_put(int fd, uint64_t cookie, uint64_t offset, const void *buf, uint64_t len);

/* From the start of one region to the start of another. */
int region_to_region(int fd, uint64_t from, uint64_t to, uint64_t len);

/* Whether a get succeeds, and finds a pattern from its position @from on. */
bool region_holds(int fd, uint64_t cookie, uint64_t offset, size_t len, uint64_t seed,
		  uint64_t from);

struct memtug_ioc_batch batch_request(struct memtug_ioc_copy *entries, uint32_t nr_entries);

struct memtug_ioc_map map_request(uint32_t flags, uint64_t cookie, uint64_t offset, uint64_t len);

struct mapping {
	char *mem;
	const struct memtug_ioc_map_status *status;
	char *start;
	size_t size;
};

struct mapping mapping_from(const struct memtug_ioc_map *answer);

/* @mapping may be NULL, to unmap again at once. */
int map_run(int fd, struct memtug_ioc_map request, struct mapping *mapping);
int map_try(int fd, uint32_t flags, uint64_t cookie, uint64_t offset, uint64_t len);

/* Map a region from its start. Does not return on failure. */
struct mapping map_make(int fd, uint32_t flags, uint64_t cookie, uint64_t len);
void map_remove(const struct mapping *mapping);
int map_reset(int fd, const void *address);

/* The two halves of the header's recipe: whether the accesses between them reached the owner. */
uint64_t map_begin(const struct mapping *mapping);
bool map_was_good(const struct mapping *mapping, uint64_t begun);

#endif
