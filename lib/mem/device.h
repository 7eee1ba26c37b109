/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel module: registration, the device path, and mappings for the mapped path.
 *
 * Errors are the module's own, except that a region that has ended is -ESTALE and a bad address on
 * either side is -EFAULT. These functions leave the error text to their callers.
 */
#ifndef MEM_DEVICE_H
#define MEM_DEVICE_H

#include <memtug.h>

#include "util/util.h"

/* The most pieces in one move, on any path. */
#define PIECES_MAX 64

struct device {
	int fd; /* or why there is none, as a negative errno */
	bool can_map;
	bool can_follow; /* it has live regions */
	bool can_queue; /* and io_uring commands */
	bool can_offload; /* and takes requests for a DMA engine */
};

/* Where a region of the library starts in one of the module. */
struct device_target {
	uint64_t cookie;
	uint64_t offset;
};

/* Scratch pages stand in for those that the owner has withdrawn, so that no access is fatal. */
struct device_mapping {
	void *base;
	uint64_t size;
	char *data; /* the region's first byte */
	const void *status;
};

void device_open(struct device *device);
void device_close(struct device *device, int why);

/* Whether the administrator wants the module's users to let go of it. */
bool device_draining(void);

/* What an error from opening the device or from registering means, for a person to read. */
const char *device_explain(int err);

#define DEVICE_MAPPABLE (1u << 0)
#define DEVICE_LIVE (1u << 1) /* pin nothing, and follow the addresses */

int device_register(const struct device *device, uint64_t address, uint64_t length,
		    unsigned int access, unsigned int flags, uint64_t *cookie);
void device_deregister(const struct device *device, uint64_t cookie);

/* Whether this process may use @cookie. */
int device_probe(const struct device *device, uint64_t cookie);

int device_move(const struct device *device, const struct device_target *target, bool write,
		const struct memtug_piece *pieces, unsigned int count);

int device_map(const struct device *device, uint64_t cookie, uint64_t length, bool write,
	       struct device_mapping *mapping);
void device_unmap(struct device_mapping *mapping);

/* Counts the mappings that this process has made through the module, by any descriptor. */
void device_count_mapping(void);
uint64_t device_mappings_made(void);

/*
 * Returns 0 if every access so far reached the owner's memory, -ESTALE if the region has ended, or
 * -ENXIO if an access met a hole. Neither error ever clears. Stores need a full fence first.
 */
int device_mapping_check(const struct device_mapping *mapping);
bool device_mapping_faulted(const struct device_mapping *mapping);

#endif
