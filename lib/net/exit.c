// SPDX-License-Identifier: BSD-2-Clause
/*
 * Delivering what was sent, when the process exits with endpoints open.
 *
 * The lock here comes before that of any net. A forked child starts a list of its own, and so
 * leaves its parent's nets alone.
 */
#include <inttypes.h>
#include <stdio.h>

#include "net/channel.h"
#include "net/exit.h"
#include "util/fork.h"

#define LOSS_FORMAT "peer %016" PRIx64 ": messages sent before the exit may not have arrived"

static pthread_mutex_t lock;
static struct list nets;
static atomic_uint owner = GENERATION_NONE; /* the process whose list it is */
static void (*_Atomic exit_hook)(void);

/* Locking it again fails, so exit() in a signal handler skips the net that it interrupted. */
void net_mutex_init(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
	pthread_mutex_init(mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

void net_exit_register(struct net *net)
{
	unsigned int generation = fork_generation();

	fork_lock();
	if (owner != generation) {
		net_mutex_init(&lock);
		list_init(&nets);
		owner = generation;
	}
	fork_unlock();
	list_init(&net->node);
	pthread_mutex_lock(&lock);
	list_append(&nets, &net->node);
	pthread_mutex_unlock(&lock);
}

void net_exit_unregister(struct net *net)
{
	pthread_mutex_lock(&lock);
	list_remove(&net->node);
	pthread_mutex_unlock(&lock);
}

/* No call is left to return an error from. */
static void report_loss(const struct channel *channel)
{
	const struct log *log = &channel->net->setup.config->log;

	log_print(log, MEMTUG_LOG_ERROR, LOSS_FORMAT, channel->contact.id);
	if (!log->fn && log->level >= MEMTUG_LOG_WARNING)
		fprintf(stderr, "memtug: warning: " LOSS_FORMAT "\n", channel->contact.id);
}

static void net_exit(struct net *net)
{
	net_disconnect_locked(net);
	list_for_each(node, &net->unacked)
		report_loss(container_of(node, struct channel, unacked));
	list_for_each(node, &net->channels)
		channel_end(channel_of(node), fail(-ECANCELED, "the process is exiting"));
	net->exited = true;
}

void net_exit_set_hook(void (*hook)(void))
{
	exit_hook = hook;
}

void net_exit_all(void)
{
	void (*hook)(void) = exit_hook;

	if (hook)
		hook();
	if (!generation_is_current(owner) || pthread_mutex_lock(&lock))
		return;
	list_for_each(node, &nets) {
		struct net *net = container_of(node, struct net, node);

		if (pthread_mutex_lock(&net->lock))
			continue;
		net_exit(net);
		pthread_mutex_unlock(&net->lock);
	}
	pthread_mutex_unlock(&lock);
}
