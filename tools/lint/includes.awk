# SPDX-License-Identifier: BSD-2-Clause
# Holds a C file's includes to the order in layers.awk. Run from the top of the tree.

function complain(why)
{
	printf "%s:%d: %s\n", FILENAME, FNR, why
	failed = 1
}

BEGIN {
	public_users = "^(tools|lib/(mpi|provider|xpmem))/"
	# They may also compile in these files of the library, which keep no state.
	leaves = "^(config/units|job/launcher|shm/name_label|util/spin|util/stdfd|util/util|util/list)[.]h$"
	uapi_users = "^(kmod|uapi|lib/mem|selftests/(manual|module|unit))/|" \
		     "^tools/(examples/(ioctl|uring)|bench/module-costs)[.]c$"
}

FNR == 1 {
	split(FILENAME, path, "/")
	layer = path[1] == "lib" ? layer_of(FILENAME) : ""
	if (layer != "" && !(layer in rank) && FILENAME !~ public_users)
		complain("lib/" layer " has no place in the layer order of tools/lint/layers.awk")
}

/^[ \t]*#[ \t]*include/ && match($0, /["<][^">]*/) {
	header = substr($0, RSTART + 1, RLENGTH - 1)
	folder = layer_of(header)
	if (header ~ /(^|\/)\.\.\// && path[1] != "kmod")
		complain("includes by a relative path, which gets round the include rules")
	else if (header == "linux/memtug.h" && FILENAME !~ uapi_users)
		complain("uses the module's interface directly; that is lib/mem's job")
	# The profiling layer asks whether the components fit, so as to stand aside for them.
	else if (header ~ /^mpi\/[a-z]+\// && header != "mpi/ompi/build.h" &&
		 FILENAME !~ "^(lib/" folder "|selftests)/")
		complain("only lib/" folder " may include its own headers")
	else if (header ~ /^(ompi|opal|orte)[\/_]/ && FILENAME !~ /^lib\/mpi\/ompi\//)
		complain("uses Open MPI's internal headers; that is lib/mpi/ompi's job")
	else if (layer in rank && folder in rank && rank[folder] > rank[layer])
		complain("layer " layer " includes the higher layer " folder)
	else if (FILENAME ~ public_users && folder in rank && rank[folder] > rank["include"] &&
		 header !~ leaves)
		complain("may use the library's public headers only")
}

END {
	exit failed
}
