/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Trying a path between two real processes, for memtug info and memtug doctor.
 *
 * The command starts two workers and sends them requests through pipes, so a worker may be in
 * another container. It moves no data itself. A worker that is killed, or hangs, is a result like
 * any other, and the next trial starts a new one.
 */
#ifndef PROBE_H
#define PROBE_H

#include <sys/types.h>

#include "facts.h"
#include "bench/buffers.h"

#define PATHS (MEMTUG_PATH_COPY + 1)
#define REASON_MAX 512
#define PATHS_TEXT_MAX 64
#define PROBE_SIZE 65536

/* How long a worker waits for the other. The command waits twice as long for a worker. */
#define PROBE_TIMEOUT_MS 30000

/* The steps of a trial. The origin connects and transfers; the owner registers and checks. */
enum step {
	STEP_START,
	STEP_OPEN,
	STEP_CONNECT,
	STEP_REGISTER,
	STEP_TRANSFER,
	STEP_CHECK,
};

/* What a worker says of a step. Strings are empty where they do not apply. */
struct outcome {
	int32_t error;
	int32_t path; /* that the transfer took */
	int64_t pinned; /* by the registration; negative if unknown */
	uint64_t directory[2]; /* the device and inode of socket_dir, or zeroes */
	char paths[PATHS_TEXT_MAX]; /* the setting */
	char text[REASON_MAX]; /* of @error */
	char obstacle[PATHS][REASON_MAX]; /* to each better path */
};

/* A request, and with @outcome filled in, its reply. */
struct probe_msg {
	uint64_t magic; /* PROBE_MAGIC */
	uint32_t step;
	uint32_t memory;
	uint16_t access;
	uint16_t background;
	uint32_t warns; /* it prints what the library has to say about the settings */
	uint64_t size;
	char settings[2][32];
	char blob[MEMTUG_ADDRESS_MAX + MEMTUG_KEY_MAX];
	struct facts facts;
	struct outcome outcome;
};

/* Change the first number with the meaning of a message. */
#define PROBE_MAGIC (UINT64_C(0x6d74670100000000) + sizeof(struct probe_msg))

struct worker {
	char **command; /* that runs memtug somewhere else, or null to fork */
	pid_t pid; /* 0 unless it is running */
	int requests;
	int replies;
	struct facts facts;
	uint64_t directory[2];
	char paths[PATHS_TEXT_MAX]; /* its own setting */
};

struct trial {
	const char *path; /* to force, or null for the paths setting */
	const char *setting; /* one more, or null */
	enum memory memory;
	uint64_t size; /* of the region; with 0 the two only connect */
	unsigned int access; /* get, put, both or neither */
	unsigned int origin; /* which worker; the other is the owner */
	bool background;
	bool warns;

	enum step step; /* the last that was tried */
	unsigned int side; /* and by which worker */
	int signal; /* that killed it */
	struct outcome outcome;
};

/* Returns @trial's error. The workers start zeroed, but for a command. Release with probe_end(). */
int probe_try(struct worker workers[PAIR], struct trial *trial);
void probe_end(struct worker workers[PAIR]);

/* Be a worker, on standard input and output. */
enum status probe_serve(void);

/* These return 0, -EPIPE at the end of the stream, -EPROTO for what is no message, or -ETIMEDOUT. */
int probe_msg_send(int fd, const struct probe_msg *msg);
int probe_msg_receive(int fd, struct probe_msg *msg, int timeout_ms);

#endif
