/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics on the regions of peers, and notifications. Include <memtug.h>, not this file. */
#ifndef MEMTUG_ATOMIC_H
#define MEMTUG_ATOMIC_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct memtug_op;

/**
 * enum memtug_atomic_op - What an atomic does to its word.
 * @MEMTUG_ATOMIC_ADD: Adds the operand, and wraps.
 * @MEMTUG_ATOMIC_AND: Clears the bits that the operand lacks.
 * @MEMTUG_ATOMIC_OR: Sets the operand's bits.
 * @MEMTUG_ATOMIC_XOR: Flips the operand's bits.
 * @MEMTUG_ATOMIC_SWAP: Stores the operand.
 * @MEMTUG_ATOMIC_COMPARE_SWAP: Stores the operand if the word equals &memtug_update.compare.
 */
enum memtug_atomic_op {
	MEMTUG_ATOMIC_ADD,
	MEMTUG_ATOMIC_AND,
	MEMTUG_ATOMIC_OR,
	MEMTUG_ATOMIC_XOR,
	MEMTUG_ATOMIC_SWAP,
	MEMTUG_ATOMIC_COMPARE_SWAP,
};

/**
 * struct memtug_update - One atomic change to a word of a region.
 * @offset: The word's place in the region. Its address in the owner must be a multiple of @width.
 * @operand: The value to apply. Bits beyond @width are ignored.
 * @compare: For MEMTUG_ATOMIC_COMPARE_SWAP. Bits beyond @width are ignored.
 * @op: A value of &enum memtug_atomic_op.
 * @width: The word's size in bytes: 4 or 8.
 */
struct memtug_update {
	uint64_t offset;
	uint64_t operand;
	uint64_t compare;
	uint32_t op;
	uint32_t width;
};

/**
 * memtug_atomic() - Change a word of a peer's region atomically.
 * @remote: The region. It needs MEMTUG_ACCESS_WRITE, and to fetch also MEMTUG_ACCESS_READ.
 * @update: The change. It is copied.
 * @fetched: Null, or room of the word's width that holds its old value when the operation ends.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * It is always a sequentially consistent CPU atomic, made here through a mapping or else by the
 * owner's progress. So it is atomic against every other peer's, and against the owner's own. It has
 * taken effect when the operation ends. Fences and flushes treat it as a put.
 *
 * Return: 0, -EINVAL for a bad operation, width or alignment, or an error listed under "Get and
 * put".
 */
MEMTUG_API int memtug_atomic(struct memtug_remote *remote, const struct memtug_update *update,
			     void *fetched, const struct memtug_op *op,
			     struct memtug_request **request);

/**
 * memtug_remote_atomic_path() - Who would run an atomic on a region now.
 * @remote: The remote.
 *
 * Return: MEMTUG_PATH_MAPPED if this process would, MEMTUG_PATH_COPY if it needs progress by the
 * owner, -EACCES without MEMTUG_ACCESS_WRITE, or -ESTALE if the region is known to have gone.
 */
MEMTUG_API int memtug_remote_atomic_path(struct memtug_remote *remote);

/**
 * memtug_put_notify() - Put some bytes, and then change a word to say so.
 * @remote: The region for the bytes.
 * @offset: Where they go in it.
 * @buffer: The bytes.
 * @length: How many.
 * @flag: The region that holds the word: @remote, or another of the same peer.
 * @update: The change to the word, as for memtug_atomic().
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Whoever sees the change finds the bytes in place. If the put fails, the word stays as it was.
 *
 * Return: As memtug_atomic(), or -EXDEV if the regions belong to different peers.
 */
MEMTUG_API int memtug_put_notify(struct memtug_remote *remote, uint64_t offset, const void *buffer,
				 uint64_t length, struct memtug_remote *flag,
				 const struct memtug_update *update, const struct memtug_op *op,
				 struct memtug_request **request);

/**
 * memtug_word_wait() - Make progress until a local word changes.
 * @endpoint: The endpoint, which should be the one that registered the word.
 * @word: The word, aligned to @width. It need not lie in a region.
 * @width: Its size in bytes: 4 or 8.
 * @value: The value to wait out. When the call returns 0 it holds the one that was seen instead.
 * @timeout_ms: How long to wait, or MEMTUG_FOREVER.
 *
 * An atomic, a notification, a handler or a callback that changes the word ends the wait at once.
 * Once the call has gone to sleep, it takes up to 10 ms to see a plain put or store.
 *
 * Return: 0, -EINVAL, -ETIMEDOUT, or -EDEADLK if a handler or a callback would have to wait.
 */
MEMTUG_API int memtug_word_wait(struct memtug_endpoint *endpoint, const void *word,
				unsigned int width, uint64_t *value, int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
