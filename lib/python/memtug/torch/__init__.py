# SPDX-License-Identifier: BSD-2-Clause
"""Importing this registers the torch.distributed backend "memtug", for CPU tensors."""

import torch.distributed

from memtug.torch._backend import Backend

__all__ = ["register"]


def register() -> None:
    """PyTorch also finds this by itself, as an entry point of the installed package."""
    torch.distributed.Backend.register_backend("memtug", Backend, devices=["cpu"])


if not hasattr(torch._C._distributed_c10d.Backend, "all_gather_single"):
    raise ImportError(f"memtug.torch needs PyTorch 2.14 or later, not {torch.__version__}")
register()
