# SPDX-License-Identifier: GPL-2.0
"""The torch.distributed backend. Gloo, in the same processes, is the reference where it has one."""

import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from harness import PATIENCE, add_test, die, eventually, raises, run_tests
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, Replicate, Shard, DTensor, distribute_tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.parallel import DistributedDataParallel

import memtug
import memtug.torch

torch.set_num_threads(1)
os.environ["GLOO_SOCKET_IFNAME"] = "lo"

Op = dist.ReduceOp
BRIEF = timedelta(milliseconds=20)


def ranks(size, backend="memtug", **variables):
    def register(test):
        def main(rank, folder):
            os.environ.update(variables)
            store, timeout = dist.FileStore(f"{folder}/store", size), timedelta(seconds=PATIENCE)
            dist.init_process_group(
                backend, store=store, rank=rank, world_size=size, timeout=timeout
            )
            test(rank)
            dist.destroy_process_group()

        add_test(test.__name__, size, main)

    return register


def equal(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


def values(rank, *shape):
    return torch.arange(torch.Size(shape).numel(), dtype=torch.float32).view(shape) + 100 * rank


def check_collectives(rank, lay_out, run):
    """lay_out() copies a tensor, perhaps to odd strides. run() calls a collective to its end."""
    everyone = [values(other, 6, 2) for other in range(3)]
    total, mine = sum(everyone), lay_out(everyone[rank])

    def blank(*shape):
        return lay_out(torch.zeros(shape))

    run(dist.all_reduce, out := lay_out(mine))
    equal(out, total)
    run(dist.broadcast, out := lay_out(mine), 1)
    equal(out, everyone[1])
    run(dist.reduce, out := lay_out(mine), 2, Op.MIN)
    equal(out, everyone[0] if rank == 2 else mine)
    run(dist.all_gather, out := [blank(6, 2) for _ in range(3)], mine)
    equal(out, everyone)
    run(dist.all_gather, out := [blank(other, 2) for other in range(3)], mine[:rank])
    equal(out, [everyone[other][:other] for other in range(3)])
    run(dist.all_gather_single, out := blank(18, 2), mine)
    equal(out, torch.cat(everyone))
    run(dist.gather, mine, out := [blank(6, 2) for _ in range(3)] if rank == 1 else None, 1)
    equal(out, everyone if rank == 1 else None)
    run(dist.gather_single, mine, out := blank(18, 2) if rank == 1 else None, 1)
    equal(out, torch.cat(everyone) if rank == 1 else None)
    run(dist.scatter, out := blank(6, 2), list(map(lay_out, everyone)) if rank == 2 else None, 2)
    equal(out, mine)
    run(dist.reduce_scatter_single, out := blank(2, 2), mine, Op.AVG)
    equal(out, total.chunk(3)[rank] / 3)
    run(dist.all_to_all_single, out := blank(6, 2), mine)
    equal(out, torch.cat([each.chunk(3)[rank] for each in everyone]))
    splits = [4, 0, 2]
    rows, parts = splits[rank], [each.split(splits)[rank] for each in everyone]
    run(dist.reduce_scatter, out := blank(rows, 2), list(mine.split(splits)))
    equal(out, sum(parts))
    run(dist.all_to_all_single, out := blank(3 * rows, 2), mine, [rows] * 3, splits)
    equal(out, torch.cat(parts))
    run(dist.all_to_all, out := [blank(rows, 2) for _ in range(3)], list(mine.split(splits)))
    equal(out, parts)
    world = dist.group.WORLD
    world.allreduce_coalesced(out := [lay_out(mine), lay_out(mine[:1])]).wait()
    equal(out, [total, total[:1]])
    out = [[blank(6, 2), blank(1, 2)] for _ in range(3)]
    world.allgather_coalesced(out, [mine, mine[:1]]).wait()
    equal(out, [[each, each[:1]] for each in everyone])
    out = [blank(2, 2), blank(1, 2)]
    with dist._coalescing_manager():
        dist.reduce_scatter_single(out[0], mine)
        dist.reduce_scatter_single(out[1], mine[:3])
    equal(out, [total.chunk(3)[rank], total[rank][None]])
    run(dist.barrier)
    equal(mine, everyone[rank])


def blocking(call, *arguments):
    call(*arguments)


def waiting(call, *arguments):
    assert call(*arguments, async_op=True).wait()


def by_future(call, *arguments):
    call(*arguments, async_op=True).get_future().wait()


def polling(call, *arguments):
    eventually(call(*arguments, async_op=True).is_completed)


def before_a_barrier(call, *arguments):
    call(*arguments, async_op=True)
    dist.barrier()


def transposed(tensor):
    return tensor.t().clone(memory_format=torch.contiguous_format).t()


@ranks(3)
def every_collective_is_right_however_it_is_awaited(rank):
    for lay_out in torch.clone, transposed:
        for run in blocking, waiting, by_future, polling, before_a_barrier:
            check_collectives(rank, lay_out, run)
    with torch.inference_mode():
        check_collectives(rank, transposed, by_future)


@ranks(3, MEMTUG_NODE="alone", MEMTUG_CONDUITS="provider=tcp,interface=lo")
def every_collective_is_right_across_nodes(rank):
    assert memtug._core.open_endpoints()[0].nodes == 3
    check_collectives(rank, torch.clone, by_future)
    dist.all_reduce(long := torch.full([1 << 20], rank))
    assert (long == 3).all()


@ranks(2)
def reductions_agree_with_gloo(rank):
    gloo, compared = dist.new_group(backend="gloo"), 0
    names = "uint8 int8 int32 int64 bool float16 bfloat16 float32 float64 complex64 complex128"
    for dtype in [getattr(torch, name) for name in names.split()]:
        for op in Op.SUM, Op.AVG, Op.PRODUCT, Op.MIN, Op.MAX, Op.BAND, Op.BOR, Op.BXOR:
            ours = torch.tensor([[0, 0, 1, 100, -3], [0, 1, 1, 3, 5]])[rank].to(dtype)
            theirs = ours.clone()
            try:
                dist.all_reduce(theirs, op, gloo)
            except (RuntimeError, ValueError) as error:
                with raises(type(error)):
                    dist.all_reduce(ours, op)
                continue
            dist.all_reduce(ours, op)
            assert ours.tolist() == theirs.tolist(), (dtype, op, ours, theirs)
            compared += 1
    assert compared > 50
    for dtype in torch.int16, torch.float8_e4m3fn, torch.float8_e5m2:
        dist.all_reduce(ours := torch.tensor([rank + 1]).to(dtype))
        assert ours.item() == 3
    sparse = torch.sparse_coo_tensor(
        [[0, rank + 1]], values(rank, 2, 3), (4, 3), check_invariants=True
    )
    dist.all_reduce(dense := sparse.to_dense())
    dist.all_reduce(sparse)
    equal(sparse.to_dense(), dense)


@ranks(2)
def the_package_takes_tensors(rank):
    with memtug._core.open_endpoints()[0].group(tag=1) as group:
        tensor = transposed(values(rank, 2, 3).bfloat16())
        group.allreduce(tensor, op="max")
        equal(tensor, values(1, 2, 3).bfloat16())
        group.allreduce(parameter := nn.Parameter(torch.ones(1)))
        assert parameter == 2
        with raises(BufferError, "negated"):
            group.allreduce(torch.tensor([2j]).conj().imag)
        for size in 0, 15:
            (tensor := torch.ones(4)).untyped_storage().resize_(size)
            with raises(BufferError, "too small"):
                group.allreduce(tensor)
    dist.reduce_scatter(got := torch.zeros(1) * 1j, [torch.tensor([1j]).conj()] * 2)
    assert got == -2j


@ranks(2)
def an_operation_keeps_the_storage_that_its_tensor_drops(rank):
    job = memtug._core.open_endpoints()[0]
    starts = [
        lambda tensor: dist.irecv(tensor, 1),
        lambda tensor: job.receive(tensor, 1, block=False),
        lambda tensor: dist.broadcast(tensor, 0, async_op=True),
    ]
    if rank == 1:
        dist.recv(torch.zeros(1), 0)
        for _ in range(2):
            dist.send(torch.ones(4), 0)
        dist.broadcast(got := torch.zeros(4), 0)
        equal(got, values(0, 4))
        return
    works = []
    for start in starts:
        tensor = values(0, 4)
        storage = StorageWeakRef(tensor.untyped_storage())
        works.append(start(tensor))
        tensor.data = torch.empty(0)
        assert not storage.expired()
    dist.send(torch.zeros(1), 1)
    for work in works:
        work.wait()


@ranks(2)
def a_tensor_cannot_be_resized_while_it_is_in_use(rank):
    job, tensor = memtug._core.open_endpoints()[0], values(0, 4)
    with job.register(tensor[:2]):
        job.register(tensor[2:]).close()
        with raises(RuntimeError, "not resizable"):
            tensor.untyped_storage().resize_(0)
    equal(tensor.resize_(1 << 20)[:4], values(0, 4))
    if rank == 1:
        dist.recv(torch.zeros(1), 0)
        dist.send(torch.ones(1 << 20), 0)
    else:
        work = dist.irecv(tensor, 1)
        with raises(RuntimeError, "not resizable"):
            tensor.detach().resize_(1 << 24)
        dist.send(torch.zeros(1), 1)
        work.wait()
        equal(tensor, torch.ones(1 << 20))
    dist.all_reduce(tensor, async_op=True)
    dist.barrier()
    tensor.untyped_storage().resize_(0)


@ranks(2)
def an_input_may_overlap_its_output(rank):
    tensor = values(rank, 4)
    dist.reduce_scatter_single(tensor[:2], tensor)
    dist.all_gather_single(tensor, tensor[:2])
    equal(tensor, values(0, 4) + values(1, 4))


@ranks(3)
def messages_objects_and_subgroups(rank):
    after, before = (rank + 1) % 3, (rank - 1) % 3
    long, got = values(rank, 1000, 300), transposed(torch.zeros(1000, 300))
    operations = [dist.P2POp(dist.isend, long, after), dist.P2POp(dist.irecv, got, before)]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    equal(got, values(before, 1000, 300))
    for tag in 1, 2:
        dist.send(torch.tensor([tag]), after, tag=tag)
    for tag in 2, 1:
        assert dist.recv(got := torch.tensor([0]), tag=tag) == before and got == tag
    dist.all_gather_object(objects := [None] * 3, {"rank": "x" * rank})
    assert objects == [{"rank": "x" * other} for other in range(3)]
    dist.broadcast_object_list(objects := [rank, None], 2)
    assert objects == [2, None]
    dist.scatter_object_list(objects := [None], ["a", "bb", "ccc"], 0)
    dist.gather_object(objects[0], gathered := [None] * 3 if rank == 1 else None, 1)
    assert gathered in (None, ["a", "bb", "ccc"])
    pair = dist.new_group([0, 2])
    if rank != 1:
        for group in pair, pair.split_group([0, 1]):
            dist.all_reduce(got := torch.tensor([rank + 1]), group=group)
            assert got == 4
        dist.destroy_process_group(pair)
    dist.monitored_barrier()


@ranks(2)
def work_goes_on_while_the_program_does_something_else(rank):
    tensor, token = torch.ones(1 << 20), torch.zeros(1)
    if rank == 1:
        dist.recv(token, 0)
    work = dist.all_reduce(tensor, async_op=True)
    if rank == 0:
        assert not work.is_completed()
        with raises(RuntimeError, "did not end"):
            work.wait(BRIEF)
        dist.send(token, 1)
    eventually(lambda: tensor[-1] == 2)
    doubled = work.get_future().then(lambda future: future.value()[0] * 2)
    assert work.wait() and work.is_success() and work.get_future().done()
    assert (doubled.wait() == 4).all() and work.result()[0] is tensor


@ranks(2)
def timeouts_and_mistakes_are_errors(rank):
    groups, tensor = [dist.new_group() for _ in range(5)], torch.zeros(4)
    if rank == 0:
        with raises(RuntimeError, " timeout .*waited 20 ms for member 1"):
            dist.barrier(groups[0], timeout=BRIEF)
        for group in groups[1:3]:
            dist.set_timeout(BRIEF, group)
        with raises(RuntimeError, "waited 20 ms for member 1"):
            dist.all_reduce(tensor, group=groups[1], async_op=True).get_future().wait()
        with raises(RuntimeError, "did not end"):
            dist.recv(tensor, 1, groups[2])
        with raises(RuntimeError, "Rank 1 failed to pass"):
            dist.monitored_barrier(groups[3], BRIEF)
        with raises(ValueError, "bytes, not"):
            dist.all_gather_single(torch.zeros(7), tensor)
        with raises(RuntimeError, "invalid tensor type"):
            dist.all_gather_single(torch.zeros(8, dtype=torch.int32), tensor)
        with raises(RuntimeError, "No backend type associated with device type cuda"):
            dist.group.WORLD._get_backend(torch.device("cuda"))
    dist.barrier()
    if rank == 1:
        with raises(RuntimeError, "rank 0 names it"):
            dist.monitored_barrier(groups[3])
    with raises(RuntimeError):
        dist.all_reduce(tensor[: rank + 1], group=groups[4])
    dist.barrier()


@ranks(2)
def the_debugging_wrapper_can_hold_the_backend(rank):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    dist.all_reduce(tensor := torch.ones(1), group=dist.new_group())
    assert tensor == 2


@ranks(2, "cpu:memtug,cuda:gloo")
def another_device_may_have_another_backend(rank):
    assert dist.BackendConfig("cpu:memtug,cuda:nccl").device_backend_map["cpu"] == "memtug"
    assert dist.group.WORLD._get_backend(torch.device("cpu")).name() == "memtug"
    dist.all_reduce(tensor := torch.ones(1))
    assert tensor == 2


@ranks(3)
def a_dead_rank_is_an_error_on_the_others(rank):
    model = DistributedDataParallel(nn.Linear(2, 2), process_group=dist.new_group())
    loss, survivors = model(torch.ones(2)).sum(), dist.new_group([0, 2])
    dist.barrier()
    if rank == 1:
        die()
    with raises(RuntimeError, "member 1"):
        loss.backward()
    with raises(RuntimeError, "member 1"):
        dist.all_reduce(torch.ones(1))
    with raises(RuntimeError):
        dist.recv(torch.ones(1), 1)
    dist.barrier(survivors)


@ranks(3)
def a_dead_rank_ends_a_receive_from_any_source(rank):
    survivors = dist.new_group([0, 2])
    dist.barrier()
    if rank == 1:
        die()
    with raises(RuntimeError, "member 1"):
        dist.recv(torch.ones(1))
    dist.barrier(survivors)


@ranks(3)
def a_rank_that_has_finished_does_not(rank):
    if rank == 0:
        with raises(memtug.PeerFailed):
            dist.recv(torch.ones(1), 1)
        work = dist.irecv(got := torch.zeros(1))
        with raises(memtug.TimedOut):
            work.wait(timedelta(seconds=0.3))
        dist.send(torch.ones(1), 2)
        work.wait()
        assert got == 2
    elif rank == 2:
        dist.recv(got := torch.zeros(1), 0)
        dist.send(got + 1, 0)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 64), nn.BatchNorm1d(64), nn.Tanh(), nn.Linear(64, 3))


