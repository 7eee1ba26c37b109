// SPDX-License-Identifier: GPL-2.0
/*
 * The commands. One table gives each its struct, which is read once, into kernel memory, before the
 * handler runs. A handler that cannot deliver its answer undoes what it made.
 */
#include <linux/memtug.h>
#include <linux/nospec.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "client.h"
#include "compat.h"
#include "copy.h"
#include "ioctl.h"
#include "map.h"
#include "offload.h"
#include "region.h"

#define MEMTUG_MAX_BATCH 1024

/* These sizes are the sums of the fields: no struct has a hole, on any architecture. */
static_assert(sizeof(struct memtug_ioc_info) == 96);
static_assert(sizeof(struct memtug_ioc_iovec) == 16);
static_assert(sizeof(struct memtug_ioc_register) == 40);
static_assert(sizeof(struct memtug_ioc_deregister) == 16);
static_assert(sizeof(struct memtug_ioc_query) == 40);
static_assert(sizeof(struct memtug_ioc_copy) == 64);
static_assert(sizeof(struct memtug_ioc_batch) == 32);
static_assert(sizeof(struct memtug_ioc_map) == 64);
static_assert(sizeof(struct memtug_ioc_map_status) == 24);
static_assert(sizeof(struct memtug_ioc_map_reset) == 16);
static_assert(sizeof(struct memtug_ioc_map_query) == 32);

union argument {
	u32 size;
	struct memtug_ioc_info info;
	struct memtug_ioc_register reg;
	struct memtug_ioc_deregister dereg;
	struct memtug_ioc_query query;
	struct memtug_ioc_copy copy;
	struct memtug_ioc_batch batch;
	struct memtug_ioc_map map;
	struct memtug_ioc_map_reset reset;
	struct memtug_ioc_map_query map_query;
};

struct call {
	struct memtug_client *client;
	void __user *user;
	size_t size;
	union argument arg;
};

static int copy_arg_to_user(const struct call *call)
{
	return copy_to_user(call->user, &call->arg, call->size) ? -EFAULT : 0;
}

static int do_info(struct call *call)
{
	struct memtug_usage usage = memtug_usage_of_caller(&memtug_ledger);

	if (call->arg.info.flags)
		return -EINVAL;
	call->arg.info = (struct memtug_ioc_info){
		.size = call->arg.info.size,
		.abi_version = MEMTUG_ABI_VERSION,
		.page_size = PAGE_SIZE,
		.features = MEMTUG_FEATURE_PINNED | MEMTUG_FEATURE_MAP | MEMTUG_LIVE_FEATURE |
			    MEMTUG_URING_FEATURE | MEMTUG_FEATURE_DMA,
		.max_iov = MEMTUG_MAX_IOV,
		.max_batch = MEMTUG_MAX_BATCH,
		.max_regions = READ_ONCE(memtug_ledger.node_cap.regions),
		.max_pinned_bytes = READ_ONCE(memtug_ledger.node_cap.pinned_bytes),
		.max_user_regions = READ_ONCE(memtug_ledger.user_cap.regions),
		.max_user_mappings = READ_ONCE(memtug_ledger.user_cap.mappings),
		.max_user_pinned_bytes = READ_ONCE(memtug_ledger.user_cap.pinned_bytes),
		.user_regions = usage.regions,
		.user_mappings = usage.mappings,
		.user_pinned_bytes = usage.pinned_bytes,
	};
	return copy_arg_to_user(call);
}

static int do_register(struct call *call)
{
	struct memtug_region *region = memtug_region_create(call->client, &call->arg.reg);
	int err;

	if (IS_ERR(region))
		return PTR_ERR(region);
	call->arg.reg.cookie = region->cookie.value;
	err = copy_arg_to_user(call);
	if (err)
		memtug_region_end(region);
	memtug_region_put(region);
	return err;
}

static int do_deregister(struct call *call)
{
	return call->arg.dereg.flags ? -EINVAL : memtug_region_deregister(call->arg.dereg.cookie);
}

