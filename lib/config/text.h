/* SPDX-License-Identifier: BSD-2-Clause */
/* Text as people type it. Nothing here depends on the application's locale. */
#ifndef CONFIG_TEXT_H
#define CONFIG_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

struct excerpt {
	char text[128];
};

/* What follows @word in @text, or null. Letter case is ignored, and '-' is taken for '_'. */
const char *text_after(const char *text, const char *word);

/* Whether @text is @word, by the same rules. */
bool text_is(const char *text, const char *word);

/* How many bytes of white space @text starts with. */
size_t text_blanks(const char *text);

/* Removes white space from both ends, in place. */
char *text_trim(char *text);

/*
 * Removes white space and one pair of quotes from around a value, in place, and with @comments a
 * comment after it. Null if a quote is left open.
 */
char *text_value(char *text, bool comments);

/* Writes @value so that text_value() gives it back. */
void text_print_value(const char *value, FILE *out);

/* The start of @text, fit for a one-line message, with odd bytes made visible. */
const char *text_excerpt(const char *text, struct excerpt *excerpt);

/* Closes a stream from open_memstream(). If anything was lost, frees the text and fails. */
int text_stream_close(FILE *stream, char **text);

#endif
