/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A racer is a process that never stops using a region, by gets, loads and stores, while the owner
 * changes the memory under it. It notices any access that reaches a page the owner no longer has.
 *
 * The owner numbers the versions of its memory. It stamps the version on a few pages, and the racer
 * must never read an older one than was published before it began to read. The racer answers with
 * the same number next to each stamp, which the owner must then find there.
 */
#ifndef SELFTESTS_MODULE_RACER_H
#define SELFTESTS_MODULE_RACER_H

#include "child.h"
#include "device.h"

/* What the racer may do, and should find. */
enum racer_phase {
	/* The racer makes no access. */
	RACER_PAUSED,
	/* The current version is there, and stores succeed. */
	RACER_WRITABLE,
	/* The same, but the racer does not store. */
	RACER_READING,
	/* The current version is there, and stores fail. */
	RACER_READ_ONLY,
	/* Every access fails. */
	RACER_SHUT_OUT,
	/* The racer goes on loading and storing, but may also fail or read zeroes. */
	RACER_UNSETTLED,
	/* The same without stores, which would undo what some changes are for. */
	RACER_UNSETTLED_READING,
};

/* Something that the racer does to its own mapping. Returns whether that went as it should. */
typedef bool racer_action(const struct mapping *map);

struct racer {
	struct child child;
	struct racer_state *state;
	char *mem;
	size_t len;
	racer_action *action;
};

/*
 * Tries to split and move the mapping, which must be refused; takes its rights away and gives them
 * back; and forks a child, which must not inherit it.
 */
racer_action racer_disturb_mapping;

/*
 * Start a paused racer, for memory that will be at @mem. It does @action, unless that is NULL,
 * before each pass.
 */
void racer_start(struct racer *racer, char *mem, size_t len, racer_action *action);

/* Have the racer map a region over that memory afresh, and wait until it has. */
void racer_hold(const struct racer *racer, uint64_t cookie);

/* Enter a phase, and wait for a whole pass in it. Returns false if the racer has seen anything wrong. */
bool racer_enter(const struct racer *racer, enum racer_phase phase);

/* Stamp and publish a new version. */
void racer_stamp(const struct racer *racer);

/* Do that, and say whether the racer then reads it and its answers arrive. */
bool racer_advance(const struct racer *racer);

/* In @mem, which is no longer the region's, erase the answers and make the stamps wrong. */
void racer_spoil(const struct racer *racer, char *mem);

/* Whether the racer's answers to the current version are in the owner's memory. */
bool racer_has_answered(const struct racer *racer);

/* How many answers to @version or a later one are in @mem, which is a copy of that memory. */
int racer_count_answers(const struct racer *racer, const char *mem, uint64_t version);
uint64_t racer_version(const struct racer *racer);

/* How many huge entries the racer has been given; -1 if its mapping can have none. */
long long racer_huge_faults(const struct racer *racer);

#endif
