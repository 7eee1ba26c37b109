// SPDX-License-Identifier: BSD-2-Clause
/*
 * iceoryx 2, through its C binding and with its default options, for tools/bench/publish.c.
 *
 * Its daemon has fixed names in /tmp and /dev/shm. So the benchmark gives itself empty ones, in a
 * mount namespace, and neither meets nor disturbs any other daemon.
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>

#include "publish.h"

#define CONFIG "/tmp/roudi.toml"

struct channel {
	iox_pub_storage_t publisher_storage;
	iox_sub_storage_t subscriber_storage;
	iox_pub_t publisher;
	iox_sub_t subscriber;
	uint32_t size;
};

static pid_t daemon_pid;

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (!file || fputs(text, file) < 0 || fclose(file))
		err(1, "%s", path);
}

static void enter_namespaces(void)
{
	char users[32], groups[32];

	snprintf(users, sizeof(users), "0 %u 1", geteuid());
	snprintf(groups, sizeof(groups), "0 %u 1", getegid());
	if (!unshare(CLONE_NEWNS))
		return;
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS))
		err(1, "iox-roudi needs a mount namespace of its own");
	write_file("/proc/self/setgroups", "deny");
	write_file("/proc/self/uid_map", users);
	write_file("/proc/self/gid_map", groups);
}

static void daemon_start(void)
{
	char config[256];

	enter_namespaces();
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", "/tmp", "tmpfs", 0, NULL) ||
	    mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL))
		err(1, "mounting an empty /tmp and /dev/shm");
	snprintf(
		config, sizeof(config),
		"[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\nsize = %d\ncount = 1024\n"
		"[[segment.mempool]]\nsize = %d\ncount = 8\n",
		2 * SHORT_SAMPLE, LONG_SAMPLE);
	write_file(CONFIG, config);
	daemon_pid = fork();
	if (daemon_pid < 0)
		err(1, "fork");
	if (daemon_pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	execlp("iox-roudi", "iox-roudi", "--log-level", "error", "--config-file", CONFIG, NULL);
	err(1, "iox-roudi");
}

static void daemon_stop(void)
{
	kill(daemon_pid, SIGTERM);
	waitpid(daemon_pid, NULL, 0);
}

static void *channel_open(int side, uint32_t size)
{
	static const char *const sides[] = { "first", "second" };
	struct channel *channel = malloc(sizeof(*channel));
	const char *event = size == SHORT_SAMPLE ? "short" : "long";
	iox_sub_options_t subscriber_options;
	iox_pub_options_t publisher_options;

	if (!channel)
		err(1, "malloc");
	iox_set_loglevel(Iceoryx_LogLevel_Error);
	iox_runtime_init(sides[side]);
	iox_pub_options_init(&publisher_options);
	iox_sub_options_init(&subscriber_options);
	channel->size = size;
	channel->publisher = iox_pub_init(&channel->publisher_storage, "bench", sides[side], event,
					  &publisher_options);
	channel->subscriber = iox_sub_init(&channel->subscriber_storage, "bench", sides[!side],
					   event, &subscriber_options);
	while (!iox_pub_has_subscribers(channel->publisher))
		usleep(1000);
	return channel;
}

static void channel_send(void *arg, uint64_t word)
{
	const struct channel *channel = arg;
	void *chunk;

	if (iox_pub_loan_chunk(channel->publisher, &chunk, channel->size) !=
	    AllocationResult_SUCCESS)
		errx(1, "iceoryx has no chunk to lend");
	*(uint64_t *)chunk = word;
	iox_pub_publish_chunk(channel->publisher, chunk);
}

static uint64_t channel_receive(void *arg)
{
	const struct channel *channel = arg;
	const void *chunk;
	uint64_t word;

	while (iox_sub_take_chunk(channel->subscriber, &chunk) != ChunkReceiveResult_SUCCESS)
		;
	word = *(const uint64_t *)chunk;
	iox_sub_release_chunk(channel->subscriber, chunk);
	return word;
}

const struct contender iceoryx = {
	.name = "iceoryx",
	.start = daemon_start,
	.stop = daemon_stop,
	.open = channel_open,
	.send = channel_send,
	.receive = channel_receive,
};
