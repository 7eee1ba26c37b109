# SPDX-License-Identifier: GPL-2.0
"""Servers and clients in Python: events, peers that go, foreign clients, threads and asyncio."""

import asyncio
import contextlib
import errno
import os
import signal
import sys
import threading

import numpy as np
from harness import die, eventually, processes, raises, run_tests

import memtug

LONG = 1 << 20  # a message that waits for its receive


def server_of(name, **options):
    server = memtug.Endpoint()
    server.listen(name, **options)
    return server


def client_of(name, **options):
    client = memtug.Endpoint(**options)
    return client, client.lookup(name)


@processes(3)
def a_server_answers_its_clients_and_hears_them_come_and_go(rank, name):
    if rank:
        client, server = client_of(name)
        assert client.lookup(name, user=os.geteuid()) is server and server.connected
        client.send(np.full(LONG, os.getpid()), server, tag=rank)
        assert client.receive(answer := np.zeros(LONG, int)).envelope == (server, 0, 8 * LONG)
        assert (answer == -os.getpid()).all()
        client.send(b"last words", server, tag=9)
        return die() if rank == 1 else client.close()
    with server_of(name) as server:
        for tag in 1, 2:
            source, _, length = server.probe(tag=tag)
            server.receive(question := np.zeros(length // 8, int), source, tag)
            assert (question == source.pid).all() and source.uid == os.geteuid()
            server.send(-question, source)
        events = [server.client_event() for _ in range(4)]
        for peer in {event.peer for event in events}:
            came, went = (event for event in events if event.peer is peer)
            assert came == (peer, name, None) and isinstance(went.gone, memtug.PeerFailed)
            server.receive(words := bytearray(10), peer, 9)
            assert words == b"last words" and not peer.connected
            with raises(memtug.PeerFailed):
                server.receive(words, peer)
        with raises(memtug.TimedOut):
            server.client_event(timeout=0.01)


@processes(1)
def a_peer_that_is_kept_never_becomes_another_client(rank, name):
    with server_of(name) as server:
        first = None
        for _ in range(4300):
            client, peer = client_of(name, progress_thread=False)
            client.send(b"x", peer)
            source = server.receive(bytearray(1)).envelope.source
            assert source is not first
            first = first or source
            client.close()
        assert not first.connected


@processes(1)
def a_client_that_is_dropped_or_loses_its_server_finds_the_next(rank, name):
    server = server_of(name)
    client, first = client_of(name)
    waiting = client.receive(bytearray(1), first, block=False)
    server.client_event().peer.disconnect()
    assert server.client_event().gone.errno == errno.ECONNABORTED
    with raises(memtug.PeerFailed):
        waiting.wait()
    second = client.lookup(name)
    assert second is not first and second.connected
    server.close()
    for wait in lambda: client.receive(bytearray(1)), client.probe:
        with raises(memtug.PeerFailed, "every server"):
            wait()
    with server_of(name) as server:
        client.send(b"x", client.lookup(name))
        assert server.receive(bytearray(1)).envelope.length == 1


@processes(1)
def mistakes_are_errors_and_nothing_outlives_a_close(rank, name):
    server = server_of(name)
    client, peer = client_of(name)
    with raises(memtug.Error) as caught:
        client.listen(name)
    assert caught[0].errno == errno.EADDRINUSE
    for bad in "", "a\0b", "x" * 201:
        for call in client.listen, client.lookup:
            with raises(ValueError):
                call(bad)
    with raises(memtug.TimedOut, "no server"):
        client.lookup(name, user=os.geteuid() + 1, timeout=0.01)
    with raises(ValueError, "no name"):
        client.client_event()
    with raises(TypeError, "Peer"):
        client.send(b"", 0)
    with raises(ValueError, "not this endpoint's"):
        server.send(b"", peer)
    with raises(TypeError), memtug.join() as job:
        job.send(b"", peer)
    region = server.register(shared := np.zeros(4, int), writable=True)
    remote = client.open(peer, region.key)
    remote.put(np.arange(4))
    assert list(shared) == [0, 1, 2, 3] and remote.peer is peer
    if not (child := os.fork()):
        with raises(memtug.Closed, "forked"):
            client.send(b"", peer)
        peer.disconnect()
        os._exit(peer.connected)
    assert os.waitpid(child, 0)[1] == 0 and peer.connected
    client.close()
    peer.disconnect()
    for call in lambda: client.send(b"", peer), lambda: client.lookup(name), remote.verify:
        with raises(memtug.Closed, "endpoint"):
            call()
    assert not peer.connected and peer.pid == os.getpid()


@processes(1)
def an_endpoint_may_be_its_own_client(rank, name):
    with server_of(name) as server:
        peer = server.lookup(name)
        server.send(np.ones(LONG), peer)
        server.receive(got := np.zeros(LONG))
        with server.register(np.ones(LONG)) as region:
            view = server.open(peer, region.key).array(float)
    assert got.all() and view.all()


@processes(1)
def a_server_forgets_only_the_clients_that_are_of_no_more_use(rank, name):
    def visit(*tags):
        client, peer = client_of(name, progress_thread=False)
        with client:
            for tag in tags:
                client.send(b"x", peer, tag)

    with server_of(name) as server:
        # Among many, the end of a request goes unseen until somebody asks.
        unseen, *_ = [server.receive(bytearray(1), tag=1, block=False) for _ in range(40)]
        visit(1, 0)
        server.receive(bytearray(1))
        for tag in 2, 3:
            visit(tag)
        server.probe(tag=2)
        held = server.receive(bytearray(1), tag=3).envelope.source
        before = sys.getrefcount(server)  # each peer has one
        for _ in range(100):
            visit(0)
            server.receive(bytearray(1))
        assert sys.getrefcount(server) - before < 50
        unread = server.receive(bytearray(1), tag=2)
        for peer in unseen.envelope.source, unread.envelope.source, held:
            assert peer.pid == os.getpid()
            with raises(memtug.PeerFailed):
                server.send(b"", peer)
        with contextlib.suppress(memtug.TimedOut):
            while True:
                server.client_event(timeout=0)
        for _ in range(60):
            visit(0)
            server.receive(bytearray(1))
        assert sum(bool(server.client_event().gone) for _ in range(120)) == 60


@processes(1)
def a_foreign_client_that_takes_no_answer_holds_nobody_up(rank, name):
    server = server_of(name, distrust=True, client_timeout=None)
    (lazy, lazy_peer), (eager, eager_peer) = client_of(name), client_of(name)
    lazy.send(b"", lazy_peer)
    source = server.receive(bytearray()).envelope.source
    with raises(memtug.TimedOut):
        server.send(np.zeros(LONG, "B"), source, 1, timeout=0.01)
    threading.Timer(0.2, eager.send, [b"", eager_peer]).start()
    server.send(answer := np.ones(LONG, "B"), source)
    answer[:] = 0
    server.receive(bytearray())
    lazy.receive(answer)
    assert answer.all()


@processes(1)
def a_wait_lets_threads_run_and_ends_on_ctrl_c_or_a_close(rank, name):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for wait in memtug.Endpoint.client_event, lambda server: server.lookup(f"{name}/nobody"):
        server = server_of(name)
        with raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            wait(server)
        closer = threading.Timer(0.05, server.close)
        with raises(memtug.Closed):
            closer.start()
            wait(server)
        closer.join()


@processes(1)
def threads_share_a_server_whose_clients_come_and_go(rank, name):
    server, events = server_of(name), []

    def serve(step):
        with contextlib.suppress(memtug.Closed, memtug.Cancelled):
            while True:
                with contextlib.suppress(memtug.PeerFailed):
                    step()

    def echo():
        server.send(b"y", server.receive(bytearray(1)).envelope.source)

    steps = [echo, lambda: events.append(bool(server.client_event().gone))] * 2
    with raises(memtug.TimedOut):
        server.client_event(timeout=0)
    threads = [threading.Thread(target=serve, args=[step]) for step in steps]
    for thread in threads:
        thread.start()
    for _ in range(50):
        client, peer = client_of(name, progress_thread=False)
        with client:
            client.send(b"x", peer)
            client.receive(bytearray(1))
    eventually(lambda: len(events) == 100)
    server.close()
    for thread in threads:
        thread.join()
    assert sum(events) == 50


@processes(1)
def tasks_of_one_loop_serve_and_ask(rank, name):
    async def ask(number):
        with memtug.Endpoint() as client:
            peer = await client.lookup_async(name)
            await client.send(value := np.array([number]), peer, block=False)
            await client.receive(value, peer, block=False)
            return int(value[0])

    async def serve():
        await asyncio.sleep(0.01)
        with server_of(name) as server:
            for _ in range(6):
                peer, _, gone = await server.client_event_async()
                if not gone:
                    await server.receive(value := np.zeros(1, int), peer, block=False)
                    await server.send(2 * value, peer, block=False)
            with raises(TimeoutError):
                await asyncio.wait_for(server.client_event_async(), 0.01)
            client_of(name)
            assert not (await server.client_event_async()).gone

    async def main():
        return await asyncio.gather(serve(), *map(ask, range(3)))

    assert asyncio.run(main())[1:] == [0, 2, 4]


if __name__ == "__main__":
    run_tests()
