/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A target is a region with guard bytes on both sides and a model of what it should hold. A route
 * is a way to reach one: the fixture variant of the tests that run on each path.
 */
#ifndef SELFTESTS_TARGET_H
#define SELFTESTS_TARGET_H

#include "node.h"

#define READ_WRITE (MEMTUG_ACCESS_READ | MEMTUG_ACCESS_WRITE)

enum memory {
	FROM_MALLOC,
	FROM_ALLOCATOR
};

struct target {
	struct node *owner;
	enum memory memory;
	unsigned int access;
	uint64_t length;
	unsigned char *model; /* shared; the test keeps it up to date */
	struct blob key;
	unsigned char *bytes; /* in the owner, and not aligned */
	struct memtug_region *region; /* in the owner */
	bool intact; /* these two carry results out of a child */
	int path;
};

/* Filled with noise that no other target has. */
struct target *target_create(struct node *owner, enum memory memory, uint64_t length,
			     unsigned int access);
void target_deregister(struct target *target);

/* The offset of its first aligned word. */
uint64_t target_word(const struct target *target);

/* Whether the owner finds what the model says, and its guards untouched. */
bool target_intact(struct target *target);

/* Have the owner write the model to its memory. */
void target_rewrite(struct target *target);

struct memtug_remote *target_open(struct node *from, const struct target *target);

/* A get that is compared with the model, and a put that updates it. Both wait for the result. */
int target_get(struct memtug_remote *remote, const struct target *target, uint64_t offset,
	       uint64_t length);
int target_put(struct memtug_remote *remote, struct target *target, uint64_t offset,
	       uint64_t length);

/* Get, put and get all of it, and have the owner check. */
void target_exercise(struct node *from, struct memtug_remote *remote, struct target *target);

/* The same from any node, through a remote of its own. Returns the path that it took. */
int node_exercise(struct node *from, struct target *target);

struct blob key_of(const struct memtug_region *region);

enum route_option {
	ROUTE_PLAIN,
	ROUTE_SELF, /* the peer is the endpoint itself */
	ROUTE_UNTRUSTED, /* the two have the default trust, and no job */
	ROUTE_AUTOMATIC, /* the path is not forced, so an owner that polls takes part */
	ROUTE_BACKGROUND, /* every contiguous transfer is an io_uring command */
};

struct route {
	enum memtug_path path;
	enum memory memory;
	enum route_option option;
};

/* The two ends of a route. The initiator is a local node. */
struct ends {
	struct route route;
	struct node *initiator;
	struct node *owner;
	struct memtug_peer *peer;
};

/* Null if the thing works here, or else why not. */
const char *module_skip_reason(void);
const char *cma_skip_reason(void);
const char *background_skip_reason(void);
const char *route_skip_reason(const struct route *route);

/* Open and connect both ends, with the route's path forced. */
void ends_open(struct ends *ends, const struct route *route);
void ends_open_with(struct ends *ends, const struct route *route, const char *more_settings);

/* Open a remote, and check that it takes the route's path. */
struct memtug_remote *ends_reach(const struct ends *ends, const struct target *target);

#endif
