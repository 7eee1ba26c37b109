/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Collectives. Include <memtug.h>, not this file.
 *
 * Lengths of 0 are allowed.
 * Send and receive buffers either lie apart, or just as the call gives for working in place. A
 * buffer that a member has no use for, such as the receive buffer of a gather away from the root,
 * may be null. So may its counts and offsets.
 *
 * In the calls that end in "v", blocks differ in length, and a block's sender and its receiver must
 * give the same. Blocks may lie in any order, with gaps, and those that are only sent may overlap.
 * With null offsets, each block follows the one before.
 */
#ifndef MEMTUG_COLLECTIVE_H
#define MEMTUG_COLLECTIVE_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct memtug_op;

/**
 * enum memtug_type - What the elements of a buffer are. The buffer need not be aligned.
 * @MEMTUG_UINT8: uint8_t, or plain bytes.
 * @MEMTUG_INT8: int8_t.
 * @MEMTUG_UINT16: uint16_t.
 * @MEMTUG_INT16: int16_t.
 * @MEMTUG_UINT32: uint32_t.
 * @MEMTUG_INT32: int32_t.
 * @MEMTUG_UINT64: uint64_t.
 * @MEMTUG_INT64: int64_t.
 * @MEMTUG_FLOAT: float.
 * @MEMTUG_DOUBLE: double.
 * @MEMTUG_HALF: IEEE 754 binary16. It is accumulated in float, and rounded once to nearest even.
 * @MEMTUG_BFLOAT16: The upper half of a float. It is accumulated and rounded in the same way.
 * @MEMTUG_OPAQUE: Any &memtug_collective.width bytes. Only a user's function can reduce them.
 * @MEMTUG_FLOAT8_E4M3: PyTorch's float8_e4m3fn. It is accumulated and rounded like a half. It has no
 *   infinity, so a result beyond 448 or -448 stops there.
 * @MEMTUG_FLOAT8_E5M2: PyTorch's float8_e5m2, the upper byte of a half. It is accumulated and
 *   rounded like one, and overflows to infinity.
 */
enum memtug_type {
	MEMTUG_UINT8,
	MEMTUG_INT8,
	MEMTUG_UINT16,
	MEMTUG_INT16,
	MEMTUG_UINT32,
	MEMTUG_INT32,
	MEMTUG_UINT64,
	MEMTUG_INT64,
	MEMTUG_FLOAT,
	MEMTUG_DOUBLE,
	MEMTUG_HALF,
	MEMTUG_BFLOAT16,
	MEMTUG_OPAQUE,
	MEMTUG_FLOAT8_E4M3,
	MEMTUG_FLOAT8_E5M2,
};

/**
 * enum memtug_reduction - How elements are combined.
 * @MEMTUG_SUM: Integers wrap.
 * @MEMTUG_PRODUCT: Integers wrap.
 * @MEMTUG_MIN: NaN if any element is.
 * @MEMTUG_MAX: NaN if any element is.
 * @MEMTUG_AND: Bitwise, for integers.
 * @MEMTUG_OR: Bitwise, for integers.
 * @MEMTUG_XOR: Bitwise, for integers.
 * @MEMTUG_USER: By &memtug_collective.combine.
 * @MEMTUG_AVERAGE: For floating-point types: the sum, divided once by the number of members. A float
 *   of 8 or 16 bits is rounded only after that.
 *
 * On one node the order is that of a serial loop over the ranks, whatever the count, the memory or
 * the topology. Across nodes, each node's members are combined like that, and then the nodes in a
 * fixed order. Arithmetic rounds to nearest, keeps subnormals and gives only the default NaN,
 * whatever the caller's modes. So results have the same bits on every member, and in every run.
 * MEMTUG_GROUP_NATIVE_FLOAT gives that up.
 */
enum memtug_reduction {
	MEMTUG_SUM,
	MEMTUG_PRODUCT,
	MEMTUG_MIN,
	MEMTUG_MAX,
	MEMTUG_AND,
	MEMTUG_OR,
	MEMTUG_XOR,
	MEMTUG_USER,
	MEMTUG_AVERAGE,
};

