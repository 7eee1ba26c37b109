// SPDX-License-Identifier: BSD-2-Clause
/* Sealed memfd segments, and views of the segments of peers. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "util/fork.h"
#include "util/system.h"
#include "shm/inherit.h"

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x0008u
#endif

/* A signal undoes a whole fallocate, so each is short, and is shortened when that happens. */
#define BACK_STEP (UINT64_C(2) << 20)

/* The unit in which a mapping's attributes change, since each change can split the mapping. */
#define GRAIN (UINT64_C(64) << 10)

static atomic_uint serial;

static int open_memfd(const char *name, bool huge)
{
	unsigned int flags = MFD_CLOEXEC | MFD_ALLOW_SEALING | (huge ? MFD_HUGETLB : 0);
	/* From Linux 6.3 a node can insist on this flag. Before, it is unknown. */
	int fd = memfd_create(name, flags | MFD_NOEXEC_SEAL);

	return fd < 0 && errno == EINVAL ? memfd_create(name, flags) : fd;
}

/* A forked child that kept the descriptor would keep the memory, and be shown with our traffic. */
static int open_segment(const char *name, unsigned int flags)
{
	int fd;

	/* shm/inherit.c reads from this one in the child, and then closes it. */
	if (flags & SEGMENT_INHERIT) {
		fd = fd_above_stdio(open_memfd(name, flags & SEGMENT_HUGE));
		return fd < 0 ? fail_errno("memfd_create") : fd;
	}
	fd_private_begin();
	fd = fd_private_end(open_memfd(name, flags & SEGMENT_HUGE));
	return fd < 0 ? fail(fd, "memfd_create: %s", error_name(fd)) : fd;
}

static int check_file_size(uint64_t size)
{
	struct rlimit limit;

	/* Going past this limit would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
		return fail(-ENOMEM, "RLIMIT_FSIZE forbids %ju bytes of shared memory",
			    (uintmax_t)size);
	return 0;
}

static int set_size(int fd, uint64_t size)
{
	int err = check_file_size(size);

	if (!err && ftruncate(fd, (off_t)size))
		return fail_errno("sizing shared memory");
	return err;
}

static int allocate(int fd, uint64_t offset, uint64_t length)
{
	uint64_t most = BACK_STEP;

	while (length) {
		uint64_t step = min_u64(length, most);

		if (!fallocate(fd, 0, (off_t)offset, (off_t)step)) {
			offset += step;
			length -= step;
		} else if (errno == EINTR) {
			most = max_u64(most / 2, page_size());
		} else {
			return fail(-ENOMEM, "cannot allocate shared memory: %s",
				    error_name(-errno));
		}
	}
	return 0;
}

static int fail_to_lock(uint64_t size)
{
	return fail(-ENOMEM, "mlockall() is in force, and RLIMIT_MEMLOCK forbids %ju more bytes",
		    (uintmax_t)size);
}

static int fail_to_map(uint64_t size, bool huge)
{
	if (errno == EAGAIN)
		return fail_to_lock(size);
	/* The size is whole huge pages, so this means that they cannot be had here. */
	if (huge && errno == EINVAL)
		errno = ENOMEM;
	return fail_mmap(size, huge ? "huge pages (see vm.nr_hugepages)" : "shared memory");
}

/* Under mlockall() a new mapping counts against RLIMIT_MEMLOCK, but an unlocked one may grow. */
static void *map_by_growing(int fd, uint64_t offset, uint64_t size)
{
	void *base, *first = mmap(NULL, page_size(), PROT_NONE, MAP_SHARED, fd, (off_t)offset);

	if (first == MAP_FAILED)
		return first;
	munlock(first, page_size());
	base = mremap(first, page_size(), size, MREMAP_MAYMOVE);
	if (base == MAP_FAILED)
		munmap(first, page_size());
	return base;
}

/*
 * Maps a range that is neither locked nor dumped, since either would fill in its holes. It starts
 * out inaccessible for the same reason. Returns 1 if mlockall() would have locked it, or else 0.
 */
static int map_unlocked(char **result, int fd, uint64_t offset, uint64_t size, int protection,
			bool huge)
{
	void *base = mmap(NULL, size, huge ? protection : PROT_NONE, MAP_SHARED, fd, (off_t)offset);
	bool locked = base == MAP_FAILED && errno == EAGAIN;
	int err;

	if (locked)
		base = map_by_growing(fd, offset, size);
	if (base == MAP_FAILED)
		return fail_to_map(size, huge);
	/* This advice does nothing to a new mapping, but a locked one refuses it. */
	if (!huge && !locked && madvise(base, size, MADV_DONTNEED) && errno == EINVAL)
		locked = !munlock(base, size);
	if (protection && mprotect(base, size, protection)) {
		err = fail_to_map(size, huge);
		munmap(base, size);
		return err;
	}
	madvise(base, size, MADV_DONTDUMP);
	*result = base;
	return locked;
}

