# SPDX-License-Identifier: BSD-2-Clause
"""The inputs of HPC Challenge and LAMMPS, and the figures in their output."""

import re
from pathlib import Path

from . import TOP, Json

PROGRAMS = {"hpcc": "hpcc", "lammps": "lmp"}

# The rows of HPC Challenge that use MPI: each one's key in its summary, unit, and factor to that.
HPCC_ROWS = {
    "HPL": ("HPL_Tflops", "Gflop/s", 1e3),
    "PTRANS": ("PTRANS_GBs", "GB/s", 1),
    "RandomAccess": ("MPIRandomAccess_GUPs", "Mmsg/s", 1e3),
    "FFT": ("MPIFFT_Gflops", "Gflop/s", 1),
    "ping-pong latency": ("AvgPingPongLatency_usec", "ns", 1e3),
    "ping-pong bandwidth": ("AvgPingPongBandwidth_GBytes", "GB/s", 1),
    "ring latency": ("RandomlyOrderedRingLatency_usec", "ns", 1e3),
    "ring bandwidth": ("RandomlyOrderedRingBandwidth_GBytes", "GB/s", 1),
}


def hpcc_input(ranks: int, quick: bool) -> str:
    """One value a line: the output, the matrix's order, its block, the grid of ranks, and then the
    variants of HPL. The order sets the size of every other test too."""
    rows = 2 if ranks > 2 else 1
    problem = [1, 500 if quick else 1000, 1, 64, 0, 1, rows, ranks // rows, 16.0]
    variants = [1, 2, 1, 4, 1, 2, 1, 1, 1, 1, 1, 1, 2, 64, 0, 0, 1, 8]
    lines = ["memtug", "bench", "HPL.out", 8, *problem, *variants, "#", 0, 0, 0, 0]
    return "".join(f"{line}\n" for line in lines)


def prepare(name: str, folder: Path, ranks: int, steps: int, quick: bool) -> list[str]:
    """Returns the command, which must run in the folder."""
    if name == "hpcc":
        (folder / "hpccinf.txt").write_text(hpcc_input(ranks, quick))
        (folder / "hpccoutf.txt").unlink(missing_ok=True)
        return [PROGRAMS[name]]
    script = f"{TOP}/tools/bench/inputs/lammps.in"
    return [PROGRAMS[name], "-in", script, *f"-log none -nocite -var steps {steps}".split()]


def figures(name: str, folder: Path, output: str) -> list[Json]:
    """None if the program did not finish, or found its own results wrong."""
    if name == "lammps":
        loops = re.findall(r"Loop time of (\S+) on \d+ procs for (\d+) steps", output)
        return [
            dict(test="LAMMPS, a step", size=0, unit="ns", median=float(time) * 1e9 / int(steps))
            for time, steps in loops
        ]
    values = dict(re.findall(r"(?m)^(\w+)=(.*)", (folder / "hpccoutf.txt").read_text()))
    return [
        dict(test=f"HPCC {test}", size=0, unit=unit, median=float(values[key]) * factor)
        for test, (key, unit, factor) in HPCC_ROWS.items()
        if values.get("Success") == "1"
    ]
