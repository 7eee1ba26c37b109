/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The holder's side of regions: which paths reach a peer's region, and moving data by the best.
 *
 * A path is probed when it is first wanted, and given up when it fails. What stands in its way is
 * kept, so that the user can ask. The copy path needs a link, so it is the caller's to run.
 */
#ifndef REGION_REACH_H
#define REGION_REACH_H

#include <stdatomic.h>

#include "region/registry.h"
#include "region/window.h"
#include "shm/tally.h"

/* What an endpoint needs to reach any peer. */
struct holder {
	const struct config *config;
	const struct device *device;
	const struct registry *own;
	struct windows windows;
};

#define UNPROBED 1 /* in place of 0 or an errno */

struct owner;

/* Requests a descriptor. The answer comes to owner_lent(); requests until then may be dropped. */
typedef void (*owner_ask_fn)(struct owner *owner, const struct segment_id *id);

/* What it knows about one peer. Arrays of two are indexed by "write". */
struct owner {
	struct holder *holder;
	uint64_t id;
	pid_t pid;
	bool far; /* it is on another node, so only the copy path leads there */
	int cma[2];
	struct tally_row *row; /* counts what is moved */
	struct view table;
	struct segment_id table_id; /* set once the table has been looked for */
	struct list waiting; /* reaches that need a descriptor from the owner */
	owner_ask_fn ask;
};

/* And about one region. */
struct reach {
	struct key key;
	struct owner *owner;
	char *address; /* on the mapped path */
	struct window *window;
	const atomic_uint_least64_t *token; /* its slot, if the owner's table is mapped */
	int mapped; /* -EINPROGRESS while it is on the waiting list */
	int device;
	bool stale;
	bool brief; /* it serves one transfer, which the copy path may always finish */
	enum memtug_path used; /* by the last move */
	bool streaming; /* the mapped path uses non-temporal stores */
	struct list waiting;
};

void owner_init(struct owner *owner, struct holder *holder, uint64_t id, owner_ask_fn ask);
void owner_lent(struct owner *owner, const struct segment_id *id, int fd);

/* The peer has failed: stops waiting for it, and drops what is cached. */
void owner_forget(struct owner *owner);

/* Every reach must have been closed. */
void owner_destroy(struct owner *owner);

/* @key comes from a peer. Release with reach_close(), unless this fails. */
int reach_open(struct reach *reach, struct owner *owner, const struct key *key, bool brief);
void reach_close(struct reach *reach);

/* Probes the mapped path if that has not been done. Returns @mapped. */
int reach_map(struct reach *reach);

/* Returns 0, or -ESTALE if the region is known to have gone. */
int reach_check(struct reach *reach);

/* Returns the path to use, -ESTALE, or -EOPNOTSUPP. */
int reach_path(struct reach *reach, bool write);

/* Whether the device path works, wherever it stands in the order. */
bool reach_has_device(struct reach *reach);

static inline struct device_target reach_device_target(const struct reach *reach)
{
	return (struct device_target){ reach->key.cookie, reach->key.cookie_offset };
}

/* Returns false if nothing stands in the path's way, and otherwise says what does. */
bool reach_obstacle(struct reach *reach, bool write, enum memtug_path path, char *text,
		    size_t size);

#define REACH_BY_COPY 1 /* nothing moved: use the copy path */
#define REACH_LATER 2 /* nothing moved: a mapping is on its way */

/* Moves up to PIECES_MAX checked pieces, of MOVE_MAX bytes in all. Returns 0 or the above. */
int reach_move(struct reach *reach, bool write, const struct memtug_piece *pieces,
	       unsigned int count);

/* After a move. Its caller knows the length without a loop. */
static force_inline void reach_count(const struct reach *reach, bool write, uint64_t length)
{
	reach->owner->row->bytes[reach->used][write] += length;
}

/* Returns MEMTUG_PATH_MAPPED or MEMTUG_PATH_COPY for an atomic, or -ESTALE. */
int reach_atomic_path(struct reach *reach);

/* Makes a checked atomic through a mapping. Returns 0, REACH_BY_COPY or an error. */
int reach_update(struct reach *reach, const struct memtug_update *update, void *fetched);

#endif