/**
 * memtug_barrier() - Wait until every member has called this.
 * @group: The group.
 *
 * What a member stored in shared memory before its call, all see after theirs. That holds for every
 * collective, but for those that MEMTUG_GROUP_EAGER exempts.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_barrier(struct memtug_group *group);

/**
 * memtug_broadcast() - Copy one member's buffer to all.
 * @group: The group.
 * @buffer: The root's bytes, and where the others receive them.
 * @length: How many.
 * @root: The rank that sends.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_broadcast(struct memtug_group *group, void *buffer, uint64_t length,
				int root);

/**
 * memtug_reduce() - Combine the members' buffers, element by element, for one member.
 * @group: The group.
 * @send: @count elements.
 * @receive: At the root, room for @count elements. In place, it is @send.
 * @count: How many.
 * @type: A value of &enum memtug_type.
 * @reduction: A value of &enum memtug_reduction. MEMTUG_USER needs memtug_collective_run().
 * @root: The rank that receives.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_reduce(struct memtug_group *group, const void *send, void *receive,
			     uint64_t count, int type, int reduction, int root);

/**
 * memtug_allreduce() - Combine the members' buffers, element by element, for all.
 * @group: The group.
 * @send: @count elements.
 * @receive: Room for @count elements. In place, it is @send.
 * @count: How many.
 * @type: A value of &enum memtug_type.
 * @reduction: As for memtug_reduce().
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_allreduce(struct memtug_group *group, const void *send, void *receive,
				uint64_t count, int type, int reduction);

/**
 * memtug_reduce_scatter() - Combine the members' buffers, and give each one block of the result.
 * @group: The group.
 * @send: A block of @count elements for each member.
 * @receive: Room for one block. In place, it is this member's block of @send.
 * @count: How many elements a block has.
 * @type: A value of &enum memtug_type.
 * @reduction: As for memtug_reduce().
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_reduce_scatter(struct memtug_group *group, const void *send, void *receive,
				     uint64_t count, int type, int reduction);

/**
 * memtug_gather() - Collect a block from each member at one.
 * @group: The group.
 * @send: One block. In place, the root's is its own block of @receive.
 * @receive: At the root, room for a block from each member, in order of rank.
 * @length: A block's length in bytes.
 * @root: The rank that receives.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_gather(struct memtug_group *group, const void *send, void *receive,
			     uint64_t length, int root);

/**
 * memtug_allgather() - Collect a block from each member at all.
 * @group: The group.
 * @send: One block. In place, it is this member's block of @receive.
 * @receive: Room for a block from each member, in order of rank.
 * @length: A block's length in bytes.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_allgather(struct memtug_group *group, const void *send, void *receive,
				uint64_t length);

/**
 * memtug_scatter() - Give each member one block of one member's buffer.
 * @group: The group.
 * @send: At the root, a block for each member, in order of rank.
 * @receive: Room for one block. In place, the root's is its own block of @send.
 * @length: A block's length in bytes.
 * @root: The rank that sends.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_scatter(struct memtug_group *group, const void *send, void *receive,
			      uint64_t length, int root);

/**
 * memtug_alltoall() - Give each member one block of every member's buffer.
 * @group: The group.
 * @send: A block for each member, in order of rank.
 * @receive: Room for a block from each member, in order of rank. In place, it is @send.
 * @length: A block's length in bytes.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_alltoall(struct memtug_group *group, const void *send, void *receive,
			       uint64_t length);

/**
 * memtug_scan() - Give each member the combination of its own buffer and those of the lower ranks.
 * @group: The group.
 * @send: @count elements.
 * @receive: Room for @count elements. In place, it is @send.
 * @count: How many.
 * @type: A value of &enum memtug_type.
 * @reduction: As for memtug_reduce().
 *
 * The order is that of a serial loop over the ranks, even across nodes. An average is of the
 * buffers that are combined.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_scan(struct memtug_group *group, const void *send, void *receive,
			   uint64_t count, int type, int reduction);

/**
 * memtug_exscan() - As memtug_scan(), but without the member's own buffer.
 * @group: The group.
 * @send: @count elements.
 * @receive: Room for @count elements, of which rank 0 writes none. In place, it is @send.
 * @count: How many.
 * @type: A value of &enum memtug_type.
 * @reduction: As for memtug_reduce().
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_exscan(struct memtug_group *group, const void *send, void *receive,
			     uint64_t count, int type, int reduction);

/**
 * memtug_reduce_scatterv() - As memtug_reduce_scatter(), for blocks that differ in length.
 * @group: The group.
 * @send: A block for each member, one after another.
 * @receive: Room for this member's block. In place, it is that block of @send.
 * @counts: How many elements each member's block has. They are the same on all members.
 * @type: A value of &enum memtug_type.
 * @reduction: As for memtug_reduce().
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_reduce_scatterv(struct memtug_group *group, const void *send, void *receive,
				      const uint64_t *counts, int type, int reduction);

/**
 * memtug_gatherv() - As memtug_gather(), for blocks that differ in length.
 * @group: The group.
 * @send: This member's block. In place, the root's is its own block of @receive.
 * @length: Its length in bytes.
 * @receive: At the root, room for a block from each member.
 * @lengths: At the root, each member's length.
 * @offsets: At the root, where in @receive each member's block starts, in bytes; or null.
 * @root: The rank that receives.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_gatherv(struct memtug_group *group, const void *send, uint64_t length,
			      void *receive, const uint64_t *lengths, const uint64_t *offsets,
			      int root);

/**
 * memtug_allgatherv() - As memtug_allgather(), for blocks that differ in length.
 * @group: The group.
 * @send: This member's block. In place, it is its own block of @receive.
 * @length: Its length in bytes.
 * @receive: Room for a block from each member.
 * @lengths: Each member's length.
 * @offsets: Where in @receive each member's block starts, in bytes; or null.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_allgatherv(struct memtug_group *group, const void *send, uint64_t length,
				 void *receive, const uint64_t *lengths, const uint64_t *offsets);

/**
 * memtug_scatterv() - As memtug_scatter(), for blocks that differ in length.
 * @group: The group.
 * @send: At the root, a block for each member.
 * @lengths: At the root, each member's length in bytes.
 * @offsets: At the root, where in @send each member's block starts, in bytes; or null.
 * @receive: Room for this member's block. In place, the root's is its own block of @send.
 * @length: That block's length.
 * @root: The rank that sends.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_scatterv(struct memtug_group *group, const void *send,
			       const uint64_t *lengths, const uint64_t *offsets, void *receive,
			       uint64_t length, int root);

/**
 * memtug_alltoallv() - As memtug_alltoall(), for blocks that differ in length.
 * @group: The group.
 * @send: A block for each member.
 * @send_lengths: Their lengths in bytes.
 * @send_offsets: Where in @send they start, in bytes; or null.
 * @receive: Room for a block from each member. In place, each is the block for that member.
 * @receive_lengths: Their lengths in bytes.
 * @receive_offsets: Where in @receive they start, in bytes; or null.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_alltoallv(struct memtug_group *group, const void *send,
				const uint64_t *send_lengths, const uint64_t *send_offsets,
				void *receive, const uint64_t *receive_lengths,
				const uint64_t *receive_offsets);

/**
 * enum memtug_collective_kind - The calls above, for &struct memtug_collective.
 * @MEMTUG_BARRIER: memtug_barrier().
 * @MEMTUG_BROADCAST: memtug_broadcast(). The root reads @send, and the others write @receive.
 * @MEMTUG_REDUCE: memtug_reduce().
 * @MEMTUG_ALLREDUCE: memtug_allreduce().
 * @MEMTUG_REDUCE_SCATTER: memtug_reduce_scatter().
 * @MEMTUG_GATHER: memtug_gather().
 * @MEMTUG_ALLGATHER: memtug_allgather().
 * @MEMTUG_SCATTER: memtug_scatter().
 * @MEMTUG_ALLTOALL: memtug_alltoall().
 * @MEMTUG_SCAN: memtug_scan().
 * @MEMTUG_EXSCAN: memtug_exscan().
 * @MEMTUG_REDUCE_SCATTERV: memtug_reduce_scatterv(), whose counts are @send_counts.
 * @MEMTUG_GATHERV: memtug_gatherv().
 * @MEMTUG_ALLGATHERV: memtug_allgatherv().
 * @MEMTUG_SCATTERV: memtug_scatterv().
 * @MEMTUG_ALLTOALLV: memtug_alltoallv().
 */
