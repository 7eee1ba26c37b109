# SPDX-License-Identifier: BSD-2-Clause
"""A job: one run of one program."""

from typing import NamedTuple

from . import CPUS


class Job(NamedTuple):
    contender: str
    arguments: str
    label: str = ""  # says how this memtug differs from one at its defaults
    prefix: str = ""  # what follows "env": variables, or a command such as prlimit
    ranks: int = 2
    cpus: int = len(CPUS)
    against: "Job | None" = None  # a rival that cannot share the processes, and runs just after
    nodes: int = 1
