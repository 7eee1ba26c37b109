/* SPDX-License-Identifier: BSD-2-Clause */
/* Groups of endpoints, for collectives and shared segments. Include <memtug.h>, not this file. */
#ifndef MEMTUG_GROUP_H
#define MEMTUG_GROUP_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * DOC: Collective calls
 *
 * Every member of a group makes that group's collective calls, in the same order. Groups are
 * independent, even if they overlap. A collective ends on no member before all have started it,
 * unless the group has MEMTUG_GROUP_EAGER.
 *
 * If a collective fails, the group is broken on every member: each later one gives an error too,
 * and the receive buffers hold nothing of use. memtug_group_shrink() makes a new group of the
 * survivors. A member that had finished before the fault came meets it in its next collective, so
 * survivors may be one collective apart: see memtug_group_shrink().
 *
 * * -ECONNRESET - A member has died, closed its endpoint, or cannot be reached.
 * * -EPROTO - A member has written something that makes no sense.
 * * -ETIME - A member has waited for longer than its time-out.
 * * -EBADE - The members disagree on the kind of collective, its count, type, operation or root;
 *   or on a new group's members, their order or its tag.
 * * -EINTR - This member's wait was interrupted. Its buffers are free, as after any error.
 * * -EINVAL, -EFAULT, -EOVERFLOW, -ENOMEM - This member's arguments are bad, or its memory ran out.
 * * -ECONNABORTED - Another member met one of those, or has destroyed its group.
 *   memtug_last_error() says which member, and what it met.
 * * -ECANCELED - The group was destroyed here, or the endpoint closed.
 *
 * These do not break the group, since nothing has started:
 *
 * * -EDEADLK - A handler or a callback would have to wait.
 * * -EAGAIN - For memtug_collective_start(): max_requests are in use.
 */

/**
 * struct memtug_place - Where a member runs. Members are close if their numbers are equal.
 * @node: Members with different numbers act as if on different nodes, and exchange only messages.
 *        Members that really are on different nodes do that whatever this says.
 * @package: The CPU socket.
 * @numa: The NUMA node.
 * @cache: The last-level cache.
 *
 * -1 stands for "several", as for a process that is not bound.
 */
struct memtug_place {
	int32_t node;
	int32_t package;
	int32_t numa;
	int32_t cache;
};

/*
 * As in MPI, a member of a short broadcast, scatter, gather, reduce or scan waits only for those whose
 * data it receives. A sender never waits for a member that is up to 30 collectives behind. It may get 62
 * ahead, and hears of a fault that much later.
 * It takes effect if all members give it and share a node, and new groups inherit it.
 */
#define MEMTUG_GROUP_EAGER (1u << 2)

/*
 * This member's built-in reductions compute as its own code would: in the calling thread's rounding,
 * flush-to-zero and trap modes, and with a NaN's sign and payload kept. Members may then get
 * different bits if their modes or their CPUs differ. New groups inherit it.
 */
#define MEMTUG_GROUP_NATIVE_FLOAT (1u << 3)

/**
 * struct memtug_group_options - How to make a group.
 * @size: sizeof(struct memtug_group_options).
 * @flags: MEMTUG_GROUP_EAGER, MEMTUG_GROUP_NATIVE_FLOAT, both or neither.
 * @tag: The same on every member. Groups with the same members and tag must be made in the same
 *       order everywhere, so threads or libraries that share an endpoint each use their own. Any
 *       tag may be used again, and nothing is kept of it.
 * @place: Where this member runs, or null to go by the calling thread's CPU affinity.
 * @timeout_ms: As for memtug_group_set_timeout(); it also limits the making of the group. 0 takes
 *              the group_timeout_ms setting.
 * @reserved: Zero.
 */
struct memtug_group_options {
	uint32_t size;
	uint32_t flags;
	uint64_t tag;
	const struct memtug_place *place;
	int32_t timeout_ms;
	uint32_t reserved;
};

/**
 * memtug_group_create() - Make a group of some or all of a job's ranks.
 * @job: The job.
 * @ranks: The members, in the order of their ranks in the group; or null for the whole job.
 * @count: How many, or 0 with null @ranks.
 * @options: Null for the defaults.
 * @group: Receives the handle. Release it with memtug_group_destroy().
 *
 * The members, and only they, call this with the same list. It returns once all have. If it fails on
 * one with a valid list, it fails on all, even on those that come later, and all may try again.
 *
 * Members that wait for each other in different calls get -EBADE within about a second. If threads share the
 * endpoint that holds only for calls with the same tag. Waiting for one with an invalid list is -EBADE too.
 *
 * Return: 0; -EINVAL unless the list names the caller and nobody twice; -ETIME after the time-out; or
 * another error listed under "Collective calls".
 */
MEMTUG_API int memtug_group_create(struct memtug_job *job, const int *ranks, int count,
				   const struct memtug_group_options *options,
				   struct memtug_group **group);

/**
 * memtug_group_of_peers() - Make a group without a job.
 * @endpoint: This member.
 * @peers: The members in order of rank, among them the peer with @endpoint's own address.
 * @count: How many.
 * @options: Null for the defaults.
 * @group: Receives the handle. Release it with memtug_group_destroy().
 *
 * Return: As memtug_group_create(), and so -ETIME after the time-out.
 */
MEMTUG_API int memtug_group_of_peers(struct memtug_endpoint *endpoint,
				     struct memtug_peer *const *peers, int count,
				     const struct memtug_group_options *options,
				     struct memtug_group **group);

