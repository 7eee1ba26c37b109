/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of memtug doctor share. */
#ifndef DOCTOR_H
#define DOCTOR_H

#include "probe/probe.h"

enum health {
	HEALTH_OK,
	HEALTH_WARNING, /* programs work, but more slowly or only up to some size */
	HEALTH_FAILED,
	HEALTH_SKIPPED,
};

struct finding {
	const char *name;
	enum health health;
	char detail[2 * REASON_MAX]; /* what was tried, or what the library said */
	const char *cause; /* a word for programs to go by, or null */
	char explanation[REASON_MAX];
	char cure[REASON_MAX];
};

/* A trial that went wrong. */
struct failure {
	struct worker *workers;
	const struct trial *trial;
	unsigned int uses; /* enum use: what the trial needed */
};

/* Each of these gives @finding a cause, an explanation and a cure. */
void diagnose(const struct failure *failure, struct finding *finding);
void diagnose_pinning(const struct facts *facts, uint64_t size, struct finding *finding);
void diagnose_descriptors(const struct facts *facts, uint64_t wanted, struct finding *finding);
void diagnose_hung_dma(const char *channels, struct finding *finding);

/* This one only if a filter denies a call that is wanted for @uses. Returns whether so. */
bool diagnose_calls(const struct worker workers[PAIR], unsigned int uses, struct finding *finding);

void print_findings(const struct finding *findings, size_t count);
void print_findings_json(const struct finding *findings, size_t count);

#endif
