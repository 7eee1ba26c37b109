# SPDX-License-Identifier: BSD-2-Clause
"""NumPy arrays in the library's memory. NumPy is imported on first use, since that is slow."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import DTypeLike, NDArray

from memtug import _core


def plain_type(dtype: DTypeLike) -> "numpy.dtype[Any]":
    result: numpy.dtype[Any] = numpy.dtype(dtype)
    if result.hasobject or not result.itemsize:
        raise TypeError(f"shared memory cannot hold items of type {result}")
    return result


def array_in(
    memory: _core.Memory, shape: int | Sequence[int] | None, dtype: DTypeLike
) -> NDArray[Any]:
    """With no shape, the array is flat and takes all of the memory."""
    buffer: Any = memory
    if shape is None:
        return numpy.frombuffer(buffer, plain_type(dtype))
    return numpy.ndarray(shape, plain_type(dtype), buffer)


def allocate(
    owner: _core.BaseEndpoint[Any], shape: int | Sequence[int], dtype: DTypeLike
) -> NDArray[Any]:
    lengths = [operator.index(length) for length in numpy.atleast_1d(shape)]
    if min(lengths, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    size = math.prod(lengths) * plain_type(dtype).itemsize
    return array_in(_core.Allocation(owner, max(size, 1)), lengths, dtype)
