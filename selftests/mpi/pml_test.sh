#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# When Open MPI's messages go through memtug, and when they stay with its own pml.

# shellcheck source=selftests/mpi/common.sh
. "$(dirname "$0")/common.sh"

# job ARGUMENT...: the last part of the command line is "checks" with the one group "communicators".
job()
{
	use_mpi openmpi
	exits 0 "$memtug" exec --summary -- "${mpirun[@]}" --mca btl_tcp_if_include lo "$@" \
		"$checks" communicators
	passed communicators
}

test_it_may_be_named()
{
	job --mca pml memtug -n 2
	in_use messages 2
}

test_the_users_pml_wins()
{
	job --mca pml ob1 -n 2
	not_in_use messages
}

test_the_users_btl_wins()
{
	job --mca btl self,tcp -n 2
	not_in_use messages
	has err 'the btl option chooses a transport'
}

test_one_rank_does_without_the_pml()
{
	use_mpi openmpi
	job -n 1 env OMPI_MCA_pml=ob1 "$checks" communicators : -n 1
	not_in_use messages
}

test_one_rank_lacks_every_component()
{
	use_mpi openmpi
	job -n 1 env -u OMPI_MCA_mca_base_component_path -u LD_PRELOAD "$checks" communicators : -n 1
	not_in_use messages
	has err 'rank 0 has not loaded'
}

test_one_rank_cannot_share_memory()
{
	use_mpi openmpi
	job -n 1 env MEMTUG_NODE=apart "$checks" communicators : -n 1
	not_in_use messages
	has err 'cannot share memory'
}

# The copy of libopen-pal differs in nothing but its build ID.
test_another_build_of_the_same_release_is_refused()
{
	local library

	use_mpi openmpi
	library=$(ldd "$checks" | awk '/libopen-pal/ { print $3 }')
	command -v objcopy >/dev/null || skip "objcopy is not installed"
	objcopy -O binary --only-section .note.gnu.build-id "$library" note
	printf other | dd of=note bs=1 seek=16 conv=notrunc status=none
	mkdir other
	objcopy --update-section .note.gnu.build-id=note "$library" "other/${library##*/}"
	job -x LD_LIBRARY_PATH="$PWD/other" -n 2
	not_in_use messages
	has err 'compiled for another build'
}

run_tests "$@"