/* As a color: this member joins none of the new groups. */
#define MEMTUG_NO_COLOR (-1)

/**
 * memtug_group_split() - Divide a group. This is a collective call.
 * @group: The group.
 * @color: Members with the same color, which is not negative, form one group; or MEMTUG_NO_COLOR.
 * @key: Orders the new group. Equal keys keep their order in @group.
 * @part: Receives the new group, or null with MEMTUG_NO_COLOR. It inherits place and time-out.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_group_split(struct memtug_group *group, int color, int key,
				  struct memtug_group **part);

/**
 * memtug_group_duplicate() - Make another group of the same members. This is a collective call.
 * @group: The group.
 * @copy: Receives the new group. It inherits place and time-out.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_group_duplicate(struct memtug_group *group, struct memtug_group **copy);

/**
 * memtug_group_shrink() - Make a new group of the members that are still alive.
 * @group: The group, broken or not. It is broken afterwards, and still has to be destroyed.
 * @survivors: Receives the new group, in the same order. It inherits place and time-out.
 *
 * Every member that is alive calls this, and all that succeed get the same members. One that has
 * destroyed @group is left out, and so is one or both of two that have lost each other. One that dies
 * meanwhile is left out, or breaks the new group, which can be shrunk in turn. A stopped member is
 * alive: to go on without it, list the others to memtug_group_create().
 *
 * On success, &memtug_group_info.collectives of @group is the same on all: the number that succeeded
 * on every survivor. A member whose count has dropped must discard the results beyond it: one,
 * unless the group is eager.
 *
 * Return: 0; -ECONNRESET if this member is left out; or -ETIME or another error listed under
 * "Collective calls", after which all may repeat the call.
 */
MEMTUG_API int memtug_group_shrink(struct memtug_group *group, struct memtug_group **survivors);

/**
 * memtug_group_destroy() - Release a group. It does not wait for the other members.
 * @group: The group. Closing its endpoint releases it too.
 *
 * Its collectives that are under way end with -ECANCELED. Its segments remain.
 */
MEMTUG_API void memtug_group_destroy(struct memtug_group *group);

/**
 * memtug_group_rank() - This member's rank.
 * @group: The group.
 *
 * Return: A number from 0 up to, but not including, memtug_group_size().
 */
MEMTUG_API int memtug_group_rank(const struct memtug_group *group);

/**
 * memtug_group_size() - How many members a group has.
 * @group: The group.
 *
 * Return: At least 1.
 */
MEMTUG_API int memtug_group_size(const struct memtug_group *group);

/**
 * memtug_group_status() - Whether a group is known to be broken. This makes no progress.
 * @group: The group.
 *
 * Return: 0, or the error that its next collective will give.
 */
MEMTUG_API int memtug_group_status(struct memtug_group *group);

/**
 * memtug_group_set_timeout() - Limit how long this member waits in a collective.
 * @group: The group.
 * @timeout_ms: At least 1, or MEMTUG_FOREVER. It limits each wait for the other members, so a long
 *              transfer that keeps moving does not run out of time. One that does returns -ETIME.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_group_set_timeout(struct memtug_group *group, int timeout_ms);

/**
 * struct memtug_member_info - One member of a group.
 * @size: sizeof(struct memtug_member_info).
 * @node: Its node. Nodes count from 0, in the order of their lowest ranks, which are their leaders.
 * @peer: Its handle, or null if it has failed.
 * @place: Where it ran when the group was made.
 * @parent: The member above it in its node's tree; -1 for the leader, and for other nodes' members.
 * @reserved: Zero.
 */
struct memtug_member_info {
	uint32_t size;
	int32_t node;
	struct memtug_peer *peer;
	struct memtug_place place;
	int32_t parent;
	uint32_t reserved;
};

/**
 * memtug_group_member() - Describe a member.
 * @group: The group.
 * @rank: Any rank.
 * @info: Filled in.
 *
 * Return: 0, or -EINVAL if there is no such rank.
 */
MEMTUG_API int memtug_group_member(const struct memtug_group *group, int rank,
				   struct memtug_member_info *info);

#define MEMTUG_GROUP_TREE (1u << 0) /* flags go by the tree, not from each member to every other */
#define MEMTUG_GROUP_CROWDED (1u << 1) /* members outnumber their CPUs, so waits give way at once */

/**
 * struct memtug_group_info - How a group works, as this member sees it.
 * @size: sizeof(struct memtug_group_info).
 * @flags: MEMTUG_GROUP_* bits.
 * @nodes: How many nodes it spans.
 * @local_size: How many members this node has.
 * @collectives: How many collectives have succeeded; after memtug_group_shrink(), on every survivor.
 *               A split counts as one, and the making of a segment as several.
 * @mapped: How many of those read other members' buffers through mappings.
 * @kernels: The instructions that reduce: "avx512", "avx2", "neon" or "scalar".
 */
struct memtug_group_info {
	uint32_t size;
	uint32_t flags;
	int32_t nodes;
	int32_t local_size;
	uint64_t collectives;
	uint64_t mapped;
	const char *kernels;
};

/**
 * memtug_group_query() - Report how a group works.
 * @group: The group.
 * @info: Filled in.
 *
 * Return: 0 or -EINVAL.
 */
MEMTUG_API int memtug_group_query(const struct memtug_group *group, struct memtug_group_info *info);

#ifdef __cplusplus
}
#endif

#endif
