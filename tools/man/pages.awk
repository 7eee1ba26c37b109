# SPDX-License-Identifier: BSD-2-Clause
# Writes the pages for what headers.awk has read. With "section" 4 that is one page of everything.
# Otherwise each function and type has a page, which repeats the constants and the DOC blocks that
# it names, and the page "name" has the rest and an index.

function section_of(e)
{
	return kind[e] == "function" || section != 3 ? section : "3type"
}

# mentioned[] collects the pages for SEE ALSO, and the constants and DOC blocks to repeat.
function mention_constants(word,    e)
{
	if (!sub(/\*$/, "", word))
		return
	for (e = 1; e <= entries; e++)
		if (kind[e] == "define" && index(title[e], word) == 1)
			mentioned[e]
}

function token(word,    bare)
{
	if (sub(/^@/, "", word))
		return "\\fI" word "\\fR"
	sub(/^&/, "", word)
	bare = word
	gsub(/^(struct|enum) |\(\)$|\..*/, "", bare)
	if (bare in entry_of)
		mentioned[entry_of[bare]]
	mention_constants(word)
	return bold(word)
}

function inline(text,    done, word, e)
{
	for (e = 1; e <= entries; e++)
		if (kind[e] == "DOC" && index(text, "\"" title[e] "\""))
			mentioned[e]
	while (match(text, tokens)) {
		word = substr(text, RSTART, RLENGTH)
		done = done prose(substr(text, 1, RSTART - 1))
		text = substr(text, RSTART + RLENGTH)
		done = done token(word)
	}
	return done prose(text)
}

# Items start with "* " or "- ", and one of the form "* TAG - text" is a tagged paragraph.
function list_item(text,    at)
{
	at = index(text, " - ")
	if (text ~ /^\*/ && at)
		item(inline(substr(text, 3, at - 3)), inline(substr(text, at + 3)))
	else
		bullet(inline(substr(text, 3)))
}

# A reStructuredText table of two columns, from the rule at lines[i]. Returns the line after it.
function table(lines, i,    width, tag, text)
{
	for (width = index(lines[i++], " "); lines[i] !~ /^===/ && lines[i] != "";) {
		tag = trim(substr(lines[i], 1, width))
		for (text = substr(lines[i++], width + 1); lines[i] ~ /^ /; i++)
			text = text " " trim(lines[i])
		item(inline(tag), inline(text))
	}
	return i + 1
}

# Writes the block that starts at lines[i], and returns the line after it.
function flow_block(lines, i,    text)
{
	if (lines[i] ~ /^===/)
		return table(lines, i)
	if (lines[i] ~ /^\t/) {
		for (; lines[i] ~ /^\t/; i++)
			text = text "    " substr(lines[i], 2) "\n"
		example(text)
		return i
	}
	for (text = lines[i++]; lines[i] != "" && lines[i] !~ /^([*-] |Return:)/; i++)
		text = text " " trim(lines[i])
	sub(/::$/, ":", text)
	if (sub(/^Return: ?/, "", text))
		request(".SH RETURN VALUE")
	if (text ~ /^[*-] /) {
		list_item(text)
	} else if (text != "") {
		paragraph()
		put(inline(text))
	}
	return i
}

function flow(text,    lines, count, i)
{
	count = split(text, lines, "\n")
	for (i = 1; i <= count;)
		i = lines[i] == "" ? i + 1 : flow_block(lines, i)
}

# Breaks a prototype after its commas, to fit a terminal.
function prototype(text,    parts, count, i, line, done)
{
	count = split(text, parts, ", ")
	for (i = 1; i <= count; i++) {
		if (i > 1 && length(line parts[i]) > 68) {
			done = done line "\n"
			line = "       "
		}
		line = line (i > 1 ? " " : "") parts[i] (i < count ? "," : "")
	}
	return done line
}

function describe_members(e,    i)
{
	for (i = 1; i <= members[e]; i++)
		item(kind[e] == "enum" ? bold(member[e, i]) : "\\fI" member[e, i] "\\fR",
		     inline(about[e, i]))
}

function constant(e)
{
	item(bold(title[e]) " " code(declaration[e]), inline(trim(replace(body[e], "\n", " "))))
}

function topic(e)
{
	request(".SH " toupper(title[e]))
	flow(body[e])
}

# After its first paragraph, a file's opening comment has rules for all of its calls.
function repeat_rules(file,    text)
{
	text = body[entry_of[file]]
	if (!index(text, "\n\n"))
		return
	request(".SH NOTES")
	flow(substr(text, index(text, "\n\n") + 2))
}

function repeat_mentioned(    e, any)
{
	for (e = 1; e <= entries; e++)
		if (kind[e] == "DOC" && e in mentioned)
			topic(e)
	for (e = 1; e <= entries; e++) {
		if (kind[e] != "define" || !(e in mentioned))
			continue
		if (!any++)
			request(".SH CONSTANTS")
		constant(e)
	}
}

function has_page(e)
{
	return kind[e] ~ /^(function|struct|enum|typedef)$/
}

function entry_page(e,    other, pages)
{
	split("", mentioned)
	begin_page(title[e], section_of(e), prose(brief[e]))
	request(".SH SYNOPSIS")
	example("#include <" include ">\n\n" \
		(declaration[e] ~ /\n/ ? declaration[e] : prototype(declaration[e])))
	request(".SH DESCRIPTION")
	put(inline(brief[e]))
	describe_members(e)
	flow(body[e])
	if (kind[e] == "function")
		repeat_rules(header[e])
	repeat_mentioned()
	for (other = 1; other <= entries; other++)
		if (other != e && has_page(other) &&
		    (other in mentioned || kind[other] != "function" &&
		     declaration[e] ~ "[ (\t]" title[other] " "))
			pages = pages " " title[other] "(" section_of(other) ")"
	end_page(name "(" section ")" pages)
}

function in_full(e)
{
	request(".SS " kind[e] " " title[e])
	put(inline(toupper(substr(brief[e], 1, 1)) substr(brief[e], 2) "."))
	example(declaration[e])
	describe_members(e)
	flow(body[e])
}

function overview_entry(e)
{
	if (kind[e] == "intro") {
		match(title[e], /[^\/]*$/)
		request(".SH " (e == 1 ? "DESCRIPTION" : substr(title[e], RSTART)))
		flow(body[e])
	} else if (kind[e] == "DOC") {
		request(".SS " title[e])
		flow(body[e])
	} else if (kind[e] == "define") {
		if (section == 4 && kind[e - 1] != "define")
			request(".SS Constants")
		constant(e)
	} else if (section == 4) {
		in_full(e)
	} else {
		item(bold(title[e]) "(" section_of(e) ")", inline(brief[e]))
	}
}

function overview(    e)
{
	begin_page(name, section, summary)
	request(".SH SYNOPSIS")
	example("#include <" include ">")
	if (package != "")
		example("cc program.c $(pkg-config --cflags --libs " package ")")
	for (e = 1; e <= entries; e++)
		overview_entry(e)
	end_page(related)
}

END {
	if (failed)
		exit 1
	tokens = "@[a-z_0-9]+|&(struct |enum )?[a-z_0-9]+(\\.[a-z_]+)?|[a-z_0-9]+\\(\\)|" \
		"memtug_[a-z_]+_fn|(MEMTUG|XPMEM)_[A-Z0-9_]+\\*?|-E[A-Z0-9]+"
	overview()
	for (entry = 1; entry <= entries && section != 4; entry++)
		if (has_page(entry))
			entry_page(entry)
}
