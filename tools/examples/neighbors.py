# SPDX-License-Identifier: BSD-2-Clause
"""Each rank sums its neighbour's array in place, and all agree on the total.

Run it with: memtug run -n 4 python3 neighbors.py
"""

import numpy

import memtug

with memtug.join() as job, job.group() as everyone:
    before, after = (job.rank - 1) % job.size, (job.rank + 1) % job.size
    mine = memtug.empty(1000, numpy.int64)
    mine[:] = job.rank + 1

    with job.register(mine) as region:
        job.send(region.key, before)
        key = bytearray(job.probe(after).length)
        job.receive(key, after)
        with job.open(after, key) as remote:
            total = remote.array(numpy.int64).sum(keepdims=True)
        # This also tells each rank that its neighbour has finished reading.
        everyone.allreduce(total)

    if total[0] != 1000 * job.size * (job.size + 1) // 2:
        raise SystemExit(f"rank {job.rank} got a wrong total: {total[0]}")
    print(f"rank {job.rank} of {job.size}: the total is {total[0]}")
