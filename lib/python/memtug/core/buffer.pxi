# SPDX-License-Identifier: BSD-2-Clause
# Borrowing the memory of an object, through the buffer protocol or DLPack.

import sys

from cpython.buffer cimport (
    PyBUF_RECORDS_RO, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_CheckBuffer,
    PyObject_GetBuffer,
)
from cpython.pycapsule cimport (
    PyCapsule_CheckExact, PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_SetName
)

# DLPack's frozen ABI, for which Python has no header. The codes also describe other buffers here.
cdef enum:
    DL_CPU = 1
    DL_READ_ONLY = 1, DL_COPIED = 2

cdef enum:
    DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_OPAQUE = 3, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6
    DL_FLOAT8_E4M3FN = 10, DL_FLOAT8_E5M2 = 12

cdef struct DLTensor:
    void *data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t *shape
    int64_t *strides
    uint64_t byte_offset

cdef struct DLManagedTensor:
    DLTensor tensor
    void *context
    void (*deleter)(void *) noexcept

cdef struct DLManagedTensorVersioned:
    uint32_t major
    uint32_t minor
    void *context
    void (*deleter)(void *) noexcept
    uint64_t flags
    DLTensor tensor

cdef enum:
    DIMENSIONS_MAX = 64

# Where the items of a buffer that is not contiguous lie. A packed copy of them follows it.
cdef struct Layout:
    char *first
    Py_ssize_t dimensions
    Py_ssize_t shape[DIMENSIONS_MAX]
    Py_ssize_t strides[DIMENSIONS_MAX]


cdef char *copy_items(const Layout *layout, int dimension, char *item, char *packed,
                      size_t itemsize, bint unpack) noexcept:
    """Returns the end of what it has packed or unpacked."""
    cdef Py_ssize_t count = layout.shape[dimension], stride = layout.strides[dimension], i
    cdef bint innermost = dimension == layout.dimensions - 1

    if innermost and stride == <Py_ssize_t>itemsize:
        itemsize *= count
        count = 1
    for i in range(count):
        if not innermost:
            packed = copy_items(layout, dimension + 1, item + i * stride, packed, itemsize, unpack)
            continue
        if unpack:
            memcpy(item + i * stride, packed, itemsize)
        else:
            memcpy(packed, item + i * stride, itemsize)
        packed += itemsize
    return packed


cdef bint format_has_pointers(const char *format) noexcept:
    cdef bint in_name = False

    while format[0]:
        if format[0] == c':':
            in_name = not in_name
        elif format[0] == c'Z' and format[1] and strchr("efdg", format[1]):
            pass
        elif not in_name and format[0] in b"OzZ&X":
            return True
        format += 1
    return False


cdef bint hides_objects(source) except -1:
    """A view of some fields of a NumPy array spans the others too, but its format leaves them out."""
    if isinstance(source, memoryview):
        source = source.obj
    return getattr(getattr(source, "dtype", None), "hasobject", False)


cdef int code_of_format(const char *format) noexcept:
    cdef uint16_t one = 1

    if format[0] in b"@=" or format[0] == (c'<' if (<char *>&one)[0] else c'>'):
        format += 1
    if format[0] == c'Z' and format[1] in b"efd" and not format[2]:
        return DL_COMPLEX
    if not format[0] or format[1]:
        return DL_OPAQUE
    if format[0] in b"bhilqn":
        return DL_INT
    if format[0] in b"BHILQN":
        return DL_UINT
    if format[0] in b"efd":
        return DL_FLOAT
    return DL_BOOL if format[0] == c'?' else DL_OPAQUE


