// SPDX-License-Identifier: BSD-2-Clause
/* The cache of mappings of peers' memory. */
#include <search.h>
#include <stdlib.h>

#include "os/error.h"
#include "os/system.h"
#include "region/window.h"

#define IDLE_MAX 64

static int compare_names(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct window_name));
}

void windows_init(struct windows *windows, uint64_t alignment)
{
	*windows = (struct windows){ .alignment = alignment };
	list_init(&windows->idle);
}

static void wake(struct windows *windows, struct window *window)
{
	if (list_linked(&window->idle))
		windows->idle_count--;
	list_remove(&window->idle);
}

static void unlist(struct windows *windows, struct window *window)
{
	if (window->listed)
		tdelete(&window->name, &windows->tree, compare_names);
	window->listed = false;
}

static void destroy(struct windows *windows, struct window *window)
{
	wake(windows, window);
	unlist(windows, window);
	view_unmap(&window->view);
	device_unmap(&window->mapping);
	free(window);
}

void windows_forget(struct windows *windows, uint64_t owner)
{
	list_for_each(node, &windows->idle) {
		struct window *window = container_of(node, struct window, idle);

		if (window->name.owner == owner)
			destroy(windows, window);
	}
}

void windows_forget_module(struct windows *windows)
{
	list_for_each(node, &windows->idle) {
		struct window *window = container_of(node, struct window, idle);

		if (window->name.of_module)
			destroy(windows, window);
	}
}

/* One that has met a scratch page can vouch for nothing after, so it gets no new users. */
static struct window *find(struct windows *windows, const struct window_name *name)
{
	struct window_name **found = tfind(name, &windows->tree, compare_names);
	struct window *window = found ? container_of(*found, struct window, name) : NULL;

	if (!window || !window_check(window))
		return window;
	if (window->users)
		unlist(windows, window);
	else
		destroy(windows, window);
	return NULL;
}

/* Returns the window of that name with one more user. A new one maps nothing yet. */
static struct window *get(struct windows *windows, const struct window_name *name)
{
	struct window *window = find(windows, name);

	if (!window) {
		window = calloc(1, sizeof(*window));
		if (!window)
			return NULL;
		window->name = *name;
		list_init(&window->idle);
		window->listed = tsearch(&window->name, &windows->tree, compare_names);
	}
	wake(windows, window);
	window->users++;
	return window;
}

/* Huge pages stay allocated for as long as anybody maps them, even after their owner frees them. */
static bool worth_keeping(const struct window *window)
{
	if (window->mapping.base)
		return !window_check(window);
	return window->view.base && !window->view.huge;
}

void window_put(struct windows *windows, struct window *window)
{
	if (--window->users)
		return;
	if (!worth_keeping(window)) {
		destroy(windows, window);
		return;
	}
	list_append(&windows->idle, &window->idle);
	if (++windows->idle_count > IDLE_MAX)
		destroy(windows, container_of(windows->idle.next, struct window, idle));
}

int window_of_arena(struct windows *windows, const struct key *key, int fd, struct window **result,
		    char **address)
{
	struct window_name name = {
		.owner = key->endpoint,
		.object = key->arena.inode,
		.start = align_down(key->arena_offset, windows->alignment),
		.end = align_up(key->arena_offset + key->length, windows->alignment),
		.serial = key->arena.serial,
		.writable = !!(key->access & MEMTUG_ACCESS_WRITE),
	};
	struct window *window = get(windows, &name);
	int err = 0;

	if (!window)
		return -ENOMEM;
	if (!window->view.base)
		err = fd < 0 ? -ENOENT :
			       view_map(&window->view, fd, key->arena_offset, key->length,
					windows->alignment, name.writable);
	if (!err &&
	    !range_within(key->arena_offset - window->view.offset, key->length, window->view.size))
		err = -EPROTO;
	if (err) {
		window_put(windows, window);
		return err;
	}
	*result = window;
	*address = window->view.base + (key->arena_offset - window->view.offset);
	return 0;
}

int window_of_module(struct windows *windows, const struct key *key, const struct device *device,
		     struct window **result, char **address)
{
	uint64_t end = key->cookie_offset + key->length;
	struct window_name name = {
		.owner = key->endpoint,
		.object = key->cookie,
		.end = key->flags & KEY_LASTING ? align_up(end, page_size()) : end,
		.of_module = true,
		.writable = !!(key->access & MEMTUG_ACCESS_WRITE),
	};
	struct window *window = get(windows, &name);
	int err = 0;

	if (!window)
		return -ENOMEM;
	if (!window->mapping.base)
		err = device_map(device, key->cookie, name.end, name.writable, &window->mapping);
	if (err) {
		window_put(windows, window);
		return err;
	}
	*result = window;
	*address = window->mapping.data + key->cookie_offset;
	return 0;
}