static int do_query(struct call *call)
{
	struct memtug_ioc_query *query = &call->arg.query;
	struct memtug_region *region;

	if (query->flags)
		return -EINVAL;
	region = memtug_region_get(query->cookie, 0);
	if (IS_ERR(region))
		return PTR_ERR(region);
	query->length = region->vec.length;
	query->id = region->id;
	query->region_flags = region->policy.flags;
	if (memtug_policy_check(&region->policy, MEMTUG_REGION_WRITE))
		query->region_flags &= ~MEMTUG_REGION_WRITE;
	query->page_offset = offset_in_page(region->segments[0].address);
	memtug_region_put(region);
	return copy_arg_to_user(call);
}

/* Writes only the outcome, since the copy's own destination may be the rest of the struct. */
static int copy_result_to_user(struct memtug_ioc_copy __user *user,
			       const struct memtug_ioc_copy *copy)
{
	if (!user_write_access_begin(user, sizeof(*user)))
		return -EFAULT;
	unsafe_put_user(copy->result, &user->result, fault);
	unsafe_put_user(copy->copied, &user->copied, fault);
	user_write_access_end();
	return 0;
fault:
	user_write_access_end();
	return -EFAULT;
}

static int do_copy(struct call *call)
{
	memtug_copy(call->client, &call->arg.copy);
	return copy_result_to_user(call->user, &call->arg.copy) ?: call->arg.copy.result;
}

/* Fails only if the entry is inaccessible. Otherwise @copy has its result. */
static int run_entry(struct call *call, void __user *user, struct memtug_ioc_copy *copy)
{
	const struct memtug_ioc_batch *batch = &call->arg.batch;
	int err = copy_struct_from_user(copy, sizeof(*copy), user, batch->entry_size);

	if (err == -EFAULT)
		return err;
	if (batch->nr_failed && (batch->flags & MEMTUG_COPY_BATCH_STOP))
		err = -ECANCELED;
	else if (!err && copy->size != batch->entry_size)
		err = -EINVAL;

	copy->result = err;
	copy->copied = 0;
	if (!err)
		memtug_copy(call->client, copy);
	return copy_result_to_user(user, copy);
}

static int run_entries(struct call *call)
{
	struct memtug_ioc_batch *batch = &call->arg.batch;
	void __user *user = memtug_user_ptr(batch->entries);
	struct memtug_ioc_copy copy;
	int first_error = 0;

	for (; batch->nr_done < batch->nr_entries; batch->nr_done++, user += batch->entry_size) {
		if (fatal_signal_pending(current))
			return -EINTR;
		if (run_entry(call, user, &copy))
			return -EFAULT;
		if (copy.result && !batch->nr_failed++)
			first_error = copy.result;
		/* An entry may announce to the owner that the one before it has landed. */
		smp_wmb();
		cond_resched();
	}
	return first_error;
}

static int check_batch(const struct memtug_ioc_batch *batch)
{
	if ((batch->flags & ~MEMTUG_COPY_BATCH_STOP) ||
	    batch->entry_size < sizeof(struct memtug_ioc_copy))
		return -EINVAL;
	if (batch->entry_size > PAGE_SIZE)
		return -E2BIG;
	return batch->nr_entries > MEMTUG_MAX_BATCH ? -EMSGSIZE : 0;
}

static int do_batch(struct call *call)
{
	int err;

	call->arg.batch.nr_done = 0;
	call->arg.batch.nr_failed = 0;
	err = check_batch(&call->arg.batch) ?: run_entries(call);
	return copy_arg_to_user(call) ?: err;
}

static int do_map(struct call *call)
{
	struct memtug_ioc_map *map = &call->arg.map;
	int err;

	/* A fixed mapping destroys what it replaces, so find an unwritable struct out first. */
	err = copy_arg_to_user(call) ?: memtug_window_map(call->client, map);
	if (err)
		return err;
	err = copy_arg_to_user(call);
	if (err)
		vm_munmap(map->map_address, map->map_length);
	return err;
}

