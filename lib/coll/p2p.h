/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A group's tagged messages: those that found it, and those between its leaders.
 *
 * They travel in the library's own tag space, with the group's id as the tag. A courier owns their
 * buffers, and stays until its last message has ended. So a group that fails never has to wait for
 * a peer that is in the middle of one.
 *
 * The calls that return an error have broken the group.
 */
#ifndef COLL_P2P_H
#define COLL_P2P_H

#include "coll/comm.h"

/* Gives the group a courier with @size bytes of zeroed buffer, in place of any that it had. */
int courier_hire(struct memtug_group *group, uint64_t size);

/* Cancels what can be. Harmless if the group has none. */
void courier_dismiss(struct memtug_group *group);

char *courier_buffer(struct courier *courier);

/* One receive, and a send to each neighbour in a binomial tree, can be out at a time. */
int courier_send(struct memtug_group *group, int rank, const void *data, uint64_t length);
int courier_receive(struct memtug_group *group, int rank, void *buffer, uint64_t length);

/* The rank of a message that has not ended; or -1 if there is none, or one has failed. */
int courier_laggard(const struct courier *courier);

/* Returns 0 once all messages have ended well, and -EINPROGRESS until then. */
int courier_poll(struct memtug_group *group);

/* The length of the last message received, as it was sent. */
uint64_t courier_received(const struct courier *courier);
int courier_check_length(struct memtug_group *group, int rank, uint64_t length);

/* Sends the group's doom in place of the next message that @rank will receive. */
void courier_send_doom(struct memtug_group *group, int rank);

/* Sends it to the other leaders, who hear of it whatever they are waiting for. */
void courier_spread_doom(struct memtug_group *group);

/* Listens for that until the endpoint closes. */
int courier_listen(struct groups *groups);

/* Drops the messages that a group which has failed will never receive. */
void courier_drop_unreceived(struct memtug_group *group);

struct letter {
	struct signature signature;
	uint64_t reserved;
	char payload[]; /* up to the group's staging size, and aligned as a flag's is */
};

enum letter_box {
	LETTER_OUT,
	LETTER_IN,
};

static inline uint64_t letter_room(const struct memtug_group *group)
{
	return CACHE_LINE + group->staging;
}

static inline struct letter *courier_letter(const struct memtug_group *group, enum letter_box box)
{
	return (struct letter *)(courier_buffer(group->courier) + box * letter_room(group));
}

/* A binomial tree over @count indexes. The subtree of @index runs from it up to binomial_end(). */
static inline int binomial_parent(int index)
{
	return index & (index - 1);
}

static inline int binomial_end(int index, int count)
{
	return index ? (int)min_u64(index + (index & -index), count) : count;
}

static inline int binomial_child(int index, int nth)
{
	return index + (1 << nth);
}

static inline int binomial_children(int index, int count)
{
	int children = 0;

	while (binomial_child(index, children) < binomial_end(index, count))
		children++;
	return children;
}

#endif
