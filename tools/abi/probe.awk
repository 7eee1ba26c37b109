# SPDX-License-Identifier: BSD-2-Clause
# Reads C source, and prints statements that have the compiler state the layout of its structs and
# the values of its enums in the assembly.
# A struct can grow if its first member is "size". Members named "reserved" are left out.

function state(text, first, second)
{
	printf "__asm__(\"\\n@@ %s\" : : \"n\"((long long)(%s)), \"n\"((long long)(%s)));\n",
		text, first, second
}

function member(    name, type)
{
	match($0, /[a-z_0-9]+(\[[^]]*\])?;$/)
	name = substr($0, RSTART)
	type = substr($0, 1, RSTART - 1)
	sub(/[[;].*/, "", name)
	gsub(/^\t+| $/, "", type)
	if (!members++)
		state("struct " tag " %0" (name == "size" ? " or more" : ""),
		      "sizeof(struct " tag ")", 0)
	if (name != "reserved")
		state("member " tag "." name " at %0 size %1 " type,
		      "__builtin_offsetof(struct " tag ", " name ")",
		      /\[\];$/ ? 0 : "sizeof(((struct " tag " *)0)->" name ")")
}

/^(struct|enum) [a-z_0-9]+ \{$/ { kind = $1; tag = $2; members = 0; next }
/^}/ { kind = "" }
{ sub(/ *\/\*.*/, "") }
kind == "struct" && /[]a-z_0-9];$/ { member() }
kind == "enum" && /^\t[A-Z].*,$/ { sub(/,$/, "", $1); state("constant " $1 " %0", $1, 0) }
