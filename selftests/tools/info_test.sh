#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The memtug command's own options, and memtug info.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

test_help_and_version_go_to_standard_output()
{
	exits 0 "$memtug" --version
	has out '^memtug [0-9]+\.[0-9]+\.[0-9]+$'
	for command in '' info doctor top run exec bench tune; do
		exits 0 "$memtug" ${command:+"$command"} --help
		has out "^Usage: memtug $command"
		is_empty err
	done
}

test_a_bad_command_line_is_status_2()
{
	exits 2 "$memtug"
	has err Usage
	exits 2 "$memtug" inof
	has err 'unknown command inof'
	exits 2 "$memtug" info --jsno
	has err 'unknown option --jsno'
	exits 2 "$memtug" info --js
	has err 'did you mean --json'
	exits 2 "$memtug" info extra
	has err 'unexpected argument extra'
	is_empty out
}

test_lost_output_is_a_failure()
{
	# shellcheck disable=SC2016 # the inner shell expands it
	exits 1 sh -c '"$0" info >/dev/full' "$memtug"
	has err 'cannot write'
}

test_the_job_key_is_not_shown()
{
	for option in '' --json; do
		MEMTUG_JOB_KEY=sesame exits 0 "$memtug" info $option
		has out 'job_key.*\(hidden\)'
		! grep -q sesame out || fail "the key is shown"
	done
}

test_transports_are_listed()
{
	"$memtug" info --transports >out 2>err || ! grep -q libfabric err || skip "$(<err)"
	has out '^tcp[^ ]* +lo +local '
	exits 0 "$memtug" info --transports --json
	json 'any(.transports[]; .interface == "lo" and .kind == "local" and .obstacle == null)'
}

test_the_report_has_every_part()
{
	MEMTUG_CREDITS=7 exits 0 "$memtug" info
	has out '^Module: '
	has out 'get, malloc memory: (mapped|device|cma|copy)$'
	has out 'put, shared memory: mapped$'
	has out 'credits +7 +environment$'
	is_empty err
}

test_the_module_is_described()
{
	have_module || skip "needs the module"
	exits 0 "$memtug" info --json
	json '.module | .available and .abi_version >= 1 and .max_regions > 0'
	json '.paths | length == 4 and all(.path == "mapped")'
}

test_a_missing_module_is_explained()
{
	! have_module || skip "the module is loaded"
	exits 0 "$memtug" info --json
	json '.module | .available == false and (.reason | test("module|/dev/memtug"))'
	json '.paths[0] | .memory == "malloc" and .obstacles.mapped and .obstacles.device'
}

test_a_forced_path_is_taken_and_the_others_blame_the_setting()
{
	MEMTUG_PATHS=copy exits 0 "$memtug" info --json
	json '.paths | length == 4 and all(.path == "copy" and (.obstacles | length == 3))'
	json '.paths[3].obstacles.mapped | test("paths")'
}

test_a_forced_path_that_cannot_work_is_status_3()
{
	! have_module || skip "the module is loaded"
	MEMTUG_PATHS=device exits 3 "$memtug" info --json
	json '.paths | length == 4 and all(.path == null and (.reason | test("module|/dev/memtug")))'
}

test_a_bad_setting_is_status_2_and_an_unknown_one_is_warned_of_once()
{
	printf 'colour = red\ncredits = 0\n' >conf
	MEMTUG_SETTINGS_FILE=conf exits 2 "$memtug" info
	has err '^memtug: conf:2: credits: '
	sed -i 2d conf
	MEMTUG_SETTINGS_FILE=conf exits 0 "$memtug" info
	[[ $(<err) == 'memtug: warning: conf:1: unknown setting "colour" is ignored' ]]
}

test_json_survives_odd_characters()
{
	mkdir 'a\"b'
	MEMTUG_SOCKET_DIR='a\"b' exits 0 "$memtug" info --json
	json '.settings[] | select(.name == "socket_dir") | .value == "a\\\"b"'
}

test_the_manual_lists_the_settings_as_the_library_does()
{
	need_jq
	[[ ${MEMTUG_TEST_SOURCE-} ]] || skip "MEMTUG_TEST_SOURCE does not name the source tree"
	cp "$MEMTUG_TEST_SOURCE/Documentation/settings.md" page
	"$MEMTUG_TEST_SOURCE/tools/man/settings" "$memtug" <page >made
	diff page made
}

run_tests "$@"
