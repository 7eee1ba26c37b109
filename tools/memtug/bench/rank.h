/* SPDX-License-Identifier: BSD-2-Clause */
/* The processes of a benchmark, and how they synchronise without the library under test. */
#ifndef RANK_H
#define RANK_H

#include "cli.h"

#define PAIR 2
#define RANKS_MAX 4096
#define CONTENDERS_MAX 4

/* The most that a rank can publish or broadcast. */
#define PUBLISH_MAX 1024

struct ctrl_block;
struct port;
struct rank;
struct transport;

/* Every rank opens each contender: memtug and a peer, or memtug with different settings. */
struct contender {
	const struct transport *transport;
	const char *const *settings;
};

struct plan {
	unsigned int ranks;
	unsigned int measuring; /* the first so many run @body; the rest connect, and sleep */
	void (*body)(struct rank *rank, void *arg);
	void *arg;
	struct contender contenders[CONTENDERS_MAX];
	unsigned int contender_count;
	bool permits_cma;
	bool eager; /* for memtug's group */
	bool stable; /* for its region */
};

struct usage {
	uint64_t ns;
	int64_t private_kib; /* this process's anonymous memory and page tables */
	int64_t shared_kib; /* all shared memory on the node, mapped or not */
};

struct rank {
	unsigned int id;
	unsigned int cpus; /* how many the measuring ranks have between them */
	bool shares_cpu; /* so spinning would only keep another rank waiting */
	unsigned int barriers; /* passed so far */
	const struct plan *plan;
	struct ctrl_block *ctrl;
	const struct transport *transport; /* of the contender in use */
	struct port *port; /* that transport's own state */
	struct port *ports[CONTENDERS_MAX];
	uint64_t transfers; /* numbers that data has been made from */
	struct usage at_start; /* before the transport was opened */
};

enum waiting {
	WAIT_IDLE, /* leave the library alone */
	WAIT_PROGRESS, /* make progress */
};

/* Forks the ranks, and ends them all if one fails. Reports any failure. */
enum status ranks_run(const struct plan *plan);

/* Zeroed memory that ranks started later share with this process. Exits on failure. */
void *shared_alloc(size_t size);

/* Gives a measuring rank a CPU of its own, the first that are allowed, if there are enough. */
void rank_bind(struct rank *rank);

/* Opens the contenders, runs the plan's body or sleeps, and closes them. */
void rank_main(struct rank *rank);

/* Makes it the contender that calls go to, and that waits make progress on. */
const struct transport *rank_use(struct rank *rank, unsigned int contender);

/* Ends the run. Only the first failure is shown: the others follow from it. */
_Noreturn void rank_fail(const struct rank *rank, enum status status, const char *format, ...)
	printf_like(3, 4);

/* Zeroed memory, or the end of the run. */
void *rank_calloc(const struct rank *rank, size_t count, size_t size);

/* Sleeping ranks have nothing to do with one another. */
static inline bool rank_talks_to(const struct rank *rank, unsigned int other)
{
	return other != rank->id &&
	       (other < rank->plan->measuring || rank->id < rank->plan->measuring);
}

/* A barrier of all ranks, the sleeping ones too. */
void rank_barrier_all(struct rank *rank);

/* Publishes data, such as an address, for the others to read after the next barrier. */
void rank_publish(struct rank *rank, const void *data, size_t size);
const void *rank_published(const struct rank *rank, unsigned int from);

/* These are among the measuring ranks. All make progress during a broadcast. */
void rank_barrier(struct rank *rank, enum waiting waiting);
void rank_broadcast(struct rank *rank, unsigned int root, void *data, size_t size);

/* Half a round trip of a cache line in ns, or 0 unless two ranks measure on two CPUs. */
double rank_line_ns(struct rank *rank);

/* Called by a loop that waits, when it has found nothing to do. */
void rank_idle(const struct rank *rank);

uint64_t now_ns(void);
void compute_for(uint64_t ns);
struct usage usage_now(void);

#endif
