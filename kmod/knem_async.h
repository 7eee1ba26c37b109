/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The copies of one descriptor of /dev/knem that go on after their calls have returned.
 */
#ifndef MEMTUG_KNEM_ASYNC_H
#define MEMTUG_KNEM_ASYNC_H

#include <linux/wait.h>
#include <linux/workqueue.h>

#include "client.h"
#include "knem_abi.h"

struct memtug_ioc_copy;

struct memtug_knem_queue {
	struct memtug_client *client;
	struct work_struct work;
	wait_queue_head_t finished;

	spinlock_t lock; /* guards what follows */
	struct list_head copies; /* the first may be running */
	unsigned int depth; /* counts copies that are about to be queued too */
	struct list_head busy_node; /* listed while the depth is not zero */
	kuid_t user; /* who raised the depth from zero */
};

int memtug_knem_queues_init(void);
void memtug_knem_queues_exit(void);

void memtug_knem_queue_init(struct memtug_knem_queue *queue, struct memtug_client *client);
void memtug_knem_queue_stop(struct memtug_knem_queue *queue);
bool memtug_knem_queue_copy(struct memtug_knem_queue *queue, const struct memtug_ioc_copy *request,
			    u8 *slot);
int memtug_knem_queue_wait(struct memtug_knem_queue *queue, u64 cookie);

static inline u8 memtug_knem_status(int result)
{
	return result ? KNEM_STATUS_FAILED : KNEM_STATUS_SUCCESS;
}

#endif
