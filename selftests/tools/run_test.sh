#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# memtug run: arguments, exit statuses, signals, binding and what a job leaves.
# The ranks' shells expand their own variables.
# shellcheck disable=SC2016

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

export rank=$built/selftests/tools/rank

# lines FILE COUNT
lines()
{
	[[ -e $1 && $(wc -l <"$1") == "$2" ]]
}

# Whether every process that the file pids lists has ended.
all_ended()
{
	local pid

	while read -r pid; do
		! grep -qs '^State:.[^Z]' "/proc/$pid/status" || return
	done <pids
}

# start COUNT COMMAND...: in the background as $front, until COUNT processes have written to pids.
start()
{
	rm -f pids
	"${@:2}" >out 2>err &
	front=$!
	eventually lines pids "$1"
}

ends_with()
{
	local status=0

	wait "$front" || status=$?
	((status == $1)) || fail "status $status, not $1"
}

test_help_and_bad_arguments()
{
	exits 0 "$memtug" run --help
	has out '^Usage: memtug run'
	for arguments in '' true '-n 2' '-n' '-n 0 true' '-n -1 true' '-n 2x true' \
		'-n 99999999999999999999 true' '-n 1 --bind x true' '-n 1 --grace 1s true' \
		'-n 1 --what true'; do
		# shellcheck disable=SC2086
		exits 2 "$memtug" run $arguments
		has err "^Try 'memtug run --help'"
		is_empty out
	done
}

test_ranks_get_their_arguments_variables_and_input()
{
	exits 0 "$memtug" run -n 2 sh -c 'echo "$MEMTUG_RANK/$MEMTUG_SIZE $* [$(cat)]"' sh -n '--help me' \
		<<<input
	[[ $(sort out) == $'0/2 -n --help me [input]\n1/2 -n --help me []' ]]
	is_empty err
	exits 0 "$memtug" run -n 3 readlink /proc/self/fd/0 <<<input
	[[ $(grep -c /dev/null out) == 2 ]]
	exits 0 "$memtug" run -n 1 -- "$memtug" info
	is_empty err
}

test_ranks_get_the_callers_signal_state()
{
	local show=(grep -E '^Sig(Blk|Ign)' /proc/self/status)

	trap '' HUP
	"${show[@]}" >expected
	"$memtug" run -n 1 "${show[@]}" >out
	cmp expected out
	exits 3 env --ignore-signal=CHLD "$memtug" run -n 2 sh -c 'exit 3'
}

test_closed_standard_streams_do_no_harm()
{
	"$memtug" run -n 2 bash -ec 'for fd in 0 1 2; do [[ /proc/$$/fd/$fd -ef /dev/null ]]; done
		"$rank" join ring leave' <&- >&- 2>&-
}

test_a_program_that_cannot_run_is_reported_once()
{
	exits 127 "$memtug" run -n 9 ./missing
	[[ $(<err) == 'memtug: cannot run ./missing: No such file or directory' ]]
	touch plain
	exits 126 "$memtug" run -n 9 ./plain
	lines err 1
}

test_the_example_runs()
{
	exits 0 "$memtug" run -n 3 "$built/examples/ring"
	lines out 3
	has out '^rank 0 of 3 heard from rank 2$'
}

test_a_failed_rank_is_named_and_the_rest_are_ended()
{
	exits 7 "$memtug" run -n 4 sh -c '[ $MEMTUG_RANK != 2 ] || exit 7; exec sleep 900'
	has err '^memtug: rank 2 \(pid [0-9]+\) exited with status 7$'
	lines err 1
	exits 137 "$memtug" run -n 3 sh -c \
		'[ $MEMTUG_RANK != 1 ] || exec "$rank" join die; exec "$rank" join ring ring'
	has err '^memtug: rank 1 \(pid [0-9]+\) was killed by signal 9 \(Killed\)$'
}

test_many_failures_are_summed_up()
{
	exits 3 "$memtug" run -n 20 --keep-going sh -c 'exit 3'
	lines err 9
	has err '12 more ranks failed'
}

test_keep_going_lets_the_others_finish()
{
	exits 137 "$memtug" run -n 2 --keep-going sh -c \
		'[ $MEMTUG_RANK = 1 ] || exec "$rank" join ring die; "$rank" join ring outlive leave
		 sleep 0.2; echo finished'
	has out 'rank 1 outlived'
	has out finished
}

