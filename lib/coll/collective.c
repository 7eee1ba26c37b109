// SPDX-License-Identifier: BSD-2-Clause
/* The public calls for collectives. */
#include "coll/fastpath.h"
#include "coll/abort.h"
#include "util/abi.h"

void group_stand_down(struct memtug_group *group, int err)
{
	char text[ERROR_TEXT_MAX];

	/* The group may have been broken before, but the caller should hear of its own mistake. */
	memcpy(text, memtug_last_error(), sizeof(text));
	group_doom(group, group->started + 1, err, group->rank);
	error_set(0, "%s", text);
}

static int run_as(struct memtug_group *group, enum purpose purpose,
		  const struct memtug_collective *args)
{
	struct call call;
	int err;

	if (unlikely(!group))
		return fail_null("group");
	guard_endpoint(group->endpoint);
	if (unlikely(endpoint_in_callback(group->endpoint)))
		return fail_in_callback();
	err = call_init(&call, group, args);
	if (unlikely(err))
		return group_refuse(group, err);
	call.signature.purpose = purpose;
	return call_run(&call);
}

static int run(struct memtug_group *group, enum memtug_collective_kind kind, const void *send,
	       void *receive, uint64_t length, int root)
{
	struct memtug_collective args = {
		.kind = kind, .send = send, .receive = receive, .count = length, .root = root
	};

	return run_as(group, PURPOSE_USER, &args);
}

static int reduce(struct memtug_group *group, enum memtug_collective_kind kind, const void *send,
		  void *receive, uint64_t count, int type, int reduction, int root)
{
	struct memtug_collective args = {
		.kind = kind,
		.send = send,
		.receive = receive,
		.count = count,
		.type = type,
		.reduction = reduction,
		.root = root,
	};

	return run_as(group, PURPOSE_USER, &args);
}

int group_confer(struct memtug_group *group, enum purpose purpose, const void *mine, void *all,
		 uint64_t length)
{
	struct memtug_collective args = {
		.kind = MEMTUG_ALLGATHER, .send = mine, .receive = all, .count = length
	};

	return run_as(group, purpose, &args);
}

/* The short cut has checked the arguments. */
static noinline int take_over(struct memtug_group *group, struct signature signature,
			      const void *send, void *receive)
{
	struct memtug_collective args = {
		.kind = signature.kind,
		.send = send,
		.receive = receive,
		.count = signature.count,
		.type = signature.type,
		.reduction = signature.reduction,
		.root = signature.root,
	};
	struct call call;

	call_init(&call, group, &args);
	return call_take_over(&call);
}

int memtug_barrier(struct memtug_group *group)
{
	const struct signature signature = { .kind = MEMTUG_BARRIER };

	if (!brief_is_possible(group))
		return run(group, MEMTUG_BARRIER, NULL, NULL, 0, 0);
	brief_begin(group, signature, NULL, 0);
	if (unlikely(!brief_meet(group, signature)))
		return take_over(group, signature, NULL, NULL);
	return brief_end(group);
}

int memtug_broadcast(struct memtug_group *group, void *buffer, uint64_t length, int root)
{
	const struct signature signature = { length, root, 1, .kind = MEMTUG_BROADCAST };

	if (!brief_is_possible(group) || !brief_buffer_is_good(buffer, length) || root < 0 ||
	    root >= group->size)
		return run(group, MEMTUG_BROADCAST, buffer, buffer, length, root);
	brief_begin(group, signature, buffer, root == group->rank ? length : 0);
	if (unlikely(!brief_meet(group, signature)))
		return take_over(group, signature, buffer, buffer);
	if (root != group->rank)
		copy_short(buffer, brief_payload(group, root), length);
	return brief_end(group);
}

int memtug_reduce(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		  int type, int reduction, int root)
{
	return reduce(group, MEMTUG_REDUCE, send, receive, count, type, reduction, root);
}

/* The length of an allreduce that is good and fits a flag, or 0. */
static force_inline uint64_t brief_length(const char *send, const char *receive, uint64_t count,
					  unsigned int type, unsigned int reduction)
{
	uint64_t length;

	if (count > FLAG_PAYLOAD || type >= MEMTUG_OPAQUE ||
	    reduction > (type_is_integer(type) ? MEMTUG_XOR : MEMTUG_MAX))
		return 0;
	length = count * type_width(type);
	if (!brief_buffer_is_good(send, length) || !brief_buffer_is_good(receive, length))
		return 0;
	return send == receive || send + length <= receive || receive + length <= send ? length : 0;
}

int memtug_allreduce(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		     int type, int reduction)
{
	uint64_t length = brief_length(send, receive, count, type, reduction);
	struct signature signature;
	struct fold fold;

	if (!length || !brief_is_possible(group))
		return reduce(group, MEMTUG_ALLREDUCE, send, receive, count, type, reduction, 0);
	signature = (struct signature){
		.count = count,
		.width = type_width(type),
		.kind = MEMTUG_ALLREDUCE,
		.type = type,
		.reduction = reduction,
	};
	brief_begin(group, signature, send, length);
	/* While the flags travel. */
	for (int seat = 0; seat < group->size; seat++)
		group->inputs[seat] = seat == group->seat ? send : brief_payload(group, seat);
	fold = (struct fold){
		.out = receive,
		.in = group->inputs,
		.inputs = group->size,
		.count = count,
		.from = type,
		.to = type,
		.reduction = reduction,
	};
	if (unlikely(!brief_meet(group, signature)))
		return take_over(group, signature, send, receive);
	fold_run(group->groups->kernels, &fold);
	return brief_end(group);
}

int memtug_reduce_scatter(struct memtug_group *group, const void *send, void *receive,
			  uint64_t count, int type, int reduction)
{
	return reduce(group, MEMTUG_REDUCE_SCATTER, send, receive, count, type, reduction, 0);
}

int memtug_gather(struct memtug_group *group, const void *send, void *receive, uint64_t length,
		  int root)
{
	return run(group, MEMTUG_GATHER, send, receive, length, root);
}

int memtug_allgather(struct memtug_group *group, const void *send, void *receive, uint64_t length)
{
	return run(group, MEMTUG_ALLGATHER, send, receive, length, 0);
}

int memtug_scatter(struct memtug_group *group, const void *send, void *receive, uint64_t length,
		   int root)
{
	return run(group, MEMTUG_SCATTER, send, receive, length, root);
}

int memtug_alltoall(struct memtug_group *group, const void *send, void *receive, uint64_t length)
{
	return run(group, MEMTUG_ALLTOALL, send, receive, length, 0);
}

static int read_args(struct memtug_collective *args, const struct memtug_collective *collective)
{
	if (!collective)
		return fail_null("collective");
	return abi_read(args, sizeof(*args), collective,
			size_through(struct memtug_collective, combine_arg));
}

int memtug_collective_run(struct memtug_group *group, const struct memtug_collective *collective)
{
	struct memtug_collective args;
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint);
	err = read_args(&args, collective);
	return err ? group_refuse(group, err) : run_as(group, PURPOSE_USER, &args);
}

int memtug_collective_start(struct memtug_group *group, const struct memtug_collective *collective,
			    const struct memtug_op *op, struct memtug_request **request)
{
	struct memtug_collective args;
	struct call call;
	int err;

	if (!group)
		return fail_null("group");
	guard_endpoint(group->endpoint);
	if (group->doom.number <= group->started + 1)
		return group_error(group);
	err = read_args(&args, collective);
	if (!err)
		err = call_init(&call, group, &args);
	if (!err)
		err = call_start(&call, op, request);
	return err ? group_refuse(group, err) : 0;
}