enum memtug_collective_kind {
	MEMTUG_BARRIER,
	MEMTUG_BROADCAST,
	MEMTUG_REDUCE,
	MEMTUG_ALLREDUCE,
	MEMTUG_REDUCE_SCATTER,
	MEMTUG_GATHER,
	MEMTUG_ALLGATHER,
	MEMTUG_SCATTER,
	MEMTUG_ALLTOALL,
	MEMTUG_SCAN,
	MEMTUG_EXSCAN,
	MEMTUG_REDUCE_SCATTERV,
	MEMTUG_GATHERV,
	MEMTUG_ALLGATHERV,
	MEMTUG_SCATTERV,
	MEMTUG_ALLTOALLV,
};

/* No element of MEMTUG_OPAQUE is wider. */
#define MEMTUG_WIDTH_MAX 4096

/**
 * typedef memtug_combine_fn - A user's reduction: sets each left[i] to left[i] OP right[i].
 * @left: What the lower ranks have given.
 * @right: What the next ranks give. It does not overlap @left.
 * @count: How many elements, from any part of the buffers. They keep an alignment of up to 32.
 * @arg: &memtug_collective.combine_arg.
 *
 * OP must be associative, and need not be commutative. The function must not call the library.
 * All members get the same bits, even if it does not give the same in each.
 */
