#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# memtug exec, with stand-ins for the launchers. selftests/mpi runs it with the real one.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

unset "${!OMPI_@}" "${!FI_@}"
folder=$(realpath "$built/lib")/libfabric

need_provider()
{
	[[ -e $folder/libmemtug-fi.so ]] || skip "the provider was not built"
}

# A program of this name that prints its arguments, and then its environment.
stand_in()
{
	need_provider
	printf '#!/bin/sh\necho "$*"\nenv\n' >"$1"
	chmod +x "$1"
}

test_bad_arguments()
{
	exits 2 "$memtug" exec
	has err 'name a command'
	exits 2 "$memtug" exec --print true
	exits 2 "$memtug" exec --bogus true
	exits 0 "$memtug" exec --help
	has out '^Usage: memtug exec'
}

test_a_missing_provider_is_reported()
{
	mkdir bin lib
	cp "$memtug" bin
	cp -P "$built"/lib/libmemtug.so* lib
	LD_LIBRARY_PATH=$PWD/lib exits 125 bin/memtug exec true
	has err 'libmemtug-fi.so: No such file'
}

test_the_status_is_the_commands()
{
	need_provider
	exits 7 "$memtug" exec sh -c 'exit 7'
	has err 'provider was not chosen'
	exits 137 "$memtug" exec -- sh -c 'kill -KILL $$'
	exits 126 "$memtug" exec /dev/null
	exits 127 "$memtug" exec ./missing
	! grep 'not chosen' err || fail "nothing ran that could have chosen"
}

test_a_signal_is_passed_on()
{
	local status=0

	need_provider
	"$memtug" exec sh -c 'trap "exit 9" TERM; touch ready; while :; do sleep 0.1; done' &
	eventually test -e ready
	kill -TERM $!
	wait $! || status=$?
	((status == 9)) || fail "status $status"
}

test_printed_variables_keep_the_users_providers()
{
	need_provider
	FI_PROVIDER_PATH="@/it's here" FI_PROVIDER=tcp OMPI_MCA_pml=ucx exits 0 "$memtug" exec --print
	eval "$(<out)"
	[[ $FI_PROVIDER_PATH == "@$folder:/it's here" && $FI_PROVIDER == memtug,tcp ]]
	[[ ${OMPI_MCA_pml-} == cm && ${OMPI_MCA_btl-} == self,ofi ]]
	FI_PROVIDER='' exits 0 "$memtug" exec --print --two-sided
	! grep -E 'FI_PROVIDER=|btl|osc' out || fail "it set too much"
}

test_mpirun_exports_the_variables_for_each_program()
{
	stand_in mpirun
	MEMTUG_CREDITS=3 exits 0 "$memtug" exec ./mpirun -n 1 a : -n 2 b
	has out '^(-x \w+ )*-x MEMTUG_CREDITS (-x \w+ )*-n 1 a : (-x \w+ )*-x FI_PROVIDER_PATH .*-n 2 b$'
	has out '^MEMTUG_JOB_KEY=[0-9a-f]{32}$'
	MEMTUG_JOB_KEY=mine exits 0 "$memtug" exec ./mpirun
	has out '^MEMTUG_JOB_KEY=mine$'
}

test_a_list_of_variables_is_extended_since_it_forbids_exports()
{
	stand_in mpiexec
	OMPI_MCA_mca_base_env_list=OWN exits 0 "$memtug" exec ./mpiexec a
	has out '^a$'
	has out '^OMPI_MCA_mca_base_env_list=.*FI_PROVIDER_PATH;.*OWN$'
	exits 0 "$memtug" exec ./mpiexec --mca mca_base_env_list OWN a
	has out '^--mca mca_base_env_list .*FI_PROVIDER_PATH;.*OWN a$'
}

test_other_commands_keep_their_arguments_and_get_no_key()
{
	stand_in script
	exits 0 "$memtug" exec ./script a : b
	has out '^a : b$'
	! grep JOB_KEY out || fail "ranks on other nodes would lack the key"
}

run_tests "$@"
