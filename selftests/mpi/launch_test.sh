#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# memtug exec in front of the real launchers. Name tests as arguments to run only those.

# shellcheck source=selftests/mpi/common.sh
. "$(dirname "$0")/common.sh"

# The group "reached" fails on a rank that lacks this variable, or our plug-ins.
export MEMTUG_TEST_WORDS="it's a=b \$c"

unused='no rank on this node used memtug'

# A job script that calls the launcher with the arguments. Its own are passed on to none.
write_script()
{
	{ echo '#!/bin/bash' && printf '%q ' "${mpirun[@]}" "$@" && echo; } >job.sh
	chmod +x job.sh
}

# The launchers have warnings of their own.
says_nothing_of_us()
{
	! grep -iE 'memtug|pmix|_DEFAULT|preload' err || fail "there is noise"
}

# reaches_two_nodes MPI OPTION...: by the launcher itself and by a script, in both parts of a line.
reaches_two_nodes()
{
	local line

	use_mpi "$1"
	make_second_node
	line=("${@:2}" -n 1 "$checks" reached : -n 3 "$checks" reached)
	[[ $1 != openmpi5 ]] || line=("${line[@]:0:${#line[@]}-4}" -x LD_LIBRARY_PATH "${line[@]: -4}")
	exits 0 "$memtug" exec -- "${mpirun[@]}" "${line[@]}"
	says_nothing_of_us
	write_script "${line[@]}"
	exits 0 "$memtug" exec --summary ./job.sh
	passed reached
	has err "summary of 2 of the job's 4 ranks"
}

test_open_mpi_reaches_two_nodes()
{
	reaches_two_nodes openmpi -x OWN=1
}

test_open_mpi_5_reaches_two_nodes_and_says_nothing_of_the_components()
{
	reaches_two_nodes openmpi5 -x OWN=1 --mca mca_base_component_show_load_errors all
}

test_hydra_reaches_two_nodes()
{
	reaches_two_nodes mpich -genv OWN 1
}

test_the_users_list_of_variables_and_a_prefix_with_a_space_reach_two_nodes()
{
	use_mpi openmpi
	make_second_node
	mkdir -p "it's here"/{bin,lib}
	cp "$memtug" "it's here/bin"
	cp -RP "$built"/lib/{libmemtug.so*,memtug} "it's here/lib"
	exits 0 "it's here/bin/memtug" exec -- "${mpirun[@]}" --mca mca_base_env_list OWN=1 \
		-n 4 "$checks" reached
	says_nothing_of_us
}

test_the_users_choice_of_transport_wins()
{
	use_mpi openmpi
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" --mca pml ob1 -n 2 "$checks" order
	not_in_use messages
	mkdir .openmpi
	printf '%s = ^memtug\n' pml coll osc >.openmpi/mca-params.conf
	exits 0 "$memtug" exec -- "${mpirun[@]}" -n 2 "$checks" order collectives
	has err "^memtug: $unused"
	(($(wc -l <err) == 1))
}

test_the_users_preloaded_library_is_kept()
{
	use_mpi "$(if [[ ${MEMTUG_TEST_OPENMPI5-} ]]; then echo openmpi5; else echo openmpi; fi)"
	write_script -x LD_PRELOAD=libm.so.6 -n 1 printenv LD_PRELOAD
	exits 0 "$memtug" exec ./job.sh
	has out '^libm.so.6'
}

test_a_singleton_runs_and_one_line_says_why_memtug_did_not_help()
{
	use_mpi openmpi
	exits 0 "$memtug" exec "$checks"
	has err "^memtug: $unused: .*no other rank"
	(($(wc -l <err) == 1))
}

test_printed_variables_serve_a_job_script_and_a_nested_summary_reaches_both()
{
	use_mpi openmpi
	(
		eval "$("$memtug" exec --print)"
		exits 0 "${mpirun[@]}" -n 2 "$checks" reached
	)
	exits 0 "$memtug" exec --summary "$memtug" exec --summary -- "${mpirun[@]}" -n 2 "$checks" sizes
	(($(grep -c 'summary of the 2 ranks' err) == 2))
	has err '^  sends +[0-9]+ calls +[0-9.]+ [KMG]iB'
	has err '^  copy +[0-9.]+ [KMG]iB'
}

test_two_sided_leaves_windows_to_open_mpi()
{
	use_mpi openmpi
	exits 0 "$memtug" exec --summary --two-sided -- "${mpirun[@]}" -n 2 "$checks" windows
	in_use messages 2
	not_in_use windows
}

run_tests "$@"
