# SPDX-License-Identifier: BSD-2-Clause
"""Prepares this machine for a run, and describes it."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

from . import BUILD, CPUS, TOP, output_of, say

# The pkg-config package of each peer's program, libexec/bench-NAME.
PACKAGES = {"mpi": "ompi-c", "mpich": "mpich", "ucx": "ucx", "fabric": "libfabric"}
CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000


def install_conda_peers() -> str:
    """Returns their prefix, which is in the project's cache."""
    say("using conda-forge's Open MPI, UCX and libfabric; the first run installs them")
    create = "micromamba create -y -q -p ./env -c conda-forge openmpi ucx libfabric"
    command = ["bash", "-c", f". tools/vm/common.sh; cached bench-peers {create}"]
    return subprocess.check_output(command, cwd=TOP, text=True).strip() + "/env"


def build_peers(conda: str, only_mpi: bool) -> list[str]:
    """Leaves out a peer whose library is missing, and returns the versions of the libraries."""
    versions, targets = [], []
    for name, package in PACKAGES.items():
        if only_mpi and not name.startswith("mpi"):
            continue
        library = package.replace("ompi-c", "openmpi")
        for record in Path(conda, "conda-meta").glob(f"{library}-[0-9]*.json") if conda else ():
            versions.append(f"conda-forge: {library} {record.name.split('-')[1]}")
            targets += [f"conda/bench-{name}"] * (not only_mpi)
        if version := output_of("pkg-config", "--modversion", package):
            versions.append(f"system: {library} {version}")
            targets += [f"bench-{name}"] + [f"halo-{name}"] * name.startswith("mpi")
        elif not conda:
            say(f"{package} is not installed, so it is left out")
    for folder in sorted(Path("/usr/include/iceoryx").glob("v2*"))[-1:]:
        versions.append(f"system: iceoryx {folder.name[1:]}")
        targets.append("bench-iceoryx")
    variables = [f"BUILD={BUILD}", f"CONDA={conda}", f"PEERS={' '.join(targets)}"]
    if targets:
        subprocess.check_call(["make", "-s", *variables, "bench-peers"], cwd=TOP)
    return versions


def isolate_network() -> bool:
    """Moves this process to a network namespace that has only loopback, if it may."""
    unshare = ctypes.CDLL(None).unshare
    maps = {"setgroups": "deny", "uid_map": f"0 {os.getuid()} 1", "gid_map": f"0 {os.getgid()} 1"}
    if unshare(CLONE_NEWNET):
        # There is no way back, and some systems allow a user namespace but no rights in it.
        allowed = output_of("unshare", "-rn", "sh", "-c", "ip link set lo up && echo yes")
        if not allowed or unshare(CLONE_NEWUSER | CLONE_NEWNET):
            say("cannot make a network namespace, so peers that listen on a network are left out")
            return False
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    subprocess.check_call(["ip", "link", "set", "lo", "up"])
    return True


def describe() -> dict[str, str]:
    def find(pattern: str, command: str) -> str:
        found = re.search(pattern, output_of(*command.split()))
        return found[1] if found else ""

    compiler = find("(.*)", os.environ.get("CC", "gcc") + " --version")
    return {
        "cpu": find(r"model name\s*: (.*)", "cat /proc/cpuinfo"),
        "cpus": str(len(CPUS)),
        "hypervisor": find("Hypervisor vendor: *(.*)", "lscpu"),
        "kernel": find(r"(\d+\.\d+)", "uname -r"),
        "compiler": re.sub(r" \(.*\)", "", compiler),
        "page": str(os.sysconf("SC_PAGESIZE")),
        "huge_pages": find("HugePages_Total: *(.*)", "cat /proc/meminfo"),
        "thp": find(r"\[(.*)\]", "cat /sys/kernel/mm/transparent_hugepage/enabled") or "never",
    }
