// SPDX-License-Identifier: GPL-2.0
/*
 * The racer's loop, and the owner's side of it. A pass visits each stamp once, and is judged by the
 * phase in which it began. The owner acts on a new phase only after such a pass has ended.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory.h"
#include "racer.h"

/* The first page, the last, and some between. */
#define NR_STAMPS 4
/* Tells a stamp from whatever else a page that has been freed may hold. */
#define STAMP_BASE 0x5354414d50000000ULL

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)

struct stamp {
	uint64_t version;
	uint64_t answer;
};

struct racer_state {
	/* Written by the owner. */
	uint64_t version;
	uint64_t cookie;
	unsigned int holds;
	enum racer_phase phase;

	/* Written by the racer. */
	unsigned long passes;
	int fd;
	bool may_be_huge;
	bool failed;
};

/* What one pass works with. */
struct pass {
	int fd;
	uint64_t cookie;
	struct mapping map;
	enum racer_phase phase;
	uint64_t version;
};

static size_t stamp_offset(const struct racer *racer, int index)
{
	return (racer->len / PAGE - 1) * index / (NR_STAMPS - 1) * PAGE;
}

static bool is_unsettled(enum racer_phase phase)
{
	return phase == RACER_UNSETTLED || phase == RACER_UNSETTLED_READING;
}

static bool read_is_right(const struct racer *racer, const struct pass *pass, int error,
			  uint64_t found)
{
	if (pass->phase == RACER_SHUT_OUT)
		return error;
	if (error || !found)
		return is_unsettled(pass->phase);
	return found >= pass->version && found <= LOAD(racer->state->version) + 1;
}

static bool store_is_right(const struct pass *pass, size_t offset)
{
	char *answer = pass->map.mem + offset + offsetof(struct stamp, answer);
	int error;

	if (pass->phase == RACER_READING || pass->phase == RACER_UNSETTLED_READING)
		return true;
	error = try_copy(answer, &pass->version, sizeof(pass->version));
	return is_unsettled(pass->phase) || !error == (pass->phase == RACER_WRITABLE);
}

/* Returns what went wrong, or NULL. */
static const char *visit_stamp(const struct racer *racer, const struct pass *pass, size_t offset)
{
	uint64_t found = 0;
	int error;

	error = region_get(pass->fd, pass->cookie, offset, &found, sizeof(found));
	if (!read_is_right(racer, pass, error, found))
		return "get";
	error = try_copy(&found, pass->map.mem + offset, sizeof(found));
	if (!read_is_right(racer, pass, error, found))
		return "load";
	return store_is_right(pass, offset) ? NULL : "store";
}

static bool move_is_refused(const struct mapping *map)
{
	const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
	char *elsewhere = memory_fresh(map->size);
	bool refused = mremap(map->start, map->size, map->size, flags, elsewhere) == MAP_FAILED;

	munmap(elsewhere - PAGE, map->size + 2 * PAGE);
	return refused;
}

bool racer_disturb_mapping(const struct mapping *map)
{
	bool refused = munmap(map->start + PAGE, PAGE) && mprotect(map->start, PAGE, PROT_READ) &&
		       madvise(map->start, map->size, MADV_DONTNEED);
	static unsigned int calls;
	struct child child;

	/* Only now and then, as these remove entries, and so would hide a stale one. */
	if (calls++ % 16 == 0 &&
	    (!move_is_refused(map) || mprotect(map->start, map->size, PROT_NONE)))
		return false;
	in_child(&child)
		_exit(try_read(map->mem) != SIGSEGV);
	if (child_wait(&child) || mprotect(map->start, map->size, PROT_READ))
		return false;
	/* An entry that is made now is read-only, whatever the owner allows. */
	try_read(map->mem);
	if (mprotect(map->start, map->size, PROT_READ | PROT_WRITE))
		return false;
	try_write(map->mem + PAGE / 2, 0);
	return refused;
}

static void run_pass(const struct racer *racer, struct pass *pass)
{
	struct racer_state *state = racer->state;
	const char *wrong = NULL;

	pass->phase = LOAD(state->phase);
	if (pass->phase == RACER_PAUSED)
		return;
	if (racer->action && !racer->action(&pass->map))
		wrong = "action";
	for (int i = 0; i < NR_STAMPS && !wrong; i++) {
		pass->version = LOAD(state->version);
		wrong = visit_stamp(racer, pass, stamp_offset(racer, i));
	}
	if (wrong && !LOAD(state->failed)) {
		printf("# the racer's %s went wrong in phase %d\n", wrong, pass->phase);
		fflush(stdout);
		STORE(state->failed, true);
	}
}

static void race(const struct racer *racer)
{
	struct racer_state *state = racer->state;
	struct pass pass = { .fd = device_open() };
	unsigned int holds = 0;

	state->fd = pass.fd;
	for (;; sched_yield()) {
		if (holds != LOAD(state->holds)) {
			if (holds++)
				map_remove(&pass.map);
			pass.cookie = LOAD(state->cookie);
			pass.map = map_make(pass.fd, MEMTUG_MAP_WRITE, pass.cookie, racer->len);
			if (holds == 1)
				state->may_be_huge = memory_has_flag(pass.map.start, "hg");
			child_send(&racer->child, 0);
		}
		run_pass(racer, &pass);
		STORE(state->passes, state->passes + 1);
	}
}

void racer_start(struct racer *racer, char *mem, size_t len, racer_action *action)
{
	racer->action = action;
	racer->mem = mem;
	racer->len = len;
	racer->state = memory_shared(sizeof(*racer->state));
	racer->state->version = STAMP_BASE;
	in_child(&racer->child)
		race(racer);
}

void racer_hold(const struct racer *racer, uint64_t cookie)
{
	STORE(racer->state->cookie, cookie);
	STORE(racer->state->holds, racer->state->holds + 1);
	child_receive(&racer->child);
}

bool racer_enter(const struct racer *racer, enum racer_phase phase)
{
	struct racer_state *state = racer->state;
	unsigned long goal;

	STORE(state->phase, phase);
	goal = LOAD(state->passes) + 2;
	return eventually(LOAD(state->passes) >= goal) && !LOAD(state->failed);
}

void racer_stamp(const struct racer *racer)
{
	uint64_t version = racer->state->version + 1;

	for (int i = 0; i < NR_STAMPS; i++)
		STORE(((struct stamp *)(racer->mem + stamp_offset(racer, i)))->version, version);
	STORE(racer->state->version, version);
}

bool racer_advance(const struct racer *racer)
{
	racer_stamp(racer);
	return racer_enter(racer, RACER_WRITABLE) && racer_has_answered(racer);
}

void racer_spoil(const struct racer *racer, char *mem)
{
	for (int i = 0; i < NR_STAMPS; i++)
		*(struct stamp *)(mem + stamp_offset(racer, i)) = (struct stamp){ .version = 1 };
}

uint64_t racer_version(const struct racer *racer)
{
	return racer->state->version;
}

int racer_count_answers(const struct racer *racer, const char *mem, uint64_t version)
{
	int count = 0;

	for (int i = 0; i < NR_STAMPS; i++)
		count += LOAD(((struct stamp *)(mem + stamp_offset(racer, i)))->answer) >= version;
	return count;
}

bool racer_has_answered(const struct racer *racer)
{
	return racer_count_answers(racer, racer->mem, racer->state->version) == NR_STAMPS;
}

long long racer_huge_faults(const struct racer *racer)
{
	if (!racer->state->may_be_huge)
		return -1;
	return file_number("memtug-huge-faults", "/proc/%d/fdinfo/%d", racer->child.pid,
			   racer->state->fd);
}
