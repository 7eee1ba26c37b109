// SPDX-License-Identifier: GPL-2.0
/* Memory in transparent huge pages. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "memory.h"
#include "thp.h"
#include "user.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* One page of 8-byte entries. */
size_t thp_size(void)
{
	return PAGE / 8 * PAGE;
}

char *thp_reserve(size_t len)
{
	char *mem = mmap(NULL, len + THP_SIZE + PAGE, PROT_NONE, PRIVATE, -1, 0);

	if (mem == MAP_FAILED)
		die("cannot reserve %zu bytes", len);
	return mem + THP_SIZE - (uintptr_t)mem % THP_SIZE;
}

bool thp_replace(char *mem, size_t len, bool huge)
{
	/* Nobody may touch it before the advice, or it would get pages of the other size. */
	if (mmap(mem, len, PROT_NONE, PRIVATE | MAP_FIXED, -1, 0) != mem)
		die("cannot map %zu bytes", len);
	madvise(mem, len, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	if (mprotect(mem, len, PROT_READ | PROT_WRITE))
		die("mprotect");
	/* Not zero, or a split would hand the page back. */
	for (size_t at = PAGE - 1; at < len; at += PAGE)
		mem[at] = 1;
	return !huge || memory_smaps(mem, "AnonHugePages") == (long long)len ||
	       thp_collapse(mem, len);
}

bool thp_collapse(char *mem, size_t len)
{
	int ret;

	madvise(mem, len, MADV_HUGEPAGE);
	return eventually((ret = madvise(mem, len, MADV_COLLAPSE)) == 0 || errno != EAGAIN) && !ret;
}

bool thp_allow_pins(size_t len)
{
	struct rlimit limit;
	int ret = -1;

	if (getrlimit(RLIMIT_MEMLOCK, &limit))
		die("getrlimit");
	limit.rlim_cur = limit.rlim_max = limit.rlim_cur + len;
	as_root()
		ret = setrlimit(RLIMIT_MEMLOCK, &limit);
	return !ret;
}
