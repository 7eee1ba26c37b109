/* SPDX-License-Identifier: BSD-2-Clause */
/* Settings and logging. Include <memtug.h>, not this file. */
#ifndef MEMTUG_SETTINGS_H
#define MEMTUG_SETTINGS_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * enum memtug_log_level - How much a log message matters.
 * @MEMTUG_LOG_ERROR: A peer or an operation failed.
 * @MEMTUG_LOG_WARNING: Probably a mistake, such as an unknown setting.
 * @MEMTUG_LOG_INFO: A decision, such as giving up a path.
 * @MEMTUG_LOG_DEBUG: A routine event, such as a connection.
 */
enum memtug_log_level {
	MEMTUG_LOG_ERROR = 1,
	MEMTUG_LOG_WARNING,
	MEMTUG_LOG_INFO,
	MEMTUG_LOG_DEBUG,
};

/**
 * typedef memtug_log_fn - Takes a log message. It must not call the library.
 * @level: At most the log_level setting.
 * @text: One line with no newline, valid during the call.
 * @arg: &memtug_options.log_arg.
 */
typedef void (*memtug_log_fn)(enum memtug_log_level level, const char *text, void *arg);

/*
 * Any thread may use the endpoint and what is made from it, at any time, under one lock. Handlers and
 * callbacks run one at a time, with the lock released, in whichever thread makes progress. A handle
 * must still not be released while another thread uses it.
 */
#define MEMTUG_ENDPOINT_SHARED (1u << 0)

/*
 * The endpoint is shared, and has a thread that makes progress whenever the program has made none
 * for a millisecond. That thread blocks every signal, and runs handlers and callbacks.
 */
#define MEMTUG_ENDPOINT_PROGRESS_THREAD (1u << 1)

/* The endpoint is shared, and no thread is cancelled within a call. That makes its lock cheaper. */
#define MEMTUG_ENDPOINT_NO_CANCEL (1u << 2)

/**
 * struct memtug_options - How to open an endpoint.
 * @size: sizeof(struct memtug_options).
 * @flags: MEMTUG_ENDPOINT_* bits.
 * @settings: Strings of the form "name=value", ending with a null pointer.
 * @settings_file: The file to read. By default the one that MEMTUG_SETTINGS_FILE names, or else
 *                 /etc/memtug.conf if it exists. "" reads none.
 * @log: Takes the endpoint's log messages. By default they are dropped.
 * @log_arg: Passed to @log.
 *
 * A setting comes from the first of these that has it: @settings, the variable MEMTUG_NAME, the
 * file, its default. A bad value is an error. An unknown name is a logged warning.
 *
 * With no @log, an unknown variable or a unit that does not suit its setting is reported on standard
 * error, once in a process, unless the log_level setting is below warning.
 */
struct memtug_options {
	uint32_t size;
	uint32_t flags;
	const char *const *settings;
	const char *settings_file;
	memtug_log_fn log;
	void *log_arg;
};

/**
 * struct memtug_setting_info - One row of the table of settings.
 * @size: sizeof(struct memtug_setting_info).
 * @reserved: Zero.
 * @name: In lower case.
 * @help: What it does.
 * @value: The value in force, in a form that reads back.
 * @default_value: Its default, in the same form.
 * @range: The values it accepts, for a person to read.
 * @source: Where @value came from: "default", "file", "environment" or "options".
 */
struct memtug_setting_info {
	uint32_t size;
	uint32_t reserved;
	const char *name;
	const char *help;
	const char *value;
	const char *default_value;
	const char *range;
	const char *source;
};

/**
 * memtug_endpoint_setting() - List the settings.
 * @endpoint: Whose values to report.
 * @index: From 0 up. The order may differ between releases.
 * @info: Filled in. Its strings last until the next such call on @endpoint, or its close.
 *
 * Return: 0, or -ENOENT past the last setting.
 */
MEMTUG_API int memtug_endpoint_setting(struct memtug_endpoint *endpoint, unsigned int index,
				       struct memtug_setting_info *info);

#ifdef __cplusplus
}
#endif

#endif
