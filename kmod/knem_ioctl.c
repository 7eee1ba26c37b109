// SPDX-License-Identifier: GPL-2.0
/*
 * KNEM's commands, as requests of the module's own. Each struct is read once, and only its out field
 * is written back.
 *
 * A copy that is refused fails the call; one that stops short does not, and says so in its status.
 */
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "copy.h"
#include "dma_pool.h"
#include "knem_ioctl.h"
#include "knem_region.h"
#include "region.h"

/* KNEM's iovecs go to the module's code as they are. */
static_assert(sizeof(struct knem_cmd_param_iovec) == sizeof(struct memtug_ioc_iovec));
static_assert(offsetof(struct knem_cmd_param_iovec, len) ==
	      offsetof(struct memtug_ioc_iovec, length));

union argument {
	u64 cookie;
	struct knem_cmd_info info;
	struct knem_cmd_bind_offload bind;
	struct knem_cmd_create_region create;
	struct knem_cmd_copy copy;
	struct knem_cmd_copy_bounded bounded;
	struct knem_cmd_inline_copy inline_copy;
	struct knem_cmd_inline_copy_bounded inline_bounded;
	struct knem_cmd_init_send_param send;
	struct knem_cmd_init_async_recv_param async_recv;
	struct knem_cmd_sync_recv_param sync_recv;
};

struct call {
	struct memtug_knem_file *knem;
	union argument __user *user;
	union argument arg;
};

static struct memtug_knem_statuses *statuses_of(const struct call *call)
{
	/* Pairs with the cmpxchg() in knem_mmap(). */
	return smp_load_acquire(&call->knem->statuses);
}

static u8 *status_slot(const struct call *call, u32 index)
{
	struct memtug_knem_statuses *statuses = statuses_of(call);

	return statuses && index < statuses->count ? statuses->slots + index : NULL;
}

/*
 * A client that gives an asynchronous flag may wait for its slot to change, even if the copy has ended
 * during the call. Without those flags the index is uninitialised.
 */
static u8 *awaited_slot(const struct call *call, u32 flags, u32 index)
{
	return flags & KNEM_FLAG_ANY_ASYNC_MASK ? status_slot(call, index) : NULL;
}

/* Nothing would wake a client that asks to be notified through the descriptor. */
static bool asks_for_asynchronous_dma(u32 flags)
{
	return (flags & KNEM_FLAG_DMA) && !(flags & KNEM_FLAG_NOTIFY_FD) &&
	       (flags & (KNEM_FLAG_ASYNCDMACOMPLETE | KNEM_FLAG_DMATHREAD));
}

/* Stores the copy's status at @current_status and in @slot. Either may be NULL. */
static int run_copy(struct call *call, struct memtug_ioc_copy *copy, u32 flags,
		    u32 __user *current_status, u8 *slot)
{
	u8 status = KNEM_STATUS_PENDING;

	if (copy->nr_iov > MEMTUG_KNEM_MAX_IOV)
		return -EMSGSIZE;
	if (flags & KNEM_FLAG_DMA)
		copy->flags |= MEMTUG_COPY_DMA;
	if (!slot || !asks_for_asynchronous_dma(flags) ||
	    !memtug_knem_queue_copy(&call->knem->queue, copy, slot)) {
		if (!memtug_copy_clipped(call->knem->client, copy))
			return copy->result;
		status = memtug_knem_status(copy->result);
		if (slot) {
			/* A thread that sees the status must then see the bytes. */
			smp_store_release(slot, status);
		}
	}
	return current_status ? put_user(status, current_status) : 0;
}

static struct memtug_ioc_copy between_regions(u64 source, u64 source_offset, u64 target,
					      u64 target_offset)
{
	return (struct memtug_ioc_copy){
		.flags = MEMTUG_COPY_GET | MEMTUG_COPY_REGION,
		.cookie = source,
		.offset = source_offset,
		.local = target,
		.local_offset = target_offset,
		.length = U64_MAX,
	};
}

static struct memtug_ioc_copy with_iovecs(u64 iov, u32 nr_iov, bool write, u64 cookie, u64 offset)
{
	return (struct memtug_ioc_copy){
		.flags = (write ? MEMTUG_COPY_PUT : MEMTUG_COPY_GET) | MEMTUG_COPY_IOVEC,
		.cookie = cookie,
		.offset = offset,
		.local = iov,
		.nr_iov = nr_iov,
		.length = U64_MAX,
	};
}

static int do_copy(struct call *call)
{
	const struct knem_cmd_copy *arg = &call->arg.copy;
	struct memtug_ioc_copy copy = between_regions(arg->src_cookie, arg->src_offset,
						      arg->dst_cookie, arg->dst_offset);

	return run_copy(call, &copy, arg->flags, &call->user->copy.current_status,
			awaited_slot(call, arg->flags, arg->async_status_index));
}

static int do_copy_bounded(struct call *call)
{
	const struct knem_cmd_copy_bounded *arg = &call->arg.bounded;
	struct memtug_ioc_copy copy = between_regions(arg->src_cookie, arg->src_offset,
						      arg->dst_cookie, arg->dst_offset);

	copy.length = arg->length;
	return run_copy(call, &copy, arg->flags, &call->user->bounded.current_status,
			awaited_slot(call, arg->flags, arg->async_status_index));
}

