/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Remote keys: which paths lead to a peer's region, and moving data by the best.
 *
 * A path is probed when it is first needed, and given up when it fails. The reason is kept, so that
 * the user can ask for it. The copy path is emulated with messages, which the caller sends.
 *
 * Without trust, only what the module can cut off is used: its copies, and its mappings of whole
 * pages. With trust, a put by cma or into an arena is covered by a hazard word.
 */
#ifndef MEM_RKEY_H
#define MEM_RKEY_H

#include <stdatomic.h>

#include "mem/registry.h"
#include "mem/map_cache.h"
#include "shm/stats.h"

/* What all of an endpoint's rkeys share. */
struct rkey_context {
	const struct config *config;
	const struct device *device;
	struct registry *own;
	struct map_cache maps;
	bool must_fence; /* no owner's membarrier reaches this process */
};

#define UNPROBED 1 /* in place of 0 or an errno */

struct rkey_owner;

/*
 * Requests a descriptor. The answer comes to rkey_owner_take_fd(); requests until then may be
 * dropped.
 */
typedef void (*rkey_request_fd_fn)(struct rkey_owner *owner, const struct segment_id *id);

/* What the rkeys of one peer share. Arrays of two are indexed by "write". */
struct rkey_owner {
	struct rkey_context *context;
	uint64_t id;
	pid_t pid;
	bool remote; /* it is on another node, so only the copy path leads there */
	atomic_uint_least64_t *hazard; /* @slot's or the lane's; null once the peer has failed */
	struct hazard_slot slot;
	int cma[2];
	const void *lifeline; /* in @table, once cma has shown that @pid is its: see mem/cma.h */
	struct stats_row *row; /* counts what is moved */
	struct view table;
	struct segment_id table_id; /* set once the table has been looked for */
	struct list waiting; /* rkeys that need a descriptor from the owner */
	rkey_request_fd_fn request_fd;
};

/* An unpacked remote key: one region of a peer, and the state of each path to it. */
struct rkey {
	struct rkey_wire key;
	struct rkey_owner *owner;
	char *address; /* on the mapped path */
	/* The region's length once that path has served a direction, and otherwise 0. */
	uint64_t mapped_length[2];
	uint64_t atomic_length; /* likewise for atomics, if they may fetch and it is no module's */
	struct map_entry *map;
	const atomic_uint_least64_t *token; /* its slot, if the owner's table is mapped */
	atomic_uint_least64_t *hazard; /* the owner's on an arena, and otherwise @unwatched */
	bool fence; /* after storing to that */
	bool by_module; /* @map is the module's */
	bool trusted; /* the owner and this side trust each other */
	bool lent; /* its arena may be mapped even without that */
	int mapped; /* -EINPROGRESS while it is on the waiting list */
	int device;
	bool stale;
	bool transient; /* it serves one transfer, which the copy path may always finish */
	enum memtug_path used; /* by the last move */
	bool streaming; /* the mapped path uses non-temporal stores */
	atomic_uint_least64_t unwatched;
	struct list waiting;
};

void rkey_owner_init(struct rkey_owner *owner, struct rkey_context *context, uint64_t id,
		     rkey_request_fd_fn request_fd);
void rkey_owner_take_fd(struct rkey_owner *owner, const struct segment_id *id, int fd);

/* The peer has failed: stops waiting for it, and drops what is cached. */
void rkey_owner_flush(struct rkey_owner *owner);

/* Every rkey must have been closed. */
void rkey_owner_destroy(struct rkey_owner *owner);

/* @key comes from a peer. Release with rkey_close(), unless this fails. */
int rkey_open(struct rkey *rkey, struct rkey_owner *owner, const struct rkey_wire *key,
	      bool transient, bool trusted);
void rkey_close(struct rkey *rkey);

/* Probes the mapped path if that has not been done. Returns @mapped. */
int rkey_map(struct rkey *rkey);

/* Returns 0, or -ESTALE if the region is known to have gone. */
int rkey_check(struct rkey *rkey);

/* Returns the path to use, -ESTALE, or -EOPNOTSUPP. */
int rkey_path(struct rkey *rkey, bool write);

/* Whether cma is known to work, and the two paths that are better are known not to. */
static force_inline bool rkey_is_left_with_cma(const struct rkey *rkey, bool write)
{
	return rkey->mapped < 0 && rkey->device < 0 && !rkey->owner->cma[write] && rkey->trusted &&
	       !(rkey->key.flags & RKEY_UNPINNABLE) && !rkey->stale;
}

/* Whether a bad local address must be -EFAULT even if this side copies in the kernel's place. */
static force_inline bool rkey_wants_checks(const struct rkey *rkey)
{
	return !rkey->transient && !(rkey->key.flags & RKEY_STABLE);
}

/* Whether the device path works, wherever it stands in the order. */
bool rkey_has_device(struct rkey *rkey);

static inline struct device_target rkey_device_target(const struct rkey *rkey)
{
	return (struct device_target){ rkey->key.cookie, rkey->key.cookie_offset };
}

/* Returns false if nothing stands in the path's way, and otherwise says what does. */
bool rkey_obstacle(struct rkey *rkey, bool write, enum memtug_path path, char *text, size_t size);

#define RKEY_EMULATE 1 /* nothing moved: use the copy path */
#define RKEY_PENDING 2 /* nothing moved: a mapping is on its way */

/* Moves up to PIECES_MAX checked pieces, of MOVE_MAX bytes in all. Returns 0 or the above. */
int rkey_move(struct rkey *rkey, bool write, const struct memtug_piece *pieces, unsigned int count);

struct iov_iter;

/*
 * rkey_iter.c: moves and counts up to *@bytes of @iter, which is not done, and sets that to how many.
 * Returns as rkey_move(). Unless that is 0, @iter stays where it was.
 */
int rkey_move_iter(struct rkey *rkey, bool write, struct iov_iter *iter, uint64_t *bytes);

/* After a move. Its caller knows the length without a loop. */
static force_inline void rkey_count(const struct rkey *rkey, bool write, uint64_t length)
{
	rkey->owner->row->bytes[rkey->used][write] += length;
}

/* Returns MEMTUG_PATH_MAPPED or MEMTUG_PATH_COPY for an atomic, or -ESTALE. */
int rkey_atomic_path(struct rkey *rkey);

/* Makes a checked atomic through a mapping. Returns 0, RKEY_EMULATE or an error. */
int rkey_update(struct rkey *rkey, const struct memtug_update *update, void *fetched);

#endif
