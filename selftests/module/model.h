/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the random test expects, written from the uapi header alone.
 *
 * A frame stands for a physical page. A process maps frames into its arena. A pinned region keeps
 * the frames that were there when it was made, and a live one looks at the arena each time.
 */
#ifndef SELFTESTS_MODULE_MODEL_H
#define SELFTESTS_MODULE_MODEL_H

#include "puppet.h"

#define NR_REGIONS 12
#define NR_MAPPINGS 3

struct frame {
	char *bytes;
	/* It may still be the kernel's zero page, which an old kernel pins as it is. */
	bool untouched;
	unsigned long mark;
};

struct page {
	/* NULL in a hole. */
	struct frame *frame;
	int protection;
	bool shared;
};

struct model_mapping {
	struct mapping at;
	uint64_t cookie;
	uint64_t offset;
	uint64_t length;
	bool writable;
};

struct process {
	bool alive;
	bool dumpable;
	enum user user;
	/* Equal for processes that share an open descriptor. */
	unsigned long descriptor;
	struct page pages[ARENA_PAGES];
	struct model_mapping mappings[NR_MAPPINGS];
};

/* A region that has ended keeps its cookie, so that the test can try it. */
struct region {
	bool alive;
	uint64_t cookie;
	uint32_t flags;
	struct process *owner;
	unsigned long descriptor;
	uint64_t length;
	unsigned int nr_ranges;
	struct memtug_ioc_iovec ranges[MAX_RANGES];
	struct frame *pinned[ARENA_PAGES];
};

struct model {
	struct process processes[NR_PUPPETS];
	struct region regions[NR_REGIONS];
	struct frame frames[(NR_PUPPETS + NR_REGIONS + 1) * ARENA_PAGES];
	unsigned long epoch;
};

/* A set of results. A request with several faults may get any one of their errors. */
struct errors {
	bool any;
	bool has[128];
};

void errors_add(struct errors *errors, int error);
bool errors_allow(const struct errors *errors, int result);

/* One end of a transfer: bytes of a region, or else of a process's arena, or else of @plain. */
struct side {
	struct region *region;
	struct process *process;
	char *plain;
	/* An offset, or in an arena an address. */
	uint64_t position;
};

/* NULL outside the arena. */
struct page *model_page(struct process *process, uint64_t address);

/* A frame of zeroes, which must be mapped before the next call. */
struct frame *model_new_frame(struct model *model);

void model_fork(struct model *model, struct process *child, const struct process *parent);

/* Replace a shared frame with zeroes, in every process. */
void model_punch(struct model *model, const struct frame *frame);

/* End the regions whose owner has died, or whose descriptor nobody holds. */
void model_end_orphans(struct model *model);

/* The live or pinned region with this cookie, or NULL. */
struct region *model_find(struct model *model, uint64_t cookie);

void model_usage(const struct model *model, enum user user, uint64_t *regions, uint64_t *pinned);

/* Why the process could not pin the range. Returns false if the outcome depends on the kernel. */
bool model_check_pin(struct process *process, struct memtug_ioc_iovec range, bool write,
		     struct errors *errors);

/* Why the process could not use these bytes of @region, which may be NULL, with these rights. */
void model_check_use(const struct process *process, const struct region *region, uint32_t rights,
		     uint64_t offset, uint64_t length, struct errors *errors);

/* Whether bytes of a region lie in one run of pages. */
bool model_is_one_run(const struct region *region, uint64_t offset, uint64_t length);

/* How many of @length bytes can be reached. Adds the errors of all that cannot. */
uint64_t model_reach(struct side side, uint64_t length, bool write, struct errors *errors);

/* Whether the two sides have a frame in common. */
bool model_overlap(struct model *model, struct side one, struct side other, uint64_t length);

void model_move(struct side to, struct side from, uint64_t length);

#endif
