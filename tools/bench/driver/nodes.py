# SPDX-License-Identifier: BSD-2-Clause
"""A second node: a network namespace with a host name of its own, on a virtual cable to ours."""

import os
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator

from . import output_of

ADDRESSES = ["10.0.0.1", "10.0.0.2"]
DEVICE = "near"


def shell(script: str, *prefix: str) -> None:
    subprocess.check_call([*prefix, "sh", "-ec", script])


def connect(pid: int, enter: list[str]) -> None:
    shell(f"""ip link add {DEVICE} type veth peer name far netns {pid}
        ip address add {ADDRESSES[0]}/24 dev {DEVICE}; ip link set {DEVICE} up""")
    far = f"ip link set lo up; ip address add {ADDRESSES[1]}/24 dev far; ip link set far up"
    shell(f"hostname far; {far}", *enter)
    for _ in range(500):
        states = output_of("ip", "link") + output_of(*enter, "ip", "link")
        if states.count("state UP") == 2:
            return
        time.sleep(0.01)
    raise OSError("the cable to the second node did not come up")


def end_processes_on(network: str) -> None:
    """A launcher that is interrupted may leave its ranks on the other node spinning."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "ns/net") == network:
                os.kill(int(process.name), signal.SIGKILL)


@contextmanager
def second_node(folder: Path) -> Iterator[str]:
    """Gives a program that stands in for ssh. The caller has a network namespace of its own."""
    command = ["unshare", "--net", "--uts", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        assert node.stdout
        if not node.stdout.readline():
            raise OSError("cannot make a namespace for the second node")
        # While this is open, no other namespace can get the same number.
        network = os.open(f"/proc/{node.pid}/ns/net", os.O_RDONLY)
        enter = ["nsenter", "-t", str(node.pid), "-n", "-u"]
        bare = ["env", "-i", f"PATH={os.environ['PATH']}", f"HOME={folder}", "UCX_TLS=tcp,self"]
        agent = folder / "agent"
        agent.write_text(f"""#!/bin/sh
            [ "$1" = {ADDRESSES[1]} ] && enter='{" ".join(enter)}' || enter=
            shift
            exec $enter {shlex.join(bare)} sh -c "$*"\n""")
        agent.chmod(0o700)
        try:
            connect(node.pid, enter)
            yield str(agent)
        finally:
            output_of("ip", "link", "del", DEVICE)
            end_processes_on(os.readlink(f"/proc/self/fd/{network}"))
            os.close(network)
