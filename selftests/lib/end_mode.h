/* SPDX-License-Identifier: GPL-2.0 */
/* The ways in which a child's endpoint can come to its end. */
#ifndef SELFTESTS_END_MODE_H
#define SELFTESTS_END_MODE_H

#include "node.h"

enum end_mode {
	END_BY_CLOSE,
	END_BY_EXIT, /* by exit(), without closing */
	END_BY_SIGKILL,
	END_BY_EXEC, /* the new program lives until it is killed */
};

/* The child ends in a few milliseconds. This does not wait for it. */
void node_end_soon(struct node *node, enum end_mode end_mode);

#endif
