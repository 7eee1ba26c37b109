# SPDX-License-Identifier: BSD-2-Clause
# Turns parts of the manual into one page. It takes the first file's introduction, and from every
# file the sections whose headings match "sections". It knows the Markdown that the manual uses:
# headings, paragraphs, flat lists, code, links and tables, whose rows become tagged paragraphs.

function inline(text,    done, span)
{
	while (match(text, /\[[^]]*\]\([^)]*\)/)) {
		span = substr(text, RSTART + 1, RLENGTH)
		text = substr(text, 1, RSTART - 1) substr(span, 1, index(span, "](") - 1) \
			substr(text, RSTART + RLENGTH)
	}
	while (match(text, /`[^`]*`|\*\*[^*]*\*\*/)) {
		span = substr(text, RSTART, RLENGTH)
		done = done prose(substr(text, 1, RSTART - 1))
		text = substr(text, RSTART + RLENGTH)
		gsub(span ~ /^`/ ? "`" : "[*][*]", "", span)
		done = done bold(span)
	}
	return done prose(text)
}

# Lines are held until their block ends, since a span may run across them.
function flush()
{
	if (block == "code" || block == "fence") {
		example(held)
	} else if (block == "bullet") {
		bullet(inline(held))
	} else if (block == "text") {
		paragraph()
		put(inline(held))
	}
	block = held = ""
}

function hold(kind, text)
{
	if (block != kind)
		flush()
	block = kind
	held = held text
}

function cells(row, into,    count, i)
{
	count = split(replace(row, "\\|", SUBSEP), into, "|") - 2
	for (i = 1; i <= count; i++)
		into[i] = inline(replace(trim(into[i + 1]), SUBSEP, "|"))
	return count
}

function table_head(row,    count)
{
	flush()
	block = "table"
	count = cells(row, heads)
	paragraph()
	put("\\fI" heads[1] (count == 2 ? " / " heads[2] : "") "\\fR")
}

function table_row(row,    cell, count, i)
{
	count = cells(row, cell)
	if (count == 2)
		return item(cell[1], cell[2])
	request(".TP")
	put(cell[1])
	for (i = 2; i <= count; i++) {
		if (i > 2)
			request(".br")
		put("\\fI" heads[i] ":\\fR " (cell[i] == "" ? "(none)" : cell[i]))
	}
}

FNR == 1 {
	flush()
	wanted = NR == 1
	if (wanted) {
		begin_page(name, section, summary)
		request(".SH DESCRIPTION")
	}
	next
}

block != "fence" && /^## / {
	flush()
	wanted = substr($0, 4) ~ sections
	if (wanted)
		request(".SH " toupper(replace(substr($0, 4), "`", "")))
	next
}

!wanted { next }
/^```/ { if (block == "fence") flush(); else hold("fence", ""); next }
block == "fence" { hold("fence", $0 "\n"); next }
/^$/ || /^<!--.*-->$/ { flush(); next }
/^###+ / { flush(); sub(/^#+ /, ""); request(".SS " inline($0)); next }
/^\|[-:| ]+$/ { next }
/^\|/ { if (block == "table") table_row($0); else table_head($0); next }
/^    / && (block == "" || block == "code") { hold("code", substr($0, 5) "\n"); next }
/^(-|[0-9]+\.) / { flush(); hold("bullet", substr($0, index($0, " ") + 1)); next }
{ hold(block == "bullet" ? block : "text", (held == "" ? "" : " ") trim($0)) }

END {
	if (failed)
		exit 1
	flush()
	end_page(related)
}
