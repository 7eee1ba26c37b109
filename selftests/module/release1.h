/* SPDX-License-Identifier: GPL-2.0 */
/* The module's interface as release 1 declared it. Nothing in this file may ever change. */
#ifndef SELFTESTS_MODULE_RELEASE1_H
#define SELFTESTS_MODULE_RELEASE1_H

#include <linux/types.h>

enum v1_command {
	V1_INFO = 0xbd00,
	V1_REGISTER,
	V1_DEREGISTER,
	V1_QUERY,
	V1_COPY,
	V1_BATCH,
	V1_MAP,
	V1_MAP_RESET,
	V1_MAP_QUERY,
};

#define V1_FEATURE_PINNED (1ULL << 0)
#define V1_FEATURE_MAP (1ULL << 1)
#define V1_FEATURE_LIVE (1ULL << 2)
#define V1_FEATURE_URING (1ULL << 3)
#define V1_REGION_READ (1U << 0)
#define V1_REGION_WRITE (1U << 1)
#define V1_REGION_MAP (1U << 2)
#define V1_REGION_SINGLE_USE (1U << 3)
#define V1_REGION_GRANT_USER (1U << 4)
#define V1_REGION_GRANT_GROUP (1U << 5)
#define V1_REGION_LIVE (1U << 6)
#define V1_REGION_GRANT_ANYONE (1U << 7)
#define V1_REGION_GRANT_READ_ONLY (1U << 8)
#define V1_REGION_WHOLE_SPACE (~0ULL)
#define V1_COPY_GET (1U << 0)
#define V1_COPY_PUT (1U << 1)
#define V1_COPY_IOVEC (1U << 2)
#define V1_COPY_REGION (1U << 3)
#define V1_COPY_BATCH_STOP (1U << 0)
#define V1_MAP_WRITE (1U << 0)
#define V1_MAP_SCRATCH (1U << 1)
#define V1_MAP_FIXED (1U << 2)

struct v1_info {
	__u32 size;
	__u32 flags;
	__u32 abi_version;
	__u32 page_size;
	__aligned_u64 features;
	__u32 max_iov;
	__u32 max_batch;
	__aligned_u64 max_regions;
	__aligned_u64 max_pinned_bytes;
	__aligned_u64 max_user_regions;
	__aligned_u64 max_user_mappings;
	__aligned_u64 max_user_pinned_bytes;
	__aligned_u64 user_regions;
	__aligned_u64 user_mappings;
	__aligned_u64 user_pinned_bytes;
};

struct v1_iovec {
	__aligned_u64 address;
	__aligned_u64 length;
};

struct v1_register {
	__u32 size;
	__u32 flags;
	__aligned_u64 iov;
	__u32 nr_iov;
	__u32 uid;
	__u32 gid;
	__u32 reserved;
	__aligned_u64 cookie;
};

struct v1_deregister {
	__u32 size;
	__u32 flags;
	__aligned_u64 cookie;
};

struct v1_query {
	__u32 size;
	__u32 flags;
	__aligned_u64 cookie;
	__aligned_u64 length;
	__aligned_u64 id;
	__u32 region_flags;
	__u32 page_offset;
};

struct v1_copy {
	__u32 size;
	__u32 flags;
	__aligned_u64 cookie;
	__aligned_u64 offset;
	__aligned_u64 length;
	__aligned_u64 local;
	__aligned_u64 local_offset;
	__u32 nr_iov;
	__s32 result;
	__aligned_u64 copied;
};

struct v1_batch {
	__u32 size;
	__u32 flags;
	__aligned_u64 entries;
	__u32 nr_entries;
	__u32 entry_size;
	__u32 nr_done;
	__u32 nr_failed;
};

struct v1_map {
	__u32 size;
	__u32 flags;
	__aligned_u64 cookie;
	__aligned_u64 offset;
	__aligned_u64 length;
	__aligned_u64 map_address;
	__aligned_u64 map_length;
	__aligned_u64 address;
	__aligned_u64 status;
};

struct v1_map_status {
	__aligned_u64 faults;
	__aligned_u64 cleared;
	__u32 revoked;
	__u32 reserved;
};

struct v1_map_reset {
	__u32 size;
	__u32 flags;
	__aligned_u64 address;
};

struct v1_map_query {
	__u32 size;
	__u32 flags;
	__aligned_u64 address;
	__aligned_u64 map_address;
	__aligned_u64 map_length;
};

#endif
