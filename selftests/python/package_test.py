# SPDX-License-Identifier: GPL-2.0
"""The package memtug: right results, clear errors, and no crash whatever the program does."""

import asyncio
import copy
import ctypes
import errno
import gc
import multiprocessing
import operator
import os
import pickle
import re
import resource
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from harness import PATIENCE, add_test, die, eventually, processes, raises, run_tests

import memtug

LONG = 1 << 20  # a message that waits for its receive


def ranks(size, **options):
    def register(test):
        def main(rank, folder):
            with memtug.join(rank=rank, size=size, name=folder, **options) as job:
                test(job)

        add_test(test.__name__, size, main)

    return register


def numbers(count, seed=0):
    return np.arange(count, dtype=np.int32) * 7 + seed


def equal(got, expected):
    assert np.array_equal(got, expected), (got, expected)


def meet(job):
    with job.group() as group:
        group.barrier()


def share(job, region):
    """Opens the other rank's region."""
    job.send(region.key, 1 - job.rank)
    key = bytearray(job.probe(1 - job.rank).length)
    job.receive(key, 1 - job.rank)
    return job.open(1 - job.rank, key)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@ranks(2)
def messages_of_every_size_arrive_with_their_envelope(job):
    for count in 0, 1, 1000, LONG:
        if job.rank == 0:
            job.send(numbers(count), 1, 2**64 - 1)
            continue
        room = np.full(count + 1, -1, np.int32)
        assert job.probe(tag=None) == (0, 2**64 - 1, 4 * count)
        assert job.receive(room, tag=None).envelope == (0, 2**64 - 1, 4 * count)
        equal(room, [*numbers(count), -1] if count < LONG else np.append(numbers(count), -1))


@ranks(1)
def any_layout_gives_the_items_in_order(job):
    layouts = [
        lambda a: a,
        lambda a: a.T,
        lambda a: a[::-1, 1::2],
        lambda a: a[:, 1:3, ::-3],
        lambda a: a[1:, :, 2:],
        lambda a: a[1, 1, 1:2].reshape(()),
        lambda a: a[:0],
    ]
    for wrap in lambda a: a, memoryview, OnlyDLPack:
        for layout in layouts:
            whole, got, expected = numbers(120).reshape(4, 5, 6), *np.zeros((2, 4, 5, 6), np.int32)
            flat = np.zeros(layout(whole).size, np.int32)
            job.send(wrap(layout(whole)), 0)
            job.receive(flat)
            equal(flat, layout(whole).ravel())
            job.send(flat, 0)
            job.receive(wrap(layout(got)))
            layout(expected)[...] = layout(whole)
            equal(got, expected)
    spaced = numbers(8)
    job.send(np.int32(-1), 0)
    job.receive(spaced[::2])
    equal(spaced, [-1, *numbers(8)[1:]])


@ranks(1)
def contiguous_buffers_are_not_copied(job):
    for wrap in memoryview, OnlyDLPack:
        data, got = np.zeros(4, np.uint8), bytearray(4)
        with job.register(wrap(data)) as region, job.open(0, region.key) as remote:
            data[:] = 7
            remote.get(got)
        assert got == b"\7" * 4


@ranks(1)
def bad_buffers_and_arguments_are_refused(job):
    frozen = np.broadcast_to(np.zeros(1), 4)
    for destination in b"four", frozen:
        with raises(BufferError, "read-only"):
            job.receive(destination)
        with raises(BufferError, "read-only"):
            job.register(destination, writable=True)
    records = np.zeros(2, [("n", int), ("x", object)])
    pointers = (
        np.empty(2, object),
        records,
        records[["n"]],
        memoryview(records[["n"]]),
        (ctypes.c_char_p * 2)(),
    )
    for buffer in pointers:
        with raises(TypeError, "objects or pointers"):
            job.receive(buffer, block=False)
    job.send(np.zeros(2, [("Oz", complex)]), 0)
    with raises(TypeError, "neither"):
        job.send("text", 0)
    liar = OnlyDLPack(numbers(1))
    used = liar.__dlpack__()
    job.send(used, 0)
    for capsule in used, 5:
        liar.__dlpack__ = lambda capsule=capsule, **_: capsule
        with raises(BufferError, "capsule"):
            job.send(liar, 0)
    with raises(BufferError, "contiguous"):
        job.register(numbers(8)[::2])
    for rank in -1, 1:
        with raises(ValueError, "no rank"):
            job.receive(bytearray(1), rank)
    for timeout in -1, float("nan"):
        with raises(ValueError, "timeout"):
            job.receive(bytearray(1), timeout=timeout)
    with raises(TypeError, "cannot hold"):
        memtug.empty(3, object)
    with raises(ValueError, "negative"):
        memtug.empty((-1, -1))
    with raises(memtug.Error, "key"):
        job.open(0, b"nonsense")
    with raises(memtug.Error, "spin_us"):
        memtug.join(settings={"spin_us": "banana"})
    with raises(TypeError, "rank and size"):
        memtug.join(rank=0)


