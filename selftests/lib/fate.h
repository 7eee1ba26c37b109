/* SPDX-License-Identifier: GPL-2.0 */
/* The ways in which a child's endpoint can come to its end. */
#ifndef SELFTESTS_FATE_H
#define SELFTESTS_FATE_H

#include "node.h"

enum fate {
	FATE_CLOSE,
	FATE_EXIT, /* by exit(), without closing */
	FATE_KILLED,
	FATE_EXEC, /* the new program lives until it is killed */
};

/* The child meets its fate in a few milliseconds. This does not wait for it. */
void node_doom(struct node *node, enum fate fate);

#endif
