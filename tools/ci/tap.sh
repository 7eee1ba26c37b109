# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Writes the logs that count.awk reads: each program's TAP between "#> NAME" and "#< STATUS".

# shellcheck source=tools/vm/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../vm/common.sh"

build=$(realpath -m "${MEMTUG_BUILD:-$top/build}")
export MEMTUG_BUILD=$build MEMTUG_TEST_SOURCE=$top
cd "$top"

# attempt COMMAND...: run it and set $status. After "COMMAND ||" a function would ignore errexit.
attempt()
{
	set +e
	(set -e && "$@") 2>&1 </dev/null
	status=$?
	set -e
}

# program NAME COMMAND...: a command that prints TAP.
program()
{
	local start=$SECONDS

	echo "#> $1"
	attempt "${@:2}"
	printf '\n# %d s\n#< %d\n' $((SECONDS - start)) "$status"
}

# one_test NAME COMMAND...: TAP for a command that only has a status; 4 is a skip.
one_test()
{
	local output

	output=$(mktemp)
	echo 1..1
	attempt "${@:2}" >"$output"
	awk '{ print "# " $0 }' "$output"
	case $status in
	0) echo "ok 1 $1" ;;
	4) echo "ok 1 $1 # SKIP $(tail -n 1 "$output")" ;;
	*) echo "not ok 1 $1 # status $status" ;;
	esac
	rm "$output"
}

# step NAME COMMAND...: a command that counts as one test.
step()
{
	program "$1" one_test "$@"
}

# A backstop: the harness limits each test, but not a script or an example.
limited()
{
	timeout --foreground -k 10 900 "$@"
}

# suite BUILD NAME [PROGRAM...]: every test program of selftests/NAME but those; there must be one.
suite()
{
	local test tests

	tests=$(sed -n "s/^$2://p" "$1/selftests/kselftest-list.txt")
	[[ $tests ]] || step "$2/has_tests" false
	for test in $tests; do
		[[ " ${*:3} " == *" $test "* ]] || program "$2/$test" limited "$1/selftests/$2/$test"
	done
}

# examples BUILD [NAME...]: run every example but those named.
examples()
{
	local source name

	for source in tools/examples/*.c; do
		name=$(basename "$source" .c)
		[[ " ${*:2} " == *" $name "* ]] || step "examples/$name" limited "$1/examples/$name"
	done
}
