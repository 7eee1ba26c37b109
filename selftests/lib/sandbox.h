/* SPDX-License-Identifier: GPL-2.0 */
/* The restrictions that containers and batch systems put on a process. None can be undone. */
#ifndef SELFTESTS_SANDBOX_H
#define SELFTESTS_SANDBOX_H

#include "node.h"

/* Make a system call fail with @error in the node's process, and in its later children. */
void node_deny(struct node *node, long call, int error);
void node_deny_cma(struct node *node);

/* Drop root for @uid, and stay dumpable as a program started by that user would be. */
void node_become(struct node *node, uid_t uid);

/* Give up any capabilities, so that root meets the limits and checks that other users do. */
void drop_capabilities(void);

/* Leave this process and its later children nothing to pin, so that their regions are live. */
void forbid_pins(void);

/* Two ids that no account should have. */
#define FIRST_USER 61901
#define SECOND_USER 61902

/* Null if node_become(), or unshare() of a user namespace with @flags, works; or else why not. */
const char *users_skip_reason(void);
const char *namespace_skip_reason(int flags);

/* Null if @attempt returns 0 in a child, or else a reason to skip that names @need. */
const char *try_in_child(int (*attempt)(int), int arg, const char *need);

/* unshare(CLONE_NEWUSER | @flags), as that namespace's root unless @unmapped. */
void enter_namespaces(int flags, bool unmapped);

/* Keep this process and its later children on the CPU that it is on. */
void use_one_cpu(void);

/* Set the soft limit, and return the old one. */
uint64_t set_limit(int resource, uint64_t value);

/* One directory for the test, which any user may write to. The fixture removes it. */
const char *temporary_directory(void);
void remove_temporary_directory(void);

#endif
