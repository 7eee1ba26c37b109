# SPDX-License-Identifier: BSD-2-Clause
"""Fits a line with DistributedDataParallel. Only two lines name memtug.

Run it with: torchrun --standalone --nproc-per-node 2 training.py
"""

import torch
import torch.distributed as dist

import memtug.torch  # noqa: F401

dist.init_process_group("memtug")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))

for _ in range(200):
    inputs = torch.randn(32, 8)
    loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.05 * parameter.grad

mean = loss.detach()
dist.all_reduce(mean, dist.ReduceOp.AVG)
print(f"rank {dist.get_rank()}: the mean loss is {mean:.1e}")
dist.destroy_process_group()
if not mean < 1e-6:
    raise SystemExit("the model has not converged")