static int do_map_reset(struct call *call)
{
	return call->arg.reset.flags ? -EINVAL : memtug_window_reset(call->arg.reset.address);
}

static int do_map_query(struct call *call)
{
	if (call->arg.map_query.flags)
		return -EINVAL;
	return memtug_window_query(&call->arg.map_query) ?: copy_arg_to_user(call);
}

struct command {
	size_t size;
	int (*run)(struct call *call);
};

#define COMMAND(name, member, handler) \
	[_IOC_NR(MEMTUG_IOC_##name)] = { sizeof_field(union argument, member), handler }

static const struct command commands[] = {
	COMMAND(INFO, info, do_info),
	COMMAND(REGISTER, reg, do_register),
	COMMAND(DEREGISTER, dereg, do_deregister),
	COMMAND(QUERY, query, do_query),
	COMMAND(COPY, copy, do_copy),
	COMMAND(BATCH, batch, do_batch),
	COMMAND(MAP, map, do_map),
	COMMAND(MAP_RESET, reset, do_map_reset),
	COMMAND(MAP_QUERY, map_query, do_map_query),
};

static __always_inline int read_argument(struct call *call)
{
	u32 size;

	/* Nearly every caller's struct has our size, and then one access will do. */
	if (!_copy_from_user(&call->arg, call->user, call->size) && call->arg.size == call->size)
		return 0;

	if (get_user(size, (u32 __user *)call->user))
		return -EFAULT;
	if (size < call->size)
		return -EINVAL;
	if (size > PAGE_SIZE)
		return -E2BIG;
	return copy_struct_from_user(&call->arg, call->size, call->user, size);
}

long memtug_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	unsigned int index = command - _IO(MEMTUG_IOC_TYPE, 0);
	const struct command *entry;
	struct call call __uninitialized;

	if (index >= ARRAY_SIZE(commands))
		return -ENOTTY;
	entry = &commands[array_index_nospec(index, ARRAY_SIZE(commands))];

	call.client = file->private_data;
	call.user = (void __user *)argument;
	call.size = entry->size;
	return read_argument(&call) ?: entry->run(&call);
}

#if MEMTUG_URING_FEATURE

/* About what a hand-over to a worker costs. Longer copies would hold up the submitter. */
#define URING_INLINE_BYTES SZ_128K
/* The rest of a command's flags are io_uring's own. */
#define URING_USER_FLAGS GENMASK(23, 0)

static bool needs_worker(const struct memtug_ioc_copy *copy)
{
	return copy->flags & MEMTUG_COPY_DMA ? copy->length >= MEMTUG_OFFLOAD_MIN_BYTES :
					       copy->length > URING_INLINE_BYTES;
}

/*
 * Completes every command before it returns, so none is left over when a ring or a process goes.
 * -EAGAIN has io_uring issue the command again from a worker, in the submitter's address space.
 *
 * It uses only fields that io_uring captured at submission, never the entry itself: Linux 6.12
 * leaves a linked or reissued command pointing into the ring, at a slot that may have been reused.
 */
int memtug_uring_cmd(struct io_uring_cmd *command, unsigned int issue_flags)
{
	struct call call = {
		.client = command->file->private_data,
		.user = memtug_user_ptr(cmd_to_io_kiocb(command)->cqe.user_data),
		.size = sizeof(call.arg.copy),
	};
	int err;

	if (command->cmd_op != MEMTUG_IOC_COPY)
		return -ENOTTY;
	if (command->flags & URING_USER_FLAGS)
		return -EINVAL;
	err = read_argument(&call);
	if (err)
		return err;

	if (issue_flags & IO_URING_F_NONBLOCK)
		return needs_worker(&call.arg.copy) ? -EAGAIN : do_copy(&call);
	memtug_copy_in_worker(call.client, &call.arg.copy);
	return copy_result_to_user(call.user, &call.arg.copy) ?: call.arg.copy.result;
}

#endif
