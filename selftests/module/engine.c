// SPDX-License-Identifier: GPL-2.0
/* Finding DMA engines through sysfs, and loading the mock. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine.h"
#include "env.h"
#include "node.h"
#include "user.h"

int engine_count(const char *listing)
{
	char *names = file_read("/sys/class/misc/memtug/%s", listing);
	int count = 0;

	if (!names)
		die("cannot read %s", listing);
	for (char *name = strtok(names, "\n "); name; name = strtok(NULL, "\n "))
		count++;
	free(names);
	return count;
}

static int sum_of_files(const char *pattern)
{
	glob_t files;
	int sum = 0;

	if (glob(pattern, 0, NULL, &files))
		return 0;
	for (size_t i = 0; i < files.gl_pathc; i++)
		sum += (int)file_number(NULL, "%s", files.gl_pathv[i]);
	globfree(&files);
	return sum;
}

int engines_in_use(void)
{
	return sum_of_files("/sys/class/dma/*/in_use");
}

int mock_in_use(int engine)
{
	char pattern[128];

	snprintf(pattern, sizeof(pattern), MOCK_DEVICE ".%d/dma/*/in_use", engine);
	return sum_of_files(pattern);
}

static bool be_patient(void)
{
	return !node_is_ours() || !node_set_text(PARAMETER("dma_timeout_ms"), PATIENT_MS);
}

bool mock_load(const char *parameters)
{
	const char *path = getenv("MEMTUG_TEST_DMA_MOCK");

	if (!path || !node_is_ours())
		return false;
	mock_unload();
	if (engine_count("dma_channels"))
		return false;
	as_root() {
		int fd = open(path, O_RDONLY | O_CLOEXEC);

		if (fd < 0 || syscall(SYS_finit_module, fd, parameters, 0))
			die("cannot load %s", path);
		close(fd);
	}
	return be_patient();
}

/* Unbinding takes the channels from the module at once, which would keep the driver loaded. */
void mock_unload(void)
{
	char path[128];

	if (access(MOCK_MODULE, F_OK) || !node_is_ours())
		return;
	as_root() {
		file_write(MOCK_PARAMETER("hold"), "0");
		file_write(MOCK_PARAMETER("linger"), "0");
		for (int engine = 0; engine < file_number(NULL, MOCK_PARAMETER("engines"));
		     engine++) {
			snprintf(path, sizeof(path), MOCK_DEVICE ".%d/driver/unbind", engine);
			file_write(path, "memtug_dma_mock.%d", engine);
		}
		if (syscall(SYS_delete_module, "memtug_dma_mock", O_NONBLOCK))
			die("cannot unload the mock DMA engine");
	}
}

void mock_set(const char *path, const char *text)
{
	as_root()
		if (file_write(path, "%s", text))
			die("cannot write %s", path);
}

void mock_hold(bool hold)
{
	mock_set(MOCK_PARAMETER("hold"), hold ? "1" : "0");
}

bool mock_has_work(void)
{
	return file_number(NULL, MOCK_PARAMETER("queued")) > 0;
}

bool engine_provide(void)
{
	return engine_count("dma_channels") ? be_patient() : mock_load("");
}

size_t offloaded_bytes(int fd)
{
	return file_number("memtug-offloaded-bytes", "/proc/self/fdinfo/%d", fd);
}

size_t offload_errors(int fd)
{
	return file_number("memtug-offload-errors", "/proc/self/fdinfo/%d", fd);
}
