# SPDX-License-Identifier: BSD-2-Clause
"""Who is measured, and how each is started. A peer's program has memtug in it too."""

import shutil
from typing import NamedTuple

from . import BUILD, MEMTUG, Options, output_of

# Nothing but shared memory and loopback. In a user namespace of its own, everyone is root.
COMMON_ENV = """UCX_TLS=sm,self UCX_LOG_FILE=stderr OMPI_MCA_oob_tcp_if_include=lo
    PRTE_MCA_oob_tcp_if_include=lo OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"""
SM = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm,rdma"
SM_NO_CMA = f"{SM} OMPI_MCA_smsc=^cma OMPI_MCA_btl_vader_single_copy_mechanism=none"
ON_UCX = """OMPI_MCA_pml=ucx OMPI_MCA_btl=self OMPI_MCA_osc=sm,ucx
    OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any"""
NO_CMA = "UCX_TLS=posix,sysv,self"


class Contender(NamedTuple):
    command: list[str]  # the test and its options follow
    description: str
    env: str = ""
    launcher: list[str] = []  # ends in mpirun, unless the command starts its own ranks
    usable: bool = True


def installed_contenders(options: Options) -> dict[str, Contender]:
    """The peers are conda-forge's builds if there are any, unless they are called the system's."""
    system = f"{BUILD}/libexec"
    peers, prefix = (f"{system}/conda", f"{options.conda}/bin/") if options.conda else (system, "")
    components = output_of(f"{prefix}ompi_info", "--parsable")
    ucx, system_mpi = [f"{peers}/bench-ucx"], [f"{system}/bench-mpi"]

    def ompi(description: str, env: str, needs: str = "") -> Contender:
        # Open MPI 5 will not start on loopback if there is another interface.
        usable = needs in components and (options.isolated or not options.conda)
        return Contender([f"{peers}/bench-mpi"], description, env, [f"{prefix}mpirun"], usable)

    # fmt: off
    table = {
        "memtug": Contender([MEMTUG, "bench"], "memtug alone"),
        "ucx": Contender(ucx, "UCX at its defaults"),
        "ucx-eager": Contender(ucx, "The same with CMA off, no rendezvous, and segments of 32 KiB",
                               f"{NO_CMA} UCX_RNDV_THRESH=inf UCX_MM_SEG_SIZE=32k"),
        "ompi-sys": Contender(system_mpi, "The system's Open MPI on its shared-memory transport",
                              SM, ["mpirun"]),
        "ompi-sys-coll": Contender(system_mpi, "The same with CMA off, and coll/sm",
                                   f"{SM_NO_CMA} OMPI_MCA_coll_sm_priority=100", ["mpirun"]),
        "ompi": ompi("Open MPI on its shared-memory transport", SM),
        "ompi-ucx": ompi("Open MPI on UCX", ON_UCX, "mca:pml:ucx:"),
        "ompi-ucx-nocma": ompi("The same with CMA off", f"{ON_UCX} {NO_CMA}", "mca:pml:ucx:"),
        "ompi-ucc": ompi("The same with the collectives of UCC", f"{ON_UCX} {NO_CMA} "
                         "OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100",
                         "mca:coll:ucc:"),
        "shm": Contender([f"{peers}/bench-fabric"], "libfabric's shm provider"),
        "tcp": Contender([f"{system}/bench-fabric"], "The system's libfabric on tcp;ofi_rxm"),
        # Open MPI 5 runs the system's programs, as it must for those that Debian has built.
        "exec-ompi-sys": Contender(system_mpi, "The system's Open MPI under memtug exec", "",
                                   ["mpirun"], options.isolated),
        "exec-ompi": Contender(system_mpi, "conda-forge's Open MPI under memtug exec",
                               f"LD_LIBRARY_PATH={options.conda}/lib", [f"{prefix}mpirun"],
                               options.isolated and bool(options.conda)),
        "exec-mpich": Contender([f"{system}/bench-mpich"], "The system's MPICH under memtug exec",
                                "", ["mpiexec.mpich"], options.isolated),
        # These two listen on every address, so they run only where loopback is alone.
        "perftest": Contender([f"{prefix}ucx_perftest"], "ucx_perftest", usable=options.isolated),
        "pingpong": Contender(["fi_pingpong"], "fi_pingpong", usable=options.isolated),
        "limits": Contender([f"{system}/limits"], "What two processes can do with no library"),
        "scale": Contender([f"{system}/scale"], "memtug with many ranks, clients or messages"),
        "publish": Contender([f"{system}/publish"], "memtug's long samples and its short ones"),
        "kills": Contender([f"{system}/kills"], "memtug's publishers and subscribers, killed"),
        "iceoryx": Contender([f"{system}/bench-iceoryx"], "The system's iceoryx, by its C binding",
                             usable=bool(shutil.which("iox-roudi"))),
    }
    # fmt: on
    return {
        name: each
        for name, each in table.items()
        if each.usable and all(map(shutil.which, each.command[:1] + each.launcher[-1:]))
    }
