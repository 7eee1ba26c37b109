# SPDX-License-Identifier: BSD-2-Clause
"""Who is measured, and how each is started. Most run the tests of memtug bench, from one source."""

import os
import shutil
from typing import NamedTuple

from . import BUILD, MEMTUG, Options, output_of

HAS_MODULE = os.access("/dev/memtug", os.R_OK | os.W_OK)
# Nothing but shared memory and loopback. In a user namespace of its own, everyone is root.
COMMON_ENV = """UCX_TLS=sm,self UCX_LOG_FILE=stderr OMPI_MCA_oob_tcp_if_include=lo
    PRTE_MCA_oob_tcp_if_include=lo OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"""
SM = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm,rdma"
SM_NO_CMA = f"{SM} OMPI_MCA_smsc=^cma OMPI_MCA_btl_vader_single_copy_mechanism=none"
ON_UCX = """OMPI_MCA_pml=ucx OMPI_MCA_btl=self OMPI_MCA_osc=sm,ucx
    OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any"""
NO_CMA = "UCX_TLS=posix,sysv,self"


class Program(NamedTuple):
    family: str  # only a peer has one, which is its line in a chart
    command: list[str]  # the test and its options follow
    launcher: list[str] = []  # ends in mpirun, unless the command starts its own ranks


class Contender(NamedTuple):
    name: str
    program: Program
    description: str
    env: str = ""
    usable: bool = True


def installed_contenders(options: Options) -> list[Contender]:
    """The peers are conda-forge's builds if there are any, but "vader" is always the system's."""
    system = f"{BUILD}/libexec"
    peers, prefix = (f"{system}/conda", f"{options.conda}/bin/") if options.conda else (system, "")
    components = output_of(f"{prefix}ompi_info", "--parsable")
    memtug = Program("", [MEMTUG, "bench"])
    provider = Program("", [f"{system}/bench-mpi"], [MEMTUG, "exec", "--", "mpirun"])
    ucx = Program("UCX", [f"{peers}/bench-ucx"])
    ompi = Program("Open MPI", [f"{peers}/bench-mpi"], [f"{prefix}mpirun"])
    vader = Program("Open MPI", [f"{system}/bench-mpi"], ["mpirun"])
    shm = Program("libfabric", [f"{peers}/bench-fabric"])
    # fmt: off
    table = [
        Contender("memtug", memtug, "memtug at its defaults, with no module"),
        Contender("module", memtug, "memtug at its defaults, with the module", usable=HAS_MODULE),
        Contender("device", memtug, "memtug with the device path forced",
                  "MEMTUG_PATHS=device", usable=HAS_MODULE),
        Contender("provider", provider, "The system's Open MPI on memtug's provider, with no "
                  "module", usable=(BUILD / "lib/libfabric/libmemtug-fi.so").exists()),
        Contender("ucx", ucx, "UCX at its defaults"),
        Contender("ucx-nocma", ucx, "The same with CMA off", NO_CMA),
        Contender("ucx-eager", ucx, "The same with CMA off, no rendezvous, and segments of 32 KiB",
                  f"{NO_CMA} UCX_RNDV_THRESH=inf UCX_MM_SEG_SIZE=32k"),
        # This and fi_pingpong listen on every address, so they run only where loopback is alone.
        Contender("perftest", Program("UCX", [f"{prefix}ucx_perftest"]),
                  "ucx_perftest, which neither writes nor checks its data", "", options.isolated),
        Contender("ompi", ompi, "Open MPI on its shared-memory transport, at its defaults", SM),
        Contender("ompi-nocma", ompi, "The same with CMA off", SM_NO_CMA),
        Contender("ompi-ucx", ompi, "Open MPI on UCX", ON_UCX, usable="mca:pml:ucx:" in components),
        Contender("ompi-ucx-nocma", ompi, "The same with CMA off",
                  f"{ON_UCX} {NO_CMA}", usable="mca:pml:ucx:" in components),
        Contender("ompi-ucc", ompi, "The same with CMA off, and the collectives of UCC",
                  f"{ON_UCX} {NO_CMA} OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100",
                  usable="mca:coll:ucc:" in components),
        Contender("vader", vader,
                  "The system's Open MPI on its shared-memory transport, at its defaults", SM),
        Contender("vader-coll", vader, "The same with CMA off, and its shared-memory collectives",
                  f"{SM_NO_CMA} OMPI_MCA_coll_sm_priority=100"),
        Contender("shm", shm, "libfabric's shm provider at its defaults"),
        Contender("shm-nocma", shm, "The same with CMA off", "FI_SHM_DISABLE_CMA=1"),
        Contender("pingpong", Program("", ["fi_pingpong"]),
                  "fi_pingpong, which neither writes nor checks its data", "", options.isolated),
        Contender("limits", Program("", [f"{system}/limits"]),
                  "What two processes can do with no library"),
        Contender("scale", Program("", [f"{system}/scale"]),
                  "memtug with many ranks, clients, senders or ignore masks"),
    ]
    # fmt: on
    files = {c.name: c.program.command[:1] + c.program.launcher[-1:] for c in table}
    return [each for each in table if each.usable and all(map(shutil.which, files[each.name]))]