static int map_segment(struct segment *segment, int fd, uint64_t offset, unsigned int flags)
{
	bool huge = segment->page > page_size();
	int locked;

	segment->sparse = (flags & SEGMENT_SPARSE) && !huge;
	locked = map_unlocked(&segment->base, fd, offset, segment->size,
			      segment->sparse ? PROT_NONE : PROT_READ | PROT_WRITE, huge);
	if (locked < 0)
		return locked;
	segment->locked = locked;
	if (!(flags & SEGMENT_INHERIT))
		madvise(segment->base, segment->size, MADV_DONTFORK);
	return 0;
}

static int map_and_seal(struct segment *segment, int fd, unsigned int flags)
{
	int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	int err = map_segment(segment, fd, 0, flags);
	struct stat status;

	if (err)
		return err;
	if (!(flags & SEGMENT_PEERS_WRITE))
		seals |= F_SEAL_FUTURE_WRITE;
	if (fcntl(fd, F_ADD_SEALS, seals) || fstat(fd, &status)) {
		err = fail_errno("sealing shared memory");
		munmap(segment->base, segment->size);
		segment->base = NULL;
		return err;
	}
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
	fd = open_segment(name, flags);
	if (fd < 0)
		return fd;
	*segment = (struct segment){ .size = align_up(size, page), .page = page };
	err = set_size(fd, segment->size);
	if (!err)
		err = map_and_seal(segment, fd, flags);
	if (err)
		fd_close(&fd);
	else if (flags & SEGMENT_INHERIT)
		inherit_add(segment);
	return err;
}

/* A mapping reserves huge pages of the node's, but a cgroup refuses them only when they are taken. */
static int segment_create_huge(struct segment *segment, const char *name, uint64_t size,
			       unsigned int flags)
{
	int err = segment_create_memfd(segment, name, size, flags | SEGMENT_HUGE);

	if (err || (flags & SEGMENT_PLACED_LATER))
		return err;
	err = allocate(segment->id.fd, 0, segment->size);
	if (err)
		segment_destroy(segment);
	return err;
}

int segment_create(struct segment *segment, const char *name, uint64_t size, unsigned int flags)
{
	int err;

	if (flags & SEGMENT_HUGE)
		return segment_create_huge(segment, name, size, flags);
	if ((flags & SEGMENT_TRY_HUGE) && !segment_create_huge(segment, name, size, flags))
		return 0;
	err = segment_create_memfd(segment, name, size, flags);
	/* The next best are transparent huge pages, where the node allows them for shmem. */
	if (!err && (flags & SEGMENT_TRY_HUGE))
		madvise(segment->base, segment->size, MADV_HUGEPAGE);
	return err;
}

uint64_t segment_file_page(int fd)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) ? page_size() : max_u64(filesystem.f_bsize, page_size());
}

int segment_map(struct segment *segment, int fd, uint64_t offset, uint64_t size, unsigned int flags)
{
	*segment = (struct segment){
		.size = size,
		.page = segment_file_page(fd),
		.offset = offset,
		.id.fd = -1,
	};
	if (size > PTRDIFF_MAX / 2)
		return fail(-ENOMEM, "%ju bytes are more than can be mapped", (uintmax_t)size);
	return map_segment(segment, fd, offset, flags);
}

