# SPDX-License-Identifier: BSD-2-Clause
# Holds the library's objects to the order in layers.awk, given the output of "nm -A -P -g" on them.
# The includes alone would miss a call upwards through a declaration that lies in a lower header.

{
	sub(/:$/, "", $1)
	if ($3 == "U")
		uses[$1, $2]
	else
		definer[$2] = $1
}

END {
	for (use in uses) {
		split(use, pair, SUBSEP)
		if (!(pair[2] in definer))
			continue
		checked++
		if (rank[layer_of(definer[pair[2]])] > rank[layer_of(pair[1])]) {
			print pair[1] " uses " pair[2] ", from the higher layer " layer_of(definer[pair[2]])
			failed = 1
		}
	}
	if (!checked)
		print "no object uses another, so the list of symbols is wrong"
	exit failed || !checked
}
