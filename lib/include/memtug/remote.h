/* SPDX-License-Identifier: BSD-2-Clause */
/* Get and put on the regions of peers. Include <memtug.h>, not this file. */
#ifndef MEMTUG_REMOTE_H
#define MEMTUG_REMOTE_H

#include <memtug/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct memtug_op;

/**
 * enum memtug_path - A way to move data. The paths setting gives the order in which they are tried.
 * @MEMTUG_PATH_MAPPED: A memcpy through a mapping. Needs allocator memory and trust, or the module
 *                      and a region that may be read, which without trust must be whole pages.
 * @MEMTUG_PATH_DEVICE: A copy by the module.
 * @MEMTUG_PATH_CMA: A copy by cross-memory attach. Needs trust, ptrace rights and a visible pid.
 * @MEMTUG_PATH_COPY: Two copies, through shared memory. Needs progress by the owner.
 */
enum memtug_path {
	MEMTUG_PATH_MAPPED,
	MEMTUG_PATH_DEVICE,
	MEMTUG_PATH_CMA,
	MEMTUG_PATH_COPY,
};

/**
 * memtug_path_name() - Name a path as the paths setting does.
 * @path: A value of &enum memtug_path.
 *
 * Return: The name, or null if there is no such path.
 */
MEMTUG_API const char *memtug_path_name(int path);

/**
 * memtug_remote_open() - Open a peer's region, and find the paths that reach it.
 * @peer: The region's owner.
 * @key: From memtug_region_key().
 * @size: At least the key's length. Bytes after it are ignored.
 * @remote: Receives the handle. Release it with memtug_remote_close().
 *
 * This does not wait for the owner. Mapping allocator memory needs progress by the owner where
 * its descriptors cannot be opened through /proc; until then the next single-copy path serves, and
 * if there is none, operations queue.
 *
 * Return:
 * * 0 - It is open.
 * * -EBADMSG - The bytes are damaged or are no key.
 * * -EPROTONOSUPPORT - The two libraries are of different releases.
 * * -EAGAIN - The peer has too many connections waiting. Make progress and try again.
 * * -EXDEV - The key is another endpoint's.
 * * -ESTALE - The region is deregistered. Some paths find that out only on use.
 * * -EOPNOTSUPP - No path that the paths setting allows works; memtug_last_error() says why.
 * * Another errno - memtug_peer_status().
 */
MEMTUG_API int memtug_remote_open(struct memtug_peer *peer, const void *key, size_t size,
				  struct memtug_remote **remote);

/**
 * memtug_remote_close() - Release a remote and its pointer. Operations already started go on.
 * @remote: The remote.
 *
 * That includes those of the same endpoint whose buffer lies behind the pointer.
 */
MEMTUG_API void memtug_remote_close(struct memtug_remote *remote);

/**
 * memtug_remote_length() - How long a peer's region is.
 * @remote: The remote.
 *
 * Return: The length in bytes. Offsets run from 0 to this.
 */
MEMTUG_API uint64_t memtug_remote_length(const struct memtug_remote *remote);

/**
 * memtug_remote_path() - Which path a get or a put would take now.
 * @remote: The remote.
 * @access: MEMTUG_ACCESS_READ for a get, or MEMTUG_ACCESS_WRITE for a put.
 *
 * A path that fails is given up for that peer or region and direction, and the transfer goes on by
 * the next, so the answer can change.
 *
 * Return: A value of &enum memtug_path, -EACCES if the region lacks @access, -ESTALE if it is
 * known to have gone, or -EOPNOTSUPP.
 */
MEMTUG_API int memtug_remote_path(struct memtug_remote *remote, unsigned int access);

/**
 * memtug_remote_obstacle() - Why a path is not available.
 * @remote: The remote.
 * @access: As for memtug_remote_path().
 * @path: A value of &enum memtug_path.
 *
 * Return: One line for a person to read, valid until the thread's next call; or null if
 * nothing stands in the path's way.
 */
