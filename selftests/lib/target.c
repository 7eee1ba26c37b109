// SPDX-License-Identifier: GPL-2.0
/* Regions with guards and a model, and the routes that reach them. */
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "noise.h"
#include "stream.h"
#include "target.h"

#define GUARD 173
#define GUARD_BYTE 0xa5

struct blob key_of(const struct memtug_region *region)
{
	struct blob key = {};

	key.size = MUST(memtug_region_key(region, key.bytes, MEMTUG_KEY_MAX));
	return key;
}

static void write_model(struct node *node, void *arg)
{
	struct target *target = arg;

	memcpy(target->bytes - GUARD, target->model - GUARD, target->length + 2 * GUARD);
}

static void create(struct node *node, void *arg)
{
	struct target *target = arg;
	void *block;

	if (target->memory == FROM_ALLOCATOR)
		MUST(memtug_memory_alloc(node->endpoint, target->length + 2 * GUARD, NULL, &block));
	else
		block = scratch(target->length + 2 * GUARD);
	target->bytes = (unsigned char *)block + GUARD;
	write_model(node, target);
	MUST(memtug_region_register(node->endpoint, target->bytes, target->length, target->access,
				    &target->region));
	target->key = key_of(target->region);
}

struct target *target_create(struct node *owner, enum memory memory, uint64_t length,
			     unsigned int access)
{
	struct target *target = shared(sizeof(*target));
	unsigned char *model = shared(length + 2 * GUARD);

	CHECK(length <= NOISE_MAX);
	memset(model, GUARD_BYTE, length + 2 * GUARD);
	*target = (struct target){
		.owner = owner,
		.memory = memory,
		.access = access,
		.length = length,
		.model = memcpy(model + GUARD, noise((uintptr_t)target), length),
	};
	node_call(owner, create, target);
	return target;
}

static void deregister(struct node *node, void *arg)
{
	struct target *target = arg;

	memtug_region_deregister(target->region);
	target->region = NULL;
}

void target_deregister(struct target *target)
{
	node_call(target->owner, deregister, target);
}

uint64_t target_word(const struct target *target)
{
	return -(uintptr_t)target->bytes % 8;
}

static void compare(struct node *node, void *arg)
{
	struct target *target = arg;

	target->intact = same(target->model - GUARD, target->bytes - GUARD,
			      target->length + 2 * GUARD);
}

bool target_intact(struct target *target)
{
	node_call(target->owner, compare, target);
	return target->intact;
}

void target_rewrite(struct target *target)
{
	node_call(target->owner, write_model, target);
}

struct memtug_remote *target_open(struct node *from, const struct target *target)
{
	struct memtug_remote *remote;

	MUST(memtug_remote_open(peer_of(from, target->owner), target->key.bytes, target->key.size,
				&remote));
	return remote;
}

int target_get(struct memtug_remote *remote, const struct target *target, uint64_t offset,
	       uint64_t length)
{
	unsigned char *buffer = calloc(1, length + 2 * GUARD);
	struct memtug_request *request;
	int result;

	CHECK(buffer);
	result = memtug_get(remote, offset, buffer + GUARD, length, NULL, &request);
	result = result ?: finish(request);
	CHECK(result || same(target->model + offset, buffer + GUARD, length));
	CHECK(all_zero(buffer, GUARD) && all_zero(buffer + GUARD + length, GUARD));
	free(buffer);
	return result;
}

int target_put(struct memtug_remote *remote, struct target *target, uint64_t offset,
	       uint64_t length)
{
	static uint64_t seed;
	const unsigned char *data = noise(seed++);
	struct memtug_request *request;
	int result;

	result = memtug_put(remote, offset, data, length, NULL, &request);
	result = result ?: finish(request);
	if (!result)
		memcpy(target->model + offset, data, length);
	return result;
}

static void cycle(struct node *from, struct memtug_remote *remote, struct target *target)
{
	MUST(target_get(remote, target, 0, target->length));
	MUST(target_put(remote, target, 0, target->length));
	MUST(flush(peer_of(from, target->owner)));
	MUST(target_get(remote, target, 0, target->length));
}

