/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Child processes that a test steps through a scenario.
 *
 * A child dies with its parent, so a failed test leaves no process behind.
 */
#ifndef SELFTESTS_MODULE_CHILD_H
#define SELFTESTS_MODULE_CHILD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Both processes hold one of these; each sees its own end of the channel. */
struct child {
	pid_t pid;
	int channel;
};

/* Fork. Returns true in the child. */
bool child_fork(struct child *child);
void child_exit(void) __attribute__((noreturn));

/*
 * Run the block in a new process, which exits at its end. The harness shares a test's verdict
 * with its children, so its checks work in the block.
 */
#define in_child(child) for (; child_fork(child); child_exit())

/* Pass a word to the other side. It is fatal to wait for a side that has gone. */
void child_send(const struct child *child, uint64_t word);
uint64_t child_receive(const struct child *child);

/* Send a word and wait for one: the other side takes a step in between. */
uint64_t child_step(const struct child *child, uint64_t word);

void child_send_fd(const struct child *child, int fd);
int child_receive_fd(const struct child *child);

/* In the child: sleep until killed. */
void child_idle(void) __attribute__((noreturn));

/*
 * In the child: exec this program afresh, keeping the device's descriptor @fd. From there send one
 * word, and then answer each cookie with the result of a query through that descriptor.
 */
void child_exec_idle(const struct child *child, int fd) __attribute__((noreturn));

/* Reap the child. Returns its exit code, or minus the signal that ended it. */
int child_wait(struct child *child);

/* Kill and reap the child. Returns false if something else had ended it. */
bool child_kill(struct child *child);

/* Stop the child, and wait until it has stopped. */
void child_stop(const struct child *child);

#endif
