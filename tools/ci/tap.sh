# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# Writes the logs that count.awk reads: each program's TAP between "#> NAME" and "#< STATUS".

# shellcheck source=tools/vm/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../vm/common.sh"
# shellcheck source=selftests/harness.sh
. "$top/selftests/harness.sh"

build=$(realpath -m "${MEMTUG_BUILD:-$top/build}")
export MEMTUG_BUILD=$build MEMTUG_TEST_SOURCE=$top
cd "$top"

# program NAME COMMAND...: a command that prints TAP.
program()
{
	local TIMEFORMAT=$'\n# %0R s; CPU: %1U s user, %1S s system'

	echo "#> $1"
	{ time attempt "${@:2}"; } 2>&1
	echo "#< $status"
}

# A program that prints no TAP skips by its status, after a line that says why.
may_skip()
{
	attempt "$@" >"$scratch/output"
	cat "$scratch/output"
	((status != KSFT_SKIP)) || skip "$(tail -n 1 "$scratch/output")"
	return "$status"
}

one_test()
{
	local tap_verbose=1

	tap_plan 1
	run_test "$1" may_skip "${@:2}"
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