@ranks(1)
def blank_and_copied_objects_are_harmless(job):
    kinds = [kind for kind in vars(memtug._core).values() if isinstance(kind, type)]
    kinds += memtug.Job, memtug.Endpoint, memtug.Group
    makers = [lambda kind=kind: kind.__new__(kind) for kind in kinds]
    real = job, job.group(), job.register(b"x"), job.receive(bytearray(1), tag=9, block=False)
    makers += [lambda thing=thing: copy.copy(thing) for thing in real]
    tried = 0
    for make in makers:
        try:
            thing = make()
        except TypeError:
            continue
        for name in dir(thing) if type(thing).__module__.startswith("memtug") else ():
            for arguments in (), (0,), (bytearray(8),), (bytearray(8), 0):
                try:
                    tried += 1
                    re.search("^_|_async$", name) or getattr(thing, name)(*arguments)
                except Exception:
                    pass
    assert tried


@ranks(1)
def a_buffer_may_close_the_job_while_it_is_borrowed(job):
    class Treacherous:
        def __dlpack__(self, **_):
            other.abort()
            return numbers(LONG).__dlpack__()

    for call in "send", "receive", "register", "get", "allreduce":
        other = memtug.join()
        owners = {"get": other.open(0, other.register(b"x").key), "allreduce": other.group()}
        with raises(memtug.Closed):
            arguments = [0] if call == "send" else []
            getattr(owners.get(call, other), call)(Treacherous(), *arguments)


@ranks(2)
def a_truncation_and_a_timeout_are_errors_that_lose_nothing(job):
    room = bytearray(4)
    if job.rank == 0:
        job.receive(room, 1)
        job.send(b"abcdef", 1)
        with raises(memtug.TimedOut) as caught:
            job.send(numbers(LONG), 1, 5, timeout=0.01)
        if request := caught[0].request:
            with raises(memtug.Cancelled):
                request.wait()
    else:
        with raises(memtug.TimedOut) as caught:
            job.receive(room, timeout=0.01)
        assert caught[0].request is None
        with raises(memtug.TimedOut):
            job.probe(timeout=0)
        request = job.receive(room, block=False)
        with raises(memtug.TimedOut) as caught:
            request.wait(0)
        assert pickle.loads(pickle.dumps(caught[0])).errno == errno.ETIMEDOUT
        job.send(b"go", 0)
        with raises(memtug.Truncated, "longer.*6 bytes came for 4"):
            request.wait()
        assert room == b"abcd" and request.envelope.length == 6
    meet(job)


@ranks(2)
def a_dead_rank_ends_every_kind_of_wait(job):
    group = job.group()
    group.barrier()
    if job.rank == 1:
        die()
    with raises(memtug.PeerFailed, "member 1"):
        group.barrier()
    with raises(memtug.PeerFailed, "every other rank"):
        job.receive(bytearray(1))
    with raises(memtug.PeerFailed, "every other rank"):
        job.probe()
    with raises(memtug.PeerFailed):
        job.receive(bytearray(1), 1)
    with raises(memtug.PeerFailed):
        job.send(numbers(LONG), 1)

    async def await_it():
        await job.receive(bytearray(1), block=False)

    with raises(memtug.PeerFailed):
        asyncio.run(await_it())
    assert group.shrink().size == 1


