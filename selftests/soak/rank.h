/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A rank, and the kinds of traffic that it mixes.
 *
 * Handlers may run in a progress thread, so they use the board and nothing else. No rank waits
 * without a time-out for anything but another's progress or its part in a collective. Other waits
 * could deadlock in a sound library.
 */
#ifndef SOAK_RANK_H
#define SOAK_RANK_H

#include <inttypes.h>

#include "data.h"
#include "task.h"

#define FAULT(format, ...) FAIL("life %u: " format, self.id, ##__VA_ARGS__)

/* What a rank has of a life, which may be its own. */
struct contact {
	uint32_t id;
	struct memtug_peer *peer; /* null once it is removed */
	uint64_t sent[LANES];
	uint64_t due[LANES]; /* @sent at the last roll call */
	uint64_t posted; /* receives that name it */
	unsigned int receiving;
	bool offering; /* a send that may be withdrawn is under way */
	struct loan {
		struct memtug_remote *remote;
		uint64_t version, pattern;
	} loans[SHELVES];
	struct visit *visit;
};

extern struct self {
	uint32_t id;
	struct life *life;
	struct memtug_endpoint *endpoint; /* null once it is closed */
	uint64_t roll_call; /* the last that it has heard */
	struct contact contacts[LIVES];
} self;

/* rank.c */
void rank_main(int slot) __attribute__((noreturn));
void tally(enum tally kind, uint64_t amount);
void doing(const char *what);
/* Notes what keeps this rank from answering the roll call, and returns false. */
bool awaiting(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Whether @status is 0. An error is a fault unless the end of life @id explains it. */
bool succeeded(int status, uint32_t id, const char *what);
void expect_pattern(const char *what, uint32_t id, const void *data, uint64_t name, uint64_t offset,
		    uint64_t length);

/* profile.c */
void open_endpoint(void);

/* contact.c */
void contacts_start(void);
void contacts_tend(void);
struct contact *contact_of(uint32_t id); /* or null */
struct contact *contact_pick(void);
void contacts_hear_roll_call(void);
bool contacts_are_settled(void);
uint64_t message_name(uint32_t from, uint32_t to, enum lane lane, uint64_t number);
bool may_send(const struct contact *contact, enum lane lane, uint64_t window);
void send_ended(uint32_t to, enum lane lane, int status);
void check_order(uint32_t from, enum lane lane, uint64_t due, uint64_t number);
void take_in_order(uint32_t from, enum lane lane, uint64_t number);

/* active.c */
void active_start(void);
void active_greet(struct contact *contact);
void active_send(struct contact *contact);

/* tagged.c */
void tagged_start(void);
void tagged_send(struct contact *contact);
void tagged_offer(struct contact *contact);
void tagged_receive(struct contact *contact);
void tagged_receive_any(struct contact *contact);
void tagged_probe(struct contact *contact);

/* shelf.c */
void shelf_restock(struct contact *contact);
void shelf_read(struct contact *contact);
void shelves_clear(void);
/* Registers @buffer, fills it with a new pattern, and describes it in @notice. */
struct memtug_region *advertise(struct notice *notice, struct buffer *buffer, unsigned int access);
void tally_path(struct memtug_remote *remote, unsigned int access);

/* desk.c */
void desk_tend(struct contact *contact);
void desk_visit(struct contact *contact);
void desk_leave(struct contact *contact);
void desk_sleep(int timeout_ms);
bool desk_clear(void); /* false while it has visitors */

/* collective.c */
void group_start(void);
void group_step(struct contact *contact);
bool group_is_settled(void);
void group_leave(void);

#endif
