/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel module: registration, the device path, and mappings for the mapped path.
 *
 * Errors are the module's own, except that a region that has ended is -ESTALE and a bad address on
 * either side is -EFAULT. These functions leave the error text to their callers.
 */
#ifndef COPY_DEVICE_H
#define COPY_DEVICE_H

#include <memtug.h>

#include "os/util.h"

/* The most pieces in one move, on any path. */
#define PIECES_MAX 64

struct device {
	int fd; /* or why there is none, as a negative errno */
	bool can_map;
};

/* Scratch pages stand in for those that the owner has withdrawn, so that no access is fatal. */
struct device_mapping {
	void *base;
	uint64_t size;
	char *data; /* the region's first byte */
	const void *status;
};

void device_open(struct device *device);
void device_close(struct device *device);

/* What an error from opening the device or from registering means, for a person to read. */
const char *device_explain(int err);

int device_register(const struct device *device, void *address, uint64_t length,
		    unsigned int access, bool mappable, uint64_t *cookie);
void device_deregister(const struct device *device, uint64_t cookie);

/* Whether this process may use @cookie. */
int device_probe(const struct device *device, uint64_t cookie);

int device_move(const struct device *device, uint64_t cookie, bool write,
		const struct memtug_piece *pieces, unsigned int count);

int device_map(const struct device *device, uint64_t cookie, uint64_t length, bool write,
	       struct device_mapping *mapping);
void device_unmap(struct device_mapping *mapping);

/* Whether every access so far reached the owner's memory. Stores need a full fence first. */
bool device_mapping_good(const struct device_mapping *mapping);

#endif
