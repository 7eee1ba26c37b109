// SPDX-License-Identifier: GPL-2.0
/*
 * Strikes and roll calls.
 *
 * Killing a rank would also end any hang that it is part of. So each round ends with a roll call,
 * during which nobody is struck. That also paces the strikes to the machine.
 *
 * Whatever a rank prints is a failure. It goes to a file that is looked at before each strike, so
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
	bool stopped, killed;
} processes[SLOTS_MAX];

static const char *home;
static int complaints;

static struct life *life_in(int slot)
{
	return life_of(board->current[slot]);
}

static void count(enum tally kind)
{
	INCREMENT(board->tallies[ELDER][kind]);
}

static bool has_complaints(void)
{
	struct stat status;

	SYS(fstat(complaints, &status));
	return status.st_size;
}

static void describe_lives(void)
{
	for (const struct life *life = board->lives; life < board->lives + LIVES; life++) {
		if (!life->id || (life->gone && !life->listed))
			continue;
		printf("# life %u, process %d:%s\n", life->id, life->pid, life->settings);
		printf("#   %s in: %s\n", life->doomed ? "doomed, last" : "healthy,", life->doing);
		if (!life->doomed && life->answered != board->roll_call)
			printf("#   awaits %s\n", life->awaiting);
	}
}

static void __attribute__((noreturn)) abandon(const char *why)
{
	char report[4096];
	off_t at = 0;

	/* A sanitizer takes a while over its report. */
	if (has_complaints())
		sleep(3);
	for (ssize_t got; (got = pread(complaints, report, sizeof(report), at)) > 0; at += got)
		fwrite(report, 1, got, stdout);
	describe_lives();
	for (int slot = 0; slot < board->slots; slot++)
		if (processes[slot].pid && !kill(processes[slot].pid, SIGKILL))
			waitpid(processes[slot].pid, NULL, 0);
	FAIL("%s", why);
}

static void reap(int slot)
{
	struct process *process = &processes[slot];
	struct life *life = life_in(slot);
	int status;

	if (!process->pid || !SYS(waitpid(process->pid, &status, WNOHANG)))
		return;
	process->pid = 0;
	if (process->killed ? !WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL :
			      status || !life->order)
		abandon(text("life %u ended with wait status %#x", life->id, status));
	STORE(life->gone, true);
}

static void notice_exec(int slot)
{
	struct life *life = life_in(slot);
	struct stat ours, theirs;
	char path[32];

	if (life->order != ORDER_EXEC)
		return;
	snprintf(path, sizeof(path), "/proc/%d/exe", processes[slot].pid);
	if (!stat(path, &theirs) && !stat("/proc/self/exe", &ours) && ours.st_ino != theirs.st_ino)
		STORE(life->gone, true);
}

/* Looks at every slot, since the rank that is awaited may itself wait for another to be gone. */
static void nap(uint64_t us)
{
	usleep(us);
	for (int slot = 0; slot < board->slots; slot++) {
		reap(slot);
		notice_exec(slot);
	}
	if (has_complaints())
		abandon("a rank has reported a fault");
}

static void bear_with(int64_t since, const char *why)
{
	if (now_ms() - since > board->patience_ms)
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
	SYS(dup2(complaints, STDOUT_FILENO));
	SYS(dup2(complaints, STDERR_FILENO));
	SYS(chdir(home));
	rank_main(slot);
}

/* In the slot's process if that is still there, and otherwise in a new one. */
static void give_birth(int slot)
{
	uint32_t id = (board->current[slot] ?: (uint32_t)slot) + SLOTS_MAX;
	struct life *life = life_of(id);

	CHECK(!life->listed);
	STORE(life->id, id);
	memset(&life->pid, 0, sizeof(*life) - offsetof(struct life, pid));
	for (int other = 0; other < LIVES; other++) {
		memset(flow_of(id, other, 0), 0, LANES * sizeof(struct flow));
		memset(flow_of(other, id, 0), 0, LANES * sizeof(struct flow));
	}
	STORE(board->current[slot], id);
	processes[slot].killed = false;
	if (!processes[slot].pid)
		spawn(slot);
	count(TALLY_BIRTHS);
}

static void send_signal(int slot, int number)
{
	CHECK(processes[slot].pid > 0);
	SYS(kill(processes[slot].pid, number));
	processes[slot].stopped = number == SIGSTOP;
	processes[slot].killed = number == SIGKILL;
}

static void kill_rank(int slot)
{
	STORE(life_in(slot)->doomed, true);
	send_signal(slot, SIGKILL);
}

