// SPDX-License-Identifier: GPL-2.0
/* A rank's process: random steps until the supervisor ends it, and the answer to a checkpoint. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "leak.h"
#include "rank.h"

struct self self;

void stat_add(enum stat_kind kind, uint64_t amount)
{
	__atomic_add_fetch(&state->stats[self.id % SLOTS_MAX][kind], amount, __ATOMIC_RELAXED);
}

void doing(const char *what)
{
	strncpy(self.instance->doing, what, sizeof(self.instance->doing) - 1);
}

bool awaiting(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(self.instance->awaiting, sizeof(self.instance->awaiting), format, args);
	va_end(args);
	return false;
}

bool succeeded(int status, uint32_t id, const char *what)
{
	if (!status)
		return true;
	if (!is_victim(id) ||
	    (status != -ECONNRESET && status != -ECONNREFUSED && status != -ESTALE))
		FAULT("unexplained error: %s, with %s instance %u: %s; last error: %s", what,
		      is_victim(id) ? "victim" : "healthy", id, strerror(-status),
		      memtug_last_error());
	stat_add(STAT_EXCUSED, 1);
	return false;
}

void expect_pattern(const char *what, uint32_t id, const void *data, uint64_t name, uint64_t offset,
		    uint64_t length)
{
	uint64_t good = pattern_compare(data, name, offset, length);

	if (good < length)
		FAULT("wrong byte: at %ju of %ju in a %s, with %s instance %u", good, length, what,
		      is_victim(id) ? "victim" : "healthy", id);
	stat_add(STAT_BYTES, length);
}

static void sleep_on_descriptor(int timeout_ms)
{
	struct pollfd watch = { .fd = MUST(memtug_endpoint_fd(self.endpoint)), .events = POLLIN };
	int err = memtug_endpoint_arm(self.endpoint);

	if (err != -EAGAIN && !MUST(err))
		poll(&watch, 1, timeout_ms);
	MUST(memtug_endpoint_progress(self.endpoint));
}

static void rest(struct peer_state *peer_state)
{
	int timeout_ms = 1 + random_below(3), err = 0;

	switch (random_below(5)) {
	case 0:
		err = memtug_endpoint_wait(self.endpoint, timeout_ms);
		break;
	case 1:
		sleep_on_descriptor(timeout_ms);
		break;
	case 2:
		rw_region_sleep(timeout_ms);
		break;
	case 3:
		err = blocking_flush(peer_state, timeout_ms);
		break;
	default: /* as if it computed */
		usleep(random_below(3000));
		return;
	}
	if (err != -ETIMEDOUT)
		succeeded(err, peer_state->id, "wait");
	stat_add(STAT_WAITS, 1);
}

static const struct action {
	const char *name;
	void (*run)(struct peer_state *peer_state);
	unsigned int weight;
	bool adds_load;
} actions[] = {
	{ "active send", active_send, 8, true },
	{ "tagged send", tagged_send, 8, true },
	{ "send that may be withdrawn", tagged_send_cancellable, 4, true },
	{ "receive", tagged_receive, 20, false },
	{ "receive from any", tagged_receive_any, 16, false },
	{ "probe", tagged_probe, 8, false },
	{ "blocking send", blocking_send, 2, true },
	{ "blocking receive", blocking_receive, 8, false },
	{ "send and receive", blocking_exchange, 1, true },
	{ "interrupted wait", blocking_interrupt, 1, false },
	{ "send to no handler", stray_send, 1, true },
	{ "forgetting a reservation", stray_forget_reservation, 1, true },
	{ "fork", child_touch_handles, 1, false },
	{ "get or put", ro_region_access, 10, true },
	{ "replacing a region", ro_region_replace, 1, false },
	{ "remote access", rw_region_access, 12, false },
	{ "checking the writable region", rw_region_poll, 4, false },
	{ "group step", group_step, 12, false },
	{ "rest", rest, 2, false },
};

static const struct action *pick_action(void)
{
	const struct action *action = actions;
	unsigned int throw = 0;

	for (size_t i = 0; i < COUNT_OF(actions); i++)
		throw += actions[i].weight;
	for (throw = random_below(throw); throw >= action->weight; action++)
		throw -= action->weight;
	return action;
}

/* Each pair falls silent now and then, for long enough to lose its fast box. */
static bool is_muted(const struct peer_state *peer_state)
{
	return mix(mix(self.id, peer_state->id), now_ms() / 400) % 5 == 0;
}

