// SPDX-License-Identifier: GPL-2.0
/*
 * Injected failures and checkpoints.
 *
 * Killing a rank would also end any hang that it is part of. So each round ends with a checkpoint,
 * during which no failure is injected. That also paces the failures to the machine.
 *
 * Whatever a rank prints is a failure. It goes to a file that is looked at before each failure, so
 * that a kill cannot hide a report.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "chaos.h"
#include "rank.h"

/* Waits for a condition, which the ranks must bring about within the patience. */
#define AWAIT(what, condition)                                \
	do {                                                  \
		for (int64_t since = now_ms(); !(condition);) \
			bear_with(since, "hang: no " what);   \
	} while (0)

static struct process {
	pid_t pid; /* 0 for none */
	bool killed;
} processes[SLOTS_MAX];

static const char *home;
static int output_fd;

static struct instance *instance_in(int slot)
{
	return instance_of(state->current[slot]);
}

static void count(enum stat_kind kind)
{
	INCREMENT(state->stats[SURVIVOR][kind]);
}

static bool has_output(void)
{
	struct stat status;

	SYS(fstat(output_fd, &status));
	return status.st_size;
}

static void describe_instances(void)
{
	for (const struct instance *instance = state->instances;
	     instance < state->instances + INSTANCES; instance++) {
		if (!instance->id || (instance->gone && !instance->listed))
			continue;
		printf("# instance %u, process %d:%s\n", instance->id, instance->pid,
		       instance->settings);
		printf("#   %s in: %s\n", instance->victim ? "a victim, last" : "healthy,",
		       instance->doing);
		if (!instance->victim && instance->answered != state->checkpoint)
			printf("#   awaits %s\n", instance->awaiting);
	}
}

static void __attribute__((noreturn)) abandon(const char *why)
{
	char report[4096];
	off_t at = 0;

	/* A sanitizer takes a while over its report. */
	if (has_output())
		sleep(3);
	for (ssize_t got; (got = pread(output_fd, report, sizeof(report), at)) > 0; at += got)
		fwrite(report, 1, got, stdout);
	describe_instances();
	for (int slot = 0; slot < state->slots; slot++)
		if (processes[slot].pid && !kill(processes[slot].pid, SIGKILL))
			waitpid(processes[slot].pid, NULL, 0);
	FAIL("%s", why);
}

static void reap(int slot)
{
	struct process *process = &processes[slot];
	struct instance *instance = instance_in(slot);
	int status;

	if (!process->pid || !SYS(waitpid(process->pid, &status, WNOHANG)))
		return;
	process->pid = 0;
	if (process->killed ? !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL :
			      status || !instance->order)
		abandon(text("instance %u ended with wait status %#x", instance->id, status));
	STORE(instance->gone, true);
}

static void notice_exec(int slot)
{
	struct instance *instance = instance_in(slot);
	struct stat ours, theirs;
	char path[32];

	if (instance->order != ORDER_EXEC)
		return;
	snprintf(path, sizeof(path), "/proc/%d/exe", processes[slot].pid);
	if (!stat(path, &theirs) && !stat("/proc/self/exe", &ours) && ours.st_ino != theirs.st_ino)
		STORE(instance->gone, true);
}

/* Looks at every slot, since the rank that is awaited may itself wait for another to be gone. */
static void nap(uint64_t us)
{
	usleep(us);
	for (int slot = 0; slot < state->slots; slot++) {
		reap(slot);
		notice_exec(slot);
	}
	if (has_output())
		abandon("a rank has reported a fault");
}

static void bear_with(int64_t since, const char *why)
{
	if (now_ms() - since > state->patience_ms)
		abandon(why);
	nap(1000);
}

static void spawn(int slot)
{
	pid_t parent = getpid(), pid = (pid_t)SYS(fork());

	if (pid) {
		processes[slot].pid = pid;
		return;
	}
	SYS(prctl(PR_SET_PDEATHSIG, SIGKILL));
	CHECK(getppid() == parent);
	SYS(dup2(output_fd, STDOUT_FILENO));
	SYS(dup2(output_fd, STDERR_FILENO));
	SYS(chdir(home));
	rank_main(slot);
}

/* In the slot's process if that is still there, and otherwise in a new one. */
static void give_birth(int slot, uint32_t job)
{
	uint32_t id = (state->current[slot] ?: (uint32_t)slot) + SLOTS_MAX;
	struct instance *instance = instance_of(id);

	CHECK(!instance->listed);
	STORE(instance->id, id);
	memset(&instance->pid, 0, sizeof(*instance) - offsetof(struct instance, pid));
	for (int other = 0; other < INSTANCES; other++) {
		memset(flow_of(id, other, 0), 0, STREAMS * sizeof(struct flow));
		memset(flow_of(other, id, 0), 0, STREAMS * sizeof(struct flow));
	}
	instance->job = job;
	STORE(state->current[slot], id);
	processes[slot].killed = false;
	if (!processes[slot].pid)
		spawn(slot);
	count(STAT_BIRTHS);
}

static void send_signal(int slot, int number)
{
	CHECK(processes[slot].pid > 0);
	SYS(kill(processes[slot].pid, number));
	STORE(instance_in(slot)->stopped, number == SIGSTOP);
	processes[slot].killed = number == SIGKILL;
}