int segment_file_create(const char *name, uint64_t size, bool huge)
{
	struct segment whole = { 0 };
	int err, fd = open_segment(name, huge ? SEGMENT_HUGE : 0);

	if (fd < 0)
		return fd;
	err = set_size(fd, size);
	if (!err && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		err = fail_errno("sealing shared memory");
	/* The reservation that a mapping makes stays with the file, but a cgroup may refuse it later. */
	if (!err && huge)
		err = segment_map(&whole, fd, 0, size, 0) ?: allocate(fd, 0, size);
	segment_destroy(&whole);
	if (err)
		fd_close(&fd);
	return err ? err : fd;
}

void segment_close_fd(struct segment *segment)
{
	fd_close(&segment->id.fd);
}

void segment_destroy(struct segment *segment)
{
	if (!segment->base)
		return;
	inherit_remove(segment);
	munmap(segment->base, segment->size);
	segment_close_fd(segment);
	memset(segment, 0, sizeof(*segment));
}

/* Unlike ftruncate(), this does not mind that another process has made it longer still. */
int segment_file_extend(int fd, uint64_t size)
{
	int err = check_file_size(size);

	return err ? err : allocate(fd, size - 1, 1);
}

/* Linux before 5.14 lacks the advice. There, the first access takes the memory. */
static int fault_in(char *start, uint64_t length, int advice)
{
	uint64_t lead = (uintptr_t)start & (page_size() - 1);

	if (madvise(start - lead, lead + length, advice) && (errno == ENOMEM || errno == EFAULT))
		return fail(-ENOMEM, "cannot allocate %ju bytes of shared memory",
			    (uintmax_t)length);
	return 0;
}

static int mark_in_use(const struct segment *segment, uint64_t offset, uint64_t length)
{
	uint64_t grain = max_u64(GRAIN, segment->page), start = align_down(offset, grain);
	uint64_t size = min_u64(align_up(offset + length, grain), segment->size) - start;

	if (segment->sparse && mprotect(segment->base + start, size, PROT_READ | PROT_WRITE))
		return fail_to_map(size, false);
	if (segment->locked && mlock(segment->base + start, size))
		return fail_to_lock(size);
	madvise(segment->base + start, size, MADV_DODUMP);
	return 0;
}

static void mark_unused(const struct segment *segment, uint64_t offset, uint64_t length)
{
	uint64_t grain = max_u64(GRAIN, segment->page), start = align_up(offset, grain);
	uint64_t end = align_down(offset + length, grain);

	if (start >= end)
		return;
	munlock(segment->base + start, end - start);
	madvise(segment->base + start, end - start, MADV_DONTDUMP);
}

int segment_populate(const struct segment *segment, uint64_t offset, uint64_t length)
{
	int err = segment->id.fd < 0 ? 0 : allocate(segment->id.fd, offset, length);

	if (!err)
		err = mark_in_use(segment, offset, length);
	if (!err && segment->id.fd < 0)
		err = fault_in(segment->base + offset, length, MADV_POPULATE_WRITE);
	return err;
}

void segment_discard(const struct segment *segment, uint64_t offset, uint64_t length)
{
	if (!fallocate(segment->id.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
		       (off_t)length))
		mark_unused(segment, offset, length);
	else if (!mark_in_use(segment, offset, length))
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
		fd = fd_above_stdio(open(path, O_RDWR | O_CLOEXEC));
	}
	close(handle);
	return fd < 0 ? -ENOENT : fd;
}

int segment_check_plain(int fd, uint64_t size)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs filesystem;
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(fd, &filesystem) ||
	    filesystem.f_type != TMPFS_MAGIC || fstat(fd, &status) ||
	    (uint64_t)status.st_size < size)
		return fail(-EPROTO, "the peer's descriptor is not sealed, ordinary shared memory");
	return 0;
}

static int map_view(struct view *view, int fd, uint64_t start, uint64_t end, bool write, bool huge)
{
	char *base = NULL;
	int err = map_unlocked(&base, fd, start, end - start, PROT_READ | (write ? PROT_WRITE : 0),
			       huge);

	if (err < 0)
		return err;
	madvise(base, end - start, MADV_DONTFORK);
	*view = (struct view){ base, start, end - start, huge };
	return 0;
}

int view_map(struct view *view, int fd, uint64_t offset, uint64_t length, uint64_t alignment,
	     bool write)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs filesystem;
	struct stat status;
	uint64_t start, end;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) || fstatfs(fd, &filesystem))
		return fail(-EPROTO, "the peer's descriptor is not sealed shared memory");
	if (!length || !range_within(offset, length, min_u64(status.st_size, VIEW_WHOLE)))
		return fail(-EPROTO, "the peer's shared memory is smaller than it said");
	alignment = max_u64(alignment, filesystem.f_bsize);
	start = align_down(offset, alignment);
	end = min_u64(align_up(offset + length, alignment), status.st_size);
	if (end - start > PTRDIFF_MAX)
		return fail(-ENOMEM, "the peer's shared memory is more than can be mapped");
	return map_view(view, fd, start, end, write, filesystem.f_bsize > (long)page_size());
}

int view_populate(const struct view *view)
{
	return fault_in(view->base, view->size, MADV_POPULATE_READ);
}

void view_unmap(struct view *view)
{
	if (view->base)
		munmap(view->base, view->size);
	memset(view, 0, sizeof(*view));
}

int mapping_move(char **base, uint64_t size, void *to)
{
	int err = 0;

	fork_lock();
	if (mremap(*base, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED)
		err = fail_errno("moving shared memory");
	else
		*base = to;
	fork_unlock();
	return err;
}
