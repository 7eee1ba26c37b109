# SPDX-License-Identifier: BSD-2-Clause
"""The CPU backend of a process group. Each is a job of its own, with one group of all its ranks.

A collective is started at once, so the library keeps them in order and ends them in order: a method
that starts several needs only the last one's request. The job's progress thread moves them on.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.distributed import ReduceOp
from torch.nn.parallel import DistributedDataParallel

import memtug
from memtug._types import Reduction
from memtug.torch import _bootstrap, _sparse
from memtug.torch._tensors import Copies, check_same_type, joined, only, plain, sizes
from memtug.torch._work import CollectiveWork, Finish, MessageWork, Work, forward_queries

Options = Any  # each collective has a class of its own, and they have no common base
Tensors = list[Tensor]

UNSET = timedelta(milliseconds=-1)
USER_TAGS = 1 << 32  # those above are for monitored barriers
REDUCTIONS: dict[int, Reduction] = {
    int(ReduceOp.SUM): "sum",
    int(ReduceOp.AVG): "average",
    int(ReduceOp.PRODUCT): "product",
    int(ReduceOp.MIN): "min",
    int(ReduceOp.MAX): "max",
    int(ReduceOp.BAND): "and",
    int(ReduceOp.BOR): "or",
    int(ReduceOp.BXOR): "xor",
}

# PyTorch may hold only the C++ half of a backend, whose methods would go with the Python half.
open_backends: set[Backend] = set()


def reduction(options: Options, tensor: Tensor) -> Reduction:
    op = options.reduceOp.op
    name = REDUCTIONS.get(int(op))
    if name == "sum":
        return name
    integral = not (tensor.is_floating_point() or tensor.is_complex())
    if name is None or (name == "average" if integral else name in ("and", "or", "xor")):
        raise RuntimeError(f"Cannot use ReduceOp.{op.name} with {tensor.dtype} in memtug")
    return name


def uneven(tensors: Sequence[Tensor]) -> list[int] | None:
    counts = sizes(tensors)
    return counts if len(set(counts)) > 1 else None


class Backend(c10d.Backend):  # type: ignore[misc]
    # PyTorch recurses without end to read any of these that a Python backend has left out.
    supports_splitting = True
    supports_coalescing = supports_reconfigure = supports_shrinking = False
    supports_time_estimate = supports_window = False

    def __init__(self, store: c10d.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        forward_queries()
        forward_gather_single()
        replace_fp16_hook()
        self._rank, self._size = rank, size
        self._options = c10d.Backend.Options("memtug", timeout)
        self._timeout = timeout
        self._next_timeout = UNSET  # of the collective that was started last
        self._collectives = 0
        self._barriers = 0  # monitored ones
        self._copying: dict[memtug.Request, Work] = {}  # works that have outputs to fill
        self._job = _bootstrap.join(store, rank, size, timeout)
        try:
            self._group = self._job.group(timeout=timeout.total_seconds())
        except BaseException:
            self._job.abort()
            raise
        open_backends.add(self)

    def getBackendName(self) -> str:
        return "memtug"

    @property
    def options(self) -> c10d.Backend.Options:
        return self._options

    def _get_sequence_number_for_group(self) -> int:
        """TORCH_DISTRIBUTED_DEBUG=DETAIL compares this among the ranks."""
        return self._collectives

    def split(self, store: c10d.Store, ranks: list[int], options: Options) -> Backend | None:
        if self._rank not in ranks:
            return None
        store = c10d.PrefixStore(f"split/{ranks[0]}", store)
        return Backend(store, ranks.index(self._rank), len(ranks), options._timeout)

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = self._options._timeout = timeout
        self._next_timeout = UNSET
        self._group.set_timeout(timeout.total_seconds())

    def shutdown(self) -> None:
        # A program also destroys its process group after a failure that it has been told of.
        try:
            with contextlib.suppress(memtug.Error):
                self._job._finish()
                self._group.close()  # which tells the others that this rank has not died
        finally:
            self.abort()

    def abort(self) -> None:
        open_backends.discard(self)
        with contextlib.suppress(memtug.Error):
            self._job.abort()

    def _seconds(self, timeout: timedelta) -> float:
        return (self._timeout if timeout < timedelta() else timeout).total_seconds()

    def _group_for(self, options: Options) -> memtug.Group:
        """Counts a collective, and gives the group its timeout. Zero is as if unset."""
        self._collectives += 1
        if (timeout := options.timeout) != self._next_timeout:
            self._group.set_timeout(self._seconds(timeout or UNSET))
            self._next_timeout = timeout
        return self._group

    def _work(
        self, request: memtug.Request, options: Options, outputs: Tensors, finish: Finish | None
    ) -> Work | None:
        if not options.asyncOp:
            request.wait()
            if finish:
                finish()
            return None
        work = CollectiveWork(self._job, request, outputs, finish or None)
        if finish:
            self._copying[request] = work
            request.add_done_callback(self._fill_outputs)
        return work

    def _fill_outputs(self, request: memtug.Request) -> None:
        """The work stays listed until they are filled, so that a barrier waits for that."""
        self._copying[request].conclude()
        del self._copying[request]

    def _blocks(self, lists: Sequence[Tensors], model: Tensor, *, even: bool = False) -> Tensors:
        """Checks a list that has a tensor for each rank."""
        tensors: Tensors = only(lists)
        if len(tensors) != self._size:
            raise ValueError(f"invalid tensor list: expected {self._size}, got {len(tensors)}")
        check_same_type(model, tensors)
        if even and set(sizes(tensors)) != {model.numel()}:
            raise RuntimeError(
                f"invalid tensor size: expected {model.numel()}, got {sizes(tensors)}"
            )
        return tensors

    def barrier(self, options: Options) -> Work | None:
        earlier = list(self._copying.values())

        def finish() -> None:
            for work in earlier:
                work.conclude()

        request = self._group_for(options).barrier(block=False)
        return self._work(request, options, [], finish if earlier else None)

    def broadcast(self, tensors: Tensors, options: Options) -> Work | None:
        copies, tensor, root = Copies(), only(tensors), options.rootRank
        buffer = plain(tensor) if root == self._rank else copies.destination(tensor)
        request = self._group_for(options).broadcast(buffer, root, block=False)
        return self._work(request, options, tensors, copies)

    def allreduce(self, tensors: Tensors, options: Options) -> Work | None:
        tensor = only(tensors)
        if tensor.is_sparse:
            return self.allreduce_sparse(tensors, options)
        copies, op = Copies(), reduction(options, tensor)
        buffer = copies.destination(tensor)
        request = self._group_for(options).allreduce(buffer, None, op, block=False)
        return self._work(request, options, tensors, copies)

    def allreduce_sparse(self, tensors: Tensors, options: Options) -> Work | None:
        if reduction(options, only(tensors)) != "sum":
            raise RuntimeError("unsupported reduction operation: sparse tensors can only be summed")
        request, finish = _sparse.start_sum(self._group_for(options), tensors[0])
        return self._work(request, options, tensors, finish)

    def allreduce_coalesced(self, tensors: Tensors, options: Options) -> Work | None:
        copies, group = Copies(), self._group_for(options)
        steps = [(copies.destination(tensor), reduction(options, tensor)) for tensor in tensors]
        requests = [group.allreduce(buffer, None, op, block=False) for buffer, op in steps]
        return self._work(self._last(requests), options, tensors, copies)

    @staticmethod
    def _last(requests: list[memtug.Request]) -> memtug.Request:
        if not requests:
            raise ValueError("a coalesced collective requires a non-empty tensor list")
        return requests[-1]

    def reduce(self, tensors: Tensors, options: Options) -> Work | None:
        copies, tensor, root = Copies(), only(tensors), options.rootRank
        buffer = copies.destination(tensor) if root == self._rank else plain(tensor)
        op = reduction(options, tensor)
        request = self._group_for(options).reduce(buffer, None, op, root, block=False)
        return self._work(request, options, tensors, copies)

    def _allgather(self, blocks: Tensors, tensor: Tensor, copies: Copies) -> memtug.Request:
        data, out = plain(tensor), copies.destinations(blocks)
        return self._group.allgather(data, out, counts=uneven(blocks), block=False)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, options: Options) -> Work | None:
        copies, tensor = Copies(), only(inputs)
        blocks = self._blocks(outputs, tensor)
        self._group_for(options)
        return self._work(self._allgather(blocks, tensor, copies), options, blocks, copies)

    def allgather_coalesced(
        self, outputs: list[Tensors], inputs: Tensors, options: Options
    ) -> Work | None:
        """There is a list of outputs for each rank, with one for each input."""
        if any(len(row) != len(inputs) for row in outputs):
            raise ValueError(f"invalid output size: expected {len(inputs)} tensors for each rank")
        copies = Copies()
        columns = [self._blocks([[row[i] for row in outputs]], x) for i, x in enumerate(inputs)]
        self._group_for(options)
        requests = [self._allgather(*pair, copies) for pair in zip(columns, inputs, strict=True)]
        flat = [tensor for row in outputs for tensor in row]
        return self._work(self._last(requests), options, flat, copies)

    def all_gather_single(self, output: Tensor, tensor: Tensor, options: Options) -> Work | None:
        return self.all_gather_single_coalesced([output], [tensor], options)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, options: Options
    ) -> Work | None:
        copies, group, requests = Copies(), self._group_for(options), []
        for output, tensor in zip(outputs, inputs, strict=True):
            check_same_type(tensor, [output])
            requests.append(group.allgather(plain(tensor), copies.destination(output), block=False))
        return self._work(self._last(requests), options, outputs, copies)

    def gather(self, outputs: list[Tensors], inputs: Tensors, options: Options) -> Work | None:
        copies, tensor, root = Copies(), only(inputs), options.rootRank
        blocks = self._blocks(outputs, tensor, even=True) if root == self._rank else []
        out = copies.destinations(blocks) if blocks else None
        request = self._group_for(options).gather(plain(tensor), out, root, block=False)
        return self._work(request, options, blocks, copies)

    def gather_single(self, output: Tensor, tensor: Tensor, options: Options) -> Work | None:
        copies, root = Copies(), options.rootRank
        check_same_type(tensor, [output])
        out = copies.destination(output) if root == self._rank else None
        request = self._group_for(options).gather(plain(tensor), out, root, block=False)
        return self._work(request, options, [output], copies)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], options: Options) -> Work | None:
        copies, tensor, root = Copies(), only(outputs), options.rootRank
        data = joined(self._blocks(inputs, tensor, even=True)) if root == self._rank else None
        out = copies.destination(tensor)
        request = self._group_for(options).scatter(data, out, root, block=False)
        return self._work(request, options, outputs, copies)

    def reduce_scatter(
        self, outputs: Tensors, inputs: list[Tensors], options: Options
    ) -> Work | None:
        copies, tensor = Copies(), only(outputs)
        blocks, op = self._blocks(inputs, tensor), reduction(options, tensor)
        request = self._group_for(options).reduce_scatter(
            joined(blocks), copies.destination(tensor), op, counts=uneven(blocks), block=False
        )
        return self._work(request, options, outputs, copies)

    def reduce_scatter_single(
        self, output: Tensor, tensor: Tensor, options: Options
    ) -> Work | None:
        return self.reduce_scatter_single_coalesced([output], [tensor], options)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, options: Options
    ) -> Work | None:
        copies, group, requests = Copies(), self._group_for(options), []
        for output, tensor in zip(outputs, inputs, strict=True):
            check_same_type(tensor, [output])
            out, op = copies.destination(output), reduction(options, tensor)
            requests.append(group.reduce_scatter(plain(tensor), out, op, block=False))
        return self._work(self._last(requests), options, outputs, copies)

    def _split_counts(self, tensor: Tensor, splits: list[int]) -> list[int]:
        rows = tensor.size(0)
        splits = splits or [rows // self._size] * self._size
        if len(splits) != self._size or sum(splits) != rows:
            raise RuntimeError(f"cannot split {rows} rows among {self._size} ranks as {splits}")
        return [split * tensor.shape[1:].numel() for split in splits]

    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        output_splits: list[int],
        input_splits: list[int],
        options: Options,
    ) -> Work | None:
        """The blocks always count as uneven, since they may be on another rank."""
        copies = Copies()
        check_same_type(tensor, [output])
        request = self._group_for(options).alltoall(
            plain(tensor),
            copies.destination(output),
            counts=self._split_counts(tensor, input_splits),
            out_counts=self._split_counts(output, output_splits),
            block=False,
        )
        return self._work(request, options, [output], copies)

    def alltoall(self, outputs: Tensors, inputs: Tensors, options: Options) -> Work | None:
        copies, model = Copies(), inputs[0]
        request = self._group_for(options).alltoall(
            joined(self._blocks([inputs], model)),
            copies.destinations(self._blocks([outputs], model)),
            counts=sizes(inputs),
            out_counts=sizes(outputs),
            block=False,
        )
        return self._work(request, options, outputs, copies)

    def send(self, tensors: Tensors, rank: int, tag: int) -> Work:
        request = self._job.send(plain(only(tensors)), rank, tag % USER_TAGS, block=False)
        return MessageWork(self._timeout, request, tensors[0], None)

    def recv(self, tensors: Tensors, rank: int | None, tag: int) -> Work:
        copies = Copies()
        buffer = copies.destination(only(tensors))
        request = self._job.receive(buffer, rank, tag % USER_TAGS, block=False)
        if rank is None:
            request._fail_with(self._group)
        return MessageWork(self._timeout, request, tensors[0], copies or None)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def monitored_barrier(self, options: Options, wait_all_ranks: bool) -> None:
        """Rank 0 hears from every rank, and tells them all whether any was late.

        Programs tell these errors apart by their first words, which are therefore gloo's.
        """
        self._barriers += 1
        tag = USER_TAGS + self._barriers
        seconds = self._seconds(options.timeout)
        if self._rank:
            self._job.send(b"", 0, tag)
            verdict = bytearray(1)
            self._job.receive(verdict, 0, tag, timeout=seconds + self._seconds(UNSET))
            if verdict[0]:
                raise RuntimeError(
                    f"Rank {self._rank} successfully reached monitoredBarrier, but received errors "
                    "while waiting for send/recv from rank 0. Another was late, and rank 0 names it"
                )
            return
        late = self._late_ranks(tag, time.monotonic() + seconds)
        for rank in range(1, self._size):
            with contextlib.suppress(memtug.PeerFailed):
                self._job.send(bytes([bool(late)]), rank, tag, block=False)
        if late and not seconds:
            raise RuntimeError("Rank 0 timed out in monitoredBarrier, which was given no time")
        if late:
            who = f"Ranks {', '.join(map(str, late))}" if wait_all_ranks else f"Rank {late[0]}"
            raise RuntimeError(f"{who} failed to pass monitoredBarrier in {seconds * 1000:.0f} ms")

    def _late_ranks(self, tag: int, deadline: float) -> list[int]:
        late = []
        for rank in range(1, self._size):
            try:
                left = max(deadline - time.monotonic(), 0)
                self._job.receive(bytearray(), rank, tag, timeout=left)
            except (memtug.TimedOut, memtug.PeerFailed):
                late.append(rank)
        return late


def backend_for(group: c10d.ProcessGroup, device: torch.device) -> Backend | None:
    backend = group._get_backend(device) if device in group._device_types else None
    return backend if isinstance(backend, Backend) else None


@functools.cache
def forward_gather_single() -> None:
    """PyTorch passes this one collective to no backend that is written in Python."""
    original = c10d.ProcessGroup.gather_single

    @functools.wraps(original)
    def method(
        group: c10d.ProcessGroup, output: Tensor, input: Tensor, opts: Options = None
    ) -> Any:
        options = opts or c10d.GatherOptions()
        if backend := backend_for(group, input.device):
            return backend.gather_single(output, input, options)
        return original(group, output, input, options)

    c10d.ProcessGroup.gather_single = method


@functools.cache
def replace_fp16_hook() -> None:
    """DDP's own hook needs a future of a C++ type, which Python cannot make."""
    original = DistributedDataParallel._register_builtin_comm_hook

    def compress(group: c10d.ProcessGroup, bucket: c10d.GradBucket) -> Any:
        buffer = bucket.buffer()
        reals = torch.view_as_real(buffer) if buffer.is_complex() else buffer

        def decompress(future: Any) -> Tensor:
            reals.copy_(future.value()[0])
            return buffer

        return group.allreduce([reals.half().div_(group.size())]).get_future().then(decompress)

    @functools.wraps(original)
    def method(model: DistributedDataParallel, comm_hook_type: c10d.BuiltinCommHookType) -> None:
        ours = backend_for(model.process_group, model.device)
        if ours and comm_hook_type == c10d.BuiltinCommHookType.FP16_COMPRESS:
            model.logger._set_comm_hook_name(str(comm_hook_type))
            c10d._register_comm_hook(model.reducer, model.process_group, compress)
        else:
            original(model, comm_hook_type)

    DistributedDataParallel._register_builtin_comm_hook = method


@atexit.register
def shut_down_all() -> None:
    """A rank that ends with an uncaught exception has died, as far as the others are concerned."""
    if not hasattr(sys, "last_value"):
        for backend in list(open_backends):
            backend.shutdown()