# Were it to wait for join_timeout_ms, it would never end.
test_a_rank_that_ends_without_joining_fails_the_join_at_once()
{
	export MEMTUG_JOIN_TIMEOUT_MS=never
	exits 1 "$memtug" run -n 2 sh -c '[ $MEMTUG_RANK = 1 ] || exec "$rank" join'
	has err 'a rank ended during start-up, and rank 1 has not joined'
	exits 1 "$memtug" run -n 2 sh -c '[ $MEMTUG_RANK = 0 ] || exec "$rank" join'
	has err 'a rank ended during start-up, and rank 0'
}

# Rank 1 has no descriptor to spare but the launcher's own.
test_a_rank_that_can_open_nothing_tells_the_others()
{
	exits 1 "$memtug" run -n 2 --keep-going sh -c \
		'[ $MEMTUG_RANK = 0 ] || set -- exhaust; exec "$rank" "$@" join'
	has err 'Too many open files: rank 1 failed to start'
}

test_a_wrapper_may_run_several_programs_and_reuse_descriptors()
{
	exits 0 "$memtug" run -n 3 bash -ec '"$rank" join ring leave
		eval "exec ${MEMTUG_RUN_WATCH%:*}< <(:)"; "$rank" join ring leave join ring leave'
	lines out 9
}

test_signals_are_passed_on()
{
	start 2 env --default-signal "$memtug" run -n 2 bash -c '
		for s in HUP INT QUIT USR1 USR2; do trap "echo $s >>$s" $s; done
		trap "exit 0" TERM; echo $$ >>pids; while :; do sleep 0.02; done'
	for signal in HUP INT QUIT USR1 USR2; do
		kill -"$signal" "$front"
		eventually lines "$signal" 2
	done
	kill -TERM "$front"
	ends_with 0
	start 2 env --default-signal "$memtug" run -n 2 sh -c 'echo $$ >>pids; exec sleep 900'
	kill -INT "$front"
	ends_with 130
	all_ended
}

test_the_job_stops_and_continues()
{
	# The kernel drops SIGTSTP in an orphaned process group, so the job gets one that is not.
	set -m
	start 1 "$memtug" run -n 1 sh -c 'echo $$ >>pids; exec sleep 900'
	set +m
	kill -TSTP "$front"
	eventually grep -q '^State:.T' "/proc/$front/status"
	eventually grep -q '^State:.T' "/proc/$(<pids)/status"
	kill -CONT "$front"
	eventually grep -q '^State:.S' "/proc/$(<pids)/status"
	kill -TERM "$front"
	eventually all_ended
}

test_a_rank_that_ignores_sigterm_is_killed()
{
	exits 5 "$memtug" run -n 2 --grace 1 sh -c 'trap "" TERM
		[ $MEMTUG_RANK = 1 ] || { echo $$ >pids; exec sleep 900; }
		until [ -s pids ]; do sleep 0.02; done; exit 5'
	has err 'killing 1 of the ranks'
	all_ended
}

# Each rank has a child, and an orphan in a session of its own.
family='echo $PPID >supervisor; (setsid sleep 900 & echo $! >>pids); sleep 900 & echo $! >>pids'

test_what_the_ranks_started_ends_with_the_job()
{
	exits 0 "$memtug" run -n 2 sh -c "$family"
	lines pids 4
	all_ended
	# Each generation is asked in turn, so the grace does not run out.
	exits 0 "$memtug" run -n 1 --grace 9000 sh -c \
		'(sleep 900 & echo $! >>pids; touch ready; wait) & until [ -e ready ]; do sleep 0.02; done'
	all_ended
	exits 0 "$memtug" run -n 2 --grace 0 sh -c "trap '' TERM; $family"
	all_ended
}

no_sockets()
{
	[[ -z $(ls sockets) ]]
}

test_nothing_is_left_when_the_launcher_is_killed()
{
	mkdir sockets
	export MEMTUG_SOCKET_DIR=$PWD/sockets
	for victim in front group supervisor; do
		start 6 setsid "$memtug" run -n 2 sh -c \
			"trap '' TERM; $family; echo \$\$ >>pids; exec \"\$rank\" join lure"
		eventually lines out 2
		[[ $(ls sockets) ]]
		cat supervisor >>pids
		case $victim in
		front) kill -KILL "$front" ;;
		group) kill -KILL -- -"$front" ;;
		supervisor) kill -KILL "$(<supervisor)" ;;
		esac
		ends_with "$([[ $victim == supervisor ]] && echo 125 || echo 137)"
		eventually all_ended
		no_sockets
	done
}