@ranks(2)
def an_operation_keeps_its_buffer_and_a_close_delivers_it(job):
    if job.rank == 0:
        data = numbers(LONG)
        alive = weakref.ref(data)
        job.send(data, 1, block=False)
        del data
        gc.collect()
        assert alive() is not None
        job.send(b"", 1, 1)
        job.close(PATIENCE)
        assert alive() is None
        return
    fixed = bytearray(8)
    request = job.receive(fixed, 1, block=False)
    with raises(BufferError):
        fixed.clear()
    job.receive(bytearray(), 0, 1)
    got = np.empty(LONG, np.int32)
    job.receive(got, 0)
    equal(got, numbers(LONG))
    job.close()
    with raises(memtug.Cancelled):
        request.wait()
    fixed.clear()


@ranks(2)
def a_close_reports_a_send_that_nobody_takes(job):
    if job.rank == 0:
        job.send(numbers(LONG), 1, 1, block=False)
        with raises(memtug.TimedOut):
            job.close(0.01)
        assert job.closed
    else:
        with raises(memtug.PeerFailed):
            job.receive(bytearray(1), 0)


@ranks(2)
def get_and_put_reach_any_memory(job):
    for mine in np.empty(LONG, np.int32), memtug.empty(LONG, np.int32):
        mine[:] = numbers(LONG, job.rank)
        with job.register(mine, writable=True) as region, share(job, region) as remote:
            got = np.zeros(2 * LONG - 2, np.int32)
            remote.get(got[::2], 4, block=False).wait()
            equal(got[::2], numbers(LONG, 1 - job.rank)[1:])
            with raises(memtug.Error) as caught:
                remote.get(bytearray(2), remote.length - 1)
            assert caught[0].errno == errno.ERANGE
            remote.put(numbers(3)[::-1], 8)
            meet(job)
            equal(mine[2:5], [14, 7, 0])
        with raises(memtug.Closed, "remote"):
            remote.get(got)


def mapped(array):
    address = array.__array_interface__["data"][0]
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "memtug-memory" in line]
    return any(int(start, 16) <= address < int(end, 16) for start, end in spans)


@ranks(2)
def arrays_outlive_their_region_their_owner_and_the_job(job):
    mine = memtug.empty((2, 1000), np.int32)
    mine[:] = job.rank + 1
    region = job.register(mine, writable=job.rank == 1)
    remote = share(job, region)
    theirs = remote.array(np.int32, (2, 1000))
    assert mapped(mine) and (theirs == 2 - job.rank).all()
    assert theirs.flags.writeable == (job.rank == 0)
    with raises(TypeError):
        remote.array(np.int32, 2001)
    meet(job)
    if job.rank == 1:
        with raises(ValueError):
            theirs.flags.writeable = True
        eventually(lambda: mine[1, 1] == 9)
        die()
    remote.verify()
    theirs[1, 1] = 9
    with raises(memtug.PeerFailed):
        job.receive(bytearray(1), 1)
    with raises(memtug.Error):
        remote.verify()
    remote.close()
    theirs[:] = 3
    job.close()
    del remote, region
    gc.collect()
    theirs[:] = 4
    assert (mine == 1).all() and (theirs == 4).all()


@ranks(1)
def memory_goes_with_its_last_user(job):
    class Stale:
        pass

    for order in (0, 1, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1):
        other = memtug.join()
        array = memtug.empty(4 << 20)
        array[-1] = 5
        stale = Stale()
        stale.__array_interface__ = array.__array_interface__
        region = other.register(array)
        remote = other.open(0, region.key)
        view = remote.array(float)
        del array
        for step in order:
            (region, remote, other)[step].close()
            assert view[-1] == 5
        assert mapped(stale)
        del view
        assert not mapped(stale)
    job.close()
    with raises(memtug.Closed, "none open"):
        memtug.empty(1)


