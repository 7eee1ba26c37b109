/* SPDX-License-Identifier: GPL-2.0 */
/* What the manual's fragments of C use without declaring it. They are compiled, and not linked. */
#include <errno.h>
#include <linux/io_uring.h>
#include <linux/memtug.h>
#include <memtug.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#define READY 0

extern struct memtug_endpoint *endpoint;
extern struct memtug_group *group, *survivors;
extern struct memtug_job *job;
extern struct memtug_peer *peer, *owner;
extern struct memtug_region *region;
extern struct memtug_remote *remote;
extern struct memtug_request *request;
extern struct memtug_segment *segment;

extern struct memtug_ioc_copy get;
extern struct memtug_ioc_map map;

extern char address[MEMTUG_ADDRESS_MAX], theirs[MEMTUG_ADDRESS_MAX], key[MEMTUG_KEY_MAX];
extern void *buffer, *data, *in, *out, *pointer, *values;
extern uint64_t cookie, length, offset, old, room, size, tag, value, *words;
extern int count, epoll, fd, rank, ranks;
extern struct epoll_event *events;
extern struct io_uring_sqe *sqe;
extern MPI_Comm comm;