typedef void (*memtug_combine_fn)(void *left, const void *right, uint64_t count, void *arg);

/**
 * struct memtug_collective - Any collective. Members that its kind has no use for are ignored.
 * @size: sizeof(struct memtug_collective).
 * @kind: A value of &enum memtug_collective_kind.
 * @send: As for the call of that kind.
 * @receive: Likewise.
 * @count: How many elements a buffer or a block has. With the default type, that is its length.
 *         Where blocks differ, it is for the buffer that has only this member's.
 * @type: A value of &enum memtug_type.
 * @reduction: A value of &enum memtug_reduction.
 * @root: The rank that alone sends or receives.
 * @width: For MEMTUG_OPAQUE, the size of an element: from 1 to MEMTUG_WIDTH_MAX.
 * @combine: For MEMTUG_USER.
 * @combine_arg: Passed to @combine.
 * @send_counts: Where blocks differ, how many elements of @send are for each member.
 * @send_offsets: The element of @send at which each of those blocks starts; or null.
 * @receive_counts: As @send_counts, for @receive.
 * @receive_offsets: As @send_offsets, for @receive.
 */
struct memtug_collective {
	uint32_t size;
	uint32_t kind;
	const void *send;
	void *receive;
	uint64_t count;
	uint32_t type;
	uint32_t reduction;
	int32_t root;
	uint32_t width;
	memtug_combine_fn combine;
	void *combine_arg;
	const uint64_t *send_counts;
	const uint64_t *send_offsets;
	const uint64_t *receive_counts;
	const uint64_t *receive_offsets;
};

/**
 * memtug_collective_run() - Run any collective, and wait for its end.
 * @group: The group.
 * @collective: What to do.
 *
 * Return: 0, -ETIME after the group's time-out, or another error listed under "Collective calls".
 */
MEMTUG_API int memtug_collective_run(struct memtug_group *group,
				     const struct memtug_collective *collective);

/**
 * memtug_collective_start() - Start any collective. Progress moves it on.
 * @group: The group.
 * @collective: What to do. It is copied, with its counts and offsets.
 * @op: Options, or null.
 * @request: Receives a request, or is null. Release it with memtug_request_free().
 *
 * It needs a request, a counter or a callback. A group's collectives run and end in the order
 * started, and a member may start one that the others wait for. After the group's time-out it ends
 * with -ETIME.
 *
 * Return: 0, or an error listed under "Collective calls".
 */
MEMTUG_API int memtug_collective_start(struct memtug_group *group,
				       const struct memtug_collective *collective,
				       const struct memtug_op *op, struct memtug_request **request);

#ifdef __cplusplus
}
#endif

#endif
