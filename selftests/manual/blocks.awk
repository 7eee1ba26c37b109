# SPDX-License-Identifier: GPL-2.0
# Takes the C blocks out of Markdown files, into "folder". One with a main() becomes programN.c.
# Each of the others becomes a function in fragments.c, after any functions that it defines.

function place()
{
	return "#line " FNR + 1 " \"" FILENAME "\"\n"
}

/^```c$/ { inside = 1; whole = statements = place(); functions = ""; next }
!inside { next }

/^```$/ {
	inside = 0
	if (whole ~ /\nint main\(/)
		printf "%s", whole >(folder "/program" ++count ".c")
	else
		printf "%sint fragment%d(void)\n{\n%sreturn 0;\n}\n", functions, ++count,
			statements >(folder "/fragments.c")
	next
}

{ whole = whole $0 "\n" }
/^static .*\)$/ { defining = 1 }
defining { functions = functions $0 "\n"; statements = statements "\n"; defining = $0 != "}"; next }
{ statements = statements $0 "\n" }
