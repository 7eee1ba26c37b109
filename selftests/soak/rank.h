/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A rank, and the kinds of traffic that it mixes.
 *
 * Handlers may run in a progress thread, so they use the shared state and nothing else. No rank
 * waits without a time-out for anything but another's progress or its part in a collective. Other
 * waits could deadlock in a sound library.
 */
#ifndef SOAK_RANK_H
#define SOAK_RANK_H

#include <inttypes.h>

#include "data.h"
#include "task.h"

#define FAULT(format, ...) FAIL("instance %u: " format, self.id, ##__VA_ARGS__)

/* What a rank has of an instance, which may be its own. */
struct peer_state {
	uint32_t id;
	struct memtug_peer *peer; /* null once it is removed */
	uint64_t sent[STREAMS];
	uint64_t due[STREAMS]; /* @sent at the last checkpoint */
	uint64_t posted; /* receives that name it */
	unsigned int receiving;
	bool cancellable; /* a send that may be withdrawn is under way */
	bool in_doubt; /* only a flush can tell whether a blocking send was withdrawn */
	struct open_region {
		struct memtug_remote *remote;
		uint64_t version, pattern;
	} open_regions[RO_REGIONS];
	struct session *session;
};

extern struct self {
	uint32_t id;
	struct instance *instance;
	struct memtug_endpoint *endpoint; /* null once it is closed */
	struct memtug_job *job; /* if the endpoint is a job's */
	uint64_t checkpoint; /* the last that it has heard */
	struct peer_state peers[INSTANCES];
} self;

/* rank.c */
void rank_main(int slot) __attribute__((noreturn));
void stat_add(enum stat_kind kind, uint64_t amount);
void doing(const char *what);
/* Notes what keeps this rank from answering the checkpoint, and returns false. */
bool awaiting(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Whether @status is 0. An error is a fault unless the end of instance @id explains it. */
bool succeeded(int status, uint32_t id, const char *what);
void expect_pattern(const char *what, uint32_t id, const void *data, uint64_t name, uint64_t offset,
		    uint64_t length);

/* profile.c */
void open_endpoint(void);
bool profile_has(const char *word); /* a setting that is not at its default, or a note */

/* peer.c */
void peers_start(void);
void peers_tend(void);
struct peer_state *peer_state_of(uint32_t id); /* or null */
struct peer_state *peer_state_pick(void);
struct peer_state *peer_state_stopped(void); /* or null */
void peers_hear_checkpoint(void);
bool peers_are_settled(void);
uint64_t message_name(uint32_t from, uint32_t to, enum stream stream, uint64_t number);
bool may_send(const struct peer_state *peer_state, enum stream stream, uint64_t window);
void send_ended(uint32_t to, enum stream stream, int status);
void check_order(uint32_t from, enum stream stream, uint64_t due, uint64_t number);
void take_in_order(uint32_t from, enum stream stream, uint64_t number);
void count_received(uint32_t from, enum stream stream);

/* active.c */
void active_start(void);
void active_greet(struct peer_state *peer_state);
void active_greet_and_wait(struct peer_state *peer_state);
void active_send(struct peer_state *peer_state);

/* stray.c */
void stray_start(void);
void strays_tend(void);
bool strays_are_held(void);
void stray_send(struct peer_state *peer_state);
void stray_forget_reservation(struct peer_state *peer_state);

/* tagged.c */
void tagged_start(void);
void tagged_send(struct peer_state *peer_state);
void tagged_send_cancellable(struct peer_state *peer_state);
void tagged_receive(struct peer_state *peer_state);
void tagged_receive_any(struct peer_state *peer_state);
void tagged_probe(struct peer_state *peer_state);
void tagged_receive_leftovers(uint32_t from); /* on the named stream, of a removed peer */
bool tagged_messages_wait(void);

/* blocking.c */
void blocking_send(struct peer_state *peer_state);
void blocking_receive(struct peer_state *peer_state);
void blocking_exchange(struct peer_state *peer_state);
int blocking_flush(struct peer_state *peer_state, int timeout_ms);
void blocking_interrupt(struct peer_state *peer_state);

/* unflushed.c */
void unflushed_send(void);
void unflushed_end(int close_status);

/* child.c */
void child_touch_handles(struct peer_state *peer_state);

/* ro_region.c */
void ro_region_replace(struct peer_state *peer_state);
void ro_region_access(struct peer_state *peer_state);
void ro_regions_clear(void);
/* Registers @buffer, fills it with @pattern, and describes it in @region_info. */
struct memtug_region *advertise(struct region_info *region_info, struct buffer *buffer,
				uint64_t pattern, unsigned int access);
void stat_add_path(struct memtug_remote *remote, unsigned int access);

/* rw_region.c */
void rw_region_poll(struct peer_state *peer_state);
void rw_region_access(struct peer_state *peer_state);
void rw_region_leave(struct peer_state *peer_state);
void rw_region_sleep(int timeout_ms);
bool rw_region_clear(void); /* false while it has initiators */

/* collective.c */
void group_start(void);
void group_step(struct peer_state *peer_state);
bool group_is_settled(void);
void group_leave(void);

#endif
