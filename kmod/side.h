/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One end of a copy: a region, or with none the caller's own memory.
 */
#ifndef MEMTUG_SIDE_H
#define MEMTUG_SIDE_H

#include "region.h"

struct memtug_side {
	struct memtug_region *region;
	struct memtug_cursor cursor;
	bool write;
};

#endif
