/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Windows: counted mappings of peers' memory, of an arena or through the module.
 *
 * Making one costs system calls and then page faults, so regions that lie close together share one,
 * and a few outlive their last user.
 */
#ifndef REGION_WINDOW_H
#define REGION_WINDOW_H

#include "copy/device.h"
#include "os/list.h"
#include "region/key.h"

/* Compared as bytes. */
struct window_name {
	uint64_t owner;
	uint64_t object; /* an arena's inode, or a cookie */
	uint64_t start;
	uint64_t end;
	uint32_t serial;
	uint16_t of_module;
	uint16_t writable;
};

struct window {
	struct window_name name;
	struct view view;
	struct device_mapping mapping;
	uint64_t users;
	bool listed; /* it can be found by name */
	struct list idle;
};

struct windows {
	void *tree;
	struct list idle; /* oldest first */
	unsigned int idle_count;
	uint64_t alignment;
};

void windows_init(struct windows *windows, uint64_t alignment);

/* Each unmaps windows that nobody uses: those onto one endpoint, or those through the module. */
void windows_forget(struct windows *windows, uint64_t owner);
void windows_forget_module(struct windows *windows);

/*
 * Each gives a window that holds @key's region, and the region's address in it. Release it with
 * window_put(). With @fd at -1, an arena that has no window yet is -ENOENT.
 */
int window_of_arena(struct windows *windows, const struct key *key, int fd, struct window **result,
		    char **address);
int window_of_module(struct windows *windows, const struct key *key, const struct device *device,
		     struct window **result, char **address);

/* As device_mapping_check(). An arena's window cannot fail. */
static inline int window_check(const struct window *window)
{
	return window && window->mapping.base ? device_mapping_check(&window->mapping) : 0;
}

/* Whether any access has met a scratch page, whatever has become of the region since. */
static inline bool window_faulted(const struct window *window)
{
	return window && window->mapping.base && device_mapping_faulted(&window->mapping);
}

void window_put(struct windows *windows, struct window *window);

#endif
