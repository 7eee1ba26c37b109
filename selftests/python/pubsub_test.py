# SPDX-License-Identifier: GPL-2.0
"""Publishers and subscribers in Python: views, waits, threads, forks and asyncio."""

import asyncio
import errno
import os
import select
import signal
import threading

import numpy as np
from harness import PATIENCE, die, processes, raises, run_tests

import memtug


@processes(3)
def frames_reach_each_subscriber_in_place_and_outlive_their_publisher(rank, name):
    if rank == 0:
        publisher = memtug.Publisher(name, 1 << 20, wait=True, queue_length=2)
        assert publisher.wait_for_subscribers(2) == 2
        for shade in range(50):
            with publisher.borrow(4000) as loan:
                loan.array("int32", (10, 100))[:] = shade
        die()
    with memtug.Subscriber(name) as subscriber:
        for shade, sample in enumerate(subscriber):
            frame = sample.array("int32", (10, 100))
            assert (sample.sequence, sample.missed) == (shade, 0) and (frame == shade).all()
    sample.release()
    assert (frame == 49).all() and not frame.flags.writeable


@processes(1)
def a_view_keeps_its_sample_and_a_slow_subscriber_learns_what_it_missed(rank, name):
    subscriber = memtug.Subscriber(name, user=os.geteuid())
    publisher = memtug.Publisher(name, 100, queue_length=2, max_held=1)
    publisher.publish(np.arange(10, dtype="uint8")[::2])
    with subscriber.receive() as sample:
        view = sample.data[1:]
    for number in range(20):
        publisher.publish(bytes([number]) * 100)
    assert view.readonly and list(view) == [2, 4, 6, 8]
    with raises(memtug.Closed):
        sample.array()
    with raises(memtug.Error, "max_held") as caught:
        subscriber.receive()
    assert caught[0].errno == errno.ENOBUFS
    del view
    assert select.select([subscriber], [], [], PATIENCE)[0]
    assert [subscriber.receive().missed for _ in range(2)] == [18, 0]
    with raises(memtug.TimedOut):
        subscriber.receive(timeout=0.01)


@processes(1)
def a_loan_ends_once_and_its_arrays_stay_mapped(rank, name):
    with memtug.Publisher(name, 5000, queue_length=2) as publisher:
        subscriber = memtug.Subscriber(name)
        for _ in range(5):
            publisher.borrow()
            with raises(KeyError), publisher.borrow():
                raise KeyError
        with publisher.borrow() as loan:
            pixels = loan.array()
            pixels[:] = 7
            with raises(ValueError):
                loan.publish(5001)
            loan.publish(3)
        with raises(ValueError, "read-only"):
            pixels[0] = 1
        with raises(memtug.Closed):
            loan.publish()
        with raises(memtug.Error, "already"):
            memtug.Publisher(name, 1)
        left = publisher.borrow().array()
    with raises(memtug.Closed):
        publisher.borrow()
    del publisher
    left[:] = pixels[0]
    sample = subscriber.receive()
    if not (child := os.fork()):
        with raises(memtug.Closed, "forked"):
            subscriber.receive()
        os._exit(sum(sample.data) + int(left.sum()) > 0)
    assert os.waitpid(child, 0)[1] == 0 and bytes(sample.data) == b"\7\7\7"
    with raises(memtug.PeerFailed):
        subscriber.receive()
    for bad in "", "a\0b", "a\nb", "\udcff", "x" * 201:
        with raises(ValueError):
            memtug.Subscriber(bad)
    with raises(ValueError, "no user"):
        memtug.Publisher(name, 1, allow_user="no such user")


@processes(1)
def a_wait_lets_threads_run_and_ends_on_ctrl_c_or_a_close(rank, name):
    subscriber = memtug.Subscriber(name)
    publisher = memtug.Publisher(name, 8, wait=True, queue_length=1)
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def meanwhile(action, *arguments):
        threading.Timer(0.05, action, arguments).start()

    meanwhile(publisher.publish, b"first")
    assert subscriber.receive().data == b"first"
    for wait in subscriber.receive, publisher.borrow:
        with raises(KeyboardInterrupt):
            meanwhile(os.kill, os.getpid(), signal.SIGINT)
            wait()
        if wait == subscriber.receive:
            publisher.publish(b"second")
    meanwhile(publisher.close)
    with raises(memtug.Closed):
        publisher.borrow()
    assert [bytes(sample.data) for sample in subscriber] == [b"second"]
    meanwhile(subscriber.close)
    with raises(memtug.Closed):
        subscriber.receive()


@processes(1)
def tasks_of_one_loop_publish_and_receive(rank, name):
    async def camera():
        with memtug.Publisher(name, 1, wait=True, queue_length=2) as publisher:
            await publisher.wait_for_subscribers_async(2)
            for number in range(100):
                with await publisher.borrow_async() as loan:
                    loan.data[0] = number

    async def viewer():
        with memtug.Subscriber(name) as subscriber:
            if not ready.is_set():
                with raises(TimeoutError):
                    await asyncio.wait_for(subscriber.receive_async(), 0.01)
                ready.set()
            return [sample.data[0] async for sample in subscriber]

    async def late_viewer():
        await ready.wait()
        return await viewer()

    async def main():
        return await asyncio.gather(camera(), viewer(), late_viewer())

    ready = asyncio.Event()
    assert asyncio.run(main())[1:] == [list(range(100))] * 2


if __name__ == "__main__":
    run_tests()
