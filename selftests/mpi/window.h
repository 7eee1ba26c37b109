/* SPDX-License-Identifier: GPL-2.0 */
/* Windows for the one-sided checks. */
#ifndef SELFTESTS_MPI_WINDOW_H
#define SELFTESTS_MPI_WINDOW_H

#include "checks.h"

#define COUNT_OF(array) (int)(sizeof(array) / sizeof(*(array)))

struct window {
	MPI_Win handle;
	char *memory;
};

/* Runs @check on a zeroed window from MPI_Win_create(), and then on one from MPI_Win_allocate(). */
void on_each_flavor(size_t size, int disp_unit, void (*check)(struct window window));

#endif
