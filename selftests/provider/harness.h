/* SPDX-License-Identifier: GPL-2.0 */
/* What every test of the provider includes: the kernel's harness, and a fixture of two endpoints. */
#ifndef SELFTESTS_PROVIDER_HARNESS_H
#define SELFTESTS_PROVIDER_HARNESS_H

#include "kselftest_harness.h"

#include "test_ep.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 300

#define PAIR_FIXTURE(name)               \
	FIXTURE(name)                    \
	{                                \
		struct test_ep a, b;     \
	};                               \
	FIXTURE_SETUP(name)              \
	{                                \
	}                                \
	FIXTURE_TEARDOWN(name)           \
	{                                \
		test_ep_close(&self->a); \
		test_ep_close(&self->b); \
	}

/* Each test opens them itself, after it has chosen their options. */
#define A (&self->a)
#define B (&self->b)

#endif
