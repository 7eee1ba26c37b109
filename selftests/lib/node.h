/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A node is an endpoint, in the test's own process or in a child that runs functions on request.
 * Nodes lie in shared memory, so the test reads as one story and sees each node's counts. Handles
 * and heap pointers in a node mean something in its own process only.
 *
 * A child makes progress by itself, and a local node whenever the test waits, unless it is paused.
 */
#ifndef SELFTESTS_NODE_H
#define SELFTESTS_NODE_H

#include <sys/types.h>

#include <memtug.h>

#include "check.h"

/* An address or a key. */
struct blob {
	size_t size;
	unsigned char bytes[MEMTUG_ADDRESS_MAX];
};

struct node;
typedef void node_fn(struct node *node, void *arg);

struct node {
	struct memtug_endpoint *endpoint;
	unsigned int flags; /* MEMTUG_ENDPOINT_*, for node_start() */
	struct blob address;
	uint64_t received; /* stream messages, from all peers */
	struct memtug_peer *last_sender;
	unsigned int logged[MEMTUG_LOG_DEBUG + 1];
	char last_log[512];
	bool paused;
	int closed_with; /* what memtug_endpoint_close() returned */

	pid_t pid; /* 0 for a local node, and -1 once the child is reaped */
	bool may_die; /* its death is part of the test */
	node_fn *fn;
	void *arg;
	uint32_t posted;
	uint32_t finished;
};

/*
 * @settings is a list such as "paths=copy credits=1". Unless it says otherwise, trust is user,
 * and a close does not wait for a peer that the test has left behind.
 */
struct node *node_open(const char *settings);
struct node *node_spawn(const char *settings);

/* The same in two steps. The second returns what memtug_endpoint_open() did. */
struct node *node_local(void);
struct node *node_fork(void);
int node_start(struct node *node, const char *settings);

/* Start @node with MEMTUG_ENDPOINT_* flags, and return it. */
struct node *node_with(struct node *node, unsigned int flags, const char *settings);

/* Close the endpoint. A child lives on. */
void node_close(struct node *node);

/* Run @fn in the node's process. For a child, @arg must be shared or older than the fork. */
void node_call(struct node *node, node_fn *fn, void *arg);
void node_post(struct node *node, node_fn *fn, void *arg);
void node_wait(struct node *node);

/* Once this returns the node makes no progress until @paused is cleared. */
void node_pause(struct node *node);

/* These return when the kernel reports the change. node_reap() gives the wait status. */
void node_kill(struct node *node);
void node_stop(struct node *node);
void node_continue(struct node *node);
int node_reap(struct node *node);

/* End a child in good order, and check that it left nothing behind. */
void node_exit(struct node *node);

/* @from's handle of @to, without and with a finished handshake. Call these in @from's process. */
struct memtug_peer *peer_of(struct node *from, const struct node *to);
struct memtug_peer *connected(struct node *from, const struct node *to);

struct memtug_peer_info peer_info(const struct memtug_peer *peer);

/* One round of progress on the local nodes. Sleeps a little if they have long been idle. */
void tick(void);
void tick_for(int64_t ms);

#define WAIT_UNTIL(condition) WAIT_WITH(tick(), condition)

/* Like the library's own waits, but all local nodes make progress. finish() frees the request. */
int flush(struct memtug_peer *peer);
int finish(struct memtug_request *request);
int failure_of(const struct memtug_peer *peer);

/* What every fixture does first and last. The end checks every process for leaks. */
void test_begin(void);
void test_end(void);

#endif
