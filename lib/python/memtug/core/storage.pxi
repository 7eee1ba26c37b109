# SPDX-License-Identifier: BSD-2-Clause
# Keeping the memory of a PyTorch tensor in place. DLPack holds only its storage, which resize_() or
# share_memory_() would give other memory while an operation still used the old.

# The address of each StorageLoan, by that of its storage.
cdef dict storage_loans = {}


@cython.final
@cython.internal
@cython.no_gc
cdef class StorageLoan:
    """Owns a storage's memory while it lives. The storage points there, and cannot be resized."""

    cdef object key
    cdef object storage
    cdef object keeper

    def __dealloc__(self):
        if self.keeper is None:
            return
        del storage_loans[self.key]
        if self.storage.data_ptr() == self.keeper.data_ptr():
            self.keeper._swap_data_ptr_(self.storage)


cdef StorageLoan loan_of(torch, storage):
    """Returns None for one that cannot be resized anyway, or in a PyTorch that cannot lend."""
    cdef object key = storage._cdata, address = storage_loans.get(key)
    cdef StorageLoan loan

    if address is not None:
        return <StorageLoan><void *><size_t>address
    if not storage.resizable() or not storage.nbytes() or not hasattr(storage, "_swap_data_ptr_"):
        return None
    loan = StorageLoan.__new__(StorageLoan)
    keeper = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), storage.device, storage.nbytes()
    )
    keeper._swap_data_ptr_(storage)
    loan.key, loan.storage, loan.keeper = key, storage, keeper
    storage_loans[key] = <size_t><void *>loan
    return loan
