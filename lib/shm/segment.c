// SPDX-License-Identifier: BSD-2-Clause
/* Sealed memfd segments, and views of the segments of peers. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "util/error.h"
#include "util/system.h"
#include "shm/segment.h"

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x0008u
#endif

/* A signal undoes a whole fallocate, so a timer could starve a long one for ever. */
#define BACK_STEP (UINT64_C(2) << 20)

static atomic_uint serial;

static int open_memfd(const char *name, bool huge)
{
	unsigned int flags = MFD_CLOEXEC | MFD_ALLOW_SEALING | (huge ? MFD_HUGETLB : 0);
	/* From Linux 6.3 a node can insist on this flag. Before, it is unknown. */
	int fd = memfd_create(name, flags | MFD_NOEXEC_SEAL);

	if (fd < 0 && errno == EINVAL)
		fd = memfd_create(name, flags);
	fd = fd_above_stdio(fd);
	return fd < 0 ? fail_errno("memfd_create") : fd;
}

static int set_size(int fd, uint64_t size)
{
	struct rlimit limit;

	/* Going past this limit would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
		return fail(-ENOMEM, "RLIMIT_FSIZE forbids %ju bytes of shared memory",
			    (uintmax_t)size);
	return ftruncate(fd, (off_t)size) ? fail_errno("sizing shared memory") : 0;
}

static int map_and_seal(struct segment *segment, int fd, unsigned int flags)
{
	int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	struct stat status;
	void *base;
	int err;

	if (!(flags & SEGMENT_PEERS_WRITE))
		seals |= F_SEAL_FUTURE_WRITE;
	base = mmap(NULL, segment->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED)
		return fail(-ENOMEM, "cannot map %ju bytes of %s", (uintmax_t)segment->size,
			    segment->page > page_size() ? "huge pages; see vm.nr_hugepages" :
							  "shared memory");
	if (fcntl(fd, F_ADD_SEALS, seals) || fstat(fd, &status) ||
	    (!(flags & SEGMENT_INHERIT) && madvise(base, segment->size, MADV_DONTFORK))) {
		err = fail_errno("sealing shared memory");
		munmap(base, segment->size);
		return err;
	}
	segment->base = base;
	segment->id = (struct segment_id){ status.st_ino, fd, atomic_fetch_add(&serial, 1) };
	return 0;
}

static int segment_create_memfd(struct segment *segment, const char *name, uint64_t size,
				unsigned int flags)
{
	uint64_t page = flags & SEGMENT_HUGE ? memory_huge_size() : page_size();
	int err, fd;

	if (!page)
		return fail(-ENOMEM, "this kernel has no huge pages");
	if (size > PTRDIFF_MAX / 2)
		return fail(-ENOMEM, "%ju bytes are more than can be mapped", (uintmax_t)size);
	fd = open_memfd(name, flags & SEGMENT_HUGE);
	if (fd < 0)
		return fd;
	*segment = (struct segment){ .size = align_up(size, page), .page = page };
	err = set_size(fd, segment->size);
	if (!err)
		err = map_and_seal(segment, fd, flags);
	if (err)
		close(fd);
	return err;
}

int segment_create(struct segment *segment, const char *name, uint64_t size, unsigned int flags)
{
	int err;

	if ((flags & SEGMENT_TRY_HUGE) &&
	    !segment_create_memfd(segment, name, size, flags | SEGMENT_HUGE))
		return 0;
	err = segment_create_memfd(segment, name, size, flags);
	/* The next best are transparent huge pages, where the node allows them for shmem. */
	if (!err && (flags & SEGMENT_TRY_HUGE))
		madvise(segment->base, segment->size, MADV_HUGEPAGE);
	return err;
}

void segment_destroy(struct segment *segment)
{
	if (!segment->base)
		return;
	munmap(segment->base, segment->size);
	close(segment->id.fd);
	memset(segment, 0, sizeof(*segment));
}

int segment_populate(const struct segment *segment, uint64_t offset, uint64_t length)
{
	while (length) {
		uint64_t step = min_u64(length, BACK_STEP);

		if (!fallocate(segment->id.fd, 0, (off_t)offset, (off_t)step)) {
			offset += step;
			length -= step;
		} else if (errno != EINTR) {
			return fail(-ENOMEM, "cannot allocate shared memory: %s",
				    error_name(-errno));
		}
	}
	return 0;
}

void segment_discard(const struct segment *segment, uint64_t offset, uint64_t length)
{
	if (fallocate(segment->id.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
		      (off_t)length))
		memset(segment->base + offset, 0, length);
}

/*
 * The number may by now be some other file's, and opening a device or a FIFO has effects. So look
 * through O_PATH first, and open only what was looked at.
 */
int segment_open_via_proc(pid_t pid, const struct segment_id *id)
{
	struct stat status;
	int handle, fd = -1;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, id->fd);
	handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return -ENOENT;
	if (!fstat(handle, &status) && S_ISREG(status.st_mode) && !status.st_nlink &&
	    status.st_ino == id->inode) {
		snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", handle);
		fd = open(path, O_RDWR | O_CLOEXEC);
	}
	close(handle);
	return fd < 0 ? -ENOENT : fd;
}

int view_map(struct view *view, int fd, uint64_t offset, uint64_t length, uint64_t alignment,
	     bool write)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs filesystem;
	struct stat status;
	uint64_t start, end;
	void *base;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) || fstatfs(fd, &filesystem))
		return fail(-EPROTO, "the peer's descriptor is not sealed shared memory");
	if (!length || !range_within(offset, length, min_u64(status.st_size, VIEW_WHOLE)))
		return fail(-EPROTO, "the peer's shared memory is smaller than it said");
	alignment = max_u64(alignment, filesystem.f_bsize);
	start = align_down(offset, alignment);
	end = min_u64(align_up(offset + length, alignment), status.st_size);
	if (end - start > PTRDIFF_MAX)
		return fail(-ENOMEM, "the peer's shared memory is more than can be mapped");
	base = mmap(NULL, end - start, PROT_READ | (write ? PROT_WRITE : 0), MAP_SHARED, fd,
		    (off_t)start);
	if (base == MAP_FAILED)
		return fail_errno("mapping the peer's shared memory");
	/* A child or a core dump has no use for it, and a dump would fill in its holes. */
	madvise(base, end - start, MADV_DONTFORK);
	madvise(base, end - start, MADV_DONTDUMP);
	*view = (struct view){ base, start, end - start, filesystem.f_bsize > (long)page_size() };
	return 0;
}

void view_unmap(struct view *view)
{
	if (view->base)
		munmap(view->base, view->size);
	memset(view, 0, sizeof(*view));
}

int mapping_move(char **base, uint64_t size, void *to)
{
	if (mremap(*base, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED)
		return fail_errno("moving shared memory");
	*base = to;
	return 0;
}