def check_collectives(job):
    group, rank = job.group(), job.rank
    everyone = np.array([numbers(6, member) for member in range(3)])
    mine, out = everyone[rank], np.zeros(6, np.int32)
    group.allreduce(mine, out, "max")
    equal(out, everyone[2])
    group.scan(mine, out)
    equal(out, everyone[: rank + 1].sum(0))
    group.exscan(mine, out)
    equal(out, everyone[: rank or 1].sum(0))
    group.reduce(mine, out, "xor", 1)
    assert rank != 1 or (out == np.bitwise_xor.reduce(everyone)).all()
    group.broadcast(b"x" * 24 if rank == 2 else out, 2)
    assert rank == 2 or out.tobytes() == b"x" * 24
    group.reduce_scatter(mine, out[:2])
    equal(out[:2], everyone.sum(0)[2 * rank :][:2])
    group.alltoall(mine, out)
    equal(out, everyone[:, 2 * rank : 2 * rank + 2].ravel())
    group.scatter(everyone if rank == 1 else None, out, 1)
    equal(out, mine)
    gathered = np.zeros((6, 3), np.int32).T
    group.gather(mine, gathered if rank == 0 else None)
    assert rank or (gathered == everyone).all()
    group.allgather(mine, gathered)
    equal(gathered, everyone)

    counts, start = [4, 0, 2], [0, 4, 4][rank]
    block = np.zeros(counts[rank], np.int32)
    group.reduce_scatter(mine, block, counts=counts)
    equal(block, everyone.sum(0)[start:][: len(block)])
    group.allgather(block, out, counts=counts)
    equal(out, everyone.sum(0))
    group.scatter(mine, block, 2, counts=counts)
    group.gather(block, out, 1, counts=counts)
    assert rank != 1 or (out == everyone[2]).all()
    blocks = np.zeros((3, len(block)), np.int32)
    group.alltoall(mine, blocks, counts=counts, out_counts=[len(block)] * 3)
    equal(blocks, everyone[:, start : start + len(block)])

    long = [np.full(LONG // 4, rank + step, np.float32) for step in range(3)]
    for request in [group.allreduce(array, op="average", block=False) for array in long]:
        request.wait()
    assert all((array == step + 1).all() for step, array in enumerate(long))
    part = group.split(None if rank == 1 else 0, -rank)
    assert part is None if rank == 1 else (part.rank, part.size) == (1 - rank // 2, 2)
    group.barrier()


@ranks(3)
def every_collective_is_right(job):
    check_collectives(job)


@ranks(3, settings={"node": "alone", "conduits": "provider=tcp,interface=lo"})
def every_collective_is_right_across_nodes(job):
    assert job.nodes == 3
    check_collectives(job)


@ranks(2)
def the_buffers_of_a_collective_may_overlap_in_any_way(job):
    group, rank = job.group(), job.rank
    own = [3, 1][rank]
    cases = [
        (group.allreduce, 4, 4, {}),
        (group.reduce, 4, 4, {}),
        (group.scan, 4, 4, {}),
        (group.allgather, 2, 4, {}),
        (group.allgather, own, 4, {"counts": [3, 1]}),
        (group.gather, 2, 4, {"root": 1}),
        (group.scatter, 4, own, {"counts": [3, 1], "root": 1}),
        (group.reduce_scatter, 4, 2, {}),
        (group.reduce_scatter, 4, own, {"counts": [3, 1]}),
        (group.alltoall, 4, 4, {}),
        (group.alltoall, 4, 2 * own, {"counts": [3, 1], "out_counts": [own, own]}),
    ]
    for call, sent, received, options in cases:
        for start in range(9):
            got, expected = numbers(14, rank), numbers(14, rank)
            call(got[4:][:sent].copy(), expected[start:][:received], **options)
            call(got[4:][:sent], got[start:][:received], **options)
            equal(got, expected)


@ranks(2, progress_thread=False)
def every_type_reduces_and_a_refused_call_starts_nothing(job):
    group = job.group()
    for dtype in "bBhHiIlLqQefdFD?":
        for wrap in [memoryview] if dtype == "?" else [memoryview, OnlyDLPack]:
            values = np.array([[0, 1, 100, -3], [0, 1, 3, 0]]).astype(dtype)
            mine = values[job.rank].copy()
            group.allreduce(wrap(mine))
            equal(mine, values[0] + values[1])
            if dtype not in "FD":
                group.allreduce(wrap(values[job.rank]), wrap(mine), "min")
                equal(mine, values.min(0))
    if job.rank == 0:
        for dtype, op in ("i", "average"), ("f", "xor"), ("F", "max"), (">f", "sum"), ("g", "sum"):
            with raises(TypeError, "does not apply"):
                group.allreduce(np.zeros(2, dtype), op=op)
        with raises(TypeError, "same type"):
            group.allreduce(np.zeros(2, "f"), np.zeros(2, "i"))
        for call in group.allreduce, group.allgather, group.reduce_scatter, group.alltoall:
            with raises(ValueError, "bytes, not"):
                call(numbers(4), numbers(3))
        for counts in [1, 1], [5, -1], [4], [2**64 + 2, 2]:
            with raises(ValueError, "add up"):
                group.reduce_scatter(numbers(4), numbers(2), counts=counts)
        with raises(ValueError, "bytes, not"):
            group.reduce_scatter(numbers(4), numbers(2), counts=[3, 1])
    request = group.barrier(block=False)
    eventually(request.done)
    request.wait()
    if job.rank == 0:
        group.set_timeout(0.01)
        with raises(memtug.TimedOut, "member 1"):
            group.barrier()
        job.send(b"", 1)
    else:
        job.receive(bytearray(), 0)


@ranks(2)
def a_signal_ends_a_wait_only_if_its_handler_raises(job):
    seen = []
    signal.signal(signal.SIGALRM, lambda *_: seen.append(1))
    if job.rank == 1:
        time.sleep(0.05)
        group = job.group()
        time.sleep(0.05)
        group.barrier()
        job.receive(bytearray(), 0)
        return
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    group = job.group()
    group.barrier()
    eventually(lambda: seen)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    waits = [
        lambda: job.receive(bytearray(1)),
        lambda: job.send(numbers(LONG), 1, 1),
        job.probe,
        group.barrier,
        job.group,
        lambda: memtug.join(rank=0, size=2, name=f"alone-{os.getpid()}"),
    ]
    for wait in waits:
        with raises(KeyboardInterrupt):
            # The timer's thread runs only if the wait has released the GIL.
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            wait()
    job.send(b"", 1)
    signal.signal(signal.SIGALRM, lambda *_: job.abort())
    with raises((memtug.Cancelled, memtug.Closed)):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        job.receive(bytearray(1), 0)


@ranks(2)
def a_close_does_not_take_up_a_wait_that_ctrl_c_has_ended(job):
    if job.rank == 1:
        with raises(memtug.PeerFailed):
            job.receive(bytearray(1), 0)
        return
    request = job.send(numbers(LONG), 1, 1, block=False)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    # No bytecode runs between these calls, so the handler can run only in the wait.
    calls = partial(signal.setitimer, signal.ITIMER_REAL, 0.02), request.wait
    with raises(KeyboardInterrupt):
        list(map(operator.call, calls))
    job.close(0)


@ranks(2)
def threads_share_a_job_and_any_may_close_it(job):
    failures, rounds = [], [0] * 4

    def exchange(tag):
        got = np.empty(10 ** (tag + 1), np.int32)
        try:
            while True:
                request = job.receive(got, 1 - job.rank, tag, block=False)
                job.send(numbers(len(got), rounds[tag]), 1 - job.rank, tag)
                request.wait()
                equal(got, numbers(len(got), rounds[tag]))
                job.register(job.empty(8)).close()
                rounds[tag] += 1
        except memtug.Error as error:
            failures.append(error)

    threads = [threading.Thread(target=exchange, args=[tag]) for tag in range(4)]
    for thread in threads:
        thread.start()
    eventually(lambda: min(rounds) > 20)
    assert not failures
    if job.rank == 1:
        job.send(b"", 0, 9)
    else:
        job.receive(bytearray(), 1, 9)
        job.abort()
    for thread in threads:
        thread.join()
    assert len(failures) == 4
    job.abort()


@ranks(2)
def requests_can_be_awaited(job):
    async def main():
        rooms = [bytearray(1) for _ in range(50)]
        requests = [job.receive(room, tag=tag, block=False) for tag, room in enumerate(rooms)]
        never = job.receive(bytearray(1), tag=99, block=False)
        with raises(TimeoutError):
            await asyncio.wait_for(never, 0.01)
        with raises(memtug.Cancelled):
            await never
        waiting = asyncio.gather(*requests)
        await job.group().barrier(block=False)
        for tag in reversed(range(50)):
            await job.send(bytes([tag]), 1 - job.rank, tag, block=False)
            await asyncio.sleep(0)
        assert await waiting == requests and b"".join(rooms) == bytes(range(50))

    asyncio.run(main())


@ranks(1)
def a_callback_may_close_the_job(job):
    called = []
    job.receive(bytearray(1), tag=1, block=False).add_done_callback(lambda _: job.close())
    job.receive(bytearray(1), tag=2, block=False).add_done_callback(called.append)
    try:
        job.send(b"x", 0, 1)
    except memtug.Closed:
        pass
    eventually(lambda: called)
    with raises(memtug.Cancelled):
        called[0].wait()


@ranks(2, progress_thread=False)
def a_forked_child_gets_errors_and_copies(job):
    mine = memtug.empty(1000)
    mine[:] = 1
    region = job.register(mine, writable=True)
    remote, group = share(job, region), job.group()
    theirs = remote.array(float)
    request = job.receive(bytearray(1), job.rank, block=False)

    def child():
        for call in group.barrier, request.wait, remote.verify, lambda: job.send(b"", 0):
            with raises(memtug.Closed, "fork"):
                call()
        assert (mine == 1).all() and (theirs == 0).all()
        mine[:] = theirs[:] = 2
        for thing in region, remote, group, job:
            thing.close()
        with memtug.join() as own:
            assert own.empty(3).shape == (3,)

    # A child would inherit any lock of AddressSanitizer's that an ending thread still held.
    eventually(lambda: len(os.listdir("/proc/self/task")) == 1)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    group.barrier()
    assert process.exitcode == 0 and (mine == 1).all() and (theirs == 1).all()
    group.barrier()


def spawned_rank(rank, name):
    with memtug.join(rank=rank, size=2, name=name) as job:
        total = np.array([rank + 1])
        job.group().allreduce(total)
        assert total == 3


@ranks(1)
def a_spawned_process_can_be_a_rank(job):
    name = f"spawned-{os.getpid()}"
    process = multiprocessing.get_context("spawn").Process(target=spawned_rank, args=(1, name))
    process.start()
    spawned_rank(0, name)
    process.join()
    assert process.exitcode == 0


@ranks(1)
def threads_may_join_by_name_at_once(job):
    def total(name, rank):
        with memtug.join(rank=rank, size=2, name=f"{name}-{os.getpid()}") as other:
            other.group().allreduce(value := np.array([name + rank]))
            return int(value[0])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, [10, 20, 20, 10], [0, 0, 1, 1])) == [21, 41, 41, 21]


@processes(2)
def a_rank_that_cannot_start_tells_the_others_of_its_name(rank, name):
    if rank:
        os.close(lowest_free := os.dup(0))
        resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + 3,) * 2)
    with raises(memtug.Error, "" if rank else "rank 1 failed to start") as caught:
        memtug.join(rank=rank, size=2, name=name)
    assert caught[0].errno == errno.EMFILE


@ranks(1)
def an_allgather_that_fails_or_lies_fails_the_join(job):
    with raises(ZeroDivisionError):
        memtug.join(rank=0, size=1, allgather=lambda mine: 1 / 0)
    with raises(ValueError, "blocks"):
        memtug.join(rank=0, size=1, allgather=lambda mine: [mine, mine])
    with memtug.join(rank=0, size=1, allgather=lambda mine: [mine]) as other:
        assert (other.rank, other.size) == (0, 1)


UNTIDY_EXIT = """
import memtug, threading
job = memtug.join()
region = job.register(bytearray(8))
cycle = [job, job.group(), job.open(0, region.key), job.receive(bytearray(8), block=False)]
cycle.append(cycle)
cycle[3].add_done_callback(lambda _: print("called"))
def wait():
    try:
        job.receive(bytearray(8))
    except memtug.Error:
        pass
threading.Thread(target=wait, daemon=True).start()
"""


@ranks(1)
def a_program_may_exit_with_everything_open(job):
    result = subprocess.run([sys.executable, "-c", UNTIDY_EXIT], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "called\n", ""), result


if __name__ == "__main__":
    run_tests()
