// SPDX-License-Identifier: GPL-2.0
/* The module of release 1, as a filter in front of today's. */
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "module/release1.h"
#include "module1.h"
#include "support.h"

#define FEATURES (V1_FEATURE_PINNED | V1_FEATURE_MAP | V1_FEATURE_LIVE | V1_FEATURE_URING)
#define UP_TO(flag) (2 * (flag)-1)

struct head {
	uint32_t size, flags;
};

static const struct head known[] = {
	[0] = { sizeof(struct v1_info), 0 },
	[V1_REGISTER - V1_INFO] = { sizeof(struct v1_register), UP_TO(V1_REGION_GRANT_READ_ONLY) },
	[V1_DEREGISTER - V1_INFO] = { sizeof(struct v1_deregister), 0 },
	[V1_QUERY - V1_INFO] = { sizeof(struct v1_query), 0 },
	[V1_COPY - V1_INFO] = { sizeof(struct v1_copy), UP_TO(V1_COPY_REGION) },
	[V1_BATCH - V1_INFO] = { sizeof(struct v1_batch), V1_COPY_BATCH_STOP },
	[V1_MAP - V1_INFO] = { sizeof(struct v1_map), UP_TO(V1_MAP_FIXED) },
	[V1_MAP_RESET - V1_INFO] = { sizeof(struct v1_map_reset), 0 },
	[V1_MAP_QUERY - V1_INFO] = { sizeof(struct v1_map_query), 0 },
};

static bool started;
static unsigned int served[V1_MAP_QUERY - V1_INFO + 1];

void module1_start(void)
{
	started = true;
}

unsigned int module1_copies(void)
{
	return served[V1_COPY - V1_INFO] + served[V1_BATCH - V1_INFO];
}

unsigned int module1_mappings(void)
{
	return served[V1_MAP - V1_INFO];
}

/* Returns 0 or an errno. */
static int judge(unsigned long command, const struct head *head)
{
	const struct head *then;

	if (command > V1_MAP_QUERY)
		return ENOTTY;
	then = &known[command - V1_INFO];
	for (uint32_t at = then->size; at < head->size; at++)
		if (((const char *)head)[at])
			return E2BIG;
	return head->size < then->size || (head->flags & ~then->flags) ? EINVAL : 0;
}

static int judge_entries(const struct v1_batch *batch)
{
	const char *entries = (const char *)(uintptr_t)batch->entries;
	int err = 0;

	for (size_t i = 0; !err && i < batch->nr_entries; i++)
		err = judge(V1_COPY, (const void *)(entries + i * batch->entry_size));
	return err;
}

static int serve(int fd, unsigned long command, struct head *head)
{
	int err = judge(command, head);
	uint32_t size;

	if (!err && command == V1_BATCH)
		err = judge_entries((const void *)head);
	if (err) {
		errno = err;
		return -1;
	}
	if (syscall(SYS_ioctl, fd, command, head))
		return -1;
	size = known[command - V1_INFO].size;
	memset((char *)head + size, 0, head->size - size);
	if (command == V1_INFO)
		((struct v1_info *)head)->features &= FEATURES;
	INCREMENT(served[command - V1_INFO]);
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list rest;
	void *argument;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (started && _IOC_TYPE(request) == _IOC_TYPE(V1_INFO))
		return serve(fd, request, argument);
	return (int)syscall(SYS_ioctl, fd, request, argument);
}
