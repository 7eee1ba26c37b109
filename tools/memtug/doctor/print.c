// SPDX-License-Identifier: BSD-2-Clause
/* The report of memtug doctor, for people and for programs. */
#include <stdio.h>
#include <string.h>

#include "doctor.h"

#define WIDTH 100
#define MARGIN 25

static const char *const health_names[] = { "ok", "warning", "failed", "skipped" };

/* Goes on from column @margin, and breaks lines between words. */
static void print_wrapped(int margin, const char *text)
{
	int column = margin;

	while (*text) {
		int length = (int)strcspn(text, " ");

		if (column > margin && column + 1 + length > WIDTH)
			column = printf("\n%*s", margin, "") - 1;
		column += printf("%s%.*s", column > margin ? " " : "", length, text);
		text += length + strspn(text + length, " ");
	}
	putchar('\n');
}

static const struct finding *first_alike(const struct finding *first, const struct finding *finding)
{
	while (strcmp(first->explanation, finding->explanation) != 0)
		first++;
	return first;
}

void print_findings(const struct finding *findings, size_t count)
{
	for (const struct finding *finding = findings; finding < findings + count; finding++) {
		const struct finding *alike = first_alike(findings, finding);

		printf("%-16s%-9s", finding->name, health_names[finding->health]);
		print_wrapped(MARGIN, finding->detail);
		if (finding->cause && alike != finding) {
			printf("%*sCause: as for %s.\n", MARGIN, "", alike->name);
		} else if (finding->cause) {
			print_wrapped(printf("%*sCause: ", MARGIN, ""), finding->explanation);
			print_wrapped(printf("%*sCure:  ", MARGIN, ""), finding->cure);
		}
	}
}

void print_findings_json(const struct finding *findings, size_t count)
{
	json_string("{", "version", memtug_version());
	printf(",\"checks\":[");
	for (const struct finding *finding = findings; finding < findings + count; finding++) {
		json_string(finding == findings ? "{" : ",{", "name", finding->name);
		json_string(",", "result", health_names[finding->health]);
		json_string(",", "detail", finding->detail);
		json_string(",", "cause", finding->cause);
		json_string(",", "explanation", finding->cause ? finding->explanation : NULL);
		json_string(",", "cure", finding->cause ? finding->cure : NULL);
		putchar('}');
	}
	puts("]}");
}
