/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the supervisor and the ranks know of each other, in memory that the library never sees.
 *
 * A life is one endpoint, from its open to its end, and a slot holds one life after another. The
 * supervisor marks a life as doomed before it does anything to end it. So a rank that meets an
 * error and then finds no such mark has met a fault.
 */
#ifndef SOAK_BOARD_H
#define SOAK_BOARD_H

#include <memtug.h>

#include "check.h"

#define SLOTS_MAX 8
/* A slot has at most two births a round, and everyone has forgotten the dead by its end. */
#define LIVES (4 * SLOTS_MAX)
#define SHELVES 2
#define PATHS (MEMTUG_PATH_COPY + 1)
/* This slot's life has the default settings and is never ended, so that leaks add up in it. */
#define ELDER 0

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* The ways to send. Each has its own sequence numbers, and the tagged ones their own space. */
enum lane {
	LANE_ACTIVE,
	LANE_NAMED,
	LANE_ANY,
	LANE_PROBED,
	LANES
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

enum tally {
	TALLY_ACTIVE,
	TALLY_TAGGED,
	TALLY_SYNC,
	TALLY_PROBES,
	TALLY_CANCELS,
	TALLY_GETS,
	TALLY_PUTS,
	TALLY_ATOMICS,
	TALLY_REGIONS,
	TALLY_STALE,
	TALLY_COLLECTIVES,
	TALLY_SHRINKS,
	TALLY_WAITS,
	TALLY_EXCUSED,
	TALLY_KILLS,
	TALLY_STOPS,
	TALLY_CLOSES,
	TALLY_EXITS,
	TALLY_EXECS,
	TALLY_BIRTHS,
	TALLY_BYTES,
	TALLY_TRANSFER_PATH,
	TALLY_MESSAGE_PATH = TALLY_TRANSFER_PATH + PATHS,
	TALLIES = TALLY_MESSAGE_PATH + PATHS,
};

/* One lane from one life to another. The sender writes @ended, and the receiver the rest. */
struct flow {
	uint64_t ended; /* sends that succeeded */
	uint64_t received;
	uint64_t next; /* the sequence number that is due */
	uint64_t posted; /* no receive has been posted for this number, or a later one */
};

/* A region as its owner advertises it. */
struct notice {
	uint64_t pattern;
	uint64_t length;
	char key[MEMTUG_KEY_MAX];
};

struct shelf {
	uint64_t version; /* odd while the region stands; 2 more once it is certainly gone */
	struct notice notice;
};

struct desk {
	uint64_t seats[SLOTS_MAX]; /* a value of enum seat, or the id of the life that sits there */
	uint64_t adds_started, adds_ended;
	struct notice notice;
};

struct life {
	uint32_t id; /* modulo SLOTS_MAX its slot, and modulo LIVES its place on the board */
	pid_t pid;
	bool listed; /* its address is there, and not everyone has seen it die */
	bool doomed;
	bool gone; /* it touches nobody's memory any more */
	enum order order;
	uint64_t steps;
	uint64_t answered; /* the last roll call */
	uint64_t founded; /* twice the roster's number, plus 1 if it made that group */
	char address[MEMTUG_ADDRESS_MAX];
	char settings[512];
	char doing[64], awaiting[128]; /* for the report of a hang */
	struct shelf shelves[SHELVES];
	struct desk desk;
};

/* What the elder holds when it is alone, beyond what it held before it opened its endpoint. */
struct holdings {
	long descriptors, mappings, pinned_kib, heap_kib, shared_kib;
};

struct board {
	uint64_t seed;
	int slots;
	int64_t patience_ms;
	char socket_dir[64];
	bool cma_works;
	uint64_t roll_call;
	uint64_t roster_number;
	uint32_t rosters[2][SLOTS_MAX]; /* see roster_of() */
	uint32_t current[SLOTS_MAX];
	struct holdings holdings;
	struct life lives[LIVES];
	struct flow flows[LIVES][LIVES][LANES];
	uint64_t tallies[SLOTS_MAX][TALLIES];
};

extern struct board *board;

static inline struct life *life_of(uint32_t id)
{
	return &board->lives[id % LIVES];
}

/*
 * The lives that are to form a group. The next roster is written apart from the present one, or a
 * newcomer could find itself listed under the old number, and found a group that nobody joins.
 */
static inline uint32_t *roster_of(uint64_t number)
{
	return board->rosters[number % 2];
}

static inline bool is_doomed(uint32_t id)
{
	return LOAD(life_of(id)->doomed) || LOAD(life_of(id)->id) != id;
}

static inline bool is_gone(uint32_t id)
{
	return LOAD(life_of(id)->gone) || LOAD(life_of(id)->id) != id;
}

static inline struct flow *flow_of(uint32_t from, uint32_t to, enum lane lane)
{
	return &board->flows[from % LIVES][to % LIVES][lane];
}

#endif
