# SPDX-License-Identifier: BSD-2-Clause
# Reads the kernel-doc comments of headers into numbered entries, for pages.awk.
#
#   kind[]     "intro" (a file's opening comment), "DOC", "function", "struct", "enum", "typedef"
#              or "define"
#   title[]    its name; brief[] its first line; body[] the rest; header[] its file
#   member[e, i] and about[e, i], for i up to members[e]
#   declaration[] as the header has it

function new_entry(its_kind, its_title)
{
	kind[++entries] = its_kind
	title[entries] = its_title
	header[entries] = FILENAME
	entry_of[its_title] = entries
}

function read_title(line,    at, words)
{
	if (sub(/^DOC: /, "", line))
		return new_entry("DOC", line)
	at = index(line, " - ")
	if (!at)
		die("a kernel-doc comment starts with \"name - summary\"")
	if (split(substr(line, 1, at - 1), words, " ") == 2)
		new_entry(words[1], words[2])
	else
		new_entry("function", replace(words[1], "()", ""))
	brief[entries] = substr(line, at + 3)
}

function read_kernel_doc(text,    lines, count, i, n, at)
{
	count = split(text, lines, "\n")
	read_title(lines[1])
	for (i = 2; i < count && lines[i] != "" && kind[entries] != "DOC"; i++) {
		if (lines[i] ~ /^@[A-Za-z0-9_.]+:/) {
			at = index(lines[i], ":")
			member[entries, ++n] = substr(lines[i], 2, at - 2)
			about[entries, n] = trim(substr(lines[i], at + 1))
		} else if (n) {
			about[entries, n] = about[entries, n] " " trim(lines[i])
		} else {
			brief[entries] = brief[entries] " " trim(lines[i])
		}
	}
	members[entries] = n
	for (i++; i < count; i++)
		body[entries] = body[entries] lines[i] "\n"
	declaring = kind[entries] != "DOC"
}

function end_comment()
{
	if (opener == "/**") {
		read_kernel_doc(comment)
	} else if (header[entries] != FILENAME) {
		new_entry("intro", FILENAME)
		sub(/ ?Include <memtug.h>, not this file\./, "", comment)
		body[entries] = comment
	} else {
		remark = comment
	}
	opener = comment = ""
}

# A comment stands above a constant or after it.
function read_define(line,    at)
{
	if ((at = index(line, "/* "))) {
		remark = substr(line, at + 3, length(line) - at - 5)
		line = substr(line, 1, at - 1)
	}
	new_entry("define", $2)
	declaration[entries] = trim(substr(line, index(line, $2) + length($2)))
	body[entries] = remark
}

# Continuation lines are indented anew, since the prefix that they were aligned to is dropped.
function read_declaration(line)
{
	sub(/^MEMTUG_API /, "", line)
	if (kind[entries] == "function" || kind[entries] == "typedef") {
		declaration[entries] = trim(declaration[entries] " " trim(line))
		declaring = line !~ /;$/
	} else {
		declaration[entries] = declaration[entries] line "\n"
		declaring = line !~ /^}.*;$/
	}
}

FNR == 1 { next }
declaring { read_declaration($0); next }
opener != "" && $0 == " */" { end_comment(); next }
opener != "" { sub(/^ \* ?/, ""); comment = comment $0 "\n"; next }
$0 == "/*" || $0 == "/**" { opener = $0; next }
/^\/\* .* \*\/$/ { comment = substr($0, 4, length($0) - 6) "\n"; end_comment(); next }
/^#define [A-Z0-9_]+ / && $2 != "MEMTUG_API" { read_define($0) }
{ remark = "" }
