// SPDX-License-Identifier: BSD-2-Clause
/*
 * Event queues. The provider's control operations are synchronous, so the only events are those
 * that the program writes.
 *
 * A queue has its own lock. Its descriptor is readable exactly while it holds an event.
 */
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/stdfd.h"
#include "wait.h"

struct event {
	STAILQ_ENTRY(event) link;
	uint32_t type;
	size_t length;
	char data[];
};

struct eq {
	struct fid_eq fid;
	struct fabric *fabric;
	enum fi_wait_obj kind;
	int fd;
	pthread_mutex_t lock;

	STAILQ_HEAD(, event) events;
};

static void drop_first(struct eq *eq)
{
	struct event *event = STAILQ_FIRST(&eq->events);
	eventfd_t count;

	STAILQ_REMOVE_HEAD(&eq->events, link);
	free(event);
	if (STAILQ_EMPTY(&eq->events))
		eventfd_read(eq->fd, &count);
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *buffer, size_t size,
		       uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	const struct event *event;
	ssize_t result = -FI_EAGAIN;

	pthread_mutex_lock(&eq->lock);
	event = STAILQ_FIRST(&eq->events);
	if (event && event->length > size) {
		result = -FI_ETOOSMALL;
	} else if (event) {
		*type = event->type;
		memcpy(buffer, event->data, event->length);
		result = (ssize_t)event->length;
		if (!(flags & FI_PEEK))
			drop_first(eq);
	}
	pthread_mutex_unlock(&eq->lock);
	return result;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *error, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *data, size_t length,
			uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	struct event *event;

	if (!data || length > INT32_MAX)
		return -FI_EINVAL;
	event = malloc(sizeof(*event) + length);
	if (!event)
		return -FI_ENOMEM;
	event->type = type;
	event->length = length;
	memcpy(event->data, data, length);
	pthread_mutex_lock(&eq->lock);
	STAILQ_INSERT_TAIL(&eq->events, event, link);
	eventfd_write(eq->fd, 1);
	pthread_mutex_unlock(&eq->lock);
	return (ssize_t)length;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *buffer, size_t size,
			int timeout_ms, uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	struct pollfd ready = { .fd = eq->fd, .events = POLLIN };
	uint64_t deadline = deadline_after(timeout_ms);
	ssize_t result;

	if (eq->kind == FI_WAIT_NONE)
		return -FI_ENOSYS;
	do
		result = eq_read(fid, type, buffer, size, flags);
	while (result == -FI_EAGAIN && poll(&ready, 1, remaining_ms(deadline)) > 0);
	return result;
}

int eq_try_wait(struct fid *fid)
{
	struct pollfd ready = { .fd = ((struct eq *)fid)->fd, .events = POLLIN };

	return poll(&ready, 1, 0) ? -FI_EAGAIN : 0;
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno, const void *data, char *buffer,
			       size_t size)
{
	return describe_error(prov_errno, buffer, size);
}

static int eq_control(struct fid *fid, int command, void *arg)
{
	const struct eq *eq = (struct eq *)fid;
	struct waitable view = { .kind = eq->kind, .fd = eq->kind == FI_WAIT_FD ? eq->fd : -1 };

	return waitable_control(&view, command, arg);
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = (struct eq *)fid;
	struct event *event, *next;

	for (event = STAILQ_FIRST(&eq->events); event; event = next) {
		next = STAILQ_NEXT(event, link);
		free(event);
	}
	close(eq->fd);
	pthread_mutex_destroy(&eq->lock);
	eq->fabric->users--;
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops = FID_OPS(eq_close, OP_ENOSYS, eq_control);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int eq_open(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **result, void *context)
{
	struct eq *eq;

	if (!attr)
		return -FI_EINVAL;
	if (!wait_is_supported(attr->wait_obj))
		return -FI_ENOSYS;
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	eq->fd = fd_above_stdio(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (eq->fd < 0) {
		free(eq);
		return -errno;
	}
	eq->fid.fid = (struct fid){ FI_CLASS_EQ, context, &eq_fid_ops };
	eq->fid.ops = &eq_ops;
	eq->kind = attr->wait_obj;
	eq->fabric = (struct fabric *)fid;
	eq->fabric->users++;
	pthread_mutex_init(&eq->lock, NULL);
	STAILQ_INIT(&eq->events);
	*result = &eq->fid;
	return 0;
}
