/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * memtug: messages and get/put between the processes of a Linux node, with one copy or none.
 *
 * These rules hold for every call:
 *
 * - It returns 0, a count, or a negative errno. After a failure, memtug_last_error() says why.
 *   A call that fails has changed nothing, unless its description says otherwise.
 * - A null handle or result pointer is -EINVAL. A null data pointer with a length is -EFAULT.
 *   Calls that release a handle accept null.
 * - A call whose time is up returns -ETIMEDOUT, and can be repeated. Only a group's time-out, which
 *   breaks the group, is -ETIME.
 * - A struct whose first member is @size is set up with MEMTUG_INIT. Zero is the default
 *   of every other member. A struct from a newer header is accepted if the members this library
 *   does not know are zero, and is -E2BIG otherwise. Unknown flags are -EINVAL.
 * - An endpoint and everything made from it belong to one thread at a time, unless it is opened
 *   with MEMTUG_ENDPOINT_SHARED. Different endpoints are independent. A forked child gets -EBADF
 *   from its parent's handles, and releasing them does nothing. It may open endpoints of its own.
 * - The library never exits or installs a signal handler, and starts a thread only if asked.
 *   Opening a conduit asks for one. It prints only the warnings that &memtug_options describes,
 *   and one if exit() cannot deliver what was sent. Its descriptors are above 2 and close on exec.
 *   For background copies the kernel may add io_uring workers to the process: see async_threshold.
 */
#ifndef MEMTUG_H
#define MEMTUG_H

#include <memtug/atomic.h>
#include <memtug/base.h>
#include <memtug/collective.h>
#include <memtug/completion.h>
#include <memtug/conduit.h>
#include <memtug/endpoint.h>
#include <memtug/export.h>
#include <memtug/group.h>
#include <memtug/init.h>
#include <memtug/job.h>
#include <memtug/message.h>
#include <memtug/name.h>
#include <memtug/pubsub.h>
#include <memtug/region.h>
#include <memtug/remote.h>
#include <memtug/segment.h>
#include <memtug/settings.h>
#include <memtug/tagged.h>
#include <memtug/traffic.h>

#endif