static void resume_all(void)
{
	for (int slot = 0; slot < board->slots; slot++)
		if (processes[slot].stopped)
			send_signal(slot, SIGCONT);
}

static void give_order(int slot, enum order order)
{
	STORE(life_in(slot)->doomed, true);
	STORE(life_in(slot)->order, order);
}

static bool has_gone(int slot)
{
	return LOAD(life_in(slot)->gone);
}

static void strike(int slot)
{
	static const struct {
		enum order order;
		enum tally tally;
	} orders[] = {
		{ ORDER_CLOSE, TALLY_CLOSES },
		{ ORDER_REOPEN, TALLY_CLOSES },
		{ ORDER_EXIT, TALLY_EXITS },
		{ ORDER_EXEC, TALLY_EXECS },
	};
	uint64_t throw = dice(COUNT_OF(orders) + 10);

	if (life_in(slot)->doomed)
		return;
	if (slot == ELDER || throw >= COUNT_OF(orders) + 6) {
		send_signal(slot, SIGSTOP);
		count(TALLY_STOPS);
	} else if (throw >= COUNT_OF(orders)) {
		kill_rank(slot);
		count(TALLY_KILLS);
	} else {
		give_order(slot, orders[throw].order);
		count(orders[throw].tally);
	}
}

/* Perhaps before the others have noticed the death. The newcomer may be killed as it starts. */
static void restart_early(int slot)
{
	bool restart = one_in(2), strike_again = one_in(4);
	uint64_t delay_us = dice(5000);

	if (!restart || !life_in(slot)->doomed || life_in(slot)->order == ORDER_EXEC)
		return;
	AWAIT("end of a doomed rank", has_gone(slot));
	give_birth(slot);
	if (!strike_again)
		return;
	nap(delay_us);
	kill_rank(slot);
	count(TALLY_KILLS);
}

static bool has_answered(int slot)
{
	return life_in(slot)->doomed || LOAD(life_in(slot)->answered) == board->roll_call;
}

static void call_roll(void)
{
	for (int slot = 0; slot < board->slots; slot++)
		AWAIT("end of a doomed rank", !life_in(slot)->doomed || has_gone(slot));
	INCREMENT(board->roll_call);
	for (int slot = 0; slot < board->slots; slot++)
		AWAIT("answer to the roll call", has_answered(slot));
	for (int i = 0; i < LIVES; i++)
		if (board->lives[i].doomed)
			STORE(board->lives[i].listed, false);
	/* A process that has called exec stays until now, so that its exit cannot be what was seen. */
	for (int slot = 0; slot < board->slots; slot++)
		if (life_in(slot)->order == ORDER_EXEC && processes[slot].pid) {
			send_signal(slot, SIGKILL);
			AWAIT("end of a killed process", !processes[slot].pid);
		}
}

static void muster(void)
{
	for (int slot = 0; slot < board->slots; slot++)
		if (!board->current[slot] || life_in(slot)->gone)
			give_birth(slot);
	for (int slot = 0; slot < board->slots; slot++) {
		AWAIT("address from a new rank", LOAD(life_in(slot)->listed));
		roster_of(board->roster_number + 1)[slot] = board->current[slot];
	}
	INCREMENT(board->roster_number);
}

void chaos_start(const char *directory)
{
	home = directory;
	complaints = (int)SYS(memfd_create("complaints", MFD_CLOEXEC));
	SYS(fcntl(complaints, F_SETFL, O_APPEND));
	dice_seed(board->seed);
}

void chaos_round(void)
{
	muster();
	/* Otherwise the strikes fall while ranks connect and found their group. */
	if (!one_in(4)) {
		call_roll();
		nap(dice(300000));
	}
	for (int left = 1 + dice(4); left; left--) {
		nap(dice(UINT64_C(100) << dice(10)));
		strike(dice(board->slots));
	}
	/* Now and then a stop outlasts the library's housekeeping. */
	nap(dice(one_in(32) ? 2500000 : 100000));
	resume_all();
	for (int slot = 0; slot < board->slots; slot++)
		restart_early(slot);
	call_roll();
}

void chaos_finish(void)
{
	muster();
	call_roll();
	for (int slot = ELDER + 1; slot < board->slots; slot++) {
		kill_rank(slot);
		count(TALLY_KILLS);
	}
	call_roll();
	give_order(ELDER, ORDER_AUDIT);
	AWAIT("end of the audit", has_gone(ELDER));
	STORE(life_in(ELDER)->listed, false);
}
