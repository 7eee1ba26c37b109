# SPDX-License-Identifier: BSD-2-Clause
"""The sum of sparse tensors, for the gradients of sparse embeddings."""

import torch
from torch import Tensor

import memtug
from memtug.torch._tensors import plain
from memtug.torch._work import Finish


def start_sum(group: memtug.Group, tensor: Tensor) -> tuple[memtug.Request, Finish]:
    """Gathers every rank's entries. It first waits to learn how many each has."""
    mine = tensor.detach().coalesce()
    counts = torch.empty(group.size, dtype=torch.int64, device="cpu")
    group.allgather(torch.tensor([mine._nnz()], device="cpu"), counts)

    def gather(rows: Tensor) -> tuple[memtug.Request, Tensor]:
        gathered = rows.new_empty((int(counts.sum()), *rows.shape[1:]))
        items = (counts * rows.shape[1:].numel()).tolist()
        return group.allgather(plain(rows), gathered, counts=items, block=False), gathered

    _, indices = gather(mine.indices().t())
    request, values = gather(mine.values())

    def finish() -> None:
        total = torch.sparse_coo_tensor(indices.t(), values, mine.shape, check_invariants=True)
        with torch.no_grad():
            tensor.copy_(total.coalesce())

    return request, finish
