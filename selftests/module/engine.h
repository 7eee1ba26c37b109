/* SPDX-License-Identifier: GPL-2.0 */
/* The node's DMA engines, and the mock driver of kmod/tests that stands in for them. */
#ifndef SELFTESTS_MODULE_ENGINE_H
#define SELFTESTS_MODULE_ENGINE_H

#include <stdbool.h>
#include <stddef.h>

#define MOCK_MODULE "/sys/module/memtug_dma_mock"
#define MOCK_PARAMETER(name) MOCK_MODULE "/parameters/" name
/* With a dot and a number, this names an engine. */
#define MOCK_DEVICE "/sys/bus/platform/devices/memtug_dma_mock"

/* A test that is not about hangs must not meet one because its guest was kept waiting. */
#define PATIENT_MS "600000"

/* How many names the module's dma_channels or dma_hung_channels has. */
int engine_count(const char *listing);

/* How many of the node's channels, or of one of the mock's engines, anybody holds. */
int engines_in_use(void);
int mock_in_use(int engine);

/*
 * Load the file that MEMTUG_TEST_DMA_MOCK names, with @parameters, until mock_unload(). Returns false
 * if the node is not ours, or has engines of its own, which the module might prefer.
 */
bool mock_load(const char *parameters);
void mock_unload(void);

/* Write one of the mock's files, as root. */
void mock_set(const char *path, const char *text);

/* Pause the mock's engines, or let them go on. */
void mock_hold(bool hold);

/* Whether they have descriptors outstanding. */
bool mock_has_work(void);

/* Whether the node has an engine, or can be given the mock. */
bool engine_provide(void);

/* What engines have moved for a descriptor, and at how many of its copies they have failed. */
size_t offloaded_bytes(int fd);
size_t offload_errors(int fd);

#endif
