# SPDX-License-Identifier: BSD-2-Clause
# The order of the library's folders, for includes.awk and symbols.awk.

# The folder that a path below lib/ lies in.
function layer_of(name)
{
	sub(/^(.*\/)?lib\//, "", name)
	sub(/\/?[^\/]*$/, "", name)
	return name ~ /^(include|memtug)/ ? "include" : name
}

BEGIN {
	# Lowest first: a layer may use itself and those before it.
	count = split("include util config shm pubsub mem net net/ofi link core rndv msg rma api job coll group", names)
	for (i = 1; i <= count; i++)
		rank[names[i]] = i
}