/* A rank answers once all that it began before the call is over, and it has buried the dead. */
static void answer_checkpoint(void)
{
	uint64_t call = LOAD(state->checkpoint);
	const struct task *task;

	if (call != self.checkpoint) {
		self.checkpoint = call;
		peers_hear_checkpoint();
	}
	if (self.instance->answered == call)
		return;
	task = task_older_than(call);
	if (task)
		awaiting("the end of a %s with instance %u", task->what, task->other);
	else if (peers_are_settled() && group_is_settled())
		STORE(self.instance->answered, call);
}

static void catch_up(void)
{
	doing("progress");
	MUST(memtug_endpoint_progress(self.endpoint));
	tasks_poll();
	peers_tend();
	strays_tend();
}

/* Left to chance, a rank would first meet a stopped peer in a wait that has no time-out. */
static void call_on_stopped_peer(void)
{
	struct peer_state *peer_state = peer_state_stopped();

	if (!peer_state || mix(self.id, self.checkpoint) % 2)
		return;
	doing("blocking call on a stopped peer");
	(one_in(2) ? blocking_receive : blocking_send)(peer_state);
}

static void step(void)
{
	const struct action *action = pick_action();
	struct peer_state *peer_state;

	catch_up();
	call_on_stopped_peer();
	peer_state = peer_state_pick();
	doing(action->name);
	if (!action->adds_load || !(tasks_are_many() || is_muted(peer_state)))
		action->run(peer_state);
	answer_checkpoint();
	INCREMENT(self.instance->steps);
}

/* Gives back all but the endpoint. What that still holds, closing it would hide. */
static void audit(void)
{
	struct peer_state *own = peer_state_of(self.id);

	group_leave();
	peers_hear_checkpoint();
	while (task_older_than(UINT64_MAX) || !peers_are_settled() || own->in_doubt ||
	       tagged_messages_wait() || !rw_region_clear()) {
		catch_up();
		peers_hear_checkpoint();
		tagged_receive(own);
		tagged_receive_any(own);
		tagged_probe(own);
		blocking_receive(own);
		blocking_flush(own, 0);
		if (own->session)
			rw_region_access(own);
	}
	while (!tasks_cancel_all())
		catch_up();
	ro_regions_clear();
	quarantine_clear();
	leak_check_open(self.endpoint, self.id);
}

/* The process ends next, with no flush, and each send that has completed must still arrive. */
static void send_before_exit(void)
{
	for (int i = 0; i < INSTANCES; i++)
		if (self.peers[i].peer)
			tagged_send(&self.peers[i]);
	tasks_poll();
}

/* With whatever is under way. After an audit that is nothing, so nothing may be lost. */
static void close_endpoint(bool audited)
{
	int err;

	doing("close");
	quarantine_clear();
	if (!audited)
		unflushed_send();
	err = self.job ? memtug_job_leave(self.job) : memtug_endpoint_close(self.endpoint);
	if (audited ||
	    (err != -ECANCELED && err != -ECONNRESET && err != -ECONNREFUSED && err != -ESTALE))
		MUST(err);
	self.endpoint = NULL;
	unflushed_end(err);
	tasks_discard();
	for (int i = 0; i < INSTANCES; i++)
		rw_region_leave(&self.peers[i]);
	ro_regions_clear();
	doing("waiting for initiators to leave");
	while (!rw_region_clear())
		usleep(1000);
	leak_check_closed(self.id);
}

static enum order live(uint32_t id)
{
	enum order order;

	self = (struct self){ .id = id, .instance = instance_of(id) };
	random_seed(mix(state->seed, id));
	self.instance->pid = getpid();
	leak_baseline();
	doing("open");
	open_endpoint();
	active_start();
	stray_start();
	tagged_start();
	group_start();
	peers_start();
	while (!(order = LOAD(self.instance->order)))
		step();
	return order;
}

void rank_main(int slot)
{
	for (;;) {
		enum order order = live(LOAD(state->current[slot]));

		if (order == ORDER_EXIT || order == ORDER_EXEC)
			send_before_exit();
		if (order == ORDER_EXIT)
			_exit(0);
		if (order == ORDER_EXEC)
			SYS(execlp("sleep", "sleep", "infinity", NULL));
		if (order == ORDER_AUDIT)
			audit();
		close_endpoint(order == ORDER_AUDIT);
		if (order != ORDER_REOPEN)
			_exit(0);
		STORE(self.instance->gone, true);
		while (LOAD(state->current[slot]) == self.id)
			usleep(1000);
	}
}
