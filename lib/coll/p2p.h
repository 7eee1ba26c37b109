/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A group's point-to-point messages: those of its bootstrap, and those between node leaders.
 *
 * They travel in the library's own tag space, with the group's id as the tag. A struct p2p owns
 * their buffers, and lives until its last message has completed. So a group that fails never has to
 * wait for a peer that is in the middle of one.
 *
 * A call that returns an error has aborted the group.
 */
#ifndef COLL_P2P_H
#define COLL_P2P_H

#include "coll/comm.h"

/* Gives the group a struct p2p with @size bytes of zeroed buffer, in place of any that it had. */
int p2p_open(struct memtug_group *group, uint64_t size);

/* Cancels what can be cancelled. Harmless if group->p2p is null. */
void p2p_close(struct memtug_group *group);

char *p2p_buffer(struct p2p *p2p);

/* One receive, and a send to each neighbour in a binomial tree, can be out at a time. */
int p2p_send(struct memtug_group *group, int rank, const void *data, uint64_t length);
int p2p_receive(struct memtug_group *group, int rank, void *buffer, uint64_t length);

/* The rank of a pending message; or -1 if there is none, or if one has failed. */
int p2p_awaited_rank(const struct p2p *p2p);

/* Returns 0 once all messages have succeeded, and -EINPROGRESS until then. */
int p2p_poll(struct memtug_group *group);

/* The length of the last message received, as it was sent. */
uint64_t p2p_received(const struct p2p *p2p);
int p2p_check_length(struct memtug_group *group, int rank, uint64_t length);

/* Drops the messages for the group with that @id, from @source or, with null, from anybody. */
void p2p_drop_unreceived(struct memtug_endpoint *endpoint, struct memtug_peer *source, uint64_t id);

/* Drops the messages of a peer that has failed, for which no receive will be posted now. */
void p2p_drop_all_from(struct memtug_peer *peer);

struct leader_msg {
	struct signature signature;
	uint64_t reserved;
	char payload[]; /* up to the group's staging size, and aligned as a flag's is */
};

enum leader_msg_dir {
	LEADER_MSG_OUT,
	LEADER_MSG_IN,
};

static inline uint64_t leader_msg_size(const struct memtug_group *group)
{
	return CACHE_LINE + group->staging_size;
}

static inline struct leader_msg *leader_msg_buffer(const struct memtug_group *group,
						   enum leader_msg_dir which)
{
	return (struct leader_msg *)(p2p_buffer(group->p2p) + which * leader_msg_size(group));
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
