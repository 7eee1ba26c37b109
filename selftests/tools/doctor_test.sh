#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# memtug doctor. Each test puts one obstacle in its way, and expects that one to be named.

# shellcheck source=selftests/tools/common.sh
. "$(dirname "$0")/common.sh"

deny=$built/selftests/tools/deny
powerless=()
((EUID)) || powerless=(setpriv --bounding-set -all --inh-caps -all)

# finds CHECK RESULT [CAUSE]
finds()
{
	json ".checks[] | select(.name == \"$1\") | .result == \"$2\" and
		(.cause // \"\") == \"${3-}\" and (.cause == null or (.cure | length) > 0)"
}

need_namespaces()
{
	((EUID == 0)) || skip "needs root"
	unshare --net --mount --pid --fork true || skip "cannot make namespaces"
}

need_module()
{
	have_module || skip "needs the module"
}

# in_own_mounts STATUS SCRIPT: runs that, and then a doctor with no capabilities.
in_own_mounts()
{
	need_namespaces
	exits "$1" unshare --mount sh -ec "$2"'; exec "$@"' - "${powerless[@]}" "$memtug" doctor --json
}

test_a_node_with_the_module_is_well()
{
	need_module
	exits 0 "$memtug" doctor --json --pin 1M
	json '.checks | length == 11 and all(.result == "ok" or (.name == "dma" and .cause == null))'
}

test_a_node_without_it_is_told_so_once()
{
	[[ ! -e /sys/module/memtug ]] || skip "the module is loaded"
	exits 0 "$memtug" doctor --json
	finds mapped-shared ok
	finds copy ok
	json '[.checks[] | select(.cause | IN("module-absent", "secure-boot")).name] ==
		["mapped-malloc", "device"]'
	json '.checks | all(.result != "failed")'
	MEMTUG_PATHS=mapped,device,cma,copy exits 3 "$memtug" doctor
	has out '^ +Cure: .*(modprobe|memtug-dkms|Sign the module|modules-load)'
	has out '^ +Cause: as for mapped-malloc'
}

test_paths_that_the_setting_leaves_out_are_no_failure()
{
	MEMTUG_PATHS=copy exits 0 "$memtug" doctor --json
	finds device skipped
	finds copy ok
}

test_secure_boot()
{
	local variable=SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c

	[[ ! -e /sys/module/memtug ]] || skip "the module is loaded"
	! grep -qsx 1 /proc/sys/kernel/modules_disabled || skip "no module can be loaded"
	mkdir -p sys/firmware/efi/efivars
	printf '\6\0\0\0\1' >sys/firmware/efi/efivars/$variable
	in_own_mounts 0 'mount --bind sys /sys'
	finds device warning secure-boot
	printf '\6\0\0\0\0' >sys/firmware/efi/efivars/$variable
	in_own_mounts 0 'mount --bind sys /sys'
	finds device warning module-absent
}

test_device_permissions()
{
	local node

	need_module
	node="mount -t tmpfs none /dev; mknod /dev/null c 1 3"
	in_own_mounts 3 "$node"
	finds device failed device-missing
	node+="; mknod -m 600 /dev/memtug c $(tr : ' ' </sys/class/misc/memtug/dev)"
	in_own_mounts 3 "$node; chown 1 /dev/memtug"
	finds device failed device-permissions
	has out 'mode 600 and belongs to user 1\.'
	has out /etc/udev/rules.d/
}

test_memlock()
{
	need_module
	ulimit -l 1024
	exits 0 "${powerless[@]}" "$memtug" doctor --json --pin 2M
	finds pinning warning memlock
	exits 0 "${powerless[@]}" "$memtug" doctor --json --pin 256K
	finds pinning ok
}

test_yama()
{
	local scope=/proc/sys/kernel/yama/ptrace_scope

	[[ -e $scope && ${MEMTUG_TEST_DISRUPTIVE-} == 1 ]] ||
		skip "needs Yama, and MEMTUG_TEST_DISRUPTIVE=1"
	# shellcheck disable=SC2064
	trap "echo $(<$scope) >$scope" EXIT
	echo 1 >$scope
	exits 3 "${powerless[@]}" "$memtug" doctor --json
	finds cma failed yama
	MEMTUG_PTRACER=parent exits 0 "${powerless[@]}" "$memtug" doctor --json
	finds cma ok
}

test_seccomp_against_one_path()
{
	for action in refuse absent kill; do
		exits 3 "$deny" $action process_vm_readv,process_vm_writev "$memtug" doctor --json
		finds cma failed seccomp
		finds copy ok
		has out 'denies process_vm_readv, process_vm_writev\.'
	done
}

test_seccomp_against_connecting()
{
	for call in memfd_create bind; do
		exits 1 "$deny" refuse $call "$memtug" doctor --json
		finds connection failed seccomp
		has out "denies $call\\."
	done
}

test_seccomp_against_what_is_optional()
{
	MEMTUG_PATHS=copy exits 0 "$deny" refuse membarrier "$memtug" doctor --json
	finds optional-calls warning seccomp
}

test_network_namespaces_and_their_cure()
{
	need_namespaces
	exits 1 "$memtug" doctor --json -- unshare --net "$memtug"
	finds connection failed namespaces
	has out socket_dir
	MEMTUG_SOCKET_DIR=$PWD exits 0 "$memtug" doctor --json -- unshare --net "$memtug"
	finds connection ok
}

test_pid_namespaces()
{
	need_namespaces
	exits 3 "$memtug" doctor --json -- unshare --pid --fork "$memtug"
	finds cma failed namespaces
	finds copy ok
}

test_user_namespaces()
{
	unshare --map-root-user true || skip "cannot make a user namespace"
	exits 3 "$memtug" doctor --json -- unshare --map-root-user "$memtug"
	finds cma failed namespaces
	has out 'user namespace'
}

test_the_descriptor_limit()
{
	ulimit -Sn 100
	MEMTUG_PATHS=copy exits 0 "$memtug" doctor --json --ranks 8
	finds descriptors ok
	MEMTUG_PATHS=copy exits 0 "$memtug" doctor --json --ranks 128
	finds descriptors warning descriptors
	# shellcheck disable=SC2016 # the inner shell expands it
	exits 1 sh -c 'ulimit -n 12; exec "$0" doctor --json' "$memtug"
	finds connection failed descriptors
}

test_a_bad_setting()
{
	MEMTUG_CREDITS=0 exits 2 "$memtug" doctor --json
	finds connection failed setting
}

test_a_command_that_does_not_start_memtug()
{
	for command in true /nowhere yes; do
		exits 1 "$memtug" doctor --json -- $command --
		finds connection failed command
	done
}

test_bad_arguments()
{
	for arguments in extra '--pin 0' '--pin lots' '--ranks 0' --ranks --js; do
		# shellcheck disable=SC2086 # several words
		exits 2 "$memtug" doctor $arguments
		is_empty out
	done
}

run_tests "$@"