MEMTUG_API const char *memtug_remote_obstacle(struct memtug_remote *remote, unsigned int access,
					      int path);

/**
 * memtug_remote_pointer() - Get the address at which a peer's region is mapped here.
 * @remote: The remote.
 * @address: Receives the address of the region's first byte, valid until the remote is closed.
 *           Write through it only if the region has MEMTUG_ACCESS_WRITE.
 *
 * If the owner withdraws the region or dies, using the pointer raises no signal but reaches
 * meaningless bytes. memtug_remote_check() tells.
 *
 * Return: 0, -EAGAIN until both sides have made progress, -EACCES without MEMTUG_ACCESS_READ,
 * -EOPNOTSUPP if the mapped path is not available, or an error of memtug_remote_check().
 */
MEMTUG_API int memtug_remote_pointer(struct memtug_remote *remote, void **address);

/**
 * memtug_remote_check() - Whether the accesses so far through a remote's pointer reached the region.
 * @remote: The remote.
 *
 * Return: 0 if they did, -ESTALE if the region may have gone first, -EFAULT if the owner had
 * unmapped part of it, or memtug_peer_status().
 */
MEMTUG_API int memtug_remote_check(struct memtug_remote *remote);

/**
 * memtug_remote_test() - Whether the gets, puts and atomics on one region have ended.
 * @remote: The remote.
 *
 * This is a flush for a program that has its own loop around memtug_endpoint_progress(). It starts
 * what has been gathered, and waits for nothing, nor does it count messages or other regions.
 *
 * Return: -EINPROGRESS; 0 once gets have their data and puts are visible at the owner; or then, in
 * place of a flush, the first error of an operation that had no request, counter or callback.
 */
MEMTUG_API int memtug_remote_test(struct memtug_remote *remote);

/**
 * DOC: Get and put
 *
 * Except on the copy path these need nothing of the owner. One that has to wait for a fence, or
 * that io_uring hands back, queues behind earlier messages, and those may.
 * With "paths = auto", an owner that is making progress stands in for cma where that is faster, and
 * bursts of short operations are gathered. Then these too may end only in a later progress call,
 * fence or flush.
 * The local buffer need not be registered, and must not overlap the bytes it is copied to or from.
 * A length of 0 succeeds and moves nothing. @op and @request are as for memtug_am_send().
 *
 * These errors are returned by the call, before any byte moves:
 *
 * * -ERANGE - Some byte lies outside the region.
 * * -EACCES - The region lacks the right.
 * * -EOVERFLOW - The local addresses wrap.
 * * -EAGAIN - max_requests are in use.
 *
 * These are returned by the call or end the operation later, and part of the data may have moved:
 *
 * * -ESTALE - The region was deregistered, or its owner is exiting.
 * * -EFAULT - The owner's memory has a bad address, or on device or cma the local buffer has. On
 *   the other paths a bad local address is a fault in memcpy, as it may be with MEMTUG_ACCESS_STABLE.
 * * -EOPNOTSUPP - The last path that the paths setting allows has failed.
 * * Another errno - memtug_peer_status().
 */

/**
 * memtug_get() - Copy bytes from a peer's region.
 * @remote: The region.
 * @offset: Where they start in it.
 * @buffer: Where they go.
 * @length: How many.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: 0, or an error listed under "Get and put".
 */
MEMTUG_API int memtug_get(struct memtug_remote *remote, uint64_t offset, void *buffer,
			  uint64_t length, const struct memtug_op *op,
			  struct memtug_request **request);

/**
 * memtug_put() - Copy bytes to a peer's region.
 * @remote: The region.
 * @offset: Where they go in it.
 * @buffer: The bytes.
 * @length: How many.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: 0, or an error listed under "Get and put".
 */
MEMTUG_API int memtug_put(struct memtug_remote *remote, uint64_t offset, const void *buffer,
			  uint64_t length, const struct memtug_op *op,
			  struct memtug_request **request);