cdef bint lies_within(const DLTensor *tensor, uintptr_t start, size_t length) noexcept:
    """For a tensor of PyTorch's, whose strides are given and are never negative."""
    cdef uintptr_t first = <uintptr_t>tensor.data + tensor.byte_offset
    cdef size_t items = 1
    cdef int i

    for i in range(tensor.ndim):
        if not tensor.shape[i]:
            return True
        items += (tensor.shape[i] - 1) * tensor.strides[i]
    return first >= start and first - start + items * (tensor.bits * tensor.lanes // 8) <= length


cdef object capsule_of(source):
    if PyCapsule_CheckExact(source):
        return source
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"a {type(source).__name__} has neither the buffer protocol nor DLPack")
    try:
        return source.__dlpack__(max_version=(1, 0))
    except TypeError:
        return source.__dlpack__()


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(8)
cdef class Buffer:
    """An object's items as contiguous bytes, in C order. They stay in place while this lives."""

    cdef char *data
    cdef Py_ssize_t length
    cdef Py_ssize_t itemsize
    cdef int code
    cdef bint readonly
    cdef Layout *layout  # set if data is a copy
    cdef Py_buffer view
    cdef void *managed
    cdef void (*deleter)(void *) noexcept
    cdef StorageLoan loan

    def __dealloc__(self):
        free(self.layout)
        PyBuffer_Release(&self.view)
        if self.deleter:
            self.deleter(self.managed)

    cdef int borrow_view(self, source) except -1:
        cdef Layout layout
        cdef int i

        PyObject_GetBuffer(source, &self.view, PyBUF_RECORDS_RO)
        if self.view.format and (
            format_has_pointers(self.view.format) or self.view.format[0] == c'T' and hides_objects(source)
        ):
            raise TypeError("the buffer holds objects or pointers, which no other process can use")
        self.data = <char *>self.view.buf
        self.length = self.view.len
        self.itemsize = self.view.itemsize
        self.readonly = self.view.readonly
        self.code = code_of_format(self.view.format) if self.view.format else DL_UINT
        if PyBuffer_IsContiguous(&self.view, c'C'):
            return 0
        if not 0 < self.view.ndim <= DIMENSIONS_MAX:
            raise BufferError(f"a buffer cannot have {self.view.ndim} dimensions")
        layout.dimensions = self.view.ndim
        for i in range(self.view.ndim):
            layout.shape[i] = self.view.shape[i]
            layout.strides[i] = self.view.strides[i]
        return self.pack(&layout)

    cdef const DLTensor *consume(self, capsule) except NULL:
        cdef DLManagedTensorVersioned *versioned
        cdef DLManagedTensor *plain

        if PyCapsule_IsValid(capsule, "dltensor"):
            plain = <DLManagedTensor *>PyCapsule_GetPointer(capsule, "dltensor")
            PyCapsule_SetName(capsule, "used_dltensor")
            self.managed = plain
            self.deleter = plain.deleter
            return &plain.tensor
        if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
            raise BufferError("this is no DLPack capsule, or it has been used")
        versioned = <DLManagedTensorVersioned *>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if versioned.major != 1:
            raise BufferError(f"version {versioned.major} of DLPack is unknown")
        PyCapsule_SetName(capsule, "used_dltensor_versioned")
        self.managed = versioned
        self.deleter = versioned.deleter
        self.readonly = versioned.flags & (DL_READ_ONLY | DL_COPIED) != 0
        return &versioned.tensor

    cdef int borrow_tensor(self, const DLTensor *tensor) except -1:
        cdef bint contiguous = True
        cdef Layout layout
        cdef int i

        if tensor.device_type != DL_CPU:
            raise BufferError(f"memtug takes only CPU memory, not DLPack device {tensor.device_type}")
        if tensor.bits * tensor.lanes % 8 or not 0 <= tensor.ndim <= DIMENSIONS_MAX:
            raise BufferError("the tensor's items are not whole bytes, or it has too many dimensions")
        self.data = <char *>tensor.data + tensor.byte_offset
        self.length = self.itemsize = tensor.bits * tensor.lanes // 8
        self.code = tensor.code if tensor.lanes == 1 else DL_OPAQUE
        layout.dimensions = tensor.ndim
        for i in range(tensor.ndim - 1, -1, -1):
            layout.shape[i] = tensor.shape[i]
            layout.strides[i] = tensor.strides[i] * self.itemsize if tensor.strides else self.length
            contiguous &= layout.shape[i] == 1 or layout.strides[i] == self.length
            with cython.overflowcheck(True):
                self.length = self.length * layout.shape[i]
        if self.length and not tensor.data:
            raise BufferError("the tensor has no memory")
        return 0 if contiguous or not self.length else self.pack(&layout)

    cdef int borrow_from_torch(self, torch, tensor) except -1:
        cdef const DLTensor *described

        if tensor.is_neg() or tensor.is_conj():
            raise BufferError("the tensor's memory holds its values negated or conjugated: resolve that")
        # A capsule of the tensor itself would lose its storage to set_(), or to assigning .data.
        tensor = tensor.detach()
        described = self.consume(torch.utils.dlpack.to_dlpack(tensor))
        if described.device_type == DL_CPU:
            storage = tensor.untyped_storage()
            self.loan = loan_of(torch, storage)
            if not lies_within(described, storage.data_ptr(), storage.nbytes()):
                raise BufferError("the tensor's storage is too small for it, or has been freed")
        return self.borrow_tensor(described)

    cdef int pack(self, const Layout *layout) except -1:
        """A destination is packed too, since an operation may write only a part of it."""
        self.layout = <Layout *>malloc(sizeof(Layout) + <size_t>self.length)
        if not self.layout:
            raise MemoryError()
        self.layout[0] = layout[0]
        self.layout.first = self.data
        self.data = <char *>(self.layout + 1)
        copy_items(self.layout, 0, self.layout.first, self.data, self.itemsize, False)
        return 0

    cdef void unpack(self) noexcept:
        if self.layout:
            copy_items(self.layout, 0, self.layout.first, self.data, self.itemsize, True)


cdef Buffer borrow(source, bint writable):
    cdef Buffer buffer = Buffer.__new__(Buffer)

    if PyObject_CheckBuffer(source):
        buffer.borrow_view(source)
    elif isinstance(source, getattr(sys.modules.get("torch"), "Tensor", ())):
        buffer.borrow_from_torch(sys.modules["torch"], source)
    else:
        buffer.borrow_tensor(buffer.consume(capsule_of(source)))
    if writable and buffer.readonly:
        raise BufferError("a read-only buffer cannot be a destination")
    return buffer
