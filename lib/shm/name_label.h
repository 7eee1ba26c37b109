/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a process shows its names to a monitor.
 *
 * For each name it keeps an empty memfd, which /proc/PID/fd shows under a label that holds the name.
 * So the kernel decides who may look, and the label goes with the process. This file keeps no state,
 * and the tool includes it.
 */
#ifndef SHM_NAME_LABEL_H
#define SHM_NAME_LABEL_H

/* A label is this, the letter of an enum name_kind, a colon and the name. */
#define NAME_LABEL "memtug-name:"

/* Each kind has names of its own. */
enum name_kind {
	NAME_SERVER = 'L',
	NAME_PUBLISHER = 'P',
	NAME_SUBSCRIBER = 'S',
};

#endif
