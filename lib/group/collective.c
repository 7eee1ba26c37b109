// SPDX-License-Identifier: BSD-2-Clause
/* The public calls for collectives. */
#include "group/call.h"
#include "group/doom.h"
#include "os/abi.h"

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
	if (unlikely(endpoint_called_back(group->endpoint)))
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

int memtug_barrier(struct memtug_group *group)
{
	static const struct memtug_collective args = { .kind = MEMTUG_BARRIER };

	return run_as(group, PURPOSE_USER, &args);
}

int memtug_broadcast(struct memtug_group *group, void *buffer, uint64_t length, int root)
{
	return run(group, MEMTUG_BROADCAST, buffer, buffer, length, root);
}

int memtug_reduce(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		  int type, int reduction, int root)
{
	return reduce(group, MEMTUG_REDUCE, send, receive, count, type, reduction, root);
}

int memtug_allreduce(struct memtug_group *group, const void *send, void *receive, uint64_t count,
		     int type, int reduction)
{
	return reduce(group, MEMTUG_ALLREDUCE, send, receive, count, type, reduction, 0);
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
