#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# memtug exec, with stand-ins for the launchers and the plug-ins. selftests/mpi runs the real ones.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

unset "${!OMPI_@}" "${!FI_@}" LD_PRELOAD LD_LIBRARY_PATH
readonly PATH_VARIABLE=OMPI_MCA_mca_base_component_path

# install_in FOLDER: a copy of the tool and its library, with no plug-in.
install_in()
{
	mkdir -p "$1"/{bin,lib}
	cp "$built/bin/memtug" "$1/bin"
	cp -P "$built"/lib/libmemtug.so* "$1/lib"
	memtug=$PWD/$1/bin/memtug lib=$(realpath "$1/lib")
	components=$lib/memtug/openmpi preload=$lib/memtug/libmemtug-preload.so
	# A packaged tool has no run path, and a list may be unable to hold the folder's own name.
	ln -sfn "$lib" libraries
	export HOME=$PWD LD_LIBRARY_PATH=$PWD/libraries
}

# The maths library stands in for the profiling layer, since any program can preload it.
install_with_plug_ins()
{
	install_in "${1-prefix}"
	mkdir -p "$components" "$lib/libfabric"
	ln -s "$(dirname "$(grep -om1 '/.*/libc[.-].*' "/proc/$$/maps")")/libm.so.6" "$preload"
	touch "$lib/libfabric/libmemtug-fi.so"
}

# A program of this name that prints its arguments, and then its environment.
stand_in()
{
	printf '#!/bin/sh\necho "$*"\nenv\n' >"$1"
	chmod +x "$1"
}

open_mpi_stand_in()
{
	install_with_plug_ins
	stand_in orterun
	ln -s orterun mpirun
}

has_line()
{
	grep -qxF -e "$2" "$1" || fail "$1 lacks the line: $2"
}

lacks()
{
	! grep -E -e "$2" "$1" || fail "$1 has: $2"
}

is_stopped()
{
	grep -q '^State:.T' "/proc/$1/status"
}

test_bad_arguments()
{
	exits 2 "$memtug" exec
	has err 'name a command'
	exits 2 "$memtug" exec --print true
	exits 2 "$memtug" exec --print --summary
	exits 2 "$memtug" exec --bogus true
	exits 0 "$memtug" exec --help
	has out '^Usage: memtug exec'
}

test_without_plug_ins_the_command_runs_and_one_line_says_why()
{
	install_in prefix
	exits 0 "$memtug" exec env
	lacks out "^($PATH_VARIABLE|LD_PRELOAD|FI_PROVIDER_PATH)="
	has err '^memtug: no rank on this node used memtug: .*/openmpi is missing'
	(($(wc -l <err) == 1))
}

test_the_status_and_the_input_are_the_commands()
{
	exits 7 "$memtug" exec sh -c 'exit 7'
	has err 'no rank on this node used memtug'
	exits 137 "$memtug" exec -- sh -c 'kill -KILL $$'
	exits 126 "$memtug" exec /dev/null
	exits 127 "$memtug" exec ./missing
	lacks err 'no rank'
	echo text | exits 0 "$memtug" exec cat
	has_line out text
	"$memtug" exec sh -c 'exit 0' <&- >&- 2>&-
}

test_signals_are_passed_on()
{
	local signal status

	for signal in TERM USR1 ALRM; do
		"$memtug" exec sh -c "trap 'exit 9' $signal; touch $signal; while :; do sleep 0.1; done" &
		eventually test -e "$signal"
		kill -"$signal" $!
		status=0
		wait $! || status=$?
		((status == 9)) || fail "status $status after SIG$signal"
	done
}

# The kernel would drop SIGTSTP in a process group with no parent to resume it.
test_it_is_suspended_and_resumed_with_the_command()
{
	local status=0

	set -m
	"$memtug" exec sh -c 'echo $$ >new && mv new pid && exec sleep 600' &
	set +m
	eventually test -e pid
	kill -TSTP $!
	eventually is_stopped $!
	is_stopped "$(<pid)"
	kill -CONT $!
	kill -TERM $!
	eventually test ! -e "/proc/$(<pid)"
	until wait $! || status=$? && ((status != 128 + $(kill -l STOP))); do sleep 0.02; done
	((status == 143)) || fail "status $status"
}

test_the_users_variables_are_kept()
{
	install_with_plug_ins "it's"
	mkdir own
	env FI_PROVIDER_PATH="@/it's here" FI_PROVIDER=tcp OMPI_MCA_pml=ucx LD_PRELOAD=libm.so.6 \
		ASAN_OPTIONS="${ASAN_OPTIONS-}:verify_asan_link_order=0:own=1" \
		"$PATH_VARIABLE=$PWD/own:/missing:SYSTEM_DEFAULT" "$memtug" exec --print >out
	lacks out 'FI_PROVIDER=|OMPI_MCA_(pml|btl|osc|coll)'
	has out 'ASAN_OPTIONS=.*own=1'
	eval "$(grep -v ASAN_OPTIONS out)"
	[[ $FI_PROVIDER_PATH == "@$lib/libfabric:/it's here" && $LD_PRELOAD == "libm.so.6:$preload" ]]
	[[ ${!PATH_VARIABLE} == "$PWD/own:$components:/missing:SYSTEM_DEFAULT:"* ]]
}