static void kill_rank(int slot)
{
	STORE(instance_in(slot)->victim, true);
	send_signal(slot, SIGKILL);
}

static void resume_all(void)
{
	for (int slot = 0; slot < state->slots; slot++)
		if (instance_in(slot)->stopped)
			send_signal(slot, SIGCONT);
}

static void give_order(int slot, enum order order)
{
	STORE(instance_in(slot)->victim, true);
	STORE(instance_in(slot)->order, order);
}

static bool has_gone(int slot)
{
	return LOAD(instance_in(slot)->gone);
}

static void inject_failure(int slot)
{
	static const struct {
		enum order order;
		enum stat_kind stat_add;
	} orders[] = {
		{ ORDER_CLOSE, STAT_CLOSES },
		{ ORDER_REOPEN, STAT_CLOSES },
		{ ORDER_EXIT, STAT_EXITS },
		{ ORDER_EXEC, STAT_EXECS },
	};
	uint64_t throw = random_below(COUNT_OF(orders) + 10);

	if (instance_in(slot)->victim)
		return;
	if (slot == SURVIVOR || throw >= COUNT_OF(orders) + 6) {
		send_signal(slot, SIGSTOP);
		count(STAT_STOPS);
	} else if (throw >= COUNT_OF(orders)) {
		kill_rank(slot);
		count(STAT_KILLS);
	} else {
		give_order(slot, orders[throw].order);
		count(orders[throw].stat_add);
	}
}

/* Perhaps before the others have noticed the death. The newcomer may be killed as it starts. */
static void restart_early(int slot)
{
	bool restart = one_in(2), inject_again = one_in(4);
	uint64_t delay_us = random_below(5000);

	if (!restart || !instance_in(slot)->victim || instance_in(slot)->order == ORDER_EXEC)
		return;
	AWAIT("end of a victim", has_gone(slot));
	give_birth(slot, 0);
	if (!inject_again)
		return;
	nap(delay_us);
	kill_rank(slot);
	count(STAT_KILLS);
}

static bool has_answered(int slot)
{
	return instance_in(slot)->victim || LOAD(instance_in(slot)->answered) == state->checkpoint;
}

static void run_checkpoint(void)
{
	for (int slot = 0; slot < state->slots; slot++)
		AWAIT("end of a victim", !instance_in(slot)->victim || has_gone(slot));
	INCREMENT(state->checkpoint);
	for (int slot = 0; slot < state->slots; slot++)
		AWAIT("answer to the checkpoint", has_answered(slot));
	for (int i = 0; i < INSTANCES; i++)
		if (state->instances[i].victim)
			STORE(state->instances[i].listed, false);
	/* A process that has called exec stays until now, so that its exit cannot be what was seen. */
	for (int slot = 0; slot < state->slots; slot++)
		if (instance_in(slot)->order == ORDER_EXEC && processes[slot].pid) {
			send_signal(slot, SIGKILL);
			AWAIT("end of a killed process", !processes[slot].pid);
		}
}

/* Those that start together form a job. Not so the survivor, whose audit allows for no node's file. */
static void muster(void)
{
	uint32_t empty = 0, job;

	for (int slot = 0; slot < state->slots; slot++)
		empty |= (!state->current[slot] || instance_in(slot)->gone) << slot;
	job = empty & ~(1u << SURVIVOR);
	memset(state->gathers, 0, sizeof(state->gathers));
	for (int slot = 0; slot < state->slots; slot++)
		if (empty >> slot & 1)
			give_birth(slot, slot != SURVIVOR && __builtin_popcount(job) > 1 ? job : 0);
	for (int slot = 0; slot < state->slots; slot++) {
		AWAIT("address from a new rank", LOAD(instance_in(slot)->listed));
		member_list_of(state->member_list_number + 1)[slot] = state->current[slot];
	}
	INCREMENT(state->member_list_number);
}

void chaos_start(const char *directory)
{
	home = directory;
	output_fd = (int)SYS(memfd_create("complaints", MFD_CLOEXEC));
	SYS(fcntl(output_fd, F_SETFL, O_APPEND));
	random_seed(state->seed);
}

void chaos_round(void)
{
	muster();
	/* Otherwise the failures fall while ranks connect and create their group. */
	if (!one_in(4)) {
		run_checkpoint();
		nap(random_below(300000));
	}
	for (int left = 1 + random_below(4); left; left--) {
		nap(random_below(UINT64_C(100) << random_below(10)));
		inject_failure(random_below(state->slots));
	}
	/* Now and then a stop outlasts a blocking call's grace, or the library's housekeeping. */
	nap(random_below(one_in(32) ? 2500000 : one_in(4) ? 600000 : 100000));
	resume_all();
	for (int slot = 0; slot < state->slots; slot++)
		restart_early(slot);
	run_checkpoint();
}

void chaos_finish(void)
{
	muster();
	run_checkpoint();
	for (int slot = SURVIVOR + 1; slot < state->slots; slot++) {
		kill_rank(slot);
		count(STAT_KILLS);
	}
	run_checkpoint();
	give_order(SURVIVOR, ORDER_AUDIT);
	AWAIT("end of the audit", has_gone(SURVIVOR));
	STORE(instance_in(SURVIVOR)->listed, false);
}
