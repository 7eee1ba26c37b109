/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The binary interface of KNEM, version 0x0d, under the names that its clients use. They bring their
 * own header, so this one is not installed. Every struct has one layout for 32-bit and 64-bit
 * callers. Clients leave padding uninitialised, and the commands' direction bits mean nothing.
 */
#ifndef MEMTUG_KNEM_ABI_H
#define MEMTUG_KNEM_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define KNEM_ABI_VERSION 0x0d

#define KNEM_FEATURE_DMA 0x01

/* For copies. */
#define KNEM_FLAG_DMA 0x01
#define KNEM_FLAG_ASYNCDMACOMPLETE 0x02
#define KNEM_FLAG_DMATHREAD 0x04
#define KNEM_FLAG_MEMCPYTHREAD 0x08
#define KNEM_FLAG_PINLOCAL 0x10
#define KNEM_FLAG_NOTIFY_FD 0x40
#define KNEM_FLAG_ANY_DMA_MASK (KNEM_FLAG_DMA | KNEM_FLAG_ASYNCDMACOMPLETE | KNEM_FLAG_DMATHREAD)
#define KNEM_FLAG_ANY_ASYNC_MASK \
	(KNEM_FLAG_ASYNCDMACOMPLETE | KNEM_FLAG_DMATHREAD | KNEM_FLAG_MEMCPYTHREAD)
#define KNEM_FLAG_ANY_COPY_MASK \
	(KNEM_FLAG_ANY_ASYNC_MASK | KNEM_FLAG_DMA | KNEM_FLAG_PINLOCAL | KNEM_FLAG_NOTIFY_FD)

/* For regions. */
#define KNEM_FLAG_SINGLEUSE 0x20
#define KNEM_FLAG_ANY_USER_ACCESS 0x80

#define KNEM_BIND_FLAG_CUSTOM 1
#define KNEM_BIND_FLAG_CURRENT 2
#define KNEM_BIND_FLAG_CURRENT_REVERSED 4

#define KNEM_STATUS_PENDING 0
#define KNEM_STATUS_SUCCESS 1
#define KNEM_STATUS_FAILED 2

struct knem_cmd_info {
	__u32 abi;
	__u32 features;
	__u32 ignored_flags;
	__u32 forced_flags;
};

struct knem_cmd_bind_offload {
	__u32 flags;
	__u32 mask_len;
	__u64 mask_ptr;
};

struct knem_cmd_param_iovec {
	__u64 base;
	__u64 len;
};

struct knem_cmd_create_region {
	__u64 iovec_array;
	__u32 iovec_nr;
	__u32 flags;
	__u32 protection; /* PROT_READ and PROT_WRITE */
	__u32 pad1;
	__u64 cookie; /* out */
};

struct knem_cmd_copy {
	__u64 src_cookie;
	__u64 src_offset;
	__u64 dst_cookie;
	__u64 dst_offset;
	__u32 flags;
	__u32 current_status; /* out */
	__u32 async_status_index;
	__u32 pad;
};

struct knem_cmd_copy_bounded {
	__u64 src_cookie;
	__u64 src_offset;
	__u64 dst_cookie;
	__u64 dst_offset;
	__u64 length;
	__u32 flags;
	__u32 current_status; /* out */
	__u32 async_status_index;
	__u32 pad;
};

struct knem_cmd_inline_copy {
	__u64 local_iovec_array;
	__u32 local_iovec_nr;
	__u32 write;
	__u64 remote_cookie;
	__u64 remote_offset;
	__u32 flags;
	__u32 current_status; /* out */
	__u32 async_status_index;
	__u32 pad;
};

struct knem_cmd_inline_copy_bounded {
	__u64 local_iovec_array;
	__u32 local_iovec_nr;
	__u32 write;
	__u64 remote_cookie;
	__u64 remote_offset;
	__u64 length;
	__u32 flags;
	__u32 current_status; /* out */
	__u32 async_status_index;
	__u32 pad;
};

/* The three that follow are the older calls: a single-use region, and two ways to read it. */

struct knem_cmd_init_send_param {
	__u64 send_iovec_array;
	__u32 send_iovec_nr;
	__u32 flags;
	__u64 send_cookie; /* out */
};

struct knem_cmd_init_async_recv_param {
	__u64 recv_iovec_array;
	__u32 recv_iovec_nr;
	__u32 status_index;
	__u64 send_cookie;
	__u32 flags;
	__u32 pad;
};

struct knem_cmd_sync_recv_param {
	__u64 recv_iovec_array;
	__u32 recv_iovec_nr;
	__u32 status; /* out */
	__u64 send_cookie;
	__u32 flags;
	__u32 pad;
};

#define KNEM_CMD_GET_INFO _IOW('K', 0x10, struct knem_cmd_info)
#define KNEM_CMD_BIND_OFFLOAD _IOR('K', 0x11, struct knem_cmd_bind_offload)
#define KNEM_CMD_INIT_SEND _IOWR('K', 0x20, struct knem_cmd_init_send_param)
#define KNEM_CMD_CREATE_REGION _IOWR('K', 0x21, struct knem_cmd_create_region)
#define KNEM_CMD_DESTROY_REGION _IOR('K', 0x22, __u64)
#define KNEM_CMD_INIT_ASYNC_RECV _IOR('K', 0x30, struct knem_cmd_init_async_recv_param)
#define KNEM_CMD_SYNC_RECV _IOR('K', 0x31, struct knem_cmd_sync_recv_param)
#define KNEM_CMD_COPY _IOR('K', 0x32, struct knem_cmd_copy)
#define KNEM_CMD_INLINE_COPY _IOR('K', 0x33, struct knem_cmd_inline_copy)
#define KNEM_CMD_COPY_BOUNDED _IOR('K', 0x34, struct knem_cmd_copy_bounded)
#define KNEM_CMD_INLINE_COPY_BOUNDED _IOR('K', 0x35, struct knem_cmd_inline_copy_bounded)

#endif
