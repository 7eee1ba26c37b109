// SPDX-License-Identifier: BSD-2-Clause
/* Letter case, white space, quotes and comments. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "config/text.h"
#include "util/util.h"

/* These come with text pasted from a web page or a document, or with files joined by cat. */
#define NO_BREAK_SPACE "\u00a0"
#define NARROW_NO_BREAK_SPACE "\u202f"
#define ZERO_WIDTH_SPACE "\u200b"
#define BYTE_ORDER_MARK "\ufeff"

static const char *const spaces[] = {
	" ",
	"\t",
	"\r",
	"\n",
	NO_BREAK_SPACE,
	NARROW_NO_BREAK_SPACE,
	ZERO_WIDTH_SPACE,
	BYTE_ORDER_MARK,
};

static const struct quotes {
	const char *open;
	const char *close;
} quotes[] = { { "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" } };

static int fold(char c)
{
	if (c >= 'A' && c <= 'Z')
		return c - 'A' + 'a';
	return c == '-' ? '_' : c;
}

const char *text_after(const char *text, const char *word)
{
	for (; *word; text++, word++)
		if (fold(*text) != fold(*word))
			return NULL;
	return text;
}

bool text_is(const char *text, const char *word)
{
	const char *rest = text_after(text, word);

	return rest && !*rest;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static size_t space_length(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
		if (starts_with(text, spaces[i]))
			return strlen(spaces[i]);
	return 0;
}

size_t text_blanks(const char *text)
{
	size_t length = 0;

	while (space_length(text + length))
		length += space_length(text + length);
	return length;
}

/* Whether only white space is left, or with @comments a comment that white space sets off. */
static bool at_end(const char *text, bool comments)
{
	size_t blanks = text_blanks(text);
	char next = text[blanks];

	return !next || (comments && blanks && (next == '#' || next == ';'));
}

static char *trim(char *text, bool comments)
{
	char *end = text;

	while (!at_end(end, comments))
		end += max_u64(text_blanks(end), 1);
	*end = '\0';
	return text + text_blanks(text);
}

char *text_trim(char *text)
{
	return trim(text, false);
}

/* The quote that closes a value is the first with nothing after it, so none needs an escape. */
static char *unquote(char *text, const char *close, bool comments)
{
	for (char *end = strstr(text, close); end; end = strstr(end + 1, close)) {
		if (at_end(end + strlen(close), comments)) {
			*end = '\0';
			return text;
		}
	}
	return NULL;
}

static const struct quotes *opening_quote(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
		if (starts_with(text, quotes[i].open))
			return &quotes[i];
	return NULL;
}

char *text_value(char *text, bool comments)
{
	char *start = text + text_blanks(text);
	const struct quotes *pair = opening_quote(start);

	if (pair)
		return unquote(start + strlen(pair->open), pair->close, comments);
	return trim(text, comments);
}

void text_print_value(const char *value, FILE *out)
{
	bool plain = !opening_quote(value) && !strpbrk(value, "#;");
	const char *quote = strchr(value, '"') ? "'" : "\"";

	for (const char *at = value; *at; at++)
		if (space_length(at))
			plain = false;
	if (plain)
		quote = "";
	fprintf(out, "%s%s%s", quote, value, quote);
}

const char *text_excerpt(const char *text, struct excerpt *excerpt)
{
	size_t room = sizeof(excerpt->text), used = 0;

	for (; *text && used + sizeof("\\xff...") <= room; text++) {
		unsigned char c = *text;

		if (c >= ' ' && c <= '~')
			excerpt->text[used++] = *text;
		else
			used += snprintf(excerpt->text + used, room - used, "\\x%02x", c);
	}
	snprintf(excerpt->text + used, room - used, "%s", *text ? "..." : "");
	return excerpt->text;
}

int text_stream_close(FILE *stream, char **text)
{
	bool lost = ferror(stream);

	if (!fclose(stream) && !lost && *text)
		return 0;
	free(*text);
	*text = NULL;
	return -ENOMEM;
}
