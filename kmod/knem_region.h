/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Making regions by KNEM's rules.
 */
#ifndef MEMTUG_KNEM_REGION_H
#define MEMTUG_KNEM_REGION_H

#include "client.h"
#include "knem_abi.h"

/* KNEM's only bound is what kmalloc() can give, which comes to about this. */
#define MEMTUG_KNEM_MAX_IOV 65536

u32 memtug_knem_ignored_flags(void);
int memtug_knem_create(struct memtug_client *client, const struct knem_cmd_create_region *request,
		       u64 __user *cookie);

#endif
