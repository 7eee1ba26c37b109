# SPDX-License-Identifier: BSD-2-Clause
"""Handing tensors to the library, which takes one contiguous buffer for each direction."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def only(tensors: Sequence[Any]) -> Any:
    if len(tensors) != 1:
        raise ValueError(f"memtug takes one tensor or list from each rank, not {len(tensors)}")
    return tensors[0]


def check_same_type(model: Tensor, tensors: Sequence[Tensor]) -> None:
    for tensor in tensors:
        if tensor.dtype != model.dtype:
            raise RuntimeError(f"invalid tensor type: expected {model.dtype}, got {tensor.dtype}")


def is_plain(tensor: Tensor) -> bool:
    """Whether its memory holds its values, in order."""
    if tensor.is_sparse:
        raise RuntimeError("memtug takes sparse tensors only in all_reduce")
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def plain(tensor: Tensor) -> Tensor:
    return tensor if is_plain(tensor) else tensor.detach().resolve_conj().resolve_neg().contiguous()


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """A plain copy of them all, in order."""
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def sizes(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


class Copies(list[tuple[Tensor, Tensor]]):
    """Outputs that an operation cannot write itself, each with the one that it writes instead."""

    def destination(self, tensor: Tensor) -> Tensor:
        """It starts with the tensor's values."""
        staged = plain(tensor)
        if staged is not tensor:
            self.append((tensor, staged))
        return staged

    def destinations(self, tensors: Sequence[Tensor]) -> Tensor:
        """One buffer for them all, in order."""
        counts = sizes(tensors)
        staged = torch.empty(sum(counts), dtype=tensors[0].dtype, device="cpu")
        self.extend(zip(tensors, staged.split_with_sizes(counts), strict=True))
        return staged

    def __call__(self) -> None:
        # This may be another thread, with other modes, and a collective is no step of autograd's.
        with torch.inference_mode():
            for tensor, staged in self:
                tensor.copy_(staged.view(tensor.shape))