static int do_inline_copy(struct call *call)
{
	const struct knem_cmd_inline_copy *arg = &call->arg.inline_copy;
	struct memtug_ioc_copy copy = with_iovecs(arg->local_iovec_array, arg->local_iovec_nr,
						  arg->write, arg->remote_cookie,
						  arg->remote_offset);

	return run_copy(call, &copy, arg->flags, &call->user->inline_copy.current_status,
			awaited_slot(call, arg->flags, arg->async_status_index));
}

static int do_inline_copy_bounded(struct call *call)
{
	const struct knem_cmd_inline_copy_bounded *arg = &call->arg.inline_bounded;
	struct memtug_ioc_copy copy = with_iovecs(arg->local_iovec_array, arg->local_iovec_nr,
						  arg->write, arg->remote_cookie,
						  arg->remote_offset);

	copy.length = arg->length;
	return run_copy(call, &copy, arg->flags, &call->user->inline_bounded.current_status,
			awaited_slot(call, arg->flags, arg->async_status_index));
}

static int do_sync_recv(struct call *call)
{
	const struct knem_cmd_sync_recv_param *arg = &call->arg.sync_recv;
	struct memtug_ioc_copy copy = with_iovecs(arg->recv_iovec_array, arg->recv_iovec_nr, false,
						  arg->send_cookie, 0);

	return run_copy(call, &copy, arg->flags, &call->user->sync_recv.status, NULL);
}

static int do_async_recv(struct call *call)
{
	const struct knem_cmd_init_async_recv_param *arg = &call->arg.async_recv;
	struct memtug_ioc_copy copy = with_iovecs(arg->recv_iovec_array, arg->recv_iovec_nr, false,
						  arg->send_cookie, 0);
	u8 *slot = status_slot(call, arg->status_index);

	return slot ? run_copy(call, &copy, arg->flags, NULL, slot) : -EINVAL;
}

static int do_create(struct call *call)
{
	return memtug_knem_create(call->knem->client, &call->arg.create,
				  &call->user->create.cookie);
}

static int do_send(struct call *call)
{
	const struct knem_cmd_create_region request = {
		.iovec_array = call->arg.send.send_iovec_array,
		.iovec_nr = call->arg.send.send_iovec_nr,
		.flags = call->arg.send.flags | KNEM_FLAG_SINGLEUSE,
		.protection = PROT_READ,
	};

	return memtug_knem_create(call->knem->client, &request, &call->user->send.send_cookie);
}

/* With KNEM, a client may destroy a region as soon as it has started a copy. */
static int do_destroy(struct call *call)
{
	if (memtug_knem_queue_wait(&call->knem->queue, call->arg.cookie))
		return -EINTR;
	return memtug_region_deregister(call->arg.cookie) ? -EINVAL : 0;
}

static int do_info(struct call *call)
{
	bool has_dma = memtug_dma_pool_has_channel();
	const struct knem_cmd_info info = {
		.abi = KNEM_ABI_VERSION,
		.features = has_dma ? KNEM_FEATURE_DMA : 0,
		.ignored_flags = memtug_knem_ignored_flags() |
				 (has_dma ? 0 : KNEM_FLAG_ANY_DMA_MASK),
	};

	return copy_to_user(call->user, &info, sizeof(info)) ? -EFAULT : 0;
}

/* There is no thread to bind, so this only checks the request. */
static int do_bind(struct call *call)
{
	u32 flags = call->arg.bind.flags;

	if (statuses_of(call))
		return -EBUSY;
	if (flags != KNEM_BIND_FLAG_CUSTOM && flags != KNEM_BIND_FLAG_CURRENT &&
	    flags != KNEM_BIND_FLAG_CURRENT_REVERSED)
		return -EINVAL;
	return 0;
}

/* A command's number holds the size of its struct, which is a member of union argument. */
static const struct command {
	unsigned int number;
	int (*run)(struct call *call);
} commands[] = {
	{ KNEM_CMD_INLINE_COPY, do_inline_copy },
	{ KNEM_CMD_CREATE_REGION, do_create },
	{ KNEM_CMD_DESTROY_REGION, do_destroy },
	{ KNEM_CMD_INLINE_COPY_BOUNDED, do_inline_copy_bounded },
	{ KNEM_CMD_COPY, do_copy },
	{ KNEM_CMD_COPY_BOUNDED, do_copy_bounded },
	{ KNEM_CMD_INIT_SEND, do_send },
	{ KNEM_CMD_SYNC_RECV, do_sync_recv },
	{ KNEM_CMD_INIT_ASYNC_RECV, do_async_recv },
	{ KNEM_CMD_GET_INFO, do_info },
	{ KNEM_CMD_BIND_OFFLOAD, do_bind },
};

/* KNEM has fewer errors than the module. */
static int knem_error(int err)
{
	switch (err) {
	case -ENOENT:
		return -EINVAL;
	case -ENXIO:
	case -EROFS:
	case -EMEDIUMTYPE:
	case -EOVERFLOW:
		return -EFAULT;
	case -EMSGSIZE:
	case -EMFILE:
	case -EOPNOTSUPP: /* this and the next: it could be neither pinned nor live */
	case -ECONNREFUSED:
		return -ENOMEM;
	default:
		return err;
	}
}

long memtug_knem_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	struct call call = { .knem = file->private_data, .user = (void __user *)argument };
	const struct command *entry;

	for (entry = commands; entry < commands + ARRAY_SIZE(commands); entry++) {
		if (entry->number != command)
			continue;
		if (copy_from_user(&call.arg, call.user, _IOC_SIZE(entry->number)))
			return -EFAULT;
		return knem_error(entry->run(&call));
	}
	return -ENOTTY;
}
