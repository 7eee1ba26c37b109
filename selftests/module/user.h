/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Who a test is.
 *
 * Started by root, each test runs as users of its own, from a range that distributions leave
 * unassigned, so the per-user figures that it reads are its own however busy the node is. Its only
 * effective capability is then CAP_KILL, with which it ends its children. Started by anyone else,
 * it stays that user.
 */
#ifndef SELFTESTS_MODULE_USER_H
#define SELFTESTS_MODULE_USER_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum user {
	OWNER,
	FRIEND,
	STRANGER,
	NR_USERS,
};

/* Whether the program was started by the node's root, who can be any user. */
bool started_by_root(void);

/* The user id of one of the running test's users. Each has a group with the same id. */
uid_t user_id(enum user user);

/* Take these ids and stay dumpable. @extra_group is the one supplementary group, or 0. */
void become_ids(uid_t real, uid_t effective, gid_t gid, gid_t extra_group);

/* Become one of the test's users; without root, stay as we are. */
void become(enum user user);

/* Under root, use every capability or only CAP_KILL, whichever user we are. */
void capabilities_enable(bool all);

void root_enter(void);
void root_leave(void);

/* Run the statement as root with every capability, if root started the program. */
#define as_root() for (bool root_ = (root_enter(), true); root_; root_leave(), root_ = false)

/*
 * Enter a new user namespace, in which the caller is @inner_id, and the other new namespaces in
 * @flags. There is no way back to root. Returns 0 or -errno.
 */
int enter_container(uid_t inner_id, int flags);

/* Whether this user may make user namespaces. */
bool containers_work(void);

/* From now on, any system call but exit_group() and @number kills the process. */
void allow_only_syscall(int number);

#define NO_SYSCALL (-1)

#endif