# kill_at_once PID...: so that none of them can notice another's death.
kill_at_once()
{
	kill -STOP "$@"
	kill -KILL "$@"
}

# A wrapper, its children, and a rank that it does not exec.
wrapped="$family"'; env -i sleep 900 & echo $! >>pids; "$rank" join lure & echo $! >>pids; wait'

test_nothing_is_left_when_both_launcher_processes_are_killed()
{
	mkdir sockets
	MEMTUG_SOCKET_DIR=$PWD/sockets start 8 "$memtug" run -n 2 sh -c "$wrapped"
	eventually lines out 2
	kill_at_once "$(<supervisor)" "$front"
	eventually all_ended
	eventually no_sockets
}

test_ranks_behind_wrappers_die_even_without_the_reaper()
{
	local children=/proc/thread-self/children

	[[ -e $children ]] || skip "needs $children"
	start 2 "$memtug" run -n 2 sh -c '"$rank" join lure & echo $! >>pids; wait'
	eventually lines out 2
	read -ra children <"/proc/$front/task/$front/children" || true
	((${#children[@]} == 2))
	kill_at_once "$front" "${children[@]}"
	eventually all_ended
}

test_a_ranks_child_does_not_take_its_place()
{
	COMMAND='! "$rank" join' exits 0 "$memtug" run -n 2 "$rank" \
		system fork join system fork join ring leave
	[[ $(grep -c 'which started this one' err) == 2 && $(grep -c 'has joined as' err) == 2 ]]
	[[ $(grep -c '^child: .*MEMTUG_LAUNCHER=none' out) == 4 ]]
	COMMAND='MEMTUG_LAUNCHER=none "$rank" join ring' exits 0 "$memtug" run -n 2 "$rank" join system
	[[ $(grep -c 'rank 0 of 1 by none' out) == 2 ]]
	COMMAND='MEMTUG_LAUNCHER=memtug "$rank" join ring' exits 0 "$memtug" run -n 2 "$rank" system
	[[ $(grep -c 'of 2 by memtug' out) == 2 ]]
}

test_memtug_exec_is_only_a_wrapper()
{
	[[ -e $built/lib/libfabric/libmemtug-fi.so ]] || skip "needs the libfabric provider"
	exits 0 "$memtug" run -n 2 "$memtug" exec "$rank" join ring leave
	lines out 2
}

test_a_static_program_joins_and_loads_nothing()
{
	[[ ${MEMTUG_TEST_SOURCE-} ]] || skip "needs the source tree, in MEMTUG_TEST_SOURCE"
	[[ -e $built/lib/libmemtug.a ]] || skip "needs the static library"
	! grep -qE '__([at]san_init|ubsan_handle|gcov_)' "$rank" || skip "would need the build's flags"
	cc -static -x c - -o empty <<<'int main(void) { return 0; }' || skip "needs a static libc"
	# shellcheck disable=SC2046
	cc -static -D_GNU_SOURCE -o static "$MEMTUG_TEST_SOURCE/selftests/programs/rank.c" \
		$(PKG_CONFIG_PATH=$built/lib/pkgconfig pkg-config --static --cflags --libs memtug) 2>err
	printf '\xfe\xff\0#\0\n' >utf16
	MEMTUG_SETTINGS_FILE=utf16 COMMAND='! "$rank" join' \
		exits 0 "$memtug" run -n 2 ./static system join ring leave
	PMIX_NAMESPACE=none PMIX_RANK=0 exits 1 ./static join
	has err 'static program cannot load PMIx|built without PMIx'
	MEMTUG_CONDUITS=interface=lo exits 1 ./static join
	has err 'linked statically|without libfabric'
}

test_a_child_from_before_the_launch_is_spared()
{
	exits 125 sh -c 'sleep 900 & echo $! >pids; exec "$memtug" run -n 1 sh -c "kill -KILL \$PPID"'
	! all_ended || fail "it was killed"
	kill "$(<pids)"
}

test_jobs_at_once_do_not_cross()
{
	local jobs=()

	for token in 1 2 3; do
		TOKEN=${token}000 "$memtug" run -n 4 "$rank" join ring all leave >"out$token" &
		jobs+=($!)
	done
	for front in "${jobs[@]}"; do
		ends_with 0
	done
}

test_each_rank_in_a_container_of_its_own()
{
	local container=(unshare --map-root-user --net --ipc --mount --pid --fork --mount-proc)

	"${container[@]}" true || skip "needs user namespaces"
	mkdir sockets
	MEMTUG_SOCKET_DIR=sockets BYTES=300000 \
		exits 0 "$memtug" run -n 3 "${container[@]}" "$rank" join ring all leave
	lines out 3
	no_sockets
	MEMTUG_JOIN_TIMEOUT_MS=1000 exits 1 "$memtug" run -n 2 --keep-going sh -c \
		'unset MEMTUG_RUN_WATCH; exec "$@"' sh "${container[@]}" "$rank" join
	has err 'another network namespace and socket_dir is not set'
}

need_hwloc()
{
	"$memtug" run -n 1 --bind core true || skip "memtug was built without hwloc"
}

# plan ARGUMENT...: each rank's CPUs on a made-up node of 2 packages, 4 cores and 8 threads.
plan()
{
	HWLOC_SYNTHETIC='package:2 core:2 pu:2' "$memtug" run -v "$@" true 2>&1 |
		sed 's/.*on CPUs //; s/.*not bound/-/' | xargs
}

test_cpus_are_shared_out_by_topology()
{
	need_hwloc
	[[ $(plan -n 1) == '0-7' ]]
	[[ $(plan -n 2) == '0-3 4-7' ]]
	[[ $(plan -n 3) == '0-1 2-3 4-7' ]]
	[[ $(plan -n 6) == '0 1 2-3 4 5 6-7' ]]
	[[ $(plan -n 9) == '- - - - - - - - -' ]]
	[[ $(plan -n 2 --bind core) == '0-1 4-5' ]]
	[[ $(plan -n 5 --bind core) == '0-1 2-3 4-5 6-7 0-1' ]]
	[[ $(plan -n 4 --bind thread) == '0 2 4 6' ]]
	[[ $(plan -n 2 --bind none) == '- -' ]]
}

test_ranks_are_bound_within_the_launchers_cpus()
{
	local show=(sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status) last

	need_hwloc
	(($(nproc) > 1)) || skip "needs two CPUs"
	exits 0 "$memtug" run -n 2 --bind thread "${show[@]}"
	[[ $(sort -u out | grep -cxE '[0-9]+') == 2 ]]
	last=$(sort -n out | tail -n 1)
	exits 0 taskset -c "$last" "$memtug" run -n 2 --bind thread "${show[@]}"
	[[ $(sort -u out) == "$last" ]]
}

# Without CAP_SYS_PTRACE, which Yama lets past.
powerless()
{
	if ((EUID)); then "$@"; else setpriv --bounding-set -all --inh-caps -all "$@"; fi
}

# outsider_sees OUTCOME: of a process that was not started by the launcher.
outsider_sees()
{
	local job

	rm -f bait
	powerless "$memtug" run -n 1 "$rank" join lure >bait 2>err &
	job=$!
	eventually lines bait 1
	LURE=$(<bait) powerless "$rank" peek >out
	kill "$(cut -d ' ' -f 1 bait)"
	wait "$job" || true
	has out "^cma: $1"
}

# ranks_see OUTCOME COMMAND...
ranks_see()
{
	powerless "${@:2}" >out
	[[ $(grep -c "^cma: $1" out) == 2 ]] || fail "not $1: ${*:2}"
}

test_yama_permits_the_ranks_and_nobody_else()
{
	local scope=/proc/sys/kernel/yama/ptrace_scope
	local by_hand=(sh -c 'export MEMTUG_JOB=$$ MEMTUG_SIZE=2
		for r in 0 1; do MEMTUG_RANK=$r "$rank" join cma leave & done; wait')

	[[ -e $scope ]] || skip "needs a kernel with Yama"
	if [[ ${MEMTUG_TEST_DISRUPTIVE-} == 1 ]]; then
		# shellcheck disable=SC2064
		trap "echo $(<$scope) >$scope" EXIT
		echo 1 >$scope
	fi
	[[ $(<$scope) == 1 ]] || skip "needs kernel.yama.ptrace_scope=1"
	ranks_see read "$memtug" run -n 2 "$rank" join cma leave
	ranks_see read "$memtug" run -n 2 sh -c 'sh -c "\"\$rank\" join cma leave; :"; :'
	MEMTUG_PTRACER=none ranks_see 'Operation not' "$memtug" run -n 2 "$rank" join cma leave
	outsider_sees 'Operation not'
	MEMTUG_PTRACER=any outsider_sees read
	ranks_see 'Operation not' "${by_hand[@]}"
	MEMTUG_PTRACER=parent ranks_see read "${by_hand[@]}"
}

run_tests "$@"
