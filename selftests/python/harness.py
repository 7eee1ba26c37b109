# SPDX-License-Identifier: GPL-2.0
"""Runs each test in forked processes, one for each rank, and prints TAP. Arguments pick tests."""

import contextlib
import faulthandler
import os
import re
import signal
import sys
import tempfile
import time
import traceback
import warnings

PATIENCE = 120  # seconds, which only a hang takes
TESTS = {}

os.environ["MEMTUG_SETTINGS_FILE"] = "/dev/null"
warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)


def add_test(name, size, main):
    """main(rank, folder) runs in each rank. The ranks share the folder."""
    TESTS[name] = size, main


def processes(size):
    return lambda test: add_test(test.__name__, size, test)


@contextlib.contextmanager
def raises(kind, pattern=""):
    caught = []
    try:
        yield caught
    except kind as error:
        assert re.search(pattern, str(error)), error
        caught.append(error)
    else:
        raise AssertionError(f"nothing raised {kind}")


def eventually(condition):
    while not condition():
        time.sleep(0.002)


def die():
    """The harness takes this death for a success."""
    os.kill(os.getpid(), signal.SIGKILL)


def start_rank(main, rank, folder):
    if pid := os.fork():
        return pid
    try:
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR2)
        main(rank, folder)
    except BaseException:
        print(f"rank {rank}: {traceback.format_exc()}", file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)


def run_test(size, main):
    with tempfile.TemporaryDirectory(prefix="memtug-test.") as folder:
        left = {start_rank(main, rank, folder) for rank in range(size)}
        deadline, passed = time.monotonic() + PATIENCE, True
        while left and passed and time.monotonic() < deadline:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid in left:
                left.remove(pid)
                passed = os.waitstatus_to_exitcode(status) in (0, -signal.SIGKILL)
            elif not pid:
                time.sleep(0.01)
        for pid in left:
            if passed:
                os.kill(pid, signal.SIGUSR2)
            time.sleep(0.2)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        return passed and not left


def run_tests():
    names = sys.argv[1:] or list(TESTS)
    failures = 0
    print(f"TAP version 13\n1..{len(names)}", flush=True)
    for number, name in enumerate(names, 1):
        passed = run_test(*TESTS[name])
        failures += not passed
        print(f"{'ok' if passed else 'not ok'} {number} {name}", flush=True)
    sys.exit(bool(failures))
