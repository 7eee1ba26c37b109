// SPDX-License-Identifier: BSD-2-Clause
/*
 * The inter-node step of a round: what the leaders of nodes send each other.
 *
 * Reductions and broadcasts go up and down a binomial tree. A subtree is a run of consecutive
 * nodes, and children are taken in order, so the operands keep theirs. The result is computed once,
 * at the top. Every message starts with the signature, and every collective with one pass over this
 * tree, so members that disagree on the algorithm still detect it.
 */
#include "coll/staging.h"
#include "coll/p2p.h"
#include "coll/abort.h"

static int leader_send(struct coll_task *task, int node, enum leader_msg_dir which, uint64_t length)
{
	struct memtug_group *group = task->group;
	struct leader_msg *msg = leader_msg_buffer(group, which);

	msg->signature = task->signature;
	return p2p_send(group, node_rank(group, node, 0), msg, sizeof(*msg) + length);
}

static int leader_receive(struct coll_task *task, int node)
{
	struct memtug_group *group = task->group;

	return p2p_receive(group, node_rank(group, node, 0),
			   leader_msg_buffer(group, LEADER_MSG_IN),
			   sizeof(struct leader_msg) + group->staging_size);
}

static int leader_check_msg(struct coll_task *task, int node, uint64_t length)
{
	struct memtug_group *group = task->group;
	const struct leader_msg *msg = leader_msg_buffer(group, LEADER_MSG_IN);
	int rank = node_rank(group, node, 0);

	if (p2p_received(group->p2p) >= sizeof(*msg) &&
	    memcmp(&msg->signature, &task->signature, sizeof(task->signature)))
		return group_abort_mismatch(group, rank, &msg->signature, &task->signature);
	return p2p_check_length(group, rank, sizeof(*msg) + length);
}

/* The receive comes first, so that the other leader cannot finish and go before it is posted. */
static int leader_sendrecv(struct coll_task *task, int node, uint64_t length)
{
	int err = leader_receive(task, node);

	return err ? err : leader_send(task, node, LEADER_MSG_OUT, length);
}

int inter_node_exchange(struct coll_task *task, int node, uint64_t out, uint64_t in)
{
	int err = task->cursor ? 0 : leader_sendrecv(task, node, out);

	task->cursor = 1;
	if (!err)
		err = p2p_poll(task->group);
	return err ? err : leader_check_msg(task, node, in);
}

/* What is passed up the tree. Short floats are rounded, and averages divided, only at its top. */
static enum memtug_type partial_type(const struct coll_task *task)
{
	if (type_is_short_float(task->signature.type) && task->signature.reduction != MEMTUG_USER)
		return MEMTUG_FLOAT;
	return task->signature.type;
}

static bool has_root_beneath(const struct coll_task *task, int node)
{
	int root = task->group->members[task->signature.root].node;

	return root >= node && root < binomial_end(node, task->group->nodes);
}

static uint64_t length_up(const struct coll_task *task, int node)
{
	uint64_t length = frag_length(task, task->step, task->total);

	if (task_is(task, MEMTUG_BROADCAST))
		return has_root_beneath(task, node) ? length : 0;
	return partial_type(task) == task->signature.type ?
		       length :
		       length << type_partial_shift(task->signature.type);
}

static uint64_t length_down(const struct coll_task *task, int node)
{
	if (task_is(task, MEMTUG_BROADCAST) ?
		    has_root_beneath(task, node) :
		    task_is(task, MEMTUG_REDUCE) && !has_root_beneath(task, node))
		return 0;
	return frag_length(task, task->step, task->total);
}

/* Reduces the outgoing message, and with two @inputs the incoming one, into the outgoing one. */
static void reduce_msgs(const struct coll_task *task, unsigned int inputs, enum memtug_type to)
{
	const struct memtug_group *group = task->group;
	char *out = leader_msg_buffer(group, LEADER_MSG_OUT)->payload;
	struct reduce_args reduce = task_reduce_args(task, out, inputs,
						     frag_length(task, task->step, task->total));

	group->inputs[0] = out;
	group->inputs[1] = leader_msg_buffer(group, LEADER_MSG_IN)->payload;
	reduce.from = partial_type(task);
	reduce.to = to;
	reduce.divisor = inputs == 1 ? group->size : 1;
	reduce_run(group->context->kernels, &reduce);
}

static int tree_merge_child(struct coll_task *task, int child)
{
	const struct memtug_group *group = task->group;
	uint64_t length = length_up(task, child);
	int err = leader_check_msg(task, child, length);

	if (err || !length)
		return err;
	if (task_is(task, MEMTUG_BROADCAST))
		copy_bytes(leader_msg_buffer(group, LEADER_MSG_OUT)->payload,
			   leader_msg_buffer(group, LEADER_MSG_IN)->payload, length);
	else
		reduce_msgs(task, 2, partial_type(task));
	return 0;
}

static int tree_send_up(struct coll_task *task)
{
	int node = task->group->node;

	if (node)
		return leader_sendrecv(task, binomial_parent(node), length_up(task, node));
	if (task->frag_size && !task_is(task, MEMTUG_BROADCAST) &&
	    (partial_type(task) != task->signature.type ||
	     task->signature.reduction == MEMTUG_AVERAGE))
		reduce_msgs(task, 1, task->signature.type);
	return 0;
}

static int tree_send_down(struct coll_task *task, int children)
{
	const struct memtug_group *group = task->group;
	uint64_t length = frag_length(task, task->step, task->total);
	enum leader_msg_dir which = group->node && length_down(task, group->node) ? LEADER_MSG_IN :
										    LEADER_MSG_OUT;
	int err = 0;

	if (group->node)
		err = leader_check_msg(task, binomial_parent(group->node),
				       length_down(task, group->node));
	/* The last child has the largest subtree. */
	while (!err && children--) {
		int child = binomial_child(group->node, children);

		err = leader_send(task, child, which, length_down(task, child));
	}
	if (!err)
		copy_bytes(result_buffer(group, length), leader_msg_buffer(group, which)->payload,
			   length);
	return err;
}

/* Each hop starts when the messages of the one before have ended. */
static int tree_next_hop(struct coll_task *task, int index, int children)
{
	const struct memtug_group *group = task->group;
	int err = 0;

	if (index > children)
		return tree_send_down(task, children);
	if (index)
		err = tree_merge_child(task, binomial_child(group->node, index - 1));
	else
		reduce_flat_node(task, leader_msg_buffer(group, LEADER_MSG_OUT)->payload,
				 partial_type(task));
	if (err)
		return err;
	return index < children ? leader_receive(task, binomial_child(group->node, index)) :
				  tree_send_up(task);
}

int inter_node_tree(struct coll_task *task)
{
	int children = binomial_children(task->group->node, task->group->nodes);

	for (;;) {
		int err = p2p_poll(task->group);

		if (err || task->cursor > children + 1)
			return err;
		err = tree_next_hop(task, task->cursor++, children);
		if (err)
			return err;
	}
}