void target_exercise(struct node *from, struct memtug_remote *remote, struct target *target)
{
	cycle(from, remote, target);
	CHECK(target_intact(target));
}

static void open_and_cycle(struct node *from, void *arg)
{
	struct target *target = arg;
	struct memtug_remote *remote = target_open(from, target);
	void *pointer;

	WAIT_UNTIL(memtug_remote_pointer(remote, &pointer) != -EAGAIN);
	cycle(from, remote, target);
	target->path = MUST(memtug_remote_path(remote, MEMTUG_ACCESS_WRITE));
	memtug_remote_close(remote);
}

int node_exercise(struct node *from, struct target *target)
{
	node_call(from, open_and_cycle, target);
	CHECK(target_intact(target));
	return target->path;
}

const char *module_skip_reason(void)
{
	struct memtug_module_info info = { .size = sizeof(info) };

	return memtug_module_query(&info) ? text("needs the module: %s", memtug_last_error()) :
					    NULL;
}

const char *cma_skip_reason(void)
{
	static char word;
	struct iovec vector = { .iov_base = &word, .iov_len = 1 };
	struct node *child = node_fork();
	int error = process_vm_readv(child->pid, &vector, 1, &vector, 1, 0) < 0 ? errno : 0;

	node_kill(child);
	return error ? text("needs cross-memory attach: %s", strerror(error)) : NULL;
}

const char *background_skip_reason(void)
{
	struct memtug_endpoint *endpoint;
	const char *why;

	MUST(memtug_endpoint_open(NULL, &endpoint));
	why = memtug_endpoint_background_obstacle(endpoint);
	why = why ? text("needs background copies: %s", why) : NULL;
	MUST(memtug_endpoint_close(endpoint));
	return why;
}

const char *route_skip_reason(const struct route *route)
{
	if (route->option == ROUTE_SELF)
		return NULL;
	if (route->option == ROUTE_BACKGROUND)
		return background_skip_reason();
	if (route->option == ROUTE_AUTOMATIC && !module_skip_reason())
		return "needs a node without the module";
	if (route->path == MEMTUG_PATH_CMA)
		return cma_skip_reason();
	if (route->path == MEMTUG_PATH_DEVICE ||
	    (route->path == MEMTUG_PATH_MAPPED && route->memory == FROM_MALLOC))
		return module_skip_reason();
	return NULL;
}

void ends_open_with(struct ends *ends, const struct route *route, const char *more_settings)
{
	const char *paths = route->option == ROUTE_AUTOMATIC ? "auto" :
							       memtug_path_name(route->path);
	const char *settings = text("paths=%s %s %s", paths, more_settings,
				    route->option == ROUTE_BACKGROUND ? "async_threshold=1" : "");
	bool own = route->option == ROUTE_SELF;

	if (route->option == ROUTE_UNTRUSTED)
		settings = text("%s trust=job", settings);
	ends->route = *route;
	ends->owner = own ? node_open(settings) : node_spawn(settings);
	ends->initiator = own ? ends->owner : node_open(settings);
	ends->peer = connected(ends->initiator, ends->owner);
}

void ends_open(struct ends *ends, const struct route *route)
{
	ends_open_with(ends, route, "");
}

struct memtug_remote *ends_reach(const struct ends *ends, const struct target *target)
{
	struct memtug_remote *remote = target_open(ends->initiator, target);
	void *pointer;

	if (ends->route.path == MEMTUG_PATH_MAPPED)
		WAIT_UNTIL(memtug_remote_pointer(remote, &pointer) != -EAGAIN);
	if (target->access & MEMTUG_ACCESS_READ)
		CHECK_EQ(ends->route.path, memtug_remote_path(remote, MEMTUG_ACCESS_READ));
	if (target->access & MEMTUG_ACCESS_WRITE)
		CHECK_EQ(ends->route.path, memtug_remote_path(remote, MEMTUG_ACCESS_WRITE));
	return remote;
}
