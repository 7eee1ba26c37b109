/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the supervisor and the ranks know of each other, in memory that the library never sees.
 *
 * An instance is one endpoint, from its open to its end, and a slot holds one instance after
 * another. The supervisor marks an instance as a victim before it does anything to end it. So a
 * rank that meets an error and then finds no such mark has met a fault. At a checkpoint every rank
 * must account for all that it has sent.
 */
#ifndef SOAK_STATE_H
#define SOAK_STATE_H

#include <memtug.h>

#include "check.h"

#define SLOTS_MAX 8
/* A slot has at most two births a round, and everyone has forgotten the dead by its end. */
#define INSTANCES (4 * SLOTS_MAX)
#define RO_REGIONS 2
#define PATHS (MEMTUG_PATH_COPY + 1)
/* This slot's instance has the default settings and is never ended, so that leaks add up in it. */
#define SURVIVOR 0

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* The ways to send. Each has its own sequence numbers, and the tagged ones their own space. */
enum stream {
	STREAM_ACTIVE,
	STREAM_NAMED,
	STREAM_ANY,
	STREAM_PROBED,
	STREAM_BLOCKING,
	STREAM_STRAY,
	STREAMS
};

/* What the supervisor can ask a rank to do to itself. */
enum order {
	ORDER_NONE,
	ORDER_CLOSE,
	ORDER_REOPEN,
	ORDER_EXIT,
	ORDER_EXEC,
	ORDER_AUDIT
};

enum stat_kind {
	STAT_ACTIVE,
	STAT_TAGGED,
	STAT_SYNC,
	STAT_PROBES,
	STAT_CANCELS,
	STAT_EXCHANGES,
	STAT_STRAYS,
	STAT_RESERVATIONS,
	STAT_GETS,
	STAT_PUTS,
	STAT_ATOMICS,
	STAT_REGIONS,
	STAT_STALE,
	STAT_QUARANTINES,
	STAT_COLLECTIVES,
	STAT_SHRINKS,
	STAT_WAITS,
	STAT_INTERRUPTS,
	STAT_FORKS,
	STAT_EXCUSED,
	STAT_KILLS,
	STAT_STOPS, /* every run must have each kind up to here */
	STAT_CLOSES,
	STAT_EXITS,
	STAT_EXECS,
	STAT_BIRTHS,
	STAT_JOINS,
	STAT_UNFLUSHED,
	STAT_LOSSES,
	STAT_EARLY_REMOVALS,
	STAT_LEFTOVERS,
	STAT_DOUBTS,
	STAT_TAKEN_BACK,
	STAT_BYTES,
	STAT_TRANSFER_PATH,
	STAT_MESSAGE_PATH = STAT_TRANSFER_PATH + PATHS,
	STATS = STAT_MESSAGE_PATH + PATHS,
};

/* One stream from one instance to another. The sender writes @ended, and the receiver the rest. */
struct flow {
	uint64_t ended; /* sends that succeeded */
	uint64_t received;
	uint64_t next; /* the sequence number that is due */
	uint64_t posted; /* no receive has been posted for this number, or a later one */
};

/* A region as its owner advertises it. */
struct region_info {
	uint64_t pattern;
	uint64_t length;
	char key[MEMTUG_KEY_MAX];
};

struct ro_region {
	uint64_t version; /* odd while the region stands; 2 more once it is certainly gone */
	struct region_info region_info;
};

struct rw_region {
	/* A value of enum stripe_state, or the id of the instance that uses the stripe. */
	uint64_t stripe_users[SLOTS_MAX];
	uint64_t adds_started, adds_ended;
	struct region_info region_info;
};

struct instance {
	uint32_t id; /* modulo SLOTS_MAX its slot, and modulo INSTANCES its index */
	pid_t pid;
	bool listed; /* its address is there, and not everyone has seen it die */
	bool victim;
	bool stopped;
	bool gone; /* it touches nobody's memory any more */
	enum order order;
	uint32_t job; /* a bit for each slot whose instance forms a job with it, or 0 */
	uint64_t steps;
	uint64_t answered; /* the last checkpoint */
	uint64_t created; /* twice the member list's number, plus 1 if it made that group */
	char address[MEMTUG_ADDRESS_MAX];
	char settings[768];
	char doing[64], awaiting[128]; /* for the report of a hang */
	struct ro_region ro_regions[RO_REGIONS];
	struct rw_region rw_region;
};

/* What the survivor holds when it is alone, beyond what it held before it opened its endpoint. */
struct usage {
	long descriptors, mappings, pinned_kib, heap_kib, shared_kib;
};

struct state {
	uint64_t seed;
	int slots;
	int64_t patience_ms;
	char socket_dir[64];
	bool cma_works;
	uint64_t checkpoint;
	uint64_t member_list_number;
	uint32_t member_lists[2][SLOTS_MAX]; /* see member_list_of() */
	uint32_t current[SLOTS_MAX];
	uint64_t gathers[SLOTS_MAX]; /* how many of its job's allgathers each slot has come to */
	char gathered[2][SLOTS_MAX][MEMTUG_ADDRESS_MAX];
	struct usage usage;
	struct instance instances[INSTANCES];
	struct flow flows[INSTANCES][INSTANCES][STREAMS];
	uint64_t stats[SLOTS_MAX][STATS];
};

extern struct state *state;

static inline struct instance *instance_of(uint32_t id)
{
	return &state->instances[id % INSTANCES];
}

/*
 * The instances that are to form a group. The next member list is written apart from the present
 * one, or a newcomer could find itself listed under the old number, and create a group that nobody
 * joins.
 */
static inline uint32_t *member_list_of(uint64_t number)
{
	return state->member_lists[number % 2];
}

/* Its entry and its flows are now a later instance's. */
static inline bool is_replaced(uint32_t id)
{
	return LOAD(instance_of(id)->id) != id;
}

static inline bool is_victim(uint32_t id)
{
	return LOAD(instance_of(id)->victim) || is_replaced(id);
}

static inline bool is_gone(uint32_t id)
{
	return LOAD(instance_of(id)->gone) || is_replaced(id);
}

static inline struct flow *flow_of(uint32_t from, uint32_t to, enum stream stream)
{
	return &state->flows[from % INSTANCES][to % INSTANCES][stream];
}

#endif
