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
	[[ $status != "$KSFT_SKIP" || -e $tap_skip ]] || skip "$(tail -n 1 "$scratch/output")"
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

# programs_of SUITE...: prints SUITE/PROGRAM for each test program. An empty suite gives a name that
# cannot be run, so that it fails.
programs_of()
{
	local name

	for name; do
		sed -n "s|^$name:|$name/|p" "$build/selftests/kselftest-list.txt" | grep . ||
			echo "$name/has_no_tests"
	done
}

# selftest SUITE/PROGRAM [ARGUMENT...]
selftest()
{
	program "$1" limited "$build/selftests/$1" "${@:2}"
}

# suite NAME [PROGRAM...]: every test program of selftests/NAME but those, one after another.
suite()
{
	local test

	for test in $(programs_of "$1"); do
		[[ " ${*:2} " == *" ${test#*/} "* ]] || selftest "$test"
	done
}

example()
{
	step "examples/$1" limited "$build/examples/$1"
}

# examples [NAME...]: run every example but those named.
examples()
{
	local source name

	for source in tools/examples/*.c; do
		name=$(basename "$source" .c)
		[[ " $* " == *" $name "* ]] || example "$name"
	done
}
