#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The demo's program, and the examples that use the library.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

demo=$built/libexec/memtug-demo

# meet FIRST SECOND
meet()
{
	timeout 600 "$demo" "$1" address >first 2>&1 &
	eventually grep -q 'is process' first
	exits 0 "$demo" "$2" address
	wait $!
	cat first >>out
	has out 'visitor +received "every byte of it is right"'
	[[ ! -e address ]]
}

test_either_side_may_start_first()
{
	meet owner visitor
	MEMTUG_PATHS=copy meet visitor owner
	has out 'got it.*path: copy'
	has out 'not cma: '
}

test_the_owner_overwrites_no_file()
{
	echo precious >address
	exits 1 "$demo" owner address
	has err 'address: File exists'
	has address precious
	exits 1 "$demo" visitor address
	has err address
}

# The demo serves here because it has the library linked in: a set-id program ignores $ORIGIN.
test_a_set_id_program_ignores_variables()
{
	((EUID == 0)) || skip "only root can make a set-id program"
	install -g 65534 -m 2700 "$demo" "$(command -v id)" . || skip "there is no group 65534"
	chmod g+x memtug-demo id
	[[ $(./id -g) == 65534 ]] || skip "set-id bits have no effect here"
	MEMTUG_CREDITS=0 exits 1 "$demo" owner missing/address
	has err MEMTUG_CREDITS
	MEMTUG_CREDITS=0 MEMTUG_SETTINGS_FILE=/ exits 1 ./memtug-demo owner missing/address
	has err missing/address
}

test_the_examples_print_what_they_moved()
{
	exits 0 "$built/examples/hello"
	has out '^hello$'
	for path in mapped copy; do
		MEMTUG_TRUST=user MEMTUG_PATHS=$path exits 0 "$built/examples/getput"
		has out "got \"memtug\" by the $path path"
		has out 'the owner now has "MEMTUG"'
	done
}

run_tests "$@"
