// SPDX-License-Identifier: BSD-2-Clause
/* Putting the arguments of a collective into words. */
#include <stdio.h>

#include "coll/args.h"

static const char *const kind_names[] = {
	"barrier",   "broadcast",  "reduce",	 "allreduce",	"reduce-scatter", "gather",
	"allgather", "scatter",	   "all-to-all", "scan",	"exclusive scan", "reduce-scatterv",
	"gatherv",   "allgatherv", "scatterv",	 "all-to-allv",
};
static const char *const type_names[] = {
	"uint8", "int8",   "uint16", "int16",	 "uint32", "int32",	  "uint64",	 "int64",
	"float", "double", "half",   "bfloat16", "opaque", "float8_e4m3", "float8_e5m2",
};
static const char *const reduction_names[] = {
	"sum", "product", "min", "max", "and", "or", "xor", "a user's function", "average",
};
static const char *const purpose_names[] = {
	[PURPOSE_SPLIT] = "a split or a duplication",
	[PURPOSE_SEGMENT] = "the making of a segment",
	[PURPOSE_SHARE] = "the sharing of a segment",
};

#define NAME(names, index) ((index) < ARRAY_SIZE(names) ? (names)[index] : "nonsense")

void signature_describe(const struct signature *signature, char text[SIGNATURE_TEXT_MAX])
{
	unsigned int kind = signature->uneven ?: signature->kind;
	bool reduces = kind_in(signature->kind, KINDS_REDUCING);
	char count[24] = "", width[24] = "", root[24] = "";

	if (kind_in(kind_even(kind), KINDS_ROOTED))
		snprintf(root, sizeof(root), ", root %d", signature->root);
	if (signature->purpose == PURPOSE_SURVEY ||
	    (!signature->purpose && kind == MEMTUG_BARRIER)) {
		snprintf(text, SIGNATURE_TEXT_MAX, "%s%s", NAME(kind_names, kind), root);
		return;
	}
	if (signature->purpose) {
		snprintf(text, SIGNATURE_TEXT_MAX, "%s", NAME(purpose_names, signature->purpose));
		return;
	}
	if (!signature->uneven)
		snprintf(count, sizeof(count), "%ju ", (uintmax_t)signature->count);
	if (signature->type == MEMTUG_OPAQUE)
		snprintf(width, sizeof(width), "[%u]", signature->width);
	snprintf(text, SIGNATURE_TEXT_MAX, "%s(%s%s%s%s%s%s)", NAME(kind_names, kind), count,
		 NAME(type_names, signature->type), width, reduces ? ", " : "",
		 reduces ? NAME(reduction_names, signature->reduction) : "", root);
}

void describe_bad_reduction(unsigned int reduction, unsigned int type)
{
	if (reduction < ARRAY_SIZE(reduction_names))
		error_set(0, "%s does not apply to %s", reduction_names[reduction],
			  NAME(type_names, type));
	else
		error_set(0, "reduction %d is unknown", (int)reduction);
}
