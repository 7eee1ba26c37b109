// SPDX-License-Identifier: GPL-2.0
/* A rank's process: random steps until the supervisor ends it, and the answer to a roll call. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "leak.h"
#include "rank.h"

struct self self;

void tally(enum tally kind, uint64_t amount)
{
	__atomic_add_fetch(&board->tallies[self.id % SLOTS_MAX][kind], amount, __ATOMIC_RELAXED);
}

void doing(const char *what)
{
	strncpy(self.life->doing, what, sizeof(self.life->doing) - 1);
}

bool awaiting(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(self.life->awaiting, sizeof(self.life->awaiting), format, args);
	va_end(args);
	return false;
}

bool succeeded(int status, uint32_t id, const char *what)
{
	if (!status)
		return true;
	if (!is_doomed(id) ||
	    (status != -ECONNRESET && status != -ECONNREFUSED && status != -ESTALE))
		FAULT("unexplained error: %s, with %s life %u: %s; last error: %s", what,
		      is_doomed(id) ? "doomed" : "healthy", id, strerror(-status),
		      memtug_last_error());
	tally(TALLY_EXCUSED, 1);
	return false;
}

void expect_pattern(const char *what, uint32_t id, const void *data, uint64_t name, uint64_t offset,
		    uint64_t length)
{
	uint64_t good = pattern_compare(data, name, offset, length);

	if (good < length)
		FAULT("wrong byte: at %ju of %ju in a %s, with %s life %u", good, length, what,
		      is_doomed(id) ? "doomed" : "healthy", id);
	tally(TALLY_BYTES, length);
}

static void sleep_on_descriptor(int timeout_ms)
{
	struct pollfd watch = { .fd = MUST(memtug_endpoint_fd(self.endpoint)), .events = POLLIN };
	int err = memtug_endpoint_arm(self.endpoint);

	if (err != -EAGAIN && !MUST(err))
		poll(&watch, 1, timeout_ms);
	MUST(memtug_endpoint_progress(self.endpoint));
}

static void rest(struct contact *contact)
{
	int timeout_ms = 1 + dice(3), err = 0;

	switch (dice(5)) {
	case 0:
		err = memtug_endpoint_wait(self.endpoint, timeout_ms);
		break;
	case 1:
		sleep_on_descriptor(timeout_ms);
		break;
	case 2:
		desk_sleep(timeout_ms);
		break;
	case 3:
		err = memtug_peer_flush(contact->peer, timeout_ms);
		break;
	default: /* as if it computed */
		usleep(dice(3000));
		return;
	}
	if (err != -ETIMEDOUT)
		succeeded(err, contact->id, "wait");
	tally(TALLY_WAITS, 1);
}

static const struct action {
	const char *name;
	void (*run)(struct contact *contact);
	unsigned int weight;
	bool adds_load;
} actions[] = {
	{ "active send", active_send, 8, true },
	{ "tagged send", tagged_send, 8, true },
	{ "send that may be withdrawn", tagged_offer, 4, true },
	{ "receive", tagged_receive, 20, false },
	{ "receive from any", tagged_receive_any, 16, false },
	{ "probe", tagged_probe, 8, false },
	{ "get", shelf_read, 8, true },
	{ "restocking", shelf_restock, 1, false },
	{ "visit", desk_visit, 12, false },
	{ "tending the desk", desk_tend, 4, false },
	{ "group step", group_step, 12, false },
	{ "rest", rest, 2, false },
};

static const struct action *pick_action(void)
{
	const struct action *action = actions;
	unsigned int throw = 0;

	for (size_t i = 0; i < COUNT_OF(actions); i++)
		throw += actions[i].weight;
	for (throw = dice(throw); throw >= action->weight; action++)
		throw -= action->weight;
	return action;
}

/* Each pair falls silent now and then, for long enough to lose its fast box. */
static bool is_muted(const struct contact *contact)
{
	return mix(mix(self.id, contact->id), now_ms() / 400) % 5 == 0;
}

/* A rank answers once all that it began before the call is over, and it has buried the dead. */
static void answer_roll_call(void)
{
	uint64_t call = LOAD(board->roll_call);
	const struct task *task;

	if (call != self.roll_call) {
		self.roll_call = call;
		contacts_hear_roll_call();
	}
	if (self.life->answered == call)
		return;
	task = task_older_than(call);
	if (task)
		awaiting("the end of a %s with life %u", task->what, task->other);
	else if (contacts_are_settled() && group_is_settled())
		STORE(self.life->answered, call);
}

static void catch_up(void)
{
	doing("progress");
	MUST(memtug_endpoint_progress(self.endpoint));
	tasks_poll();
	contacts_tend();
}

static void step(void)
{
	const struct action *action = pick_action();
	struct contact *contact;

	catch_up();
	contact = contact_pick();
	doing(action->name);
	if (!action->adds_load || !(tasks_are_many() || is_muted(contact)))
		action->run(contact);
	answer_roll_call();
	INCREMENT(self.life->steps);
}

/* Gives back all but the endpoint. What that still holds, closing it would hide. */
static void audit(void)
{
	struct contact *own = contact_of(self.id);

	group_leave();
	contacts_hear_roll_call();
	while (task_older_than(UINT64_MAX) || !contacts_are_settled() || !desk_clear()) {
		catch_up();
		contacts_hear_roll_call();
		tagged_receive(own);
		tagged_receive_any(own);
		tagged_probe(own);
		if (own->visit)
			desk_visit(own);
	}
	while (!tasks_cancel_all())
		catch_up();
	shelves_clear();
	leak_check_open(self.endpoint, self.id);
}

/* With whatever is under way. */
static void close_endpoint(void)
{
	doing("close");
	MUST(memtug_endpoint_close(self.endpoint));
	self.endpoint = NULL;
	tasks_discard();
	for (int i = 0; i < LIVES; i++)
		desk_leave(&self.contacts[i]);
	shelves_clear();
	doing("waiting for visitors to leave");
	while (!desk_clear())
		usleep(1000);
	leak_check_closed(self.id);
}

static enum order live(uint32_t id)
{
	enum order order;

	self = (struct self){ .id = id, .life = life_of(id) };
	dice_seed(mix(board->seed, id));
	self.life->pid = getpid();
	leak_baseline();
	doing("open");
	open_endpoint();
	active_start();
	tagged_start();
	group_start();
	contacts_start();
	while (!(order = LOAD(self.life->order)))
		step();
	return order;
}

void rank_main(int slot)
{
	for (;;) {
		enum order order = live(LOAD(board->current[slot]));

		if (order == ORDER_EXIT)
			_exit(0);
		if (order == ORDER_EXEC)
			SYS(execlp("sleep", "sleep", "infinity", NULL));
		if (order == ORDER_AUDIT)
			audit();
		close_endpoint();
		if (order != ORDER_REOPEN)
			_exit(0);
		STORE(self.life->gone, true);
		while (LOAD(board->current[slot]) == self.id)
			usleep(1000);
	}
}
