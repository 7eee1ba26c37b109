#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# memtug top, watching a job of two whose traffic the test dictates.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

readonly MIB=1048576

# Sets visitor and owner to their pids. The job ends with the test, which holds its input.
start_job()
{
	mkfifo orders
	"$memtug" run -n 2 --bind none "${1-$built/selftests/tools/mover}" <orders >said &
	job=$!
	exec 7>orders
	trap 'exec 7>&-; wait' EXIT
	eventually grep -qs '^0 ' said
	eventually grep -q '^1 ' said
	visitor=$(sed -n 's/^0 //p' said) owner=$(sed -n 's/^1 //p' said)
}

order()
{
	echo "$*" >&7
	eventually grep -qx "$*" said
}

look()
{
	exits 0 "$memtug" top --interval 0.05 "$@"
}

test_a_process_has_its_user_cgroup_and_peer()
{
	start_job
	look --json
	json ".processes[] | select(.pid == $visitor) | .uid == $EUID and .command == \"mover\" and
		(.peers | map(.pid)) == [$owner]"
	json ".processes | any(.pid == $owner) and all(.pid != $job)"
	look --json --pid "$owner"
	json '.processes | length == 1'
	grep -qF ":$(jq -r '.processes[0].cgroup' out)" "/proc/$owner/cgroup" || fail "wrong cgroup"
}

counts_on()
{
	MEMTUG_PATHS=$1 start_job
	order get 5
	order put 3
	look --json --pid "$visitor"
	json ".processes[0].paths.$1 | [.in_bytes, .out_bytes] | map(. / $MIB | floor) == [5, 3]"
	json "[.processes[0].paths[].in_bytes] | add < 6 * $MIB"
}

test_bytes_are_counted_on_the_copy_path()
{
	counts_on copy
}

test_the_module_and_its_pins_are_shown()
{
	have_module || skip "needs the module"
	counts_on device
	json ".processes[0].module.copied_bytes >= 8 * $MIB"
	look --json --pid "$owner"
	json ".processes[0].pinned_bytes >= $MIB and .module.pinned_bytes >= $MIB"
}

test_a_rate_covers_its_own_interval()
{
	MEMTUG_PATHS=copy start_job
	order get 7
	"$memtug" top --json --count 0 --interval 0.05 --pid "$visitor" >out 7>&- &
	eventually test -s out
	order get 4
	eventually grep -qE '"in_bytes":115[0-9]{5},' out
	exec 7>&-
	wait $!
	jq -es "map(.seconds * (.processes[0].paths.copy.in_rate // 0)) | add / $MIB | round == 4" out
}

test_the_table()
{
	MEMTUG_PATHS=copy start_job
	order get 1
	look --peers --count 2
	has out '^ +PID USER +COMMAND +PEERS +IN/s +OUT/s PATHS +MODULE/s PINNED CGROUP$'
	has out "^ *$visitor [^ ]+ +mover +1 .*copy"
	has out "^ +peer pid $owner "
	(($(grep -c '^Processes: ' out) == 2)) || fail "not two reports"
}

test_a_stopped_process_is_shown()
{
	start_job
	kill -STOP "$owner"
	trap 'kill -CONT "$owner"; exec 7>&-; wait' EXIT
	look --json --pid "$owner"
	json '.processes[0].peers | length == 1'
}

test_a_name_cannot_reach_the_terminal()
{
	ln -s "$built/selftests/tools/mover" $'a\e[2J) "b'
	start_job $'./a\e[2J) "b'
	look --pid "$owner"
	has out ' a\?\[2J\) "b '
	look --json --pid "$owner"
	json '.processes[0].command == "a?[2J) \"b"'
}

test_no_such_process()
{
	exits 1 "$memtug" top --pid 2147483647
	has err 2147483647
}

test_bad_arguments()
{
	for arguments in extra '--interval 0' '--interval nan' '--count -1' '--pid 0' --peers=1; do
		# shellcheck disable=SC2086 # several words
		exits 2 "$memtug" top $arguments
		is_empty out
	done
}

run_tests "$@"
