/* SPDX-License-Identifier: GPL-2.0 */
/* Following a child from one system call to the next. */
#ifndef SELFTESTS_TRACE_H
#define SELFTESTS_TRACE_H

#include "node.h"

/* Null if a parent may trace its child, or else why not. Call it before the child is forked. */
const char *trace_prepare(void);

/* In the child: wait here to be traced. In the parent: wait until it does. */
void trace_me(void);
void trace_attach(struct node *child);

/* Let the child run to the start or the end of a call. Returns a starting call's number, or -1. */
long trace_step(struct node *child);

void trace_detach(struct node *child);

#endif