def losses(model, rank):
    torch.manual_seed(rank)
    result = []
    for _ in range(6):
        loss = model(torch.randn(8, 16)).square().mean()
        loss.backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.1 * parameter.grad
        model.zero_grad()
        result.append(loss.item())
    assert len(set(result)) == 6
    return result


@ranks(2)
def training_gives_the_losses_that_gloo_gives(rank):
    def plain(group):
        return DistributedDataParallel(network(), process_group=group, bucket_cap_mb=0.001)

    def searching(group):
        return DistributedDataParallel(network(), process_group=group, find_unused_parameters=True)

    def compressed(group):
        model = plain(group)
        model.register_comm_hook(group, default_hooks.fp16_compress_hook)
        return model

    def compressed_in_cpp(group):
        model = plain(group)
        model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
        return model

    def low_rank(group):
        model = DistributedDataParallel(network(), process_group=group)
        state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        return model

    def sharded(group):
        return fully_shard(network(), mesh=DeviceMesh.from_group(group, "cpu"))

    gloo = dist.new_group(backend="gloo")
    for wrap in plain, searching, compressed, compressed_in_cpp, low_rank, sharded:
        assert losses(wrap(dist.group.WORLD), rank) == losses(wrap(gloo), rank), wrap


@ranks(2)
def distributed_tensors_change_their_placement(rank):
    mesh, whole = DeviceMesh("cpu", [0, 1]), values(0, 5, 4)
    rows = distribute_tensor(whole, mesh, [Shard(0)])
    columns = rows.redistribute(mesh, [Shard(1)])
    equal(columns.full_tensor(), whole)
    equal((columns @ columns.t()).full_tensor(), whole @ whole.t())
    for placement in Replicate(), Shard(0):
        partial = DTensor.from_local(whole, mesh, [Partial()])
        equal(partial.redistribute(mesh, [placement]).full_tensor(), 2 * whole)
    equal(functional.all_reduce(whole, "avg", mesh).wait(), whole)


def a_store_can_be_used_again(rank, folder):
    store = dist.FileStore(f"{folder}/store", 3)
    for late, size in enumerate([3, 2, 3]):
        if rank >= size:
            store.wait(["left by two"])
            continue
        time.sleep(0.05 * (rank == late))
        dist.init_process_group("memtug", store=store, rank=rank, world_size=size)
        dist.barrier()
        dist.destroy_process_group()
        assert not memtug._core.open_endpoints()
        if size == 2:
            store.set("left by two", "1")


add_test("a_store_can_be_used_again", 3, a_store_can_be_used_again)

if __name__ == "__main__":
    run_tests()