test_two_sided_turns_off_windows()
{
	install_with_plug_ins
	exits 0 "$memtug" exec --print --two-sided
	has_line out "export OMPI_MCA_osc_memtug_priority='-1'"
}

test_a_parameter_file_keeps_its_component_path()
{
	open_mpi_stand_in
	mkdir .openmpi
	echo '# mca_base_component_path = /own' >.openmpi/mca-params.conf
	exits 0 "$memtug" exec ./mpirun
	has out "^$PATH_VARIABLE=SYSTEM_DEFAULT:$components:USER_DEFAULT"
	echo 'mca_base_component_path = /own' >tuned
	exits 0 "$memtug" exec ./mpirun --tune tuned
	lacks out "^$PATH_VARIABLE="
	mv tuned .openmpi/mca-params.conf
	exits 0 "$memtug" exec ./mpirun
	lacks out "^$PATH_VARIABLE="
	has err 'mca-params.conf sets the component path'
}

test_a_folder_that_a_list_cannot_hold_is_named()
{
	install_with_plug_ins 'a b'
	exits 0 "$memtug" exec --print
	has out "$PATH_VARIABLE=.*/a b/"
	lacks out LD_PRELOAD
	has err "no profiling layer: LD_PRELOAD cannot take the ' '"
	install_with_plug_ins 'a"b'
	exits 0 "$memtug" exec env
	lacks out "^$PATH_VARIABLE="
	has err "Open MPI cannot take the '\"'"
}

test_the_providers_path_hides_no_other_provider()
{
	open_mpi_stand_in
	exits 0 "$memtug" exec ./mpirun
	lacks out FI_PROVIDER_PATH
	mkdir -p site/libfabric
	touch site/libfabric/libother-fi.so
	LD_LIBRARY_PATH=$PWD/site:$LD_LIBRARY_PATH exits 0 "$memtug" exec env
	lacks out FI_PROVIDER_PATH
	LD_LIBRARY_PATH=$PWD/site:$LD_LIBRARY_PATH FI_PROVIDER=memtug exits 0 "$memtug" exec env
	has_line out "FI_PROVIDER_PATH=$lib/libfabric"
}

test_nested_use_adds_nothing_twice()
{
	open_mpi_stand_in
	exits 0 "$memtug" exec "$memtug" exec ./mpirun
	has_line out "LD_PRELOAD=$preload"
	has out "^$PATH_VARIABLE=SYSTEM_DEFAULT:$components:USER_DEFAULT:[^:]*$"
	(($(wc -l <err) == 1))
}

test_mpirun_exports_the_variables_for_each_program()
{
	open_mpi_stand_in
	MEMTUG_CREDITS=3 exits 0 "$memtug" exec ./mpirun -n 1 a : -n 2 b
	has out '^(-x \w+ )*-x MEMTUG_CREDITS (-x \w+ )*-n 1 a : (-x \w+ )*-x LD_PRELOAD (-x \w+ )*-n 2 b$'
	has out '^MEMTUG_JOB_KEY=[0-9a-f]{32}$'
	MEMTUG_JOB_KEY=mine exits 0 "$memtug" exec ./mpirun -x MEMTUG_JOB_KEY=own -x LD_PRELOAD=own
	has_line out MEMTUG_JOB_KEY=mine
	lacks out '-x (MEMTUG_JOB_KEY|LD_PRELOAD) '
	has out "-x LD_PRELOAD=own:$preload$"
}

test_a_list_of_variables_is_extended_since_it_forbids_exports()
{
	open_mpi_stand_in
	OMPI_MCA_mca_base_env_list=OWN exits 0 "$memtug" exec ./mpirun a
	has_line out a
	has out '^OMPI_MCA_mca_base_env_list=ASAN_OPTIONS=.*;LD_PRELOAD;.*OWN$'
	exits 0 "$memtug" exec ./mpirun --mca mca_base_env_list_delimiter + --mca mca_base_env_list OWN a
	has out ' mca_base_env_list .*LD_PRELOAD\+.*OWN a$'
}

test_other_launchers_get_no_option_of_open_mpi()
{
	local launcher

	install_with_plug_ins
	stand_in mpiexec.hydra
	stand_in srun
	ln -s mpiexec.hydra mpirun
	for launcher in mpirun srun; do
		exits 0 "$memtug" exec "./$launcher" -n 1 a : b
		has_line out '-n 1 a : b'
		has out '^MEMTUG_JOB_KEY='
	done
	exits 0 "$memtug" exec ./mpirun -genv LD_PRELOAD own a
	has_line out "-genv LD_PRELOAD own:$preload a"
}

# Anybody's mpirun may have this name.
test_a_script_keeps_its_arguments_and_gets_no_key()
{
	stand_in mpirun
	MEMTUG_CREDITS=3 exits 0 "$memtug" exec ./mpirun a : b
	has_line out 'a : b'
	has_line out OMPI_MEMTUG_CREDITS=3
	lacks out JOB_KEY
}

run_tests "$@"