/**
 * struct memtug_piece - One run of bytes in a vectored get or put.
 * @buffer: Its local address.
 * @offset: Its place in the region.
 * @length: Its length, which may be 0.
 */
struct memtug_piece {
	void *buffer;
	uint64_t offset;
	uint64_t length;
};

/**
 * memtug_get_vector() - Get many runs of bytes as one operation.
 * @remote: The region.
 * @pieces: The runs. They move in no particular order.
 * @count: How many.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: 0, or an error listed under "Get and put".
 */
MEMTUG_API int memtug_get_vector(struct memtug_remote *remote, const struct memtug_piece *pieces,
				 size_t count, const struct memtug_op *op,
				 struct memtug_request **request);

/**
 * memtug_put_vector() - Put many runs of bytes as one operation.
 * @remote: The region.
 * @pieces: The runs. They move in no particular order.
 * @count: How many.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: 0, or an error listed under "Get and put".
 */
MEMTUG_API int memtug_put_vector(struct memtug_remote *remote, const struct memtug_piece *pieces,
				 size_t count, const struct memtug_op *op,
				 struct memtug_request **request);

/* A strided get, put or message has at most this many dimensions. */
#define MEMTUG_STRIDES_MAX 8

/**
 * struct memtug_stride - One dimension of a strided get, put or message.
 * @count: How many times the block, or the dimension before this one, repeats. It may be 0.
 * @local: The distance in bytes from one repeat to the next in the local buffer.
 * @remote: That distance in the region. A message has no use for it.
 */
struct memtug_stride {
	uint64_t count;
	uint64_t local;
	uint64_t remote;
};

/**
 * memtug_get_strided() - Get evenly spaced blocks as one operation.
 * @remote: The region.
 * @block: The first block.
 * @strides: How it repeats, innermost dimension first.
 * @count: How many dimensions, at most MEMTUG_STRIDES_MAX.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: 0, or an error listed under "Get and put".
 */
MEMTUG_API int memtug_get_strided(struct memtug_remote *remote, const struct memtug_piece *block,
				  const struct memtug_stride *strides, size_t count,
				  const struct memtug_op *op, struct memtug_request **request);

/**
 * memtug_put_strided() - Put evenly spaced blocks as one operation.
 * @remote: The region.
 * @block: The first block.
 * @strides: How it repeats, innermost dimension first.
 * @count: How many dimensions, at most MEMTUG_STRIDES_MAX.
 * @op: Options, or null.
 * @request: Receives a request, or is null.
 *
 * Return: 0, or an error listed under "Get and put".
 */
MEMTUG_API int memtug_put_strided(struct memtug_remote *remote, const struct memtug_piece *block,
				  const struct memtug_stride *strides, size_t count,
				  const struct memtug_op *op, struct memtug_request **request);

/**
 * memtug_copy() - Copy to or from memory that other processes share, as mapped gets and puts do.
 * @to: The destination, which must not overlap the source.
 * @from: The source.
 * @length: How many bytes.
 *
 * Use it in place of memcpy() on a remote's pointer or a segment. It suits lines that another core
 * holds, and its speed does not depend on the two offsets. Any thread may call it at any time.
 */
MEMTUG_API void memtug_copy(void *to, const void *from, size_t length);

/**
 * memtug_copy_strided() - Like memtug_copy(), for evenly spaced blocks.
 * @to: The destination's first block.
 * @to_step: The distance in bytes from the start of one block there to the start of the next.
 * @from: The source's first block.
 * @from_step: That distance in the source.
 * @length: The length of a block. No byte between two blocks is read or written.
 * @count: How many blocks.
 */
MEMTUG_API void memtug_copy_strided(void *to, size_t to_step, const void *from, size_t from_step,
				    size_t length, size_t count);

#ifdef __cplusplus
}
#endif

#endif
